"""The dialog that names a node and saves it to the user's library."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QLineEdit, QWidget

from kernelgraph.editor.canvas.personal import file_for, save
from kernelgraph.editor.document import Document
from kernelgraph.editor.widgets import box, label, show_text
from kernelgraph.model.errors import Error

Button = QDialogButtonBox.StandardButton


class SaveDialog(QDialog):
    def __init__(self, parent: QWidget, document: Document) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        document.flush()
        self.document, self.node = document, document.node or ""
        self.setWindowTitle("Save to My Library")
        self.setMinimumWidth(self.fontMetrics().height() * 26)
        self.title = QLineEdit(self.node.replace("_", " ").capitalize())
        self.title.selectAll()
        self.description = QLineEdit(placeholderText="What it does. The search looks here too.")
        self.warning = label(role="warning", wrap=True)
        self.buttons = QDialogButtonBox(Button.Save | Button.Cancel)
        fields = (label("Name", "dim"), self.title, label("Description", "dim"), self.description)
        box(*fields, self.warning, None, self.buttons, margin=12, spacing=6, into=self)
        self.title.textChanged.connect(self._check)
        self.buttons.accepted.connect(self._save)
        self.buttons.rejected.connect(self.reject)
        self._check()

    def _check(self) -> None:
        title, button = self.title.text().strip(), self.buttons.button(Button.Save)
        is_taken = bool(title) and file_for(title).exists()
        show_text(self.warning, "Your library has a node of this name, which would be replaced." if is_taken else "")
        button.setText("Replace" if is_taken else "Save")
        button.setEnabled(bool(title))

    def _save(self) -> None:
        try:
            save(self.document, self.node, self.title.text().strip(), self.description.text().strip())
        except Error as error:
            show_text(self.warning, str(error))
        else:
            self.accept()
