"""Indices that are linear in a thread's own, such as `y * width + x`."""

from collections.abc import Callable
from typing import Any

from kernelgraph.compiler.kernel.ir import INT, Op

_SIZE = 1000  # what a number that is not a constant is taken for


def coefficients(index: Op, number: Callable[[Op], Any], depth: int = 0) -> dict[int | None, Any] | None:
    """By the launch's axis, and under None the rest. `number` stands for each value that all threads share."""
    if index.type != INT or depth > 8:
        return None
    if not index.depends:
        return {None: number(index)}
    if index.kind == "tid":
        return {index.data: 1}
    if index.kind not in ("add", "sub", "mul"):
        return None
    a, b = (coefficients(arg, number, depth + 1) for arg in index.args)
    if a is None or b is None:
        return None
    if index.kind != "mul":
        return {key: a.get(key, 0) + b.get(key, 0) * (1 if index.kind == "add" else -1) for key in a | b}
    a, b = (a, b) if b.keys() == {None} else (b, a)
    return {key: value * b[None] for key, value in a.items()} if b.keys() == {None} else None


def likely_steps(index: Op) -> dict[int, int]:
    """Roughly how far it moves with each of the thread's indices. It is empty unless the index is linear."""

    def guess(value: Op, depth: int = 0) -> int:
        if value.kind == "mul" and depth < 4:
            return guess(value.args[0], depth + 1) * guess(value.args[1], depth + 1)
        return int(value.data) if value.is_constant else _SIZE

    return {axis: abs(step) for axis, step in (coefficients(index, guess) or {}).items() if axis is not None and step}
