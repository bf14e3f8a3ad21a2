"""Write docs/nodes.md from the declarations of the built-in nodes."""

import inspect
import itertools
import json
import re
from dataclasses import replace
from pathlib import Path

import kernelgraph_nodes
from kernelgraph.model import formula
from kernelgraph.model.library import installed
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.specs import CORE, EXPRESSION, NodeSpec
from kernelgraph.model.types import ELEMENTS, Type
from kernelgraph.model.values import plain

PAGE = Path(__file__).with_name("nodes.md")
FAMILIES = {
    "math": "Maths and logic",
    "vector": "Vectors",
    "matrix": "Matrices",
    "quat": "Quaternions",
    "noise": "Noise",
    "array": "Arrays",
    "image": "Images and fields",
    "color": "Colours",
    "geometry": "Geometry",
    "spatial": "Spatial structures",
    "render": "Rendering",
    "sim": "Simulation",
    "solve": "Solvers",
    "learn": "Learning",
    "file": "Files",
}
INTRODUCTION = """\
# Node reference

<!-- Generated from the nodes' declarations. Edit those, then run: python docs/make_node_reference.py -->

The built-in library. The [file format](file-format.md#node-types) has the core nodes, and [node packs](node-packs.md)
shows how to add your own.

- A **kernel** runs on the graph's device, and Convert to Kernel turns it into editable code.
- An **element-wise kernel** takes a single value or an array of any rank on each input that is not marked as an array,
  and they broadcast as in NumPy. If it is for numbers and its one result is `T`, it also takes vectors and colours,
  component by component.
- A **composite** runs on the graph's device too, as kernels that it writes to suit its inputs' ranks. It cannot be
  converted.
- A **view** only regroups arrays, which stay on their device and are not copied.
- A **host node** is Python, and works on whole arrays on the CPU. A **writer** is a host node that runs only when
  [writers fire](file-format.md#reading-and-writing-files).
- A **group** is a graph that you can open, and change a copy of.
- `T` is whichever of the node's element types best holds its inputs, unless a menu chooses it. `Scalar` is one
  component of `T`. `[...]` is a single value or an array of any rank.
- An arrow (→) marks an output. A slider's range is no limit: you can type a value beyond it.
"""
GRADIENTS = """\
## Gradients

Every floating-point input has a [gradient](fitting.md), except these. Asking for one through them is an error that
names the node.

| No gradient | Nodes |
|---|---|
| For any input | {none} |
| For what the node's description says | {some} |
"""
FORMULAS = """\
```toml
[nodes.wave]
type = "math.expression"
formula = "height * sin(tau * x) if x > 0 else 0"
values = {{ height = 2.0, x = [-0.25, 0.25, 0.75] }}
```

The formula is written as in Python, and is parsed, never executed. Each input is a `T`, and 0 by default. A comparison
gives 1 or 0, angles are in radians, and the functions agree with the nodes of their names.

Vectors and colours are worked out for each component, except that `length`, `dot` and `normalize` take them whole. So
`length(p - centre) - radius` gives a number for each point, and `normalize(v) * speed` a vector. In those three,
numbers with no type, such as a typed `[0, 1, 0]`, are vectors along their last axis.

| Kind | Known |
|---|---|
| Arithmetic | `+` `-` `*` `/` `//` `%` `**` |
| Logic | `<` `<=` `>` `>=` `==` `!=` `and` `or` `not` `a if test else b` |
| Constants | {constants} |
| Functions of one value | {unary} |
| Other functions | {others} |
"""
PARAMETERS = {
    **dict.fromkeys(["min", "max", "dot"], "a, b"),
    **{
        "pow": "base, exponent",
        "atan2": "y, x",
        "clamp": "x, low, high",
        "smoothstep": "low, high, x",
        "mix": "a, b, t",
    },
}


def built_in() -> list[NodeSpec]:
    """Without the nodes of any other installed pack. In the order of FAMILIES, and then by id."""
    folder = Path(kernelgraph_nodes.__file__).resolve().parent
    specs = [
        spec
        for spec in installed().values()
        if folder in Path(inspect.getfile(spec.function) if spec.function else str(spec.file)).resolve().parents
    ]
    return sorted([*specs, CORE[EXPRESSION]], key=lambda spec: (list(FAMILIES).index(family(spec)), spec.type))


def family(spec: NodeSpec) -> str:
    return spec.type.partition(".")[0]


def page() -> str:
    index, sections = ["| Family | Nodes |", "|---|---|"], []
    for name, members in itertools.groupby(built_in(), family):
        specs = list(members)
        names = ", ".join(link(spec.type.partition(".")[2], heading(spec)) for spec in specs)
        index.append(f"| {link(FAMILIES[name], FAMILIES[name])}, `{name}.` | {names} |")
        sections += [f"## {FAMILIES[name]}\n", *map(entry, specs)]
    return "\n".join([INTRODUCTION, *index, "", gradients(), *sections])


def gradients() -> str:
    specs = [spec for spec in built_in() if spec.carries_floats]
    return GRADIENTS.format(
        none=", ".join(link(code(spec.type), heading(spec)) for spec in specs if not spec.backward),
        some=", ".join(link(code(spec.type), heading(spec)) for spec in specs if "no gradient" in spec.doc),
    )


def heading(spec: NodeSpec) -> str:
    return f"{spec.title} (`{spec.type}`)"


def link(text: str, target: str) -> str:
    anchor = re.sub(r"[^\w\- ]", "", target).lower().replace(" ", "-")
    return f"[{text}](#{anchor})"


def entry(spec: NodeSpec) -> str:
    return "\n".join([f"### {heading(spec)}\n", f"{spec.doc.strip()}\n", f"*{kind(spec)}*\n", details(spec)])


def details(spec: NodeSpec) -> str:
    if spec.type == EXPRESSION:
        unary = [name for name, call in formula.FUNCTIONS.items() if "{1}" not in call]
        others = [f"{name}({PARAMETERS[name]})" for name in formula.FUNCTIONS if name not in unary]
        return FORMULAS.format(constants=code(*formula.CONSTANTS), unary=code(*unary), others=code(*others))
    rows = [
        [code(name), type_of(spec, port), default(port), limits(port), port.doc] for name, port in spec.inputs.items()
    ]
    for name, port in spec.outputs.items():
        if spec.dim:  # the function gives one element of it
            rank = spec.inputs[spec.dim].type.rank if isinstance(spec.dim, str) else len(spec.dim)
            port = replace(port, type=Type(port.type.name, rank))
        rows.append([f"→ {code(name)}", type_of(spec, port), "", "", port.doc])
    return table(["Port", "Type", "Default", "Range", "Meaning"], rows)


def table(titles: list[str], rows: list[list[str]]) -> str:
    """Without the columns that are empty."""
    columns = [(title, "---", *cells) for title, *cells in zip(titles, *rows, strict=True) if any(cells)]
    lines = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in zip(*columns, strict=True))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def code(*words: object) -> str:
    return ", ".join(f"`{word}`" for word in words)


def is_element_wise(spec: NodeSpec) -> bool:
    return spec.runs_as == "kernel" and not spec.dim


def kind(spec: NodeSpec) -> str:
    kinds = {
        "kernel": "Element-wise kernel" if is_element_wise(spec) else "Kernel",
        "composite": "Composite",
        "view": "View",
        "host": "Writer" if spec.writes else "Host node",
        "group": "Group",
    }
    if not any(port.variable for port in (*spec.inputs.values(), *spec.outputs.values())):
        return f"{kinds[spec.runs_as]}."
    elements = "any element type" if set(spec.dtypes) == set(ELEMENTS) else code(*spec.dtypes)
    return f"{kinds[spec.runs_as]}. `T`: {elements}."


def type_of(spec: NodeSpec, port: PortSpec) -> str:
    if port.choices:
        return "menu"
    text = str(port.type).replace("any", port.variable or "any")
    text = code(text + "[...]" * (port.any_rank and not is_element_wise(spec)))
    needed = [f"{name}: {part.type}" for name, part in (port.attributes or {}).items() if not part.optional]
    return f"{text} with {code(*needed)}" if needed else text


def default(port: PortSpec) -> str:
    value = port.fallback()
    if value is None:
        return "required"
    if port.optional and port.default is None:
        return "optional"
    if port.type.name.startswith("mat") and port.default is None:
        return "identity"
    return code(json.dumps(plain(value), ensure_ascii=False))


def limits(port: PortSpec) -> str:
    if port.choices:
        return "`T`" if port.variable else code(*port.choices)
    parts = [span(port.min, port.max)]
    if (port.soft_min, port.soft_max) != (None, None):
        low, high = (
            hard if soft is None else soft for soft, hard in ((port.soft_min, port.min), (port.soft_max, port.max))
        )
        parts.append(f"slider {span(low, high)}")
    return "; ".join(filter(None, parts))


def span(low: float | None, high: float | None) -> str:
    if low is None:
        return "" if high is None else f"≤ {high}"
    return f"≥ {low}" if high is None else f"{low} to {high}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
