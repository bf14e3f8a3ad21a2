"""The bar that lists a file's mistyped, misplaced and unknown keys."""

from kernelgraph.editor.document import Document
from kernelgraph.editor.widgets import Bar
from kernelgraph.model.editing import corrections
from kernelgraph.model.errors import InputError

_MOST_LINES = 4


class KeyBar(Bar):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self.document = document
        self.correct = self.add_button("Correct", self._correct)
        self.correct.setToolTip("Moves each value to the key that was meant, or else to a table called meta.")
        self.add_dismiss("Dismiss", self.hide)
        document.subscribe(self._refresh, when=lambda change: change.structure or change.settings)
        self._refresh()

    def _refresh(self) -> None:
        """Updates the list. A dismissed bar reappears only if its text changes."""
        wiring = self.document.root_wiring
        found = sorted(wiring.bad_keys(), key=lambda item: not item[1].is_error)
        lines = [
            f"{'Error' if key.is_error else 'Warning'}: {InputError(key.message, node=path)!s:.300}"
            for path, key in found[:_MOST_LINES]
        ]
        lines += [f"There are {len(found) - _MOST_LINES:,} more."] * (len(found) > _MOST_LINES)
        if (text := "\n".join(lines)) != self.text.text():
            self.say(text)
            self.correct.setVisible(bool(corrections.correctable(wiring)))

    def _correct(self) -> None:
        document = self.document
        document.edit("Correct Keys", lambda _: corrections.corrected(document.root_wiring), group="")
