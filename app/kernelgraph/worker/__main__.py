"""The worker process: requests come on standard input, and answers leave on standard output."""

import contextlib
import gc
import os
import pickle
import queue
import select
import signal
import sys
import threading
import time
import warnings
from pathlib import Path

from kernelgraph.model import limits
from kernelgraph.model.errors import InputError
from kernelgraph.model.storage import disk
from kernelgraph.worker.prints import TaggingScratch
from kernelgraph.worker.scratch import Scratch

_IS_GUARDED = sys.platform == "linux"


def main() -> None:
    folder = Path(sys.argv[1])
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        import fcntl

        _guard(Scratch(folder))
        with contextlib.suppress(OSError):  # a preview then crosses in a few writes, rather than fifty
            fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 2**20)

    # The messages move to descriptors of their own, out of the way of code that prints or reads.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    sending = threading.Lock()
    server = None

    def listen() -> None:
        """Runs beside the kernels, so that the parent never waits to be heard, and an endless one ends with it."""
        try:
            with contextlib.suppress(EOFError, pickle.UnpicklingError):
                while request := pickle.load(incoming):
                    requests.put(request)
                if server and server.saver:  # it has been asked to stop
                    server.saver.save()
        finally:
            if not _IS_GUARDED:
                scratch.remove()
            os._exit(0)

    def send(message: object) -> None:
        with sending, contextlib.suppress(OSError):
            pickle.dump(message, outgoing, pickle.HIGHEST_PROTOCOL)
            outgoing.flush()

    scratch = TaggingScratch(folder, send) if "--console" in sys.argv else Scratch(folder)
    disk.folder_watchers.append(scratch.note_drafts)
    threading.Thread(target=listen, daemon=True).start()
    gc.disable()  # what is imported stays, so no collection need walk through it, now or later
    from kernelgraph.worker.server import Server  # slow, so the parent is being listened to first

    with contextlib.suppress(InputError):  # a bad setting is reported with the first large array
        limits.cap_this_process()
    server = Server(send, scratch)
    server.answer(server.start)
    gc.freeze()
    gc.enable()
    while True:
        server.answer(lambda request: server.handle(pickle.loads(request)), requests.get())


def _guard(scratch: Scratch) -> None:
    """Leave a process that sleeps until the parent has gone, and then ends the worker's group and removes its files.

    A thread would not do: a node can hold the interpreter's lock for ever, or make files as they are being removed.
    """
    worker = os.getpid()
    with warnings.catch_warnings(action="ignore"):  # of threads, none of which the copy needs
        if os.fork():
            return
    try:
        os.closerange(1, 3)
        (hang_up := select.poll()).register(0, select.POLLHUP)
        hang_up.poll()
        os.setsid()
        with contextlib.suppress(OSError):
            os.killpg(worker, signal.SIGKILL)
        while os.getppid() == worker:
            time.sleep(0.01)
        scratch.remove()
    finally:
        os._exit(0)


main()
