"""The spatial nodes, against SciPy, trimesh and closed forms."""

import numpy as np
import trimesh
from numpy.testing import assert_allclose, assert_equal
from scipy.ndimage import map_coordinates
from scipy.spatial import cKDTree

from oracles import oracle
from oracles.geometry import as_trimesh, solid
from support import kernel, run

ORIGIN = np.array([-0.3, 0.7, 2.0])
NEIGHBOURS = kernel(
    """
    i = wp.tid()
    for j in wp.hash_grid_query(inputs.grid, inputs.x[i], 2.0):
        if wp.length(inputs.x[j] - inputs.x[i]) < 2.0:
            outputs.y[i] += 1
    """,
    inputs={"x": "vec3[]", "grid": "hashgrid"},
    outputs={"y": "int[]"},
)


@oracle("spatial.hash_grid")
def hash_grid(case):
    x = case.sample(element="vec3").array
    found = run(NEIGHBOURS, {"x": x, "grid": case.run(points=x, cell_size=0.7)}, device=case.device)["y"]
    assert_equal(found, cKDTree(x).query_ball_point(x, 2, return_length=True))


OVERLAPS = kernel(
    """
    i = wp.tid()
    query, j = wp.bvh_query_aabb(inputs.boxes, inputs.x[i], inputs.x[i] + wp.vec3(1.0)), int(0)
    while wp.bvh_query_next(query, j):
        outputs.y[i] += 1 << j
    """,
    inputs={"x": "vec3[]", "boxes": "bvh"},
    outputs={"y": "int[]"},
)


@oracle("spatial.bvh")
def bvh(case):
    lowers, x = case.sample(element="vec3").array, case.sample(30, element="vec3").array
    found = run(OVERLAPS, {"x": x, "boxes": case.run(lowers=lowers, uppers=lowers + 2)}, device=case.device)["y"]
    overlaps = ((x[:, None] <= lowers + 2) & (lowers <= x[:, None] + 1)).all(axis=2)
    assert_equal(found, overlaps @ 2 ** np.arange(case.size))


@oracle("spatial.texture")
def texture(case):
    values, uv = case.sample(case.size, 5), case.sample(20, element="vec2").array
    element = case.element.replace("vec3", "vec4")
    dtype = element.replace("vec", "wp.vec")
    body = f"i = wp.tid()\noutputs.y[i] = wp.texture_sample(inputs.image, inputs.x[i], dtype={dtype})"
    node = kernel(body, inputs={"x": "vec2[]", "image": "texture"}, outputs={"y": f"{element}[]"})
    found = run(node, {"x": uv, "image": case.run(values=values, address="wrap")}, device=case.device)["y"]
    if not case.size:
        assert not found.any()
        return
    channels = [*np.moveaxis(np.atleast_3d(values.array), 2, 0), *[np.ones((case.size, 5))] * (case.element == "vec3")]
    places = (uv[:, ::-1] * [case.size, 5] - 0.5).T
    expected = np.squeeze([map_coordinates(channel, places, order=1, mode="grid-wrap") for channel in channels]).T
    assert_allclose(found, expected, atol=1e-4 if case.device == "cpu" else 0.03)  # a GPU's weights have 8 bits


def check_samples(case, field, sample):
    """`sample` reads a volume of `field` at `ORIGIN`, with voxels of 0.25 and a background of 5."""
    at = case.random.uniform(-2, case.size + 1, (40, 3))
    components = np.moveaxis(field, 3, 0) if field.ndim == 4 else [field]
    padded = [np.pad(component, 3, constant_values=5) for component in components]
    expected = np.squeeze([map_coordinates(component, at.T + 3, order=1) for component in padded]).T
    assert_allclose(sample(at * 0.25 + ORIGIN), expected, atol=1e-4)


@oracle("spatial.volume")
def volume(case):
    field = case.sample(*[case.size] * 3)
    made = case.run(field=field, origin=ORIGIN, voxel_size=0.25, background=5)
    node, inputs = {"type": "spatial.sample_volume"}, {"volume": made, "type": case.element}
    check_samples(case, field.array, lambda at: run(node, inputs | {"position": at}, device=case.device)["result"])


@oracle("spatial.sample_volume")
def sample_volume(case):
    field = case.sample(*[case.size] * 3).array
    inputs = {"volume": {"values": field, "origin": ORIGIN, "voxel_size": 0.25, "background": 5}, "type": case.element}
    check_samples(case, field, lambda at: case.run(position=at, **inputs))
    assert len(case.run(position=case.sample(element="vec3"), **inputs)) == case.size


@oracle("spatial.signed_distance")
def signed_distance(case):
    half = np.array([1, 0.6, 0.3])
    box = trimesh.creation.box(2 * half).apply_translation(ORIGIN)
    made = case.run(geometry=solid(case, box), resolution=max(case.size, 1), padding=2)
    field, size = made["field"], made["voxel_size"]
    assert_equal(
        made["volume"], {"values": field, "origin": made["origin"], "voxel_size": size, "background": 2 * size}
    )
    if not case.size:
        assert (field > 0).all()
        return
    assert_allclose([size, len(field)], [2 / case.size, case.size + 5])
    beyond = abs(np.moveaxis(np.indices(field.shape), 0, -1) * size + made["origin"] - ORIGIN) - half
    assert (beyond[0, 0, 0] > 1.999 * size).all()
    assert_allclose(beyond[0, 0, 0], beyond[-1, -1, -1], atol=1e-5)
    assert_allclose(field, np.linalg.norm(beyond.clip(min=0), axis=-1) + beyond.max(axis=-1).clip(max=0), atol=1e-5)


@oracle("spatial.marching_cubes")
def marching_cubes(case):
    full = case.run(volume=np.ones([case.size] * 3), inside="above", level=0.5)
    if not case.size:
        assert [array.shape for array in full.values()] == [(0, 3)] * 3
        return
    assert as_trimesh(full).is_volume
    assert_allclose(as_trimesh(full).bounds, [[-0.5] * 3, [case.size - 0.5] * 3])
    if case.size == 1:
        return
    # Noise meets every case of the table, and whole numbers meet the level itself.
    for field in (case.random.normal(size=(14, 15, 16)), case.random.integers(-1, 2, (9, 8, 7))):
        assert as_trimesh(case.run(volume=field)).is_volume
    # Left open, a slope gives a plane that ends at the edges of the volume.
    plane = as_trimesh(case.run(volume=np.indices((4, 5, 6))[0], level=1.25, closed=False))
    assert_allclose([plane.area, *plane.bounds.ravel()], [20, 1.25, 0, 0, 1.25, 4, 5])
    assert_allclose(plane.face_normals, [[1, 0, 0]] * 40)
    centre = np.array([1.2, 1.4, 1.7])
    distance = np.linalg.norm(np.moveaxis(np.indices((25, 30, 35)), 0, -1) * 0.1 - centre, axis=-1)
    ball = case.run(volume={"values": distance, "origin": ORIGIN, "voxel_size": 0.1, "background": 0}, level=0.95)
    outward = (ball["points"] - ORIGIN - centre) / 0.95
    assert as_trimesh(ball).is_volume and as_trimesh(ball).euler_number == 2
    assert_allclose(np.linalg.norm(outward, axis=1), 1, atol=2e-3)
    assert_allclose(ball["normals"], outward, atol=0.1)
