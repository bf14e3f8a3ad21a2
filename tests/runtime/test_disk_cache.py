"""The Cache node. Its simulation notes each frame that it computes."""

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.model.editing import edits
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from kernelgraph.worker.playback.timeline import Timeline
from support import DOUBLE, graph_of, kernel, output, per_frame, typed


@pytest.fixture
def computed(capsys):
    return lambda: [int(frame) for frame in capsys.readouterr().out.split()]


@pytest.fixture
def graph(tmp_path):
    """On frame n it gives gain times the sum of the files so far, which hold 1."""
    for frame in range(6):
        np.save(tmp_path / f"{frame}.npy", 1.0)
    links = {"x": "state.value", "gain": "gain.value", "push": "push.array"}
    return graph_of(
        {"frames": 5},
        clock={"type": "time"},
        gain=typed("float", 1.0),
        start=typed("float", 0.0),
        push={"type": "file.read_array", "values": {"path": str(tmp_path / "{frame}.npy")}},
        state={"type": "feedback", "links": {"initial": "start.value", "next": "add.y"}},
        add=per_frame("float", "print(frame) or inputs.x + inputs.gain * inputs.push", **links),
        keep={"type": "file.cache", "links": {"value": "add.y"}, "values": {"path": str(tmp_path / "cache")}},
        y=output("keep.value"),
    )


def played(graph, frames=5):
    runner = kg.Runner(graph)
    return [float(runner.step()["y"]) for _ in range(frames)]


def test_frames_on_disk_are_not_computed_and_others_catch_up(graph, computed, tmp_path):
    assert played(graph) == [1, 2, 3, 4, 5] and computed() == [0, 1, 2, 3, 4]
    assert played(edits.move_nodes(graph, {"add": (9, 9)})) == [1, 2, 3, 4, 5] and computed() == []
    assert played(graph, 6)[-1] == 6 and computed() == [0, 1, 2, 3, 4, 5]
    files = sorted((tmp_path / "cache").iterdir())
    files[1].write_bytes(files[1].read_bytes()[:-99])
    files[2].write_bytes(files[0].read_bytes())
    files[3].write_bytes(files[3].read_bytes().replace(np.float32(4).tobytes(), np.float32(7).tobytes()))
    assert played(graph) == [1, 2, 3, 4, 5] and computed() == [0, 1, 2, 3]


def test_any_change_above_it_is_noticed_and_told(graph, caplog, tmp_path):
    played(graph)
    assert not caplog.text
    graph = edits.set_value(graph, "gain", "value", 2.0)
    assert played(graph)[-1] == 10
    assert caplog.messages == ["node 'keep': the cache was out of date, since 'gain' has another value"]
    graph = edits.set_keys(graph, "add", code=graph.nodes["add"].code.replace("x +", "x -"))
    assert played(graph)[-1] == -10 and "has other code" in caplog.text
    np.save(tmp_path / "1.npy", 11.0)  # which only an earlier frame read
    assert played(graph) == [-2, -24, -26, -28, -30] and "1.npy has changed" in caplog.text


def test_a_simulation_that_was_edited_on_the_way_is_not_saved(graph, tmp_path):
    runner = kg.Runner(graph)
    runner.run(2)
    runner.set("gain", 10.0)
    assert [runner.step()["y"] for _ in range(2)] == [12, 22] and len(list((tmp_path / "cache").iterdir())) == 2
    assert played(edits.set_value(graph, "gain", "value", 10.0)) == [10, 20, 30, 40, 50]


def test_the_editor_jumps_straight_to_a_frame_on_disk(graph, computed):
    def seek(frame, node="y"):
        timeline.jump_towards(frame)
        while timeline.run_to(frame, frozenset([node]), 0) and timeline.evaluator.frame < frame:
            pass
        timeline.evaluate()
        return timeline.evaluator.results[node].values

    timeline = Timeline(Evaluator(graph, Options(), 2**20))
    assert seek(4)["value"].array == 5 and computed() == [0, 1, 2, 3, 4]
    timeline = Timeline(Evaluator(graph, Options(), 2**20))
    assert seek(3)["value"].array == 4 and computed() == []
    assert timeline.evaluator.results["keep"].note == "on disk"
    assert seek(3, "add")["y"].array == 4


def test_kernels_bundles_and_gradients_go_through_it(tmp_path):
    def cache(link, name):
        return {"type": "file.cache", "links": {"value": link}, "values": {"path": str(tmp_path / name)}}

    graph = graph_of(
        x=typed("float[]", [3.0]),
        a=kernel(DOUBLE, links={"x": "x.value"}),
        keep=cache("a.y", "{frame}.npz"),
        b=kernel(DOUBLE, links={"x": "keep.value"}),
        y=output("b.y"),
        clock={"type": "time"},
        mesh=per_frame("bundle", "{'points': np.ones((2, 3), np.float32), 'id': np.arange(2) + frame}"),
        other=cache("mesh.y", "mesh"),
        shape=output("other.value"),
    )
    first, runner = kg.Runner(graph).run(2), kg.Runner(graph)
    np.testing.assert_equal(runner.run(2), first)
    assert first["y"] == 12 and runner.gradients("y", ["x"])["x"] == 4
    np.savez(tmp_path / "0.npz", mine=1)
    with pytest.raises(kg.Error, match=r"0\.npz is not a frame of a cache"):
        runner.run()
