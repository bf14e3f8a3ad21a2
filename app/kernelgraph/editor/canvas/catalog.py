"""The node types on offer: their families, how well each matches a search or a wire, and their descriptions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from kernelgraph.model.editing import attributes, edits, grouping, joining
from kernelgraph.model.editing.starters import STARTERS
from kernelgraph.model.graph import blank
from kernelgraph.model.node import Kind
from kernelgraph.model.ports import PortSpec, Table
from kernelgraph.model.specs import CORE, EXPRESSION, Library, NodeSpec, spec_of
from kernelgraph.model.types import ANY, Type
from kernelgraph.model.wiring import Wiring

_FAMILIES = {
    "": "Graph",
    "my_library": "My Library",
    "kernel": "Templates",
    "math": "Maths",
    "vector": "Vectors",
    "matrix": "Matrices",
    "quat": "Quaternions",
    "noise": "Noise",
    "array": "Arrays",
    "image": "Images",
    "color": "Colours",
    "geometry": "Geometry",
    "spatial": "Spatial",
    "render": "Rendering",
    "sim": "Simulation",
    "solve": "Solvers",
    "learn": "Learning",
    "file": "Files",
}
_FIRST_KEYS: dict[str, Table] = {
    "kernel": attributes.STARTER,
    "python": attributes.PYTHON_STARTER,
    "group": grouping.STARTER,
    "input": {"data": "float", "values": {"value": 0.0}},
    EXPRESSION: {"formula": "a + b"},
    "note": {"text": "Note"},
    "backdrop": {"text": "Backdrop"},
}


@dataclass(frozen=True)
class Entry:
    spec: NodeSpec  # as it is listed
    name: str
    node: Table
    is_trusted: bool = True


def family(spec: NodeSpec) -> str:
    prefix = spec.type.rpartition(".")[0].partition(".")[0]
    return _FAMILIES.get(prefix, prefix.replace("_", " ").title())


def families(specs: Iterable[NodeSpec]) -> dict[str, list[NodeSpec]]:
    """Groups specs by family, with the built-in families before those of other packs."""
    found: dict[str, list[NodeSpec]] = {title: [] for title in _FAMILIES.values()}
    for spec in specs:
        found.setdefault(family(spec), []).append(spec)
    return {title: specs for title, specs in found.items() if specs}


def entries(library: Library, extras: Iterable[Entry] = ()) -> dict[str, Entry]:
    """Returns the entries by id, grouped by family, with library nodes in alphabetical order."""
    specs = (*CORE.values(), *sorted(library.values(), key=lambda spec: spec.title))
    templates = (
        entry_for(f"kernel.{starter.name}", f"Kernel: {title}", starter.doc, starter.name, starter.node, library)
        for title, starter in STARTERS.items()
    )
    found = {entry.spec.type: entry for entry in (*map(plain_entry, specs), *templates, *extras)}
    return {s.type: found[s.type] for group in families(e.spec for e in found.values()).values() for s in group}


def plain_entry(spec: NodeSpec) -> Entry:
    return Entry(spec, spec.type.rpartition(".")[2], {"type": spec.type} | _FIRST_KEYS.get(spec.type, {}))


def entry_for(
    id: str, title: str, doc: str, name: str, node: Table, library: Library, is_trusted: bool = True
) -> Entry:
    """Makes an entry for a node whose keys are already filled in."""
    ports = edits.add_node(blank(), "node", node).spec("node", library)
    return Entry(NodeSpec(id, title, doc, ports.inputs, ports.outputs), name, node, is_trusted)


def taking(offered: Iterable[Entry], library: Library, kind: Type) -> list[NodeSpec]:
    """Lists the node types that accept a wire of this type, the most specific first."""
    ranked: list[tuple[tuple[bool, ...], NodeSpec]] = []
    for entry in offered:
        spec = spec_of(entry.node, library)
        if entry.spec.kind.has_code or entry.spec.kind is Kind.OUTPUT:
            ranked += [((), entry.spec)] if entry.spec.kind is not Kind.KERNEL or not kind.is_text else []
        elif ports := joining.inputs_for(spec, kind):
            is_special = spec.inputs[ports[0]].known != ANY and (kind.rank or not kind.is_numeric)
            ranked.append(((ports[0] != next(iter(spec.inputs)), not is_special), entry.spec))
    return [spec for _, spec in sorted(ranked, key=lambda pair: pair[0])]


def giving(offered: Iterable[Entry], library: Library, target: NodeSpec, port: str) -> list[NodeSpec]:
    """Lists the node types that can feed an input, exact type matches first."""
    want, ranked = target.inputs.get(port, PortSpec(ANY)).known, []
    for entry in offered:
        spec = spec_of(entry.node, library)
        if spec.is_group:  # only its inside tells its types
            spec = Wiring(edits.add_node(blank(), "group", entry.node), library).specs["group"]
        if entry.spec.kind.has_code or entry.spec.kind is Kind.INPUT:
            ranked += [(0, entry.spec)] if entry.spec.kind is not Kind.KERNEL or not want.is_text else []
        elif ports := joining.outputs_for(spec, target, port):
            ranked.append((1 if spec.outputs[ports[0]].known.stored_like(want) else 2, entry.spec))
    return [spec for _, spec in sorted(ranked, key=lambda pair: pair[0])]


def search(specs: Iterable[NodeSpec], query: str) -> list[NodeSpec]:
    """Lists the specs that contain every word of the query, ranked by title, synonym, id and description."""
    query = " ".join(query.lower().split())
    if not query:
        return list(specs)

    def rank(spec: NodeSpec) -> int | None:
        title, names = spec.title.lower(), f"{spec.title} {spec.type} {family(spec)}".lower()
        choices = " ".join(str(choice) for port in spec.inputs.values() for choice in port.choices if not port.variable)
        synonyms = " ".join(spec.synonyms).lower()
        everything = f"{names} {synonyms} {spec.doc} {choices}".lower()
        if not all(word in everything for word in query.split()):
            return None
        tests = (
            query in (title, spec.type),
            query == spec.type.rpartition(".")[2],
            title.startswith(query),
            query in map(str.lower, spec.synonyms),
            _begins_words(query, title),
            _begins_words(query, synonyms),
            _begins_words(query, names),
            all(word in names for word in query.split()),
            _begins_words(query, everything),
        )
        return tests.index(True) if any(tests) else None

    ranked = [(place, spec) for spec in specs if (place := rank(spec)) is not None]
    return [spec for _, spec in sorted(ranked, key=lambda pair: (pair[0], pair[1].type not in CORE))]


def _begins_words(query: str, text: str) -> bool:
    return all(re.search(rf"(?<![a-z0-9]){re.escape(word)}", text) for word in query.split())


def paragraphs(doc: str) -> list[str]:
    """Splits a docstring into paragraphs, without its line breaks and backticks."""
    return [" ".join(paragraph.replace("`", "'").split()) for paragraph in doc.split("\n\n") if paragraph.strip()]


def type_text(port: PortSpec) -> str:
    if port.inferred or not port.any_rank:
        return str(port.known)
    return "numbers" if port.type.name == "any" else f"{port.type}, or an array"


def port_tip(name: str, port: PortSpec) -> str:
    return f"{name}: {type_text(port)}\n{port.doc}".strip()
