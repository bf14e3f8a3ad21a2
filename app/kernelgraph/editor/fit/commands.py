"""The Fit panel's rows of the action table, and its dock."""

from typing import TYPE_CHECKING

from kernelgraph.editor.commands.command import Command, Dock, Menus, is_trusted
from kernelgraph.editor.fit.panel import FitPanel

if TYPE_CHECKING:
    from kernelgraph.editor.window import Window


def _panel(window: "Window") -> FitPanel:
    """Brought forward, since it is what tells how things went."""
    window.docks["Fit"].show()
    window.docks["Fit"].raise_()
    return window.panel(FitPanel)


def _make(window: "Window") -> FitPanel:
    panel = FitPanel(window.document, window.session)
    window.add_bar(panel.bar)
    window.files.before_dropping.append(panel.trial.keep)  # so that the user is asked whether to save them
    return panel


MENUS: Menus = {
    "&Run": [
        Command("fit", "&Fit/&Start or Pause", "F6", lambda w: _panel(w).trial.toggle(), is_trusted),
        Command(
            "fit_keep",
            "&Fit/&Keep the Values",
            "Ctrl+F6",
            lambda w: w.panel(FitPanel).trial.keep(),
            lambda w: w.session.trial,
        ),
        Command("fit_reset", "&Fit/&Reset", "Shift+F6", lambda w: w.panel(FitPanel).trial.reset(), is_trusted),
        Command("fit_check", "&Fit/&Check Gradients", "F7", lambda w: _panel(w).check_gradients(), is_trusted),
    ]
}
DOCKS = [Dock("Fit", _make, behind="Inspector", keys="Ctrl+8", is_tall=True)]
