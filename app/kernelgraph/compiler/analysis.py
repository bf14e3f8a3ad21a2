"""How a kernel touches each of its arrays. Checks and threading both read this one result.

The code is run on symbols in place of numbers, through local aliases and into helper functions. The order of
statements is ignored: a name stands for everything that it is ever given.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from kernelgraph.compiler.names import STRUCT, Function, Names
from kernelgraph.compiler.sources import Sources
from kernelgraph.model.errors import suggest


@dataclass(frozen=True)
class Index:
    """`scale * wp.tid()[axis] + offset`. A constant has scale 0."""

    axis: int
    scale: int
    offset: int


@dataclass(frozen=True)
class View:
    """An attribute, or what is left of it after some indices. At rank 0 that is one element."""

    port: str  # such as "inputs.x"
    rank: int
    indices: tuple[Index | None, ...] = ()  # None where an index could be anything
    sliced: bool = False  # later indices no longer count from the start of the attribute


@dataclass(frozen=True)
class Attributes:
    """The `inputs` or `outputs` struct as a whole, or a bundle in one."""

    path: str  # such as "inputs.geo"


@dataclass(frozen=True)
class Access:
    view: View
    verb: str  # "reads", "writes", "updates" (atomically) or "hands on"
    line: int


Symbols: TypeAlias = frozenset[Index | View | Attributes]
_NOTHING: Symbols = frozenset()
_WRITERS = ("warp.atomic_", "warp.tile_store", "warp.tile_atomic_", "warp.tile_scatter_")


@dataclass
class Analysis:
    accesses: set[Access] = field(default_factory=set)
    views: dict[ast.expr, set[View]] = field(default_factory=lambda: defaultdict(set))  # what each name can be
    hazards: dict[int, str] = field(default_factory=dict)  # by line: whatever rules out threads, besides indices

    @property
    def written(self) -> set[str]:
        return {access.view.port for access in self.accesses if access.verb != "reads"}

    @property
    def escaped(self) -> set[str]:
        """The attributes that reach code which was not analysed."""
        return {access.view.port for access in self.accesses if access.verb == "hands on"}

    def obstacle(self) -> tuple[str, int] | None:
        """Why the launch cannot be split along its first axis, and the line that says so."""
        found = [(reason, line) for line, reason in self.hazards.items()]
        by_port = defaultdict(list)
        for access in sorted(self.accesses, key=lambda access: (access.line, access.verb == "reads", access.verb)):
            if access.view.port.startswith("outputs."):
                by_port[access.view.port].append(access)
        for port, accesses in by_port.items():
            for count, access in enumerate(accesses, 1):
                if not any(_disjoint(accesses[:count], axis) for axis in range(4)):
                    found.append((f"{access.verb} {port} at an index that another thread may use", access.line))
                    break
        return min(found, key=lambda obstacle: (obstacle[1], obstacle[0]), default=None)


def _disjoint(accesses: list[Access], axis: int) -> bool:
    """Whether, along this axis, each value of the first thread index keeps to a block of its own."""
    indices = [access.view.indices[axis] if axis < len(access.view.indices) else None for access in accesses]
    known = [index for index in indices if index and index.axis == 0]
    if len(known) < len(indices) or len({index.scale for index in known}) > 1:
        return False
    offsets = [index.offset for index in known]
    return min(offsets) >= 0 and max(offsets) - min(offsets) < known[0].scale  # negative indices wrap


def analyse(
    compute: Function, names: Names, ranks: Mapping[str, int], bundles: tuple[str, ...], sources: Sources
) -> Analysis:
    """`ranks` holds every attribute. Raises for one that does not exist, and for a write to an input."""
    interpreter = _Interpreter(names, ranks, bundles, sources)
    interpreter.run(compute, tuple(frozenset([Attributes(side)]) for side in ("inputs", "outputs")))
    return interpreter.result


class _Interpreter:
    def __init__(self, names: Names, ranks: Mapping[str, int], bundles: tuple[str, ...], sources: Sources) -> None:
        self.names, self.ranks, self.bundles, self.sources = names, ranks, bundles, sources
        self.result = Analysis()
        self.returns: dict[tuple[Function, tuple[Symbols, ...]], Symbols] = {}

    def run(self, function: Function, arguments: tuple[Symbols, ...]) -> Symbols:
        if (function, arguments) not in self.returns:
            self.returns[function, arguments] = _NOTHING  # stops a recursion, which Warp then reports
            self.returns[function, arguments] = _Call(self, function).run(arguments)
        return self.returns[function, arguments]


class _Call:
    """One function, for one set of arguments."""

    def __init__(self, interpreter: _Interpreter, function: Function) -> None:
        self.interpreter, self.function = interpreter, function
        self.result = interpreter.result
        self.locals: dict[str, Symbols] = {}
        self.overwritten: set[str] = set()  # names that a call may set, as `wp.hash_grid_query_next` does its index
        self.returned = _NOTHING

    def run(self, arguments: tuple[Symbols, ...]) -> Symbols:
        for parameter, argument in zip(self.function.parameters, arguments, strict=True):
            self.bind(parameter.arg, argument)
        before = None
        while before != (self.locals, self.overwritten):  # in a loop, a later statement can affect an earlier one
            before = dict(self.locals), set(self.overwritten)
            for statement in self.function.tree.body:
                self.execute(statement)
        return self.returned

    def bind(self, name: str, value: Symbols) -> None:
        index = _index(value) if self.function.bindings[name] == 1 and name not in self.overwritten else None
        self.locals[name] = self.locals.get(name, _NOTHING) | _references(value) | frozenset([index] if index else [])

    def execute(self, statement: ast.AST) -> None:
        match statement:
            case ast.Assign([ast.Tuple(targets)], ast.Call(callee)) if self.resolve(callee) == "warp.tid":
                for axis, target in enumerate(targets):
                    self.assign(target, frozenset([Index(axis, 1, 0)]))
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                for target, value in zip(targets, values, strict=False):
                    self.assign(target, self.evaluate(value))
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.evaluate(value))
            case ast.AugAssign(target, _, value):
                self.evaluate(value)
                self.assign(target, _NOTHING, "updates")
            case ast.Return(ast.expr() as value):
                self.returned |= _references(self.evaluate(value))
            case ast.expr():
                self.evaluate(statement)
            case _:
                for child in ast.iter_child_nodes(statement):
                    self.execute(child)

    def assign(self, target: ast.expr, value: Symbols, verb: str = "writes") -> None:
        if isinstance(target, ast.Name):
            self.bind(target.id, value)
            return
        self.hand_on(value, target)
        destination = self.locate(target)
        self.touch(destination, verb, target)
        for bundle in (symbol for symbol in destination if isinstance(symbol, Attributes)):
            raise self.error(f"{bundle.path} is a bundle; write to its attributes, and the rest passes through", target)
        for view in _views(destination):
            if view.rank and isinstance(target, ast.Attribute):
                raise self.error(f"{view.port} is an array; write its elements, as in {view.port}[i] = ...", target)

    def evaluate(self, node: ast.expr) -> Symbols:
        """What an expression can be. An element that it names is read."""
        value = self.locate(node)
        self.touch((view for view in _views(value) if not view.rank), "reads", node)
        return value

    def locate(self, node: ast.expr) -> Symbols:
        match node:
            case ast.Constant(int(number)):
                return frozenset([Index(0, 0, number)])
            case ast.BinOp(left, op, right):
                return _arithmetic(_index(self.evaluate(left)), op, _index(self.evaluate(right)))
            case ast.Name(name) if name in self.function.bindings:
                return self.remember(node, self.locals.get(name, _NOTHING))
            case ast.Name() | ast.Attribute() if not (meaning := self.resolve(node)).startswith("?"):
                if meaning in self.interpreter.names.definitions:  # passed as an argument, to be called elsewhere
                    self.call_helper(meaning, [], {})
            case ast.Attribute(owner, name):
                members = (self.member(symbol, name, node) for symbol in self.locate(owner))
                return self.remember(node, frozenset(filter(None, members)))
            case ast.Subscript(owner, index):
                return frozenset(self.indexed(_views(self.locate(owner)), subscripts(index)))
            case ast.IfExp(test, body, other):
                self.evaluate(test)
                return _references(self.evaluate(body) | self.evaluate(other))
            case ast.Call():
                return self.call(node)
            case _:
                for child in ast.iter_child_nodes(node):
                    if isinstance(child, ast.expr):
                        self.hand_on(self.evaluate(child), node)
        return _NOTHING

    def remember(self, node: ast.expr, value: Symbols) -> Symbols:
        self.result.views[node].update(view for view in _views(value) if view.rank)
        return value

    def member(self, owner: Index | View | Attributes, name: str, node: ast.expr) -> View | Attributes | None:
        if isinstance(owner, Attributes):
            port, ranks, bundles = f"{owner.path}.{name}", self.interpreter.ranks, self.interpreter.bundles
            if port in (*ranks, *bundles):
                return View(port, ranks[port]) if port in ranks else Attributes(port)
            paths = (other.rpartition(".") for other in (*ranks, *bundles))
            hint = suggest(name, (member for path, _, member in paths if path == owner.path))
            if owner.path not in bundles:
                raise self.error(f"the node has no {owner.path[:-1]} '{name}' (add it as an attribute){hint}", node)
            advice = (
                "link a bundle that has it" if owner.path.startswith("inputs") else "add it to the port's attributes"
            )
            raise self.error(f"{owner.path} has no attribute '{name}' ({advice}){hint}", node)
        if isinstance(owner, View) and not owner.rank:  # a component, such as `.x`
            return owner
        if isinstance(owner, View) and name not in ("shape", "ndim", "dtype"):
            self.hand_on([owner], node)
        return None

    def indexed(self, views: Iterable[View], indices: list[ast.expr]) -> list[View]:
        values = [_index(self.evaluate(index)) for index in indices]
        results = []
        for view in views:
            for index, value in zip(indices[: view.rank], values, strict=False):
                if isinstance(index, ast.Slice):
                    view = replace(view, sliced=True)
                else:
                    view = replace(view, rank=view.rank - 1, indices=view.indices + (() if view.sliced else (value,)))
            results.append(view)
        return results

    def call(self, node: ast.Call) -> Symbols:
        callee = self.resolve(node.func)
        if callee == "warp.tid":
            return frozenset([Index(0, 1, 0)])
        if callee in ("warp.static", "warp.len", "warp.type"):
            for argument in node.args if callee != "warp.static" else ():
                self.locate(argument)
            return _NOTHING
        positional = [self.evaluate(argument) for argument in node.args]
        named = {keyword.arg: self.evaluate(keyword.value) for keyword in node.keywords}
        helpers = self.interpreter.names.definitions.get(callee, [])
        if "query" in callee or any(_is_reference(parameter) for helper in helpers for parameter in helper.parameters):
            for argument in (*node.args, *(keyword.value for keyword in node.keywords)):
                if isinstance(argument, ast.Name) and _index(self.locals.get(argument.id, _NOTHING)):
                    self.overwritten.add(argument.id)
                    self.locals[argument.id] = _NOTHING
        if helpers:
            return self.call_helper(callee, positional, named, node)
        everything = _NOTHING.union(*positional, *named.values())
        if callee in ("warp.where", "warp.select"):
            return _references(everything)
        if not _is_builtin(callee) and not self.is_cast(node.func):
            self.hand_on(everything, node)
            if callee != STRUCT:
                self.hazard(f"calls {ast.unparse(node.func)}, whose code is not known", node)
            return _NOTHING

        if "tile" in callee:
            self.hazard("uses tiles, whose memory all threads would share", node)
        elif callee in ("warp.print", "warp.printf"):
            self.hazard("prints, and the lines should come in order", node)
        elif callee.startswith(("warp.volume_store", "warp.address_of")):
            self.hazard(f"calls {ast.unparse(node.func)}", node)
        if callee.startswith(_WRITERS):
            written = _views(positional.pop(0) if positional else named.pop("arr" if "arr" in named else "a", _NOTHING))
            if callee.startswith("warp.atomic_"):
                written = self.indexed(written, node.args[1:])
            self.touch(written, "updates" if "atomic" in callee else "writes", node)
        self.touch(_views(_NOTHING.union(*positional, *named.values())), "reads", node)
        return _NOTHING

    def call_helper(
        self, callee: str, positional: list[Symbols], named: dict[str | None, Symbols], node: ast.expr | None = None
    ) -> Symbols:
        returned = _NOTHING
        for helper in self.interpreter.names.definitions[callee]:
            given = dict(zip((parameter.arg for parameter in helper.parameters), positional, strict=False))
            arguments = tuple(given.get(name.arg) or named.get(name.arg, _NOTHING) for name in helper.parameters)
            for parameter, argument in zip(helper.parameters, arguments, strict=True):
                if node and _is_reference(parameter):
                    self.touch(_views(argument), "writes", node)
            returned |= self.interpreter.run(helper, arguments)
        return returned

    def is_cast(self, callee: ast.expr) -> bool:
        """`type(x)(...)` and `x.dtype(...)`."""
        if isinstance(callee, ast.Call):
            return self.resolve(callee.func) == "warp.type"
        return isinstance(callee, ast.Attribute) and callee.attr == "dtype"

    def touch(self, symbols: Iterable[Index | View | Attributes], verb: str, node: ast.expr) -> None:
        for view in _views(symbols):
            if verb in ("writes", "updates") and view.port.startswith("inputs."):
                raise self.error(f"{view.port} is an input, and inputs are read-only; write to an output", node)
            self.result.accesses.add(Access(view, verb, node.lineno))

    def hand_on(self, symbols: Iterable[Index | View | Attributes], node: ast.expr) -> None:
        """Arrays go where they cannot be followed: into a struct, a tuple or unknown code."""
        for symbol in _references(symbols):
            ranks = self.interpreter.ranks
            prefix = f"{symbol.path}." if isinstance(symbol, Attributes) else None
            views = [View(port, ranks[port]) for port in ranks if port.startswith(prefix)] if prefix else [symbol]
            self.touch(views, "hands on", node)
            self.hazard("puts an array where its uses cannot be followed", node)

    def hazard(self, reason: str, node: ast.expr) -> None:
        self.result.hazards[node.lineno] = reason

    def resolve(self, node: ast.expr) -> str:
        return self.interpreter.names.resolve(node, self.function)

    def error(self, message: str, node: ast.expr) -> Exception:
        return self.interpreter.sources.error(message, node.lineno)


def subscripts(index: ast.expr) -> list[ast.expr]:
    return index.elts if isinstance(index, ast.Tuple) else [index]


def _is_reference(parameter: ast.arg) -> bool:
    """`wp.ref[...]`, through which a function changes its caller's variable."""
    return (
        isinstance(hint := parameter.annotation, ast.Subscript) and ast.unparse(hint.value).rpartition(".")[2] == "ref"
    )


def _is_builtin(callee: str) -> bool:
    return callee.rpartition(".")[0] in ("warp", "warp.types", "math")


def _views(symbols: Iterable[Index | View | Attributes]) -> list[View]:
    return [symbol for symbol in symbols if isinstance(symbol, View)]


def _references(symbols: Iterable[Index | View | Attributes]) -> Symbols:
    """Those that an assignment shares rather than copies."""
    return frozenset(s for s in symbols if isinstance(s, Attributes) or (isinstance(s, View) and s.rank))


def _index(symbols: Symbols) -> Index | None:
    return next((symbol for symbol in symbols if isinstance(symbol, Index) and len(symbols) == 1), None)


def _arithmetic(a: Index | None, op: ast.operator, b: Index | None) -> Symbols:
    if not a or not b or (a.scale and b.scale):
        return _NOTHING
    axis = a.axis if a.scale else b.axis
    match op:
        case ast.Add():
            return frozenset([Index(axis, a.scale + b.scale, a.offset + b.offset)])
        case ast.Sub():
            return frozenset([Index(axis, a.scale - b.scale, a.offset - b.offset)])
        case ast.Mult():
            return frozenset([Index(axis, a.scale * b.offset + b.scale * a.offset, a.offset * b.offset)])
    return _NOTHING
