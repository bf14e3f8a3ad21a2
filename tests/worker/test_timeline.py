"""The editor's evaluation through time, without a window."""

import os
from dataclasses import replace

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.model import examples
from kernelgraph.model.editing import edits
from kernelgraph.model.pointer import Pointing
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from kernelgraph.worker.playback import live
from kernelgraph.worker.playback.live import Live
from kernelgraph.worker.protocol.messages import Evaluate, Job
from kernelgraph.worker.protocol.views import View
from support import DRIFT, code, drift, drifted, graph_of, output, per_frame


class Player:
    def __init__(self, graph, node="k"):
        self.live, self.node = Live(Job(graph), Evaluator(graph, Options("cpu"), 2**30)), node
        self.edit(lambda graph: graph)

    def ask(self, job=None, **request):
        self.answer = self.live.evaluate(Evaluate(job, ((View(self.node), ""),), **request))
        return self.answer.position

    def edit(self, change, *arguments, **keys):
        return self.ask(Job(change(self.live.evaluator.plan.graph, *arguments, **keys)))

    def go(self, frame, **request):
        while (position := self.ask(frame=frame, **request)).frame != frame:
            assert not self.answer.is_stuck
        return position

    @property
    def value(self):
        return next(iter(self.live.evaluator.results[self.node].values.values())).array

    @property
    def recording(self):
        (recording,) = self.live.evaluator.pointer.values()
        return recording

    def value_on(self, frame, **request):
        self.go(frame, **request)
        return self.value[0]


def test_scrubbing_gives_what_playing_gave_and_stays_within_the_budget():
    player = Player(edits.set_value(drift(), "start", "value", [0] * 50_000))
    player.live.timeline.checkpoints.budget = budget = 5 * 2**20
    for frame in range(1, 101):
        position = player.go(frame, is_playing=True)
        assert 0 < position.checkpoint_bytes <= budget
    held = player.live.timeline.checkpoints.frames
    assert 5 <= len(held) <= 11 and np.diff([0, *held, 100]).max() <= 16
    for frame in np.random.default_rng(1).integers(0, 101, 30).tolist():
        before = player.answer.launches
        assert player.value_on(frame) == drifted([1] * (frame + 1))
        assert player.answer.launches - before <= 2 * 16
    assert player.value_on(130) == drifted([1] * 131) and player.answer.position.diverged is None


@pytest.mark.parametrize("size", [50, 1], ids=["a curve", "a history"])
def test_frames_that_nobody_sees_only_simulate(size, monkeypatch):
    monkeypatch.setattr(live, "_TURN_SECONDS", 1000)
    shown = per_frame("float[]", "inputs.x * 2", x="k.y")
    graph = edits.set_value(drift(), "start", "value", [0] * size)
    player = Player(edits.add_node(graph, "shown", shown), "shown")
    before = player.live.evaluator.stats.evaluated
    assert player.value_on(30, is_playing=True) / 2 == drifted([1] * 31)
    assert player.live.evaluator.stats.evaluated - before == 30 + (30 if size == 1 else 1)


def test_only_an_edit_that_bears_on_the_simulation_makes_it_diverge(tmp_path):
    shade = {"type": "math.multiply", "links": {"a": "k.y"}, "values": {"b": 2.0}}
    player = Player(edits.add_node(drift(), "shade", shade))
    assert player.edit(edits.set_value, "gain", "value", 2.0).diverged is None
    kept = [player.go(frame) for frame in range(1, 11)][-1]
    assert player.edit(edits.set_value, "shade", "b", 3.0) == kept
    assert player.edit(edits.set_keys, "k", position=[5, 5]) == kept
    assert player.edit(edits.rename_node, "gain", "speed") == kept
    assert player.edit(edits.set_settings, frames=50) == kept

    position = player.edit(edits.set_value, "speed", "value", 5.0)
    assert (position.frame, position.diverged, position.checkpoints) == (10, 10, range(10, 11))
    for frame in (20, 13, 10):
        assert player.value_on(frame) == drifted([2] * 10 + [5] * (frame - 9))
        assert player.answer.position.diverged == 10
    # An earlier frame can only be reached from frame 0, and so is what the graph gives.
    assert player.value_on(9) == drifted([5] * 10) and player.answer.position.diverged is None
    assert player.value_on(13) == drifted([5] * 14)

    player.edit(edits.set_keys, "k", code=code("oops"))
    assert player.ask(frame=30).frame == 13 and player.answer.is_stuck
    assert player.edit(edits.set_keys, "k", code=code(DRIFT)).diverged == 13
    assert player.value_on(15) == drifted([5] * 16)
    assert player.ask(reset=True).diverged is None and player.value[0] == 5

    np.save(file := tmp_path / "start.npy", np.zeros(2, np.float32))
    player.edit(edits.add_node, "reader", {"type": "file.read_array", "values": {"path": str(file)}})
    player.edit(edits.set_keys, "start", links={"value": "reader.array"})
    player.go(4)
    np.save(file, np.ones(2, np.float32))
    os.utime(file, (0, 0))
    assert player.ask().diverged == 4 and player.value_on(3) == drifted([5] * 4, start=1)


@pytest.mark.parametrize(
    ("first", "longer", "other"),
    [
        ([0.0], [0.0, 0.0], [[0.0, 0.0, 0.0]]),
        ({"points": [[0.0, 0.0, 0.0]]}, {"points": [[0.0, 0.0, 0.0]] * 2}, {"points": [[0.0] * 3], "age": [0.0]}),
    ],
)
def test_a_state_of_another_type_starts_again(first, longer, other):
    start = {"type": "input", "data": "bundle" if isinstance(first, dict) else "any", "values": {"value": first}}
    player = Player(graph_of(start=start, k={"type": "feedback", "links": {"initial": "start.value"}}))
    player.go(5)
    assert player.edit(edits.set_value, "start", "value", longer).frame == 5
    assert player.edit(edits.set_keys, "start", values=None).frame == 5  # a passing fault loses nothing
    assert player.edit(edits.set_value, "start", "value", other).frame == 0 and player.answer.is_retyped


def test_the_pointer_is_recorded_and_can_be_recorded_over():
    player, press = Player(drift()), Pointing((0.25, 0.5), frozenset(["left"]))
    assert player.value_on(3, is_playing=True) == drifted([1] * 4)
    player.go(5, is_playing=True, pointer=press)
    player.go(7, is_playing=True, pointer=replace(press, buttons=frozenset()))
    pushes = [1] * 4 + [1.25] * 2 + [1] * 4
    for frame in (9, 4, 0, 9):
        assert player.value_on(frame) == drifted(pushes[: frame + 1])
    player.go(4)
    player.go(5, is_playing=True, pointer=replace(press, position=(0.75, 0.25)))
    assert player.recording.outputs(5)["motion"] == (0.5, -0.25)
    pushes[5] = 1.75
    assert player.value_on(9) == drifted(pushes) and player.answer.position.diverged is None
    assert player.live.timeline.take.text == "4 0.25 0.5 left\n5 0.75 0.25 left\n6-7 0.25 0.5\n"
    player.ask(Job(drift()), reset=True)
    assert player.value_on(9) == drifted([1] * 10)


def test_a_resting_mouse_leaves_strokes_alone_and_another_recording_rewinds():
    graph = edits.set_keys(drift(), "mouse", recording="0-5 0.1 0.1\n6-7 0.25 0.5 left\n")
    player, resting = Player(graph), Pointing((0.9, 0.9))
    player.go(2, is_playing=True, pointer=resting)
    player.go(3, is_playing=True, pointer=Pointing((0.5, 0.5), frozenset(["left"])))
    assert player.answer.recorded.text == "3 0.5 0.5 left jump\n"  # with no motion from the older stroke's place
    assert "motion" not in player.recording.outputs(3)
    pushes = [1, 1, 1, 1.5, 1, 1, 1.25, 1.25, 1, 1]
    assert player.value_on(9, is_playing=True, pointer=resting) == drifted(pushes)
    take, launches = player.live.timeline.take, player.answer.launches
    assert take.text == "3 0.5 0.5 left jump\n8 0.9 0.9 jump\n9 0.9 0.9\n"

    kept = edits.set_keys(graph, "mouse", recording=player.recording.text)
    assert player.ask(Job(kept)).frame == 9 and player.answer.launches - launches <= 1  # nothing is simulated again
    assert player.edit(edits.set_keys, "mouse", recording=None).diverged is None and player.value_on(9) == drifted(
        [1] * 10
    )
    assert player.ask(Job(graph), take=take).diverged is None and player.value_on(9) == drifted(pushes)


def test_with_no_simulation_any_frame_is_one_step_away_and_little_is_sent():
    player = Player(kg.loads(graph_of(clock={"type": "time"}, k=output("clock.frame")).dumps()))
    assert set(player.answer.statuses) == {"clock", "k"}
    assert player.ask(frame=10**9).frame == player.value == 10**9 and not player.answer.statuses
    for frame in (7, 3):
        (history,) = player.live.evaluate(Evaluate(None, ((View("k", kind="history"), ""),), frame)).previews
    assert history.x.tolist() == history.data.ravel().tolist() == [0, 3, 7, 10**9]
    assert player.edit(edits.remove_nodes, ["clock"]).diverged is None and player.answer.statuses["clock"] is None


def test_a_pointer_with_no_recording_is_neutral():
    ports = ("position", "motion", "left", "middle", "right", "origin", "direction")
    graph = graph_of(mouse={"type": "pointer"}, **{port: output(f"mouse.{port}") for port in ports})
    results = kg.Runner(graph).run(frames=2)
    assert [results[port].tolist() for port in ports] == [[0, 0], [0, 0], False, False, False, [0, 0, 0], [0, 0, 0]]


@pytest.mark.slow
def test_the_smoke_goes_where_it_is_stirred():
    graph = edits.set_keys(kg.load(examples.paths()["smoke"]), "start", values={"size": 100})
    player = Player(graph, "project")
    for frame in range(1, 9):
        player.go(frame, is_playing=True, pointer=Pointing((0.2 + 0.03 * frame, 0.3), frozenset(["left"])))
    across, down = player.value[28:33, 42:47].mean(axis=(0, 1))
    assert 1 < across < 3.5 and abs(down) < 0.5  # the mouse went 3 cells a frame
    player.ask(Job(graph), reset=True)
    player.go(8)
    assert abs(player.value[28:33, 42:47]).max() < 1
