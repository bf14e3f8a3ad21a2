"""The image nodes, against scipy.ndimage and Pillow."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import kernelgraph as kg
from oracles import Typed, oracle

MODES = {"clamp": "nearest", "wrap": "grid-wrap", "mirror": "reflect", "zero": "grid-constant"}
ONE_BORDER = {"double": "mirror", "vec2": "wrap", "vec3": "zero", "vec4": "clamp"}


def borders(case):
    """Each is a kernel of its own, so only float tries them all."""
    return MODES.items() if case.element == "float" else [(name := ONE_BORDER[case.element], MODES[name])]


def picture(case, rank=2):
    return case.sample(*(case.size, 5, 4)[:rank]) if case.size != 1 else case.sample(*[1] * rank)


def agrees(result, source, function, *arguments, rank=2, **options):
    """`function` is for one channel."""
    array = source.array.astype(float)
    channels = np.moveaxis(array, -1, 0) if array.ndim > rank else [array]
    expected = np.stack([function(channel, *arguments, **options) for channel in channels], -1)
    expected = expected if array.ndim > rank else expected[..., 0]
    assert (result.dtype, result.shape) == (source.array.dtype, expected.shape)
    np.testing.assert_allclose(result, expected, *((1e-14, 3e-14) if result.dtype == np.float64 else (1e-7, 3e-5)))


@oracle("image.blur")
def blur(case):
    image = picture(case)
    for border, mode in borders(case):
        for sigma in (0, 0.7, 40):  # the last reaches many times across the image
            agrees(case.run(image=image, sigma=sigma, border=border), image, ndimage.gaussian_filter, sigma, mode=mode)


@oracle("image.convolve")
def convolve(case):
    image = picture(case)
    for border, mode in borders(case):
        for shape in ((3, 3), (2, 5), (1, 4)):
            weights = case.random.uniform(-1, 1, shape)
            agrees(case.run(image=image, weights=weights, border=border), image, ndimage.convolve, weights, mode=mode)


@oracle("image.gradient", "image.gradient_3d")
def gradient(case):
    port, axes = ("field", ["dx", "dy", "dz"]) if case.id.endswith("3d") else ("image", ["dy", "dx"])
    field = picture(case, len(axes))
    for border, mode in borders(case):
        slopes = case.run(**{port: field}, spacing=0.25, border=border)
        for axis, name in enumerate(axes):
            agrees(slopes[name], field, ndimage.correlate1d, [-2, 0, 2], axis, mode=mode, rank=len(axes))


@oracle("image.laplacian", "image.laplacian_3d")
def laplacian(case):
    port, rank = ("field", 3) if case.id.endswith("3d") else ("image", 2)
    field = picture(case, rank)
    for border, mode in borders(case):
        result = case.run(**{port: field}, spacing=0.5, border=border)
        agrees(result / 4, field, ndimage.laplace, mode=mode, rank=rank)


@oracle("image.resize")
def resize(case):
    def pillow(channel, rows, columns):
        return Image.fromarray(channel.astype(np.float32)).resize((columns, rows), Image.Resampling.BILINEAR)

    image = picture(case)
    assert case.run(image=image, rows=0, columns=3).shape == (0, 3, *image.array.shape[2:])
    if not case.size:
        with pytest.raises(kg.Error, match="'image' is empty"):
            case.run(image=image)
        return
    zoom = np.divide((20, 11), image.array.shape[:2])
    larger = case.run(image=image, rows=20, columns=11)
    agrees(larger, image, ndimage.zoom, zoom, order=1, mode="nearest", grid_mode=True)
    for rows, columns in ((3, 2), (1, 1), (2, 9)):
        result = case.run(image=image, rows=rows, columns=columns).astype(np.float32)  # all that Pillow holds
        agrees(result, Typed(image.type, image.array.astype(np.float32)), pillow, rows, columns)


@oracle("image.sample")
def sample(case):
    image, position = case.sample(max(case.size, 1), 4), case.sample(case.size, 6, low=-2, high=3, element="vec2")
    places = np.moveaxis(position.array[..., ::-1] * image.array.shape[:2] - 0.5, -1, 0)
    for border, mode in borders(case):
        result = case.run(image=image, position=position, border=border)
        agrees(result, image, ndimage.map_coordinates, places, order=1, mode=mode)
    if case.element == "float" and case.size:
        far = case.run(image=image, position=[[[1e30, np.inf], [-1e30, -1], [np.nan, 0]]])
        np.testing.assert_array_equal(far, [[image.array[-1, -1], image.array[0, 0], np.nan]])
        with pytest.raises(kg.Error, match="'image' is empty"):
            case.run(image=case.sample(0, 4), position=position)
