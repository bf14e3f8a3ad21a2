"""Playing, scrubbing, manual evaluation and the Pointer node, with the mouse and keys."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QSlider

import kernelgraph as kg
from driver import named
from kernelgraph.model.editing import edits
from kernelgraph.worker.protocol import messages
from support import CRASH, DOUBLE, drift, drifted, graph_of, kernel, output, typed


def on_ruler(user, frame):
    ruler = user.window.timeline.ruler
    return ruler.mapTo(user.window, QPoint(round(ruler.x_of(frame)), 2))


def test_playing_scrubbing_and_diverging(open_window):
    user = open_window(drift({"frames": 41}))
    session, timeline = user.session, user.window.timeline

    def frame(*early, gain=1.0):
        """The one on screen, which must be what these pushes give."""
        (value,) = user.shown()
        assert value == drifted([*early, *[gain] * (session.frame + 1 - len(early))])
        assert timeline.frame.value() == session.frame
        return session.frame

    user.keys("Ctrl+Right", "Ctrl+Right", "Ctrl+Right", "Ctrl+Left")
    assert frame() == 2
    seen = []
    user.drag(on_ruler(user, 40), on_ruler(user, 8), lambda: seen.append(frame()))
    assert seen == [32, 24, 16, 8]
    user.keys("Right")
    assert frame() == 9
    launches = session.launches
    user.keys("End")
    assert frame() == 40 and session.launches - launches < 20  # from a checkpoint
    user.fill(timeline.frame, "100")
    assert frame() == 100 and timeline.ruler.span == (0, 160)

    user.fill(named(timeline, "Last frame"), "14")
    assert user.document.root.setting("frames") == 15
    user.choose(timeline.at_end, "Loop")
    played = []
    session.previewed.connect(lambda: played[-1:] == [session.frame] or played.append(session.frame))
    user.click(user.button("play"))
    user.until(lambda: played.count(0) > 2)
    assert played[played.index(0) :][:31] == [*range(15)] * 2 + [0]
    user.choose(timeline.at_end, "Stop")
    user.until(lambda: not session.playing)
    assert frame() == 14

    # A value changes during playback: the state is kept.
    user.choose(timeline.at_end, "Go on")
    user.select("gain")
    user.click(user.button("play"))
    user.until(lambda: session.frame > 20)
    assert not timeline.diverged.isVisible()
    user.document.edit("Change", lambda graph: edits.set_value(graph, "gain", "value", 3.0))
    user.until(timeline.diverged.isVisible)
    edited = session.playback.position.diverged
    user.click(user.button("uncapped"))
    user.until(lambda: session.frame > edited + 500)
    user.click(user.button("play"))
    assert frame(*[1] * edited, gain=3) > 500 and len(played) < session.frame  # several frames for each preview
    user.fill(timeline.frame, str(edited + 2))
    assert frame(*[1] * edited, gain=3) == edited + 2 and timeline.diverged.isVisible()
    user.click(timeline.diverged)
    assert frame(gain=3) == 0 and not timeline.diverged.isVisible()

    user.fill(timeline.frame, "7")
    assert frame(gain=3) == 7
    user.document.edit("Crash", lambda graph: edits.add_node(graph, "bad", CRASH))
    user.until(lambda: session.status("bad") and session.status("bad").error)
    assert frame(gain=3) == 0 and not session.playback.position.checkpoints

    user.fill(timeline.frame, "7")
    assert frame(gain=3) == 7
    user.document.edit("Retype", lambda graph: edits.set_keys(graph, "start", data="double[]"))
    user.settle()
    assert session.frame == 0 and "another type" in user.window.notice.text()


def test_manual_evaluation_and_one_off_requests(open_window):
    scale = kernel(DOUBLE.replace("2.0", "inputs.gain"), inputs={"x": "float[]", "gain": "float"})
    gain = typed("float", 2.0) | {"min": 0.0, "max": 10.0}
    links = {"x": "x.value", "gain": "gain.value"}
    user = open_window(graph_of(x=typed("float[]", [1]), gain=gain, k=scale | {"links": links}, y=output("k.y")))
    session = user.session

    def drag_slider(to):
        user.select("gain")
        slider = user.inspector.findChild(QSlider)
        user.drag(user.point(slider), user.point(slider, to))
        return pytest.approx([user.nodes["gain"]["values"]["value"]])

    user.click(user.button("live"))
    launches = session.launches
    value = drag_slider(0.9)
    assert user.shown() == [2] != value and session.launches == launches
    waiting = [name for name in user.nodes if user.item(name).state.text == "waits for Run"]
    assert waiting == ["gain", "k", "y"] and user.viewer.stale.isVisible()
    user.select("x")  # looking runs nothing
    assert user.shown() == [1] and session.launches == launches
    user.select("y")
    user.keys("Ctrl+Return")
    assert user.shown() == value and user.item("k").state.is_current and session.launches == launches + 1
    value = drag_slider(0.1)
    assert user.shown() != value
    user.keys("Ctrl+Shift+L")
    assert user.shown() == value and not user.viewer.stale.isVisible()

    heard = []
    user.keys("Space")
    session.ask(messages.Run(session.job, frames=3, every=1), heard.append)
    session.ask(messages.Run(messages.Job(graph_of(bad=CRASH)), frames=1), heard.append)
    session.ask(messages.Check(session.job), heard.append)
    user.until(lambda: len(heard) == 6)
    assert [notice.frame for notice in heard[:3]] == [0, 1, 2] and heard[3].outputs["y"].tolist() == value
    assert isinstance(heard[4], kg.Error) and heard[4].node == "bad" and heard[5] == []
    assert user.shown() == value and not session.failure
    user.document.history.trusted = False
    session.ask(messages.Check(session.job), heard.append)
    assert "trust" in str(heard[6]) and not session.busy


INK = """
i, j = wp.tid()
here = wp.vec2(float(j) + 0.5, float(i) + 0.5) / 20.0
outputs.sheet[i, j] *= 0.999  # so that it shows on which frame each mark was made
if inputs.pressed and wp.length(here - inputs.position) < 0.08:
    outputs.sheet[i, j] = wp.vec3(1.0, 0.0, 0.0)
"""


def test_the_mouse_draws_and_scrubbing_draws_the_same_again(open_window):
    links = {"sheet": "state.value", "position": "mouse.position", "pressed": "mouse.left"}
    ports = {"sheet": "color3[,]", "position": "vec2", "pressed": "bool"}
    user = open_window(
        graph_of(
            start=typed("color3[,]", [[[0, 0, 1]] * 20] * 20),
            state={"type": "feedback", "links": {"initial": "start.value", "next": "k.sheet"}},
            mouse={"type": "pointer"},
            k=kernel(INK, inputs=ports, outputs={"sheet": "color3[,]"}, links=links),
            result=output("k.sheet"),
        )
    )
    session, stack = user.session, user.viewer.stack
    rows, columns = np.nonzero((user.pixels(stack) == (0, 0, 255)).all(axis=2))

    def on_sheet(x, y):
        point = QPoint(round(columns.min() + x * np.ptp(columns)), round(rows.min() + y * np.ptp(rows)))
        return stack.mapTo(user.window, point)

    def sheet():
        user.settle()
        return user.viewer.shown.data[..., 0] > 0

    def pass_a_frame():
        frame = session.frame
        user.until(lambda: session.frame > frame + 2)

    user.keys("Space")
    user.drag(on_sheet(0.2, 0.8), on_sheet(0.6, 0.8), pass_a_frame)
    user.click(on_sheet(0.8, 0.2))  # quicker than a frame
    user.hover(on_sheet(0.2, 0.2))
    pass_a_frame()
    user.click(user.button("play"))
    drawn = sheet()
    assert drawn[16, 6:12].all() and drawn[4, 16] and not drawn[:13, :13].any() and not drawn[7:, 15:].any()

    last, pixels = session.frame, user.viewer.shown.data
    user.click(on_ruler(user, 0))
    assert not sheet().any()
    user.hover(on_sheet(0.5, 0.5))  # while paused, which changes nothing
    user.document.edit("Change", lambda graph: edits.set_settings(graph, fps=30))  # so no checkpoint is left
    user.fill(user.window.timeline.frame, str(last))
    assert (sheet() == drawn).all() and (user.viewer.shown.data == pixels).all()
    user.document.edit("Change", lambda graph: edits.set_settings(graph, fps=20))
    user.until(user.window.timeline.diverged.isVisible)
    user.click(user.window.timeline.diverged)
    user.settle()
    user.fill(user.window.timeline.frame, str(last))
    assert (sheet() == drawn).all() and not user.window.timeline.diverged.isVisible()
    user.keys("Ctrl+R")
    user.fill(user.window.timeline.frame, str(last))
    assert not sheet().any() and session.frame == last
