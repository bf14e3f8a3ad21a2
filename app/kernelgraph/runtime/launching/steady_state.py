"""Replaying the commands of a loop on the CPU, once its arrays go round the same memory."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kernelgraph.compiler.graph.ir import Constant, Launch, Length, Loop, Op, walk
from kernelgraph.runtime.launching.buffers import POOLED, unleased
from kernelgraph.runtime.launching.launcher import Launcher
from kernelgraph.runtime.launching.stream import Commands
from kernelgraph.runtime.operations import Variables, is_view, value_for
from kernelgraph.runtime.value import Memory, Value, int_value, unique_key

_FEWEST_REPEATS = 8
_LONGEST_PERIOD = 6
_LONGEST_INNER_LOOP = 4


def can_replay(loop: Loop) -> bool:
    """Whether all that happens in it is launches, whose shapes stay the same."""

    def is_fixed(op: Op) -> bool:
        if isinstance(op, Loop):
            is_plain = not (op.history or op.until or op.idle or op.index in op.body.inputs)
            return is_plain and op.stop - op.start <= _LONGEST_INNER_LOOP
        shapes = [*(var.shape for var in op.outputs), op.dim if isinstance(op, Launch) else ()]
        if any(isinstance(size, Length) for shape in shapes for size in shape):
            return False
        return (
            is_view(op) or isinstance(op, Constant) or (isinstance(op, Launch) and op.device == "cpu" and not op.copied)
        )

    # Its index is written anew for each repeat, so only launches may hold that.
    holders = [loop.targets, *([carry.following] for carry in loop.carried)]
    holders += [op.inputs for op in loop.ops if not isinstance(op, Launch)]
    is_plain = not (loop.history or any(loop.index in held for held in holders))
    return is_plain and loop.stop - loop.start >= _FEWEST_REPEATS and all(map(is_fixed, walk(loop.ops)))


class _Repeat(NamedTuple):
    commands: Commands
    launches: int
    evaluated: int  # nodes
    counter: Value | None  # that holds its index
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
        stream, stats, until = self.launcher.stream, self.launcher.stats, self.loop.until
        launches, evaluated = stats.launches, stats.evaluated
        stream.recording = commands = Commands()
        try:
            yield
        finally:
            stream.recording = None
        results = {var: unleased(values[var]) for var in (*self.loop.targets, until)} if until else {}
        counts = stats.launches - launches, stats.evaluated - evaluated
        self._repeats.append(_Repeat(commands, *counts, values.get(self.loop.index), results))
        self.is_over = not commands.is_whole or len(self._repeats) > _LONGEST_PERIOD

    def replay(self, state: list[Value], values: Variables, index: int) -> int:
        """From that repeat on. Gives how many it has run. Unless the loop has ended, its state is then where it was."""
        if self.is_over or (addresses := self._places(state)) not in self._addresses:
            return 0
        period, self.is_over = self._repeats[(first := self._addresses.index(addresses)) :], True
        stream, stats, until, most = self.launcher.stream, self.launcher.stats, self.loop.until, self.loop.stop - index
        # Each goes by way of a spare, since where one ends another may begin.
        begins, ends = [value.memory for value in self._small[first]], [state[k].memory for k in self._copied]
        spares = [Memory.of(np.empty(begin.size, np.uint8)) for begin in begins]
        pairs = zip(spares + begins, ends + spares, strict=True)
        copies = [word for target, source in pairs for word in stream.starting(target, source)]
        for done in range(count := most - most % len(period)):
            if not done % len(period):
                stream.add(copies, {}, begins + ends + spares)
            commands, launches, evaluated, counter, results = period[done % len(period)]
            if counter:
                stream.start(counter, int_value(index + done, "index"))
            stream.add(commands.words, commands.launches, commands.memory)
            stats.launches, stats.evaluated = stats.launches + launches, stats.evaluated + evaluated
            if until:
                stream.flush()
            if until and results[until].array:
                if (done + 1) % len(period):
                    values |= {var: value_for(var, old.array.copy(), unique_key()) for var, old in results.items()}
                return done + 1
        return count
