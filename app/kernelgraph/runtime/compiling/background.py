"""Work that the editor can put off, such as a render or a thumbnail, does not wait for its code to be compiled."""

import contextlib
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, wait
from contextvars import ContextVar
from typing import Any

_MOMENT = 0.02  # seconds
may_be_put_off = ContextVar("may_be_put_off", default=False)
_under_way: dict[Hashable, Future[Any]] = {}


class _StillCompiling(BaseException):
    """No handler of errors is to take it for one."""


@contextlib.contextmanager
def unless_compiling() -> Iterator[None]:
    """The block is left where it needs a compile of more than a moment. That goes on, so try the block again."""
    token = may_be_put_off.set(True)
    try:
        with contextlib.suppress(_StillCompiling):
            yield
    finally:
        may_be_put_off.reset(token)


def compiled(key: Hashable, start: Callable[[], Future[Any]]) -> Any:
    """The result of a compile, which is started unless it is under way."""
    future = _under_way.pop(key, None) or start()
    if may_be_put_off.get() and not wait([future], _MOMENT).done:
        _under_way[key] = future
        raise _StillCompiling
    return future.result()
