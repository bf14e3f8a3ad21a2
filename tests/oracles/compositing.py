"""The compositing nodes, against Pillow, scipy.ndimage and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

import kernelgraph as kg
from oracles import oracle


def picture(case, rows, columns, element=None):
    return case.sample(rows, columns, low=0.2, high=1, element=element)


def in_pillow(image):
    return Image.fromarray(np.rint(image.array * 255).astype(np.uint8)).convert("RGBA")


@oracle("image.over")
def over(case):
    front, behind = picture(case, case.size, 3, "color4"), picture(case, 6, 5)
    result = case.run(foreground=front, background=behind, left=3, top=1)
    expected = in_pillow(behind)
    if case.size:
        expected.alpha_composite(in_pillow(front), (3, 1))
    assert_allclose(result, np.asarray(expected)[..., : result.shape[2]] / 255, atol=0.01)
    assert_allclose(case.run(foreground=front, background=behind, opacity=0), behind.array, atol=1e-6)


@oracle("image.crop")
def crop(case):
    image = picture(case, 4, 5)
    padded = np.pad(image.array, [(1, 9), (0, 9), (0, 0)][: image.array.ndim])
    assert_array_equal(case.run(image=image, left=2, top=-1, rows=case.size, columns=6), padded[: case.size, 2:8])


@oracle("image.transform")
def transform(case):
    image = picture(case, case.size, case.size)
    assert_allclose(case.run(image=image, rotation=90), np.rot90(image.array), atol=1e-4)
    assert_allclose(case.run(image=image, scale=[-1, 1]), image.array[:, ::-1], atol=1e-6)
    if case.size < 2:
        return
    result = case.run(image=image, translation=[1.5, -0.25], scale=[2, 1], pivot=[0, 0])
    rows, columns = np.indices(image.array.shape[:2])
    channels, places = np.atleast_3d(image.array), [rows + 0.25, (columns - 1) / 2 - 0.5]
    if case.element == "color4":
        channels, result = (np.dstack([x[..., :3] * x[..., 3:], x[..., 3]]) for x in (channels, result))
    expected = [ndimage.map_coordinates(x, places, order=1, mode="grid-constant") for x in channels.transpose(2, 0, 1)]
    assert_allclose(np.atleast_3d(result), np.dstack(expected), atol=1e-5)
    stripes = picture(case, 16, 16)
    stripes.array[...], stripes.array[:, ::2] = 1, 0
    shrunk = case.run(image=stripes, scale=[0.25, 0.25], translation=[0.125, 0])
    assert_allclose(np.atleast_3d(shrunk)[7:9, 7:9, -1], 0.5, atol=1e-5)


@oracle("image.levels")
def levels(case):
    image = picture(case, case.size, 3)
    result = case.run(image=image, black=0.3, white=0.8, gamma=2, new_black=0.1, new_white=0.5, clip=True)
    expected = 0.1 + 0.4 * np.sqrt(np.interp(image.array, [0.3, 0.8], [0, 1]))
    if case.element == "color4":
        expected[..., 3] = image.array[..., 3]
    assert_allclose(result, expected, atol=1e-5)
    assert_allclose(
        np.atleast_3d(case.run(image=image, black=0.5, white=0.6))[..., 0],
        np.atleast_3d(image.array)[..., 0] * 10 - 5,
        atol=1e-5,
    )


@oracle("image.glow")
def glow(case):
    dim = picture(case, case.size, 3)
    assert_allclose(case.run(image=dim, threshold=1), dim.array, atol=1e-6)
    if case.size < 2:
        return
    star = picture(case, 128, 128)
    star.array[...], star.array[64, 64] = 0, 5
    if case.element == "color4":
        star.array[64, 64, 3] = 1
    result = np.atleast_3d(case.run(image=star, threshold=1, strength=0.5, size=8))
    halo = result[..., 0] * (result[..., 3] if case.element == "color4" else 1) - np.atleast_3d(star.array)[..., 0]

    def blurred(x, levels):
        if not levels:
            return x
        for axis in (0, 1):
            x = ndimage.correlate1d(x, np.array([1, 3, 3, 1]) / 8, axis, mode="nearest", origin=-1)
        return ndimage.zoom(blurred(x[::2, ::2], levels - 1), 2, order=1, mode="nearest", grid_mode=True)

    excess = np.atleast_3d(star.array)[..., 0].astype(float) * 0.8
    assert_allclose(halo, 0.5 * np.mean([blurred(excess, levels) for levels in (1, 2, 3)], axis=0), atol=1e-6)
    assert_allclose(halo.sum(), 2, rtol=1e-4)


@oracle("image.text")
def text(case):
    assert case.run(rows=case.size, columns=3).shape == (case.size, 3, 4)
    made = case.run(text="L", size=40, color=[1, 0.5, 0], rows=60, columns=100, position=[0.25, 0.5], align="left")
    rows, columns = np.nonzero(made[..., 3] > 0.5)
    assert (made[..., :3] == [1, 0.5, 0]).all() and 25 <= columns.min() < 31 and 26 <= np.ptp(rows) <= 30
    # It is an L: ink all down the left and along the bottom, and none at the top right.
    assert made[rows.min() : rows.max(), columns.min() + 1, 3].all() and not made[rows.min(), columns.max(), 3]
    assert made[rows.max(), columns.min() : columns.max(), 3].all()
    with pytest.raises(kg.Error, match="has no '漢'"):
        case.run(text="a 漢")
    (font := case.folder / "font.ttf").write_text("not a font")
    with pytest.raises(kg.Error, match=r"font\.ttf.*not a font"):
        case.run(font=font)
