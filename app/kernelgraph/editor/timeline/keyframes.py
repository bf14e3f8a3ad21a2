"""The keys that the ruler and the curve editor show, which of them are selected, and the edits to those."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PySide6.QtCore import QObject, QPoint, Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import QMenu, QWidget

from kernelgraph.editor.session.session import Session
from kernelgraph.model import curves
from kernelgraph.model.editing import animation, edits, inside
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.interpolation import Curve
from kernelgraph.model.node import walk
from kernelgraph.model.ports import PortSpec, Table

Key = QKeySequence.StandardKey


class Channel(NamedTuple):
    """An input with keys."""

    path: str
    port: str


class Point(NamedTuple):
    """One number of a key."""

    channel: Channel
    frame: float
    part: int


class _Drag(NamedTuple):
    """How things were when it began. It is also the gesture of its edits."""

    channels: dict[Channel, list[Table]]
    selected: frozenset[Point]


class Keyframes(QObject):
    """Those of the selected nodes or, with none selected, of all the nodes in the open group."""

    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(session.document)
        self.session, self.document = session, session.document
        self.channels: dict[Channel, list[Table]] = {}
        self.selected = frozenset[Point]()
        self._drag: _Drag | None = None
        self._copied: dict[Channel, list[Table]] = {}
        self.document.subscribe(
            self._refresh,
            when=lambda change: change.structure or change.settings or change.group or "keys" in change.keys,
        )
        self.document.selected.connect(self._refresh)

    def frames(self) -> set[float]:
        return {key["frame"] for keys in self.channels.values() for key in keys}

    def points(self, is_wanted: Callable[[float], bool] = lambda frame: True) -> set[Point]:
        return {
            Point(channel, key["frame"], part)
            for channel, keys in self.channels.items()
            for key in keys
            if is_wanted(key["frame"])
            for part in range(len(_numbers(key)))
        }

    def selected_keys(self) -> dict[Channel, list[Table]]:
        marks = {point[:2] for point in self.selected}
        found = {c: [key for key in keys if (c, key["frame"]) in marks] for c, keys in self.channels.items()}
        return {channel: keys for channel, keys in found.items() if keys}

    def curve(self, channel: Channel) -> Curve | None:
        """None if its keys do not suit its input, which the node says itself."""
        spec = self.document.spec(channel.path)
        with contextlib.suppress(InputError):
            if spec and channel.port in spec.inputs:
                return curves.curve_of(self.channels[channel], spec, spec.inputs[channel.port])
        return None

    def select(self, points: Iterable[Point]) -> None:
        self.selected = frozenset(points)
        self.changed.emit()

    def grab(self, points: set[Point], modifiers: Qt.KeyboardModifier) -> None:
        """After a press on some points, which may begin a drag. Shift adds them to the selection, or takes them out."""
        if modifiers & Qt.KeyboardModifier.ShiftModifier:
            self.select(self.selected - points if points <= self.selected else self.selected | points)
        elif not points <= self.selected:
            self.select(points)
        self._drag = _Drag(self.channels, self.selected)

    def drag(self, frames: float, rise: float = 0, copies: bool = False) -> None:
        """Moves the selection from where it was grabbed. It replaces only the keys that it lands on."""
        if drag := self._drag:
            self._move(drag, frames, (lambda number: number + rise) if rise else None, copies)

    def release(self) -> None:
        self._drag = None

    def set_frame(self, frame: float) -> None:
        """Of the earliest selected key. The others keep their distance."""
        if self.selected:
            self._move(_Drag(self.channels, self.selected), frame - min(point.frame for point in self.selected))

    def set_number(self, number: float) -> None:
        self._move(_Drag(self.channels, self.selected), 0, lambda _: number)

    def set_ease(self, ease: str) -> None:
        eased = {"ease": None if ease == curves.EASES[0] else ease}
        chosen = self.selected_keys().items()
        self._write(
            "Ease Keys", {c: [*self.channels[c], *(edits.merged(k, eased) for k in keys)] for c, keys in chosen}
        )

    def insert(self, channels: Iterable[Channel], frame: int) -> None:
        """Keys the values that they have on this frame."""
        found = {channel: curve.at(frame) for channel in channels if (curve := self.curve(channel))}

        def change(graph: Graph) -> Graph:
            for (path, port), value in found.items():
                graph = _edit(
                    graph, path, partial(animation.set_key, port=port, value=curves.rounded(value), frame=frame)
                )
            return graph

        self.document.edit("Set Key", change, group="")
        self.select(point for point in self.points(lambda at: at == frame) if point.channel in found)

    def delete(self) -> None:
        chosen = self.selected_keys().items()
        self._write("Delete Keys", {c: [key for key in self.channels[c] if key not in keys] for c, keys in chosen})

    def copy(self) -> None:
        self._copied = self.selected_keys() or self._copied

    def paste(self) -> None:
        """Onto the inputs that they came from, with the first at the playhead."""
        copied = {channel: keys for channel, keys in self._copied.items() if channel in self.channels}
        if not copied:
            self.document.refused.emit("there are no keys to paste here; copy some of this node's first")
            return
        shift = self.session.playback.playhead - min(keys[0]["frame"] for keys in copied.values())
        pasted = {c: [key | {"frame": key["frame"] + shift} for key in keys] for c, keys in copied.items()}
        self._write("Paste Keys", {channel: self.channels[channel] + keys for channel, keys in pasted.items()})
        marks = {(channel, key["frame"]) for channel, keys in pasted.items() for key in keys}
        self.select(point for point in self.points() if point[:2] in marks)

    def go_to_next(self, way: int) -> None:
        """Seeks the next key or, if `way` is -1, the previous one."""
        playback = self.session.playback
        frames = (frame for frame in map(round, self.frames()) if frame >= playback.start)
        if steps := [step for frame in frames if (step := (frame - playback.playhead) * way) > 0]:
            self.session.step(min(steps) * way)

    def press(self, event: QKeyEvent) -> bool:
        """Acts on a key of the keyboard, and says whether it meant anything."""
        acts = {Key.Copy: self.copy, Key.Paste: self.paste, Key.SelectAll: lambda: self.select(self.points())}
        act = next((act for chord, act in acts.items() if event.matches(chord)), None)
        if act := self.delete if event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace) else act:
            act()
        return bool(act)

    def show_menu(self, parent: QWidget, at: QPoint) -> None:
        menu = QMenu(parent)
        for ease in curves.EASES:
            menu.addAction(ease.title(), partial(self.set_ease, ease))
        menu.addSeparator()
        menu.addAction("Delete\tDel", self.delete)
        menu.addAction("Copy\tCtrl+C", self.copy)
        for action in menu.actions():
            action.setEnabled(bool(self.selected))
        menu.addAction("Paste\tCtrl+V", self.paste)
        menu.aboutToHide.connect(menu.deleteLater)
        menu.popup(at)

    def _move(
        self, drag: _Drag, frames: float, revalue: Callable[[float], float] | None = None, copies: bool = False
    ) -> None:
        parts: dict[Channel, dict[float, list[int]]] = {}
        for point in drag.selected:
            parts.setdefault(point.channel, {}).setdefault(point.frame, []).append(point.part)
        changed: dict[Channel, list[Table]] = {}
        for channel in parts.keys() & self.channels.keys():
            chosen, keys, curve = parts[channel], drag.channels[channel], revalue and self.curve(channel)
            moved = [key | {"frame": key["frame"] + frames} for key in keys if key["frame"] in chosen]
            if revalue and curve and (spec := self.document.spec(channel.path)):
                for key, frame in zip(moved, sorted(chosen), strict=True):
                    key["value"] = _revalued(key, chosen[frame], revalue, spec.inputs[channel.port], curve)
            changed[channel] = [*(key for key in keys if copies or key["frame"] not in chosen), *moved]
        if frames or revalue:
            self._write("Copy Keys" if copies else "Move Keys", changed, drag)
        else:
            self.document.abandon(drag)
        self.select(point._replace(frame=point.frame + frames) for point in drag.selected)

    def _write(self, label: str, changed: Mapping[Channel, list[Table]], gesture: object = None) -> None:
        def change(graph: Graph) -> Graph:
            for (path, port), keys in changed.items():
                graph = _edit(graph, path, partial(animation.set_curve, port=port, keys=keys))
            return graph

        self.document.edit(label, change, gesture, group="")

    def _refresh(self) -> None:
        document = self.document
        nodes = {name: document.graph.nodes[name] for name in document.selection} or document.graph.nodes
        before, self.channels = (
            self.channels,
            {
                Channel(document.path(path), port): keys
                for path, node in walk(nodes)
                for port in node.input_keys
                if port not in node.links and (keys := curves.keys_of(node, port))
            },
        )
        if before or self.channels:
            self.select(self.selected and self.selected & self.points())


def _edit(graph: Graph, path: str, change: Callable[..., Graph]) -> Graph:
    group, _, name = path.rpartition(".")
    return inside.edit(graph, group, partial(change, name=name))


def _numbers(key: Table) -> list[Any]:
    return list(np.array(key["value"], object).flat)


def _revalued(key: Table, parts: list[int], revalue: Callable[[float], float], port: PortSpec, curve: Curve) -> Any:
    """The key's value with some of its numbers changed, to the nearest that the input takes."""
    numbers, kind = _numbers(key), curve.values.dtype.kind
    for part in parts:
        wanted = float(f"{revalue(numbers[part]):.12g}")
        wanted = min(max(wanted, -np.inf if port.min is None else port.min), np.inf if port.max is None else port.max)
        wanted = min(map(float, port.choices), key=lambda choice: abs(choice - wanted), default=wanted)
        numbers[part] = float(wanted) if kind == "f" else wanted > 0.5 if kind == "b" else round(wanted)
    return np.array(numbers, object).reshape(np.shape(key["value"])).tolist()
