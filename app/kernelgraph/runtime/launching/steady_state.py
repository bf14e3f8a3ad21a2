"""Replaying the launches of a loop on the CPU, once its arrays go round the same memory.

Between two large launches the interpreter has left the cache, and then takes as long as a small kernel does.
"""

import contextlib
from collections.abc import Collection, Iterator
from typing import NamedTuple

from kernelgraph.compiler.graph.ir import Constant, Convert, Launch, Length, Loop, Op, Var, walk
from kernelgraph.runtime.launching.buffers import POOLED, unleased
from kernelgraph.runtime.launching.launcher import Command, Launcher
from kernelgraph.runtime.operations import Variables, takes_one_number, value_for
from kernelgraph.runtime.value import Value, unique_key

_FEWEST_REPEATS = 8
_LONGEST_PERIOD = 6
_LONGEST_INNER_LOOP = 4


class ReplayFaultError(Exception):
    """A check has failed. Running the loop again, with no replay, tells which."""


def can_replay(loop: Loop, captured: Collection[Var]) -> bool:
    """Whether all that happens in it is launches, whose shapes stay the same."""

    def is_fixed(op: Op) -> bool:
        if isinstance(op, Loop):
            is_plain = not (op.history or op.until or op.idle or op.index in op.body.inputs)
            return is_plain and op.stop - op.start <= _LONGEST_INNER_LOOP
        shapes = [*(var.shape for var in op.outputs), op.dim if isinstance(op, Launch) else ()]
        if any(isinstance(size, Length) and size.var not in captured for shape in shapes for size in shape):
            return False
        is_view = isinstance(op, Convert) and (op.how in ("view", "loosen") or takes_one_number(op))
        return is_view or isinstance(op, Constant) or (isinstance(op, Launch) and op.device == "cpu" and not op.copied)

    is_plain = not (loop.history or loop.index in loop.body.inputs)
    return is_plain and loop.stop - loop.start >= _FEWEST_REPEATS and all(map(is_fixed, walk(loop.ops)))


class _Repeat(NamedTuple):
    commands: list[Command]
    evaluated: int  # nodes
    results: Variables  # for a loop that may end on it


class SteadyState:
    """Nothing is allocated during a replay, so it may use the memory that its repeats gave back to the pool."""

    def __init__(self, loop: Loop, launcher: Launcher) -> None:
        self.loop, self.launcher, self.is_over = loop, launcher, False
        self._addresses: list[list[int]] = []  # of the state that each repeat began with
        self._repeats: list[_Repeat] = []
        # A small result, such as a sum, has new memory each time. It is copied back to where a period reads it.
        made = [var for op in loop.ops if isinstance(op, Launch) for var in op.targets if var.nbytes < POOLED]
        made += [variable for variable, _, following in loop.carried if following in made]  # and last time's
        self._copied = [k for k, (_, _, var) in enumerate(loop.carried) if var in made and var.has_fixed_size]
        self._small: list[list[Value]] = []

    def _places(self, state: list[Value]) -> list[int]:
        return [value.address for k, value in enumerate(state) if k not in self._copied]

    @contextlib.contextmanager
    def recording(self, state: list[Value], values: Variables) -> Iterator[None]:
        """Surrounds a repeat, which begins with this state and leaves its results in `values`."""
        self._addresses.append(self._places(state))
        self._small.append([state[k] for k in self._copied])
        launcher, evaluated, until = self.launcher, self.launcher.stats.evaluated, self.loop.until
        launcher.commands = commands = list[Command | None]()
        try:
            yield
        finally:
            launcher.commands = None
        results = {var: unleased(values[var]) for var in (*self.loop.targets, until)} if until else {}
        self._repeats.append(_Repeat(list(filter(None, commands)), launcher.stats.evaluated - evaluated, results))
        self.is_over = None in commands or len(self._repeats) > _LONGEST_PERIOD

    def replay(self, state: list[Value], values: Variables, most: int) -> int:
        """Gives how many repeats it has run. Unless the loop has ended, its state is then where it was."""
        if self.is_over or (addresses := self._places(state)) not in self._addresses:
            return 0
        period, self.is_over = self._repeats[(first := self._addresses.index(addresses)) :], True
        copies = [(begin.array, state[k].array) for begin, k in zip(self._small[first], self._copied, strict=True)]
        for done in range(count := most - most % len(period)):
            for begin, end in () if done % len(period) else [(begin, end.copy()) for begin, end in copies]:
                begin[...] = end
            commands, evaluated, results = period[done % len(period)]
            if any(command() for command in commands):
                raise ReplayFaultError
            self.launcher.stats.evaluated += evaluated
            if self.loop.until and results[self.loop.until].array:
                if (done + 1) % len(period):
                    values |= {var: value_for(var, old.array.copy(), unique_key()) for var, old in results.items()}
                return done + 1
        return count
