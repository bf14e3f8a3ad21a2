"""The bars under a picture: how its numbers become colours, and where a volume is cut."""

import math

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QComboBox, QLineEdit, QSizePolicy, QSlider, QToolButton, QWidget

from kernelgraph.editor import theme
from kernelgraph.editor.viewer.thumbnails import to_image
from kernelgraph.editor.widgets import box, label
from kernelgraph.model.colormaps import RGB_STOPS, color_table
from kernelgraph.model.values import Array
from kernelgraph.worker.protocol.views import Plane, Scale

_EDGE, _STRIP = 4, 6  # room for a handle beside the histogram, and the height of the colours under it


class Menu(QComboBox):
    """A combo box that is hidden unless it has at least two items."""

    def __init__(self, name: str) -> None:
        super().__init__(accessibleName=name, toolTip=name, minimumWidth=48, maxVisibleItems=24, visible=False)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self._offered: tuple[str, ...] = ()

    def offer(self, items: tuple[str, ...], current: str | None) -> None:
        if items != self._offered:
            self._offered = items
            self.clear()
            self.addItems(items)
            self.view().setMinimumWidth(self.sizeHint().width())
            self.setVisible(len(items) > 1)
        if not self.view().isVisible():
            self.setCurrentText(current or "")


class Levels(QWidget):
    adjusted = Signal(object)  # options of the View

    def __init__(self) -> None:
        super().__init__()
        self.channels, self.colormaps, self.histogram = Menu("Channel"), Menu("Colour map"), Histogram()
        self.low, self.high = (QLineEdit(accessibleName=name, toolTip=name) for name in ("Low level", "High level"))
        for field in (self.low, self.high):
            field.setFixedWidth(self.fontMetrics().horizontalAdvance("-0.000e-00") + 12)
            field.editingFinished.connect(self._read)
        self.automatic = QToolButton(text="Auto", toolTip="Let the levels follow the values")
        self.automatic.clicked.connect(lambda: self.adjusted.emit({"levels": None}))
        parts = self.channels, self.colormaps, self.low, self.histogram, self.high, self.automatic
        box(*parts, across=True, margin=3, grow=self.histogram, into=self)
        self.channels.textActivated.connect(lambda name: self.adjusted.emit({"channel": name}))
        self.colormaps.textActivated.connect(lambda name: self.adjusted.emit({"colormap": name}))
        self.histogram.dragged.connect(lambda levels: self.adjusted.emit({"levels": levels}))

    def display(self, scale: Scale, is_automatic: bool) -> None:
        self.channels.offer(scale.channels, scale.channel)
        self.colormaps.offer(tuple(RGB_STOPS) if scale.colormap else (), scale.colormap)
        for field, level in zip((self.low, self.high), scale.levels, strict=True):
            if not field.isModified() and field.text() != (text := f"{level:.4g}"):
                field.setText(text)
                field.setCursorPosition(0)
        self.automatic.setEnabled(not is_automatic)
        self.histogram.display(scale)

    def _read(self) -> None:
        """Applies the typed levels, or restores the fields if they are not numbers or leave no range."""
        if not (scale := self.histogram.scale):
            return
        fields = zip((self.low, self.high), scale.levels, strict=True)
        try:
            low, high = (float(field.text()) if field.isModified() else level for field, level in fields)
        except ValueError:
            low = high = 0
        for field in (self.low, self.high):
            field.setModified(False)
        if low != high and math.isfinite(high - low) and (low, high) != scale.levels:
            self.adjusted.emit({"levels": (low, high)})
        else:
            self.display(scale, not self.automatic.isEnabled())


class Histogram(QWidget):
    dragged = Signal(object)

    def __init__(self) -> None:
        super().__init__(toolTip="How often each value occurs. Drag the two levels.")
        self.scale: Scale | None = None
        self._held: int | None = None  # which level
        self.setMinimumSize(50, 30)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setCursor(Qt.CursorShape.SizeHorCursor)

    def display(self, scale: Scale) -> None:
        self.scale = scale
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.scale:
            self._held = int(np.abs(self._places(self.scale) - event.position().x()).argmin())
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.scale and self._held is not None:
            levels = list(self.scale.levels)
            levels[self._held] = float(np.interp(event.position().x(), self._span, self.scale.extent))
            if levels[0] != levels[1]:
                self.dragged.emit(tuple(levels))

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (scale := self.scale):
            return
        (left, right), floor = self._span, self.height() - _STRIP
        heights = np.sqrt(scale.histogram / max(scale.histogram.max(), 1))  # or one common value would flatten the rest
        x, y = np.linspace(left, right, len(heights) + 1).repeat(2), np.pad(heights.repeat(2), 1) * (2 - floor) + floor
        places = self._places(scale, clamped=False)
        shares = (np.arange(left, right) - places[0]) / (places[1] - places[0] or 1)
        colors = color_table(scale.colormap or "gray")[(np.nan_to_num(shares).clip(0, 1) * 255).astype(int)]
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme.color("deep"))
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.color("faint"))
            painter.drawPolygon(QPolygonF(list(map(QPointF, x.tolist(), y.tolist()))))
            painter.drawImage(QRectF(left, floor, right - left, _STRIP), to_image(colors[np.newaxis]))
            painter.setPen(QPen(theme.color("accent"), 2))
            for place in self._places(scale).tolist():
                painter.drawLine(QPointF(place, 0), QPointF(place, self.height()))

    @property
    def _span(self) -> tuple[int, int]:
        return _EDGE, self.width() - _EDGE

    def _places(self, scale: Scale, clamped: bool = True) -> Array:
        (low, high), (left, right) = scale.extent, self._span
        shares = np.array([(level - low) / (high - low or 1) for level in scale.levels])
        return np.asarray(left + (right - left) * (shares.clip(0, 1) if clamped else shares))


class Slices(QWidget):
    adjusted = Signal(object)  # options of the View

    def __init__(self) -> None:
        super().__init__()
        self.axes, self.place = Menu("The axis that is cut"), label(role="dim")
        self.sliders = [QSlider(Qt.Orientation.Horizontal, accessibleName=name) for name in ("Volume", "Slice")]
        self.place.setMinimumWidth(self.fontMetrics().horizontalAdvance("[000, :, :]"))
        box(self.axes, *self.sliders, self.place, across=True, margin=3, spacing=8, into=self)
        self.axes.activated.connect(lambda axis: self.adjusted.emit({"axis": axis, "slices": self._slices()[:-1]}))
        for slider in self.sliders:
            slider.valueChanged.connect(lambda: self.adjusted.emit({"slices": self._slices()}))

    def display(self, plane: Plane, wanted: tuple[int, ...]) -> None:
        """Shows the slices. A slider stays where it was put while the picture catches up."""
        leading, axis = len(plane.depths) - 1, plane.axis
        names = tuple(f"cut {'xyz'[number]}" if plane.is_upright else f"axis {leading + number}" for number in range(3))
        self.axes.offer(names, names[axis])
        self.sliders[0].setVisible(leading > 0)
        places = (*wanted, *plane.slices[len(wanted) :])
        for slider, depth, place in zip(self.sliders[-leading - 1 :], plane.depths, places, strict=False):
            with QSignalBlocker(slider):
                slider.setRange(0, depth - 1)
                slider.setValue(place)
        free = "xyz" if plane.is_upright else ":::"
        index = [*plane.slices[:-1], *(plane.slices[-1] if number == axis else free[number] for number in range(3))]
        self.place.setText(f"[{', '.join(map(str, index))}]")

    def _slices(self) -> tuple[int, ...]:
        return tuple(slider.value() for slider in self.sliders if not slider.isHidden())
