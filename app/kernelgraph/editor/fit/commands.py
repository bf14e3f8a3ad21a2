"""The Fit panel's commands."""

from kernelgraph.editor.commands.command import Command, Menus
from kernelgraph.editor.docks import Docks
from kernelgraph.editor.fit.panel import FitPanel


def menus(panel: FitPanel, docks: Docks) -> Menus:
    def shown() -> FitPanel:
        """Raises the panel, which reports the outcome."""
        docks.show("Fit")
        return panel

    return {
        "&Run": [
            Command("fit", "&Fit/&Start or Pause", "F6", lambda: shown().trial.toggle(), runs=True),
            Command("fit_keep", "&Fit/&Keep the Values", "Ctrl+F6", panel.trial.keep, lambda: panel.session.trial),
            Command("fit_reset", "&Fit/&Reset", "Shift+F6", panel.trial.reset, runs=True),
            Command("fit_check", "&Fit/&Check Gradients", "F7", lambda: shown().check_gradients(), runs=True),
        ]
    }
