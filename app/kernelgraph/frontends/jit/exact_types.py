"""Making `type(x)` give a traced array's NumPy class. Python lets an object answer `isinstance`, but not that."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from kernelgraph.frontends.jit.tracer import Shape, Tracer

_lock = threading.RLock()


class _LikeType(type):
    def __call__(cls, *args: Any, **keys: Any) -> Any:
        return args[0].__class__ if len(args) == 1 and isinstance(args[0], Tracer | Shape) else type(*args, **keys)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, type)


class _Type(type, metaclass=_LikeType):
    """For anything that is not traced, it does what `type` does."""


@contextlib.contextmanager
def seen_by(namespaces: Sequence[dict[str, Any]]) -> Iterator[None]:
    """Replace the built-in `type` with `_Type` in these globals, for the length of the block."""
    with _lock if namespaces else contextlib.nullcontext():
        changed = [namespace for namespace in namespaces if "type" not in namespace]
        try:
            for namespace in changed:
                namespace["type"] = _Type
            yield
        finally:
            for namespace in changed:
                namespace.pop("type", None)
