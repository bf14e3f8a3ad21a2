"""The user's own library: a folder of graph files, each holding one group or kernel.

A node is copied into the graph that uses it, so that graph needs nothing from the folder.
"""

from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices

from kernelgraph.editor.canvas.catalog import Entry, entry_for
from kernelgraph.editor.document import Document
from kernelgraph.editor.files import storage
from kernelgraph.model.editing import edits, embedding
from kernelgraph.model.errors import Error, InputError, describe
from kernelgraph.model.graph import blank, load_group
from kernelgraph.model.node import Kind, Node
from kernelgraph.model.specs import EXPRESSION, Library, NodeSpec

_FAMILY = "my_library"


def folder() -> Path:
    return storage.folder() / "library"


def entries(library: Library) -> list[Entry]:
    return [_entry(file, library) for file in sorted(folder().glob("*.kgraph"))]


def _entry(file: Path, library: Library) -> Entry:
    """Reads a library file. Several nodes become a group. It is trusted only if this user saved it."""
    id, name = f"{_FAMILY}.{file.stem}", edits.name_from(file.stem)
    try:
        graph = load_group(file)
        nodes = embedding.self_contained(embedding.with_code_inlined(graph), library).moved_to(None, library).nodes
    except Error as error:
        return Entry(NodeSpec(id, file.stem, str(error), problem=str(error)), name, {"type": "group"})
    node = next(iter(nodes.values())) if len(nodes) == 1 else {"type": "group", "nodes": nodes}
    title, doc = graph.setting("title") or file.stem, graph.setting("description")
    return entry_for(id, title, doc, name, node, library, is_trusted=storage.is_trusted(graph.dumps(), graph.path))


def can_save(document: Document) -> bool:
    node = document.graph.nodes.get(document.node or "", Node())
    return node.kind.has_code or node.kind is Kind.GROUP or node.type == EXPRESSION


def file_for(title: str) -> Path:
    return folder() / f"{edits.name_from(title.lower())[:80]}.kgraph"


def save(document: Document, name: str, title: str, description: str) -> None:
    """Saves a node with all the code that it uses. It is trusted only if its graph is."""
    library, file = document.library, file_for(title)
    alone = edits.remove_nodes(document.graph, document.graph.nodes.keys() - {name})
    node = embedding.self_contained(embedding.with_code_inlined(alone), library).moved_to(None, library).nodes[name]
    graph = edits.set_settings(blank(), title=title, description=description or None)
    graph = edits.add_node(graph, file.stem, edits.merged(node, dict.fromkeys(["position", "links", "bypass"])))
    _make_folder()
    graph.save(file)
    if document.trusted:
        storage.trust(graph.dumps(), file.resolve())


def show_folder(document: Document) -> None:
    try:
        _make_folder()
        if not QDesktopServices.openUrl(QUrl.fromLocalFile(folder())):
            raise Error(f"no file manager would open; your library is in {folder()}")
    except Error as error:
        document.refused.emit(str(error))


def _make_folder() -> None:
    try:
        folder().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder: {describe(error)}", file=str(folder())) from None
