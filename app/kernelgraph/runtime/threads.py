"""One launch split over the cores. Warp runs a launch on one core, but releases the GIL while it does."""

import functools
import math
import os
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import warp as wp

from kernelgraph.runtime.modules import Module

_SHORTEST_CHUNK = 0.3e-3  # seconds. Below that, waking a thread costs more than it saves.


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1024, "kernelgraph-launch")  # it starts threads only as they are needed


def _chunks(rows: int, threads: int, shortest: int) -> deque[tuple[int, int]]:
    """They shrink towards the end, so that the threads finish together even where rows differ in cost."""
    chunks: deque[tuple[int, int]] = deque()
    start = 0
    while start < rows:
        stop = start + max(shortest, (rows - start) // (4 * threads)) if threads > 1 else rows
        chunks.append((start, min(stop, rows)))
        start = stop
    return chunks


def launch_split(module: Module, dim: tuple[int, ...], arguments: list[Any], threads: int) -> None:
    """Launch in chunks of the first axis, which the threads take in turn. The kernel's last argument is their start."""
    size, rows = math.prod(dim), dim[0]
    seconds_per_row = (module.seconds_per_thread or math.inf) * size / rows
    chunks = _chunks(rows, threads, shortest=max(1, int(_SHORTEST_CHUNK / seconds_per_row)))

    def work() -> float:
        launch = wp.launch(module.compute, dim, [*arguments, 0], device="cpu", record_cmd=True, record_tape=False)
        began = time.perf_counter()
        while True:
            try:
                start, stop = chunks.popleft()
            except IndexError:
                return time.perf_counter() - began
            launch.set_dim((stop - start, *dim[1:]))
            launch.set_param_at_index(len(arguments), start)
            launch.launch()

    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(threads, len(chunks)) - 1)]
    try:
        seconds = work()
    finally:  # even after Ctrl+C, no thread may outlive the arrays that it writes to
        chunks.clear()
        wait(helpers)
    module.seconds_per_thread = (seconds + sum(helper.result() for helper in helpers)) / size
