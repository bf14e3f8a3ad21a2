"""Loops, state, conversions and structures in an exported script, against the graph itself."""

import os

import numpy as np
import pytest

from generators import graphs
from kernelgraph.model.types import ELEMENTS
from scripts import export, exported_and_compared, frames_of
from support import drift, graph_of, kernel, output, random, typed

SEEDS = range(*map(int, os.environ.get("KERNELGRAPH_TEST_SEEDS", "0:0").split(":")))  # none by default, for speed
STEP = "i = wp.tid()\noutputs.y[i] = 0.5 * inputs.x[i] + inputs.z[i] + 1.0"


def step(x, z):
    return kernel(STEP, inputs={"x": "float[]", "z": "float[]"}, links={"x": x, "z": z})


def feedback(initial, following):
    return {"type": "feedback", "links": {"initial": initial, "next": following}}


def group(nodes, results, links, **keys):
    """`results` are the links of its outputs. It has an array input for each of `links`."""
    inputs = {name: typed("float[]") for name in links}
    outputs = {f"new_{name}": output(link) | {"name": name} for name, link in results.items()}
    return {"type": "group", "nodes": inputs | nodes | outputs, "links": links} | keys


def with_results(links, **nodes):
    return graph_of(**nodes, **{f"result{k}": output(link) for k, link in enumerate(links.split())})


def test_buffers_change_places_however_the_state_is_handed_on(tmp_path):
    ab = {"a": "start.value", "b": "k.y"}
    graph = with_results(
        "old.value older.value twin.value left.value right.value outer.value late.y chain.a chain.b swap.a nest.a k.y",
        start=typed("float[]", [1.0, 2.0, 3.0]),
        k=step("old.value", "older.value"),
        old=feedback("start.value", "k.y"),
        older=feedback("start.value", "old.value"),
        twin=feedback("start.value", "k.y"),
        left=feedback("start.value", "right.value"),
        right=feedback("k.y", "left.value"),
        outer=feedback("k.y", "start.value"),
        chain=group({"k": step("a.value", "b.value")}, {"a": "k.y", "b": "a.value"}, ab, repeat=3),
        swap=group({}, {"a": "b.value", "b": "a.value"}, ab, repeat=3),
        nest=group(
            {"inner": group({"k": step("a.value", "a.value")}, {"a": "k.y"}, {"a": "a.value"}, repeat=2)},
            {"a": "inner.a"},
            {"a": "kept.value"},
            repeat=3,
        ),
        kept=feedback("start.value", "nest.a"),
        late=step("chain.b", "swap.b"),
    )
    exported_and_compared(graph, tmp_path, changes={"start": [4.0, 5.0, 7.0]}, frames=4)


def test_iterations_are_a_loop_that_swaps_two_buffers(tmp_path):
    body = "i = wp.tid()\noutputs.u[i] = inputs.u[i - 1] + float(inputs.turn)"
    ports = {"inputs": {"u": "float[]", "turn": "int"}, "outputs": {"u": "float[]"}, "links": {"u": "state.value"}}
    graph = with_results(
        "roll.u",
        start=typed("float[]", [1.0, 2.0, 3.0]),
        state=feedback("start.value", "roll.u"),
        roll=kernel(body, iterations=1000, iteration_input="turn", **ports),
    )
    expected = """
    for frame in itertools.count():
        for step in range(1000):  # roll
            wp.launch(roll, dim=u.shape, inputs=[u, step], outputs=[roll_u])
            u, roll_u = roll_u, u
        yield {"result0": u}
"""
    assert expected in exported_and_compared(graph, tmp_path, frames=2)


def test_a_loop_ends_when_its_test_says_so(tmp_path):
    nodes = {
        "x": typed("float"),
        "twice": {"type": "math.multiply", "links": {"a": "x.value"}, "values": {"b": 2.0}},
        "enough": {"type": "math.greater", "links": {"a": "twice.result"}, "values": {"b": 1000.0}},
        "next": output("twice.result") | {"name": "x"},
        "done": output("enough.result"),
    }
    loop = {"type": "group", "nodes": nodes, "until": "done", "values": {"x": 1.0}}
    graph = with_results("free.x short.x long.x", free=loop, short=loop | {"repeat": 4}, long=loop | {"repeat": 50})
    exported_and_compared(graph, tmp_path, changes={"free.x": 3.0})
    with pytest.raises(SystemExit, match="node 'free': 'done' is still false"):
        frames_of(tmp_path / "sim.py", 1, {"free.x": 0.0})


def test_the_clock_and_a_recorded_pointer_are_replayed(tmp_path):
    graph = drift()
    nodes = dict(graph.nodes) | {
        "mouse": {"type": "pointer", "recording": "1 0.25 0.5\n2-3 0.5 0.5 left\n5 0.1 0 left"}
    }
    graph = graph_of(**nodes, motion=output("mouse.motion"), time=output("clock.time"), frame=output("clock.frame"))
    exported_and_compared(graph, tmp_path, changes={"gain": 0.1}, frames=8)


def test_state_may_change_its_shape_at_first(tmp_path):
    fill = kernel("outputs.y[wp.tid()] = inputs.x[0] + 1.0", dim=[5], links={"x": "state.value"})
    graph = with_results("state.value", start=typed("float[]", [1.0]), state=feedback("start.value", "k.y"), k=fill)
    exported_and_compared(graph, tmp_path, frames=4)


def test_state_that_starts_from_a_result_of_frame_0_needs_no_second_loop(tmp_path):
    graph = with_results(
        "second.y late.value",
        start=typed("float[]", [1.0, 2.0]),
        state=feedback("start.value", "second.y"),
        first=step("state.value", "start.value"),
        late=feedback("first.y", "second.y"),
        second=step("first.y", "late.value"),
    )
    assert exported_and_compared(graph, tmp_path, frames=3).count("for frame in") == 1


def test_single_values_of_every_kind_reach_kernels_and_results(tmp_path):
    kinds = ["bool", "uint8", "int64", "float16", "double", "vec2h", "vec3d", "vec4i", "quat", "transform", "mat22"]
    values = {k: (3 * random(*ELEMENTS[k].shape, 1)[..., 0]).astype(ELEMENTS[k].dtype) for k in kinds}
    nodes = {f"in_{kind}": typed(kind) for kind in kinds}
    inputs = {f"{kind}_": kind for kind in kinds}
    outputs = {f"{kind}_": f"{kind}[]" for kind in kinds}
    filled = {f"{kind}_filled": {"type": f"{kind}[]", "fill": values[kind].tolist()} for kind in kinds}
    body = "\n".join(f"outputs.{name}[0] = inputs.{name}" for name in inputs)
    for name, source in {"a": "in_{}.value", "b": "a.{}_"}.items():
        links = {f"{kind}_": source.format(kind) for kind in kinds}
        nodes[name] = kernel(body, dim=[1], inputs=inputs, outputs=outputs | filled, links=links)
    graph = graph_of(**nodes)
    exported_and_compared(graph, tmp_path, {f"in_{kind}": value for kind, value in values.items()})


def test_a_mesh_that_faces_inwards_still_has_an_inside(tmp_path):
    body = "i = wp.tid()\noutputs.y[i] = wp.mesh_query_point(inputs.mesh, wp.vec3(inputs.x[i]), 10.0).sign"
    points = np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])
    triangles = np.int32([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])
    node = kernel(
        body, inputs={"x": "float[]", "mesh": "mesh"}, values={"x": [0.1, 2.0]}, links={"mesh": "shape.value"}
    )
    graph = graph_of(shape=typed("bundle"), k=node)
    text = export(graph, tmp_path / "sim.py", {"shape": {"points": points, "triangles": triangles}})
    for faces in (triangles, triangles[:, ::-1], [triangles[0, ::-1], *triangles[1:]]):
        (results,) = frames_of(tmp_path / "sim.py", 1, {"shape": {"points": points, "triangles": faces}})
        assert results["/k.y"].tolist() == [-1, 1]
    assert "scipy" not in text


def test_every_structure_is_built_and_an_optional_one_is_empty(tmp_path):
    body = """
    p = wp.vec3(0.5)
    outputs.y[0] = wp.where(wp.mesh_query_point_no_sign(inputs.mesh, p, 9.0).result, 1.0, 0.0)
    for j in wp.hash_grid_query(inputs.hashgrid, p, 0.5):
        outputs.y[1] += float(j + 1)
    outputs.y[2] = wp.volume_sample_f(inputs.volume, p, wp.Volume.LINEAR)
    query, box = wp.bvh_query_aabb(inputs.bvh, p, p), int(0)
    while wp.bvh_query_next(query, box):
        outputs.y[3] += float(box + 1)
    outputs.y[4] = wp.texture_sample(inputs.texture, wp.vec2(0.4), dtype=float)
    """
    points = random(9, 3).tolist()
    sources = {
        "mesh": ("geometry.box", "geometry", {}),
        "hashgrid": ("spatial.hash_grid", "grid", {"points": points, "cell_size": 0.3}),
        "volume": ("spatial.volume", "volume", {"field": random(2, 2, 2).tolist()}),
        "bvh": ("spatial.bvh", "bvh", {"lowers": points, "uppers": [[1.0] * 3] * 9}),
        "texture": ("spatial.texture", "texture", {"values": random(2, 3).tolist()}),
    }
    inputs = {kind: {"type": kind, "optional": True} for kind in sources}
    node = kernel(body, dim=[1], inputs=inputs, outputs={"y": {"type": "float[]", "shape": [5]}})
    nodes = {kind: {"type": id, "values": values} for kind, (id, _, values) in sources.items()}
    links = {kind: f"{kind}.{port}" for kind, (_, port, _) in sources.items()}
    exported_and_compared(graph_of(**nodes, full=node | {"links": links}, empty=node), tmp_path)
    results = frames_of(tmp_path / "sim.py", 1)[0]
    assert results["/full.y"].all() and not results["/empty.y"].any()


def test_a_tile_kernel_is_launched_as_one(tmp_path):
    body = "i = wp.tid()\nwp.tile_store(outputs.y, wp.tile_sum(wp.tile_load(inputs.x[i], inputs.n)), i)"
    inputs = {"x": "float[,]", "n": {"type": "int", "static": True}}
    node = kernel(body, dim=["x.shape[0]"], block_dim=32, inputs=inputs, values={"n": 8})
    assert "N = wp.constant(8)" in exported_and_compared(graph_of(k=node), tmp_path, {"k.x": random(3, 8)})


@pytest.mark.parametrize("seed", SEEDS)
def test_a_generated_graph(seed, tmp_path):
    graph, rank = graphs.many_nodes(seed)
    shape = (5, 4, 3)[:rank]
    x, v = random(*shape), random(*shape, 3)
    samples = {
        "x": x,
        "n": np.int32(x * 9),
        "v": v,
        "geo": {"a": x, "untouched": np.int32([1, 2, 3])},
        "other": 1 - x,
        "weights": random(5),
    }
    samples |= {"gain": 0.7, "count": 2, "reach": 0}
    exported_and_compared(graph, tmp_path, samples, {"gain": 0.3, "x": -x}, frames=3)
