"""After a layout no wire runs under a node. The curves are sampled here, apart from the router's own test."""

import random

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.model import examples
from kernelgraph.model.editing import edits
from kernelgraph.model.layout import arranging, faces, routing
from kernelgraph.model.layout.boxes import Box
from kernelgraph.model.library import installed
from kernelgraph.model.wiring import Wiring
from support import graph_of

T = np.linspace(0, 1, 60)[:, None]


def points_on(curve):
    pieces = (np.array(curve[k : k + 4]) for k in range(0, len(curve) - 1, 3))
    return np.concatenate(
        [(1 - T) ** 3 * a + 3 * T * (1 - T) * ((1 - T) * b + T * c) + T**3 * d for a, b, c, d in pieces]
    )


def hidden_wires(wiring, is_routed=True):
    wiring = wiring.rewired(arranging.arrange(wiring, arranging.boxes(wiring), wiring.specs), wiring.library)
    boxes, shown, hidden = arranging.boxes(wiring), faces.faces(wiring), []
    route = routing.Router(arranging.solid(wiring.graph, boxes)).route if is_routed else routing.direct
    corners = np.array([(b.x + 1, b.y, b.right - 1, b.bottom) for b in arranging.solid(wiring.graph, boxes)])[:, None]
    for (name, port), (source, output) in faces.wires(wiring).items():
        start = boxes[source].right, boxes[source].y + shown[source].level("out", output)
        end = boxes[name].x, boxes[name].y + shown[name].level("in", port)
        points = points_on(curve := route(start, end, min(boxes[source].y, boxes[name].y)))
        assert (curve[0], curve[-1]) == (start, end)
        if ((points > corners[..., :2]) & (points < corners[..., 2:])).all(-1).any():
            hidden.append((name, port))
    return hidden


@pytest.mark.parametrize("seed", range(6))
def test_random_graphs_with_feedback_reroutes_notes_and_backdrops(seed):
    chance, nodes, outputs = random.Random(seed), {"note": {"type": "note"}, "n": {"type": "time"}}, ["n.time", "n.dt"]
    for k in range(30):
        kind, ports, output = chance.choice(
            [("math.add", "ab", "result")] * 4 + [("reroute", ["value"], "value"), ("feedback", ["initial"], "value")]
        )
        nodes[name := "n" * chance.randrange(1, 25) + str(k)] = {"type": kind}
        nodes[name]["links"] = {port: chance.choice(outputs) for port in ports}
        outputs.append(f"{name}.{output}")
    for node in (node for node in nodes.values() if node["type"] == "feedback"):
        node["links"]["next"] = chance.choice(outputs)
    nodes |= {f"b{k}": {"type": "backdrop", "size": [600 - 200 * k] * 2} for k in range(seed % 3)}
    spots = {name: (chance.randrange(1200), chance.randrange(1200)) for name in nodes}
    wiring = Wiring(edits.move_nodes(graph_of(**nodes), spots), installed())
    assert hidden_wires(wiring, is_routed=False) and not hidden_wires(wiring)


def test_the_examples_and_their_groups():
    wirings = [Wiring(kg.load(path), installed()) for path in examples.paths().values()]
    for wiring in wirings:
        wirings += [inner for name, inner in wiring.inner.items() if wiring.graph.nodes[name].is_embedded_group]
        assert not hidden_wires(wiring), wiring.graph


def test_a_clear_wire_stays_a_plain_curve_and_two_outputs_get_a_lane_each():
    router = routing.Router([Box(0, 0, 100, 100), Box(150, 0, 100, 100), Box(300, 0, 100, 100)])
    assert router.route((100, 30), (150, 60), 0) == routing.direct((100, 30), (150, 60), 0)
    tops = [points_on(router.route((100, y), (300, to), 0))[:, 1].min() for y, to in ((20, 20), (40, 30), (20, 40))]
    assert tops[0] == pytest.approx(tops[2]) and abs(tops[1] - tops[0]) > 4
