"""Dead-code elimination."""

from collections.abc import Iterable
from dataclasses import replace

from kernelgraph.compiler.graph.ir import Call, Check, Fail, Frames, Guard, Host, Launch, Loop, Op, Program, Var, walk

_EFFECTS = (Call, Launch, Check, Fail, Guard, Host, Frames)  # a kernel may print or fail, though its result is unused


def remove_dead_code(ops: Iterable[Op], outputs: Iterable[Var], effects: tuple[type[Op], ...] = _EFFECTS) -> Program:
    """The ops that the outputs need, and those that have effects. Loops keep only the targets that are used."""
    needed, live = set(outputs := tuple(outputs)), []
    for op in reversed(list(ops)):
        if needed.isdisjoint(op.outputs) and not any(isinstance(inner, effects) for inner in walk([op])):
            continue
        if isinstance(op, Loop):
            op = replace(op, targets=tuple(var for var in op.targets if var in needed))
            op = replace(op, ops=remove_dead_code(op.ops, op.body.outputs, effects).ops)
        needed.update(op.inputs)
        live.append(op)
    return Program.of(reversed(live), outputs)
