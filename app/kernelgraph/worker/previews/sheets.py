"""Tables, a window of rows at a time."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from kernelgraph.model.values import Array
from kernelgraph.worker.previews.fields import Field
from kernelgraph.worker.protocol.views import WINDOW, Region, Sheet, View, tabulated

_FIRST_ROWS, _MOST_ROWS = Region(0, 0, 3 * WINDOW, 0), 8 * WINDOW
_WIDEST_GRID = 64  # a wider array of rank 2 gets a row for each number, as those of higher ranks do
_KEPT_ORDERS = 2
_orders: dict[tuple[str, str], Array] = {}  # since sorting millions of rows takes a second


def table(fields: dict[str, Field], view: View) -> dict[str, Any]:
    """One table of several fields that have the same shape. Their names head the columns."""
    columns: list[tuple[str, str, Array]] = []
    for name, whole in fields.items():
        field = _as_rows(whole) if len(fields) == 1 else whole
        shape, is_grid = field.shape, field.rank != whole.rank
        cells = field.array.reshape(math.prod(shape), math.prod(field.element))
        labels = list(map(str, range(cells.shape[1]))) if is_grid else field.components
        headers = [".".join(filter(None, [name, label])) or "value" for label in labels]
        columns += [(header, field.key, cells[:, number]) for number, header in enumerate(headers)]
    rows, region = math.prod(shape) if columns else 0, view.region or _FIRST_ROWS
    first = min(max(region.top, 0), rows)
    wanted = np.arange(first, min(region.bottom, rows, rows if view.as_text else first + _MOST_ROWS))
    if view.sort is not None and view.sort < len(columns):
        wanted = _order(*columns[view.sort])[rows - 1 - wanted if view.descending else wanted]
    parts = [cells[wanted] for *_, cells in (columns[region.left : region.right] if view.as_text else columns)]
    is_mixed = len({part.dtype for part in parts}) > 1  # and no number is to be shown as another type's
    data = np.stack([part.astype(str) if is_mixed else part for part in parts], axis=1) if parts else np.zeros((0, 0))
    if view.as_text:
        return {"data": np.zeros(0), "text": tabulated(data)}
    indices = np.transpose(np.unravel_index(wanted, shape or (1,))).tolist() if rows else []
    sheet = Sheet(rows, first, [", ".join(map(str, index)) for index in indices])
    return {"data": data, "headers": tuple(header for header, *_ in columns), "sheet": sheet}


def listing(fields: dict[str, Field], view: View) -> dict[str, Any]:
    """A row for each attribute of a bundle."""
    facts = [field.facts for field in fields.values()]
    columns = {
        "attribute": list(fields),
        "type": [each.type for each in facts],
        "shape": [each.size for each in facts],
        "values": [str(replace(each, type="", shape=())) for each in facts],
    }
    return table({name: Field(np.array(texts, str), 1, "", str(texts)) for name, texts in columns.items()}, view)


def _as_rows(field: Field) -> Field:
    """A matrix, or a narrow array of rank 2, is laid out as it is written."""
    is_grid = field.array.ndim == 2 and field.rank != 1 and field.array.shape[1] <= _WIDEST_GRID
    return replace(field, rank=1) if is_grid else field


def _order(header: str, key: str, cells: Array) -> Array:
    """The row order that sorts a column, with NaN last."""
    if (key, header) not in _orders:
        for old in list(_orders)[: 1 - _KEPT_ORDERS]:
            del _orders[old]
        _orders[key, header] = np.argsort(cells, kind="stable")
    return _orders[key, header]
