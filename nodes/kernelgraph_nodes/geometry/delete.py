"""Removing points or triangles, with all their attributes."""

import math
from typing import Annotated

import warp as wp

from kernelgraph import Port
from kernelgraph.formats.parts import corner_list, domain
from kernelgraph.formats.polygons import SAME_FACE
from kernelgraph.model.declare import composite
from kernelgraph.model.errors import InputError
from kernelgraph.model.types import Type
from kernelgraph.runtime.composites import Composer, Output
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.axes import outline
from kernelgraph_nodes.array.composing import running_totals
from kernelgraph_nodes.geometry.composing import NO_TRIANGLES, as_attribute, as_numbers, checked, outlines
from kernelgraph_nodes.geometry.meshes import Geometry, Made, listed


class _Selection:
    """The rows of a list that stay."""

    def __init__(self, kernels: Composer, stays: Value) -> None:
        self.kernels, self.stays, self.size = kernels, stays, stays.shape[0]
        self.totals = running_totals(kernels, stays, 0, "int", 1)
        self.count = int(kernels.map("inputs.x[-1]", {}, (), "int", x=self.totals)) if self.size else 0

    def of(self, values: Value, width: int, renumbered: "_Selection | None" = None) -> Value:
        """As a table of numbers. Indices of points are `renumbered`."""
        table, more = as_numbers(values, self.size, width), {"numbers": renumbered.totals} if renumbered else {}
        value = "inputs.numbers[inputs.x[i, j]] - 1" if renumbered else "inputs.x[i, j]"
        body = f"if inputs.stays[i]:\n    outputs.result[inputs.totals[i] - 1, j] = {value}"
        threads, outputs = {"i": self.size, "j": width}, {"result": Output(table.type.name, (self.count, width))}
        inputs = {"x": table, "stays": self.stays, "totals": self.totals} | more
        return self.kernels.launch(body, threads, outputs, **inputs)["result"]


def _with_all_points(kernels: Composer, indices: Value, stays: Value) -> Value:
    body = " and ".join(f"inputs.stays[inputs.x[i][{corner}]]" for corner in range(indices.layout[1]))
    return kernels.map(body, {"i": indices.shape[0]}, (), "bool", x=indices, stays=stays)


def _whole_faces(kernels: Composer, stays: Value, same_face: Value) -> Value:
    """The triangles of the polygons that lose none."""
    threads = {"i": stays.shape[0]}
    joins = running_totals(kernels, same_face, 0, "int", 1)  # so a triangle's polygon is its number less this
    body = "wp.atomic_add(outputs.lost, wp.max(i - inputs.joins[i], 0), wp.where(inputs.stays[i], 0, 1))"
    lost = kernels.launch(body, threads, {"lost": Output("int", stays.shape)}, joins=joins, stays=stays)
    return kernels.map("inputs.lost[wp.max(i - inputs.joins[i], 0)] == 0", threads, (), "bool", joins=joins, **lost)


def _still_used(kernels: Composer, count: int, triangles: Value, stays: Value, lines: Value | None) -> Value:
    """The points, but for those that only deleted triangles used."""
    body = "wp.atomic_max(outputs.use, inputs.x[i][j], wp.where(inputs.stays[i], 2, 1))"
    outputs = {"use": Output("int", (count,))}
    uses = kernels.launch(body, {"i": stays.shape[0], "j": 3}, outputs, x=triangles, stays=stays)
    if lines:
        body, outputs = "wp.atomic_max(outputs.ends, inputs.x[i][j], 1)", {"ends": Output("int", (count,))}
        uses |= kernels.launch(body, {"i": lines.shape[0], "j": 2}, outputs, x=lines)
    return kernels.map("inputs.use[i] != 1" + " or inputs.ends[i] > 0" * bool(lines), {"i": count}, (), "bool", **uses)


@composite("geometry.delete", title="Delete Geometry", synonyms=["blast", "remove", "mask", "filter", "cull"])
def delete(
    kernels: Composer,
    /,
    geometry: Geometry,
    mask: Annotated[wp.array[bool], Port("True for each point or triangle that is to go.")],
    elements: Annotated[str, Port("What the mask has a value for.", choices=["points", "triangles"])] = "points",
    invert: Annotated[bool, Port("Delete those where the mask is false instead.")] = False,
) -> Made:
    """Remove points or triangles. The rest keep their order and their attributes.

    A point takes its polygons and lines with it. Deleting triangles also removes the points that only they used.
    """
    geometry = checked(geometry, "geometry")
    shapes, triangles, lines = outlines(geometry), geometry.get("triangles", NO_TRIANGLES), geometry.get("lines")
    if mask.shape[0] != (count := len(shapes.get(elements, ()))):
        raise InputError(f"there are {count} {elements} but {mask.shape[0]} values in 'mask'; give one for each")
    stays = {elements: kernels.map("inputs.x[i] == inputs.invert", {"i": count}, (), "bool", x=mask, invert=invert)}
    has_polygons = SAME_FACE in geometry and domain(SAME_FACE, shapes) == "triangles"
    same_face = geometry[SAME_FACE].cast(Type("bool", 1)) if has_polygons else None
    if elements == "triangles":
        stays["points"] = _still_used(kernels, len(shapes["points"]), triangles, stays["triangles"], lines)
    elif "triangles" in geometry:
        whole = _with_all_points(kernels, triangles, stays["points"])
        stays["triangles"] = _whole_faces(kernels, whole, same_face) if same_face else whole
    if lines:
        stays["lines"] = _with_all_points(kernels, lines, stays["points"])
    if same_face:
        body, threads = "inputs.x[i] and inputs.stays[wp.max(i - 1, 0)]", {"i": same_face.shape[0]}
        geometry[SAME_FACE] = kernels.map(body, threads, (), "bool", x=same_face, stays=stays["triangles"])

    selections = {owner: _Selection(kernels, value) for owner, value in stays.items()}
    for name, values in geometry.items():
        if (owner := domain(name, shapes)) == "corners":
            selection, each = selections["triangles"], (3, *listed(name, shapes).shape[1:])
            layout = corner_list(outline((selection.count, *each)), outline((selections["points"].count,))).shape
        elif owner:
            selection, each = selections[owner], values.layout[1:]
            layout = (selection.count, *each)
        else:
            continue
        numbering = selections["points"] if name in ("triangles", "lines") else None
        geometry[name] = as_attribute(name, selection.of(values, math.prod(each), numbering), layout)
    return geometry
