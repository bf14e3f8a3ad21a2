"""A node's state in words, as the canvas, the inspector and the viewer all show it."""

from dataclasses import dataclass

from kernelgraph.editor.session.session import Session
from kernelgraph.model import curves
from kernelgraph.model.editing import inside
from kernelgraph.model.errors import UnsetError
from kernelgraph.model.node import Kind
from kernelgraph.model.specs import EXPRESSION
from kernelgraph.model.wiring import Wiring


@dataclass(frozen=True)
class State:
    color: str  # a name in the theme
    text: str
    detail: str = ""
    duration: str = ""
    passes: tuple[
        tuple[str, str], ...
    ] = ()  # of a bypassed node or a Switch: each output, and the input that it hands on
    is_unfinished: bool = False  # it only waits for a link or a value

    @property
    def failed(self) -> bool:
        return self.color == "error"

    @property
    def is_current(self) -> bool:
        return self.color == "good"


def state_of(path: str, session: Session) -> State:
    document, status = session.document, session.status(path)
    if not (found := inside.find(document.root_wiring, path)):
        return State("faint", "")
    wiring, name = found
    if f"{session.running}.".startswith(f"{document.root.identity(path)}."):
        return State("accent", "running…", "If it does not end, press Stop.")
    if status and isinstance(status.error, UnsetError):
        return State("warning", status.error.brief, is_unfinished=True)
    if status and status.error:
        return State("error", ": ".join(filter(None, [status.error.place, status.error.message])))
    if status and status.waits_for:
        return State("warning", f"waits for {status.waits_for.rpartition('.')[2]}")
    if status:
        detail = "It writes only on Write Files or Write All Frames." if wiring.specs[name].writes else status.note
        passes = tuple(wiring.passes.get(name, {}).items())
        if wiring.specs[name].kind is Kind.SWITCH and status.note:
            detail, passes = f"It has chosen {status.note}.", (("value", status.note),)
        if wiring.specs[name].kind is Kind.CACHE and status.note:
            return State("good", status.note.partition(":")[0], status.note)
        return State("good", _caption(path, session), detail, _duration(status.seconds), passes)
    if session.is_ready and name in wiring.problems:
        return State("error", wiring.problems[name])
    if document.trusted and session.is_outdated(path) and not wiring.specs[name].kind.is_annotation:
        return State("warning", "waits for Run", "Live evaluation is off.")
    if session.is_ready and document.trusted and name in wiring.in_branches:
        return State("dim", "not chosen", "No Switch has chosen its branch, so it runs only while it is viewed.")
    if session.is_ready and document.trusted and name in wiring.above_caches:
        return State("dim", "cached", "A Cache node has this frame, so it runs only while it is viewed.")
    is_idle = "." in path and session.status(path.partition(".")[0])
    return State("faint", "not run" if is_idle or not document.trusted else "")


def failures(session: Session, group: str = "") -> list[str]:
    """Lists the failed nodes' paths in a group or the graph. A group is listed only for a fault of its own."""
    wiring, paths = inside.wiring_in(session.document.root_wiring, group), []
    if not wiring or not (session.has_errors or _has_problems(wiring)):  # which is asked on every edit
        return []
    for name in wiring.order:
        path = inside.join(group, name)
        status = session.status(path)
        error = status and status.error and not isinstance(status.error, UnsetError)
        failed = error if status else session.is_ready and name in wiring.problems
        paths += (name in wiring.inner and failures(session, path)) or ([path] if failed else [])
    return paths


def _has_problems(wiring: Wiring) -> bool:
    return bool(wiring.problems) or any(map(_has_problems, wiring.inner.values()))


def _caption(path: str, session: Session) -> str:
    """What the node is, or what it holds."""
    group, _, name = path.rpartition(".")
    wiring = inside.wiring_in(session.document.root_wiring, group)
    assert wiring
    node, spec = wiring.graph.nodes[name], wiring.specs[name]
    if node.kind is Kind.INPUT:
        outer = inside.find(session.document.root_wiring, group)
        return (outer and _given(*outer, name)) or _given(wiring, name, "value") or spec.title
    if node.bypass:
        return "bypassed"
    if spec.is_group and (status := session.status(path)) and status.note:
        return status.note
    if spec.signature and node.code_file:
        return wiring.graph.locate(node.code_file).name
    return " ".join(node["formula"].split()) if node.type == EXPRESSION else spec.title


def _given(wiring: Wiring, name: str, port: str) -> str:
    node = wiring.graph.nodes[name]
    if port in node.links:
        return f"← {node.links[port]}"
    return curves.summary(node, port) or f"{node.input_values.get(port, '')!s:.60}"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"
