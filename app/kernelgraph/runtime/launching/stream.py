"""Launches on the CPU as a stream of commands, which C runs.

Between two large launches the interpreter would leave the cache, and then take as long as a small kernel does. So while
a program runs its launches wait, until something needs their arrays on the host. That also lets them be tiled together.
"""

import array
import contextlib
import ctypes
import enum
import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from threading import RLock
from typing import NamedTuple

from kernelgraph.model.errors import NodeError
from kernelgraph.runtime.launching import tiling
from kernelgraph.runtime.launching.cpu_launches import CpuLaunch
from kernelgraph.runtime.launching.jobs import Job, Operand
from kernelgraph.runtime.launching.launches import RecordedLaunch
from kernelgraph.runtime.launching.threads import MOST_THREADS, TURNS, Pool, pool_of, support
from kernelgraph.runtime.value import Memory, Value

_SHORTEST_SHARE = 10e-6  # seconds. For less, another thread costs more than it saves.
_BLOCK = 2**17  # bytes that a thread clears or copies at a time
_MOST_WORDS = 2**12  # so that the small arrays that the commands hold do not pile up


class DeferredFaultError(NodeError):
    """A check has failed. Running its nodes again, with the stream closed, tells which."""

    def __init__(self) -> None:
        super().__init__("a check failed")


class Account(NamedTuple):
    """To which a launch's time is charged."""

    seconds: dict[str, float]
    node: str


@dataclass
class Commands:
    words: list[int] = field(default_factory=list)
    launches: dict[CpuLaunch, Account | None] = field(default_factory=dict)
    memory: list[Memory] = field(default_factory=list)  # which may go back to the pool, for later commands to write to
    is_whole: bool = True  # as a recording: nothing else has run among them


class _State(ctypes.Structure):
    """The first fields of a `Stream` in stream.cpp."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("at", "end", "board", "board_size", "cache", "most_threads")),
        *((name, ctypes.c_double) for name in ("tick", "shortest_share")),
        *((name, ctypes.c_int64) for name in ("now", "began", "threads", "wanted", "tiled")),
    )


class _Status(enum.IntEnum):
    DONE, FAULT, WAITING, NEEDS_HELPERS, PAUSED = range(5)


class Stream:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.board = 0, 0  # the address and size of memory in which to write the name of the node that is running
        self.recording: Commands | None = None  # also gets every command
        self._announce: Callable[[str | None], None] | None = None  # while it is open
        self._waiting = Commands()
        self.runs = 0  # how often anything has run

    @property
    def is_open(self) -> bool:
        return bool(self._announce)

    @property
    def tiles(self) -> int:
        """How many have run."""
        return int(self._state.tiled)

    def deferring(self, work: Callable[[], None], announce: Callable[[str | None], None]) -> None:
        """Does the work with the stream open. It is no context manager, since Ctrl+C could then leave it open."""
        outer, empty = self._announce, Commands()
        try:
            self._announce = announce
            try:
                work()
            except Exception:
                self.flush()  # an earlier launch's fault comes first
                raise
            self.flush()
        finally:
            self._announce, self._waiting = outer, empty

    def launch(
        self, launch: RecordedLaunch, arguments: Sequence[Value], account: Account | None = None
    ) -> list[int] | None:
        """Gives the fault of one that has run at once: its site, index and size."""
        if isinstance(launch, CpuLaunch):
            return self.launch_on(launch, [value.memory for value in arguments], account)
        self.pause()
        self.runs += 1
        return launch.run(arguments)

    def launch_on(self, launch: CpuLaunch, memory: list[Memory], account: Account | None = None) -> list[int] | None:
        if self._announce and not launch.has_effects:  # what it prints must be told from the rest
            self.add(launch.commands(memory), {launch: account}, memory)
            return None
        self.pause()
        return self._drain(Commands(launch.commands(memory), {launch: account}))

    def start(self, target: Value, content: Value) -> None:
        """Fills an array with one element, or with a copy of another."""
        words = self.starting(into := target.memory, source := content.memory)
        if self._announce:
            self.add(words, {}, [into, source])
        else:
            self._drain(Commands(words))

    def starting(self, target: Memory, source: Memory) -> list[int]:
        """The command for that."""
        size, period = target.size, source.size
        block = max(_BLOCK // period, 1) * period if period < size else _BLOCK
        threads = self.threads if size >= 4 * _BLOCK else 1
        return [self._start.address, -(-size // block), threads, target.address, source.address, size, period, block]

    def add(self, words: list[int], launches: dict[CpuLaunch, Account | None], memory: list[Memory]) -> None:
        if len(self._waiting.words) > _MOST_WORDS:
            self.flush()
        for commands in (self._waiting, self.recording) if self.recording else (self._waiting,):
            commands.words += words
            commands.launches |= launches
            commands.memory += memory

    def pause(self, node: str | None = None) -> None:
        """Before work that is not a command, and so cannot be replayed."""
        self.flush(node)
        if self.recording:
            self.recording.is_whole = False

    def flush(self, node: str | None = None) -> None:
        """`node` is announced afterwards."""
        if self._waiting.words:
            commands, self._waiting = self._waiting, Commands()
            if self._drain(commands):
                raise DeferredFaultError
            if node and self._announce:
                self._announce(node)

    @functools.cached_property
    def _start(self) -> Job:
        operands = [Operand(8 * k) for k in range(5)]
        return Job(support().address("start"), bytes(8 * len(operands)), operands, turns_round=True)

    @functools.cached_property
    def _state(self) -> _State:
        state = _State.from_buffer(bytearray(pool_of(os.getpid()).stream_size))
        state.tick, state.cache, state.shortest_share = 1e-9, tiling.CACHE, _SHORTEST_SHARE
        return state

    def _drain(self, commands: Commands) -> list[int] | None:
        pool, state, listed = pool_of(os.getpid()), self._state, array.array("Q", commands.words)
        state.at, state.threads, state.wanted, state.most_threads = listed.buffer_info()[0], 0, 0, 1
        state.end, (state.board, state.board_size) = state.at + 8 * len(listed), self.board
        # Locks are taken in one order, so that no two runners wait for each other.
        locks = sorted({launch.module.lock for launch in commands.launches}, key=id)
        self.runs += 1
        try:
            for lock in locks:
                lock.acquire()
            if self.threads > 1 and pool.lock.acquire(blocking=False):  # or another runner has the helpers
                state.most_threads = MOST_THREADS
                locks.append(pool.lock)
            faults = [] if self._run(pool) == _Status.DONE else [launch.abandon() for launch in commands.launches]
            for lock in locks:
                lock.release()
        except BaseException:  # Ctrl+C can come at any line above
            if pool.lock.acquire(blocking=False):
                pool.finish()  # no thread may outlive the arrays that it writes to
            for launch in commands.launches:
                if launch.module.lock.acquire(blocking=False):
                    launch.abandon()  # or the next would find its fault
            _release(*locks, pool.lock)
            raise
        for launch, account in commands.launches.items():
            if account:
                account.seconds[account.node] = account.seconds.get(account.node, 0.0) + launch.take_seconds()
        return next(filter(None, faults), None)

    def _run(self, pool: Pool) -> int:
        state = self._state
        while (status := pool.drain(pool.address, ctypes.addressof(state), TURNS)) > _Status.FAULT:
            if status == _Status.WAITING:
                pool.finish()
            elif status == _Status.NEEDS_HELPERS:
                pool.wake(state.wanted - 1)
        if status == _Status.DONE and state.now:
            state.tick = pool.tick(state.now)
        return int(status)


def _release(*locks: RLock) -> None:
    """Those that this thread holds, however often."""
    for lock in locks:
        with contextlib.suppress(RuntimeError):
            while True:
                lock.release()
