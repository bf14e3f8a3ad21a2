import signal

import numpy as np
import pytest
from PIL import Image

from kernelgraph import cli
from shell import Shell, posix_only, wait_for
from support import graph_of, kernel, output, per_frame, typed

WAVES = """
i, j, k = wp.tid()
outputs.y[i, j, k] = wp.vec2(0.0, inputs.gain * float(inputs.frame + 10 * i + j + 100 * k))
"""


def test_options_reach_the_files_with_no_display(tmp_path):
    links, ports = {"gain": "gain.value", "frame": "clock.frame"}, {"gain": "float", "frame": "int"}
    graph = graph_of(
        {"frames": 6},
        clock={"type": "time"},
        gain=typed("float", 1.0),
        k=kernel(WAVES, inputs=ports, outputs={"y": "vec2[,,]"}, links=links, dim=[3, 4, 2]),
        dots=per_frame("bundle", "{'points': np.array([[0, 0, -1.0], [0, 0, 1]]), 'heat': np.array([0, 1.0])}"),
        scene=output("dots.y"),
        field=output("k.y"),
    )
    shell, look = (
        Shell(tmp_path),
        "--as image --slice 2,0 --channel y --colormap gray --levels 0,255 --size 12 --no-graph",
    )
    said = shell(f"render g.kgraph -o f/{{frame:02}}.png --show field --start 2 --every 3 --set gain=2 {look}", graph)
    assert "2 frames of 'field'" in said and {path.name for path in (tmp_path / "f").iterdir()} == {"02.png", "05.png"}
    with Image.open(tmp_path / "f/05.png") as image:
        assert not image.text
        np.testing.assert_array_equal(np.asarray(image)[::3, ::3, 0], 2 * (5 + np.add.outer([0, 10, 20], range(4))))

    look = "--as points --attribute heat --colormap gray --camera 90,0 --zoom 0.5 --no-ground --background red"
    shell(f"render g.kgraph -o dots.gif --frames 2 --fps 4 --size 400x200 {look}")
    with Image.open(tmp_path / "dots.gif") as image:
        assert (image.n_frames, image.info["duration"]) == (2, 250)
        pixels = np.asarray(image.convert("RGB")).astype(int)
    black, white = (np.argwhere(np.abs(pixels - level).max(axis=2) < 40).mean(axis=0) + 0.5 for level in (0, 255))
    assert black + white == pytest.approx([200, 400], abs=2) and 100 < white[1] - black[1] < 200
    assert (pixels != [255, 0, 0]).any(axis=2).sum() < 80


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
@pytest.mark.sampled(every=2)
def test_an_interrupted_render_leaves_the_old_file_and_no_draft(tmp_path, number):
    graph = graph_of(clock={"type": "time"}, k=per_frame("color3[,]", "np.full((64, 64, 3), frame % 9 / 9)"))
    (movie := tmp_path / "a.gif").write_text("GIF89a")
    process = (shell := Shell(tmp_path)).start("render g.kgraph -o a.gif --frames 999999999", graph)
    wait_for(lambda: any(draft.stat().st_size for draft in tmp_path.glob(".*/*.gif")))
    process.send_signal(number)
    shell.finish(process, 130 if number == signal.SIGINT else -number)
    assert movie.read_text() == "GIF89a" and {path.name for path in tmp_path.iterdir()} == {"a.gif", "g.kgraph", "tmp"}


@pytest.mark.parametrize(
    "option",
    [
        "--size 0",
        "--size 9x",
        "--size 9x9000",
        "--levels 1",
        "--levels 0,nan",
        "--camera a,b",
        "--slice 3,0",
        "--zoom 0",
        "--fps nan",
        "--start 1",
    ],
)
def test_a_bad_option_is_named(tmp_path, monkeypatch, capsys, option):
    graph_of().save(file := tmp_path / "g.kgraph")
    monkeypatch.setattr(
        "sys.argv", ["kernelgraph", "render", str(file), "-o", str(tmp_path / "a.png"), *option.split()]
    )
    monkeypatch.setattr("signal.signal", lambda *arguments: None)
    with pytest.raises(SystemExit) as caught:
        cli.main()
    assert caught.value.code == 2 and capsys.readouterr().err.startswith(option)
