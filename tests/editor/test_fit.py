"""The Fit panel, with the mouse and the keys."""

import numpy as np
import pytest
from PySide6.QtWidgets import QMessageBox

from driver import named
from kernelgraph.model import fitting
from kernelgraph.model.editing import edits
from support import LINE_ERROR, drift, line_fit


def tick(user, panel, name):
    values = panel.values
    user.click(values.viewport().mapTo(user.window, values.visualItemRect(values.rows[name]).center()))


def fit_to_the_end(user, panel):
    user.keys("F6")
    user.until(lambda: not panel.trial.is_running)
    user.settle()


def test_fitting_a_line(open_window):
    user = open_window(line_fit())
    panel, window, history = user.window.fit, user.window, user.document.history
    trial = panel.trial
    user.keys("Ctrl+8")
    assert list(panel.values.rows) == ["x", "y", "slope", "error.offset"]
    assert not panel.start.isEnabled() and "Tick" in panel.state.text()
    tick(user, panel, "slope")
    user.keys("Down", "Space")
    assert fitting.ticked(user.document.root_wiring, "loss") == ["slope", "error.offset"] and not user.session.playing
    user.choose(named(panel, "Optimiser"), "SGD")
    user.fill(named(panel, "Rate"), "-1")
    assert "0 or more" in window.notice.text() and not named(panel, "Rate").text()
    user.type("0.2")

    # It runs until it is paused, follows edits and a rename meanwhile, and outlasts its worker.
    user.click(panel.start)
    assert fitting.settings(user.document.root) == {"loss": "loss", "optimizer": "sgd", "lr": 0.2}
    user.until(lambda: len(trial.losses) > 80)
    assert trial.values["slope.value"] == pytest.approx(3, abs=1e-3) and user.nodes["slope"]["values"]["value"] == 0.5
    user.document.edit("Rename", lambda graph: edits.rename_node(graph, "slope", "gain"))
    user.document.edit("Set", lambda graph: edits.set_value(graph, "y", "value", np.linspace(-1, 5, 16).tolist()))
    user.until(lambda: trial.value("gain") == pytest.approx(2, abs=1e-4) and trial.loss < 1e-8)
    (worker := user.session.workers.active)._process.kill()
    user.until(lambda: user.session.workers.active is not worker)
    user.keys("Ctrl+.", "Ctrl+Return")
    assert not trial.is_running and user.shown()[0] < 1e-8 and trial.value("error.offset") == pytest.approx(1, abs=1e-3)
    assert len(panel.curve.line.getData()[0]) > 80

    # Out of the panel's sight a bar tells of the values. Keeping them is one step.
    user.keys("Ctrl+4")
    assert panel.bar.isVisible()
    before = user.document.root
    user.keys("Ctrl+8")
    user.click(panel.keep)
    assert user.nodes["gain"]["values"]["value"] == pytest.approx(2, abs=1e-3) and history.undo_label == "Keep Fit"
    assert user.shown()[0] < 1e-8 and not (panel.bar.isVisible() or panel.keep.isEnabled())
    user.keys("Ctrl+Z")
    assert user.document.root is before and (unfitted := user.shown()[0]) > 1

    # A rate that is too high stops it on good values, and Reset goes back to the graph's.
    user.click(panel.reset)
    user.fill(named(panel, "Rate"), "50")
    fit_to_the_end(user, panel)
    assert "last good values" in panel.failure.text() and unfitted < user.shown()[0] < np.inf
    user.click(panel.reset)
    assert user.shown() == [unfitted] and not (trial.losses or panel.failure.isVisible())

    # The gradient of an array, and why there is none.
    user.select("y")
    user.click(user.viewer.gradient)
    x = np.linspace(-1, 2, 16)
    np.testing.assert_allclose(user.shown(), 2 * (1.5 * x + 1) / 16, atol=1e-6)
    user.keys("F7")
    user.until(lambda: not panel.checks.is_waiting)
    assert panel.checks.item(0).text().startswith("None of")
    refused = line_fit(LINE_ERROR.replace("miss * miss", "wp.cast(wp.cast(miss, wp.int32), float)")).nodes["error"][
        "code"
    ]
    user.document.edit("Type", lambda graph: edits.set_keys(graph, "error", code=refused))
    user.settle()
    assert not user.viewer.shown and "node 'error', line 5" in user.viewer.blank.text()
    user.click(panel.check)
    user.until(lambda: not panel.checks.is_waiting)
    assert panel.checks.item(1).text().startswith("error: ")
    user.click(user.viewer.gradient)
    np.testing.assert_allclose(user.shown(), 2 * x + 1, atol=1e-6)


@pytest.mark.slow
def test_fitting_a_simulation(open_window):
    """After four frames the state is about ten times the gain, so the loss's slope is that too."""
    user = open_window(fitting.set_settings(drift({"frames": 4}), optimizer="sgd", lr=0.01, steps=5))
    panel, slope = user.window.fit, sum((frame + 1) * 0.99 ** (3 - frame) for frame in range(4))
    user.keys("Ctrl+8")
    user.choose(named(panel, "Loss"), "result")
    tick(user, panel, "gain")
    user.keys("F5")
    for steps in (5, 10):
        fit_to_the_end(user, panel)
        assert len(panel.trial.losses) == steps and user.session.frame == 3 and not user.session.playing
        assert user.shown() == pytest.approx([slope * (1 - steps * 0.01 * slope)], abs=1e-4)

    user.select("k")
    user.click(user.viewer.gradient)
    user.keys("Ctrl+Left")
    assert user.shown() == pytest.approx([0.99])
    user.click(user.viewer.gradient)

    # A value that the user sets is theirs again, and closing offers to save those that are not.
    user.document.edit("Set", lambda graph: edits.set_value(graph, "gain", "value", 2.0))
    user.keys("Ctrl+Right")
    assert user.shown() == pytest.approx([2 * slope]) and not panel.trial.values
    fit_to_the_end(user, panel)
    user.answer(QMessageBox.StandardButton.Cancel)
    user.keys("Ctrl+W")
    assert user.nodes["gain"]["values"]["value"] == pytest.approx(2 - 0.05 * slope)
