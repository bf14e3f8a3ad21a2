"""`Runner.show`: the viewer's picture of an output."""

import shutil

import numpy as np
import pytest
from PIL import Image

import kernelgraph as kg
from shell import Shell
from support import ROOT, graph_of, output, per_frame, random, typed

GRAY = {"colormap": "gray", "levels": (0, 255)}


def counter(**more):
    """A picture of two rows and three columns, to which each frame adds `gain`."""
    return graph_of(
        start=typed("float[,]", [[0, 10, 20], [30, 40, 50]]),
        gain=typed("float", 1.0),
        state={"type": "feedback", "links": {"initial": "start.value", "next": "add.result"}},
        add={"type": "math.add", "links": {"a": "state.value", "b": "gain.value"}},
        twice={"type": "math.multiply", "links": {"a": "add.result"}, "values": {"b": 2.0}},
        picture=output("twice.result"),
        **more,
    )


def corner(runner, *name):
    return runner.show(*name, size=3, **GRAY).getpixel((0, 0))[0]


def test_it_shows_the_frame_that_the_runner_is_on_and_leaves_it_there():
    runner = kg.Runner(counter())
    assert corner(runner) == 2
    runner.run(5)
    assert (corner(runner), corner(runner, "add"), corner(runner, "state.value")) == (10, 5, 4)
    runner.set("gain", 10.0)
    assert corner(runner) == 28
    assert runner.step()["picture"][0, 0] == 30  # the sixth frame, from the fifth as it was run
    assert corner(runner, "picture") == 30


def test_it_shows_what_the_run_gave_and_writes_nothing(tmp_path):
    noise = per_frame("float[,]", "__import__('numpy').random.default_rng().integers(0, 255, (4, 5))")
    writer = {"type": "file.write_npy", "links": {"array": "noise.y"}, "values": {"path": str(tmp_path / "a.npy")}}
    runner = kg.Runner(graph_of(clock={"type": "time"}, noise=noise, save=writer, picture=output("noise.y")))
    runner.show()
    assert not list(tmp_path.iterdir())
    given = runner.run(2)["picture"]
    np.testing.assert_allclose(np.asarray(runner.show(size=5, **GRAY))[..., 0], given, atol=1)


def test_the_picture_is_that_of_render(tmp_path):
    shell = Shell(tmp_path)
    file = shutil.copy(next(ROOT.glob("resources/**/twist.kgraph")), shell.folder)
    shell("render twist.kgraph -o twist.png --frames 2 --size 90x60 --camera 10,40")
    (runner := kg.Runner(kg.load(file))).run(2)
    with Image.open(shell.folder / "twist.png") as rendered:
        shown = np.asarray(runner.show(size=(90, 60), camera=(10, 40)))
        np.testing.assert_array_equal(shown, np.asarray(rendered.convert("RGBA")))
    assert shown[..., :3].std() > 10


@pytest.mark.parametrize(("shape", "size"), [((2, 2), (480, 480)), ((3000, 30), (5, 480)), ((50,), (720, 405))])
def test_the_picture_fits_a_notebook(shape, size):
    runner = kg.Runner(graph_of(x=typed("any"), y=output("x.value")))
    runner.set("x", random(*shape))
    assert runner.show().size == size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "pictur"}, "did you mean 'picture'"),
        ({"output": np.zeros(2)}, "give the name"),
        ({"output": "word"}, "only a table"),
        ({"output": "gain"}, "a single value"),
        ({"kind": "mesh"}, "no kind of view 'mesh'"),
        ({"kind": "history"}, "draws one frame"),
        ({"colormap": "grey"}, "did you mean 'gray'"),
        ({"size": 0}, "size must be"),
        ({"size": (10, 10**6)}, "size must be"),
        ({"levels": 3}, "levels must be two numbers"),
        ({"camera": ("a", "b")}, "camera must be two numbers"),
        ({"slice": (3, 0)}, "the axis is 0, 1 or 2"),
        ({"zoom": 0}, "zoom must be"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(kg.Error, match=message):
        kg.Runner(counter(word=typed("string", "a"))).show(**options)
