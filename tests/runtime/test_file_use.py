"""Writers spare what a run reads, and readers notice all that is behind their paths."""

import contextlib
import json
import os
from pathlib import Path

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.model.storage import dependencies
from kernelgraph.model.storage.file_kinds import GRAPH, REPORT, check_kind
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from kernelgraph.worker.sweep.assets import Assets
from support import graph_of, output, typed

CLOCK = {"type": "time"}
WRITTEN = ".npy .npz .csv .tsv .png .gif .mp4 .obj .ply .stl .gltf .glb .usda .onnx .kgpack"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("data")
    for name in ("x", "f0", "f1", "f2", "data/a"):
        np.save(name, [7.0])
    os.symlink("x.npy", "soft.npy")
    os.link("x.npy", "hard.npy")
    os.symlink("data", "shortcut")
    Path("notes.txt").write_text("Buy milk\nCall home\n")
    np.stack([np.eye(3, dtype=np.float32)]).tofile("points.npy")
    tree = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}],
        "buffers": [{"byteLength": 36, "uri": "points.npy"}],
        "bufferViews": [{"buffer": 0, "byteLength": 36}],
        "accessors": [{"bufferView": 0, "componentType": 5126, "count": 3, "type": "VEC3"}],
    }
    Path("a.gltf").write_text(json.dumps(tree))


def with_path(node, path):
    """A path that ends in a port's name is a link."""
    key = "links" if path.endswith((".value", ".path")) else "values"
    return node | {key: node.get(key, {}) | {"path": path}}


def reader(path, kind="array"):
    return with_path({"type": f"file.read_{kind}"}, path)


def writer(path):
    return with_path({"type": "file.write_array", "links": {"array": "clock.time"}}, path)


def python(line, **keys):
    return {"type": "python", "code": f"def compute(inputs, outputs):\n    {line}"} | keys


def total(path):
    line = "outputs.array = sum(np.load(file).sum() for file in inputs.path.rglob('*.npy'))"
    return with_path(python(line, inputs={"path": "path"}, outputs={"array": "float"}), path)


def computed(text, number=None):
    ports = {"inputs": {"n": "int"}, "links": {"n": number}} if number else {}
    return python(f"outputs.path = f{text!r}", outputs={"path": "path"}, **ports)


def group(nodes, **keys):
    return {"type": "group", "nodes": {"clock": CLOCK} | nodes} | keys


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


INSIDE = group({"p": typed("path"), "r": reader("p.value"), "array": output("r.array")}, links={"p": "t.value"})
BACKWARDS = computed("{'f0' if inputs.n == 2 else 'x'}.npy", "clock.frame")
CONFLICTS = {
    "same name": ("x.npy, which node 'r' reads", {"r": reader("x.npy"), "w": writer("data/../x.npy")}),
    "symbolic link": ("soft.npy and so", {"r": reader("x.npy"), "w": writer("soft.npy")}),
    "hard link": ("hard.npy and so", {"r": reader("soft.npy"), "w": writer("hard.npy")}),
    "linked folder": ("a.npy", {"r": reader("shortcut/a.npy"), "w": writer("data/a.npy")}),
    "sequence read": ("f1.npy", {"r": reader("f{frame}.npy"), "w": writer("f1.npy")}),
    "sequence written": ("f2.npy", {"r": reader("f2.npy"), "w": writer("f{frame}.npy")}),
    "into a group": ("node 'r.r' reads", {"t": typed("string", "x.npy"), "r": INSIDE, "w": writer("x.npy")}),
    "computed read": ("x.npy", {"p": computed("x.npy"), "r": reader("p.path"), "w": writer("x.npy")}),
    "computed write": ("x.npy", {"p": computed("x.npy"), "r": reader("x.npy"), "w": writer("p.path")}),
    "read earlier": (
        "f0.npy",
        {"p": computed("f{inputs.n}.npy", "clock.frame"), "r": reader("p.path"), "w": writer("f0.npy")},
    ),
    "read later": ("f0.npy", {"p": BACKWARDS, "r": reader("p.path"), "w": writer("f{frame}.npy")}),
    "read later, in a group": (
        "f0.npy",
        {"p": BACKWARDS, "r": INSIDE | {"links": {"p": "p.path"}}, "w": writer("f{frame}.npy")},
    ),
    "both computed": (
        "f0.npy",
        {"p": BACKWARDS, "q": computed("f{{frame}}.npy"), "r": reader("p.path"), "w": writer("q.path")},
    ),
    "folder": ("a.npy, which node 'r' reads", {"r": total("shortcut"), "w": writer("data/a.npy")}),
    "buffer": (
        "points.npy, which node 's' reads",
        {"s": reader("a.gltf", "geometry"), "z": output("s.geometry"), "w": writer("points.npy")},
    ),
    "two writers": ("would both write", {"v": writer("new.npy"), "w": writer("./new.npy")}),
    "a group twice": ("would both write", {name: group({"w": writer("n{frame}.npy")}) for name in "gh"}),
    "repeats": (
        "from repeat to repeat",
        {
            "g": group(
                {"i": {"type": "loop"}, "p": computed("n{inputs.n}.npy", "i.index"), "w": writer("p.path")}, repeat=2
            )
        },
    ),
    "prose": (
        "notes.txt holds another kind",
        {"w": {"type": "file.write_csv", "links": {"table": "clock.time"}, "values": {"path": "notes.txt"}}},
    ),
}


@pytest.mark.parametrize(("words", "nodes"), CONFLICTS.values(), ids=CONFLICTS)
def test_a_conflict_is_refused_and_nothing_is_written(words, nodes):
    result = output("r.array" if "r" in nodes else "clock.time")
    runner, before = kg.Runner(graph_of({"frames": 3}, clock=CLOCK, y=result, **nodes)), contents()
    for _ in range(2):  # the second time, results come from the cache
        with pytest.raises(kg.Error, match=words) as caught:
            runner.run()
        assert caught.value.exit_status == 2
    assert contents() == before


@pytest.mark.parametrize("path", ["data/new.npy", "data/deep/n{frame}.npy"])
def test_a_new_file_may_go_into_a_folder_that_is_read(path):
    runner = kg.Runner(graph_of({"frames": 3}, clock=CLOCK, r=total("data"), y=output("r.array"), w=writer(path)))
    runner.run()
    assert np.load(path.format(frame=2)) == np.float32(2 / 60)
    with pytest.raises(kg.Error, match="which node 'r' reads"):
        runner.run()


def test_a_sequence_is_written_again_beside_computed_reads():
    state = {"type": "feedback", "values": {"initial": 0}, "links": {"next": "add.result"}}
    add = {"type": "math.add", "links": {"a": "state.value"}, "values": {"b": 1}}
    nodes = {"p": computed("f{inputs.n}.npy", "state.value"), "r": reader("p.path"), "w": writer("new{frame}.npy")}
    runner = kg.Runner(
        graph_of({"frames": 3}, clock=CLOCK, state=state, add=add, n=output("add.result"), **nodes, y=output("r.array"))
    )
    assert [runner.run()["n"], runner.run()["n"]] == [3, 3]


def test_a_named_conflict_is_refused_before_any_work():
    runner = kg.Runner(graph_of(clock=CLOCK, r=reader("x.npy"), y=output("r.array"), w=writer("x.npy")))
    with pytest.raises(kg.Error):
        runner.run()
    assert runner.stats.evaluated == 0


@pytest.mark.parametrize("go", [kg.Runner.run, kg.Runner.step])
def test_the_next_run_may_read_what_the_last_one_wrote(go):
    write = {"type": "file.write_array", "links": {"array": "r.array"}, "values": {"path": "next.npy"}}
    runner = kg.Runner(graph_of(r=reader("f0.npy"), w=write))
    go(runner), go(runner)
    runner.set("r.path", "next.npy")
    with pytest.raises(kg.Error, match=r"next\.npy"):
        go(runner)
    runner.set("w.path", "f0.npy")
    os.unlink("f0.npy")
    go(runner)
    assert np.load("f0.npy") == 7


def test_a_repeated_writer_writes_its_last_repeat():
    write = {"type": "file.write_array", "links": {"array": "i.index"}, "values": {"path": "last.npy"}}
    kg.Runner(graph_of(g=group({"i": {"type": "loop"}, "w": write}, repeat=3))).run()
    assert np.load("last.npy") == 2


def test_a_graph_is_not_saved_over_its_groups_or_its_data():
    graph_of(y=output("clock.time"), clock=CLOCK).save("inner.kgraph")
    graph_of(g={"type": "group", "file": "inner.kgraph"}).save("middle.kgraph")
    graph, before = graph_of(g=group({"h": {"type": "group", "file": "middle.kgraph"}})), contents()
    for name in ("inner.kgraph", "x.npy", "notes.txt"):
        with pytest.raises(kg.Error, match=name):
            graph.save(name)
    assert contents() == before


@pytest.mark.parametrize(
    ("name", "content", "kind", "is_replaced"),
    [
        ("t.txt", b"a,b c\n1.5,nan\n-2e-3,inf\n", None, True),
        ("t.txt", b"1,2,3\n", None, True),
        ("t.txt", b"Buy milk", None, False),
        ("t.txt", b"Buy milk\n2\nCall home\n", None, False),
        ("t.csv", b"PK\x03\x04", None, False),
        ("t.mine", b"PK\x03\x04", None, True),
        ("t.obj", b"# a long header\n" * 1000, None, True),
        ("t.obj", b"d\x86\3\0 a compiler's", None, False),
        ("t.obj", b"mtllib a.mtl\nv 0 0 0\n", None, True),
        *((f"t{suffix}", b"Buy milk\nCall home\n", None, False) for suffix in WRITTEN.split()),
        ("t.json", b'{"frames": "of my own"}', REPORT, False),
        ("t.csv", b"name;depth\nA;1,5\n", None, True),
        ("t.csv", b"x,y\n", None, True),
        ("t.txt", b"nan\n", None, True),
        ("t.stl", bytes(84), None, True),
        ("t.gltf", b'{"asset": {}}', None, True),
        ("t.npz", b"PK\5\6" + bytes(18), None, True),
        ("t", b"", REPORT, True),
        ("t.toml", "# [mine]\nformat = 1".encode("utf-16"), GRAPH, True),
        ("t.toml", b"[tool]\nformat = 1", GRAPH, False),
        ("t.kgraph", b"[half typed", GRAPH, True),
    ],
)
def test_only_a_file_of_the_same_kind_is_replaced(name, content, kind, is_replaced):
    Path(name).write_bytes(content)
    with contextlib.nullcontext() if is_replaced else pytest.raises(kg.Error, match="would be lost"):
        check_kind(Path(name), kind)


def test_a_node_runs_again_when_a_file_in_its_folder_changes():
    runner = kg.Runner(graph_of(r=total("data"), y=output("r.array")))
    assert [runner.run()["y"], runner.run()["y"], runner.stats.evaluated] == [7, 7, 1]
    os.mkdir("data/deep")
    for numbers, expected in (([1.0], 8), ([1.0, 2.0], 10)):
        np.save("data/deep/b.npy", numbers)
        assert runner.run()["y"] == expected
    os.unlink("data/a.npy")
    assert runner.run()["y"] == 3


def test_a_folder_may_link_to_itself_but_not_be_endless(monkeypatch):
    os.symlink(".", "data/again")
    assert [path.name for path in dependencies.files_behind(Path("data").absolute())] == ["data", "a.npy", "again"]
    monkeypatch.setattr(dependencies, "MOST_IN_A_FOLDER", 1)
    with pytest.raises(kg.Error, match="too many to watch"):
        kg.Runner(graph_of(r=total("data"), y=output("r.array"))).run()


def test_a_reader_runs_again_when_its_buffer_changes():
    runner = kg.Runner(graph_of(s=reader("a.gltf", "geometry")))
    assert runner.run()["s.geometry"]["points"].max() == 1
    np.float32([*(5 * np.eye(3)).flat, 0]).tofile("points.npy")
    assert runner.run()["s.geometry"]["points"].max() == 5


def test_a_sweep_hashes_and_ships_folders_and_buffers():
    plan = Evaluator(graph_of(clock=CLOCK), Options()).plan
    paths = [Path(name).absolute() for name in ("data", "a.gltf")]
    before = Assets(plan, 1, paths)
    assert {Path(name).name for name in before.packed().files} == {"a.npy", "a.gltf", "points.npy", "untitled.kgraph"}
    key = before.key()
    np.save("data/b.npy", [1.0])
    assert Assets(plan, 1, paths).key() != key
