"""A Python node with no outputs is a writer."""

import pytest

import kernelgraph as kg
from shell import Shell
from support import graph_of, output, per_frame

APPEND = "def compute(inputs, outputs):\n    with open(inputs.path, 'a') as file:\n        file.write(f'{inputs.x} ')"


def graph_with(path, x="n.y", **keys):
    writer = {"type": "python", "inputs": {"x": "int", "path": "path"}, "code": APPEND, "values": {"path": str(path)}}
    nodes = {"clock": {"type": "time"}, "n": per_frame("int", "10 * frame"), "out": output("n.y")}
    return graph_of({"frames": 3}, save=writer | {"links": {"x": x} if x else {}} | keys, **nodes)


def test_it_fires_after_the_last_frame_or_after_each(tmp_path):
    kg.Runner(graph_with(tmp_path / "new" / "last.log")).run()
    kg.Runner(graph_with(tmp_path / "new" / "{frame}.log")).run()
    found = {file.stem: file.read_text() for file in (tmp_path / "new").iterdir()}
    assert found == {"last": "20 ", "0": "0 ", "1": "10 ", "2": "20 "}


def test_it_fires_again_though_nothing_has_changed(tmp_path):
    runner = kg.Runner(graph_with(tmp_path / "a.json", x=None))
    runner.run(), runner.run()
    assert (tmp_path / "a.json").read_text() == "0 0 "


def test_its_path_is_checked_as_any_writer_s(tmp_path):
    (path := tmp_path / "a.png").write_text("notes")
    with pytest.raises(kg.Error, match="would be lost"):
        kg.Runner(graph_with(path)).run()
    assert path.read_text() == "notes"


def test_a_failure_has_its_line(tmp_path):
    with pytest.raises(kg.Error, match="ZeroDivisionError") as caught:
        kg.Runner(graph_with(tmp_path / "a.log", code="def compute(inputs, outputs):\n    1 / 0")).run()
    assert (caught.value.node, caught.value.line) == ("save", 2)


def test_the_command_runs_it_or_says_why_not(tmp_path):
    shell = Shell(tmp_path)
    assert "warning" not in shell("run g.kgraph --checkpoint a.kgstate", graph_with("a.log"))
    assert "'save' does not run" in shell("run g.kgraph", graph_with("b.log", outputs={"done": "bool"}))
    assert [file.read_text() for file in shell.folder.glob("*.log")] == ["20 "]
