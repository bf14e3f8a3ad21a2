"""The curve editor: each number of a keyed input over the frames, with a point for each key."""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPoint, QPointF, QRect, QSignalBlocker, Qt
from PySide6.QtGui import QKeyEvent, QMouseEvent
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QRubberBand, QWidget

from kernelgraph.editor import theme
from kernelgraph.editor.inspector.fields import Choice, refresh_children
from kernelgraph.editor.inspector.numbers import NumberField
from kernelgraph.editor.inspector.typed import axes_of, read_value, show_value
from kernelgraph.editor.session.playhead import Playhead
from kernelgraph.editor.timeline.keyframes import Channel, Keyframes, Point
from kernelgraph.editor.widgets import box, label, tool_button
from kernelgraph.model.curves import EASES
from kernelgraph.model.errors import InputError
from kernelgraph.model.interpolation import Curve
from kernelgraph.model.ports import Table, is_number
from kernelgraph.model.values import Array

_REACH = 8  # pixels from a point or a curve
_SAMPLES = 32  # in a smooth segment
_COLORS = ("#ff6b6b", "#7fd18b", "#5aa9ff", "#c792ea", "#5fd7d7", "#ff9f5a", "#f48fb1")
Modifier = Qt.KeyboardModifier


class _Track(NamedTuple):
    """One channel, as it is drawn."""

    keys: list[Table]
    curve: Curve
    frames: Array
    samples: Array  # a column for each number

    @classmethod
    def of(cls, keys: list[Table], curve: Curve) -> "_Track":
        frames: list[float] = []
        for (first, last), ease in zip(itertools.pairwise(curve.frames), curve.eases, strict=False):
            count = 2 if ease == "hold" else max(2, min(_SAMPLES, round(4 * (last - first))))
            frames += np.linspace(first, last - 1e-6, count).tolist()
        frames.append(curve.frames[-1])
        return cls(keys, curve, np.array(frames), np.array([curve.at(frame).ravel() for frame in frames], float))


class CurveEditor(QWidget):
    def __init__(self, keyframes: Keyframes) -> None:
        super().__init__()
        self.keyframes, self.plot = keyframes, CurvePlot(keyframes)
        self.rows = QListWidget(accessibleName="Curves", toolTip="Select curves to show only those", maximumWidth=170)
        self.rows.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.rows.setTextElideMode(Qt.TextElideMode.ElideLeft)
        self.rows.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._listed: list[tuple[Channel, int]] = []
        self.frame = self._field("Key's frame", lambda: min(p.frame for p in keyframes.selected), keyframes.set_frame)
        self.value = self._field("Key's value", self._number, keyframes.set_number)
        self.ease = Choice(lambda: EASES, self._ease, lambda ease: keyframes.set_ease(ease) if ease else None)
        self.ease.setAccessibleName("Ease")
        self.ease.setToolTip("How the curve leaves the selected keys")
        self.ease.setMinimumContentsLength(6)
        parts = label("Frame"), self.frame, label("Value"), self.value, label("Ease"), self.ease
        self.fields = box(*parts, across=True, spacing=6)
        self.hint = label("To key a value, click the diamond beside it in the inspector.", "dim", wrap=True)
        show_all = tool_button("frame", "Show all of it (F)", self.plot.frame_all)
        top = box(self.fields, self.hint, None, show_all, across=True, margin=4, spacing=10, grow=self.hint)
        box(
            top,
            body := box(self.rows, self.plot, across=True, spacing=2, grow=self.plot),
            spacing=0,
            grow=body,
            into=self,
        )
        self.setFocusProxy(self.plot)
        self.rows.itemSelectionChanged.connect(self._choose_curves)
        keyframes.changed.connect(self._refresh)
        self._refresh()

    def _field(self, name: str, read: Callable[[], Any], write: Callable[[float], None]) -> NumberField:
        def commit(text: str) -> None:
            try:
                if not is_number(number := read_value(text)):
                    raise InputError(f"'{text}' is not one number")
                write(number)
            except InputError as error:
                self.keyframes.document.refused.emit(error.message)
            refresh_children(self.fields)

        field = NumberField(lambda: show_value(read()) if self.keyframes.selected else "", commit)
        field.setAccessibleName(name)
        field.setMaximumWidth(90)
        field.returnPressed.connect(self.plot.setFocus)
        return field

    def _number(self) -> Any:
        """That of the selected points, if they agree."""
        chosen = self.keyframes.selected_keys().items()
        values = {(channel, key["frame"]): np.array(key["value"], object) for channel, keys in chosen for key in keys}
        first, *others = (values[point[:2]].flat[point.part] for point in self.keyframes.selected)
        return first if all(number == first for number in others) else None

    def _ease(self) -> str:
        eases = {key.get("ease", EASES[0]) for keys in self.keyframes.selected_keys().values() for key in keys}
        return str(eases.pop()) if len(eases) == 1 else ""

    def _refresh(self) -> None:
        self.plot.take_up_keys()
        listed = [
            (channel, part) for channel, track in self.plot.tracks.items() for part in range(track.samples.shape[1])
        ]
        if listed != self._listed:
            self._listed = listed
            with QSignalBlocker(self.rows):
                self.rows.clear()
                for number, (channel, part) in enumerate(listed):
                    QListWidgetItem(self._title(channel, part), self.rows).setForeground(pg.mkColor(_color(number)))
            self._choose_curves()
        self.plot.draw()
        self.hint.setVisible(not listed)
        self.rows.setVisible(len(listed) > 1)
        self.fields.setVisible(bool(listed))
        self.fields.setEnabled(bool(self.keyframes.selected))
        refresh_children(self.fields)

    def _title(self, channel: Channel, part: int) -> str:
        document, count = self.keyframes.document, self.plot.tracks[channel].samples.shape[1]
        name = f"{channel.path}.{channel.port}".removesuffix(".value")
        name = name.removeprefix(f"{document.path(document.node or '')}.")
        axes = axes_of(spec.inputs[channel.port].type, count) if (spec := document.spec(channel.path)) else ""
        return name if count == 1 else f"{name} {axes[part] if axes else part}"

    def _choose_curves(self) -> None:
        chosen = {index.row() for index in self.rows.selectedIndexes()}
        self.plot.show_only({line: _color(k) for k, line in enumerate(self._listed) if k in chosen or not chosen})


def _color(number: int) -> str:
    return _COLORS[number % len(_COLORS)]


class CurvePlot(pg.PlotWidget):
    """The left button is for the keys. The others, and the wheel, move the view as in any of pyqtgraph's plots."""

    def __init__(self, keyframes: Keyframes) -> None:
        pg.setConfigOptions(foreground=theme.COLORS["dim"])
        super().__init__(background=theme.COLORS["deep"], enableMenu=False)
        self.keyframes, self.playback = keyframes, keyframes.session.playback
        self.tracks: dict[Channel, _Track] = {}
        self._lines: dict[tuple[Channel, int], Any] = {}
        self._points: dict[Point, float] = {}  # those that are shown, with their numbers
        self._pressed: QPoint | None = None
        self._has_moved = self._is_placed = False
        self._band = QRubberBand(QRubberBand.Shape.Rectangle, self.viewport())
        self.showGrid(True, True, 0.15)
        self.hideButtons()
        self.disableAutoRange()
        self.getAxis("left").enableAutoSIPrefix(False)
        self.getViewBox().sigRangeChangedManually.connect(self._note_placing)
        self._now = pg.InfiniteLine(self.playback.playhead, pen=theme.color("accent"))
        self._dots = pg.ScatterPlotItem(symbol="d", size=12, pen=None)
        self._dots.setZValue(1)
        for item in (self._now, self._dots):
            self.addItem(item)
        Playhead(self, keyframes.session).moved.connect(lambda: self._now.setValue(self.playback.playhead))

    def take_up_keys(self) -> None:
        before, self.tracks = self.tracks, {}
        for channel, keys in self.keyframes.channels.items():
            if channel in before and before[channel].keys == keys:
                self.tracks[channel] = before[channel]
            elif curve := self.keyframes.curve(channel):
                self.tracks[channel] = _Track.of(keys, curve)

    def show_only(self, colors: dict[tuple[Channel, int], str]) -> None:
        for line in self._lines.values():
            self.removeItem(line)
        self._lines = {key: pg.PlotCurveItem(pen=color, antialias=True) for key, color in colors.items()}
        for line in self._lines.values():
            self.addItem(line)
        self._is_placed = False
        self.draw()

    def draw(self) -> None:
        self._points = {}
        for (channel, part), line in self._lines.items():
            _, curve, frames, samples = self.tracks[channel]
            ends = min(self.playback.start, frames[0]), max(self.playback.end, frames[-1])
            line.setData(np.r_[ends[0], frames, ends[1]], np.pad(samples[:, part], 1, "edge"))
            numbers = curve.values.reshape(len(curve.frames), -1)[:, part].astype(float).tolist()
            self._points |= {Point(channel, at, part): y for at, y in zip(curve.frames, numbers, strict=True)}
        plain, chosen = (pg.mkBrush(theme.color(name)) for name in ("text", "warning"))
        brushes = [chosen if point in self.keyframes.selected else plain for point in self._points]
        self._dots.setData([point.frame for point in self._points], list(self._points.values()), brush=brushes)
        if not (self._is_placed or self._pressed):
            self.frame_all()

    def frame_all(self) -> None:
        """The view follows the keys until the user moves it, or drags one."""
        frames = [self.playback.start, self.playback.end, *(point.frame for point in self._points)]
        low, high = min(self._points.values(), default=0.0), max(self._points.values(), default=1.0)
        room = 0.15 * (high - low) or max(abs(high), 1)
        self.setXRange(min(frames), max(frames), padding=0.03)
        self.setYRange(low - room, high + room, padding=0)
        self._is_placed = False

    def pixel_of(self, frame: float, number: float) -> QPoint:
        pixel: QPoint = self.mapFromScene(self.getViewBox().mapViewToScene(QPointF(frame, number)))
        return pixel

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            return super().mousePressEvent(event)  # type: ignore[no-any-return]
        self._pressed, self._has_moved, selected = (at := event.position().toPoint()), False, self.keyframes.selected
        distances = {point: (self.pixel_of(point.frame, y) - at).manhattanLength() for point, y in self._points.items()}
        if near := [point for point, distance in distances.items() if distance <= 1.5 * _REACH]:
            self.keyframes.select(selected & self._points.keys())  # hidden curves stay as they are
            self.keyframes.grab({min(near, key=lambda p: (distances[p], p not in selected))}, event.modifiers())
        else:
            self._band.setGeometry(QRect(at, at))
            self._band.show()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._pressed is None:
            return super().mouseMoveEvent(event)  # type: ignore[no-any-return]
        moved = (at := event.position().toPoint()) - self._pressed
        self._has_moved |= moved.manhattanLength() > 3
        if self._band.isVisible():
            self._band.setGeometry(QRect(self._pressed, at).normalized())
        elif self._has_moved:
            self._is_placed, (width, height) = True, self.getViewBox().viewPixelSize()
            frames, rise = round(moved.x() * width), round(-moved.y() * height, -math.floor(math.log10(height)))
            if event.modifiers() & Modifier.ShiftModifier:
                frames, rise = (frames, 0) if abs(moved.x()) > abs(moved.y()) else (0, rise)
            self.keyframes.drag(frames, rise, copies=bool(event.modifiers() & Modifier.ControlModifier))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            return super().mouseReleaseEvent(event)  # type: ignore[no-any-return]
        if self._band.isVisible():
            self._band.hide()
            inside = {p for p, y in self._points.items() if self._band.geometry().contains(self.pixel_of(p.frame, y))}
            self.keyframes.select(
                inside | self.keyframes.selected if event.modifiers() & Modifier.ShiftModifier else inside
            )
        self._pressed = None
        self.keyframes.release()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """On a curve, it adds a key."""
        at = event.position().toPoint()
        frame = round(self.getViewBox().mapSceneToView(self.mapToScene(at)).x())
        heights = {
            (c, part): self.pixel_of(frame, float(self.tracks[c].curve.at(frame).flat[part])).y()
            for c, part in self._lines
        }
        line = min(heights, key=lambda line: abs(heights[line] - at.y()), default=None)
        if line and abs(heights[line] - at.y()) <= _REACH and not self.keyframes.selected:
            self.keyframes.insert([line[0]], frame)
            self.keyframes.select([Point(line[0], frame, line[1])])

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_F:
            self.frame_all()
        elif not self.keyframes.press(event):
            event.ignore()

    def _note_placing(self) -> None:
        self._is_placed = True
