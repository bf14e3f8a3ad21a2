"""Joining two pieces of geometry, with all their attributes."""

import math

import numpy as np

from kernelgraph.formats.parts import corner_list, domain, plain_value
from kernelgraph.model import instances
from kernelgraph.model.declare import composite
from kernelgraph.model.errors import InputError
from kernelgraph.model.types import ANY, BUNDLE, Type, element_named
from kernelgraph.runtime.composites import Composer, Output
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.axes import outline
from kernelgraph_nodes.array.composing import total
from kernelgraph_nodes.geometry.composing import (
    NO_TRIANGLES,
    Attributes,
    as_attribute,
    as_numbers,
    at_corners,
    check_corners,
    outlines,
    point_normals,
    points_of,
    repeated,
)
from kernelgraph_nodes.geometry.meshes import Instanced, Made, check_counts, listed

_GREY = 0.8


class _Part:
    def __init__(self, geometry: Attributes, port: str) -> None:
        self.points, self.triangles = points_of(geometry, port), geometry.get("triangles", NO_TRIANGLES)
        self.values = geometry | {"points": self.points}
        self.outlines = outlines(self.values)
        check_corners(self.points, self.triangles)
        check_counts(self.outlines)

    def shape(self, owner: str) -> tuple[int, ...]:
        """Of an attribute that has a number for each of the points, the corners or the like."""
        return self.triangles.layout if owner == "corners" else (len(self.outlines.get(owner, ())),)

    def piece(self, kernels: Composer, name: str, owner: str) -> Value:
        """Its own values. Those for corners are by [triangle, corner]."""
        if owner != "corners":
            return self.values[name]
        values, rows, count = self.values[name], listed(name, self.outlines).shape, self.triangles.shape[0]
        if (own := domain(name, self.outlines)) != "corners":
            row = "inputs.triangles[i // 3][i % 3]" if own == "points" else "i // 3"
            values = at_corners(kernels, values, rows, count, row, triangles=self.triangles)
        return values.viewed(ANY, (count, 3, *rows[1:]))

    def stand_in(self, kernels: Composer, name: str, owner: str, other: "_Part") -> Value:
        """For an attribute that only the other has."""
        like, rows = other.values[name], listed(name, other.outlines).shape
        if name == "normals":
            return point_normals(kernels, self.points, self.triangles)
        if name == "radii" and rows[0] and not self.triangles.shape[0]:
            mean = total(kernels, "term = inputs.x[i]", {"i": rows[0]}, [0], "float", (), rows[0], x=like)
            return repeated(kernels, mean, "float", self.points.shape[0])
        value = _GREY if name == "colors" else plain_value(name, like.dtype)
        return Value(BUNDLE, {name: np.full(self.shape(owner) + rows[1:], value, like.dtype)}).attributes[name]


def _joined(kernels: Composer, a: Value, b: Value, offset: int | None) -> Value:
    """The numbers of `a` and then those of `b`, with any offset added to the latter."""
    if not (a.type.is_numeric and a.type.rank == 1 and a.type.stored_like(b.type)):
        common = Type(str(element_named(np.result_type(a.dtype, b.dtype))), 1)
        a, b = (as_numbers(x, math.prod(x.layout)) for x in (a, b))
        a, b = ((x.as_counts() if x.dtype == bool != common.element.dtype else x).cast(common) for x in (a, b))
    numbers = {} if offset is None else {"offset": offset}
    added = f" + wp.{a.type.element.warp}(inputs.offset)" * len(numbers)
    body = f"""
        if i < inputs.a.shape[0]:
            outputs.result[i] = inputs.a[i]
        else:
            outputs.result[i] = inputs.b[i - inputs.a.shape[0]]{added}
    """
    count = a.shape[0] + b.shape[0]
    return kernels.launch(body, {"i": count}, {"result": Output(a.type.name, (count,))}, a=a, b=b, **numbers)["result"]


def merged(kernels: Composer, a: Attributes, b: Attributes) -> Attributes:
    """Of geometry with no copies."""
    parts, whole = (_Part(a, "a"), _Part(b, "b")), dict[str, Value]()
    for name in dict.fromkeys(["points", *a, *b]):
        holders = [part for part in parts if name in part.values]
        domains = [domain(name, part.outlines) for part in holders]
        # If one part has values at corners, the other's are copied to its corners.
        if not (owner := "corners" if "corners" in domains and None not in domains else domains[0]):
            whole[name] = holders[0].values[name]
            continue
        first, second = (
            part.piece(kernels, name, owner) if part in holders else part.stand_in(kernels, name, owner, holders[0])
            for part in parts
        )
        if second.layout != parts[1].shape(owner) + first.layout[len(parts[0].shape(owner)) :]:
            raise InputError(
                f"'{name}' has shape {first.layout} in a, one value for each of its {owner}, but {second.layout} in "
                "b; make them alike, or give one another name"
            )
        layout = (first.layout[0] + second.layout[0], *first.layout[1:])
        if owner == "corners":
            layout = corner_list(outline(layout), outline(whole["points"].shape)).shape
        offset = parts[0].points.shape[0] if name in ("triangles", "lines") else None
        whole[name] = as_attribute(name, _joined(kernels, first, second, offset), layout)
    return whole


@composite("geometry.merge", synonyms=["join", "combine", "append"])
def merge(kernels: Composer, /, a: Instanced, b: Instanced) -> Made:
    """Two pieces of geometry as one, with the points of `a` first.

    Where one lacks an attribute, normals are worked out, colours are light grey, particles get the other's mean radius,
    `alpha` and `scales` are 1, and the rest is zero. If one has `uvs` at corners, so has the result. An attribute that
    is not one value for each point, triangle or corner is taken from `a`, or else `b`. Copies stay instances,
    and come after all other points when they are made real.
    """
    (a, a_sets), (b, b_sets) = instances.split(a), instances.split(b)
    is_bare = (a_sets and not a) or (b_sets and not b)
    return instances.joined(a | b if is_bare else merged(kernels, a, b), a_sets + b_sets)
