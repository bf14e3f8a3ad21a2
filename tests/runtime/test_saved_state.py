"""Saving a simulation's state, and going on from it in another runner."""

import io
import shutil
import zipfile

import numpy as np
import pytest
import trimesh

import kernelgraph as kg
from kernelgraph.model.editing import edits
from kernelgraph.model.storage import checkpoint_file
from kernelgraph.runtime.launching.structures import Structures
from shell import posix_only
from support import ROOT, graph_of, kernel, per_frame, typed

GRAPH, STATE = ROOT / "tests/fixtures/format1_state.kgraph", ROOT / "tests/fixtures/format1.kgstate"


def bits(data):
    if isinstance(data, dict):
        return {name: bits(item) for name, item in data.items()}
    return data.dtype, data.shape, data.tobytes()


def steps(runner, count):
    return [bits(runner.step()) for _ in range(count)]


def resumed(graph, path):
    (runner := kg.Runner(graph)).load_state(path)
    return runner


def test_a_new_runner_on_every_frame_gives_the_same_bits(tmp_path):
    graph, path = kg.load(GRAPH), tmp_path / "state"
    expected = steps(runner := kg.Runner(graph), 6)
    kg.Runner(graph).save_state(path)
    for frame in range(6):
        resumed(graph, path).save_state(path)
        other = resumed(graph, path)
        assert steps(other, 1) == expected[frame : frame + 1]
        other.save_state(path)
    assert steps(other, 2) == steps(runner, 2)  # saving changes nothing
    runner.load_state(path)
    assert steps(runner, 2) == steps(resumed(graph, path), 2)
    assert [file.name for file in tmp_path.iterdir()] == ["state"]


def test_state_on_a_device(tmp_path, device):
    (runner := kg.Runner(kg.load(GRAPH), device=device)).run(2)
    runner.save_state(tmp_path / "state")
    (other := kg.Runner(kg.load(GRAPH), device=device)).load_state(tmp_path / "state")
    assert steps(other, 2) == steps(runner, 2)


def test_format_1_still_loads():
    outputs = resumed(kg.load(GRAPH), STATE).step()
    assert bits(outputs) == bits(kg.Runner(kg.load(GRAPH)).run(4))
    assert outputs["text"] == "é0123" and outputs["path"]["ids"].tolist() == [0, 0, 1, 2, 3]
    assert outputs["total"] == pytest.approx(0.1 + 0.1 * (0.1 + (0.5 + 1.5 + 2.5) / 60), rel=1e-14)


def test_that_graph_would_show_a_mesh_that_was_built_afresh(monkeypatch):
    expected = resumed(kg.load(GRAPH), STATE).step()["faces"]
    monkeypatch.setattr(Structures, "restore", lambda *arguments: None)
    assert (resumed(kg.load(GRAPH), STATE).step()["faces"] != expected).any()


def test_a_solid_that_is_turned_inside_out_keeps_both_its_trees(tmp_path):
    ball = trimesh.creation.icosphere(2)
    scale = "[[1, 1, 1], [-3, 1, 1], [-1, 1, 4], [-1, 5, 1], [1, 2, 1], [1, 1, 3]][frame]"
    body = """
        i = wp.tid()
        q = wp.mesh_query_point_sign_winding_number(inputs.mesh, inputs.x[i] * 1.5, 100.0)
        outputs.y[i] = q.sign * (float(q.face) + q.u)
    """
    graph = graph_of(
        clock={"type": "time"},
        ball=typed("bundle", {"points": ball.vertices.tolist(), "triangles": ball.faces.tolist()}),
        solid=per_frame("bundle", f'inputs.b | {{"points": np.float32(inputs.b["points"] * {scale})}}', b="ball.value"),
        probes=per_frame("vec3[]", 'inputs.s["points"]', s="solid.y"),
        k=kernel(body, inputs={"x": "vec3[]", "mesh": "mesh"}, links={"x": "probes.y", "mesh": "solid.y"}),
    )
    runner, expected = kg.Runner(graph), steps(kg.Runner(graph), 6)
    for frame in range(1, 6):
        runner.step()
        runner.save_state(tmp_path / "state")
        assert steps(resumed(graph, tmp_path / "state"), 6 - frame) == expected[frame:]


def test_random_numbers_that_were_drawn_once_are_kept(tmp_path):
    draw = "def compute(inputs, outputs):\n    outputs.y = np.random.random(inputs.n)\n"
    graph = graph_of(
        clock={"type": "time"},
        n=typed("int", 3),
        draw={
            "type": "python",
            "code": draw,
            "inputs": {"n": "int"},
            "outputs": {"y": "any"},
            "links": {"n": "n.value"},
        },
        use=per_frame("any", "inputs.x * frame", x="draw.y"),
    )
    (runner := kg.Runner(graph)).run(2)
    runner.save_state(path := tmp_path / "state")
    assert steps(resumed(graph, path), 2) == steps(runner, 2)
    (other := resumed(graph, path)).set("n", 5)
    assert other.step()["use.y"].shape == (5,)


def test_after_a_failure_the_state_is_that_of_the_last_whole_frame(tmp_path):
    graph = graph_of(
        clock={"type": "time"}, gap=typed("int", 2), k=per_frame("int", "8 // (inputs.g - frame)", g="gap.value")
    )
    with pytest.raises(kg.Error, match="ZeroDivision"):
        (runner := kg.Runner(graph)).run(5)
    runner.save_state(tmp_path / "state")
    (other := resumed(graph, tmp_path / "state")).set("gap", 4)
    assert other.step()["k.y"] == 4


MAIN = """format = 1
[nodes]
clock = { type = "time" }
gain = { type = "input", data = "float", values = { value = 2.0 } }
table = { type = "input", data = "float[]" }
fixed = { type = "file.read_array", values = { path = "fixed.npy" } }
moving = { type = "file.read_array", values = { path = "in/{frame}.npy" } }
part = { type = "group", file = "part.kgraph", links = { x = "state.value" } }
state = { type = "feedback", values = { initial = 1.0 }, links = { next = "mix.y" } }
mouse = { type = "pointer", recording = "0-1 0.5 0.5" }
at = { type = "output", links = { value = "mouse.position" } }
save = { type = "file.write_array", links = { array = "mix.y" }, values = { path = "last.npy" } }
y = { type = "output", links = { value = "mix.y" } }
[nodes.mix]
type = "python"
code_file = "mix.py"
inputs = { a = "any", b = "any", c = "any", d = "any", e = "any", folder = "path" }
outputs = { y = "float" }
values = { folder = "folder" }
links = { a = "gain.value", b = "table.value", c = "fixed.array", d = "moving.array", e = "part.y" }
"""
PART = """format = 1
[nodes]
x = { type = "input" }
y = { type = "output", links = { value = "x.value" } }
"""
MIX = """import helper
def compute(inputs, outputs):
    outputs.y = helper.K * inputs.e + inputs.a + inputs.b.sum() + inputs.c + inputs.d
"""


@pytest.fixture
def project(tmp_path):
    for folder in ("in", "folder"):
        (tmp_path / "a" / folder).mkdir(parents=True)
    for name, text in {"g.kgraph": MAIN, "part.kgraph": PART, "mix.py": MIX, "helper.py": "K = 3\n"}.items():
        (tmp_path / "a" / name).write_text(text)
    for number, name in enumerate(["in/0", "in/1", "in/2", "fixed"]):
        np.save(tmp_path / "a" / name, np.float32(number))
    (runner := opened(tmp_path / "a")).run(2)
    runner.save_state(tmp_path / "a/state")
    return tmp_path / "a"


def opened(folder, **values):
    runner = kg.Runner(kg.load(folder / "g.kgraph"))
    for name, value in ({"table": np.ones(500)} | values).items():
        runner.set(name, value)
    return runner


def rewrite(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_what_changes_no_result_is_accepted(project):
    expected = bits(opened(project).run(3))
    moved = project.rename(project.parent / "b")
    rewrite(moved / "g.kgraph", "[nodes]", '[graph]\nframes = 9\n# Hello\n[nodes]\nspare = { type = "time" }')
    rewrite(moved / "g.kgraph", '"feedback",', '"feedback", position = [5, 5],')
    rewrite(moved / "part.kgraph", '"input" }', '"input", position = [1, 2], doc = "x" }\nn = { type = "note" }')
    rewrite(moved / "mix.py", "import helper", "import helper  # for K\n")
    np.save(moved / "fixed.npy", np.float32(3))
    np.save(moved / "in/3.npy", np.float32(0))
    (runner := opened(moved, gain=2)).load_state(moved / "state")
    assert bits(runner.step()) == expected


def test_state_from_anything_else_is_refused_with_the_reason(project):
    def edit(name, old, new):
        return lambda folder: rewrite(folder / name, old, new)

    table = np.ones(500)
    table[250] = 2
    cases = [
        (edit("g.kgraph", "2.0", "2.5"), {}, "'gain' has another value"),
        (edit("g.kgraph", "initial = 1.0", "initial = 1"), {}, "'state.initial' has another value"),
        (edit("g.kgraph", "[nodes]", "[graph]\nfps = 24\n[nodes]"), {}, "fps is 60, not 24"),
        (edit("g.kgraph", "0-1 0.5", "0-1 0.7"), {}, "node 'mouse' has other"),
        (edit("g.kgraph", 'c = "fixed', 'c = "moving'), {}, "no node 'fixed', node 'mix' has other links"),
        (edit("g.kgraph", 'y = "float"', 'y = "double"'), {}, "node 'mix' has other links, ports"),
        (edit("part.kgraph", '"x.value" } }', '"t.time" } }\nt = { type = "time" }'), {}, "it has no node 'part.t'"),
        (edit("mix.py", "+ inputs.a", "- inputs.a"), {}, "node 'mix' has other code"),
        (edit("helper.py", "3", "4"), {}, "node 'mix' has other code"),
        (lambda folder: np.save(folder / "fixed.npy", np.float32(7)), {}, "fixed.npy has changed"),
        (lambda folder: (folder / "in/0.npy").unlink(), {}, "in/0.npy is missing"),
        (lambda folder: (folder / "folder/new").touch(), {}, "folder has changed"),
        (lambda folder: None, {"gain": 3}, "'gain' has another value"),
        (lambda folder: None, {"table": table}, "'table' has another value"),
    ]
    for number, (change, values, expected) in enumerate(cases):
        change(folder := shutil.copytree(project, project.parent / str(number)))
        with pytest.raises(kg.Error, match=f"state: the checkpoint is from another graph.*{expected}"):
            opened(folder, **values).load_state(folder / "state")
    with pytest.raises(kg.Error, match="'table' has another value"):
        resumed(kg.load(project / "g.kgraph"), project / "state")


@posix_only
def test_a_link_that_leads_to_other_data_is_a_change(project):
    (link := project / "in/0.npy").rename(project / "first.npy")
    link.symlink_to(project / "first.npy")
    (runner := opened(project)).run(2)
    runner.save_state(project / "state")
    link.unlink()
    link.symlink_to(project / "fixed.npy")
    with pytest.raises(kg.Error, match=r"in/0\.npy has changed"):
        opened(project).load_state(project / "state")


def test_a_renamed_node_goes_by_its_name(tmp_path):
    graph = edits.rename_node(kg.load(GRAPH), "trail", "tail")
    (runner := kg.Runner(graph)).run(2)
    runner.save_state(tmp_path / "state")
    assert steps(resumed(kg.loads(graph.dumps()), tmp_path / "state"), 1) == steps(runner, 1)


def test_it_replaces_only_a_checkpoint(project):
    (runner := opened(project)).run(2)
    np.savez(project / "data.npz", x=[1])
    before = {file: file.read_bytes() for file in project.rglob("*") if file.is_file()}
    for name, expected in [
        *((name, "reads") for name in ("g.kgraph", "part.kgraph", "helper.py", "in/0.npy", "in/2.npy", "folder/s")),
        ("last.npy", "would both write"),
        ("data.npz", "holds a ZIP archive"),
        ("nowhere/state", "cannot write"),
    ]:
        with pytest.raises(kg.Error, match=expected):
            runner.save_state(project / name)
    assert before == {file: file.read_bytes() for file in project.rglob("*") if file.is_file()}


def test_a_damaged_or_foreign_file_is_refused_and_changes_nothing(tmp_path, monkeypatch):
    runner, path, data = resumed(kg.load(GRAPH), STATE), tmp_path / "state", STATE.read_bytes()

    def refused(expected):
        with pytest.raises(kg.Error, match=expected) as caught:
            runner.load_state(path)
        assert str(path) in str(caught.value)

    refused("No such file")
    np.savez(foreign := io.BytesIO(), x=[1])
    for other in (b"", b"hello", foreign.getvalue(), (GRAPH.parent / "format1.kgpack").read_bytes()):
        path.write_bytes(other)
        refused("not a checkpoint")
    for at in [*np.random.default_rng(0).integers(len(data), size=40), len(data) - 1]:
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            path.write_bytes(damaged)
            refused("damaged")

    manifest, arrays = checkpoint_file.read(STATE)
    for keys, others, expected in [
        ({"format": 2}, arrays, "format 2.*upgrade"),
        ({"frame": -1}, arrays, "damaged"),
        ({"feedback": None}, arrays, "damaged"),
        ({}, [array.astype(np.int8) if array.dtype.kind == "f" else array for array in arrays], "damaged"),
        ({}, arrays[:2], "damaged"),
    ]:
        checkpoint_file.write(path, checkpoint_file.Contents(manifest | keys, others))
        refused(expected)
    with monkeypatch.context() as patch:
        patch.setattr(np, "save", lambda file, array, allow_pickle: np.lib.format.write_array(file, np.array([{}])))
        checkpoint_file.write(path, checkpoint_file.Contents(manifest, arrays))
    assert zipfile.is_zipfile(path)
    refused("damaged.*pickle")
    assert runner.step()["text"] == "é0123"
