"""Cases shared among the workers of a Dask cluster. Dask reruns what a lost worker had."""

import asyncio
import contextlib
import logging
import os
import queue
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from importlib.metadata import version
from typing import Any

import cryptography  # noqa: F401  (Dask makes keys with it, and finds it missing only then)
import dask
import distributed
from dask.system import CPU_COUNT
from distributed.comm import get_address_host

from kernelgraph.model.errors import Error, InputError, describe
from kernelgraph.worker.protocol.sweeps import Case, Outcome, Prepare, Sweep
from kernelgraph.worker.sweep.runner import CaseRunner

_LOCAL = "127.0.0.1"
_CONNECT_SECONDS = 10
_RECOUNT_SECONDS = 1.0
_MOST_IN_A_TASK = 32
_SETTINGS = {
    "distributed.worker.profile.enabled": False,  # to idle cheaply
    "distributed.admin.tick.interval": "500ms",  # likewise
    "distributed.scheduler.http.routes": (),
    "distributed.worker.http.routes": (),
    "distributed.scheduler.worker-ttl": None,  # or a machine that has slept could drop its workers for good
}
_log = logging.getLogger("kernelgraph")


class _RunnerPlugin(distributed.WorkerPlugin):
    """Starts a `CaseRunner` on each Dask worker. Dask sends a plugin to every worker, even one that joins later."""

    def __init__(self, prepare: Prepare, timeout: float | None, gpus: list[dict[str, str]]) -> None:
        self.prepare, self.timeout, self.gpus, self.version = prepare, timeout, gpus, version("kernelgraph")

    def setup(self, worker: Any) -> None:
        environment = self.gpus[worker.name % len(self.gpus)] if self.gpus else {}  # local workers' names are numbers
        self.runner = CaseRunner(self.prepare, self.timeout, environment)

    async def teardown(self, worker: Any) -> None:
        await asyncio.to_thread(self.runner.close)


class _CleanupPlugin(distributed.SchedulerPlugin):
    """Removes the plugin from the workers when the sweep's client disconnects, even if it has crashed."""

    def __init__(self, name: str, client: str) -> None:
        self.name, self.client = name, client

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client:
            scheduler.remove_plugin(self.name)
            if self.name in scheduler.worker_plugins:
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


def _turn(name: str, cases: list[Case], threads: int, neighbours: int) -> tuple[list[Outcome], list[str]]:
    """The Dask task, which runs some of the cases. `neighbours` is the number of Dask workers on this machine."""
    plugin: _RunnerPlugin = distributed.get_worker().plugins[name]
    if plugin.version != (own := version("kernelgraph")):
        raise InputError(f"a worker has Kernelgraph {own}, but this is {plugin.version}; install the same on both")
    share = max(1, min(threads, CPU_COUNT, (os.cpu_count() or 1) // neighbours))
    return plugin.runner.run(cases, share)


class Dispatcher:
    def __init__(self, client: Any, name: str, threads: int | None) -> None:
        self.client, self.name, self.threads = client, name, threads
        self._workers: dict[str, int] = {}  # the threads of each, by its address
        self._counted_at = -_RECOUNT_SECONDS
        self._warned: set[str] = set()

    def run(self, cases: list[int], make: Callable[[int], Case]) -> Iterator[list[Outcome]]:
        """Each worker has one task at a time, so none holds back work that another could do, and memory stays flat."""
        waiting, finished = deque(cases), queue.SimpleQueue[Any]()
        tasks: dict[Any, tuple[str, list[int]]] = {}
        while waiting or tasks:
            self._count_workers()
            hosts = Counter(map(get_address_host, self._workers))
            for worker in self._workers.keys() - {worker for worker, _ in tasks.values()}:
                size = min(len(waiting) // (2 * len(self._workers)) or 1, len(waiting), _MOST_IN_A_TASK)
                if numbers := [waiting.popleft() for _ in range(size)]:
                    threads, neighbours = self.threads or self._workers[worker], hosts[get_address_host(worker)]
                    arguments = self.name, list(map(make, numbers)), threads, neighbours
                    task = self.client.submit(_turn, *arguments, pure=False, workers=[worker], allow_other_workers=True)
                    tasks[task] = worker, numbers
                    task.add_done_callback(finished.put)
            try:
                task = finished.get(timeout=_RECOUNT_SECONDS)
            except queue.Empty:
                continue
            _, numbers = tasks.pop(task)
            outcomes = self._outcomes(task, numbers)
            task.release()
            waiting.extendleft(reversed(numbers[len(outcomes) :]))
            yield outcomes

    def _count_workers(self) -> None:
        if self.client.status != "running":
            raise CancelledError
        if time.monotonic() > self._counted_at + _RECOUNT_SECONDS:
            self._workers, self._counted_at = self.client.nthreads(), time.monotonic()
            if not self._workers:
                self._warn("the scheduler has no workers; waiting for one")

    def _outcomes(self, task: Any, numbers: list[int]) -> list[Outcome]:
        try:
            outcomes, warnings = task.result()
        except distributed.KilledWorker:
            return [Outcome(numbers[0], "one worker after another was lost while it had this case")]
        for text in warnings:
            self._warn(text)
        return list(outcomes)

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            _log.warning("%s", text)


@contextlib.contextmanager
def joined(sweep: Sweep, prepare: Prepare, cases: int, gpus: list[dict[str, str]]) -> Iterator[Dispatcher]:
    """Connect to the sweep's scheduler or, if it has none, to a local cluster that lasts as long as the block.

    By default that has a worker for each of `gpus`, which holds their environment variables, or else for each core.
    """
    for logger in map(logging.getLogger, ("distributed", "tornado", "asyncio")):
        logger.handlers, logger.propagate = [logging.NullHandler()], False  # a level would not hold for its children
    threads, name = sweep.job.threads, f"kernelgraph-{uuid.uuid4().hex}"
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set(_SETTINGS))
        address, security = sweep.scheduler, None
        if not address:
            workers, threads = _shares(sweep.workers or min(len(gpus), CPU_COUNT), threads, cases)
            local = stack.enter_context(_local(workers))
            address, security = local.scheduler_address, local.security
        try:
            client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False, security=security)
            stack.enter_context(client)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            advice = "start one with `dask scheduler`, and give its address as tcp://HOST:PORT"
            raise InputError(f"cannot reach a scheduler at {address} ({describe(error)}); {advice}") from None
        try:
            client.register_plugin(_CleanupPlugin(name, client.id), name)
            client.register_plugin(_RunnerPlugin(prepare, sweep.timeout, gpus), name)
            yield Dispatcher(client, name, threads)
            with contextlib.suppress(OSError):  # from a worker that is lost now, when every case is done
                client.unregister_worker_plugin(name)
        except ImportError as error:
            advice = "install 'kernelgraph[sweep]' for the scheduler and for each worker"
            raise InputError(f"the cluster cannot run Kernelgraph ({error}); {advice}") from None
        except (OSError, CancelledError):
            raise Error(f"the scheduler at {address} has gone; the same command resumes once it is back") from None


def _shares(workers: int, threads: int | None, cases: int) -> tuple[int, int]:
    """How many workers, and how many threads for each, the cores have room for."""
    count = min(workers or max(1, CPU_COUNT // (threads or 1)), CPU_COUNT, cases)
    each = min(threads or CPU_COUNT, CPU_COUNT // count)
    if (workers or 1) * (threads or 1) > CPU_COUNT:
        _log.warning("there are only %d cores, so this runs as --workers %d --threads %d", CPU_COUNT, count, each)
    return count, each


def _local(workers: int) -> Any:
    """A local cluster. Its workers are threads, since the cases run in the processes that `CaseRunner` starts."""
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=False,
        host=_LOCAL,
        protocol="tls",
        security=True,  # a key made for this cluster, without which the machine's other users could run code on it
        memory_limit=0,
        dashboard_address=None,
        silence_logs=False,
        # Dask listens for HTTP even with no dashboard, by default on port 8787.
        scheduler_kwargs={"dashboard_address": f"{_LOCAL}:0"},
    )
