"""Images, slices of volumes, lists of colours, and the arrows of vector fields."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelgraph.model.values import Array
from kernelgraph.worker.previews.fields import Field
from kernelgraph.worker.previews.painting import paint, scale_for
from kernelgraph.worker.protocol.views import SLICE_AXES, Plane, Region, Tile, View

_ARROWS = 28  # along the longer side of what is in sight
_STRIPES = 360, 720  # the rows and columns of a list's picture


def image(field: Field, view: View) -> dict[str, Any]:
    """Downsample a field to an image, keeping at least one sample for each pixel of the screen."""
    cut = _Cut(field, view)
    plane = cut.of(field.array)
    rows, columns = plane.shape[:2]
    if view.as_text:
        return _readout(field, cut, view.region or Region(0, 0, 1, 1))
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
        directions = [complex(x, -y) for x, y in SLICE_AXES[cut.axis]] if cut.is_upright else [1, 1j, 0]
        strokes = _arrows(plane, region, directions[: field.element[0]])
    depths = tuple(field.shape[axis] for axis in cut.places)
    slices = tuple(cut.places.values())
    described = Plane((rows, columns), tuple(tiles), depths, slices, strokes, cut.axis, cut.is_upright)
    return {"data": tiles[0].pixels, "scale": scale, "plane": described}


class _Cut:
    """How a field becomes rows and columns. A list is drawn as stripes. A volume is by default cut in the middle."""

    def __init__(self, field: Field, view: View) -> None:
        self.rank = rank = field.rank
        self.is_upright = view.kind == "slice" or (view.kind == "arrows" and rank > 2 and field.element == (3,))
        self.axis = (2 if self.is_upright else 0) if view.axis is None else view.axis % 3
        self.places: dict[int, int] = {}  # on each axis that is cut
        for number, axis in enumerate([*range(rank - 3), rank - 3 + self.axis] if rank > 2 else []):
            length = field.shape[axis]
            wanted = view.slices[number] if number < len(view.slices) else length // 2
            self.places[axis] = min(max(wanted, 0), length - 1)

    def of(self, array: Array) -> Array:
        """The plane of the field's array, or of any other with the same leading axes."""
        if self.rank == 1:
            columns = _STRIPES[1]
            return np.broadcast_to(array[np.arange(columns) * len(array) // columns], (*_STRIPES, *array.shape[1:]))
        plane = array[tuple(self.places.get(axis, slice(None)) for axis in range(self.rank))]
        if self.is_upright:
            plane = (plane, plane.swapaxes(0, 1))[self.axis > 0][:: 1 if self.axis == 1 else -1]
        return plane


def _readout(field: Field, cut: _Cut, pixel: Region) -> dict[str, Any]:
    """One element, as the array holds it."""
    indices = [cut.of(np.broadcast_to(along, field.shape)) for along in np.indices(field.shape, sparse=True)]
    rows, columns = indices[0].shape
    if not (0 <= pixel.top < rows and 0 <= pixel.left < columns):
        return {"data": np.zeros(0)}
    index = tuple(along[pixel.top, pixel.left] for along in indices)
    numbers = np.ravel(field.array[index])
    return {"data": numbers, "text": f"[{', '.join(map(str, index))}] = {', '.join(map(str, numbers))}"}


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


def _arrows(plane: Array, region: Region, directions: Sequence[complex]) -> Array:
    """The line segments of a grid of arrows, three for each. The longest arrow spans one cell of the grid."""
    gap = -(-max(region.bottom - region.top, region.right - region.left) // _ARROWS)
    rows, columns = (
        np.arange(start // gap * gap + min(gap, stop - start) // 2, stop, gap)
        for start, stop in ((region.top, region.bottom), (region.left, region.right))
    )
    centers = columns + 0.5 + 1j * (rows[:, np.newaxis] + 0.5)
    vectors = plane[np.ix_(rows, columns)].astype(float) @ np.array(directions, complex)
    drawn = np.isfinite(vectors) & (vectors != 0)
    centers, vectors = centers[drawn], vectors[drawn]
    vectors *= 0.95 * gap / np.abs(vectors).max(initial=1e-300)
    heads = centers + vectors / 2
    ends = heads - vectors * np.array([[1], [0.3 + 0.15j], [0.3 - 0.15j]])
    lines = np.stack([np.broadcast_to(heads, ends.shape), ends], axis=-1).reshape(-1, 2)
    return np.stack([lines.real, lines.imag], axis=-1)
