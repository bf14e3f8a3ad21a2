"""Images, slices of volumes, and the arrows of vector fields."""

from typing import Any

import numpy as np

from kernelgraph.model.values import Array
from kernelgraph.worker.previews.fields import Field
from kernelgraph.worker.previews.painting import paint, scale_for
from kernelgraph.worker.protocol.views import Plane, Region, Tile, View

_ARROWS = 28  # along the longer side of what is in sight


def image(field: Field, view: View) -> dict[str, Any]:
    """Downsample a field to an image, keeping at least one sample for each pixel of the screen."""
    index, cut = _cut(field, view)
    plane = field.array[index]
    rows, columns = plane.shape[:2]
    whole = Region(0, 0, rows, columns)
    region = _within(view.region or whole, whole)
    samples, step = _sampled(plane, whole, view)
    are_colors = field.element in [(3,), (4,)] and view.kind != "arrows"
    scale = scale_for(samples, field, view, are_colors)
    tiles = [Tile(paint(samples, field, scale), step)]
    if _step(region, view) < step:
        samples, step = _sampled(plane, region, view)
        tiles.append(Tile(paint(samples, field, scale), step, region.top, region.left))
    strokes = None
    if view.kind == "arrows":
        # An image's x is along its columns. In a volume, each component is along the axis with its number.
        is_volume = field.rank > 2 and field.element == (3,)
        strokes = _arrows(plane, region, [axis for axis in (2, 1, 0) if axis != view.axis] if is_volume else [0, 1])
    depths, slices = tuple(field.shape[axis] for axis in cut), tuple(index[axis] for axis in cut)
    described = Plane((rows, columns), tuple(tiles), depths, slices, strokes)
    return {"data": tiles[0].pixels, "scale": scale, "plane": described}


def readout(field: Field, view: View) -> dict[str, Any]:
    """One element, as the array holds it."""
    index, _ = _cut(field, view)
    place = iter((view.region or (0, 0))[:2])
    index = tuple(next(place) if isinstance(part, slice) else part for part in index)
    if not all(0 <= part < length for part, length in zip(index, field.shape, strict=True)):
        return {"data": np.zeros(0)}
    numbers = np.ravel(field.array[index])
    return {"data": numbers, "text": f"[{', '.join(map(str, index))}] = {', '.join(map(str, numbers))}"}


def _cut(field: Field, view: View) -> tuple[tuple[Any, ...], list[int]]:
    """The index that leaves two axes, and the axes that it cuts: by default in the middle."""
    cut = [*range(field.rank - 3), field.rank - 3 + view.axis % 3] if field.rank > 2 else []
    index: list[Any] = [slice(None)] * field.rank
    for number, axis in enumerate(cut):
        length = field.shape[axis]
        index[axis] = min(max(view.slices[number], 0), length - 1) if number < len(view.slices) else length // 2
    return tuple(index), cut


def _within(region: Region, whole: Region) -> Region:
    """Clip a region to the whole, keeping at least one pixel."""
    top, left = min(max(region.top, 0), whole.bottom - 1), min(max(region.left, 0), whole.right - 1)
    bottom, right = min(max(region.bottom, top + 1), whole.bottom), min(max(region.right, left + 1), whole.right)
    return Region(top, left, bottom, right)


def _step(region: Region, view: View) -> int:
    width, height = view.size
    return max(1, (region.bottom - region.top) // height, (region.right - region.left) // width)


def _sampled(plane: Array, region: Region, view: View) -> tuple[Array, int]:
    step = _step(region, view)
    samples = plane[region.top : region.bottom : step, region.left : region.right : step]
    if samples.ndim == 3 and samples.strides[2] == samples.itemsize and not samples.flags.c_contiguous:
        # NumPy copies whole elements several times faster than it does their components.
        samples = samples.view(f"V{samples.shape[2] * samples.itemsize}").copy().view(samples.dtype)
    return np.ascontiguousarray(samples), step


def _arrows(plane: Array, region: Region, components: list[int]) -> Array:
    """The line segments of a grid of arrows, three for each. The longest arrow spans one cell of the grid."""
    gap = -(-max(region.bottom - region.top, region.right - region.left) // _ARROWS)
    rows, columns = (
        np.arange(start // gap * gap + min(gap, stop - start) // 2, stop, gap)
        for start, stop in ((region.top, region.bottom), (region.left, region.right))
    )
    x, y = np.moveaxis(plane[np.ix_(rows, columns, np.array(components))].astype(float), -1, 0)
    centers, vectors = columns + 0.5 + 1j * (rows[:, np.newaxis] + 0.5), x + 1j * y
    drawn = np.isfinite(vectors) & (vectors != 0)
    centers, vectors = centers[drawn], vectors[drawn]
    vectors *= 0.95 * gap / np.abs(vectors).max(initial=1e-300)
    heads = centers + vectors / 2
    ends = heads - vectors * np.array([[1], [0.3 + 0.15j], [0.3 - 0.15j]])
    lines = np.stack([np.broadcast_to(heads, ends.shape), ends], axis=-1).reshape(-1, 2)
    return np.stack([lines.real, lines.imag], axis=-1)
