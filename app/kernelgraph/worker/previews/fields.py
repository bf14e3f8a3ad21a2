"""A value as fields, which are arrays that can be shown, and the statistics of each."""

import math
from dataclasses import dataclass, replace

import numpy as np

from kernelgraph.model.instances import split
from kernelgraph.model.types import GEOMETRY
from kernelgraph.model.values import Array, finite_range, plain
from kernelgraph.runtime.value import Value
from kernelgraph.worker.protocol.views import Facts

_KEPT_FACTS = 8192
_SHORT_TEXT = 200
_LARGEST_ELEMENT = 36  # numbers, in a spatial matrix
_facts: dict[tuple[str, str, int], Facts] = {}  # by the value's key, since each takes a pass over the whole array


@dataclass(frozen=True)
class Field:
    array: Array
    rank: int  # how many of its axes are not those of an element
    type: str
    key: str
    is_linear: bool = False  # its colours are amounts of light, which a screen needs as sRGB

    @staticmethod
    def of(value: Value, rank: int | None = None) -> "Field":
        """In an array with no element type, as a file gives it, a short last axis looks like vectors."""
        array = value.array
        if value.type.is_numeric or value.type.rank:
            rank = value.type.rank
        elif rank is None or rank > array.ndim:
            rank = array.ndim - (array.ndim > 1 and array.shape[-1] in (2, 3, 4) and len(array) > 4)
        rank = rank if math.prod(array.shape[rank:]) <= _LARGEST_ELEMENT else array.ndim
        name = "string" if array.dtype.kind == "U" else str(array.dtype)
        return Field(array, rank, name if value.type.name == "any" else str(value.type), value.key)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[: self.rank])

    @property
    def element(self) -> tuple[int, ...]:
        return tuple(self.array.shape[self.rank :])

    @property
    def has_numbers(self) -> bool:
        return self.array.size > 0 and self.array.dtype.kind != "U"

    @property
    def is_drawable(self) -> bool:
        """Whether its elements are single numbers or short vectors."""
        return self.has_numbers and self.element in [(), (2,), (3,), (4,)]

    @property
    def is_spatial(self) -> bool:
        return self.element in [(2,), (3,)] and self.array.dtype.kind == "f" and not self.is_color

    @property
    def is_color(self) -> bool:
        return self.type.startswith("color")

    @property
    def components(self) -> list[str]:
        if self.element in [(2,), (3,), (4,)]:
            return list(("rgba" if self.is_color else "xyzw")[: self.element[0]])
        return [", ".join(map(str, index)) for index in np.ndindex(self.element)]

    def flattened(self) -> "Field":
        return replace(self, array=self.array.reshape(math.prod(self.shape), *self.element), rank=1)

    @property
    def facts(self) -> Facts:
        if (key := (self.key, self.type, self.rank)) not in _facts:
            if len(_facts) > _KEPT_FACTS:
                _facts.clear()
            _facts[key] = self._measure()
        return _facts[key]

    def _measure(self) -> Facts:
        array = self.array
        if not self.has_numbers:
            return Facts(self.type, self.shape, text=str(array)[:_SHORT_TEXT] if array.size else "empty")
        low, high, nans, infinities = float(array.min()), float(array.max()), 0, 0
        if not (math.isfinite(low) and math.isfinite(high)):
            nans, infinities = int(np.count_nonzero(np.isnan(array))), int(np.count_nonzero(np.isinf(array)))
            low, high = finite_range(array)
        extent = (low, high) if nans + infinities < array.size else None
        return Facts(self.type, self.shape, extent, str(plain(array)) if array.size <= 4 else "", nans, infinities)


def fields_of(bundle: Value) -> dict[str, Field]:
    """A bundle's attributes. One that is as long as the points has an element for each, whatever its other axes."""
    points = bundle.attributes["points"].array.shape[:1] if "points" in bundle.attributes else None
    fields = {}
    for name, value in bundle.attributes.items():
        is_list = name in (*GEOMETRY, "lines") or value.array.shape[:1] == points
        rank = 3 if (bundle.type.name, name) == ("volume", "values") else 1 if is_list else None
        fields[name] = Field.of(value, rank)
    return fields


def facts_of(value: Value) -> Facts:
    if not value.type.is_bundle:
        return Field.of(value).facts
    parts = {name: field.facts for name, field in fields_of(value).items()}
    own, sets = split(parts)
    counted = [name for name in ("points", "triangles", "lines") if name in own and own[name].shape]
    held = [f"{c.each['points'].shape[0]:,} copies of {c.shape['points'].shape[0]:,} points" for c in sets]
    held += [f"{own[name].shape[0]:,} {name}" for name in counted] + [name for name in own if name not in counted]
    nans, infinities = sum(part.nans for part in parts.values()), sum(part.infinities for part in parts.values())
    return Facts(str(value.type), (), None, ", ".join(held) or "empty", nans, infinities, parts)
