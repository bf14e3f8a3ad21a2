"""The renderer's nodes against geometry worked out by hand. Its light is checked in nodes/test_render.py."""

import numpy as np
from numpy.testing import assert_allclose

from oracles import oracle


@oracle("render.camera")
def camera(case):
    made = case.run(position=[3, 4, 1], target=[0, 0, 1], focal_length=35, focus=case.size)
    assert (made["focus"], made["focal_length"], made["position"].tolist()) == (case.size or 5, 35, [3, 4, 1])


@oracle("render.light")
def light(case):
    lamp = case.run(kind="area", position=[0, 2, 0], size=90, intensity=case.size)
    assert_allclose([*lamp["lamp_ways"][0], lamp["lamp_radii"][0]], [0, -1, 0, 2], atol=1e-6)
    assert_allclose(lamp["lamp_radiances"], 2 * case.size, rtol=1e-6)  # such a disk gives half of a whole sky's light
    both = case.run(kind="sky", lights=lamp, image=(image := case.sample(3, 4, low=0, element="vec3").array))
    assert_allclose(both["sky"], image)
    assert len(both["is_sun"]) == 1


@oracle("render.scene")
def scene(case):
    """The depth of some spheres, by solving for every ray and sphere."""
    centers, radii = case.sample(element="vec3", low=-1, high=1).array, case.sample(low=0.2, high=0.5).array
    view = {"position": [0, 0, 5], "target": [0, 0, 0], "focal_length": 72, "aperture": 0, "focus": 1, "shutter": 0}
    made = case.run(geometry={"points": centers, "radii": radii}, camera=view, width=20, height=16, samples=1)
    rows, columns = np.indices((16, 20)) + 0.5
    ways = np.stack([(columns - 10) / 40, (8 - rows) / 40, -np.ones_like(rows)], axis=-1)
    offsets, squares = centers - [0, 0, 5], np.vecdot(ways, ways)[..., None]
    along = ways @ offsets.T / squares
    room = along**2 - (np.vecdot(offsets, offsets) - radii**2) / squares
    depths = np.where(room > 0, along - np.sqrt(abs(room)), np.inf).min(axis=-1, initial=np.inf)
    assert_allclose(made["depth"], np.nan_to_num(depths, posinf=0), atol=1e-3)
    assert made["image"][..., 3].any() == bool(case.size)
