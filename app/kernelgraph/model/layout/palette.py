"""The colours of the editor, and of a graph wherever it is drawn."""

from kernelgraph.model.types import Type

COLORS = {
    "deep": "#16181d",
    "canvas": "#1b1d23",
    "panel": "#23262e",
    "raised": "#2c303a",
    "line": "#3b404d",
    "selection": "#2f4f7a",
    "faint": "#5d6472",
    "dim": "#949bab",
    "text": "#d7dae0",
    "accent": "#5aa9ff",
    "good": "#7fd18b",
    "warning": "#f0c05a",
    "warning_ground": "#40371f",
    "error": "#ff6b6b",
    "error_text": "#ffb4b4",
    "error_ground": "#43252a",
    "note": "#34322a",
    "note_line": "#5c5640",
    "note_text": "#e2dcc3",
}
_HEADERS = {
    **dict.fromkeys(["kernel", "python"], "#35598c"),
    **dict.fromkeys(["time", "feedback", "loop", "pointer", "switch"], "#5d4a8a"),
    **{"input": "#35694d", "output": "#7d5230", "group": "#7a4266"},
}


def header_color(node_type: str) -> str:
    return _HEADERS.get(node_type, "#2f6570")


def type_color(type: Type) -> str:
    """Types that can be linked to each other mostly share one."""
    if type.is_bundle:
        return "#5fd4c4"
    if not type.is_numeric:
        return "#e58fb1" if type.is_text else "#9aa1b0"
    if type.name.startswith("color"):
        return "#f0c05a"
    if type.element.shape:
        return "#b195f5" if type.name.startswith("vec") else "#f09a6b"
    return {"f": "#6cb8f5", "b": "#f08080"}.get(type.element.dtype.kind, "#7fd18b")
