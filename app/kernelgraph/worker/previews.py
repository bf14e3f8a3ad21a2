"""Values reduced to what a view can show. Big arrays never leave the worker."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kernelgraph.model.types import Type
from kernelgraph.model.values import Array, finite_range, summarise
from kernelgraph.runtime.value import Value, digest
from kernelgraph.worker.messages import Preview, View

_IMAGE_SIDE = 1536
_CURVE_POINTS = 4000
_POINTS = 200_000
_TABLE_ROWS, _TABLE_COLUMNS = 1000, 256


def make(values: Mapping[str, Value], view: View, shown: str, colors: Value | None) -> Preview | None:
    """The preview of one of a node's outputs, unless it is the one already `shown`. `colors` are for points."""
    port = view.port if view.port and view.port in values else next(iter(values))
    value = values[port]
    key = digest(value.key, value.type, port, view.kind)
    if key == shown:
        return None
    array = value.array
    rank = value.type.rank if value.type.is_numeric else _guess_rank(array)
    kinds = _kinds(value.type, array, rank)
    kind = view.kind if view.kind and view.kind in kinds else kinds[0]
    label = str(value.type) if value.type.name != "any" else str(array.dtype)
    summary = f"{label}  {summarise(array, rank)}"
    fields: dict[str, Any]
    with np.errstate(all="ignore"):
        if kind == "image":
            summary += ", middle slice" if rank > 2 else ""
            fields = _image(array[tuple(size // 2 for size in array.shape[: rank - 2])])
        elif kind == "curve":
            fields = _curve(array.reshape(len(array), -1))
        elif kind == "points":
            fields = _points(array, rank, colors.array if colors and colors.shape == value.shape else None)
        else:
            fields = _table(array, rank)
            rows, columns = fields["data"].shape
            summary += f", first {rows} × {columns} shown" if rows * columns < array.size else ""
    return Preview(key, port, kind, kinds, summary, **fields)


def _guess_rank(array: Array) -> int:
    """For an array with no element type, as a file gives it: a short last axis looks like vectors."""
    return array.ndim - (array.ndim > 1 and array.shape[-1] in (2, 3, 4) and len(array) > 4)


def _kinds(type: Type, array: Array, rank: int) -> tuple[str, ...]:
    element = array.shape[rank:]
    if not rank or not array.size or element not in [(), (2,), (3,), (4,)]:
        return ("table",)
    spatial = element in [(2,), (3,)] and array.dtype.kind == "f" and not type.name.startswith("color")
    points = ("points",) if spatial else ()
    if rank > 1:
        return ("image", *points, "table")
    return (
        (*points, "curve", "table")
        if len(array) > 1 and (not element or array.dtype.kind == "f")
        else ("table", "curve")
    )


def _image(array: Array) -> dict[str, Any]:
    """Bytes: colours as they are from 0 to 1, and other numbers stretched over their range."""
    step = math.ceil(max(array.shape[:2]) / _IMAGE_SIDE)
    pixels = array[::step, ::step].astype(np.float32)
    if pixels.shape[2:] == (2,):
        pixels = np.hypot(pixels[..., 0], pixels[..., 1])
    low, high = (0, 255 if array.dtype == np.uint8 else 1) if pixels.ndim == 3 else finite_range(pixels)
    if high == low:  # a flat field: still tell 0 from 1
        low, high = min(low, 0), max(high, 1)
    pixels -= low
    pixels *= 255 / (high - low)
    pixels += 0.5
    np.fmin(np.fmax(pixels, 0, out=pixels), 255, out=pixels)  # which also makes NaN 0
    return {"data": pixels.astype(np.uint8), "step": step}


def _curve(series: Array) -> dict[str, Any]:
    """A long curve keeps the lowest and highest value of each stretch, so that no spike is lost."""
    x = np.arange(0, len(series), math.ceil(len(series) / _CURVE_POINTS))
    if len(x) < len(series):
        extremes = np.stack([np.fmin.reduceat(series, x), np.fmax.reduceat(series, x)], axis=1)
        series, x = extremes.reshape(-1, series.shape[1]), x.repeat(2)
    return {"data": series.astype(float), "x": x}


def _points(array: Array, rank: int, colors: Array | None) -> dict[str, Any]:
    count = math.prod(array.shape[:rank])
    step = math.ceil(count / _POINTS)
    points = array.reshape(count, -1)[::step].astype(np.float32)
    finite = np.isfinite(points).all(axis=1)
    if colors is None or colors.size not in (3 * count, 4 * count):
        return {"data": points[finite]}
    return {"data": points[finite], "colors": colors.reshape(count, -1)[::step][finite, :3].astype(np.float32)}


def _table(array: Array, rank: int) -> dict[str, Any]:
    rows = array if rank or array.ndim == 2 else array[np.newaxis]
    cells = rows.shape[1:]
    data = rows.reshape(len(rows), math.prod(cells))[:_TABLE_ROWS, :_TABLE_COLUMNS]
    if not cells or (array.shape[rank:] == cells and cells in [(2,), (3,), (4,)]):
        return {"data": data, "headers": tuple("xyzw"[: cells[0]]) if cells else ("value",)}
    headers = (", ".join(map(str, np.unravel_index(column, cells))) for column in range(data.shape[1]))
    return {"data": data, "headers": tuple(headers)}
