import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from shell import Shell, posix_only, wait_for
from support import CRASH, DOUBLE, ENDLESS, graph_of, kernel, output, random, typed

GRAPH = graph_of(
    {"title": "Twice", "fps": 2},
    x={"type": "input", "data": "float[]", "doc": "The numbers."},
    clock={"type": "time"},
    k=kernel(DOUBLE, links={"x": "x.value"}),
    y=output("k.y"),
    time=output("clock.time"),
)


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


def test_run_writes_outputs_frames_and_a_report(shell, tmp_path):
    np.save(tmp_path / "x.npy", x := random(1000))
    (tmp_path / "warp.py").write_text("raise SystemExit('a file in the current folder was imported')")
    assert shell("run g.kgraph --set x=@x.npy --frames 6 --every 2 --out a/b --report r.json", GRAPH) == ""
    files = {path.name: np.load(path) for path in (tmp_path / "a/b").iterdir()}
    np.testing.assert_array_equal(files["y.npy"], 2 * x)
    assert {name: t for name, t in files.items() if "time" in name} == {
        "time.0000.npy": 0,
        "time.0002.npy": 1,
        "time.0004.npy": 2,
        "time.npy": 2.5,
    }
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["frames"], report["compiles"], report["launches"], list(report["nodes"])) == (6, 1, 1, ["k"])


def test_run_prints_a_summary_and_what_kernels_print(shell):
    graph = graph_of(k=kernel(f'{DOUBLE}\nwp.printf("thread %d\\n", i)', device="cuda:99"))
    assert shell("run g.kgraph --set k.x=[1,2.5]", graph).splitlines() == [
        "thread 0",
        "thread 1",
        "k.y: float32 (2,)  [2.0, 5.0]",
        "g.kgraph: warning: there is no device 'cuda:99' on this machine; using the CPU",
    ]


def test_a_picture_can_be_set(shell, tmp_path):
    Image.new("RGB", (5, 3), (255, 0, 51)).save(tmp_path / "p.png")
    graph = graph_of(x={"type": "input", "data": "color3[,]"}, y=output("x.value"))
    shell("run g.kgraph --set x=@p.png --out .", graph)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), np.full((3, 5, 3), [1, 0, 0.2]), rtol=1e-6)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run missing.kgraph", "missing.kgraph: cannot read"),
        ("run g.kgraph", "node 'x': this float[] input has no value"),
        ("run g.kgraph --set x", "NAME=VALUE"),
        ("run g.kgraph --set x=oops", "node 'x': expected float[], got the text 'oops'"),
        ("run g.kgraph --set x=@missing.npy", "missing.npy: cannot read"),
        ("run g.kgraph --device cuda:99", "no device 'cuda:99'"),
        ("run g.kgraph --frames 0", "--frames"),
        ("run g.kgraph --every 2", "--out"),
        ("run g.kgraph --out g.kgraph", "cannot make this folder"),
        ("import gone.usda -o new.kgraph", "gone.usda: cannot read"),
        ("import a.usda -o a.usda", "end its name with .kgraph"),
        ("rnu g.kgraph", "No such command"),
        ("examples pnod", "did you mean 'pond'"),
        ("missing.kgraph", "missing.kgraph: cannot read"),
        pytest.param("g.kgraph", "no display", marks=pytest.mark.skipif(sys.platform != "linux", reason="has one")),
    ],
)
@pytest.mark.sampled(every=3)
def test_bad_input_exits_with_2(shell, line, words):
    assert words in shell(line, GRAPH, status=2)


def test_a_failed_run_shows_the_line_and_writes_nothing(shell, tmp_path):
    graph = graph_of(
        clock={"type": "time"}, t=output("clock.time"), k=kernel("v = 1.0 * 2", values={"x": [1]}), y=output("k.y")
    )
    first, second = shell("run g.kgraph --out out", graph, status=1).splitlines()
    assert first.startswith("g.kgraph: node 'k', line 3: ") and second == "    v = 1.0 * 2"
    assert not any((tmp_path / "out").iterdir())


def test_a_crash_names_the_node(shell):
    assert "g.kgraph: node 'bomb': " in shell(
        "run g.kgraph", graph_of(fine=kernel(DOUBLE, values={"x": [1]}), bomb=CRASH), status=1
    )


def test_a_timeout_names_the_node(shell):
    graph = graph_of(spin=kernel(ENDLESS, values={"x": [1]}))
    assert "node 'spin': timed out after 8 s" in shell("run g.kgraph --timeout 8", graph, status=1)


@posix_only
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)])
@pytest.mark.sampled(every=2)
def test_signals_leave_nothing_behind_even_during_a_compile(shell, name, status):
    shell.environment["WARP_CACHE_PATH"] = str(shell.folder / "cache")  # empty, so that the compile takes seconds
    process = shell.start("run g.kgraph", graph_of(spin=kernel(f"{ENDLESS}\n{name} = 1", values={"x": [1]})))
    shell.wait_until_in("spin")
    wait_for(lambda: any(shell.temporary.glob("*/kernelgraph_build_*/*")))
    process.send_signal(getattr(signal, name))
    assert shell.finish(process, status) == ("g.kgraph: node 'spin': interrupted\n" if name == "SIGINT" else "")


@posix_only
def test_a_long_run_shows_progress_on_a_terminal(shell, tmp_path):
    graph_of(clock={"type": "time"}, t=output("clock.time")).save(tmp_path / "g.kgraph")
    reader, terminal = os.openpty()
    command = [sys.executable, "-m", "kernelgraph", "run", tmp_path / "g.kgraph", "--frames", "2000000000"]
    process = subprocess.Popen(command, stderr=terminal, env=shell.environment | {"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    while b"0%" not in shown:
        shown += os.read(reader, 1000)
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=60) == 130
    os.close(reader)


def test_check_compiles_everything_and_runs_nothing(shell):
    assert "no problems" in shell("check g.kgraph --device cuda", GRAPH)
    graph = graph_of(bomb=CRASH, a=kernel("oops", values={"x": [1]}), b=kernel(DOUBLE, links={"x": "a.z"}))
    complaints = shell("check g.kgraph", graph, status=2)
    assert "node 'a', line 3" in complaints and "a.z" in complaints and "bomb" not in complaints


def test_info_executes_nothing(shell, tmp_path):
    graph = graph_of(**GRAPH.nodes, trap=kernel("pass", "open('ran', 'w')"))
    lines = [line.split() for line in shell("info g.kgraph", graph).splitlines()]
    assert ["x", "float[]", "The", "numbers."] in lines and ["y", "float[]", "from", "k.y"] in lines
    assert not (tmp_path / "ran").exists()


def test_a_mesh_and_a_table_can_be_set_and_bundles_are_summarised_and_saved(shell, tmp_path):
    (box := trimesh.creation.box()).export(tmp_path / "box.glb")
    (tmp_path / "shift.csv").write_text("Shift\n\nx;y;z\n0,5;0;0\n", "utf-16")
    move = kernel(
        "outputs.geo.points[wp.tid()] += inputs.by",
        inputs={"geo": {"type": "bundle", "attributes": {"points": "vec3[]"}}, "by": "vec3"},
        outputs={"geo": "bundle"},
        links={"geo": "shape.value"},
    )
    line = "run g.kgraph --set shape=@box.glb --set move.by=@shift.csv"
    assert shell(line, graph_of(shape=typed("bundle"), move=move, moved=output("move.geo"))).splitlines() == [
        "moved.points: float32 (8, 3)  from -0.5 to 1",
        "moved.triangles: int32 (12, 3)  from 0 to 7",
    ]
    shell(f"{line} --out out --every 1 --report r.json")
    for name in ("moved.npz", "moved.0000.npz"):
        expected = {"points": np.add(box.vertices, [0.5, 0, 0]), "triangles": box.faces}
        np.testing.assert_equal(dict(np.load(tmp_path / "out" / name)), expected)


def test_writers_fire_in_a_run_and_not_in_a_check(shell, tmp_path):
    def writer(path):
        return {"type": "file.write_array", "values": {"path": path}, "links": {"array": "clock.frame"}}

    graph = graph_of(clock={"type": "time"}, each=writer("out/a/{frame:02}.npy"), last=writer("out/last.npy"))
    shell("check g.kgraph", graph)
    assert not (tmp_path / "out").exists()
    assert shell("run g.kgraph --frames 3") == "wrote 4 files\n"
    written = {path.stem: np.load(path) for path in tmp_path.glob("out/**/*.npy")}
    assert written == {"00": 0, "01": 1, "02": 2, "last": 2}

    reader = {"type": "file.read_array", "values": {"path": "out/a/{frame:02}.npy"}}
    assert "r.array: int32 ()  2" in shell("run g.kgraph --frames 3", graph_of(r=reader))
    assert "03.npy: frame 3 is missing" in shell("run g.kgraph --frames 4", status=2)
    complaint = shell("run g.kgraph", graph_of(clock={"type": "time"}, w=writer("g.kgraph/a.npy")), status=2)
    assert "node 'w'" in complaint and "cannot make this folder" in complaint


def test_info_and_check_look_inside_groups(shell):
    def graph(body):
        inside = {"x": typed("float[]"), "k": kernel(body, links={"x": "x.value"}), "y": output("k.y")}
        return graph_of(twice={"type": "group", "nodes": inside, "values": {"x": [1]}}, y=output("twice.y"))

    lines = [" ".join(line.split()) for line in shell("info g.kgraph", graph(DOUBLE)).splitlines()]
    assert "twice group (x: float[]) -> (y: float[])" in lines
    assert "twice.k kernel (x: float[]) -> (y: float[])" in lines
    assert "no problems" in shell("check g.kgraph --device cuda")
    assert "node 'twice.k', line 3" in shell("check g.kgraph", graph("oops"), status=1)


def test_import_writes_a_graph_that_runs_and_prints_warnings(shell, tmp_path):
    shutil.copy(Path(__file__).parents[1] / "fixtures/omniverse.usda", tmp_path)
    assert "omniverse.usda: warning: " in shell("import omniverse.usda -o graphs/g.kgraph")
    assert "lifted: float32 (3, 3)" in shell("run graphs/g.kgraph")


def test_examples_are_listed_and_copied_but_never_over_a_file(shell, tmp_path):
    assert "halftone   Halftone print" in shell("examples")
    shell("examples halftone")
    assert "picture: float32 (600, 800, 3)" in shell("run halftone.kgraph")
    (tmp_path / "halftone.kgraph").write_text("mine")
    assert "here already" in shell("examples halftone", status=2)
    assert (tmp_path / "halftone.kgraph").read_text() == "mine"


def test_version(shell):
    assert shell("--version").startswith("kernelgraph 0.")


def test_a_screenshot_needs_no_display_and_shows_the_result(shell, tmp_path):
    paint = kernel(
        "i, j = wp.tid()\noutputs.y[i, j] = inputs.c", inputs={"c": "color3"}, outputs={"y": "color3[,]"}, dim=[8, 8]
    )
    shell("edit g.kgraph --screenshot s.png --set k.c=[1,0,1]", graph_of(k=paint))
    assert (np.asarray(Image.open(tmp_path / "s.png").convert("RGB")) == [255, 0, 255]).all(axis=2).mean() > 0.02
