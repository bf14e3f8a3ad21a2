"""Which threads can meet in an array, and which arrays they fill."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from kernelgraph.compiler.kernel.analysis.uniformity import Strides
from kernelgraph.compiler.kernel.ir import Kernel, Op, split_constant


def accesses(kernel: Kernel) -> dict[int, list[Op]]:
    """Those of each array that the kernel writes to."""
    found = defaultdict[int, list[Op]](list)
    for op in kernel.ops("load", "store", "update", "exchange"):
        found[op.data.array].append(op)
    return {array: ops for array, ops in found.items() if any(op.kind != "load" for op in ops)}


def unchecked(index: Op) -> Op:
    while index.kind == "index":
        index = index.args[0]
    return index


def lanes_keep_apart(kernel: Kernel, ops: list[Op], strides: Strides) -> bool:
    """Whether, on some axis, the accesses share a base that puts each lane in a block of its own."""
    for indices in zip(*map(kernel.indices, ops), strict=True):
        bases, offsets = zip(*map(split_constant, indices), strict=True)
        base = bases[0]
        if len(set(bases)) == 1 and not base.enclosing_loop() and max(offsets) - min(offsets) < abs(strides[base] or 0):
            return True
    return bool(kernel.parameters[ops[0].data.array].is_private)


def rows_keep_apart(kernel: Kernel, ops: Iterable[Op]) -> bool:
    """Whether some axis is always indexed by the first of the thread's indices, or by its point of a hash grid."""
    for indices in zip(*map(kernel.indices, ops), strict=True):
        index, *others = set(map(unchecked, indices))
        if index.kind == "result" and index.args[0].kind == "call" and index.args[0].data.name == "hash_grid_point_id":
            index = unchecked(index.args[0].args[1])
        if not others and (index.kind, index.data) == ("tid", 0):
            return True
    return False


def threads_keep_apart(kernel: Kernel, ops: list[Op]) -> bool:
    """Whether no two threads use one element."""
    axes = (set(map(unchecked, indices)) for indices in zip(*map(kernel.indices, ops), strict=True))
    own = {index.data for index, *others in axes if index.kind == "tid" and not others}
    return len(own) == kernel.rank or kernel.parameters[ops[0].data.array].is_private


def calls_commute(kernel: Kernel) -> bool:
    """Whether its calls may come in any order."""
    calls = (op.data for op in kernel.ops("call"))
    return not any(call.has_effects or any(kernel.parameters[k].is_written for k in call.arrays) for call in calls)


def covered(kernel: Kernel) -> dict[int, tuple[int | tuple[int], ...]]:
    """The arrays that are never read, and in which each thread surely stores a block of its own, such as `y[:, i, j]`.

    Each has the shape in which that is all of it. A tuple there stands for an axis of the launch.
    """
    found = {}
    handed_on = {array for op in kernel.ops("call") for array in op.data.arrays}
    for array, ops in accesses(kernel).items():
        if array in handed_on or any(op.kind != "store" for op in ops):
            continue
        stored = _surely_stored(kernel, kernel.root, array)
        axes = [set(axis) for axis in zip(*(place for place, _ in stored), strict=True)]
        shape = tuple(len(axis) if axis == set(range(len(axis))) else min(axis, key=str) for axis in axes)
        sizes = [size for size in shape if isinstance(size, int)]
        is_each_axis_once = sorted(size for size in shape if isinstance(size, tuple)) == [
            (k,) for k in range(kernel.rank)
        ]
        is_regular = all(
            axis == (set(range(size)) if isinstance(size, int) else {size})
            for axis, size in zip(axes, shape, strict=True)
        )
        if is_each_axis_once and is_regular and len(stored) == math.prod(sizes) * kernel.parameters[array].count:
            found[array] = shape
    return found


def _surely_stored(kernel: Kernel, region: Op, array: int) -> set[tuple[tuple[int | tuple[int], ...], int]]:
    """Each place and component that a region always stores to, among those at constants and thread indices."""
    stored, branches = set(), dict[Op, set[Any]]()
    for op in region.body:
        if op.kind == "store" and op.data.array == array:
            indices = [unchecked(index) for index in kernel.indices(op)]
            if all(index.kind in ("constant", "tid") for index in indices):
                place = tuple(index.data if index.is_constant else (index.data,) for index in indices)
                stored |= {(place, component) for component in op.data.components}
        elif op.kind == "when":
            branches.setdefault(op.args[0], set()).update(_surely_stored(kernel, op, array))
    for condition, places in branches.items():
        stored |= places & branches.get(condition.args[0], set()) if condition.kind == "not" else set()
    return stored
