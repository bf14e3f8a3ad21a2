"""The list of values at the top of the inspector."""

from functools import partial
from typing import cast

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QFormLayout, QLayout, QLineEdit, QVBoxLayout, QWidget

from kernelgraph.editor.canvas.catalog import port_tip
from kernelgraph.editor.inspector.fields import Bound, form, refresh_children
from kernelgraph.editor.inspector.keying import KeyButton, can_have_keys
from kernelgraph.editor.inspector.ramp import RampControl
from kernelgraph.editor.inspector.values import Input, control
from kernelgraph.editor.session.playhead import Playhead
from kernelgraph.editor.session.session import Session
from kernelgraph.editor.widgets import box, label, tool_button
from kernelgraph.model import ramps
from kernelgraph.model.editing import conversions
from kernelgraph.model.node import Kind


class ValueList(QWidget, Bound):
    """The inputs of the selected node or, with none selected, of the open group or the graph."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.document = session, session.document
        self.key_buttons: dict[str, KeyButton] = {}
        self.controls: dict[str, QWidget] = {}
        self._built_for: object = None
        self._content = QWidget()
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.addWidget(self._content)
        Playhead(self, session).moved.connect(self._follow_playhead)

    def pointed_at(self) -> Input | None:
        """The input that is being typed in, or is under the mouse, or else has the focus."""
        rows = [(row, button.input) for button in self.key_buttons.values() if (row := button.parentWidget())]
        focus = QApplication.focusWidget()
        focused = [input for row, input in rows if focus and row.isAncestorOf(focus)]
        captions = self._content.findChild(QFormLayout)
        hovered = [input for row, input in rows if row.underMouse() or captions.labelForField(row).underMouse()]
        is_typing = isinstance(focus, QLineEdit) and focus.isModified()
        return next(iter(focused * is_typing + hovered + focused), None)

    def _follow_playhead(self) -> None:
        for button in self.key_buttons.values():
            is_wanted = button.state != "none" and not (self.session.playing and button.visibleRegion().isEmpty())
            if is_wanted and (row := button.parentWidget()):
                refresh_children(row)

    def refresh(self) -> None:
        inputs = {caption: Input(self.session, *socket) for caption, socket in self._sockets().items()}
        layout = [(caption, i.path, i.port, i.link, i.holds_array, i.is_editable) for caption, i in inputs.items()]
        if (self.document.group, layout) != self._built_for:
            self._built_for = self.document.group, layout
            self._build(inputs)
        self.setVisible(bool(inputs))
        refresh_children(self._content)

    def _sockets(self) -> dict[str, tuple[str, str]]:
        """The path of a node and one of its inputs, for each row's caption."""
        group, node, specs = self.document.group, self.document.node, self.document.wiring.specs
        if not node:
            names = (name for name, spec in specs.items() if spec.kind is Kind.INPUT)
            return {name: (group, name) if group else (name, "value") for name in names}
        if group and specs[node].kind is Kind.INPUT:
            return {"on the group": (group, node), "default": (self.document.path(node), "value")}
        return {port: (self.document.path(node), port) for port in specs[node].inputs}

    def _build(self, inputs: dict[str, Input]) -> None:
        stops = [inputs[port] for port in ramps.PORTS if port in inputs and not inputs[port].link]
        has_ramp = len(stops) == len(ramps.PORTS) and ramps.has_ramp(stops[0].spec)
        self.controls, self.key_buttons = {}, {}
        rows: list[tuple[str, QWidget, str]] = []
        for caption, input in inputs.items():
            if has_ramp and input is stops[0]:
                row = self.controls["ramp"] = RampControl(input)
                rows.append(("ramp", row, ""))
                row.setEnabled(input.is_editable)
            elif not (has_ramp and input in stops):
                self.controls[caption] = label(f"← {input.link}", "dim", wrap=True) if input.link else control(input)
                rows.append((caption, self._row(caption, input), port_tip(input.name, input.port)))
        self._content.hide()
        self._content.deleteLater()
        self._content = box(label("Values" if self.document.node else "Parameters", "heading"), form(rows))
        self._layout.addWidget(self._content)

    def _row(self, caption: str, input: Input) -> QWidget:
        control, buttons = self.controls[caption], list[QWidget]()
        if input.link:
            return control
        control.setEnabled(input.is_editable)
        if can_have_keys(input):
            buttons.append(self.key_buttons.setdefault(caption, KeyButton(input, control)))
        if input.group == self.document.group and input.is_editable and not input.spec.kind.is_interface:
            tip = "Expose on the group" if input.group else "Make it a parameter of the graph"
            buttons.append(tool_button("expose", tip, partial(self._expose, input)))
        row = box(control, *buttons, across=True, spacing=0, grow=control) if buttons else control
        for button in buttons:  # in the middle of a vector, it would seem to be for Y alone
            cast(QLayout, row.layout()).setAlignment(button, Qt.AlignmentFlag.AlignTop)
        return row

    def _expose(self, input: Input) -> None:
        input.edit("Expose", lambda graph: conversions.expose(self.document.wiring, input.node, input.name))
