"""docs/getting-started.md gives what it says."""

import numpy as np
import pytest
from PIL import Image

import kernelgraph as kg
import tutorial
from kernelgraph.editor.commands import shortcuts
from kernelgraph.editor.window import Window
from manual import run_commands
from support import ROOT, random
from tutorial import add_from


def test_the_manual_lists_the_command_tables_keys(open_window):
    table = shortcuts.markdown(Window().commands.table)
    assert f"\n\n{table}\n" in (ROOT / "docs/editor.md").read_text(encoding="utf-8") + "\n"


def ripples(frames, tension):
    rows, columns = np.indices((256, 256))
    height, speed = np.exp(-0.04 * ((rows - 100) ** 2 + (columns - 90) ** 2)), 0
    for _ in range(frames):
        speed += 0.4 * tension * (sum(np.roll(height, by, axis) for by in (1, -1) for axis in (0, 1)) - 4 * height)
        height = height + speed
    return height


@pytest.mark.slow
def test_from_an_empty_graph_to_a_simulation(open_window, tmp_path):
    user = open_window()
    steps = tutorial.follow(user)
    assert next(steps) == "kernel" and user.nodes["drop"]["outputs"] == {"water": "vec2[,]"}
    assert next(steps) == "mistake"
    assert "index 256 on axis 1 is outside inputs.state" in user.code.message.text()
    assert next(steps) == "waves"
    on_screen = user.viewer.shown.data / 255

    user.choose_file(tmp_path / "ripples.kgraph")
    user.keys("Ctrl+S")
    run_commands(tutorial.PAGE, tmp_path)
    assert Image.open(tmp_path / "ripples.gif").n_frames == 30

    def colors(tension):
        builder = kg.Builder()
        builder.add("map", "color.map", values={"low": -0.1, "high": 0.1})
        runner = kg.Runner(builder.graph)
        runner.set("map.x", ripples(200, tension).astype(np.float32))
        return runner.run()["map.result"]

    np.testing.assert_allclose(on_screen, colors(1.0), atol=0.01)
    np.testing.assert_allclose(np.load(tmp_path / "results/picture.npy"), colors(0.5), atol=0.01)


@pytest.mark.slow
def test_what_next(open_window, tmp_path):
    Image.fromarray(photo := (random(6, 8, 3) * 255).astype(np.uint8)).save(tmp_path / "photo.png")
    user = open_window()

    def start_again():
        user.window.files.may_drop = lambda: True
        user.keys("Ctrl+N")

    def result(name):
        return kg.Runner(user.document.root).run()[name]

    user.drop([tmp_path / "photo.png"], user.on_canvas(0.1, 0.2))
    add_from(user, "photo.rgb", "image filter", 0.5)
    grey = (photo @ [0.2126, 0.7152, 0.0722])[..., None]
    np.testing.assert_allclose(result("filter.image"), (0.2 * photo + 0.8 * grey) / 255, atol=1e-6)

    start_again()
    user.add("sphere", 0.05)
    sphere = result("sphere.geometry")["points"]
    add_from(user, "sphere.geometry", "per point", 0.45)
    add_from(user, "deform.geo", "normals", 0.7)
    lifted = result("normals.geometry")["points"]
    np.testing.assert_allclose(lifted[:, 1], sphere[:, 1] + 0.2 * np.sin(6 * sphere[:, 0]), atol=1e-5)
    assert user.viewer.shown.kind == "mesh"

    start_again()
    user.add("sphere", 0.02)
    add_from(user, "sphere.geometry", "scatter", 0.25)
    add_from(user, "scatter.geometry", "feedback", 0.5)
    add_from(user, "feedback.value", "kernel particles", 0.72)
    user.wire("move.geo", "feedback.next")
    user.settle()
    start = user.viewer.shown.data
    user.keys(*["Ctrl+Right"] * 4)
    user.settle()
    is_high, drop = start[:, 1] > 0, 9.8 * 0.0167**2 * (2 + 3 + 4 + 5)
    assert user.viewer.shown.kind == "points" and is_high.sum() > 10
    np.testing.assert_allclose(user.viewer.shown.data[is_high], start[is_high] - [0, drop, 0], atol=1e-5)
