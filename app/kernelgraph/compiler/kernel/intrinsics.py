"""The functions of `compiler.device` that have a form here. Any other of them is a call with no effects.

Each takes the variables, a function that makes the call after all, and the arguments.
"""

import functools
from collections.abc import Callable
from typing import Any

from kernelgraph.compiler.kernel import formulas
from kernelgraph.compiler.kernel.environment import Environment
from kernelgraph.compiler.kernel.ir import BITS, BOOL, DOUBLE, FLOAT, INT, LONG, Check, Op, cast, constant, select
from kernelgraph.compiler.kernel.values import leaves

INLINED = ("scaling.in_range",)
# Where a square is about to leave a type's range, below and above, and the factor that brings it back.
_RANGES = {FLOAT: (-100, 90, 120, -70), DOUBLE: (-900, 600, 1000, -600)}


def _index(variables: Environment, _: Any, index: Op, size: Op, site: Op, wraps: bool = True) -> Op:
    is_wide = BITS[index.type] > 32 or index.type == "uint32"
    return cast(
        variables.builder.index(cast(index, LONG if is_wide else INT), size, Check(site.data, wraps)), index.type
    )


def _limit(variables: Environment, _: Any, index: Op, size: Op, site: Op) -> Op:
    return _index(variables, _, index, size + 1, site, wraps=False)


def _fail(variables: Environment, _: Any, site: Op) -> None:
    variables.builder.check(constant(False, BOOL), site.data)


def _divisor(variables: Environment, _: Any, value: Any, site: Op) -> Any:
    for number in (number for number in leaves(value) if number.type in BITS):
        variables.builder.check(cast(number, BOOL), site.data)
    return value


def _factor(_: Environment, __: Any, square: Op) -> Op:
    if square.type not in _RANGES:
        return constant(1, square.type)
    small, up, large, down = (constant(2.0**power, square.type) for power in _RANGES[square.type])
    return select(square < small, up, select(square > large, down, 1))


def _inverse(variables: Environment, called: Callable[[], Any], matrix: Any) -> Any:
    """Only a matrix whose determinant is out of range needs the call."""
    if len(matrix) > 3 or matrix[0, 0].type not in _RANGES:
        return called()
    volume, result = formulas.determinant(matrix), object()
    variables[result] = formulas.inverse(matrix)
    is_in_range = (volume * volume > 0) & formulas.is_finite(volume * volume)
    variables.branch(~is_in_range, lambda: variables.__setitem__(result, called()))
    return variables[result]


INTRINSICS: dict[str, Callable[..., Any]] = {
    "checks.index": _index,
    "checks.item": functools.partial(_index, wraps=False),
    "checks.limit": _limit,
    "checks.divisor": _divisor,
    "checks.fail": _fail,
    "checks.healthy": lambda *_: constant(True, BOOL),  # every loop that is not counted polls the record
    "scaling._factor": _factor,
    "scaling.inverse": _inverse,
}
