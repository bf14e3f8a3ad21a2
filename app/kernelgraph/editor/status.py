"""A node's state in words, as the canvas, the inspector and the viewer all show it."""

from dataclasses import dataclass

from kernelgraph.editor.document import Document
from kernelgraph.editor.session import Session


@dataclass(frozen=True)
class State:
    color: str  # a name in the theme
    text: str
    detail: str = ""

    @property
    def failed(self) -> bool:
        return self.color == "error"

    @property
    def is_current(self) -> bool:
        return self.color == "good"


def state_of(name: str, session: Session) -> State:
    document, status = session.document, session.status(name)
    if session.running == document.graph.identity(name):
        return State("accent", "running…", "If it does not end, press Stop.")
    if status and status.error:
        return State("error", ": ".join(filter(None, [status.error.place, status.error.message])))
    if status and status.waits_for:
        return State("warning", f"waits for {status.waits_for}")
    if status:
        return State(
            "good", _caption(name, document) if status.seconds is None else _duration(status.seconds), status.note
        )
    if session.is_ready and name in document.wiring.problems:
        return State("error", document.wiring.problems[name])
    return State("faint", "" if document.trusted else "not run")


def _caption(name: str, document: Document) -> str:
    """For a node that has no run time to show."""
    node = document.graph.nodes[name]
    if node["type"] == "input" and "value" in node.get("values", {}) and not node.get("links"):
        return f"{node['values']['value']!s:.60}"
    return "bypassed" if node.get("bypass") else document.wiring.specs[name].title


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"
