"""How notes and backdrops look, and how they are resized and typed in."""

from typing import Any

from NodeGraphQt.constants import Z_VAL_BACKDROP
from NodeGraphQt.qgraphics.node_abstract import AbstractNodeItem
from PySide6.QtCore import QLineF, QRectF, Qt
from PySide6.QtGui import QColor, QFocusEvent, QFont, QKeyEvent, QPainter, QPainterPath, QPen, QTextCursor
from PySide6.QtWidgets import QGraphicsItem

from kernelgraph.editor import theme
from kernelgraph.editor.canvas.plain_text import PlainText
from kernelgraph.model.layout import annotations
from kernelgraph.model.layout.boxes import Box
from kernelgraph.model.layout.faces import Face
from kernelgraph.model.node import Node
from kernelgraph.model.specs import NodeSpec

_GRIP = 16
_MARGIN = 8


class Annotation(AbstractNodeItem):
    """A note or a backdrop. It grows to hold its text, since fonts differ between machines."""

    def __init__(self, identity: str, face: Face, spec: NodeSpec) -> None:
        super().__init__(face.name)
        self.id, self.face, self.spec, self.visible = identity, face, spec, True
        self.setCacheMode(QGraphicsItem.CacheMode.NoCache)  # one that fills the view would need a huge picture
        self.setAcceptHoverEvents(True)
        self.tint = QColor()
        self.text_item = _Text(self)
        self._is_resizing = False

    def matches(self, face: Face, spec: NodeSpec) -> bool:
        return spec.type == self.spec.type

    def show_face(self, face: Face, spec: NodeSpec) -> None:
        self.face, self.spec, self._properties["name"] = face, spec, face.name

    def show_node(self, node: Node) -> None:
        if self.text_item.toPlainText() != (text := annotations.text(node)):
            self.text_item.setPlainText(text)
        self.tint = QColor(annotations.color(node))
        if not self._is_resizing:
            self._resize(*annotations.size(node))

    def start_typing(self) -> None:
        self.text_item.start_typing()

    def _resize(self, width: float, height: float) -> None:
        self.prepareGeometryChange()
        self.text_item.setTextWidth(width)
        self.width, self.height = width, max(height, self.text_item.boundingRect().height())
        self.update()

    @property
    def grip(self) -> QRectF:
        return QRectF(self.width - _GRIP, self.height - _GRIP, _GRIP, _GRIP)

    def _grips(self, event: Any) -> bool:
        return bool(self.flags() & QGraphicsItem.GraphicsItemFlag.ItemIsMovable and self.grip.contains(event.pos()))

    def hoverMoveEvent(self, event: Any) -> None:
        self.setCursor(Qt.CursorShape.SizeFDiagCursor if self._grips(event) else Qt.CursorShape.ArrowCursor)

    def mousePressEvent(self, event: Any) -> None:
        self._is_resizing = event.button() == Qt.MouseButton.LeftButton and self._grips(event)
        super().mousePressEvent(event)

    def mouseMoveEvent(self, event: Any) -> None:
        if self._is_resizing:
            self._resize(*annotations.bounded(event.pos().x() + _GRIP / 2, event.pos().y() + _GRIP / 2))
        else:
            super().mouseMoveEvent(event)

    def mouseReleaseEvent(self, event: Any) -> None:
        super().mouseReleaseEvent(event)
        was_resizing, self._is_resizing = self._is_resizing, False
        if was_resizing and event.screenPos() != event.buttonDownScreenPos(Qt.MouseButton.LeftButton):
            self.viewer().resized.emit(self)

    def _paint_frame(self, painter: QPainter, ground: QColor, edge: QColor) -> QPainterPath:
        outline = QPainterPath()
        outline.addRoundedRect(self.boundingRect().adjusted(1, 1, -1, -1), 6, 6)
        painter.fillPath(outline, ground)
        painter.strokePath(outline, QPen(theme.color("text") if self.selected else edge, 2 if self.selected else 1))
        painter.setPen(QPen(edge, 1.5))
        x, y = self.width - 4, self.height - 4
        painter.drawLines([QLineF(x - reach, y, x, y - reach) for reach in (4, 9)])
        return outline


class Note(Annotation):
    def __init__(self, identity: str, face: Face, spec: NodeSpec) -> None:
        super().__init__(identity, face, spec)
        self.text_item.setDefaultTextColor(theme.color("note_text"))

    def paint(self, painter: QPainter, option: object, widget: object) -> None:
        self._paint_frame(painter, theme.color("note"), theme.color("note_line"))


class Backdrop(Annotation):
    def __init__(self, identity: str, face: Face, spec: NodeSpec) -> None:
        super().__init__(identity, face, spec)
        self.text_item.document().setDocumentMargin(_MARGIN - 2)
        self.text_item.setDefaultTextColor(theme.color("text"))
        font = self.text_item.font()
        font.setPointSizeF(font.pointSizeF() * 1.15)
        font.setWeight(QFont.Weight.DemiBold)
        self.text_item.setFont(font)

    def show_node(self, node: Node) -> None:
        super().show_node(node)
        self.setZValue(Z_VAL_BACKDROP - self.width * self.height)  # a smaller one lies on a larger

    @property
    def bar(self) -> QRectF:
        return QRectF(0, 0, self.width, self.text_item.boundingRect().height())

    def shape(self) -> QPainterPath:
        """Only the title and the resize grip take mouse events. The rest acts as empty canvas."""
        path = QPainterPath()
        path.setFillRule(Qt.FillRule.WindingFill)
        path.addRect(self.bar)
        path.addRect(self.grip)
        return path

    def carries(self, item: Any) -> bool:
        area, other = (Box(each.x(), each.y(), *each.size) for each in (self, item))
        return area.carries(other, isinstance(item, Backdrop))

    def paint(self, painter: QPainter, option: object, widget: object) -> None:
        def tint(alpha: int) -> QColor:
            return QColor(self.tint.red(), self.tint.green(), self.tint.blue(), alpha)

        outline, bar = self._paint_frame(painter, tint(34), tint(170)), QPainterPath()
        bar.addRect(self.bar)
        painter.fillPath(outline.intersected(bar), tint(80))


class _Text(PlainText):
    """An annotation's text. Each keystroke is an edit at once, so a save misses none."""

    def __init__(self, owner: Annotation) -> None:
        super().__init__(owner)
        self.gesture: object = None  # the same for one spell of typing
        self.document().setDocumentMargin(_MARGIN)
        self.document().contentsChanged.connect(self._report)
        self._stop_typing()

    def start_typing(self) -> None:
        self.gesture = object()
        self.setAcceptedMouseButtons(Qt.MouseButton.LeftButton)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextEditorInteraction)
        self.setFocus()
        self._place_cursor(QTextCursor.MoveMode.KeepAnchor)

    def _stop_typing(self) -> None:
        self.gesture = None
        self.setTextInteractionFlags(Qt.TextInteractionFlag.NoTextInteraction)
        self.setAcceptedMouseButtons(Qt.MouseButton.NoButton)
        self.setAcceptHoverEvents(False)
        self._place_cursor(QTextCursor.MoveMode.MoveAnchor)

    def _place_cursor(self, mode: QTextCursor.MoveMode) -> None:
        cursor = QTextCursor(self.document())
        cursor.movePosition(QTextCursor.MoveOperation.End, mode)
        self.setTextCursor(cursor)

    def _report(self) -> None:
        owner: Any = self.parentItem()
        if self.gesture:
            owner.viewer().typed.emit(owner)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        is_return = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
        if event.key() == Qt.Key.Key_Escape or (is_return and isinstance(self.parentItem(), Backdrop)):
            self.clearFocus()
        else:
            super().keyPressEvent(event)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        self._stop_typing()
