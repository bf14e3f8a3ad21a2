"""Gradients of graphs whose shapes, files or meshes change between frames or between passes."""

import numpy as np
import pytest

import kernelgraph as kg
from support import graph_of, kernel, output, typed


def library(kind, values=None, **links):
    return {"type": kind, "links": links, "values": values or {}}


def adding(term, **nodes):
    """The nodes of a group that adds a term to `x` on each of 5 repeats."""
    nodes |= {"x": typed("any"), "add": library("math.add", a="x.value", b=term)}
    return {"type": "group", "repeat": 5, "nodes": nodes | {"next": output("add.result") | {"name": "x"}}}


def summed_over_frames(term, **nodes):
    return graph_of(
        **nodes,
        zero=typed("float", 0.0),
        state=library("feedback", initial="zero.value", next="total.result"),
        sum=library("array.sum", x=term),
        total=library("math.add", a="state.value", b="sum.result"),
        y=output("total.result"),
    )


def test_frames_of_other_shapes_share_the_set_up_and_add_nothing_to_it():
    graph = summed_over_frames(
        "rest.result",
        p=typed("float[]", [1.0] * 8),
        g=adding("loop.index", loop={"type": "loop"}) | {"links": {"x": "p.value"}},
        clock={"type": "time"},
        rest=library("array.slice", x="g.x", start="clock.frame"),
    )
    runner, totals = kg.Runner(graph, "cpu"), []
    for number in range(4):
        runner.set("p", np.full(8, number, np.float32))
        assert runner.gradients("y", ["p"], 6)["p"].tolist() == [1, 2, 3, 4, 5, 6, 6, 6]
        totals.append(runner.stats.launches)
    assert len(set(np.diff(totals))) == 1
    assert totals[0] < 6 * 2 * 5  # the group's repeats ran once each way, and not on each frame


def test_a_repeated_group_reads_each_frames_file(tmp_path):
    for frame in range(3):
        np.save(tmp_path / f"{frame}.npy", np.full(1, 10**frame, np.float32))
    read = library("file.read_array", {"path": str(tmp_path / "{frame}.npy")})
    graph = summed_over_frames(
        "scaled.result",
        p=typed("float", 2.0),
        g=adding("read.array", read=read) | {"values": {"x": [0.0]}},
        scaled=library("math.multiply", a="g.x", b="p.value"),
    )
    loss, gradients = kg.Runner(graph, "cpu").value_and_gradients("y", ["p"], 3)
    assert (loss, gradients["p"]) == (2 * 555, 555)


def test_a_mesh_that_is_set_again_keeps_its_id_and_gives_a_new_loss():
    height = """
        hit = wp.mesh_query_point_no_sign(inputs.mesh, wp.vec3(0.2, 0.2, 9.0), 100.0)
        outputs.y[wp.tid()] = inputs.x[0] * wp.mesh_eval_position(inputs.mesh, hit.face, hit.u, hit.v)[2]
    """
    graph = graph_of(
        p=typed("float[]", [0.5]),
        mesh=typed("bundle"),
        state=library("feedback", initial="p.value", next="p.value"),
        k=kernel(height, inputs={"x": "float[]", "mesh": "mesh"}, links={"x": "state.value", "mesh": "mesh.value"}),
        y=output("k.y"),
    )
    runner = kg.Runner(graph, "cpu")
    for z in (1.0, 2.0):
        runner.set("mesh", {"points": [[0, 0, z], [1, 0, z], [0, 1, z]], "triangles": [[0, 1, 2]]})
        assert runner.value_and_gradients("y", ["p"], 2)[0] == pytest.approx(0.5 * z)
