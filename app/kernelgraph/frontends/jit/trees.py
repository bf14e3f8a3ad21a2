"""Arguments and results, which may be nested in tuples, lists and dicts."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any


def mapped(function: Callable[[str, Any], Any], tree: Any, name: str = "") -> Any:
    """The same nest, with `function(name, leaf)` for each leaf. A leaf is named by its key, field or position."""
    if type(tree) is dict:
        return {key: mapped(function, item, f"{name}_{key}" if name else str(key)) for key, item in tree.items()}
    if isinstance(tree, tuple) and hasattr(tree, "_asdict"):
        return type(tree)(**mapped(function, tree._asdict(), name))
    if type(tree) in (tuple, list):
        return type(tree)(mapped(function, item, f"{name or 'result'}{k}") for k, item in enumerate(tree, 1))
    return function(name or "result", tree)


class _Identity:
    """Equal only for the very same object, which it keeps alive."""

    def __init__(self, leaf: Any) -> None:
        self.leaf = leaf

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.leaf is self.leaf


def outline(tree: Any) -> Any:
    """A snapshot of a nest, which equals a later one unless an item has been added, removed or replaced."""
    return mapped(lambda _, leaf: _Identity(leaf), tree)


@contextlib.contextmanager
def writing_back(tree: Any, copy: Any, restored: Callable[[Any], Any]) -> Iterator[None]:
    """When the block ends, changes to the lists and dicts of `copy`, made by `mapped`, are applied to `tree`."""
    pairs = [(own, twin, outline(twin)) for own, twin in _twins(tree, copy)]
    originals = {id(twin): own for own, twin, _ in pairs}

    def original(item: Any) -> Any:
        return originals[id(item)] if id(item) in originals else restored(item)

    try:
        yield
    finally:
        for own, twin, before in pairs:
            if type(own) is list and outline(twin) != before:
                own[:] = map(original, twin)
            elif type(own) is dict and outline(twin) != before:
                own.clear()
                own.update({key: original(item) for key, item in twin.items()})


def _twins(tree: Any, copy: Any) -> Iterator[tuple[Any, Any]]:
    if tree is not copy:
        yield tree, copy
        if isinstance(copy, dict | list | tuple):
            for key in copy if isinstance(copy, dict) else range(len(copy)):
                yield from _twins(tree[key], copy[key])
