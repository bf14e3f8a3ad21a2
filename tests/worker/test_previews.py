import numpy as np
import pytest

from kernelgraph.model.types import parse_type
from kernelgraph.runtime.value import Value
from kernelgraph.worker import previews
from kernelgraph.worker.messages import View
from support import random


def preview(type, array, kind=None):
    return previews.make({"y": Value(parse_type(type), array)}, View("k", kind=kind), "", None)


@pytest.mark.parametrize(
    ("type", "shape", "kind"),
    [
        ("float", (), "table"),
        ("mat33", (3, 3), "table"),
        ("float[]", (9,), "curve"),
        ("float[]", (1,), "table"),
        ("float[]", (0,), "table"),
        ("vec3[,]", (4, 0, 3), "table"),
        ("vec3[]", (9, 3), "points"),
        ("vec2[]", (9, 2), "points"),
        ("mat22[]", (9, 2, 2), "table"),
        ("float[,]", (9, 3), "image"),
        ("vec2[,]", (4, 5, 2), "image"),
        ("color4[,]", (4, 5, 4), "image"),
        ("float[,,,]", (2, 3, 4, 5), "image"),
        ("any", (9, 3), "points"),
        ("any", (9, 9, 3), "image"),
        ("any", (), "table"),
    ],
)
@pytest.mark.parametrize("fill", [0.5, np.nan, np.inf])
def test_the_kind_follows_the_type_and_every_offered_kind_works(type, shape, kind, fill):
    first = preview(type, array := np.full(shape, fill, np.float32))
    assert first.kind == kind
    assert [preview(type, array, other).kind for other in first.kinds] == list(first.kinds)


def test_numbers_are_stretched_over_their_finite_range():
    shown = preview("float[,]", np.array([[-1, 0, 3, np.nan, np.inf]], np.float32))
    assert shown.data.tolist() == [[0, 64, 255, 0, 255]]
    assert shown.summary == "float[,]  1 × 5  from -1 to 3, 2 NaN or infinite"


def test_big_arrays_are_reduced_without_losing_a_spike():
    (curve := random(1_000_003))[777_777] = 50
    shown = preview("float[]", curve)
    assert len(shown.data) <= 8000 and shown.data.max() == 50
    assert preview("float[,]", np.zeros((4000, 30), np.float32)).data.shape == (1334, 10)


TRIANGLE = {"points": np.eye(3), "triangles": np.array([[0, 1, 2]])}


@pytest.mark.parametrize(
    ("type", "bundle", "kinds"),
    [
        ("bundle", TRIANGLE, ("mesh", "points", "table")),
        (
            "bundle",
            TRIANGLE | {"colors": random(3, 4), "radii": random(2), "normals": random(3)},
            ("mesh", "points", "table"),
        ),
        ("bundle", TRIANGLE | {"triangles": np.array([[0, 1, 3]])}, ("points", "table")),
        ("bundle", {"points": np.full((2, 3), np.nan)}, ("points", "table")),
        ("bundle", {"points": np.zeros((0, 3)), "triangles": np.zeros((0, 3), int)}, ("table",)),
        ("bundle", {"points": np.array(1.0), "colors": np.array(1.0)}, ("table",)),
        ("bundle", {}, ("table",)),
        ("volume", {"values": random(4, 5, 3), "voxel_size": np.array(0.1)}, ("image", "table")),
    ],
)
def test_a_bundle_is_offered_only_the_views_that_it_can_fill(type, bundle, kinds):
    assert tuple(preview(type, bundle, kind).kind for kind in preview(type, bundle).kinds) == kinds


def test_a_mesh_carries_the_attributes_that_fit_its_points():
    shown = preview("bundle", TRIANGLE | {"colors": random(3, 4), "radii": random(2)})
    assert (shown.colors == random(3, 4)[:, :3]).all() and shown.radii is None
    assert shown.summary == "bundle  3 points, 1 triangles, colors, radii"
