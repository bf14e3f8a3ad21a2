"""Starting a worker, talking to it and ending it."""

import contextlib
import io
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from typing import IO

import psutil

from kernelgraph.model.errors import describe
from kernelgraph.worker.prints import Printed, last_words
from kernelgraph.worker.protocol.messages import Died
from kernelgraph.worker.scratch import Scratch

_CAUSES = {
    "SIGSEGV": "crashed with an invalid memory access; look for an index outside its array",
    "SIGBUS": "crashed with an invalid memory access; look for an index outside its array",
    "SIGFPE": "crashed on an arithmetic fault; look for an integer division by zero",
    "SIGILL": "crashed on an illegal instruction; look for an integer division by zero",
    "SIGKILL": "was killed, perhaps for using too much memory",
}


class Worker:
    """`deliver` is called, on another thread, with each message. One that cannot start says so there too.

    What kernels print goes to standard output or, with `console`, comes as `Printed` messages.
    """

    def __init__(
        self, deliver: Callable[[object], None], console: bool = False, environment: Mapping[str, str] = {}
    ) -> None:
        self._deliver = deliver
        self._is_open = False
        try:
            self._start(["--console"] if console else [], environment)
        except OSError as error:
            deliver(Died(None, f"could not start ({describe(error)}); see that the temporary folder has room"))
            return
        self._is_open = True
        self._threads = [
            threading.Thread(target=self._receive, args=[self._process.stdout], daemon=True),
            threading.Thread(target=_relay, args=[self._process.stderr], daemon=True),
            threading.Thread(target=self._end_group, daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    @property
    def node(self) -> str | None:
        """The node that is compiling or running."""
        return self._scratch.node() if self._is_open else None

    def send(self, request: object) -> None:
        """It is pickled twice. Unpickling imports modules, which the worker's listening thread must leave alone."""
        self._write(pickle.dumps(request, pickle.HIGHEST_PROTOCOL))

    def stop(self) -> None:
        """Have it send a run's state, if it has any to save, and then end. It does so even during a kernel."""
        self._write(b"")

    def close(self) -> None:
        """End the worker at once, with any process that user code started, and remove its files."""
        if not self._is_open:
            return
        self._is_open, children = False, []
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(self._process.pid).children(True) if self._process.poll() is None else []
        self._process.kill()
        for child in children:
            with contextlib.suppress(psutil.Error):
                child.kill()
        self._process.wait()
        with contextlib.suppress(OSError):
            assert self._process.stdin
            self._process.stdin.close()
        for thread in self._threads:
            thread.join(timeout=1)
        self._scratch.remove()

    def _write(self, data: bytes) -> None:
        if self._is_open and (requests := self._process.stdin):
            with contextlib.suppress(OSError):  # a worker that has died says so through `deliver`
                pickle.dump(data, requests, pickle.HIGHEST_PROTOCOL)
                requests.flush()

    def _start(self, options: list[str], environment: Mapping[str, str]) -> None:
        self._scratch = Scratch.create()
        temporary = dict.fromkeys(["TMPDIR", "TEMP", "TMP"], str(self._scratch.folder))
        try:
            self._process = subprocess.Popen(
                # -P, or a warp.py in the current folder would run in place of Warp
                [sys.executable, "-P", "-u", "-m", "kernelgraph.worker", str(self._scratch.folder), *options],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=os.environ | dict(environment) | temporary | {"PYTHONIOENCODING": "utf-8:replace"},
                # Ctrl+C is for the parent, which first asks where the worker is.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except BaseException:
            self._scratch.remove()
            raise

    def _end_group(self) -> None:
        """What a node started ends with the worker. A fork would otherwise hold the pipe open, and hide the end."""
        self._process.wait()
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _receive(self, answers: IO[bytes]) -> None:
        cause = None
        with answers:
            try:
                while True:
                    self._deliver(pickle.load(answers))
            except (EOFError, pickle.UnpicklingError):
                pass
            except Exception as error:  # with nobody reading, it would be waited for without end
                cause = f"sent what cannot be read ({describe(error)})"
                self._process.kill()
        status = self._process.wait()
        if self._is_open:
            if text := last_words(self._scratch):
                self._deliver(Printed(self.node, text))
            self._deliver(Died(self.node, cause or _cause(status)))


def _cause(status: int) -> str:
    if status == Died.GPU_CRASHED:
        return "crashed on the GPU; look for an index outside its array"
    name = next((known.name for known in signal.Signals if known == -status), None)
    return f"{_CAUSES.get(name, 'crashed')} ({name})" if name else f"ended its process with status {status:#x}"


def _relay(prints: io.BufferedReader) -> None:
    with prints:
        while text := prints.read1():
            with contextlib.suppress(OSError):
                os.write(1, text)
