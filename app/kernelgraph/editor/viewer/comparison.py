"""The other nodes that a viewer shows with its own: the ghosts, and side B of the wipe."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from kernelgraph.editor.session.session import Session
from kernelgraph.editor.status import state_of
from kernelgraph.editor.viewer.display import Display, Navigable
from kernelgraph.worker.protocol.views import PLAIN, Preview, View


class Layer(NamedTuple):
    node: str  # an identity
    port: str | None
    is_ghost: bool


class Comparison:
    """Each layer is a view of its own, so one that has not changed is neither made nor sent again."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.layers: list[Layer] = []
        self._asked: set[Layer] = set()

    def nodes(self, is_ghost: bool) -> list[str]:
        """Those that are in the graph. The others come back if their deletion is undone."""
        root = self.session.document.root
        return [layer.node for layer in self.layers if layer.is_ghost == is_ghost and root.name_of(layer.node)]

    def toggle(self, layer: Layer) -> None:
        """There is only one side B, so a new one takes the other's place."""
        same = [one for one in self.layers if one.is_ghost == layer.is_ghost]
        dropped = [one for one in same if one.node == layer.node or not layer.is_ghost]
        is_new = all(one.node != layer.node for one in same)
        self.layers = [one for one in self.layers if one not in dropped] + [layer] * is_new

    def ask(self, view: View | None, shown: Preview | None, display: Display | None) -> View | None:
        """Requests each layer as suits the viewer's own view, or none if it has none. Returns the view of side B."""
        before, self._asked = self._asked, set()
        for layer in self.layers:
            if view and shown and display and not shown.sheet and not (layer.is_ghost and layer.node == view.node):
                self._asked.add(layer)
                self.session.look_at((self, layer), self._view(layer, view, shown, display))
        for layer in before - self._asked:
            self.session.look_at((self, layer), None)
        return next((self.session.view((self, layer)) for layer in self._asked if not layer.is_ghost), None)

    def take(
        self, display: Display, display_for: Callable[[Preview], Display]
    ) -> tuple[list[Preview], Preview | None, list[str]]:
        """Returns the ghosts' previews, side B's, and a line about each layer."""
        ghosts, other, lines = [], None, []
        for layer in sorted(self.layers, key=lambda layer: layer.is_ghost):
            if not (name := self.session.document.root.name_of(layer.node)):
                continue
            preview, fault = self.session.preview((self, layer)), ""
            has_place = layer.is_ghost or isinstance(display, Navigable)
            has_place &= not preview or display_for(preview) is display
            if state_of(name, self.session).failed:
                fault = "failed"
            elif not has_place:
                fault = "cannot be shown in this kind of view"
            elif preview and layer.is_ghost:
                ghosts.append(preview)
            elif preview:
                other = preview
            subject = ".".join(filter(None, [name, layer.port]))
            lines.append(f"{'Ghost' if layer.is_ghost else 'B'}: {subject} {fault}".strip())
        return ghosts, other, lines

    def _view(self, layer: Layer, view: View, shown: Preview, display: Display) -> View:
        last = self.session.preview((self, layer))
        view = replace(view, node=layer.node, port=layer.port, **(display.needs_of(last) if last else {}))
        if layer.is_ghost:
            kind = None if shown.bounds else shown.kind  # geometry is shown as suits it best
            if shown.plane:
                kind = "slice" if shown.plane.is_upright else "image"
            view = replace(view, kind=kind, attribute=PLAIN, gradient=False, ground=False)
            return replace(view, channel=None, levels=None, colormap="gray")
        # The same numbers get the same colours on both sides.
        is_alike = not last or _colored_by(last) == _colored_by(shown)
        return replace(view, levels=shown.scale.levels if shown.scale and is_alike else None)


def _colored_by(preview: Preview) -> tuple[str, str] | None:
    return (preview.attribute, preview.scale.channel) if preview.scale else None
