"""Nodes' results, keyed by everything that decided them."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from kernelgraph.model.errors import Error
from kernelgraph.model.ports import Table
from kernelgraph.model.storage.disk import Stamp
from kernelgraph.runtime.value import Value

_ENTRY_BYTES = 2**18  # what each result is charged on top of its arrays, which bounds their number


@dataclass(frozen=True)
class Result:
    """The outcome of evaluating one node: its values, or why it has none."""

    values: dict[str, Value] = field(default_factory=dict)  # its outputs or, for a writer, what it would write
    error: Error | None = None
    waits_for: str | None = None  # the failed node upstream
    seconds: float | None = None
    note: str = ""  # where it ran, and why
    version: str = ""  # of a generic kernel
    as_kernel: Table | None = None  # the Kernel node that a library node was expanded to
    # Of a repeated group: its last repeat, by the nodes' identities, its keys, and the files that any repeat read.
    inner: dict[str, "Result"] = field(default_factory=dict)
    keys: tuple[str, ...] = ()
    files: dict[Path, Stamp] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return not (self.error or self.waits_for)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for parts in (self.values, self.inner) for part in parts.values())


@dataclass
class _Entry:
    result: Result
    only_frame: int | None
    made: int
    used: int


class _Spare:
    """Results that are out of use, kept for an undo."""

    def __init__(self) -> None:
        self.entries: OrderedDict[str, tuple[_Entry, int]] = OrderedDict()  # with their sizes, the oldest first
        self._bytes = self._frame = 0
        self._passing: set[str] = set()  # the keys of those that are of no use on another frame

    def add(self, key: str, entry: _Entry, budget: int) -> None:
        self.entries[key] = entry, (size := _ENTRY_BYTES + entry.result.nbytes)
        self._bytes += size
        if entry.only_frame is not None:
            self._passing.add(key)
        while self._bytes > budget:
            self.take(next(iter(self.entries)))

    def take(self, key: str) -> _Entry | None:
        entry, size = self.entries.pop(key, (None, 0))
        self._bytes -= size
        self._passing.discard(key)
        return entry

    def go_to(self, frame: int) -> None:
        while self._passing and frame != self._frame:
            self.take(self._passing.pop())
        self._frame = frame


class Cache:
    """Holds the results in use, and earlier ones up to a budget in bytes."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self._entries: OrderedDict[str, _Entry] = OrderedDict()  # the least recently used first
        self._now = self._swept = 0
        self._spare = _Spare()  # apart, so that a frame's work does not grow with their number

    def get(self, key: str) -> Result | None:
        if spare := self._spare.take(key):
            self._entries[key] = spare
        if key not in self._entries:
            return None
        self._entries.move_to_end(key)
        self._entries[key].used = self._now
        return self._entries[key].result

    def put(self, key: str, result: Result, frame: int | None) -> None:
        """`frame` is given for a result that is of no use on any other."""
        self._spare.take(key)
        self._entries[key] = _Entry(result, frame, self._now, self._now)

    def is_in_use(self, key: str) -> bool:
        return key in self._entries

    def discard(self, key: str) -> None:
        self._spare.take(key)
        self._entries.pop(key, None)

    def tick(self) -> int:
        """Advance the cache's clock, and return a time that is later than every use so far."""
        self._now += 1
        return self._now

    def used_since(self, moment: int) -> list[str]:
        return list(takewhile(lambda key: self._entries[key].used >= moment, reversed(self._entries)))

    def forget(self, made_since: int, unused_since: int) -> None:
        """Drop the results made since one time and unused since another, so that a loop's repeats do not pile up."""
        for key in self.used_since(made_since):
            if self._entries[key].made >= made_since and self._entries[key].used < unused_since:
                del self._entries[key]

    @contextmanager
    def sweeping(self, frame: int) -> Iterator[None]:
        """Surrounds an evaluation, and then trims whatever it did not ask for."""
        began = self.tick()
        try:
            yield
        except BaseException:  # it did not get as far as some results that are still good
            self.forget(made_since=self._swept, unused_since=began)
            raise
        self._spare.go_to(frame)
        for key in [key for key, entry in self._entries.items() if entry.used < began]:
            if (entry := self._entries.pop(key)).result.ok and entry.only_frame in (None, frame):
                self._spare.add(key, entry, self.budget)
        self._swept = self.tick()

    def clear(self, failures_only: bool = False) -> None:
        self._entries = OrderedDict(item for item in self._entries.items() if failures_only and item[1].result.ok)
        if not failures_only:
            self._spare = _Spare()

    def __len__(self) -> int:
        return len(self._entries) + len(self._spare.entries)
