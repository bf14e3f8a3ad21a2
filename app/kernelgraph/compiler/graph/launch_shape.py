"""Checks that the code agrees with a launch shape that was taken from an array, and not written out as sizes."""

import ast
import functools
from collections.abc import Mapping
from typing import Protocol

from kernelgraph.compiler.reading.facts import Facts
from kernelgraph.compiler.reading.names import Names
from kernelgraph.compiler.reading.sources import NODE_MODULE, Sources
from kernelgraph.model.errors import InputError, NodeError


class Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...


def check_thread_indices(sources: Sources, array: str, rank: int, is_named: bool, is_tiled: bool) -> None:
    """Warp gives a missing index as 0, and runs the threads along an axis that is not asked for all the same."""
    for line, count in _thread_indices(sources):
        if count in (rank, rank + is_tiled):  # a block's threads are one more axis
            continue
        sizes = [f'"{array}.shape[{axis}]"' if axis < rank else "SIZE" for axis in range(count)]
        origin = f"'{array}'" if is_named else f"the first array input, '{array}'"
        raise sources.error(
            f"this takes {count} ind{'ex' if count == 1 else 'ices'} from wp.tid(), but the launch shape is that of "
            f"{origin}, which has rank {rank}; "
            f"write {', '.join('ijkl'[:rank])} = wp.tid(), or set dim = [{', '.join(sizes)}]",
            line,
        )


@functools.lru_cache(maxsize=1024)
def _thread_indices(sources: Sources) -> list[tuple[int, int]]:
    """The line of each call of `wp.tid()` in the kernel, and how many indices it takes."""
    try:
        names = Names(sources.parse())
    except (NodeError, RecursionError):
        return []  # reported when the kernel is compiled
    found: dict[ast.expr, tuple[int, int]] = {}
    for compute in names.definitions[f"{NODE_MODULE}.{sources.kernel}"][-1:]:
        for node in ast.walk(compute.tree):  # which reaches an assignment before its value
            match node:
                case ast.Assign([ast.Tuple(targets) | ast.List(targets)], ast.Call(callee) as call):
                    count = len(targets)
                case ast.Call(callee) as call:
                    count = 1
                case _:
                    continue
            if names.resolve(callee, compute) == "warp.tid":
                found.setdefault(call, (call.lineno, count))
    return sorted(found.values())


def check_default_dim(array: str, facts: Facts, inputs: Mapping[str, Shaped]) -> None:
    """Refuses a default that leaves out part of an input in which each thread has its own element.

    If the first array is itself used that way, a longer input is meant to be read in part.
    """
    dim, used = inputs[array].shape, facts.own & facts.touched
    for name, value in () if f"inputs.{array}" in used else inputs.items():
        is_own = not used.isdisjoint([f"inputs.{name}", f"outputs.{name}"]) and len(value.shape) == len(dim)
        if is_own and any(size > threads for size, threads in zip(value.shape, dim, strict=True)):
            raise InputError(
                f"the launch shape is that of the first array input, '{array}' {dim}, so no thread reaches the "
                f'rest of \'{name}\' {value.shape}; set dim = "{name}", or dim = "{array}" if that is meant'
            )
