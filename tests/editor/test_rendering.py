"""Looking through a camera, volumes in 3-D, and a render that is refined while the editor goes on working."""

import numpy as np
import pytest
from PySide6.QtCore import QPointF, QSizeF
from PySide6.QtTest import QTest

from driver import LEFT, NO_KEYS
from kernelgraph.model.editing import edits
from support import graph_of


def staged(is_rendered=False, **camera):
    links = {"geometry": "ball.geometry", "camera": "eye.camera"}
    return graph_of(
        ball={"type": "geometry.sphere", "position": [0, 0]},
        eye={"type": "render.camera", "position": [0, 200]} | (camera or {"values": {"position": [0, 0, 5]}}),
        shot={"type": "render.scene", "position": [260, 0], "links": links}
        | {"values": {"width": 60, "height": 60, "samples": 1}, "bypass": not is_rendered},
    )


def orbit(user, across):
    window, scene = user.window.windowHandle(), user.viewer.scene
    start, middle, end = (scene.mapTo(user.window, QPointF(20 + k * across / 2, 60).toPoint()) for k in range(3))
    QTest.mousePress(window, LEFT, NO_KEYS, start)
    QTest.mouseMove(window, middle)
    QTest.mouseMove(window, end)
    QTest.mouseRelease(window, LEFT, NO_KEYS, end)
    user.settle()


def look_through(user):
    user.select("ball")
    user.settle()
    user.viewer.setFocus()
    user.keys("G", "C")
    user.settle()


def test_the_viewer_frames_what_the_camera_renders_and_an_orbit_moves_the_camera(open_window):
    look_through(user := open_window(staged()))
    scene = user.viewer.scene
    frame = scene.through.frame(QSizeF(scene.size()))
    assert frame.width() == pytest.approx(frame.height())
    row = user.pixels(scene)[scene.height() // 2, int(frame.left()) + 3 : int(frame.right()) - 3, :3]
    assert (row.max(axis=1) > 45).sum() / frame.width() == pytest.approx(2 * 50 / 36 / 24**0.5, abs=0.02)

    orbit(user, across := 80)
    turn = np.pi * across / scene.height()
    assert user.nodes["eye"]["values"]["position"] == pytest.approx([-5 * np.sin(turn), 0, 5 * np.cos(turn)], abs=1e-3)
    user.keys("Ctrl+Z")
    user.settle()
    assert user.nodes["eye"]["values"] == {"position": [0, 0, 5]} and scene.camera.eye == pytest.approx([0, 0, 5])

    user.keys("C")
    orbit(user, 80)
    assert user.nodes["eye"]["values"] == {"position": [0, 0, 5]} and scene.camera.turn


def test_a_camera_with_keys_is_followed_and_gets_a_key(open_window):
    keys = [{"frame": 0, "value": [0, 0, 5], "ease": "linear"}, {"frame": 10, "value": [0, 0, 9]}]
    look_through(user := open_window(staged(keys={"position": keys})))
    user.session.seek(5)
    user.settle()
    assert user.viewer.scene.camera.eye == pytest.approx([0, 0, 7])
    orbit(user, 40)
    assert [key["frame"] for key in user.nodes["eye"]["keys"]["position"]] == [0, 5, 10]


def test_an_edit_does_not_wait_for_a_render(open_window):
    user = open_window(staged(is_rendered=True))
    user.select("shot")
    user.settle()

    def change(port, value):
        user.document.edit("Change", lambda graph: edits.set_value(graph, "shot", port, value))

    change("samples", 2**20)  # which would take an hour
    pictures = set()
    user.until(lambda: pictures.add(user.viewer.shown.key) or len(pictures) > 3)
    change("color", [1, 0, 0])
    user.until(lambda: user.viewer.shown.data[30, 30, 0] > 2 * int(user.viewer.shown.data[30, 30, 2]))
    assert "refining" in user.viewer.summary.toolTip()
    change("samples", 3)
    user.settle()
    assert not user.session.is_refining


def test_a_volume_is_seen_in_3d_and_from_any_side(open_window):
    code = "def compute(inputs, outputs):\n    outputs.y = np.zeros((12, 12, 12))\n    outputs.y[9:, 9:, 5:7] = 1"
    user = open_window(
        graph_of(
            field={"type": "python", "position": [0, 0], "outputs": {"y": "float[,,]"}, "code": code},
            smoke={"type": "spatial.volume", "position": [260, 0], "links": {"field": "field.y"}},
        )
    )
    user.select("smoke")
    user.settle()
    assert user.viewer.shown.kind == "volume" and "slice" in user.viewer.shown.kinds
    scene = user.viewer.scene
    for turn in (0, 180):
        scene.look_from(turn, 0)
        user.settle()
        rows, columns = np.nonzero(user.pixels(scene)[..., :3].min(axis=2) > 150)
        x, y, w = scene.camera.projection @ [10, 10, 5.5, 1]
        expected = np.array([scene.width() / 2, scene.height() / 2]) + np.array([x, -y]) / w * scene.height()
        assert [np.median(columns), np.median(rows)] == pytest.approx(expected, abs=0.04 * scene.height())
