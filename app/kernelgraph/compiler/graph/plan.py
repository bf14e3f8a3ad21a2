"""A graph as steps in the order they run, with all that can be known before any of them does."""

import functools
from collections.abc import Iterator, Set
from dataclasses import dataclass, field, replace
from pathlib import Path

from kernelgraph.compiler.graph.template import Template
from kernelgraph.compiler.reading.sources import Sources, gather
from kernelgraph.model import precision
from kernelgraph.model.curves import curve_of
from kernelgraph.model.declare import operator_ports
from kernelgraph.model.digests import digest, fingerprint
from kernelgraph.model.errors import Error, InputError, suggest
from kernelgraph.model.graph import Graph
from kernelgraph.model.interpolation import Curve
from kernelgraph.model.node import Kind, Node
from kernelgraph.model.ports import int_inputs
from kernelgraph.model.sizes import LARGEST
from kernelgraph.model.specs import FUNCTION, Library, NodeSpec
from kernelgraph.model.storage.disk import Stamp, changed, normalised, read_text, stamp
from kernelgraph.model.types import PATH
from kernelgraph.model.values import Data
from kernelgraph.model.wiring import Socket, Wiring


@dataclass(frozen=True)
class Loop:
    repeat: int | str | None  # a number, or the name of an input
    until: str | None


@dataclass(frozen=True)
class Group:
    steps: dict[str, "Step"]
    needed: set[str]  # the steps that its outputs and writers depend on
    outputs: dict[str, str]  # the step that gives each
    loop: Loop | None

    @property
    def computing(self) -> list["Step"]:
        return sorted((s for s in self.steps.values() if not s.spec.kind.is_annotation), key=lambda s: s.identity)


@dataclass(frozen=True)
class Operator:
    """The nodes between two inputs of a matrix-free solver. It evaluates them again for arguments of its own."""

    argument: Socket
    result: Socket
    steps: list["Step"]


@dataclass(frozen=True)
class Step:
    node: str  # its path: `group.node` inside a group
    identity: str
    graph: Graph  # that it is in
    spec: NodeSpec
    links: dict[str, Socket]
    varies: bool  # from frame to frame
    device: str
    values: dict[str, Data] = field(default_factory=dict)  # of the unlinked inputs that have one
    curves: dict[str, Curve] = field(default_factory=dict)  # of those that have keys instead
    bad_values: dict[str, str] = field(default_factory=dict)  # a fault only if nothing is set in their place
    passes: dict[str, str] | None = None  # from outputs to inputs, in a node that computes nothing
    template: Template | None = None  # of a Kernel node
    script: Sources | None = None  # of a Python node
    group: Group | None = None
    operator: Operator | None = None
    error: Error | None = None
    exact: bool = False  # its numbers may be on their way to a double

    @property
    def name(self) -> str:
        return self.node.rpartition(".")[2]

    @functools.cached_property
    def definition(self) -> str:
        """A hash of all that decides what it computes, apart from its inputs."""
        if self.template:
            return self.template.definition
        if self.group:
            return digest(self.group.loop, [_in_brief(step, self.group) for step in self.group.computing])
        # Two Python nodes are never the same, since each may draw random numbers.
        script = self.script and (self.identity, self.script, self.spec.inputs, self.spec.outputs)
        return digest(self.spec if self.spec.type == FUNCTION else self.spec.type, self.spec.body, script, self.exact)

    @functools.cached_property
    def needs(self) -> list[str]:
        """The inputs that it reads on this frame."""
        if self.passes is not None:
            return list(self.passes.values())
        if self.spec.kind is Kind.SWITCH:
            return ["index"]
        return ["initial"] if self.spec.kind is Kind.FEEDBACK else list(self.spec.inputs)

    @functools.cached_property
    def sources(self) -> list[Socket]:
        """The outputs that it reads on this frame, with those that its operator does."""
        own = [self.links[port] for port in self.needs if port in self.links]
        return own + [socket for step in (self.operator.steps if self.operator else ()) for socket in step.sources]

    @functools.cached_property
    def branches(self) -> dict[str, "Step"]:
        """Of a Switch: for each input that it can choose, a step that only hands that input on."""
        is_switch = self.spec.kind is Kind.SWITCH and self.passes is None and not self.error
        ports = list(self.spec.inputs)[1:] if is_switch else []
        return {port: replace(self, passes={"value": port}) for port in ports}

    @property
    def fingerprints(self) -> dict[str, str]:
        """Of the values and the keys of its unlinked inputs."""
        values = {port: fingerprint(data) for port, data in self.values.items()}
        return values | {port: digest(c.frames, fingerprint(c.values), c.eases) for port, c in self.curves.items()}

    @property
    def is_kernel(self) -> bool:
        launches = self.spec.runs_as == "kernel" or self.spec.takes_values
        return bool(self.template) or (launches and self.passes is None and not self.error)

    def inside(self) -> Iterator["Step"]:
        """The steps in a group, at any depth."""
        for step in self.group.steps.values() if self.group else ():
            yield step
            yield from step.inside()


def _in_brief(step: Step, group: Group) -> object:
    """A step in a group, without its name or its place on the canvas."""
    links = {port: (group.steps[source].identity, output) for port, (source, output) in step.links.items()}
    values = step.fingerprints
    labels = [label for label, name in group.outputs.items() if name == step.node]
    labels += [step.name] if step.spec.kind is Kind.INPUT else []
    faults = step.error and step.error.message, step.bad_values
    return step.identity, step.definition, step.device, step.spec.inputs, step.passes, links, values, labels, faults


class Plan:
    """A fault in one node is kept in its step, so that the others can run."""

    def __init__(
        self, graph: Graph, library: Library, before: "Plan | None" = None, doubles: Set[str] = frozenset()
    ) -> None:
        """After an edit that changes no link and no type, such as a slider's, most steps are those of `before`.

        `doubles` are the identities of the nodes to whose untyped inputs a caller has given doubles.
        """
        before = before if before and before.is_current() else None
        self.graph = graph
        self.wiring: Wiring = before.wiring.rewired(graph, library) if before else Wiring(graph, library)
        self.files: dict[Path, Stamp] = dict(self.wiring.files)  # those that were read, or looked for
        self.unchanged: dict[str, Step] = {}
        self.doubles, self.exact = doubles, precision.exact_nodes(self.wiring, doubles)
        if before and self.wiring.links is before.wiring.links and before.exact == self.exact:
            self.files |= before.files
            alike = (step for name, step in before.outermost.items() if graph.nodes[name] is before.graph.nodes[name])
            self.unchanged = {step.node: step for step in alike if not (step.group or operator_ports(step.spec))}
        self.steps: dict[str, Step] = {}  # at every depth
        self.outermost: dict[str, Step] = self._steps(self.wiring, None)
        self.needed = self.with_insides(self.wiring.needed())  # by a headless run

    def with_insides(self, nodes: set[str]) -> set[str]:
        """With what the groups among them need."""
        nodes = set(nodes)
        for step in reversed(self.steps.values()):  # each group before those in it
            if step.group and step.node in nodes:
                nodes |= step.group.needed
        return nodes

    def is_current(self) -> bool:
        return not changed(self.files)

    def _steps(self, wiring: Wiring, around: Step | None) -> dict[str, Step]:
        prefix, steps = f"{around.node}." if around else "", {}
        for name in wiring.order:
            node, spec, path = wiring.graph.nodes[name], wiring.specs[name], prefix + name
            if path in self.unchanged:
                self.steps[path] = steps[path] = self.unchanged[path]
                continue
            sources = [self.steps.get(prefix + source) for source in wiring.sources(name)]
            sources += [around] if spec.kind is Kind.INPUT else []
            devices = [node.get("device") if spec.kind is Kind.KERNEL else None, wiring.graph.setting("device")]
            links = {port: wiring.origin(link) for port, link in wiring.links[name].items()}
            step = Step(
                path,
                self.graph.identity(path),
                wiring.graph,
                spec,
                {port: (prefix + source, output) for port, (source, output) in links.items()},
                wiring.ticks(name) or any(source.varies for source in sources if source),
                next((d for d in devices if d not in (None, "auto")), around.device if around else "auto"),
                exact=path in self.exact,
            )
            try:
                if spec.signature and spec.signature.error:
                    raise spec.signature.error.at()
                if problem := wiring.problems.get(name):
                    raise InputError(problem)
                step = self._completed(step, wiring)
            except Error as error:
                step = replace(step, error=error.at())
            self.steps[path] = steps[path] = step
        return steps

    def _completed(self, step: Step, wiring: Wiring) -> Step:
        spec, node, inner = step.spec, wiring.graph.nodes[step.name], wiring.inner.get(step.name)
        for port, declared in spec.inputs.items():
            declared = precision.widened(spec, declared) if step.exact else declared
            written = node.input_values.get(port)
            unset = written is None or (declared.type == PATH and written == "")
            home = inner.graph if inner and unset else step.graph
            keys = node.input_keys.get(port)
            if inner and unset and keys is None:  # a group's default is that of its input node
                keys = inner.graph.nodes[port].input_keys.get("value")
            try:
                if keys is not None and port not in step.links:
                    step.curves[port] = curve_of(keys, spec, declared)
                    continue
                value = None if port in step.links else declared.fallback() if unset else declared.accept(written)
            except InputError as error:
                step.bad_values[port] = error.message
                continue
            if value is not None:
                step.values[port] = str(home.locate(str(value))) if declared.type == PATH and value else value
        if spec.kind.is_interface:
            return replace(step, passes={"value": "value"})
        if spec.kind.is_annotation or step.name in wiring.passes:
            return replace(step, passes=wiring.passes.get(step.name, {}))
        if inner:
            loop, prefix = _loop(node, spec, inner), f"{step.node}."
            outputs = {label: prefix + name for label, (name, _) in inner.results.items()}
            steps = self._steps(inner, replace(step, varies=step.varies or bool(step.curves)))
            needed = {prefix + name for name in inner.needed()}
            varies = step.varies or any(other.varies for other in steps.values())
            return replace(step, group=Group(steps, needed, outputs, loop), varies=varies)
        if ports := operator_ports(spec):
            return replace(step, operator=self._operator(step, *ports))
        if spec.kind is Kind.KERNEL:
            shared = normalised(step.graph.setting("code"))
            if signature := spec.signature:
                sources = gather(signature.code, shared, signature.folder, self._read)
                sources = replace(sources, kernel=signature.kernel, arguments=signature.arguments)
            else:
                sources = replace(self._sources(step.graph, node, shared), kernel=node.get("kernel", "compute"))
            return replace(step, template=Template(node, spec, sources))
        return replace(step, script=self._sources(step.graph, node, "")) if spec.kind is Kind.PYTHON else step

    def _operator(self, solver: Step, first: str, last: str) -> Operator:
        argument, result = solver.links.get(first), solver.links.get(last)
        above, between = {result[0]} if result else set(), dict[str, Step]()
        for step in reversed(self.steps.values()):
            if step.node in above and step.spec.kind is not Kind.FEEDBACK:
                above.update(node for node, _ in step.links.values())
        for step in self.steps.values():
            if step.node in above and step.spec.kind is not Kind.FEEDBACK:
                links = step.links.values() if step.branches else step.sources
                between |= {step.node: step} if any(link == argument or link[0] in between for link in links) else {}
        if not (argument and result and (result == argument or result[0] in between)):
            raise InputError(
                f"input '{last}' must be computed from what '{first}' is linked to; "
                f"link one array to both '{first}' and your operator, and the operator's result to '{last}'"
            )
        if switch := next((step for step in between.values() if step.branches), None):
            raise InputError(f"the Switch '{switch.name}' lies between '{first}' and '{last}'; put it in a group")
        return Operator(argument, result, list(between.values()))

    def _sources(self, graph: Graph, node: Node, shared: str) -> Sources:
        if ("code" in node) == ("code_file" in node):
            what = "a kernel" if node.kind is Kind.KERNEL else "a Python node"
            raise InputError(f"{what} needs either code or code_file" + (", not both" if "code" in node else ""))
        code = normalised(node.code) if "code" in node else self._read(graph.locate(node["code_file"]))
        if code is None:
            raise InputError(f"there is no file {graph.locate(node['code_file'])}; correct code_file")
        return gather(code, shared, graph.folder, self._read)

    def _read(self, path: Path) -> str | None:
        self.files[path] = stamp(path)
        try:
            return normalised(read_text(path)) if self.files[path] else None
        except InputError as error:
            raise InputError(str(error)) from None


def _loop(node: Node, spec: NodeSpec, inner: Wiring) -> Loop | None:
    repeat, until = node.get("repeat"), node.get("until")
    counters = int_inputs(spec.inputs)
    if isinstance(repeat, str) and repeat not in counters:
        raise InputError(f"repeat: '{repeat}' is not an int input of the group{suggest(repeat, counters)}")
    if not isinstance(repeat, str | None) and not (type(repeat) is int and 0 <= repeat <= LARGEST):
        raise InputError(f"repeat must be a whole number, 0 or more, or the name of an int input, not {repeat!r:.80}")
    if until is not None and until not in spec.outputs:
        raise InputError(f"until: the group has no output '{until}'{suggest(until, spec.outputs)}")
    if repeat is None and until is None:
        return None
    if repeat not in (0, 1) and not (_carries(inner) or _has_loop_node(inner)):
        raise InputError(
            "every repeat would give the same result, since no output feeds an input that the group uses; "
            "give an output the name of the input that it should carry, or use a Loop node inside"
        )
    return Loop(repeat, until)


def _carries(inner: Wiring) -> bool:
    """Whether a repeat hands anything new to the next. A group that only passes its inputs on loses nothing."""
    needed = inner.needed()
    inputs = {name for name in needed if inner.specs[name].kind is Kind.INPUT and not inner.links[name]}
    made = {name for name, (node, _) in inner.results.items() if inner.links[node].get("value") != (name, "value")}
    return bool(made & inputs or not made)


def _has_loop_node(inner: Wiring) -> bool:
    """One in a repeated group further in tells of that group."""
    nodes = inner.graph.nodes
    return any(
        nodes[name].kind is Kind.LOOP
        or (name in inner.inner and not nodes[name].keys() & {"repeat", "until"} and _has_loop_node(inner.inner[name]))
        for name in inner.needed()
    )
