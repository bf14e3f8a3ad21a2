"""Shows results on the canvas: each node's state, thumbnail and NaN mark, and the tooltips of nodes and ports."""

from PySide6.QtCore import QObject

from kernelgraph.editor.canvas import catalog, painting
from kernelgraph.editor.canvas.items import NodeItem
from kernelgraph.editor.canvas.mirror import Mirror
from kernelgraph.editor.canvas.wires import Port
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.status import state_of
from kernelgraph.editor.viewer.thumbnails import port_tip
from kernelgraph.editor.widgets import timer
from kernelgraph.model import curves
from kernelgraph.model.errors import InputError
from kernelgraph.model.layout.faces import SPARE
from kernelgraph.model.node import Node
from kernelgraph.model.types import Type, parse_type
from kernelgraph.model.wiring import Socket

_SLOWEST_MILLISECONDS = 200


class Monitor(QObject):
    def __init__(self, mirror: Mirror, session: Session) -> None:
        super().__init__(mirror.view)
        self.mirror, self.view, self.session, self.document = mirror, mirror.view, session, session.document
        self._timer = timer(self, self._refresh)
        for signal in (session.updated, session.thumbnails_changed, self.view.camera_moved):
            signal.connect(self.schedule)

    def schedule(self) -> None:
        """Schedules a refresh, later during playback and for large graphs, to leave time for the viewer."""
        delay = min(_SLOWEST_MILLISECONDS, _SLOWEST_MILLISECONDS * self.session.playing + len(self.mirror.nodes) // 4)
        if not self._timer.isActive() or self._timer.remainingTime() > delay:
            self._timer.start(delay)

    def type_on(self, socket: Socket) -> Type:
        """Returns an output's type or, if that depends on the data, the type of its latest result."""
        kind = self.document.wiring.output_type(socket)
        thumbnail = self.session.thumbnail(self.document.path(socket[0]))
        try:
            is_told = kind.name == "any" and thumbnail and socket[1] in thumbnail.ports
            return parse_type(thumbnail.ports[socket[1]].type) if thumbnail and is_told else kind
        except InputError:
            return kind

    def node_tip(self, node: NodeItem) -> str:
        lines = [node.spec.title, node.state.text, node.state.duration, node.state.detail]
        if (thumbnail := node.thumbnail) and (thumbnail.nans or thumbnail.infinities):
            origin = "They start here." if node.is_marked else "They come from its inputs."
            lines.append(f"{thumbnail.nans:,} NaN and {thumbnail.infinities:,} infinite values. {origin}")
        return "\n".join(dict.fromkeys(filter(None, lines)))

    def port_tip(self, port: Port) -> str:
        """Returns a port's tooltip. For a linked input, it describes the value that arrives."""
        (name, key), is_input = port.socket, port.port_type == "in"
        if key == SPARE:
            return f"Drop a wire here to add an {'input' if is_input else 'output'} that matches it."
        spec = (port.node.face.inputs if is_input else port.node.face.outputs)[key]
        source = self.document.wiring.links.get(name, {}).get(key) if is_input else port.socket
        if source:
            thumbnail = self.session.thumbnail(self.document.path(source[0]))
            holds = port_tip(thumbnail, source[1]) if thumbnail else ""
        else:
            node = self.document.graph.nodes.get(name, Node())
            value = curves.summary(node, key) or node.input_values.get(key, spec.default)
            holds = "" if value is None else f"{catalog.type_text(spec)} = {value!s:.80}"
        return f"{key}: {holds or catalog.type_text(spec)}\n{spec.doc}".strip()

    def _refresh(self) -> None:
        session, zoom, area = self.session, self.view.zoom, self.view.area
        watched = []
        for item in self.mirror.nodes.values():
            if isinstance(item, NodeItem):
                thumbnail = session.thumbnail(path := self.document.path(item.name))
                item.show_result(state_of(path, session), thumbnail, zoom)
                if zoom >= painting.DISTANT and area.intersects(item.sceneBoundingRect()):
                    watched.append(path)
        session.watched = frozenset(watched)
