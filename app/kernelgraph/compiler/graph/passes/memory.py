"""Escape analysis: the arrays that only a program's own kernels see, so that their memory may be written again."""

from collections.abc import Iterable

from kernelgraph.compiler.graph.ir import Call, Carry, Launch, Loop, Op, Var
from kernelgraph.compiler.translation import Translation

LARGE = 2**22  # bytes. An array of this size is worth updating in place, and is not kept between runs.


def private(ops: Iterable[Op], outputs: Iterable[Var], donated: Iterable[Var] = ()) -> set[Var]:
    """Of the arrays that these kernels make, and of the `donated` inputs. Any other op may keep or view what it reads.

    With several devices there are none, since writing to an array would leave its copy on another device stale.
    """
    kernels, escaping = [], set(outputs)
    for op in ops:
        if isinstance(op, Call | Launch):
            kernels.append(op)
        else:
            escaping.update(op.inputs)
    if len({op.device for op in kernels}) > 1:
        return set()
    return {*donated, *(var for op in kernels for var in op.outputs)} - escaping


def recyclable(loop: Loop) -> list[Carry]:
    """Those whose array nothing else holds once a repeat has read it, from the second repeat on."""
    following = [carry.following for carry in loop.carried]
    own = private(loop.ops, loop.residuals, (carry.variable for carry in loop.carried))
    made = {var for op in loop.ops for var in op.outputs}
    return [
        carry
        for carry in (loop.carried if not loop.history else ())
        if {carry.variable, carry.following} <= own and carry.following in made
        if following.count(carry.following) == 1 and carry.variable not in following
    ]


def needed_starts(op: Launch, translation: Translation) -> tuple[tuple[Var, Var], ...]:
    """Less those of the targets whose every element the compiled code stores."""
    overwritten = [var for k, var in enumerate(op.arguments) if translation.overwrites(k, var.shape, op.dim)]
    return tuple((var, first) for var, first in op.starts if var not in overwritten)
