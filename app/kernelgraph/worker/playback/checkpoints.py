"""A simulation's state on earlier frames, within a budget of memory."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from kernelgraph.runtime.value import Value

State: TypeAlias = dict[str, Value]
_ENTRY_BYTES = 2**18  # charged for each checkpoint on top of its arrays, which bounds their number


def renamed(state: State, identities: Mapping[str, str]) -> State:
    return {new: state[old] for old, new in identities.items() if old in state}


class Checkpoints:
    """Holds at most one state in each interval of frames. The intervals double whenever the budget is exceeded."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.clear()

    def clear(self) -> None:
        self.nbytes, self._stride = 0, 1
        self._held: dict[int, tuple[int, State, int]] = {}  # the frame, state and size, by interval

    @property
    def frames(self) -> list[int]:
        return sorted(frame for frame, _, _ in self._held.values())

    def add(self, frame: int, state: State) -> None:
        """Values never change, so the state's arrays are not copied."""
        size = _ENTRY_BYTES + sum(value.nbytes for value in state.values())
        if frame // self._stride in self._held or size > self.budget:
            return
        self._held[frame // self._stride] = frame, dict(state), size
        self.nbytes += size
        while self.nbytes > self.budget:
            self._stride *= 2
            self._keep(lambda frame: True)

    def nearest(self, frame: int) -> tuple[int, State] | None:
        """The latest checkpoint at or before `frame`, as its frame and its state."""
        found = max((entry for entry in self._held.values() if entry[0] <= frame), default=None)
        return found and (found[0], dict(found[1]))

    def rename(self, identities: Mapping[str, str]) -> None:
        """For feedback nodes that have moved into a group or out of one."""
        self._held = {
            key: (frame, renamed(state, identities), size) for key, (frame, state, size) in self._held.items()
        }

    def drop_after(self, last: int) -> None:
        if self._held and max(self._held) >= last // self._stride:
            self._keep(lambda frame: frame <= last)

    def _keep(self, is_wanted: Callable[[int], bool]) -> None:
        latest_first = sorted(self._held.values(), reverse=True)  # so that the earliest in each interval stays
        self._held = {entry[0] // self._stride: entry for entry in latest_first if is_wanted(entry[0])}
        self.nbytes = sum(size for _, _, size in self._held.values())
