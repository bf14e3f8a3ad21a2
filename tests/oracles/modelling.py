"""Copies, curves, tubes and deletion, against trimesh, SciPy and closed forms."""

import numpy as np
import trimesh
from numpy.testing import assert_allclose, assert_equal
from scipy.spatial.transform import Rotation

from kernelgraph.model import instances
from oracles import oracle
from oracles.geometry import area_weighted_normals, as_geometry, as_trimesh, strip


def welded(geometry):
    return trimesh.Trimesh(geometry["points"], geometry["triangles"])


def check_surface(made, tolerance):
    """Its normals are those of its triangles, and its texture is nowhere mirrored or wrapped."""
    assert_allclose(made["normals"], area_weighted_normals(made), atol=tolerance)
    (u, v), (s, t) = np.diff(made["uvs"].reshape(-1, 3, 2), axis=1).transpose(1, 2, 0)
    assert (abs(u * t - v * s) > 0).all() and 0 <= made["uvs"].min() <= made["uvs"].max() <= 1


def placings(case):
    return {
        "points": case.sample(element="vec3").array,
        "orientations": case.sample(element="quat").array,
        "scales": case.sample(element="vec3").array,
        "colors": case.sample(element="color3", low=0, high=1).array,
        "velocities": case.sample(element="vec3").array,
    }


def linear_maps(each):
    turns = [Rotation.from_quat(q).as_matrix() for q in each["orientations"]]
    return np.reshape(turns, (-1, 3, 3)) * each["scales"][:, None]


@oracle("geometry.copy_to_points")
def copy_to_points(case):
    shape, each = as_geometry(trimesh.creation.box()), placings(case)
    normals = case.sample(element="vec3").array
    normals[:1] = 0, -2, 0
    made = case.run(
        shape=shape | {"colors": shape["points"]}, points=each | {"normals": normals, "radii": normals[:, 0]}
    )
    own, (copies,) = instances.split(made)
    assert_equal([own, copies.shape, copies.each], [{}, shape, each])
    assert_allclose(instances.matrices(copies)[:, :3, :3], linear_maps(each), atol=1e-6)
    made = case.run(shape=shape, points={"points": each["points"], "normals": normals, "scales": 2.0}, align=True)
    ups = instances.matrices(instances.split(made)[1][0])[:, :3, 1]
    assert_allclose(ups, 2 * normals / np.linalg.norm(normals, axis=1, keepdims=True), atol=1e-5)


@oracle("geometry.realize")
def realize(case):
    shape, each, matrix = as_geometry(trimesh.creation.icosahedron()), placings(case), np.diag([1.0, 2, 1, 1])
    matrix[0, 3] = 5
    shape |= {"velocities": shape["points"], "uvs": shape["points"][shape["triangles"].ravel(), :2]}
    shape |= {"normals": area_weighted_normals(shape).astype(np.float32), "radii": np.ones(12, np.float32)}
    made = case.run(geometry=instances.joined({}, [instances.Copies(shape, each, matrix)]))
    assert made.keys() == {*shape, "colors"} and len(made["points"]) == 12 * case.size
    for k, linear in enumerate(matrix[:3, :3] @ linear_maps(each)):
        copy = {name: np.split(values, case.size)[k] for name, values in made.items()}
        copy["triangles"] = copy["triangles"] - 12 * k
        moved = shape["points"] @ linear.T
        assert_allclose(copy["points"], moved + matrix[:3] @ [*each["points"][k], 1], atol=1e-5)
        assert_allclose(copy["velocities"], moved + matrix[:3, :3] @ each["velocities"][k], atol=1e-5)
        assert_allclose(copy["normals"], area_weighted_normals(copy), atol=1e-3)
        assert_allclose(copy["radii"] ** 3, abs(np.linalg.det(linear)), rtol=1e-3)
        assert_equal(copy["colors"], [each["colors"][k]] * 12)
        assert_equal(copy["uvs"], shape["points"][copy["triangles"].ravel(), :2])
        assert as_trimesh(copy).volume > 0


@oracle("geometry.line")
def line(case):
    made = case.run(start=[1, 2, 3], end=[0, 5, 1], count=case.size + 2)
    assert_allclose(made["points"], np.linspace([1, 2, 3], [0, 5, 1], case.size + 2), atol=1e-6)
    assert made["lines"].tolist() == [[k, k + 1] for k in range(case.size + 1)]


@oracle("geometry.circle")
def circle(case):
    sides = case.size + 3
    curve, disc = (case.run(radius=2, sides=sides, center=[1, 2, 3], fill=fill) for fill in (False, True))
    assert_allclose(curve["points"], 2 * curve["normals"] + [1, 2, 3], atol=1e-6)
    edges = np.diff(curve["points"][curve["lines"]], axis=1)
    assert_allclose(np.linalg.norm(edges, axis=2), [[4 * np.sin(np.pi / sides)]] * sides, rtol=1e-5)
    assert_allclose(as_trimesh(disc).area, 2 * sides * np.sin(2 * np.pi / sides), rtol=1e-5)
    check_surface(disc, 1e-6)


@oracle("geometry.torus")
def torus(case):
    made = case.run(radius=2, tube_radius=0.5, sides=40 + case.size, tube_sides=32, center=[1, 2, 3])
    (x, y, z), mesh = (made["points"] - [1, 2, 3]).T, as_trimesh(made)
    assert_allclose(np.hypot(np.hypot(x, z) - 2, y), 0.5, atol=1e-6)
    assert mesh.is_volume and mesh.euler_number == 0
    assert_allclose(mesh.volume, np.pi**2, rtol=0.015)
    check_surface(made, 0.04)


@oracle("geometry.cylinder")
def cylinder(case):
    made = case.run(radius=2, height=3, sides=32, segments=case.size + 1, center=[1, 2, 3])
    mesh = welded(made)
    assert mesh.is_volume
    assert_allclose([mesh.volume, *mesh.bounds.ravel()], [192 * np.sin(np.pi / 16), -1, 0.5, 1, 3, 3.5, 5], rtol=1e-5)
    check_surface(made, 0.04)
    assert len(case.run(sides=5, caps=False)["triangles"]) == 10


@oracle("geometry.sweep")
def sweep(case):
    rod = {"points": np.arange(case.size)[:, None] * np.float32([0, -1, 0]), "radii": np.full(case.size, 2.0)}
    made = case.run(curve=rod, sides=4)
    if case.size < 2:
        assert not len(made["points"]) and not len(made["triangles"])
        return
    assert welded(made).is_volume
    assert_allclose(welded(made).volume, 8 * (case.size - 1), rtol=1e-5)
    t = np.arange(200) * np.pi / 100
    knot = np.float32([np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -np.sin(3 * t)]).T
    lines = np.int32([[200, 201], *([k, (k + 1) % 200] for k in range(200))])
    points = np.vstack([knot, np.float32([[9, 0, 0], [9, 0, 1]])])
    made = case.run(curve={"points": points, "lines": lines, "colors": points}, radius=0.1, sides=16, caps=False)
    assert_allclose(np.linalg.norm(made["points"] - made["colors"], axis=1), 0.1, atol=1e-5)
    check_surface(made, 0.1)
    assert [(part.is_volume, part.euler_number) for part in as_trimesh(made).split()] == [(True, 0)]
    # The twist that closes the knot is the same between every two rings, the last and the first included.
    outwards = made["normals"][32:].reshape(200, 16, 3)
    twists = np.vecdot(np.roll(outwards[:, 0], -1, axis=0), outwards[:, 4])
    assert_allclose(twists, twists.mean(), atol=3e-3)


@oracle("geometry.delete")
def delete(case):
    given = strip(case)
    points, triangles = given["points"], given["triangles"]
    given |= {
        "id": np.arange(len(points)),
        "uvs": points[triangles, :2],
        "lines": triangles[:3, :2],
        "face": triangles[:, 0],
    }
    gone = np.arange(len(points)) == 3
    left = case.run(geometry=given, mask=gone)
    assert_equal([left["points"], left["id"]], [points[~gone], given["id"][~gone]])
    for name in ("triangles", "lines"):
        assert_equal(left["id"][left[name]], given[name][~gone[given[name]].any(axis=1)])
    assert_equal(left["face"], given["face"][~gone[triangles].any(axis=1)])
    stays = np.arange(case.size) == 5
    left = case.run(geometry=given, mask=stays, elements="triangles", invert=True)
    assert_equal(left["id"], np.union1d(triangles[stays], given["lines"]))
    assert_equal(left["id"][left["triangles"]], triangles[stays])
    assert_equal(left["uvs"].ravel(), points[triangles[stays], :2].ravel())
