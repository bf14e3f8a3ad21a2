"""A launch that is recorded once and can be run again and again, with other arguments of the same shapes."""

import math
from collections.abc import Sequence
from typing import TypeAlias

from kernelgraph.model.errors import NodeError
from kernelgraph.model.limits import MOST_THREADS
from kernelgraph.runtime.compiling.builds import Build, Target
from kernelgraph.runtime.failures import memory_errors_explained
from kernelgraph.runtime.launching.buffers import Buffers
from kernelgraph.runtime.launching.cpu_launches import CpuLaunch
from kernelgraph.runtime.launching.warp_launches import WarpLaunch
from kernelgraph.runtime.value import Value

RecordedLaunch: TypeAlias = CpuLaunch | WarpLaunch


@memory_errors_explained()
def record(
    build: Build,
    target: Target,
    dim: tuple[int, ...],
    arguments: Sequence[Value],
    buffers: Buffers,
    threads: int = 1,
    name: str = "",
    is_exact: bool = False,
) -> RecordedLaunch:
    if (size := math.prod(dim)) > MOST_THREADS:
        raise NodeError(f"launch shape {dim} has {size:,} threads; check dim, as {MOST_THREADS:,} is the most")
    if build.translation.schedule:
        return CpuLaunch(build, dim, arguments, buffers, threads, name, is_exact)
    return WarpLaunch(build, target, dim, arguments, buffers.faults)
