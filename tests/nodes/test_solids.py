"""Which side of a mesh a point is on, against winding numbers in NumPy, however the mesh is wound."""

import itertools

import numpy as np
import pytest
import trimesh

import kernelgraph as kg
from support import graph_of, kernel, runner_for

QUERIES = """
    i = wp.tid()
    mesh, p = inputs.mesh, inputs.p[i]
    hit = wp.mesh_query_point_sign_normal(mesh, p, 1.0e9, epsilon=inputs.epsilon)
    sign, face, u, v = float(0.0), int(0), float(0.0), float(0.0)
    if wp.mesh_query_point(mesh, p, 1.0e9, sign, face, u, v):
        outputs.other[i] = wp.mesh_eval_position(mesh, face, u, v)
    winding = wp.mesh_query_point_sign_winding_number(mesh, p, 1.0e9)
    outputs.signs[i] = wp.vec4(hit.sign, sign, winding.sign, wp.mesh_query_point_sign_parity(mesh, p, 1.0e9).sign)
    outputs.face[i] = hit.face
    outputs.weights[i] = wp.vec3(hit.u, hit.v, 1.0 - hit.u - hit.v)
    outputs.normal[i] = wp.mesh_eval_face_normal(mesh, hit.face)
    plain = wp.mesh_query_point_no_sign(mesh, p, 1.0e9)
    outputs.nearest[i] = wp.mesh_eval_position(mesh, plain.face, plain.u, plain.v)
"""
RESULTS = {"signs": "vec4[]", "face": "int[]"} | dict.fromkeys(["other", "weights", "normal", "nearest"], "vec3[]")
TETRAHEDRON = np.vstack([np.zeros(3), np.eye(3)]), np.array([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])


def of(mesh):
    return mesh.vertices, mesh.faces


def placed(shape, scale=1, at=0):
    return shape[0] * scale + at, shape[1]


def inverted(shape):
    return shape[0], shape[1][:, ::-1]


def joined(*shapes):
    starts = np.cumsum([0, *(len(points) for points, _ in shapes)])
    return np.vstack([points for points, _ in shapes]), np.vstack([s[1] + starts[k] for k, s in enumerate(shapes)])


def unwelded(shape):
    return shape[0][shape[1]].reshape(-1, 3), np.arange(shape[1].size).reshape(-1, 3)


def bundle(shape):
    return {"points": np.float32(shape[0]), "triangles": np.int32(shape[1]).copy()}


BOX, BALL = of(trimesh.creation.box()), of(trimesh.creation.icosphere(1))
OCTAHEDRON = of(trimesh.convex.convex_hull(np.vstack([np.eye(3), -np.eye(3)])))
HOLLOW = joined(placed(BOX, 3), inverted(BALL), placed(BOX, 0.5))
SOLIDS = {
    "tetrahedron": TETRAHEDRON,
    "octahedron": OCTAHEDRON,
    "box": BOX,
    "blade": placed(TETRAHEDRON, [1, 1, 0.02]),
    "spikes": (BALL[0] * np.where(np.arange(len(BALL[0])) < 12, 3, 0.5)[:, None], BALL[1]),
    "ring": of(trimesh.creation.torus(1, 0.4, 7, 4)),
    "unwelded": unwelded(TETRAHEDRON),
    "small": placed(TETRAHEDRON, 1e-6),
    "far": placed(TETRAHEDRON, 1, 100),
    "hollow": HOLLOW,
}


def winding_numbers(shape, points):
    total = np.zeros(len(points))
    for triangle in shape[0][shape[1]]:
        a, b, c = rays = triangle[:, None] - points
        p, q, r = np.linalg.norm(rays, axis=2)
        spread = p * q * r + np.vecdot(a, b) * r + np.vecdot(b, c) * p + np.vecdot(c, a) * q
        total += np.arctan2(np.vecdot(a, np.cross(b, c)), spread)
    return total / (2 * np.pi)


@pytest.fixture(scope="module")
def runner():
    inputs = {"p": "vec3[]", "mesh": "mesh", "epsilon": "float"}
    return runner_for(kernel(QUERIES, inputs=inputs, outputs=RESULTS), {"epsilon": 1e-3})


def assert_inside_is(runner, solid, given, count=2000):
    """`given` has the triangles of `solid`, which faces outwards, wound in any way."""
    middle, size = (solid[0].max(axis=0) + solid[0].min(axis=0)) / 2, np.ptp(solid[0], axis=0).max()
    lattice = np.array(list(itertools.product(np.arange(-8, 9) / 8, repeat=3)))  # rays from these graze edges
    scattered = np.random.default_rng(1).uniform(-1, 1, (count, 3)) * np.resize([0.6, 1, 5], count)[:, None]
    points = np.float32(middle + size * np.vstack([lattice, scattered])).astype(float)
    runner.set("k.mesh", bundle(given))
    runner.set("k.p", points)
    got = {name.removeprefix("k."): value for name, value in runner.run().items()}

    distances = np.linalg.norm(got["nearest"] - points, axis=1)
    is_clear = distances > 1e-4 * size
    expected = np.where(winding_numbers(solid, points) > 0.5, -1, 1)
    assert (got["signs"] != expected[:, None])[is_clear].sum(axis=0).tolist() == [0, 0, 0, 0]
    from_corners = np.einsum("nk,nkx->nx", got["weights"], given[0][given[1][got["face"]]])
    for found in (from_corners, got["other"]):
        np.testing.assert_allclose(np.linalg.norm(found - points, axis=1), distances, atol=1e-4 * size)
    a, b, c = solid[0][solid[1][got["face"]]].swapaxes(0, 1)
    assert (np.vecdot(got["normal"], np.cross(b - a, c - a)) > 0).all()


@pytest.mark.parametrize("name", SOLIDS)
def test_every_signed_query_finds_the_inside(runner, name):
    solid = SOLIDS[name]
    for given in (solid, inverted(solid)):
        assert_inside_is(runner, solid, given, count=200_000 // len(solid[1]))


@pytest.mark.parametrize("epsilon", [0.0, 0.3, 1e-3])
def test_the_sign_does_not_depend_on_epsilon(runner, epsilon):
    runner.set("k.epsilon", epsilon)
    assert_inside_is(runner, TETRAHEDRON, TETRAHEDRON, count=50_000)


def test_each_solid_is_judged_alone(runner):
    beside = placed(BALL, 0.5, [2.5, 0, 0])
    assert_inside_is(runner, joined(HOLLOW, beside), joined(HOLLOW, inverted(beside)))
    assert_inside_is(runner, joined(HOLLOW, beside), joined(inverted(HOLLOW), beside))


def test_a_closed_mesh_with_some_triangles_the_wrong_way_round(runner):
    is_turned = np.random.default_rng(2).random((len(BALL[1]), 1)) < 0.5
    assert_inside_is(runner, BALL, (BALL[0], np.where(is_turned, BALL[1][:, ::-1], BALL[1])))


def test_a_mesh_that_moves_and_is_mirrored(runner):
    for solid in (TETRAHEDRON, inverted(TETRAHEDRON)):
        for scale in ([1, 1, 1], [2, 1, 1], [-1, 1, 1], [-1, 3, 1]):
            outward = placed(TETRAHEDRON, scale)
            assert_inside_is(runner, inverted(outward) if scale[0] < 0 else outward, placed(solid, scale))


def test_a_bowl_keeps_the_side_that_it_was_given(runner):
    bowl = inverted((BALL[0], BALL[1][BALL[0][BALL[1]].mean(axis=1)[:, 1] < 0]))
    runner.set("k.mesh", bundle(bowl))
    runner.set("k.p", [[0, -0.5, 0], [0, -1.5, 0]])
    assert runner.run()["k.signs"][:, 0].tolist() == [1, -1]


def library(kind, **values):
    runner = kg.Runner(graph_of(n={"type": kind}))
    for name, value in values.items():
        runner.set(f"n.{name}", value)
    return runner.run()


def test_the_library_fills_a_mesh_that_is_wound_inwards_and_has_a_hole():
    points, triangles = of(trimesh.creation.icosphere(2))
    shape = joined((points, triangles[1:]), inverted(placed(BOX, 0.6)))
    outward, inward = (
        library("spatial.signed_distance", geometry=bundle(s))["n.field"] for s in (shape, inverted(shape))
    )
    assert outward.min() < -0.2 and outward[tuple(np.array(outward.shape) // 2)] > 0.2
    assert (abs(inward - outward) > 1e-5).mean() < 1e-4


@pytest.mark.slow
def test_particles_rest_on_a_collider_that_is_wound_inwards():
    runner = kg.Runner(graph_of(n={"type": "sim.particles"}))
    runner.set("n.collider", bundle(placed(inverted(BOX), 1, [0, 0.6, 0])))
    runner.set("n.geometry", {"points": np.float32([[0, 1.4, 0]])})
    np.testing.assert_allclose(runner.run(60)["n.geometry"]["points"], [[0, 1.15, 0]], atol=1e-3)
