"""How values differ between neighbouring threads."""

from typing import TypeAlias

from kernelgraph.compiler.kernel.analysis.loops import continuing, leaving
from kernelgraph.compiler.kernel.ir import INT, Kernel, Op

# What a value grows by from one lane to the next: 0 if it is uniform, and None if it is varying. Only the lanes that
# reach a value count, so a loop's counter is uniform even where the loop is in a divergent branch.
Strides: TypeAlias = dict[Op, int | None]

_LONGEST = 2**16


def find_strides(kernel: Kernel) -> Strides:
    strides: Strides = {}
    varying: set[Op] = set()  # the carried values that were taken to have a stride, and proved not to

    def block(ops: list[Op]) -> None:
        for op in ops:
            if op.kind == "when":
                block(op.body)
            elif op.kind == "loop":
                loop(op)
            elif op.kind == "push":
                strides[op.args[0]] = 0 if strides[op.args[2]] == 0 == strides[op.args[0]] else None
            elif op.kind == "neighbour":
                strides.update(zip(op.results, (0, 0, None), strict=True))
            else:
                strides[op] = int(op.data == kernel.rank - 1) if op.kind == "tid" else _stride(op, strides)
                strides.update(dict.fromkeys(op.results, strides[op]))

    def loop(op: Op) -> None:
        carried = op.data.carried
        while True:
            strides.update(
                {own: None if own in varying else strides[a] for own, a in zip(carried, op.args, strict=True)}
            )
            block(op.body)
            pairs = zip(carried, continuing(op), strict=True)
            if not (wrong := {own for own, following in pairs if strides[own] not in (None, strides[following])}):
                break
            varying.update(wrong)
        for result, last in zip(op.results, leaving(op), strict=True):
            strides[result] = strides[last] if strides[op.data.again] == 0 else None

    block(kernel.root.body)
    return strides


def _stride(op: Op, strides: Strides) -> int | None:
    given = [strides[arg] for arg in op.args]
    if op.kind == "highest" or all(stride == 0 for stride in given):
        return 0
    if None in given or op.args[-1].type != INT:
        return None
    a, b = given[-2:] if given[1:] else (0, 0)
    assert a is not None and b is not None
    if op.kind in ("add", "sub"):
        return a + b if op.kind == "add" else a - b
    if op.kind == "mul" and op.args[1].is_constant and abs(a * op.args[1].data) < _LONGEST:
        return int(a * op.args[1].data)
    if a == b and op.kind in ("lt", "eq", "select", "min", "max"):
        return 0 if op.kind in ("lt", "eq") else a
    return None
