"""Adds nodes from the catalogue, the clipboard and files, and duplicates them."""

import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeAlias

from PySide6.QtCore import QPointF
from PySide6.QtWidgets import QApplication

from kernelgraph.editor import footage
from kernelgraph.editor.canvas.catalog import Entry
from kernelgraph.editor.canvas.kernel_dialog import KernelDialog
from kernelgraph.editor.canvas.mirror import Mirror
from kernelgraph.editor.document import Document
from kernelgraph.editor.files import storage
from kernelgraph.model.editing import attributes, edits, embedding, following
from kernelgraph.model.errors import Error, InputError
from kernelgraph.model.graph import Graph, blank, load_group, loads
from kernelgraph.model.layout import arranging
from kernelgraph.model.layout.boxes import GAP_DOWN, bounds, vacant
from kernelgraph.model.node import Kind, walk
from kernelgraph.model.ports import Table
from kernelgraph.model.signature.top_level import kernels_in
from kernelgraph.model.storage.disk import normalised, read_text
from kernelgraph.model.storage.sequences import unnumbered
from kernelgraph.model.wiring import Wiring

Join: TypeAlias = Callable[[Wiring, str], Graph]  # links a node that has just been added, and may move it


class Additions:
    def __init__(self, document: Document, mirror: Mirror) -> None:
        self.document, self.mirror = document, mirror

    def add(self, entry: Entry, at: QPointF, join: Join | None = None, ends_there: bool = False) -> bool:
        """Adds a node at a point or, with `ends_there`, to its left. A backdrop encloses the selected nodes."""
        document, node = self.document, entry.node
        if entry.spec.problem:
            document.refused.emit(entry.spec.problem)
            return False

        def change(graph: Graph) -> Graph:
            graph = edits.paste_nodes(graph, edits.add_node(blank(), entry.name, node), document.library)
            name = next(reversed(graph.nodes))
            if graph.nodes[name].kind is Kind.BACKDROP and document.selection:
                box = bounds([self.mirror.boxes[name] for name in document.selection]).with_title()
                graph = edits.set_keys(graph, name, size=[round(box.width), round(box.height)])
                return edits.move_nodes(graph, {name: (box.x, box.y)})
            graph = edits.move_nodes(graph, {name: (at.x(), at.y())})
            if join:
                graph = join(document.wired(graph), name)
            places = self.mirror.boxes_in(document.wired(graph))
            box = places.pop(name)
            box = vacant(box.moved(-box.width * ends_there, 0), arranging.solid(graph, places), downwards=bool(join))
            return edits.move_nodes(graph, {name: (box.x, box.y)})

        return self._add_and_select(f"Add {entry.spec.title}", change, entry.is_trusted)

    def add_files(self, files: list[Path], at: QPointF, as_groups: bool = False) -> None:
        """Adds a reader for each data file, a linked group for each graph, which must load, and a script's kernels."""
        from kernelgraph.formats import reader_of  # only now, since it is slow to import

        part, is_trusted, span, gesture = blank(), True, Table(), object()
        scripts = [file for file in files if file.suffix.lower() == ".py" and not as_groups]
        try:
            for file in scripts:
                self._offer_kernels(normalised(read_text(file)), file, at)
            for file in (file for file in files if file not in scripts):
                if as_groups or file.suffix.lower() == ".kgraph":
                    body = load_group(file)
                    is_trusted &= storage.is_trusted(body.dumps(), body.path)
                    node: Table = {"type": "group", "file": file.as_posix()}
                else:
                    spec = self.document.library.get(kind := reader_of(file))
                    file, settings = footage.recognised(file, spec, spec.inputs["path"]) if spec else (file, {})
                    node, span = {"type": kind, "values": {"path": file.as_posix()}}, span or settings
                    if settings and node in part.nodes.values():  # another frame of the same sequence
                        continue
                name = edits.name_from(unnumbered(file.stem).rstrip("._- ") or file.parent.name)
                part = edits.add_node(part, edits.free_name(name, part.nodes), node)
        except Error as error:
            self.document.refused.emit(str(error))
            return
        if part.nodes:
            label = "Link Group" if as_groups else "Add Files"
            if self._add_and_select(label, lambda graph: self._with_part(graph, part, at), is_trusted, gesture):
                footage.set_range(self.document, span, gesture)

    def copy(self) -> None:
        document = self.document
        placed = edits.move_nodes(document.graph, {name: (box.x, box.y) for name, box in self.mirror.boxes.items()})
        try:
            if document.read_only:
                placed = edits.set_settings(embedding.with_code_inlined(placed), code=None)
        except Error as error:
            document.refused.emit(str(error))
            return
        text = edits.copy_nodes(placed, document.selection, document.library)
        QApplication.clipboard().setText(text)
        if document.trusted:
            storage.trust(text, None)

    def paste(self, at: QPointF) -> None:
        text = normalised(QApplication.clipboard().text())
        try:
            part = loads(text)
        except Error:
            try:
                if "kernel" not in text or "def " not in text:
                    raise InputError("the clipboard holds no nodes and no @wp.kernel; copy some first") from None
                self._offer_kernels(textwrap.dedent(text).strip("\n") + "\n", None, at)
            except Error as error:
                self.document.refused.emit(str(error))
            return
        if part.nodes:
            self._add_and_select(
                "Paste", lambda graph: self._with_part(graph, part, at), storage.is_trusted(text, None)
            )

    def duplicate(self) -> None:
        """Copies the selected nodes, and places the copies below them."""

        def change(graph: Graph) -> Graph:
            places = self.mirror.boxes
            whole = bounds([places[name] for name in self.document.selection])
            room = vacant(whole.moved(0, whole.height + GAP_DOWN), arranging.solid(graph, places), downwards=True)
            spots = {name: (places[name].x, places[name].y + room.y - whole.y) for name in self.document.selection}
            return edits.duplicate_nodes(graph, spots)

        self._add_and_select("Duplicate", change)

    def _offer_kernels(self, code: str, file: Path | None, at: QPointF) -> None:
        """Adds the kernel in some code or, if it has several, asks which. With a `file`, they are linked to it."""
        source = file.name if file else "the clipboard"
        try:
            kernels_in(code)
        except Error as error:
            raise error.at(file=source) from None
        if not (kernels := following.headers(code)):
            raise InputError(f"{source} has no @wp.kernel at its top level")
        if len(kernels) == 1:
            self._add_kernels(code, file, at, list(kernels))
        else:  # `exec` would hold up the file manager
            KernelDialog(
                self.mirror.view, source, [*kernels.values()], partial(self._add_kernels, code, file, at)
            ).open()

    def _add_kernels(self, code: str, file: Path | None, at: QPointF, names: list[str]) -> None:
        """Code from elsewhere does not run until it is approved, unless the graph runs that file already."""
        root, kernels = self.document.root, following.headers(code)
        is_trusted = any(node.code_file and root.locate(node.code_file) == file for _, node in walk(root.nodes))

        def change(graph: Graph) -> Graph:
            part = blank()
            for name in names:
                node: Table = {"type": "kernel"} | ({"code_file": file.as_posix()} if file else {})
                node |= {"kernel": name} if file or len(kernels) > 1 else {}
                node |= {} if kernels[name].is_plain else {"dim": attributes.STARTER["dim"]}
                part = edits.add_node(part, name, node | ({} if file else {"code": code}))
            after = self._with_part(graph, part, at)
            for name in list(after.nodes)[len(graph.nodes) :]:
                after = following.with_launch_shape(after, name, None)
            return after

        self._add_and_select("Add Kernels", change, is_trusted)

    def _with_part(self, graph: Graph, part: Graph, at: QPointF) -> Graph:
        library, part = self.document.library, embedding.with_code_for(part, graph)
        places = arranging.boxes(Wiring(part, library))
        whole = bounds(places.values())
        room = vacant(whole._replace(x=at.x(), y=at.y()), arranging.solid(graph, self.mirror.boxes))
        spots = {name: (box.x + room.x - whole.x, box.y + room.y - whole.y) for name, box in places.items()}
        return edits.paste_nodes(graph, edits.move_nodes(part, spots), library)

    def _add_and_select(
        self, label: str, change: Callable[[Graph], Graph], is_trusted: bool = True, gesture: object = None
    ) -> bool:
        """Make an edit that adds nodes, and select them."""
        document = self.document
        document.flush()
        before = document.graph
        if is_done := document.edit(label, change, gesture, is_trusted=is_trusted):
            document.select(name for name in document.graph.nodes if name not in before.nodes)
        return is_done
