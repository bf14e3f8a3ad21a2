"""What a node takes and gives."""

import ast
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from kernelgraph.model import formula
from kernelgraph.model.errors import Error, InputError, suggest
from kernelgraph.model.node import Kind, Node, as_node
from kernelgraph.model.ports import PortSpec, Signature, Table, parse_generic_port, parse_port, port_table
from kernelgraph.model.signature.top_level import parse
from kernelgraph.model.storage.disk import Stamp
from kernelgraph.model.types import ANY, BOOL, ELEMENTS, FLOAT, INT, Type, parse_type


@dataclass(frozen=True)
class NodeSpec:
    type: str
    title: str
    doc: str = ""
    inputs: dict[str, PortSpec] = field(default_factory=dict)
    outputs: dict[str, PortSpec] = field(default_factory=dict)
    problem: str | None = None  # why the node cannot run. It is still shown, edited and saved.
    signature: Signature | None = None  # of a Kernel node whose ports are its kernel's parameters
    files: dict[Path, Stamp] = field(default_factory=dict)  # those that a Kernel node's ports depend on
    # The rest is for library nodes, each of which runs as a kernel, as several, as none, on the host or as a group.
    runs_as: str = ""  # "kernel", "composite", "view", "host" or "group"
    function: Callable[..., Any] | None = None
    body: str = ""  # Warp code, for a kernel that has no Python function
    dtypes: tuple[str, ...] = ()  # the element types that T can be
    supplied: tuple[str, ...] = ()  # the function's positional-only parameters, which the engine fills
    dim: Any = None  # as on a Kernel node. None for a kernel that broadcasts.
    passes: Any = None
    writes: bool = False
    backward: Callable[..., Any] | bool = False  # true if it follows from its code or nodes, false if there is none
    file: Path | None = None  # of a group
    synonyms: tuple[str, ...] = ()  # other words that find it in the editor's search

    def __hash__(self) -> int:
        return hash((self.type, self.body))

    @functools.cached_property
    def kind(self) -> Kind:
        return Kind.of(self.type)

    @property
    def is_group(self) -> bool:
        return "group" in (self.type, self.runs_as)

    @property
    def can_bypass(self) -> bool:
        return bool(self.runs_as) or self.kind.has_code or self.kind in (Kind.GROUP, Kind.FEEDBACK)

    @property
    def takes_values(self) -> bool:
        """Whether its function is given a `Composer` and Values, which may be on a device or have no data yet."""
        return self.runs_as in ("composite", "view")

    @property
    def carries_floats(self) -> bool:
        """Whether an input and an output can both be floating-point, so that a gradient might be wanted of it."""
        return all(any(map(self.may_be_float, side.values())) for side in (self.inputs, self.outputs))

    def may_be_float(self, port: PortSpec) -> bool:
        names = self.dtypes if port.variable else [port.type.name]
        return not port.type.is_text and any(n not in ELEMENTS or ELEMENTS[n].dtype.kind == "f" for n in names)

    def without_code(self) -> "NodeSpec":
        """For a process that must not import the node's pack."""
        return replace(self, function=None, backward=bool(self.backward))


Library: TypeAlias = Mapping[str, NodeSpec]

EXPRESSION = "math.expression"
FUNCTION = "function"  # not in CORE, since only `Builder.add` makes one
PARAMETER = "learn.parameter"
_PER_ELEMENT = PortSpec(ANY, default=0.0, variable="T", any_rank=True)
_BRANCHES = [f"in{number}" for number in range(100)]
CORE = {
    spec.type: spec
    for spec in (
        NodeSpec(
            "kernel",
            "Kernel",
            "Your own Warp kernel, with the attributes that you give it.",
            synonyms=("code", "wrangle", "shader"),
        ),
        NodeSpec(
            "input",
            "Input",
            "A parameter of the graph, which a script or --set can change.",
            synonyms=("parameter", "constant", "value", "slider"),
        ),
        NodeSpec("output", "Output", "A result of the graph.", {"value": PortSpec(ANY)}, synonyms=("result",)),
        NodeSpec(
            "time",
            "Time",
            "The frame number and the time in seconds.",
            outputs={
                "time": PortSpec(FLOAT, "frame / fps, in seconds."),
                "frame": PortSpec(INT, "Counted from the graph's start."),
                "dt": PortSpec(FLOAT, "1 / fps, in seconds."),
            },
            synonyms=("clock", "frame"),
        ),
        NodeSpec(
            "pointer",
            "Pointer",
            "The mouse in the editor's viewer. What it did is saved with the graph, and every run replays it.",
            outputs={
                "position": PortSpec(Type("vec2"), "From 0 to 1 across the picture: x to the right, and y down."),
                "motion": PortSpec(Type("vec2"), "How far the position has moved since the previous frame."),
                **{name: PortSpec(BOOL, f"Whether the {name} button is down.") for name in ("left", "middle", "right")},
                "origin": PortSpec(Type("vec3"), "In a 3-D view, where the ray under the mouse starts."),
                "direction": PortSpec(Type("vec3"), "Of that ray, with length 1."),
            },
            synonyms=("mouse", "cursor"),
        ),
        NodeSpec(
            "feedback",
            "Feedback",
            "Carries a value from one frame to the next: the state of a simulation.",
            {
                "initial": PortSpec(ANY, "The value on the first frame."),
                "next": PortSpec(ANY, "The value on the next frame."),
            },
            {"value": PortSpec(ANY)},
            synonyms=("state", "delay", "previous", "solver"),
        ),
        NodeSpec(
            "group", "Group", "A graph inside a node, which can be repeated.", synonyms=("subgraph", "subnet", "repeat")
        ),
        NodeSpec(
            "loop",
            "Loop",
            "The repeat under way in the group that it is in.",
            outputs={
                "index": PortSpec(INT, "Counted from 0."),
                "count": PortSpec(INT, "How many repeats there are."),
                "time": PortSpec(FLOAT, "(frame + index / count) / fps, in seconds."),
                "dt": PortSpec(FLOAT, "1 / (fps * count), in seconds."),
            },
            synonyms=("iteration", "substep"),
        ),
        NodeSpec(
            "switch",
            "Switch",
            "Gives the input that `index` chooses, of any type. The other branches are not evaluated.",
            {"index": PortSpec(INT, "0 chooses in0, 1 chooses in1, and so on.", soft_min=0)},
            {"value": PortSpec(ANY)},
            synonyms=("branch", "choose"),
        ),
        NodeSpec(
            "reroute",
            "Reroute",
            "A dot on a wire, which only leads it another way.",
            {"value": PortSpec(ANY)},
            {"value": PortSpec(ANY)},
            synonyms=("dot", "knot"),
        ),
        NodeSpec("python", "Python", "A step in plain Python, for NumPy or SciPy.", synonyms=("script", "numpy")),
        NodeSpec(
            EXPRESSION,
            "Expression",
            "A formula, worked out for each element. Every name in it becomes an input.",
            outputs={"result": replace(_PER_ELEMENT, default=None)},
            runs_as="kernel",
            dtypes=("float", "double"),
            backward=True,
            synonyms=("formula", "equation", "math"),
        ),
        NodeSpec("note", "Note", "Text on the canvas.", synonyms=("comment", "sticky")),
        NodeSpec(
            "backdrop",
            "Backdrop",
            "A titled frame behind some nodes, which moves them with it.",
            synonyms=("frame", "network box"),
        ),
    )
}


def spec_of(table: Table, library: Library) -> NodeSpec:
    """The ports of one node. A fault in their declarations is the spec's `problem`, never an exception.

    A group that is linked from a file has its ports from `Graph.spec`.
    """
    node, problems = as_node(table), []

    def port(label: str, declared: object) -> PortSpec:
        try:
            return parse_port(declared)
        except InputError as error:
            problems.append(f"{label}: {error.message}")
            return PortSpec(ANY)

    if node.kind.has_code:
        inputs, outputs = (
            {name: port(f"{side} '{name}'", declared) for name, declared in ports.items()}
            for side, ports in (("input", node.inputs), ("output", node.outputs))
        )
    elif node.kind is Kind.INPUT:
        value = port("data", node | {"type": node.get("data", "any")})
        inputs, outputs = {"value": value}, {"value": PortSpec(value.type, value.doc)}
    elif node.kind is Kind.GROUP:
        return with_group_ports(CORE[node.type], node.nodes)
    elif node.kind is Kind.SWITCH:
        return _switch(node)
    elif node.type == EXPRESSION:
        return _expression(node)
    elif node.type == FUNCTION:
        return _function(node)
    elif spec := CORE.get(node.type) or library.get(node.type):
        return spec
    else:
        problem = f"unknown node type '{node.type}' (is its node pack installed?)"
        return NodeSpec(node.type, node.type, problem=problem + suggest(node.type, [*CORE, *library]))
    core, writes = CORE[node.type], node.kind is Kind.PYTHON and not outputs
    return NodeSpec(core.type, core.title, core.doc, inputs, outputs, next(iter(problems), None), writes=writes)


def with_group_ports(spec: NodeSpec, nodes: Mapping[str, Node]) -> NodeSpec:
    """A group's ports are the input and output nodes inside it."""
    inputs = {
        name: replace(spec_of(node, {}).inputs["value"], default=node.input_values.get("value"))
        for name, node in nodes.items()
        if node.kind is Kind.INPUT
    }
    outputs = {
        node.get("name", name): PortSpec(ANY, str(node.get("doc", "")))
        for name, node in nodes.items()
        if node.kind is Kind.OUTPUT
    }
    return replace(spec, inputs=inputs, outputs=outputs)


def _switch(node: Node) -> NodeSpec:
    """It always has a free input after the last one in use."""
    used = {*node.links, *node.input_values, *node.get("keys", {})}
    last = max((number for number, port in enumerate(_BRANCHES) if port in used), default=0)
    spec = CORE[node.type]
    index = replace(spec.inputs["index"], soft_max=max(last, 1))
    return replace(spec, inputs={"index": index} | dict.fromkeys(_BRANCHES[: last + 2], PortSpec(ANY)))


def _function(node: Node) -> NodeSpec:
    """A `kg.node` function that the graph holds: the last statement of its code."""
    spec = NodeSpec(FUNCTION, "Function", runs_as="kernel", body=node.code, backward=True)
    try:
        dtypes = tuple(parse_type(name).name for name in node.get("dtypes", ["float"]))
        inputs, outputs = (
            {
                name: replace(parse_generic_port(table, dtypes, False, "dim" not in node), default=table.get("default"))
                for name, table in zip(ports, map(port_table, ports.values()), strict=True)
            }
            for ports in (node.inputs, node.outputs)
        )
        if not all(Type(name).is_numeric for name in dtypes):
            raise InputError(f"dtypes must be types of numbers, vectors or matrices, not {list(dtypes)}")
        if isinstance(dim := node.get("dim"), str) and dim not in inputs:
            raise InputError(f"dim: there is no input '{dim}'{suggest(dim, inputs)}")
        match parse(node.code).body:
            case [*_, ast.FunctionDef(name, arguments) as function] if outputs:
                spec = replace(spec, title=name.replace("_", " ").title(), doc=ast.get_docstring(function) or "")
            case _:
                raise InputError("it needs outputs, and code that ends with a function")
    except Error as error:
        return replace(spec, problem=str(error))
    supplied = tuple(parameter.arg for parameter in arguments.posonlyargs)
    spec = replace(spec, dim=dim, passes=node.get("passes"))
    return replace(spec, inputs=inputs, outputs=outputs, dtypes=dtypes, supplied=supplied)


def _expression(node: Node) -> NodeSpec:
    try:
        (names, code), problem = formula.translate(node.get("formula", "")), None
    except InputError as error:
        names, code, problem = (), "", error.message
    # What is linked or set stays an input, so that retyping the formula loses nothing.
    inputs = dict.fromkeys([*names, *node.links, *node.input_values, *node.input_keys], _PER_ELEMENT)
    return replace(CORE[EXPRESSION], inputs=inputs, body=f"    return {code}\n", problem=problem)
