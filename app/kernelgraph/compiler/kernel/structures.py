"""The built-ins that work on variables, arrays and iterators, and the operators that are not arithmetic.

Each takes the frame and the statement, and gives the result. NotImplemented leaves it to be a call.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelgraph.compiler.kernel import values
from kernelgraph.compiler.kernel.formulas import compare
from kernelgraph.compiler.kernel.ir import FLOAT, INT, Op, UnsupportedError, constant
from kernelgraph.compiler.kernel.memory import Value, combined
from kernelgraph.compiler.kernel.values import Axis, Slice, View, choose, leaves, mapped
from kernelgraph.warp_private.statements import Path, Statement

_LARGEST_LOCAL = 32, 256  # numbers in a local array that becomes variables: forwards, and for a gradient


@dataclass(eq=False)
class Query:
    """Of a hash grid, before its loop."""

    arguments: list[Op]
    loop: Op | None  # the one that it is in
    is_used: bool = False


def _place(frame: Any, paths: list[Path]) -> Any:
    return frame.place(paths[0], *map(frame.read, paths[1:]))


def _address(frame: Any, statement: Statement) -> Any:
    return _place(frame, statement.arguments)


def _extract(frame: Any, statement: Statement) -> Any:
    if field := statement.text.partition("extract<")[2].partition(">")[0] * (len(statement.arguments) == 1):
        return frame.read(statement.arguments[0])[field]
    return frame.memory.read(_place(frame, statement.arguments))


def _store(frame: Any, statement: Statement) -> None:
    frame.memory.write(_place(frame, statement.arguments[:-1]), frame.read(statement.arguments[-1]))


def _assign_copy(frame: Any, statement: Statement) -> Any:
    whole, *indices, value = map(frame.read, statement.arguments)
    return values.with_part(whole, tuple(indices), value)


def _update(operation: str, frame: Any, statement: Statement) -> Any:
    place, value = _place(frame, statement.arguments[:-1]), frame.read(statement.arguments[-1])
    if not [*leaves(value)] or isinstance(value, dict):
        raise UnsupportedError("updates something other than numbers")
    if operation == "sub":
        operation, value = "add", mapped(value, Op.__neg__)
    if not frame.is_used(statement):
        return frame.memory.write(place, value, operation)
    # The analysis of threads has seen that the result is used, so no other thread is at this element.
    frame.memory.write(place, combined(operation, old := frame.memory.read(place), value))
    return old


def _in_place(operation: str, frame: Any, statement: Statement) -> None:
    place, value = _place(frame, statement.arguments[:-1]), frame.read(statement.arguments[-1])
    old = frame.memory.read(place)
    frame.memory.write(place, combined(operation, old, np.broadcast_to(np.asarray(value, object), np.shape(old))))


def _exchange(count: int, frame: Any, statement: Statement) -> Any:
    """`count` is 2 if there is a value to compare with."""
    place = _place(frame, statement.arguments[:-count])
    old, (*expected, value) = frame.memory.read(place), map(frame.read, statement.arguments[-count:])
    if expected and old.type.startswith("float"):
        raise UnsupportedError("compares the bits of floats")
    frame.memory.write(place, choose(compare("==", old, expected[0]), value, old) if expected else value)
    return old


def _length(frame: Any, statement: Statement) -> Any:
    if isinstance(value := frame.read(statement.arguments[0]), np.ndarray | dict):
        return constant(len(value), INT)
    return frame.memory.read(frame.memory.follow(Value(value), [".shape", constant(0, INT)]))


def _local(frame: Any, statement: Statement) -> View:
    kind = frame.function.variables[statement.targets[0]].kind
    element = kind.fields[0][1]
    shape, most = (*kind.shape, *element.shape), _LARGEST_LOCAL[frame.source.is_differentiated]
    if not element.scalar or math.prod(shape) > most:
        raise UnsupportedError(f"makes an array of structs, or of more than {most} numbers")
    frame.source.arrays.append(variable := object())
    frame.variables[variable] = values.zero(element._replace(shape=shape))
    return View(element, tuple(Axis(constant(size, INT)) for size in kind.shape), variable=variable)


def _range(frame: Any, statement: Statement) -> dict[str, Op]:
    given = [*map(frame.read, statement.arguments)]
    return dict(
        zip(("at", "stop", "step"), [*[constant(0, INT)] * (len(given) == 1), *given, constant(1, INT)], strict=False)
    )


def _reversed(frame: Any, statement: Statement) -> Any:
    if not isinstance(forwards := frame.read(statement.arguments[0]), dict):
        return forwards  # a query has no other order
    at, stop, step = forwards.values()
    return {"at": at + (values.count_steps(at, stop, step) - 1) * step, "stop": at - step, "step": -step}


def _has_next(frame: Any, statement: Statement) -> Any:
    if not isinstance(iterator := frame.read(statement.arguments[0]), dict):
        return NotImplemented
    at, stop, step = iterator.values()
    return ((step > 0) & (at < stop)) | ((step < 0) & (at > stop))


def _next(frame: Any, statement: Statement) -> Any:
    if isinstance(iterator := frame.read(statement.arguments[0]), Query):
        return frame.variables[iterator]
    if not isinstance(iterator, dict):
        return NotImplemented
    frame.memory.write(frame.place(statement.arguments[0], ".at"), iterator["at"] + iterator["step"])
    return iterator["at"]


def _query(frame: Any, statement: Statement) -> Any:
    arguments = [number for path in statement.arguments for number in leaves(frame.read(path))]
    if [number.type for number in arguments[1:]] != [FLOAT] * 4:  # it has a group, or another precision
        return NotImplemented
    region = frame.builder.region
    return Query(arguments, region if region.kind == "loop" else region.enclosing_loop())


def _thread(frame: Any, statement: Statement) -> Any:
    indices = list(frame.source.indices)
    return indices if indices[1:] else indices[0]


def _of_values(function: Callable[..., Any]) -> Callable[[Any, Statement], Any]:
    return lambda frame, statement: function(*map(frame.read, statement.arguments))


def _where(frame: Any, statement: Statement) -> Any:
    test, *paths = statement.arguments
    # A branch that never runs has set nothing.
    is_set = [
        frame.function.variables[p.root].constant is not None or frame.variables[frame, p.root] is not None
        for p in paths
    ]
    return choose(
        frame.test(test), *(frame.read(path) if known else None for path, known in zip(paths, is_set, strict=True))
    )


STRUCTURES: dict[str, Callable[[Any, Statement], Any]] = {
    **dict.fromkeys(("point", "address", "index", "indexref"), _address),
    **dict.fromkeys(("load", "copy"), lambda frame, statement: frame.read(statement.arguments[0])),
    **dict.fromkeys(("extract", "view"), _extract),
    **dict.fromkeys(("store", "assign", "array_store", "assign_inplace"), _store),
    **dict.fromkeys(("zeros", "empty"), _local),
    **{f"atomic_{name}": functools.partial(_update, name) for name in ("add", "sub", "min", "max", "and", "or", "xor")},
    **{f"{name}_inplace": functools.partial(_in_place, name) for name in ("add", "sub")},
    **{f"bit_{name}_inplace": functools.partial(_in_place, name) for name in ("and", "or", "xor")},
    "atomic_exch": functools.partial(_exchange, 1),
    "atomic_cas": functools.partial(_exchange, 2),
    "assign_copy": _assign_copy,
    "len": _length,
    "range": _range,
    "reversed": _reversed,
    "iter_cmp": _has_next,
    "iter_next": _next,
    "hash_grid_query": _query,
    "tid": _thread,
    "slice": _of_values(Slice),
    "tuple": _of_values(lambda *parts: {str(k): part for k, part in enumerate(parts)}),
    "where": _where,
    "unot": lambda frame, statement: ~frame.test(statement.arguments[0]),
    "&&": lambda frame, statement: frame.test(statement.arguments[0]) & frame.test(statement.arguments[1]),
    "||": lambda frame, statement: frame.test(statement.arguments[0]) | frame.test(statement.arguments[1]),
}
