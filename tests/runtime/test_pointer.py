"""A Pointer node's recording: its text, and its replay with no editor."""

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.model.editing import edits, grouping
from kernelgraph.model.library import installed
from kernelgraph.model.pointer import PointerRecording, Pointing, Span, parse
from kernelgraph.model.wiring import Wiring
from packages import build
from support import drift, drifted, graph_of, output

STROKE = "1 0.5 0.5\n2-3 0.25 0.5 left\n5 0.75 0.25 0 0 2 0 0 -1 left right\n"
PUSHES = [1, 1, 1.25, 1.25, 1, 1.75, 1]


def stirred():
    return edits.set_keys(drift({"frames": 7}), "mouse", recording=STROKE)


def result(graph):
    return kg.Runner(graph).run()["result"][0]


def test_spans_agree_with_a_table_of_frames():
    random, buttons = np.random.default_rng(3), [frozenset(), frozenset(["left"])]
    readings = [Pointing((x, 1e-5), held, (0, x, 0), (0, 0, -1)) for x in (0.1, -2.0) for held in buttons]
    for _ in range(40):
        recording, table = PointerRecording(), {}
        for _ in range(8):
            first, reading = int(random.integers(20)), readings[random.integers(4)]
            span, before, old = Span(first, first + int(random.integers(4)), reading), dict(table), recording.text
            table |= dict.fromkeys(range(span.first, span.last + 1), reading)
            assert recording.put(span) == (table != before)
            differing = [frame for frame in sorted(table) if table[frame] != before.get(frame)]
            assert recording.first_difference(parse(old)) == next(iter(differing), None)
        assert parse(recording.text).spans == recording.spans
        assert {frame: now for a, b, now in recording.spans for frame in range(a, b + 1)} == table
        assert len(recording.spans) == sum(table.get(frame - 1) != now for frame, now in table.items())


def test_each_output_is_replayed_from_the_file():
    ports = ("position", "motion", "left", "right", "origin")
    graph = graph_of(m={"type": "pointer", "recording": STROKE}, **{port: output(f"m.{port}") for port in ports})
    assert f"recording = '''\n{STROKE}'''" in graph.dumps()
    runner = kg.Runner(kg.loads(graph.dumps().replace("\n", "\r\n")))
    frames = [[outputs[port].tolist() for port in ports] for outputs in (runner.step() for _ in range(7))]
    assert frames == [
        [[0, 0], [0, 0], False, False, [0, 0, 0]],
        [[0.5, 0.5], [0, 0], False, False, [0, 0, 0]],
        [[0.25, 0.5], [-0.25, 0], True, False, [0, 0, 0]],
        [[0.25, 0.5], [0, 0], True, False, [0, 0, 0]],
        [[0.25, 0.5], [0, 0], False, False, [0, 0, 0]],
        [[0.75, 0.25], [0, 0], True, True, [0, 0, 2]],
        [[0.75, 0.25], [0, 0], False, False, [0, 0, 2]],
    ]


def test_it_survives_renaming_copying_grouping_and_linking(tmp_path):
    graph, library = edits.rename_node(stirred(), "mouse", "hand"), installed()
    pasted = edits.paste_nodes(
        graph_of({"frames": 7}), kg.loads(edits.copy_nodes(graph, graph.nodes, library)), library
    )
    grouped = grouping.group_nodes(Wiring(graph, library), ["hand", "k"], "g")
    assert [result(pasted), result(grouped), result(edits.set_keys(grouped, "g", repeat=1))] == [drifted(PUSHES)] * 3

    graph.save(tmp_path / "part.kgraph")
    link = {"type": "group", "file": str(tmp_path / "part.kgraph")}
    linked = graph_of({"frames": 7}, g=link, result=output("g.result"))
    assert result(linked) == drifted(PUSHES)
    own = edits.set_keys(linked, "g", recording="6 0.5 0.5 left")
    assert [result(own), result(grouping.ungroup(Wiring(own, library), "g"))] == [drifted([1] * 6 + [1.5])] * 2


def test_gradients_and_fits_replay_it():
    square = {"type": "math.multiply", "links": {"a": "k.y", "b": "k.y"}}
    runner = kg.Runner(edits.add_nodes(stirred(), {"square": square, "loss": output("square.result")}))
    weights = np.arange(1, 8) * 0.99 ** np.arange(6, -1, -1)
    gain = 1.0
    assert runner.gradients("loss", ["gain"])["gain"] == pytest.approx(2 * (weights @ PUSHES) * weights.sum(), 1e-4)
    fit = runner.fit("loss", ["gain"], optimizer="sgd", lr=1e-4)
    for _ in range(3):  # all but the first are replayed from a journal
        total = weights @ (np.array(PUSHES) - 1 + gain)
        assert fit.step() == pytest.approx(total**2, 1e-4)
        gain -= 1e-4 * 2 * total * weights.sum()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("9 0.5", "2 numbers"),
        ("9 0.5 0.5 lfet", "'lfet' is neither"),
        ("9 nan 0.5", "float can hold"),
        ("9 1e39 0.5", "float can hold"),
        ("9-7 0.5 0.5", "backwards"),
        ("5 0.5 0.5", "in order"),
        ("<<<<<<< HEAD", "not a frame"),
        ("-1 0.5 0.5", "not a frame"),
    ],
)
def test_a_damaged_line_is_named_and_the_graph_still_opens(line, words):
    graph = kg.loads(text := edits.set_keys(drift(), "mouse", recording=STROKE + line).dumps())
    with pytest.raises(kg.Error, match=f"node 'mouse', recording line 4: .*{words}") as caught:
        kg.Runner(graph).run()
    assert caught.value.exit_status == 2 and graph.dumps() == text


def test_a_package_replays_it(tmp_path):
    graph = edits.add_nodes(stirred(), {"motion": output("mouse.motion"), "right": output("mouse.right")})
    package, runner = kg.load_package(build(tmp_path / "a.kgpack", graph)), kg.Runner(graph)
    for _ in range(7):
        np.testing.assert_equal(package.step(), dict(runner.step()))
    assert package.run()["result"][0] == drifted(PUSHES)
