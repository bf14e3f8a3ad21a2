"""Each handle is dragged with the mouse. What it should do is worked out from the camera's rays and from SciPy."""

import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest
from scipy.spatial.transform import Rotation

import kernelgraph as kg
from driver import LEFT, NO_KEYS, named
from kernelgraph.editor.inspector.ports import AttributeList
from kernelgraph.model.editing import edits
from kernelgraph.model.wiring import Wiring
from support import graph_of, kernel, output, typed

CTRL = Qt.KeyboardModifier.ControlModifier


def handled(type, expression, values, **inputs):
    """A Python node, which needs no compiling. Each input is given as its type and its handle."""
    ports = {name: dict(zip(("type", "handle"), port.split(), strict=True)) for name, port in inputs.items()}
    code = f"def compute(inputs, outputs):\n    outputs.y = {expression}"
    return {"type": "python", "inputs": ports, "outputs": {"y": type}, "values": values, "code": code}


def laid_out(**nodes):
    return graph_of(**{name: node | {"position": [230 * k, 0]} for k, (name, node) in enumerate(nodes.items())})


def grip(user, input, part=""):
    (found,) = (one for handle, one in user.viewer.handles.grips() if (handle.name, one.name) == (input, part))
    return found


def pull(user, *path, keys=NO_KEYS, while_held=lambda: None):
    """Drags through places in the viewer's picture."""
    window = user.window.windowHandle()
    first, *others = (user.viewer.display.mapTo(user.window, QPointF(*place).toPoint()) for place in path)
    user.hover(first)
    QTest.mousePress(window, LEFT, keys, first)
    for place in others:
        QTest.mouseEvent(QTest.MouseAction.MouseMove, window, Qt.MouseButton.NoButton, keys, place)
    while_held()
    QTest.mouseRelease(window, LEFT, keys, others[-1])
    user.settle()


def seen_at(user, point):
    """Where the 3-D view draws a point."""
    scene = user.viewer.scene
    camera = scene.camera
    x, y, z = camera.axes @ (point - camera.eye)
    reach = 0.5 / np.tan(np.radians(15)) * scene.height() / -z
    return np.array([scene.width() / 2 + x * reach, scene.height() / 2 - y * reach])


def turn(user, input, part, center, axis, degrees, **options):
    """Takes a ring where it is clear of the others, and follows it round."""
    ring, others = grip(user, input, part), [one for _, one in user.viewer.handles.grips()]
    start = max(ring.lines[:, 0], key=lambda at: sorted(one.distance(at) for one in others)[1])
    origin, way = map(np.array, user.viewer.scene.pointing(QPointF(*start))[1])
    arm = origin + way * ((center - origin) @ axis) / (way @ axis) - center
    arms = Rotation.from_rotvec(np.outer(np.linspace(0, degrees, 6), axis), degrees=True).apply(arm)
    pull(user, *(seen_at(user, center + one) for one in arms), **options)


def test_handles_in_3d(open_window):
    wind = handled(
        "bundle",
        "{'points': np.random.default_rng(0).normal(size=(300, 3))}",
        {"at": [0.5, 0, 0], "reach": 1.5, "way": [2, 0, 0]},
        at="vec3 point",
        reach="float radius",
        way="vec3 direction",
        spin="quat rotation",
    )
    move = {"type": "geometry.transform", "links": {"geometry": "box.geometry"}}
    user = open_window(laid_out(box={"type": "geometry.box"}, move=move, wind=wind, y=output("move.geometry")))
    user.select("move")
    user.keys("Ctrl+Shift+M")
    user.settle()
    scene, history = user.viewer.scene, user.document.history
    scene.zoom(0.5, QPointF())
    camera = scene.camera

    def value(input, node="move"):
        return np.array(user.nodes[node].input_values[input])

    # An arrow moves along its axis only, a diamond in its plane and the dot in the view's. Each is one undo step.
    for part, goal in (("x", [1.5, 0, 0]), ("y", [0, -1, 0]), ("z", [0, 0, 2]), ("xz", [-1, 0, 1.5])):
        start, by = grip(user, "translation", part).tip, seen_at(user, goal) - seen_at(user, np.zeros(3))
        pull(user, start, start + by / 2, start + by)
        assert value("translation") == pytest.approx(goal, abs=0.04) and (value("translation") == 0).sum() == 3 - len(
            part
        )
        assert np.add(user.viewer.shown.bounds.low, 1) == pytest.approx(value("translation"), abs=1e-6)
        user.keys("Ctrl+Z")
        assert history.undo_label is None
    pull(user, grip(user, "translation").tip, (400, 300))
    assert seen_at(user, value("translation")) == pytest.approx([400, 300], abs=1.5)
    assert value("translation") @ camera.axes[2] == pytest.approx(0, abs=0.01) and scene.camera == camera

    # Esc takes a drag back, Ctrl snaps, and Alt navigates.
    before = user.document.root
    pull(user, (400, 300), (500, 350), while_held=lambda: user.keys("Esc"))
    assert user.document.root is before
    pull(user, (400, 300), (780, 420), keys=CTRL)
    assert value("translation") == pytest.approx(value("translation").round(1)) and user.document.root is not before
    before, start = user.document.root, grip(user, "translation").tip
    pull(user, start, start + 10, keys=Qt.KeyboardModifier.AltModifier)
    assert user.document.root is before and scene.camera != camera

    # A ring turns the geometry about its own axis, and goes on past half a turn.
    expected = Rotation.identity()
    for axis, degrees in ((2, 30), (0, -45), (1, 210)):
        about = (expected if axis == 0 else Rotation.from_euler("z", 30 * (axis < 2), degrees=True)).apply(
            np.eye(3)[axis]
        )
        turn(user, "rotation", "xyz"[axis], value("translation"), about, degrees, keys=CTRL)
        expected = Rotation.from_rotvec(about * degrees, degrees=True) * expected
        assert Rotation.from_euler("xyz", value("rotation"), degrees=True).approx_equal(expected, 1e-6)
    assert value("rotation").tolist() == [-45, 210, 30]

    # The squares lie along the turned axes.
    center, start = grip(user, "translation").tip, grip(user, "scale", "y").tip
    way = seen_at(user, value("translation") + 0.01 * expected.apply([0, 1, 0])) - center
    way /= np.linalg.norm(way)
    assert (start - center) / np.linalg.norm(start - center) == pytest.approx(way, abs=0.01)
    pull(user, start, start + 45 * way)
    assert value("scale") == pytest.approx([1, 1.5, 1], abs=0.02)
    pull(user, start := grip(user, "scale").tip, start + np.array([-32, 32]))
    assert value("scale") == pytest.approx([0.5, 0.75, 0.5], abs=0.03)

    # The handles are seen through the matrix.
    matrix = np.array([[0, 2, 0, 1], [-2, 0, 0, 0], [0, 0, 2, 0], [0, 0, 0, 1]])
    user.document.edit(
        "Set",
        lambda graph: edits.set_value(
            edits.set_value(graph, "move", "translation", None), "move", "matrix", matrix.tolist()
        ),
    )
    user.settle()
    pull(user, seen_at(user, [1, 0, 0]), (500, 500))
    assert seen_at(user, user.viewer.shown.scene.points.mean(axis=0)) == pytest.approx([500, 500], abs=1.5)

    user.document.select(["wind"])
    user.settle()
    at, (right, up, _) = np.array([0.5, 0, 0]), scene.camera.axes
    pull(user, seen_at(user, at + 1.5 * up), seen_at(user, at + 2.5 * right))
    assert value("reach", "wind") == pytest.approx(2.5, abs=0.04)
    pull(user, grip(user, "way").tip, seen_at(user, at) - [0, 200])
    assert value("way", "wind") == pytest.approx(2 * up, abs=0.03)
    for axis in (1, 0):
        turn(user, "spin", "xyz"[axis], at, np.eye(3)[axis], 60, keys=CTRL)
    assert Rotation.from_quat(value("spin", "wind")).approx_equal(
        Rotation.from_euler("yx", [60, 60], degrees=True), 1e-5
    )
    user.keys("T")
    assert not user.viewer.handles.grips()


def test_handles_on_an_image_through_links_on_keys_and_during_playback(open_window):
    spot = handled(
        "float[,]",
        "np.hypot(*(np.indices((100, 200))[::-1].T / [200, 100] - inputs.at).T) < inputs.size * 1.0",
        {"at": [0.25, 0.5], "size": 0.2, "way": [0, 3], "angle": 0, "zoom": [1, 1], "texel": [150, 20], "blur": 10},
        at="vec2 point",
        size="float radius",
        way="vec2 direction",
        angle="float rotation",
        zoom="vec2 scale",
        texel="vec2i pixel",
        blur="int radius",
    )
    spot["inputs"]["size"]["max"] = 0.4
    trail = handled("vec2[]", "np.vstack([inputs.x, inputs.at])", {}, at="vec2 point")
    trail["inputs"]["x"] = "vec2[]"
    user = open_window(
        laid_out(
            spot=spot,
            place=typed("vec2", [0.5, 0.5]),
            half={"type": "math.multiply", "links": {"a": "place.value"}, "values": {"b": 0.5}},
            state={"type": "feedback", "values": {"initial": [[-1.0, -1], [1, 1]]}, "links": {"next": "trail.y"}},
            trail=trail | {"links": {"x": "state.value"}},
        )
    )
    user.select("spot")
    user.settle()
    user.keys("Ctrl+Shift+M")
    user.settle()
    image, document = user.viewer.image, user.document

    def on_image(x, y):
        return np.array(image.to_screen().map(200.0 * x, 100.0 * y))

    def value(input):
        return user.nodes["spot"].input_values[input]

    pull(user, on_image(0.25, 0.5), on_image(0.4, 0.6))
    assert value("at") == pytest.approx([0.4, 0.6], abs=0.003)
    assert np.argwhere(user.viewer.shown.data[..., 0] > 200).mean(axis=0) == pytest.approx([60, 80], abs=0.6)
    for edge, size in ((0.7, 0.3), (0.95, 0.4)):  # the second is past its limit
        pull(user, on_image(0.4 + value("size"), 0.6), on_image(edge, 0.6))
        assert value("size") == pytest.approx(size, abs=0.003)
    pull(user, grip(user, "way").tip, on_image(0.1, 0.2))
    assert value("way") == pytest.approx([-1.8, -2.4], abs=0.02)
    pull(user, grip(user, "angle").tip, on_image(0.6, 0.8), on_image(0.4, 0.9))
    assert value("angle") == pytest.approx(90, abs=1.5)
    pull(user, start := grip(user, "zoom", "y").tip, start - [90, 0])  # it has turned with the angle
    assert value("zoom") == pytest.approx([1, 2], abs=0.03)
    pull(user, on_image(150.5 / 200, 0.205), on_image(170.5 / 200, 0.305))
    pull(user, on_image(180.5 / 200, 0.305), on_image(185.5 / 200, 0.305))
    assert (value("texel"), value("blur")) == ([170, 30], 15)

    # A value that comes from an Input node is changed there. One that is computed only carries the other handles.
    document.edit("Link", lambda graph: edits.set_link(graph, ("spot", "at"), ("place", "value")))
    pull(user, on_image(0.5, 0.5), on_image(0.6, 0.8))
    assert user.nodes["place"].input_values["value"] == pytest.approx([0.6, 0.8], abs=0.003)
    document.edit("Link", lambda graph: edits.set_link(graph, ("spot", "at"), ("half", "result")))
    user.settle()
    assert "at" not in [handle.name for handle, _ in user.viewer.handles.grips()]
    assert grip(user, "way").lines[0, 0] == pytest.approx(on_image(0.3, 0.4), abs=2)

    # With keys, it shows the frame's value, and sets a key there.
    keys = [{"frame": 0, "value": [10, 10], "ease": "linear"}, {"frame": 4, "value": [50, 10]}]
    document.edit("Key", lambda graph: edits.set_keys(graph, "spot", keys={"texel": keys}))
    user.keys("Ctrl+Right")
    user.settle()
    pull(user, on_image(20.5 / 200, 0.105), on_image(20.5 / 200, 0.905))
    assert user.nodes["spot"].input_keys["texel"] == [
        keys[0],
        {"frame": 1, "value": [20, 90], "ease": "linear"},
        keys[1],
    ]

    # A running simulation feels the drag, and keeps its state.
    document.select(["trail"])
    user.settle()
    user.keys("Space")
    user.until(lambda: user.session.frame > 3)

    def pause_when_it_is_felt():
        user.until(lambda: user.viewer.shown.data[-1, 0] > 0.4)
        assert user.session.playing and "at = [0." in user.viewer.readout.text()
        user.keys("Space")

    pull(user, seen_at(user, [0, 0, 0]), seen_at(user, [0.5, -0.25, 0]), while_held=pause_when_it_is_felt)
    points = user.viewer.shown.data
    assert points[-1] == pytest.approx([0.5, -0.25, 0], abs=0.01) and not points[2:5].any()

    # The attribute editor offers the handles that suit a type.
    user.keys("Ctrl+Shift+M")
    (row, _) = next(
        rows for rows in user.inspector.findChildren(AttributeList) if rows.isVisible() and rows.side == "inputs"
    ).rows
    user.click(row.more)
    menu = named(row, "Handle")
    assert [menu.itemText(k) for k in range(menu.count())] == ["none", "point", "pixel", "direction", "scale"]
    user.choose(menu, "direction")
    user.settle()
    assert user.nodes["trail"].inputs["at"]["handle"] == "direction" and grip(user, "at").shape == "arrow"


def test_a_handle_that_is_misspelt_or_does_not_suit_its_type_is_reported(caplog):
    def graph(port):
        return graph_of(k=kernel("pass", inputs={"x": "float[]", "at": port}, values={"x": [1.0]}))

    with pytest.raises(kg.Error, match=r"input 'at': handle must be one of point, .* not 'pint'"):
        kg.Runner(graph({"type": "vec3", "handle": "pint"})).run()
    Wiring(graph({"type": "float", "handle": "point"}), {}).check_keys()
    assert "'at' is a float, but a point handle needs a vec2 or vec3" in caplog.text
