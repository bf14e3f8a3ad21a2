"""Replaying the commands of one repeat of a loop's backward pass for the others, with other addresses in them."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

from kernelgraph.compiler.graph.ir import Var
from kernelgraph.model.values import Array
from kernelgraph.runtime.gradients.backward import Backward, Part
from kernelgraph.runtime.launching.stream import Commands
from kernelgraph.runtime.value import Memory, Value

_MOST_TRIES = 4  # a gradient takes a repeat or two to reach all that the loop carries


class AdjointReplay:
    """It holds every array that the recorded repeat used for a gradient, and they change roles from one to the next."""

    def __init__(self, backward: Backward) -> None:
        self._backward, self._launcher, self._tries = backward, backward.kernels.launcher, 0
        self._commands: Commands | None = None

    @contextlib.contextmanager
    def recording(self, record: Sequence[Value]) -> Iterator[None]:
        """Surrounds a repeat that is run in the usual way."""
        launcher, self._commands, self._tries = self._launcher, None, self._tries + 1
        is_plain = all(isinstance(value, Value) and value.on_gpu is None for value in record)  # with no inner loop
        if self._tries > _MOST_TRIES or launcher.stream.recording or not is_plain:
            yield
            return
        before, launches = self._gradients(), launcher.stats.launches
        launcher.stream.recording, launcher.buffers.made = commands, made = Commands(), list[Array]()
        try:
            yield
        finally:
            launcher.stream.recording = launcher.buffers.made = None
        if commands.is_whole and (after := self._gradients()).keys() == before.keys():
            self._arrays, self._places = [*before.values(), *made], list(before)
            self._launches = launcher.stats.launches - launches
            self._learn(commands, [after[place] for place in before], record)

    def _learn(self, commands: Commands, after: list[Array], record: Sequence[Value]) -> None:
        positions = {id(array): k for k, array in enumerate(self._arrays)}
        if not all(id(array) in positions for array in after):
            return
        self._successors = [positions[id(array)] for array in after]  # for each role, the one whose array it takes next
        spares = defaultdict[object, list[int]](list)
        for k, array in enumerate(self._arrays):
            spares[array.shape, array.dtype] += [k] * (k not in self._successors)
        self._successors += [spares[array.shape, array.dtype].pop() for array in self._arrays[len(after) :]]
        self._memory = list(map(Memory.of, self._arrays))
        self._recorded = [memory.address for memory in (*self._memory, *(value.memory for value in record))]
        self._commands = commands

    def replay(self, record: Sequence[Value]) -> bool:
        """False if the repeat has to be run in the usual way."""
        if not (commands := self._commands):
            return False
        own = [self._memory[k] for k in self._successors]
        memory = own + [value.memory for value in record]
        moved = dict(zip(self._recorded, addresses := [each.address for each in memory], strict=True))
        if len(moved) < len(memory) and [moved[old] for old in self._recorded] != addresses:  # one array has become two
            self.finish()
            return False
        self._memory, self._arrays = own, [self._arrays[k] for k in self._successors]
        words = [moved.get(word, word) for word in commands.words]
        self._launcher.stream.add(words, commands.launches, commands.memory + memory)
        self._launcher.stats.launches += self._launches
        return True

    def finish(self) -> None:
        """Gives the gradients the arrays that hold them now."""
        if self._commands:
            for (var, key), role in zip(self._places, self._successors, strict=False):
                self._backward.gradients[var].parts[key] = self._arrays[role]
            self._commands, self._arrays = None, []

    def _gradients(self) -> dict[tuple[Var, Part], Array]:
        gradients = self._backward.gradients.items()
        return {(var, key): part for var, each in gradients for key, part in each.parts.items() if key[1] == "cpu"}
