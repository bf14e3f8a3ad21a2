"""The body of a parallel loop: a C function of a record and an item's number."""

import ctypes
import struct
from collections.abc import Sequence
from typing import NamedTuple

from kernelgraph.runtime.compiling.modules import CpuModule
from kernelgraph.runtime.launching.tiling import Footprint


class Operand(NamedTuple):
    """What each command puts in the record."""

    at: int  # bytes
    size: int = 0  # of a value that is given by its address. Without one, the command holds the 64 bits themselves.
    form: int = 0  # these two are for tiling
    is_written: bool = False


class Kernel(NamedTuple):
    """What a job has if it is a launch."""

    module: CpuModule
    work: float  # threads in an item
    footprint: Footprint | None = None
    surcharge: float = 0  # seconds for each thread that are not the kernel's own


class Job:
    """A command is the words `address`, the number of items, the most threads to use, and the operands."""

    def __init__(
        self,
        function: int,
        record: bytes,
        operands: Sequence[Operand] = (),
        name: str | None = None,
        kernel: Kernel | None = None,
        turns_round: bool = False,
    ) -> None:
        """One that `turns_round` begins with the rows that the last left in the cache. `name` is that of its node."""
        self._function, self._record = function, _memory(record)
        self._name = _memory(name.encode(errors="replace")) if name else None
        fault, cost = map(ctypes.addressof, (kernel.module.record, kernel.module.cost)) if kernel else (0, 0)
        fields = struct.pack(
            f"d6q2d{7 + 4 * len(operands)}q",
            *(0, function, ctypes.addressof(self._record), len(record), turns_round, fault, cost),
            *((kernel.work, kernel.surcharge) if kernel else (0, 0)),
            *((ctypes.addressof(self._name), len(self._name)) if self._name else (0, 0)),
            *(kernel.footprint[:4] if kernel and kernel.footprint else (0,) * 4),
            len(operands),
            *(field for operand in operands for field in operand),
        )
        self.seconds = ctypes.c_double.from_buffer(bytearray(fields))  # that it has taken. It is the first field.
        self.address = ctypes.addressof(self.seconds)

    def run_here(self) -> None:
        """Its first item, on this thread."""
        ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(self._function)(self._record, 0)


def words(*fields: int) -> bytes:
    return struct.pack(f"{len(fields)}q", *fields)


def _memory(data: bytes) -> ctypes.Array[ctypes.c_char]:
    return (ctypes.c_char * len(data)).from_buffer(bytearray(data))
