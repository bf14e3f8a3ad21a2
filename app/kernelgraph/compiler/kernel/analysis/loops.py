"""What a loop's values do from one iteration to the next."""

from typing import NamedTuple

from kernelgraph.compiler.kernel.ir import INT, Op, conjuncts, given


class Counter(NamedTuple):
    """An induction variable that alone ends its loop. The body runs for the values up to `limit + slack`."""

    position: int
    step: int
    limit: Op
    slack: int


def continuing(loop: Op) -> list[Op]:
    """The next values, on an iteration that is followed by another."""
    known = dict(conjuncts(loop.data.again))
    return [given(value, known) for value in loop.data.nexts]


def leaving(loop: Op) -> list[Op]:
    """The next values, on the last iteration."""
    known = dict(conjuncts(loop.data.again, False))
    return [given(value, known) for value in loop.data.nexts]


def steps(loop: Op) -> dict[int, int]:
    """By position, the constant that each induction variable grows by."""
    return {
        k: value.args[1].data
        for k, (own, value) in enumerate(zip(loop.data.carried, continuing(loop), strict=True))
        if value.kind == "add" and value.type == INT and value.args[0] is own and value.args[1].is_constant
    }


def counter(loop: Op) -> Counter | None:
    is_strict = loop.data.again.kind != "not"
    test = loop.data.again if is_strict else loop.data.again.args[0]
    for position, step in steps(loop).items() if test.kind == "lt" else ():
        own, limit = test.args[:: 1 if (step > 0) == is_strict else -1]
        if own is loop.data.carried[position] and not limit.is_in(loop):
            return Counter(position, step, limit, (-1 if step > 0 else 1) * is_strict)
    return None
