"""Arranges the panels' docks in the window."""

from PySide6.QtCore import QByteArray, Qt, QTimer, Signal
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QDockWidget, QMainWindow, QTabWidget, QWidget

from kernelgraph.editor.widgets import timer

Area, Way = Qt.DockWidgetArea, Qt.Orientation
_HOMES = {"Inspector": Area.RightDockWidgetArea, "Code": Area.BottomDockWidgetArea, "Viewer": Area.BottomDockWidgetArea}
_COVERS = "covers"  # a dock's property: the title of the one that it is in front of
_TALL = 1100  # a window of this height has room under the inspector


class _Dock(QDockWidget):
    closing = Signal()

    def closeEvent(self, event: QCloseEvent) -> None:
        self.closing.emit()
        super().closeEvent(event)


class Docks(dict[str, QDockWidget]):
    """The permanent docks, by title."""

    def __init__(self, window: QMainWindow) -> None:
        super().__init__()
        self.window = window
        self._behind: dict[str, str] = {}
        self._tall: set[str] = set()
        self._put_away: set[str] = set()
        self.layout_to_restore: QByteArray | None = None  # while one panel has the whole window
        self._tidier = timer(window, self._show_titles)
        Option = QMainWindow.DockOption
        window.setDockOptions(Option.AllowNestedDocks | Option.AllowTabbedDocks | Option.GroupedDragging)
        window.setCorner(Qt.Corner.BottomRightCorner, Area.RightDockWidgetArea)
        window.setTabPosition(Area.AllDockWidgetAreas, QTabWidget.TabPosition.North)

    def add(self, title: str, panel: QWidget, behind: str = "", is_tall: bool = False) -> None:
        self[title] = self._dock(title, panel)
        self._behind[title] = behind
        self._tall |= {title} if is_tall else set()

    def open_beside(self, title: str, panel: QWidget) -> None:
        """Opens a temporary dock beside the viewer. Closing it deletes it, and gives the viewer its room."""
        self.restore()
        dock, beside = self._open(title, panel), self["Viewer"]
        if beside.isVisible() and not beside.isFloating() and not self.window.tabifiedDockWidgets(beside):
            half = beside.width() // 2
            self.window.splitDockWidget(beside, dock, Way.Horizontal)
            self.window.resizeDocks([beside, dock], [half, half], Way.Horizontal)
        dock.closing.connect(lambda: self._hand_over(dock, beside))

    def open_in_front(self, title: str, panel: QWidget, of: str) -> QDockWidget:
        self.restore()
        dock = self._open(title, panel)
        dock.setProperty(_COVERS, of)
        self._put_in_front(dock, self[of])
        return dock

    def dismiss(self, dock: QWidget) -> None:
        if isinstance(dock, QDockWidget):
            self.window.removeDockWidget(dock)
        dock.deleteLater()

    def show(self, title: str) -> None:
        if self[title].isHidden():
            self.restore()
        self[title].show()
        self[title].raise_()

    def bring_forward(self, title: str) -> None:
        self.show(title)
        if panel := self[title].widget():
            panel.activateWindow()
            panel.setFocus()

    def toggle_enlarged(self, panel: QWidget) -> None:
        """Gives a panel the whole window, or puts everything back."""
        if self.layout_to_restore:
            self.restore()
            return
        self.layout_to_restore = self.window.saveState()
        for dock in self._all():
            if dock.widget() is panel:
                dock.setFloating(False)
            dock.setVisible(dock.widget() is panel)
        self.window.centralWidget().hide()

    def restore(self) -> None:
        if layout := self.layout_to_restore:
            self.layout_to_restore = None
            self.window.centralWidget().show()
            self.window.restoreState(layout)

    def enlarge_canvas(self) -> None:
        """Hide the docks under the canvas or, if there are none, bring them back."""
        self.restore()
        below = [dock for dock in self._all() if self.window.dockWidgetArea(dock) == Area.BottomDockWidgetArea]
        shown = {dock.objectName() for dock in below if not (dock.isHidden() or dock.isFloating())}
        for dock in below:
            if dock.objectName() in (shown or self._put_away or _HOMES):
                dock.setVisible(not shown)
        self._put_away = shown

    def reset(self) -> None:
        self.restore()
        window, fronts = self.window, {title: self[title] for title in _HOMES}
        for title, dock in self.items():
            behind = self._behind[title]
            dock.setFloating(False)
            window.addDockWidget(_HOMES[behind or title], dock)
            if title in self._tall:
                window.tabifyDockWidget(self[behind], dock)
            elif behind == "Inspector" and window.height() >= _TALL and fronts[behind] is self[behind]:
                fronts[behind] = dock
            elif behind:
                window.tabifyDockWidget(fronts[behind], dock)
            dock.show()
        for dock in (self["Inspector"], *fronts.values()):
            dock.raise_()
        for dock in self._all():
            if dock.property(_COVERS) and not dock.isHidden():
                self._put_in_front(dock, self[dock.property(_COVERS)])
        inspector, code, viewer = (self[title] for title in _HOMES)
        side = max(350, min(window.width() * 23 // 100, 460))
        rest, height = window.width() - side, window.height()
        window.resizeDocks([inspector], [side], Way.Horizontal)
        window.resizeDocks([code, viewer], [rest * 57 // 100, rest * 43 // 100], Way.Horizontal)
        window.resizeDocks([code, viewer], [height * 49 // 100] * 2, Way.Vertical)
        if fronts["Inspector"] is not inspector:
            window.resizeDocks([inspector, fronts["Inspector"]], [height * 7 // 10, height * 3 // 10], Way.Vertical)

    def _hand_over(self, dock: QDockWidget, heir: QDockWidget) -> None:
        """Has a closing dock's width go to another in its row. Qt would share it among all of them."""
        bottom = dock.geometry().bottom()
        row = [
            other
            for other in self._all()
            if other.isVisible() and not other.isFloating() and other.geometry().bottom() == bottom
        ]
        if dock in row and heir in row:
            row.remove(dock)
            gap = min(max(other.x() - dock.x() - dock.width(), dock.x() - other.x() - other.width()) for other in row)
            widths = [other.width() + (dock.width() + gap) * (other is heir) for other in row]
            QTimer.singleShot(0, heir, lambda: self.window.resizeDocks(row, widths, Way.Horizontal))

    def _put_in_front(self, dock: QDockWidget, of: QDockWidget) -> None:
        if not (of.isHidden() or of.isFloating()):
            self.window.tabifyDockWidget(of, dock)
        dock.show()
        dock.raise_()

    def _all(self) -> list[QDockWidget]:
        return list(self.window.findChildren(QDockWidget))

    def _open(self, title: str, panel: QWidget) -> _Dock:
        dock = self._dock(title, panel)
        dock.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.window.addDockWidget(Area.BottomDockWidgetArea, dock)
        return dock

    def _dock(self, title: str, panel: QWidget) -> _Dock:
        dock = _Dock(title, self.window, objectName=title)
        dock.closing.connect(self.restore)
        dock.setWidget(panel)
        panel.windowTitleChanged.connect(dock.setWindowTitle)
        for signal in (dock.dockLocationChanged, dock.topLevelChanged, dock.visibilityChanged):
            signal.connect(lambda: self._tidier.start())
        return dock

    def _show_titles(self) -> None:
        """Hides the title bar of each dock that has a tab."""
        for dock in self._all():
            has_tab = any(not other.isHidden() for other in self.window.tabifiedDockWidgets(dock))
            blank = dock.titleBarWidget()
            if has_tab and not blank:
                dock.setTitleBarWidget(QWidget(dock))
            elif blank and not has_tab:
                dock.setTitleBarWidget(None)  # type: ignore[arg-type]
                blank.deleteLater()
