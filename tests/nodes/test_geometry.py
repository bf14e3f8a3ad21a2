"""What the oracles of the geometry and spatial nodes leave out: sharing, NanoVDB and bad input."""

import numpy as np
import pytest
import trimesh
import warp as wp
from numpy.testing import assert_allclose

import kernelgraph as kg
from oracles.geometry import as_geometry, as_trimesh
from support import graph_of, run, typed

CUBE = as_geometry(trimesh.creation.box())
FIELD = {"values": np.ones((2, 2, 2)), "origin": [0, 0, 0], "voxel_size": 1, "background": 0}


@pytest.mark.parametrize(
    ("id", "values", "changed"),
    [
        ("geometry.transform", {}, {"points", "normals"}),
        ("geometry.normals", {}, {"normals"}),
        ("geometry.noise_deform", {}, {"points", "normals"}),
        ("geometry.set_attribute", {"name": "colors", "values": [1, 0, 0]}, {"colors"}),
    ],
)
def test_untouched_attributes_pass_through_uncopied(id, values, changed):
    node = {"type": id, "values": values, "links": {"geometry": "g.value"}}
    runner = kg.Runner(graph_of(g=typed("bundle"), k=node))
    runner.set("g", CUBE | {"normals": CUBE["points"], "colors": CUBE["points"], "id": np.arange(8)})
    runner.run()
    results = runner._evaluator.results
    before, after = results["g"].values["value"].attributes, results["k"].values["geometry"].attributes
    assert {name for name in after if after[name] is not before[name]} == changed


def test_a_mesh_survives_the_trip_through_a_volume():
    graph = graph_of(
        mesh=typed("bundle"),
        distance={"type": "spatial.signed_distance", "links": {"geometry": "mesh.value"}},
        k={"type": "spatial.marching_cubes", "links": {"volume": "distance.volume"}},
    )
    torus, runner = trimesh.creation.torus(1, 0.4).apply_translation([1, 2, 3]), kg.Runner(graph)
    runner.set("mesh", as_geometry(torus))
    again = as_trimesh(runner.run()["k.geometry"])
    assert again.is_volume and again.euler_number == 0
    assert_allclose([again.volume, *again.center_mass], [torus.volume, 1, 2, 3], rtol=0.02)


def test_the_gradient_of_a_surface_is_that_of_its_points_along_their_edges():
    graph = graph_of(
        field=typed("float[,,]", (2.0 * np.indices((4, 3, 3))[0]).tolist()),
        k={"type": "spatial.marching_cubes", "links": {"volume": "field.value"}, "values": {"level": 2.5}},
    )
    runner = kg.Runner(graph)
    runner.set("k.closed", False)
    slopes = runner.vjp({"k.geometry": {"points": np.ones((9, 3))}}, ["field", "k.level"])
    assert_allclose(slopes["k.level"], 9 / 2)
    assert_allclose(slopes["field"], np.multiply.outer([0, -0.375, -0.125, 0], np.ones((3, 3))))


def test_a_nanovdb_volume_gives_the_mesh_of_its_field(tmp_path):
    field = np.linalg.norm(np.indices((12, 20, 15)) - 5.3, axis=0).astype(np.float32) - 4
    wp.init()
    wp.Volume.load_from_numpy(field, (1, -2, 3), 0.5, 9.0, device="cpu").save_to_nvdb(tmp_path / "ball.nvdb")
    volume = {"nanovdb": np.fromfile(tmp_path / "ball.nvdb", np.uint8)}
    ball = run({"type": "spatial.marching_cubes"}, {"volume": volume})["geometry"]
    assert as_trimesh(ball).is_volume
    assert_allclose(np.linalg.norm(ball["points"] - [1, -2, 3] - 2.65, axis=1), 2, atol=0.02)


@pytest.mark.parametrize(
    ("id", "inputs", "expected"),
    [
        ("geometry.grid", {"rows": 64_000}, "above the maximum"),
        ("geometry.points", {"points": np.eye(3), "triangles": [[0, 1, 3]]}, "uses point 3, but there are 3"),
        ("geometry.points", {"points": np.eye(3), "radii": [1, 2]}, "3 points but 2 radii"),
        ("geometry.get_attribute", {"geometry": CUBE, "name": "point"}, "did you mean 'points'"),
        ("geometry.set_attribute", {"geometry": CUBE, "name": "colors", "values": np.ones(8)}, "3 numbers"),
        ("geometry.set_attribute", {"geometry": CUBE, "name": "a b", "values": 1}, "letters, digits"),
        ("geometry.transform", {"geometry": CUBE, "matrix": np.tri(4)}, "transpose"),
        ("geometry.normals", {"geometry": CUBE | {"triangles": [[0, 1, -1]]}}, "uses point -1"),
        ("geometry.merge", {"a": CUBE | {"w": np.ones(8)}, "b": CUBE | {"w": np.ones((8, 2))}}, "'w' has shape"),
        ("geometry.merge", {"a": CUBE | {"radii": np.ones(5)}, "b": CUBE}, "8 points but 5 radii"),
        ("geometry.scatter", {"geometry": CUBE | {"normals": np.eye(3)}}, "8 points but 3 normals"),
        ("geometry.scatter", {"geometry": CUBE | {"points": CUBE["points"] * np.nan}}, "NaN"),
        ("geometry.particles_from_mesh", {"geometry": CUBE, "spacing": 1e-4}, "is the most; raise it"),
        ("spatial.marching_cubes", {"volume": CUBE}, "Signed Distance"),
        ("spatial.marching_cubes", {"volume": np.ones((2, 2, 2, 3))}, "one number at each"),
        ("spatial.marching_cubes", {"volume": np.full((2, 2, 2), np.nan)}, "NaN"),
        ("spatial.marching_cubes", {"volume": {"nanovdb": np.zeros(9, np.uint8)}}, "could not be read"),
        ("spatial.sample_volume", {"volume": FIELD, "type": "vec3"}, "set type to float"),
        ("spatial.sample_volume", {"volume": FIELD | {"values": np.ones((2, 2, 2, 3))}}, "set type to vec3"),
    ],
)
def test_bad_input_is_refused(id, inputs, expected):
    with pytest.raises(kg.Error, match=expected):
        run({"type": id}, inputs)
