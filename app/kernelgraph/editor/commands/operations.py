"""What the commands do to the selected nodes, and when they can."""

from kernelgraph.editor.document import Document
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.status import failures
from kernelgraph.model.editing import conversions, edits, embedding, grouping, inside, looping


def selected_group(document: Document) -> str | None:
    name = document.node
    return name if name and document.wiring.specs[name].is_group else None


def group(document: Document) -> None:
    document.flush()
    name = edits.free_name("group", document.graph.nodes)
    if document.edit("Group", lambda graph: grouping.group_nodes(document.wiring, document.selection, name)):
        document.select([name])


def loop(document: Document) -> None:
    document.flush()
    name = edits.free_name("simulation", document.graph.nodes)
    if document.edit("Wrap in Loop", lambda graph: looping.wrap(document.wiring, document.selection, name)):
        document.select([name])


def ungroup(document: Document) -> None:
    document.flush()
    before, name = document.graph, selected_group(document)
    if name and document.edit("Ungroup", lambda graph: grouping.ungroup(document.wiring, name)):
        document.select(document.graph.nodes.keys() - before.nodes.keys())


def enter(document: Document) -> None:
    document.flush()
    if name := selected_group(document):
        document.enter(document.path(name))


def leave(document: Document) -> None:
    document.flush()
    document.reveal(document.group)


def group_to_embed(document: Document) -> str | None:
    """The path of the read-only group that is open, or else of the one that is selected."""
    name = selected_group(document)
    is_linked = name and not document.graph.nodes[name].is_embedded_group
    return document.read_only or (document.path(name) if name and is_linked else None)


def embed(document: Document) -> None:
    document.flush()
    if path := group_to_embed(document):
        around, _, name = path.rpartition(".")
        document.edit("Make Editable Copy", lambda graph: embedding.embed(graph, name, document.library), group=around)


def can_bypass(document: Document) -> bool:
    return any(document.wiring.specs[name].can_bypass for name in document.selection)


def bypass(document: Document) -> None:
    document.edit("Bypass", lambda graph: edits.toggle_bypass(graph, document.selection, document.library))


def can_convert(document: Document) -> bool:
    return bool(document.node and document.wiring.specs[document.node].runs_as == "kernel")


def convert(session: Session) -> None:
    document = session.document
    document.flush()
    if not (name := document.node):
        return
    if not (kernel := session.as_kernel(document.path(name))):
        document.refused.emit(f"'{name}' has to run before it is converted, since its inputs decide the kernel's types")
    elif document.edit("Convert to Kernel", lambda graph: conversions.to_kernel(document.wiring, name, kernel)):
        document.selected.emit()  # it is a kernel now, whose code should show


def go_to_error(session: Session) -> None:
    """Selects a failed node in the selected group or, otherwise, the graph's next failed node."""
    document = session.document
    here, paths = inside.join(document.group, document.node or ""), failures(session)
    later = paths[paths.index(here) + 1 :] if here in paths else [p for p in paths if p.startswith(f"{here}.")]
    if paths:
        document.reveal((later or paths)[0])
