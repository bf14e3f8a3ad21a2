"""The node types on offer: their families, how well each matches a search, and their descriptions."""

import re
from collections.abc import Iterable

from kernelgraph.model.ports import PortSpec
from kernelgraph.model.specs import CORE, Library, NodeSpec

_FAMILIES = {
    "": "Graph",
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
    "sim": "Simulation",
    "file": "Files",
}


def family(spec: NodeSpec) -> str:
    prefix = spec.type.rpartition(".")[0].partition(".")[0]
    return _FAMILIES.get(prefix, prefix.replace("_", " ").title())


def families(library: Library) -> dict[str, list[NodeSpec]]:
    """The built-in families and then other packs', each with its library nodes in alphabetical order."""
    found: dict[str, list[NodeSpec]] = {title: [] for title in _FAMILIES.values()}
    for spec in (*CORE.values(), *sorted(library.values(), key=lambda spec: spec.title)):
        found.setdefault(family(spec), []).append(spec)
    return {title: specs for title, specs in found.items() if specs}


def search(specs: Iterable[NodeSpec], query: str) -> list[NodeSpec]:
    """Those that have every word of the query, the best first: by title, then by id, then by description."""
    query = " ".join(query.lower().split())
    if not query:
        return list(specs)

    def rank(spec: NodeSpec) -> int | None:
        title, names = spec.title.lower(), f"{spec.title} {spec.type} {family(spec)}".lower()
        choices = " ".join(str(choice) for port in spec.inputs.values() for choice in port.choices if not port.variable)
        tests = (
            query in (title, spec.type, spec.type.rpartition(".")[2]),
            title.startswith(query),
            _begins_words(query, title),
            _begins_words(query, names),
            all(word in names for word in query.split()),
            _begins_words(query, f"{names} {spec.doc} {choices}".lower()),
        )
        return tests.index(True) if any(tests) else None

    ranked = [(place, spec) for spec in specs if (place := rank(spec)) is not None]
    return [spec for _, spec in sorted(ranked, key=lambda pair: (pair[0], pair[1].type not in CORE))]


def _begins_words(query: str, text: str) -> bool:
    return all(re.search(rf"(?<![a-z0-9]){re.escape(word)}", text) for word in query.split())


def paragraphs(doc: str) -> list[str]:
    """Of a docstring, without the line breaks and the backticks of its source."""
    return [" ".join(paragraph.replace("`", "'").split()) for paragraph in doc.split("\n\n") if paragraph.strip()]


def type_text(port: PortSpec) -> str:
    if port.inferred or not port.any_rank:
        return str(port.known)
    return "numbers" if port.type.name == "any" else f"{port.type}, or an array"


def port_tip(name: str, port: PortSpec) -> str:
    return f"{name}: {type_text(port)}\n{port.doc}".strip()
