"""The record of a whole graph on placeholders. Each work goes to the outermost section that has all its inputs."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

import numpy as np

from kernelgraph.compiler.graph.fusion import Call, Var, Work
from kernelgraph.model.errors import Error, InputError
from kernelgraph.model.ports import PortSpec, Table
from kernelgraph.model.types import BOOL, BUNDLE, INT, Type
from kernelgraph.runtime.replay.symbols import Symbol, Trace, leaves, signature
from kernelgraph.runtime.value import Value

Values: TypeAlias = dict[str, Value]
Pairs: TypeAlias = list[tuple[Var, Var]]  # each target with its source
# From what a repeat takes and its number, to its outputs and what the next repeat takes.
Body: TypeAlias = Callable[[Values, Value], tuple[Values, Values]]
CHANGING = frozenset([""])  # stands for time, feedback or a loop's counter, among the inputs that a variable depends on
_MOST_UNROLLED = 256


class UnknownError(Exception):
    """Something depends on numbers that only a run will have."""

    def __init__(self, var: Var) -> None:
        self.var = var


def refusal(reason: str, node: str | None = None) -> InputError:
    return InputError(f"cannot be packaged: {reason}", node=node)


@dataclass(eq=False)
class Operation(Call):
    """What a package does besides launching. An input named `after` only keeps it in that variable's section."""

    function: Callable[[Mapping[str, Any]], Mapping[str, Any]] = dict  # never called
    kind: str = ""
    details: Table = field(default_factory=dict)


@dataclass(eq=False)
class Repeat(Operation):
    """Its outputs are all that its body makes, as the last repeat left them."""

    body: list[Work] = field(default_factory=list)
    enter: Pairs = field(default_factory=list)
    carry: Pairs = field(default_factory=list)
    counters: dict[str, Var] = field(default_factory=dict)  # `index`, and any `until`


class Placeholder(Symbol):
    trace: "PackageTrace"

    @property
    def host(self) -> NoReturn:
        raise UnknownError(self.var)

    def check(self, port: PortSpec) -> None:
        limits = {"min": port.min, "max": port.max, "choices": port.choices}
        self.trace.operate("check", {"source": self}, {}, about=self.trace.about, **limits)

    def _derived(self, function: Callable[[Value], Value], like: Value) -> Symbol:
        if like.dtype.kind != "f" and like.dtype != self.dtype:
            function(self.like)  # refuses a conversion that no numbers would pass
        return self.trace.converted(self, like)


class PackageTrace(Trace):
    """Section 0 depends only on the inputs, section 1 is a frame, and each further one is the body of a loop."""

    def __init__(self) -> None:
        super().__init__()
        self.about = ""  # the input whose value is being received
        self.sections: list[list[Work]] = [[]]
        self.forms: dict[Var, Value] = {}
        self.depends: dict[Var, frozenset[str]] = {}  # on these inputs
        self._depths: dict[Var, int] = {}
        self._roots: dict[Var, Var] = {}
        self._stored: dict[tuple[str, Type], Var] = {}

    def root(self, var: Var) -> Var:
        """The one whose memory it views."""
        return self._roots.get(var, var)

    def var(self, value: Value) -> Var:
        if isinstance(value, Symbol):
            return value.var
        if (key := (value.key, value.type)) not in self._stored:
            self._stored[key] = self.placeholder(value).var
            self.constants[self._stored[key]] = value
        return self._stored[key]

    def placeholder(self, like: Value, depth: int = 0, depends: frozenset[str] = frozenset()) -> Placeholder:
        symbol = Placeholder(self, like.like if isinstance(like, Symbol) else like)
        self.forms[symbol.var], self._depths[symbol.var], self.depends[symbol.var] = symbol.like, depth, depends
        return symbol

    def blank(self, type: Type, shape: tuple[int, ...]) -> Placeholder:
        return self.placeholder(super().blank(type, shape))

    def add(self, work: Work) -> None:
        depth = max((self._depths[var] for var in work.inputs.values()), default=0)
        depends = frozenset[str]().union(*(self.depends[var] for var in work.inputs.values()))
        self.sections[depth].append(work)
        for var in work.outputs.values():
            self._depths[var], self.depends[var] = depth, depends

    def operate(self, kind: str, inputs: Mapping[str, Value], outputs: Mapping[str, Value], /, **details: Any) -> None:
        taken, given = ({name: self.var(value) for name, value in side.items()} for side in (inputs, outputs))
        self.add(Operation(self.node, taken, given, kind=kind, details=details))

    def converted(self, value: Value, like: Value, after: Value | None = None) -> Placeholder:
        """The same numbers in another form, and in the same memory if they are stored alike."""
        result = self.placeholder(like)
        inputs = {"source": value} | ({"after": after} if after else {})
        if is_view := result.dtype == value.dtype or (value.dtype, result.dtype) == (np.bool_, np.uint8):
            self._roots[result.var] = self.root(self.var(value))
        self.operate("view" if is_view else "convert", inputs, {"target": result}, about=self.about)
        return result

    def copied(self, source: Var, like: Value, after: Iterable[Var] = ()) -> Placeholder:
        """If the source is one element, it is copied all over."""
        result, deepest = self.placeholder(like), max([source, *after], key=self._depths.__getitem__)
        self.add(Operation(self.node, {"source": source, "after": deepest}, {"target": result.var}, kind="copy"))
        return result

    def begin(self) -> Placeholder:
        """Opens a section, and gives the number of the frame or the repeat."""
        self.sections.append([])
        return self.placeholder(self.blank(INT, ()), len(self.sections) - 1, CHANGING)

    def variables(self, like: Value) -> Value:
        """For what one pass through the open section hands to the next."""
        return each_number(like, lambda leaf: self.placeholder(leaf, len(self.sections) - 1, CHANGING))

    def handed_on(self, variables: Value, following: Value, counter: Value) -> Pairs:
        """Each pair will exchange its memory, so a source that is not the section's to give away is copied first."""
        pairs = [pair for pair in self._pairs(variables, following) if pair[0] != self.root(pair[1])]
        taken = {self.var(leaf) for leaf in leaves(variables)}
        for position, (target, source) in enumerate(pairs):
            if (root := self.root(source)) in taken or self._depths[root] < len(self.sections) - 1:
                pairs[position] = target, self.copied(source, self.forms[source], [self.var(counter)]).var
            taken.add(root)
        return pairs

    def repeat(self, count: int, values: Values, body: Body, until: str | None = None, endless: str = "") -> Values:
        """Repeats are recorded one by one until their shapes settle, and the rest as a loop. There is at least one."""
        node, outputs = self.node, None
        if until and (outputs := self._loop(range(count), values, body, until, endless)) is None:
            raise refusal("with until, what a repeat hands to the next must keep the type and shape that it came in")
        for done in range(0 if until else count):
            with contextlib.suppress(Error, UnknownError):  # recorded alone, the repeat fails too or has what it needs
                self.node = node
                if done < count - 1 and (outputs := self._loop(range(done, count), values, body)) is not None:
                    break
            if done == _MOST_UNROLLED:
                raise refusal(f"its shapes or its code still differ between repeats after {done} of them")
            outputs, values = body(values, Value(INT, np.asarray(done, np.int32)))
        assert outputs is not None
        return outputs

    def _loop(
        self, span: range, values: Values, body: Body, until: str | None = None, endless: str = ""
    ) -> Values | None:
        """None if a repeat hands on other types or shapes than it took."""
        node, index, initial = self.node, self.begin(), Value(BUNDLE, values)
        try:
            variables = self.variables(initial)
            outputs, following = body(variables.attributes, index)
            if signature(Value(BUNDLE, following)) != signature(initial):
                return None
            self.node, self.about = node, f"until: output '{until}'"
            counters = {"index": index.var} | ({"until": self.var(outputs[until].converted(BOOL))} if until else {})
            carry = self.handed_on(variables, Value(BUNDLE, following), index)
        finally:
            works = self.sections.pop()
        enter = self._pairs(variables, initial)
        made = [index.var, *dict(enter), *(var for work in works for var in work.outputs.values())]
        used = [*dict(enter).values(), *counters.values(), *(var for work in works for var in work.inputs.values())]
        taken = {str(var.number): var for var in used if self._depths[var] < len(self.sections)}
        loop = Repeat(node, taken, {str(var.number): var for var in made}, kind="repeat", body=works)
        loop.enter, loop.carry, loop.counters = enter, carry, counters
        loop.details = {"first": span.start, "count": span.stop, "endless": endless}
        self.add(loop)
        return outputs

    def _pairs(self, variables: Value, values: Value) -> Pairs:
        pairs = zip(leaves(variables), leaves(values), strict=True)
        return [(variable.var, self.var(value)) for variable, value in pairs if isinstance(variable, Symbol)]


def each_number(value: Value, change: Callable[[Value], Value]) -> Value:
    """With every array or single number changed, inside bundles too."""
    if value.type.is_bundle:
        return Value(value.type, {name: each_number(item, change) for name, item in value.attributes.items()})
    return value if isinstance(value.form, str) else change(value)


def placeholders(values: Iterable[Value]) -> list[Placeholder]:
    return [leaf for value in values for leaf in leaves(value) if isinstance(leaf, Placeholder)]
