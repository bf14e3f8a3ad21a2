"""The calls that build meshes, hash grids, volumes, BVHs and textures in a script."""

from typing import NamedTuple

from kernelgraph.compiler.graph import ir
from kernelgraph.export.warp_script.operands import Operands
from kernelgraph.export.warp_script.text import warp_type
from kernelgraph.model.types import Type

_POINTS, _NO_POINTS = Type("vec3", 1), "wp.zeros(0, dtype=wp.vec3)"


class Builder(NamedTuple):
    function: str  # in `support`
    parts: dict[str, Type | None]  # the attributes that it takes. Those with no type are given as NumPy has them.
    nothing: list[str]  # its arguments for an optional input with no link
    takes_previous: bool = False


BUILDERS = {
    "mesh": Builder(
        "build_mesh",
        {"points": _POINTS, "triangles": Type("vec3i", 1), "velocities": _POINTS},
        [_NO_POINTS, "wp.zeros(0, dtype=wp.vec3i)"],
        takes_previous=True,
    ),
    "hashgrid": Builder(
        "build_hash_grid",
        {"points": _POINTS, "cell_size": None, "dimensions": None},
        [_NO_POINTS, "1.0"],
        takes_previous=True,
    ),
    "volume": Builder(
        "build_volume",
        dict.fromkeys(["values", "origin", "voxel_size", "background"]),
        ["np.zeros((0, 0, 0))", "(0, 0, 0)", "1.0", "0.0"],
    ),
    "bvh": Builder("build_bvh", {"lowers": _POINTS, "uppers": _POINTS, "groups": Type("int", 1)}, [_NO_POINTS] * 2),
    "texture": Builder(
        "build_texture",
        dict.fromkeys(["texels", "rank", "filter", "address", "normalized"]),
        ["np.zeros(0)", "2", "0", "0", "False"],
    ),
}


def building(op: ir.Build, operands: Operands) -> tuple[str, list[str]]:
    """The function to call, and its arguments."""
    if op.slot.kind == "volume" and "nanovdb" in op.parts:
        return "wp.Volume.load_from_nvdb", [f"{operands.host(op.parts['nanovdb'])}.tobytes()"]
    builder = BUILDERS[op.slot.kind]
    given = [_argument(op.parts[name], kind, operands) for name, kind in builder.parts.items() if name in op.parts]
    return operands.support(builder.function), given or builder.nothing


def _argument(var: ir.Var, kind: Type | None, operands: Operands) -> str:
    if not kind:
        return operands.host(var)
    if var.dtype != kind.element.dtype:
        return f"wp.array({operands.host(var)}, dtype={warp_type(kind.element)})"
    return operands.array(operands.viewed(var, ir.Var.of(kind, var.layout[:1])))
