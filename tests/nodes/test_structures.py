"""Periodic hash grids, BVHs and textures, in plain kernels and as their numbers change."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy.spatial import cKDTree

import kernelgraph as kg
from kernelgraph.runtime.checking import compile_ahead
from packages import build
from pretend_gpu import gpus
from support import failure, graph_of, kernel, output, random, run, typed

PERIODIC = kernel(
    """
    i = wp.tid()
    for j in wp.hash_grid_query(inputs.grid, inputs.x[i], 0.125):
        offset = inputs.x[j] - inputs.x[i]
        outputs.y[i] += int(wp.length(offset - wp.vec3(wp.round(offset[0]), wp.round(offset[1]), 0.0)) < 0.125)
    """,
    inputs={"x": "vec3[]", "grid": "hashgrid"},
    outputs={"y": "int[]"},
)
PLAIN = """
@wp.func
def at_texel(line: wp.Texture1D, i: int):
    return wp.texture_sample(line, (float(i) + 0.5) / float(line.width), dtype=float)

@wp.kernel
def look(boxes: wp.uint64, line: wp.Texture1D, cube: wp.Texture3D, x: wp.array[wp.vec3], y: wp.array[wp.vec2]):
    i = wp.tid()
    query, j, total = wp.bvh_query_aabb(boxes, x[i], x[i]), int(0), float(0.0)
    while wp.bvh_query_next(query, j):
        total += at_texel(line, j)
    y[i] = wp.vec2(total, wp.texture_sample(cube, x[i] * 4.0, dtype=float))
"""


def looking():
    """At each point, the total weight of the boxes that hold it, and the nearest texel of a cube."""
    links = {"boxes": "boxes.bvh", "line": "line.texture", "cube": "cube.texture", "x": "x.value"}
    return graph_of(
        x=typed("vec3[]"),
        lowers=typed("vec3[]"),
        weights=typed("float[]"),
        texels=typed("float[,,]"),
        uppers={"type": "math.add", "links": {"a": "lowers.value"}, "values": {"b": 0.5}},
        boxes={"type": "spatial.bvh", "links": {"lowers": "lowers.value", "uppers": "uppers.result"}},
        line={"type": "spatial.texture", "links": {"values": "weights.value"}},
        cube={
            "type": "spatial.texture",
            "links": {"values": "texels.value"},
            "values": {"filter": "closest", "normalized": False},
        },
        k={"type": "kernel", "code": PLAIN, "dim": "x", "links": links},
        y=output("k.y"),
    )


def samples(seed, boxes=8):
    shapes = {"x": (50, 3), "lowers": (boxes, 3), "weights": (boxes,), "texels": (4, 4, 4)}
    stream = np.random.default_rng(seed)
    return {name: stream.random(shape, np.float32) for name, shape in shapes.items()}


def check(runner, values):
    for name, value in values.items():
        runner.set(name, value)
    x, lowers, weights, texels = values.values()
    is_inside = ((lowers <= x[:, None]) & (x[:, None] <= lowers + 0.5)).all(axis=2)
    expected = np.stack([is_inside @ weights, texels[tuple((4 * x).astype(int).T[::-1])]], 1)
    assert_allclose(runner.step()["y"], expected, atol=1e-5)


def test_a_grid_as_large_as_a_periodic_domain_finds_neighbours_across_its_sides():
    x = random(200, 3) * np.float32([1, 1, 0])
    grid = run({"type": "spatial.hash_grid"}, {"points": x, "cell_size": 0.125, "dimensions": [8, 8, 1]})["grid"]
    found = run(PERIODIC, {"x": x, "grid": grid})["y"]
    assert_equal(found, cKDTree(x, boxsize=1).query_ball_point(x, 0.125, return_length=True))


@pytest.mark.parametrize("optimize", [True, False])
def test_they_follow_their_inputs(optimize):
    runner = kg.Runner(looking(), "cpu", optimize=optimize)
    for seed, boxes in enumerate([8, 8, 8, 4, 0, 1]):
        check(runner, samples(seed, boxes))


def test_on_a_stand_in_gpu():
    with gpus(1) as (gpu,):
        runner = kg.Runner(looking(), gpu.alias)
        for seed in range(4):
            check(runner, samples(seed))


def test_in_a_package(tmp_path):
    package = kg.load_package(build(tmp_path / "a.kgpack", looking(), samples(0)))
    for seed in (1, 2):
        check(package, samples(seed))


def test_check_does_not_guess_the_rank_of_a_texture(caplog):
    evaluator = kg.Runner(looking(), "cpu")._evaluator
    compile_ahead(evaluator, evaluator.plan.steps["k"], for_cuda=False)
    assert "input 'line' is known only when the graph runs" in caplog.text


def test_with_no_link_they_are_empty():
    body = """
        outputs.y[0] = wp.texture_sample(inputs.image, wp.vec2(0.5), dtype=float)
        query, j = wp.bvh_query_aabb(inputs.boxes, wp.vec3(-9.0), wp.vec3(9.0)), int(0)
        while wp.bvh_query_next(query, j):
            outputs.y[0] += 1.0
    """
    inputs = {"image": {"type": "texture", "optional": True}, "boxes": {"type": "bvh", "optional": True}}
    assert run(kernel(body, inputs=inputs, dim=[1]))["y"].tolist() == [0]


def test_a_gradient_passes_through_a_query_of_boxes():
    body = """
        i = wp.tid()
        query, j = wp.bvh_query_aabb(inputs.boxes, inputs.x[i], inputs.x[i]), int(0)
        while wp.bvh_query_next(query, j):
            wp.atomic_add(outputs.y, 0, wp.length_sq(inputs.x[i] - inputs.x[j]))
    """
    graph = graph_of(
        x=typed("vec3[]", (x := random(9, 3)).tolist()),
        uppers={"type": "math.add", "links": {"a": "x.value"}, "values": {"b": 0.5}},
        boxes={"type": "spatial.bvh", "links": {"lowers": "x.value", "uppers": "uppers.result"}},
        k=kernel(
            body,
            inputs={"x": "vec3[]", "boxes": "bvh"},
            outputs={"y": {"type": "float[]", "shape": [1]}},
            links={"x": "x.value", "boxes": "boxes.bvh"},
        ),
    )
    offsets = x[:, None] - x
    pulls = 2 * offsets * ((offsets >= 0) & (offsets <= 0.5)).all(axis=2, keepdims=True)
    assert pulls.any()
    assert_allclose(kg.Runner(graph).gradients("k.y", ["x"])["x"], pulls.sum(1) - pulls.sum(0), atol=1e-6)


def texture(rank, channels=1):
    return {"texels": random(1, 1, 2, channels), "rank": rank, "filter": 0, "address": 0, "normalized": True}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"boxes": {"lowers": np.zeros((2, 3)), "uppers": np.ones((3, 3))}}, "2 lowers, 3 uppers"),
        ({"boxes": {"lowers": np.zeros((1, 3)), "uppers": np.full((1, 3), np.nan)}}, "NaN"),
        ({"line": texture(1, channels=3)}, "1, 2, or 4"),
        ({"line": texture(2)}, "Texture2D"),
        ({"line": texture(4)}, "a rank of 1 to 3"),
    ],
)
def test_bad_input_is_refused(change, expected):
    values = {"x": random(2, 3), "boxes": {"lowers": random(1, 3), "uppers": random(1, 3)}}
    values |= {"line": texture(1), "cube": texture(3)}
    assert expected in failure({"type": "kernel", "code": PLAIN, "dim": "x"}, values | change).message
