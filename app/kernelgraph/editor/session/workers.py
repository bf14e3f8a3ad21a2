"""The editor's worker, and the warm spare that takes over when it is stopped or crashes."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial

from kernelgraph.model.errors import Error
from kernelgraph.worker.client import Worker
from kernelgraph.worker.prints import Printed
from kernelgraph.worker.protocol import messages

Receiver = Callable[[object], None]


class Workers:
    """Sends requests one at a time, in order."""

    def __init__(
        self, start: Callable[[Receiver], Worker], on_message: Receiver, on_answered: Callable[[], None]
    ) -> None:
        """`on_message` gets the active worker's messages that belong to no request."""
        self._start_worker, self._on_message, self._on_answered = start, on_message, on_answered
        self._workers: dict[object, Worker] = {}  # by a token of theirs, the active one first
        self._warm = self._is_closed = False
        self._queue: deque[tuple[object, Receiver]] = deque()  # the first is under way
        self._sent_at = self.took = 0.0  # the seconds that the last answer took
        self._start()

    @property
    def active(self) -> Worker:
        """The worker in use. It starts on demand, so that one which cannot start is not retried in a loop."""
        return next(iter(self._workers.values()), None) or self._start()

    @property
    def busy(self) -> bool:
        return bool(self._queue)

    @property
    def request(self) -> object:
        """The request under way, if any."""
        return self._queue[0][0] if self._queue else None

    @property
    def waited(self) -> float:
        """The seconds since the request under way was sent."""
        return time.monotonic() - self._sent_at if self._queue else 0.0

    def ask(self, request: object, receive: Receiver) -> None:
        if self._is_closed:  # a late timer must not start another worker
            return
        self._queue.append((request, receive))
        if len(self._queue) == 1:
            self._send()

    def warm_up(self) -> None:
        """Warms up the compiler and starts the spare. That takes seconds, so it follows the first results."""
        if not self._warm:
            self._warm = True
            self.active.send(messages.WarmUp())
            self._start().send(messages.WarmUp())

    def kill(self, answer: Error) -> None:
        """End the active worker. The request under way gets this answer."""
        self._warm = False
        if self._workers:
            self._workers.pop(next(iter(self._workers))).close()
        if self._queue:
            self._finish(answer)

    def close(self) -> None:
        self._is_closed = True
        self._queue.clear()
        while self._workers:
            self._workers.popitem()[1].close()

    def _send(self) -> None:
        self._sent_at = time.monotonic()
        self.active.send(self.request)

    def _finish(self, answer: object) -> None:
        self.took, (_, receive) = self.waited, self._queue.popleft()
        if self._queue:
            self._send()
        receive(answer)

    def _start(self) -> Worker:
        token = object()
        self._workers[token] = self._start_worker(partial(self._route, token))
        return self._workers[token]

    def _route(self, token: object, message: object) -> None:
        if self._is_closed:
            return
        if token is not next(iter(self._workers), None) and not isinstance(message, messages.Ready):
            if isinstance(message, messages.Died) and token in self._workers:
                self._workers.pop(token).close()
        elif isinstance(message, messages.Ready | messages.Warned | messages.Died | Printed) or not self._queue:
            self._on_message(message)
        elif isinstance(message, messages.Notice):
            self._queue[0][1](message)
        else:
            self._finish(message)
            self._on_answered()
