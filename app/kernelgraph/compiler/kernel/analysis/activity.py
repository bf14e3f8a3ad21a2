"""Activity analysis: the values that a gradient can pass through."""

from collections.abc import Container

from kernelgraph.compiler.kernel import ir
from kernelgraph.compiler.kernel.ir import FLOATS, Kernel, Op
from kernelgraph.compiler.kernel.primitives import PRIMITIVES


def active_values(kernel: Kernel, parameters: Container[int]) -> set[Op]:
    """Those that depend on some parameters. A mesh's id can be one, and so is a call that takes any."""
    active, ops, count = set[Op](), kernel.ops(), -1
    while count < (count := len(active)):
        for op in ops:
            if op.kind == "loop":
                for first, own, following, result in zip(op.args, *op.data[:2], op.results, strict=True):
                    active.update((own, result) if first in active or following in active else ())
            elif _is_active(op, active, parameters):
                active.update([op], (result for result in op.results if result.type in FLOATS))
    return active


def _is_active(op: Op, active: set[Op], parameters: Container[int]) -> bool:
    if op.kind in ("argument", "load"):
        return op.data[0] in parameters
    if op.kind == "call" and any(array in parameters for array in op.data.arrays):
        return op.data.adjoint is not None
    if active.isdisjoint(op.args):
        return False
    if op.kind == "call":
        return op.data.adjoint is not None
    if op.kind == "cast":
        return op.type in FLOATS and op.args[0].type in FLOATS
    is_smooth = op.kind in PRIMITIVES and PRIMITIVES[op.kind].derivative and op.type in FLOATS
    return bool(is_smooth) or op.kind in ("select", "record", "bits")


def is_sum(loop: Op, position: int) -> bool:
    """Whether a loop only ever adds to a value that it carries. The adjoint of that is then the same throughout."""
    sums = {loop.data.carried[position]}
    for op in ir.walk(loop.body):
        is_summed = [arg in sums for arg in op.args]
        if op.kind == "loop":
            inner = [k for k, is_one in enumerate(is_summed) if is_one]
            if (
                len(inner) > 1
                or not all(is_sum(op, k) for k in inner)
                or sums.intersection(ir.uses(op)[len(op.args) :])
            ):
                return False
            sums.update(op.results[k] for k in inner)
        elif any(is_summed):
            allowed = {"add": ([True, False], [False, True]), "sub": ([True, False],), "select": ([False, True, True],)}
            if is_summed not in allowed.get(op.kind, ()):
                return False
            sums.add(op)
    return [value in sums for value in loop.data.nexts] == [k == position for k in range(len(loop.args))]
