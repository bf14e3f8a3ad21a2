"""Kernel nodes with `any` types, bundles and spatial structures."""

import numpy as np
import pytest
import trimesh
from scipy.ndimage import map_coordinates
from scipy.spatial import cKDTree

import kernelgraph as kg
from support import failure, graph_of, kernel, random, run, runner_for, typed

TWICE = kernel("i = wp.tid()\noutputs.y[i] = inputs.x[i] + inputs.x[i]", inputs={"x": "any[]"}, outputs={"y": "any[]"})
LIFT = "i = wp.tid()\noutputs.geo.points[i] = inputs.geo.points[i] + wp.vec3(0.0, inputs.geo.mass[i], 0.0)"


def test_each_combination_of_types_compiles_once(device):
    runner = runner_for(TWICE, device=device)
    for x in [random(4), np.arange(3), random(5, 3), random(2), np.arange(7), random(1, 3)]:
        runner.set("k.x", x)
        y = runner.run()["k.y"]
        assert y.dtype == x.dtype and (y == 2 * x).all()
    assert runner.stats.compiles == 3
    assert runner._evaluator.versions("k") == ("x: float[]", "x: int64[]", "x: vec3[]")


@pytest.mark.parametrize("half", ["type(x)(0.5)", "inputs.x.dtype(0.5)"])
def test_a_constant_can_take_the_generic_type(half):
    node = kernel(f"x = inputs.x[0]\noutputs.y[0] = x * {half}", inputs={"x": "any[]"}, outputs={"y": "any[]"})
    assert run(node, {"x": np.array([0.1])})["y"].tolist() == [0.05]


def geometry_kernel(body, inputs=None, outputs=None, **keys):
    ports = [{"geo": {"type": "bundle"} | ({"attributes": listed} if listed else {})} for listed in (inputs, outputs)]
    return kernel(body, inputs=ports[0], outputs=ports[1], **keys)


@pytest.mark.parametrize("listed", [None, {"points": "vec3[]"}, {"points": "vec3[]", "mass": "float[]"}])
def test_attribute_types_are_listed_or_taken_from_the_input(listed, device):
    geo = {"points": random(4, 3).astype(float), "mass": random(4), "names": np.arange(9), "odd": random(2, 5, 1, 1, 9)}
    result = run(geometry_kernel(LIFT, listed, dim="geo.points"), {"geo": geo}, device=device)["geo"]
    np.testing.assert_allclose(result.pop("points"), geo.pop("points") + np.outer(geo["mass"], [0, 1, 0]), rtol=1e-6)
    np.testing.assert_equal(result, geo)


def test_what_is_not_written_passes_through_uncopied():
    runner = kg.Runner(graph_of(g=typed("bundle"), k=geometry_kernel(LIFT, dim="geo.points", links={"geo": "g.value"})))
    runner.set("g", {"points": random(4, 3), "mass": random(4), "other": random(4)})
    runner.run()
    before, after = (next(iter(runner._evaluator.results[name].values.values())).attributes for name in "gk")
    assert [name for name in before if after[name] is before[name]] == ["mass", "other"]


def test_an_output_adds_attributes_with_their_own_shapes():
    body = "i = wp.tid()\noutputs.geo.size[i] = wp.length(inputs.geo.points[i])\nwp.atomic_add(outputs.geo.n, 0, 1)"
    node = geometry_kernel(body, {"points": "vec3[]"}, {"size": "float[]", "n": {"type": "int[]", "shape": [1]}})
    result = run(node, {"geo": {"points": [[0, 3, 4], [1, 0, 0]]}})["geo"]
    np.testing.assert_equal(result, {"points": [[0, 3, 4], [1, 0, 0]], "size": [5, 1], "n": [2]})


def test_iterations_carry_a_bundle_and_helpers_take_it():
    helper = "@wp.func\ndef up(inputs: Inputs, i: int):\n    return inputs.geo.points[i] + wp.vec3(1.0)"
    node = geometry_kernel("outputs.geo.points[wp.tid()] = up(inputs, wp.tid())", before=helper, iterations=3)
    assert run(node, {"geo": {"points": [[0, 1, 2]]}})["geo"]["points"].tolist() == [[3, 4, 5]]


def test_iterations_carry_an_attribute_that_the_output_adds():
    node = geometry_kernel("outputs.geo.age[wp.tid()] += 1", {"points": "vec3[]"}, {"age": "int[]"}, iterations=3)
    assert run(node, {"geo": {"points": [[0, 1, 2]]}})["geo"]["age"].tolist() == [3]


def test_an_optional_attribute_arrives_empty_and_is_not_added():
    listed = {"points": "vec3[]", "mass": {"type": "float[]", "optional": True}}
    body = "n = inputs.geo.mass.shape[0]\noutputs.geo.points[0] = wp.vec3(float(n))\nif n: outputs.geo.mass[0] = 1.0"
    node = geometry_kernel(body, listed)
    np.testing.assert_equal(run(node, {"geo": {"points": [[1, 1, 1]]}})["geo"], {"points": [[0, 0, 0]]})


@pytest.mark.parametrize(
    ("node", "geo", "expected"),
    [
        (geometry_kernel(LIFT, {"points": "vec3[]"}), {"point": random(2, 3)}, "no attribute 'points'; did you mean"),
        (geometry_kernel(LIFT, {"points": "vec3[]"}), {"points": random(2, 2)}, "attribute 'points': expected vec3[]"),
        (geometry_kernel(LIFT), {"points": random(2, 3)}, "mass"),
        (
            geometry_kernel(LIFT, dim="geo.points"),
            {"points": random(2, 3), "mass": random(1)},
            "outside inputs.geo.mass",
        ),
        (geometry_kernel("inputs.geo.points[0] = wp.vec3()"), {"points": random(2, 3)}, "read-only"),
        (geometry_kernel(LIFT), random(2, 3), "expected a bundle"),
    ],
)
def test_faults_name_the_attribute(node, geo, expected):
    assert expected in failure(node, {"geo": geo}).message


def query(kind, body, result="float[]"):
    ports = {"inputs": {"x": "vec3[]", "s": {"type": kind, "optional": True}}, "outputs": {"y": result}}
    return kernel(f"i = wp.tid()\np = inputs.x[i]\n{body}", **ports)


NEAREST = query(
    "mesh",
    "q = wp.mesh_query_point(inputs.s, p, 100.0)\noutputs.y[i] = -1.0\nif q.result:\n"
    "    outputs.y[i] = wp.length(wp.mesh_eval_position(inputs.s, q.face, q.u, q.v) - p)",
)
NEIGHBOURS = query(
    "hashgrid",
    "for j in wp.hash_grid_query(inputs.s, p, 0.3):\n"
    "    if wp.length(inputs.x[j] - p) < 0.3:\n        outputs.y[i] += 1",
    "int[]",
)
SAMPLE = query(
    "volume",
    "outputs.y[i] = wp.volume_sample(inputs.s, wp.volume_world_to_index(inputs.s, p), wp.Volume.LINEAR, dtype=float)",
)
BOX = trimesh.creation.box()


def test_a_mesh_is_built_once_and_refitted_when_its_points_move(device):
    runner, counts = runner_for(NEAREST, device=device), []
    sphere = trimesh.creation.icosphere(1)
    for shape, scale, extra, seed in [
        (BOX, 1, 0, 0),
        (BOX, 1, 0, 1),
        (BOX, 1, 5, 1),
        (BOX, 2, 0, 1),
        (sphere, 1, 0, 1),
    ]:
        mesh, x = shape.copy().apply_scale(scale), random(20, 3) * 3 - seed
        runner.set("k.s", {"points": mesh.vertices, "triangles": mesh.faces, "colors": [extra]})
        runner.set("k.x", x)
        expected = trimesh.proximity.closest_point_naive(mesh, x)[1]
        np.testing.assert_allclose(runner.run()["k.y"], expected, atol=1e-5)
        counts.append((runner.stats.built, runner.stats.refitted))
    assert counts == [(1, 0), (1, 0), (1, 0), (1, 1), (2, 1)]


def test_kernels_share_the_mesh_of_one_source():
    ray = query("mesh", "outputs.y[i] = wp.mesh_query_ray(inputs.s, p, wp.vec3(0.0, -1.0, 0.0), 9.0).t")
    both = {"links": {"s": "m.value"}, "values": {"x": [[0.1, 2, 0.2]]}}
    box = typed("bundle", {"points": BOX.vertices.tolist(), "triangles": BOX.faces.tolist()})
    runner = kg.Runner(graph_of(m=box, a=NEAREST | both, b=ray | both))
    np.testing.assert_allclose(list(runner.run().values()), [[1.5], [1.5]])
    assert runner.stats.built == 1


@pytest.mark.parametrize("spread", [0.1, 2, 100])
def test_a_hash_grid_finds_each_neighbour_once(spread, device):
    runner = runner_for(NEIGHBOURS, device=device)
    for count in (300, 500, 1):
        x = (random(count, 3) - 0.5) * [spread, 1, 0]
        runner.set("k.x", x)
        runner.set("k.s", {"points": x, "cell_size": 0.3})
        assert runner.run()["k.y"].tolist() == cKDTree(x).query_ball_point(x, 0.3, return_length=True).tolist()


def test_a_volume_has_its_first_value_at_its_origin(device):
    values, origin, at = random(5, 9, 11), np.array([-0.33, 0.71, 2.05]), random(30, 3) * [4, 8, 10]
    volume = {"values": values, "origin": origin, "voxel_size": 0.2, "background": 7}
    sampled = run(SAMPLE, {"s": volume, "x": np.array([*at, [-3, 0, 0], [6, 1, 1]]) * 0.2 + origin}, device=device)["y"]
    np.testing.assert_allclose(sampled, [*map_coordinates(values, at.T, order=1), 7, 7], atol=1e-4)


@pytest.mark.parametrize(("node", "expected"), [(NEAREST, -1), (NEIGHBOURS, 0), (SAMPLE, 0)])
def test_an_optional_structure_holds_nothing(node, expected, device):
    assert run(node, {"x": [[0, 0, 0]]}, device=device)["y"].tolist() == [expected]


@pytest.mark.parametrize(
    ("node", "source", "expected"),
    [
        (NEAREST, {"points": random(3, 3), "triangles": [[0, 1, 3]]}, "uses point 3, but the mesh has 3"),
        (NEAREST, {"points": random(3, 3) * np.nan, "triangles": [[0, 1, 2]]}, "NaN"),
        (NEAREST, {"points": random(3, 3)}, "no attribute 'triangles'"),
        (NEIGHBOURS, {"points": random(3, 3), "cell_size": 0}, "above 0"),
        (SAMPLE, {"nanovdb": np.zeros(9, np.uint8)}, "could not be built"),
    ],
)
def test_a_bad_structure_is_refused(node, source, expected):
    assert expected in failure(node, {"x": [[0, 0, 0]], "s": source}).message
