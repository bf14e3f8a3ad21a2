"""One frame of each simulation, against NumPy and closed forms. Longer runs are in nodes/test_simulations.py."""

import numpy as np
from numpy.testing import assert_allclose, assert_equal
from scipy.ndimage import correlate1d

from oracles import oracle
from oracles.geometry import area_weighted_normals, strip

FRAME = 1 / 60
GRAVITY = np.array([0.5, -9.8, 1.0])


def fallen(points, velocities, substeps):
    """After a frame of semi-implicit Euler steps."""
    return points + velocities * FRAME + GRAVITY * FRAME**2 * (substeps + 1) / (2 * substeps)


@oracle("sim.waves")
def waves(case):
    rows, columns = case.size + 2, 2 * case.size + 2
    height, force = case.sample(2, rows, columns).array.astype(float) * (case.size > 0)
    arrays = {"initial": height, "force": force} if case.size else {}
    made = case.run(size=[3, 2], rows=rows, columns=columns, speed=30, damping=2, rain=0, **arrays)
    cells = [2 / (rows - 1), 3 / (columns - 1)]
    substeps = int(case.runners[-1]._evaluator.results["k.prepare"].values["count"].array[0])
    dt, velocity = FRAME / substeps, 0
    assert 30 * dt * np.hypot(*np.reciprocal(cells)) < 1
    for _ in range(substeps):
        laplacian = sum(correlate1d(height, [1, -2, 1], axis) / cell**2 for axis, cell in enumerate(cells))
        velocity = (velocity + (30**2 * laplacian + force) * dt) / (1 + 2 * dt)
        height = height + velocity * dt
    assert_allclose(made["height"], height, atol=1e-4)
    assert_equal(made["geometry"]["points"][:, 1], made["height"].ravel())
    slope_z, slope_x = (slope[1:-1, 1:-1] for slope in np.gradient(height, *cells))
    x, y, z = np.moveaxis(made["geometry"]["normals"].reshape(rows, columns, 3)[1:-1, 1:-1], 2, 0)
    assert_allclose([-x / y, -z / y], [slope_x, slope_z], atol=1e-3)


@oracle("sim.particles")
def particles(case):
    points, velocities = case.sample(2, case.size, element="vec3", low=-1, high=1).array
    given = {"points": points, "velocities": velocities, "id": np.arange(case.size)}
    free = case.run(geometry=given, radius=0.01, gravity=GRAVITY, substeps=5)
    assert_allclose(free["points"], fallen(points, velocities, 5), atol=1e-6)
    assert_allclose(free["velocities"], velocities + GRAVITY * FRAME, atol=1e-5)
    assert_equal([free["id"], free["radii"]], [given["id"], np.full(case.size, 0.01, np.float32)])

    # In a huddle they push each other apart, and momentum is conserved.
    radii = case.sample(low=0.15, high=0.2).array
    pushed = case.run(geometry=given | {"points": points / 4, "radii": radii}, gravity=[0, 0, 0])["velocities"]
    assert_allclose(radii**3 @ pushed, radii**3 @ velocities, atol=1e-6)
    assert np.allclose(pushed, velocities) == (case.size < 2)


@oracle("sim.cloth")
def cloth(case):
    given = strip(case)
    points, still = given["points"], {"drag": 0, "floor": -9, "gravity": GRAVITY}
    free = case.run(geometry=given, substeps=10, **still)
    assert_allclose(free["points"], fallen(points, 0, 10), atol=1e-5)
    assert_allclose(free["normals"], area_weighted_normals(given), atol=1e-4)
    assert_equal(case.run(geometry=given, pinned=np.ones(len(points), bool))["points"], points)

    # Springs change how the points move, but not their total momentum.
    velocities = case.sample(len(points), element="vec3").array
    shaken = case.run(geometry=given | {"velocities": velocities}, **still)["velocities"] - GRAVITY * FRAME
    assert_allclose(shaken.sum(axis=0), velocities.sum(axis=0), atol=1e-4)
    assert np.allclose(shaken, velocities, atol=0.01) == (case.size == 0)


@oracle("sim.smoke")
def smoke(case):
    points, wind = case.sample(element="vec3", low=-0.6, high=0.6).array, [0.5, -1, 0.25]
    box = {"lower": [-1, -1, -1], "upper": [1, 1.5, 1], "resolution": 20}
    made = case.run(sources={"points": points}, radius=0.3, wind=wind, **box)
    volume = made["volume"]
    assert_allclose([*volume["origin"], volume["voxel_size"]], [-0.9375, -0.9375, -0.9375, 0.125])
    places = np.moveaxis(np.indices((16, 20, 16)), 0, -1)[..., np.newaxis, :] * 0.125 - 0.9375
    cover = np.clip((0.3 - np.linalg.norm(places - points, axis=-1)) / 0.125 + 0.5, 0, 1).sum(axis=-1)
    assert_allclose(made["density"], np.minimum(cover, 1), atol=1e-5)
    assert_equal(volume["values"], made["density"])
    assert_allclose(made["velocity"], np.broadcast_to(wind, (16, 20, 16, 3)))
