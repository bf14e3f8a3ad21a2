"""The flat views: images, curves and tables."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QRectF, Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QTableView

from kernelgraph.editor import theme
from kernelgraph.model.values import Array
from kernelgraph.worker.messages import Preview

pg.setConfigOptions(imageAxisOrder="row-major", background=theme.COLORS["deep"], foreground=theme.COLORS["dim"])
VIRIDIS = pg.colormap.get("viridis").getLookupTable(nPts=256)
_SERIES = ("error", "good", "accent", "warning")  # x, y, z and w
Index = QModelIndex | QPersistentModelIndex


class ImageView(pg.GraphicsView):
    def __init__(self) -> None:
        super().__init__()
        self.box = pg.ViewBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0.01)
        self.image = pg.ImageItem()
        self.box.addItem(self.image)
        self.setCentralItem(self.box)
        self.box.sigTransformChanged.connect(self._choose_filter)

    def _choose_filter(self) -> None:
        """Smooth, until the zoom is close enough to be looking at single pixels."""
        self.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, self.box.viewPixelSize()[0] > 1 / 3)

    def display(self, preview: Preview) -> None:
        pixels = preview.data
        self.image.setImage(pixels, autoLevels=False, levels=None, lut=VIRIDIS if pixels.ndim == 2 else None)
        self.image.setRect(QRectF(0, 0, pixels.shape[1] * preview.step, pixels.shape[0] * preview.step))

    def frame_all(self) -> None:
        self.box.enableAutoRange()


class CurveView(pg.PlotWidget):
    def __init__(self) -> None:
        super().__init__(enableMenu=False)
        self.showGrid(True, True, 0.15)
        self.hideButtons()
        self.curves = [self.plot() for _ in _SERIES]

    def display(self, preview: Preview) -> None:
        series = preview.data.T
        for number, curve in enumerate(self.curves):
            curve.setVisible(number < len(series))
            if number < len(series):
                color = theme.color(_SERIES[number] if len(series) > 1 else "accent")
                dots = {"symbol": "o" if len(series[0]) <= 64 else None, "symbolSize": 6, "symbolBrush": color}
                curve.setData(preview.x, series[number], pen=color, connect="finite", symbolPen=None, **dots)

    def frame_all(self) -> None:
        self.enableAutoRange()


class TableView(QTableView):
    def __init__(self) -> None:
        super().__init__(alternatingRowColors=True, showGrid=False)
        self.cells = _Cells(self)
        self.setModel(self.cells)
        self.setFont(theme.code_font())
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.horizontalHeader().setDefaultSectionSize(self.fontMetrics().horizontalAdvance("0" * 16))
        self.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)

    def display(self, preview: Preview) -> None:
        cells = self.cells
        if (cells.values.shape, cells.headers) == (preview.data.shape, preview.headers):  # keep the scroll position
            cells.values = preview.data
            self.viewport().update()
        else:
            cells.beginResetModel()
            cells.values, cells.headers = preview.data, preview.headers
            cells.endResetModel()
            self.horizontalHeader().reset()
        if preview.data.dtype.kind == "U":
            self.resizeColumnsToContents()

    def frame_all(self) -> None:
        self.scrollToTop()


class _Cells(QAbstractTableModel):
    values: Array = np.zeros((0, 0))
    headers: tuple[str, ...] = ()

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.values)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(self.headers)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        return str(self.values[index.row(), index.column()]) if role == Qt.ItemDataRole.DisplayRole else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        return self.headers[section] if orientation == Qt.Orientation.Horizontal else str(section)
