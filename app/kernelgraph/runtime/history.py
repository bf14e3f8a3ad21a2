"""What a backward pass needs of a loop, in memory that grows as the square root of the loop's length."""

import itertools
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

State = TypeVar("State")
Record = TypeVar("Record")
_RECORD_BYTES = 1024  # about what Python needs for one, apart from its arrays


class History(Generic[State, Record]):
    """Only the last stretch of repeats keeps its records. The others are run again, each from a checkpoint."""

    def __init__(self, count: int, shortest: float) -> None:
        """A stretch of less than `shortest` bytes is not worth running twice."""
        self._count, self._shortest = count, shortest
        self._checkpoints: list[tuple[int, State]] = []
        self._records: list[Record] = []
        self._recorded = self._saved = 0  # bytes

    @property
    def nbytes(self) -> int:
        return self._recorded + self._saved

    def begin(self, index: int, state: State, nbytes: Callable[[State], int]) -> None:
        """Before each repeat. A stretch ends when its records are as large as all the checkpoints will be."""
        is_long = self._recorded > self._shortest and self._recorded * len(self._records) >= nbytes(state) * self._count
        if is_long or not self._checkpoints:
            self._checkpoints.append((index, state))
            self._records, self._recorded, self._saved = [], 0, self._saved + (nbytes(state) if is_long else 0)

    def add(self, record: Record, nbytes: int) -> None:
        self._records.append(record)
        self._recorded += nbytes + _RECORD_BYTES

    def reversed(self, repeat: Callable[[int, State], tuple[Record, State]]) -> Iterator[Record]:
        yield from reversed(self._records)
        for (stop, _), (start, state) in itertools.pairwise(reversed(self._checkpoints)):
            records = []
            for index in range(start, stop):
                record, state = repeat(index, state)
                records.append(record)
            while records:
                yield records.pop()
