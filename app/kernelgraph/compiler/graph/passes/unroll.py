"""Loop unrolling, for a CUDA graph, which is a fixed list of launches."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

import numpy as np

from kernelgraph.compiler.graph.ir import Constant, Convert, Host, Launch, Length, Loop, Op, Var, walk

_MOST_OPS = 4096  # Each launch takes a tenth of a millisecond to record.


def unrolled(op: Op) -> list[Op]:
    """A counted loop as its repeats, the last of which keeps the loop's own variables. Any other op stays as it is."""
    return list(_repeats(op)) if all(map(_is_fixed, walk([op]))) and _size(op) <= _MOST_OPS else [op]


def _is_fixed(op: Op) -> bool:
    if isinstance(op, Loop):
        return not (op.until or op.endless or op.history)
    return all(var.has_fixed_size for var in op.outputs) and not isinstance(op, Host)


def _size(op: Op) -> int:
    return (op.stop - op.start) * (1 + sum(map(_size, op.ops))) if isinstance(op, Loop) else 1


def _repeats(loop: Op) -> Iterator[Op]:
    if not isinstance(loop, Loop):
        yield loop
        return
    body = [op for inner in loop.ops for op in _repeats(inner)]
    state = {carry.variable: carry.initial for carry in loop.carried}
    for index in range(loop.start, loop.stop):
        own = [loop.index, *(var for op in body for var in op.outputs)] if index < loop.stop - 1 else []
        names = state | {var: replace(var) for var in own}
        yield Constant(loop.node, names.get(loop.index, loop.index), np.asarray(index, loop.index.dtype))
        if not own:
            yield from (Convert(loop.node, var, state[var], "view") for var in loop.targets if var in state)
        for op in body:
            if isinstance(op, Launch) and index == loop.start:  # others may still need what the loop began with
                copied = tuple(pair for pair in op.reuses if pair[1] in state)
                op = replace(op, starts=op.starts + copied, reuses=tuple(p for p in op.reuses if p not in copied))
            yield replace(op, **{field.name: _renamed(getattr(op, field.name), names) for field in fields(op)})
        state = {carry.variable: names.get(carry.following, carry.following) for carry in loop.carried}


def _renamed(item: Any, names: dict[Var, Var]) -> Any:
    if isinstance(item, Var):
        return names.get(item, item)
    if isinstance(item, Length):
        return Length(_renamed(item.var, names))
    if isinstance(item, dict):
        return {key: _renamed(part, names) for key, part in item.items()}
    return tuple(_renamed(part, names) for part in item) if type(item) is tuple else item
