"""`kernelgraph export -o NAME.py`, the files that it spares, and the script's own command line."""

import runpy
import sys

import numpy as np
import pytest

import kernelgraph as kg
from scripts import export
from shell import Shell
from support import DOUBLE, graph_of, kernel, output, random, typed

SCALE = "i = wp.tid()\noutputs.x[i] = inputs.gain * inputs.x[i]"


def scaling():
    ports = {"inputs": {"x": "float[]", "gain": "float", "count": "int"}, "outputs": {"x": "float[]"}}
    links = {"x": "state.value", "gain": "gain.value", "count": "count.value"}
    return graph_of(
        {"frames": 2},
        x=typed("float[]", list(range(20))),
        gain=typed("float", 2.0) | {"max": 3.0},
        count=typed("int", 1),
        state={"type": "feedback", "links": {"initial": "x.value", "next": "k.x"}},
        k=kernel(SCALE, iterations="count", links=links, **ports),
        y=output("k.x"),
        sim=output("shape.geometry"),
        shape={"type": "geometry.box"},
    )


@pytest.fixture
def script(tmp_path, monkeypatch, capsys):
    """Runs sim.py with some arguments, and gives its complaint."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["sim.py", "--device", "cpu", *line.split()])
        try:
            runpy.run_path("sim.py", run_name="__main__")
        except SystemExit as stop:
            assert stop.code == 2
            return capsys.readouterr().err

    return run


def test_a_script_writes_what_run_writes(tmp_path, script):
    said = Shell(tmp_path)("export g.kgraph -o sim.py --set count=2", scaling())
    assert "input 'count' is fixed in the script, because it decides" in said
    assert said.endswith("wrote sim.py and sim.npz\n")
    assert not script("--out first")
    np.testing.assert_array_equal(np.load("first/y.npy"), np.arange(20, dtype=np.float32) * 16, strict=True)
    assert {"points", "triangles"} <= set(np.load("first/sim.npz"))

    np.save("x.npy", np.ones(20))
    assert not script("--frames 3 --set gain=.5 --set x=@x.npy --set count=2 --out second")
    np.testing.assert_array_equal(np.load("second/y.npy"), np.full(20, 0.5**6, np.float32), strict=True)

    complaints = {
        "--set gain=4": "input 'gain': 4.0 is above the maximum, 3.0",
        "--set gain=high": "expected float32, got text",
        "--set gian=1": "no such input; choose from x, gain",
        "--set count=3": "it is fixed at 2; export the graph again",
        "--set count=2.0": "expected int32",
        "--set x=[1,2]": "expected shape (20,), got (2,)",
        "--set x=@none.npy": "No such file",
        "--set x=@x.csv": "only .npy and .npz",
        "--frames 0": "at least 1",
        "--device tpu": "tpu",
        "--out .": "would replace sim.npz, which this script reads",
        "--set x=@first/y.npy --out first": "which this script reads",
    }
    for line, complaint in complaints.items():
        assert complaint in script(f"--out third {line}")
    assert not (tmp_path / "third").exists()


def test_an_export_replaces_only_what_an_earlier_one_wrote(tmp_path):
    np.savez(tmp_path / "data.npz", x=random(20))
    np.savez(tmp_path / "mine.npz", x=random(20))
    (tmp_path / "own.py").write_text("print('mine')\n")
    (tmp_path / "util.py").write_text("")
    node = kernel(DOUBLE, "import util", values={"x": list(range(20))})
    graph_of(k=node, read={"type": "file.read_bundle", "values": {"path": "data.npz"}}).save(tmp_path / "g.kgraph")
    graph = kg.load(tmp_path / "g.kgraph")
    text = export(graph, tmp_path / "sim.py")
    (tmp_path / "sim.py").write_bytes(text.replace("\n", "\r\n").encode())  # as git may leave it on Windows
    assert export(graph, tmp_path / "sim.py") == text
    (tmp_path / "sim.py").write_text(text.replace("2.0", "3.0"))

    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    refusals = {
        "own": "is not an exported script",
        "sim": "has been edited since it was exported",
        "mine": "mine.npz holds arrays that no export wrote",
        "data": "data.npz, which node 'read' reads",
        "util": "util.py, which this run reads",
        "warp": "in place of its module",
        "random": "in place of its module",
    }
    for name, reason in refusals.items():
        with pytest.raises(kg.Error, match=reason):
            export(graph, tmp_path / f"{name}.py")
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_fault_on_the_first_frame_is_reported(tmp_path):
    graph = graph_of(k=kernel("outputs.y[0] = inputs.x[3]", values={"x": [1.0]}))
    with pytest.raises(kg.Error, match="node 'k', line 3: index 3 is outside"):
        export(graph, tmp_path / "sim.py")
    assert not (tmp_path / "sim.py").exists()
