"""The commands for keys."""

from kernelgraph.editor.commands.command import Command, Menus
from kernelgraph.editor.docks import Docks
from kernelgraph.editor.inspector.value_list import ValueList
from kernelgraph.editor.timeline.curve_editor import CurveEditor
from kernelgraph.editor.timeline.keyframes import Keyframes


def menus(keyframes: Keyframes, docks: Docks) -> Menus:
    def set_key() -> None:
        """For the value that the user points at, or else for all those that have keys on the timeline."""
        values = docks.window.findChild(ValueList)
        if values and (input := values.pointed_at()):
            input.add_key()
        elif keyframes.channels:
            keyframes.insert(keyframes.channels, keyframes.session.playback.playhead)
        else:
            keyframes.document.refused.emit("to key a value, point at it in the inspector and press I")

    def toggle_curves() -> None:
        editor = docks.window.findChild(CurveEditor)
        if editor and (dock := editor.parentWidget()):
            is_in_front = not editor.visibleRegion().isEmpty()
            docks.dismiss(dock) if is_in_front else dock.raise_()
        else:
            docks.open_in_front("Curves", editor := CurveEditor(keyframes), "Code")
            editor.setFocus()

    def has_keys() -> bool:
        return bool(keyframes.channels)

    return {
        "&Run": [
            Command("set_key", "Set &Key", "I", set_key, edits=True),
            Command(
                "previous_key", "Pre&vious Key", "Ctrl+Down", lambda: keyframes.go_to_next(-1), has_keys, runs=True
            ),
            Command("next_key", "&Next Key", "Ctrl+Up", lambda: keyframes.go_to_next(1), has_keys, runs=True),
            Command("curves", "&Curve Editor", "Ctrl+9", toggle_curves, icon="curves"),
        ]
    }
