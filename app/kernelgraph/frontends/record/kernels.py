"""A script's kernels as nodes, and Warp's types by the names that a graph has for them."""

import ast
import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import warp as wp

from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import blank
from kernelgraph.model.ports import Table
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.types import composite_named, element_named
from kernelgraph.warp_private.types import parts

_FAMILIES = {"quaternion": "quat", "transformation": "transform"}
COPY_RANGE = """\
from typing import Any


@wp.kernel
def copy_range(source: wp.array[Any], target: wp.array[Any], source_offset: int, target_offset: int):
    i = wp.tid()
    target[target_offset + i] = source[source_offset + i]
"""


@dataclass(frozen=True, eq=False)
class Definition:
    name: str
    table: Table
    spec: NodeSpec
    arguments: tuple[tuple[str, str], ...]  # each parameter or `struct.member`, and its port, as `outputs.x`
    rank: int  # how many indices `wp.tid()` gives, or 0 if that is not plain to see
    # The arrays whose own element each thread sets and never reads, each with the hash grid that orders the threads.
    overwritten: dict[str, str | None]


@functools.lru_cache(maxsize=1024)
def define(code: str) -> Definition:
    """Kernels of one text share a definition, as those that a factory makes on each frame do."""
    table = {"type": "kernel", "code": code}
    graph = blank()
    spec = replace(graph, data=graph.data | {"nodes": {"node": table}}).spec("node", {})
    if spec.problem or not spec.signature:
        raise InputError(spec.problem or "its parameters cannot be read")
    name, body = spec.signature.kernel, ast.parse(spec.signature.code).body
    function = [node for node in body if isinstance(node, ast.FunctionDef) and node.name == name][-1]
    return Definition(name, table, spec, spec.signature.arguments, *_overwritten(function))


def _overwritten(function: ast.FunctionDef) -> tuple[int, dict[str, str | None]]:
    """What such an array held before does not matter, so it needs no link. In doubt, an array is left out."""
    names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
    stores = [name.id for name in names if isinstance(name.ctx, ast.Store)]
    rank, indices = int("wp.tid()" in ast.unparse(function)), dict[str, str | None]({"wp.tid()": None})
    for statement in function.body:
        match statement:
            case ast.Assign([target], ast.Call(callee, arguments)):
                variables = [ast.unparse(each) for each in getattr(target, "elts", [target])]
                is_fixed = all(stores.count(variable) == 1 for variable in variables)
                match ast.unparse(callee), *map(ast.unparse, arguments):
                    case ["wp.tid"]:
                        rank = len(variables)
                        indices |= {ast.unparse(target): None} if is_fixed else {}
                    case "wp.hash_grid_point_id", grid, index if is_fixed and indices.get(index, "") is None:
                        indices[ast.unparse(target)] = grid

    def stored(body: list[ast.stmt]) -> set[tuple[str, str]]:
        """On every way through."""
        found = set()
        for statement in body:
            match statement:
                case _ if any(isinstance(node, ast.Return) for node in ast.walk(statement)):
                    break
                case ast.Assign([ast.Subscript(ast.Name(array), index)]):
                    found.add((array, ast.unparse(index)))
                case ast.If(_, first, second):
                    found |= stored(first) & stored(second)
        return found

    targets = [
        target.value
        for node in ast.walk(function)
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Subscript)
    ]
    used = {name.id for name in names if name not in targets}
    return rank, {array: indices[i] for array, i in sorted(stored(function.body)) if i in indices and array not in used}


@functools.cache
def element_name(dtype: Any) -> str:
    family, name, shape, scalar = parts(dtype)
    found = None
    if family in ("scalar", "vector", "matrix", *_FAMILIES) and "bfloat16" not in (
        name,
        getattr(scalar, "__name__", ""),
    ):
        numpy, sizes = np.dtype(scalar.__name__ if scalar else name), tuple(size or 0 for size in shape)
        found = composite_named(numpy, sizes) if sizes else element_named(numpy)
    if not found:
        raise InputError(f"a graph has no type for {wp.types.type_repr(dtype)}; pass numbers, vectors or matrices")
    return _FAMILIES[family] + found[4:] if family in _FAMILIES else found
