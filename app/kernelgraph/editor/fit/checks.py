"""The comparison of each node's gradient with finite differences."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QListWidget, QListWidgetItem

from kernelgraph.editor import theme
from kernelgraph.editor.session.session import Session
from kernelgraph.model.errors import Error
from kernelgraph.worker.protocol import messages

_NODE = Qt.ItemDataRole.UserRole


class Checks(QListWidget):
    """Lists the results of a gradient check. A click on a row selects its node."""

    changed = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__(wordWrap=True, alternatingRowColors=True, accessibleName="Gradient check")
        self.session, self.document = session, session.document
        self.is_waiting = False
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setResizeMode(QListWidget.ResizeMode.Adjust)
        self.itemClicked.connect(self._go)
        self.itemActivated.connect(self._go)
        self.document.opened.connect(self.clear)

    def check(self) -> None:
        self.document.flush()
        self.clear()
        self._add("Comparing each node with finite differences…", "dim")
        self.is_waiting, graph, history = True, self.document.root, self.document.history

        def receive(answer: object) -> None:
            self.is_waiting = False
            self.clear()
            if history is not self.document.history:  # another graph is open now
                pass
            elif isinstance(answer, list):
                wrong = sum(bool(comparison.error) for comparison in answer)
                self._add(f"{wrong or 'None'} of {len(answer)} nodes failed.", "error" if wrong else "good")
                for comparison in sorted(answer, key=lambda comparison: not comparison.error):
                    color = "error_text" if comparison.error else "text"
                    self._add(f"{comparison.node}: {comparison.text}", color, graph.identity(comparison.node))
            elif isinstance(answer, Error):
                self._add(answer.in_file, "error_text")
            self.changed.emit()

        self.session.ask(messages.CheckGradients(self.session.job, graph.setting("frames")), receive)
        self.changed.emit()

    def _add(self, text: str, color: str, node: str = "") -> None:
        item = QListWidgetItem(text[:600], self)
        item.setForeground(theme.color(color))
        item.setData(_NODE, node)

    def _go(self, item: QListWidgetItem) -> None:
        if (path := self.document.root.name_of(item.data(_NODE))) and self.document.spec(path):
            self.document.reveal(path)
