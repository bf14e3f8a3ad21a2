"""The pop-up that finds a node type, by its name or in its family, and describes it."""

from html import escape

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QPoint, Qt, Signal
from PySide6.QtGui import QGuiApplication, QPainter
from PySide6.QtWidgets import (
    QListWidget,
    QListWidgetItem,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTextBrowser,
    QWidget,
)

from kernelgraph.editor import theme
from kernelgraph.editor.canvas import catalog
from kernelgraph.editor.widgets import Chooser, box
from kernelgraph.model.specs import NodeSpec

_ALL = "All"
_SECOND_COLUMN = Qt.ItemDataRole.UserRole


class Search(Chooser):
    chosen = Signal(NodeSpec)

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, rows := QListWidget())
        self.specs: dict[str, list[NodeSpec]] = {}  # by family
        self.found: list[NodeSpec] = []
        self.families, self.list = QListWidget(focusPolicy=Qt.FocusPolicy.NoFocus), rows
        self.list.setMouseTracking(True)
        self.doc = QTextBrowser(focusPolicy=Qt.FocusPolicy.NoFocus, openLinks=False)
        self.doc.document().setDocumentMargin(8)
        unit = self.fontMetrics().height()
        self.setFixedSize(unit * 50, unit * 28)
        for column, width in ((self.families, 9), (self.list, 17)):
            column.setFixedWidth(unit * width)
            column.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
            column.setItemDelegate(_TwoColumnDelegate(column))
        box(self.field, box(self.families, self.list, self.doc, across=True), margin=6, spacing=6, into=self)
        self.field.textEdited.connect(self._search_everywhere)
        self.families.currentRowChanged.connect(self._filter)
        self.list.currentRowChanged.connect(self._describe)
        self.list.itemEntered.connect(self.list.setCurrentItem)

    def offer(self, specs: list[NodeSpec], at: QPoint, what: str) -> None:
        self.specs = {_ALL: specs} | catalog.families(specs)
        self.field.setPlaceholderText(f"Search for {what}; Tab goes through the families")
        self.field.clear()
        self.families.clear()
        for title, members in self.specs.items():
            QListWidgetItem(title, self.families).setData(_SECOND_COLUMN, str(len(members)))
        self.families.setCurrentRow(0)
        screen = (QGuiApplication.screenAt(at) or self.screen()).availableGeometry()  # the window may have moved
        left, top = min(at.x(), screen.right() - self.width()), min(at.y(), screen.bottom() - self.height())
        self.move(max(left, screen.left()), max(top, screen.top()))
        self.show()
        self.field.setFocus()

    def focusNextPrevChild(self, next: bool) -> bool:
        self.families.setCurrentRow((self.families.currentRow() + (1 if next else -1)) % self.families.count())
        return True

    def _search_everywhere(self) -> None:
        self.families.setCurrentRow(0)
        self._filter()

    def _filter(self) -> None:
        if (row := self.families.currentRow()) < 0:
            return
        self.list.clear()
        self.found = catalog.search(list(self.specs.values())[row], self.field.text())
        for spec in self.found:
            QListWidgetItem(spec.title, self.list).setData(_SECOND_COLUMN, "" if row else catalog.family(spec))
        self.list.setCurrentRow(0)
        self._describe(self.list.currentRow())

    def _describe(self, row: int) -> None:
        self.doc.setHtml(_page(self.found[row]) if row >= 0 else "No node matches.")

    def _choose(self) -> None:
        if self.found:
            self.hide()
            self.chosen.emit(self.found[self.list.currentRow()])


def _page(spec: NodeSpec) -> str:
    def dim(text: str) -> str:
        return f"<span style='color: {theme.COLORS['dim']}'>{escape(text)}</span>"

    parts = [f"<p><b>{escape(spec.title)}</b> &nbsp;{dim(spec.type)}</p>"]
    parts += [f"<p>{escape(paragraph)}</p>" for paragraph in catalog.paragraphs(spec.doc)]
    parts += [f"<p>{dim('Also: ' + ', '.join(spec.synonyms))}</p>"] if spec.synonyms else []
    for heading, ports in (("Inputs", spec.inputs), ("Outputs", spec.outputs)):
        parts += [f"<p style='margin-bottom: 0'><b>{dim(heading)}</b></p>"] if ports else []
        for name, port in ports.items():
            kind = f"<span style='color: {theme.type_color(port.type).name()}'>{escape(catalog.type_text(port))}</span>"
            parts.append(f"<p style='margin: 3px 0 0 0'>{escape(name)} &nbsp;{kind} &nbsp;{dim(port.doc)}</p>")
    return "".join(parts)


class _TwoColumnDelegate(QStyledItemDelegate):
    """Draws a row's second text at its right, where there is room."""

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        super().paint(painter, option, index)
        room, aside = option.rect.adjusted(0, 0, -6, 0), index.data(_SECOND_COLUMN)
        if option.fontMetrics.horizontalAdvance(f"{index.data()}    {aside}") < room.width():
            painter.setPen(theme.color("dim"))
            painter.drawText(room, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter, aside)
