"""How much a graph may ask for. docs/reliability.md lists these."""

import contextlib
import functools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from kernelgraph.model.errors import MEMORY_ADVICE, InputError

LARGEST_FILE = 256 * 2**20  # bytes, of a graph or a code file
TOO_LONG = f"it is larger than {LARGEST_FILE >> 20} MiB, the most for a graph or its code; keep arrays in .npy files"
MOST_NODES = 100_000  # with every group expanded
DEEPEST = 32  # groups in groups
MOST_THREADS = 2**40  # in one launch
MOST_REPEATS = 10_000  # of a group with `until` and no `repeat`
UNCHECKED_BYTES = 32 * 2**20  # for less, finding out what is free takes too large a share of the time

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_CGROUP_FILES = {  # by controller, which version 2 leaves blank: the limit, the use, and the page cache's prefix
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def check_memory(size: int, what: str) -> None:
    """Raise unless `size` bytes are free. The system would grant them anyway, and later swap or kill the process."""
    if size >= UNCHECKED_BYTES and size > free_memory():
        raise InputError(shortage(size, what))


def shortage(size: int, what: str) -> str:
    amount = f"{size / 2**30:,.1f} GiB" if size > 2**27 else f"{size / 2**20:.1f} MiB"
    return f"{what} needs {amount}, which is more than is free; {MEMORY_ADVICE}"


def free_memory() -> int:
    """The bytes that this process may still take. Some are left for the desktop, unless the user has set a limit."""
    if chosen := _chosen():
        return chosen - psutil.Process().memory_info().rss
    total, free = _machine()
    return free - min(total // 16, 2**30)


def most_memory() -> int:
    """The most bytes that this process could ever take."""
    return _chosen() or _total()


def cap_this_process() -> None:
    """Set a Linux memory limit, so that an unchecked allocation, as in a Python node, raises MemoryError."""
    if sys.platform == "linux":
        import resource

        # More may come free later. RLIMIT_AS would also count the address space that CUDA only reserves.
        cap = psutil.Process().memory_info().data + (_chosen() or max(free_memory(), most_memory() // 2))
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or cap < soft:
            resource.setrlimit(resource.RLIMIT_DATA, (cap, hard))


def _chosen() -> int | None:
    if not (text := os.environ.get("KERNELGRAPH_MEMORY_GIB")):
        return None
    with contextlib.suppress(ValueError):
        if 0 < float(text) < 2**30:
            return math.ceil(float(text) * 2**30)
    raise InputError(f"KERNELGRAPH_MEMORY_GIB must be a number above 0, such as 64, not {text!r}")


@functools.cache  # it is wanted for each large array of each frame
def _total() -> int:
    return _machine()[0]


def _machine() -> tuple[int, int]:
    """The total and the free memory of the machine, or of a container or a batch job where those are less."""
    memory = psutil.virtual_memory()
    totals, free = zip((memory.total, memory.available), *_cgroups(), strict=True)
    return min(totals), min(free)


def _cgroups() -> Iterator[tuple[int, int]]:
    """The total and the free memory of each control group that this process is in. The page cache counts as free."""
    with contextlib.suppress(OSError):
        for _, controller, name in (line.split(":", 2) for line in os.fsdecode(_MEMBERSHIP.read_bytes()).splitlines()):
            own = Path(name.lstrip("/"))
            for folder in (own, *own.parents) if controller in _CGROUP_FILES else ():
                *files, prefix = _CGROUP_FILES[controller]
                with contextlib.suppress(OSError, ValueError, KeyError):  # hidden, or with no limit
                    group = _CGROUPS / controller / folder
                    limit, used = (int((group / file).read_text()) for file in files)
                    stats = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                    yield limit, limit - used + sum(int(stats[f"{prefix}{age}_file"]) for age in ("active", "inactive"))
