"""Finds the loops in a sequence of ops."""

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from kernelgraph.frontends.record.trace import Op

_LONGEST_BODY = 400  # ops and inner loops
_RESET = "\0"


class Loop(NamedTuple):
    repeats: int
    body: tuple["Item", ...]


Item: TypeAlias = Loop | int  # a number stands for the ops that have one key and come from one line


def length(item: Item) -> int:
    """How many ops it stands for."""
    return item.repeats * sum(map(length, item.body)) if isinstance(item, Loop) else 1


def fold(ops: Sequence[Op]) -> tuple[Item, ...]:
    """Replaces each run of repeats with a loop, the shortest bodies first, so that loops nest.

    Each item is one character of a text, in which a regular expression finds the runs.
    """
    numbers: dict[object, int] = {}
    letters: dict[Item | None, str] = {None: _RESET}
    items: list[Item | None] = [None]

    def letter(item: Item) -> str:
        if item not in letters:
            letters[item] = chr(len(items))
            items.append(item)
        return letters[item]

    def parsed(text: str) -> tuple[Item, ...]:
        return tuple(item for each in text if (item := items[ord(each)]) is not None)

    def loop(run: re.Match[str]) -> str:
        return letter(Loop(len(run[0]) // len(run[1]), body)) if (body := parsed(run[1])) else _RESET

    steps = (letter(numbers.setdefault((op.key, op.site[:2]), len(numbers))) + _RESET * op.precedes_reset for op in ops)
    text, period = _RESET + "".join(steps).removesuffix(_RESET) + _RESET, 1
    while period <= min(len(text) // 2, _LONGEST_BODY):
        text, found = re.subn(rf"(?s)(.{{{period}}})\1+", loop, text)
        period = 1 if found else period + 1
    return parsed(text)


def unrolled(items: Sequence[Item], loop: Loop) -> tuple[Item, ...]:
    """The items, with this loop written out wherever it is."""
    result: list[Item] = []
    for item in items:
        if item == loop:
            result += loop.body * loop.repeats
        else:
            result.append(Loop(item.repeats, unrolled(item.body, loop)) if isinstance(item, Loop) else item)
    return tuple(result)
