"""The dialog that asks which of a script's kernels to add."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QListWidget, QListWidgetItem, QWidget

from kernelgraph.editor import theme
from kernelgraph.editor.widgets import box, label, tooltip
from kernelgraph.model.editing.following import Header

Button = QDialogButtonBox.StandardButton


class KernelDialog(QDialog):
    def __init__(self, parent: QWidget, source: str, kernels: list[Header], add: Callable[[list[str]], object]) -> None:
        """`add` gets the names of those that are chosen."""
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Add Kernels")
        self.list = QListWidget(selectionMode=QListWidget.SelectionMode.ExtendedSelection)
        self.list.setFont(theme.code_font())
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        for kernel in kernels:
            row = QListWidgetItem(f"{kernel.kernel}({', '.join(kernel.parameters)})", self.list)
            row.setToolTip(tooltip("\n".join(f"{name}: {kind}" for name, kind in kernel.parameters.items())))
        buttons = QDialogButtonBox(Button.Ok | Button.Cancel)
        self.button = buttons.button(Button.Ok)
        prompt = label(f"The kernels in {source}. Click the one to add, or Ctrl+click several.", "dim", wrap=True)
        box(prompt, self.list, buttons, margin=12, spacing=6, into=self)
        unit = self.fontMetrics().height()
        self.resize(unit * 44, unit * 20)
        self.list.itemSelectionChanged.connect(self._count)
        self.list.itemDoubleClicked.connect(self.accept)
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.accepted.connect(lambda: add([k.kernel for n, k in enumerate(kernels) if self.list.item(n).isSelected()]))
        self.list.selectAll()

    def _count(self) -> None:
        count = len(self.list.selectedItems())
        self.button.setText(f"Add {count} Kernel{'s' * (count != 1)}")
        self.button.setEnabled(bool(count))
