"""Nodes' results, keyed by everything that decided them."""

from collections import OrderedDict
from dataclasses import dataclass, field

from kernelgraph.model.errors import Error
from kernelgraph.runtime.value import Value

_ENTRY_BYTES = 2**18  # what each result is charged on top of its arrays, which bounds their number


@dataclass(frozen=True)
class Result:
    """What became of one node."""

    values: dict[str, Value] = field(default_factory=dict)
    error: Error | None = None
    waits_for: str | None = None  # the failed node upstream
    seconds: float | None = None
    note: str = ""  # where it ran, and why

    @property
    def ok(self) -> bool:
        return not (self.error or self.waits_for)


class Cache:
    """Holds the results in use, and earlier ones up to a budget in bytes."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._entries: OrderedDict[str, tuple[Result, int | None]] = OrderedDict()  # the least recently used first
        self._used: set[str] = set()

    def get(self, key: str) -> Result | None:
        self._used.add(key)
        if key not in self._entries:
            return None
        self._entries.move_to_end(key)
        return self._entries[key][0]

    def put(self, key: str, result: Result, frame: int | None) -> None:
        """`frame` is given for a result that is of no use on any other."""
        self._entries[key] = result, frame

    def sweep(self, frame: int) -> None:
        """Ends an evaluation: trims whatever it did not ask for."""
        room = self.budget
        for key, (result, only_frame) in reversed(list(self._entries.items())):
            if key in self._used:
                continue
            if still_of_use := result.ok and only_frame in (None, frame):
                room -= _ENTRY_BYTES + sum(value.nbytes for value in result.values.values())
            if not still_of_use or room < 0:
                del self._entries[key]
        self._used.clear()

    def clear(self, failures_only: bool = False) -> None:
        self._entries = OrderedDict(item for item in self._entries.items() if failures_only and item[1][0].ok)
