"""Warp's built-in functions in terms of primitives. Each rounds in the same order as Warp's own."""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from kernelgraph.compiler.kernel import ir
from kernelgraph.compiler.kernel.ir import BITS, DOUBLE, FLOAT, FLOATS, INT, Op, apply, cast, constant, select
from kernelgraph.compiler.kernel.values import vector

UINT = "uint32"
ORDERS = {"<": Op.__lt__, "<=": Op.__le__, ">": Op.__gt__, ">=": Op.__ge__}


def each(function: Callable[..., Any]) -> Callable[..., Any]:
    """Component by component, where any argument is a vector or a matrix."""

    def applied(*values: Any) -> Any:
        if all(isinstance(value, Op) for value in values):
            return function(*values)
        arrays = np.broadcast_arrays(*(np.asarray(value, object) for value in values))
        return vector(map(function, *(array.flat for array in arrays))).reshape(arrays[0].shape)

    return applied


def primitive(kind: str) -> Callable[..., Any]:
    return each(functools.partial(apply, kind))


def promoted(kind: str) -> Callable[..., Any]:
    """C++ divides and shifts small integers as ints, and the processor takes a shift modulo the width."""

    def applied(a: Op, b: Op) -> Op:
        wide = INT if BITS.get(a.type, 32) < 32 else a.type
        count = cast(b, wide) & BITS[wide] - 1 if kind in ("shl", "shr") else cast(b, wide)
        return cast(apply(kind, cast(a, wide), count), a.type)

    return each(applied)


def total(terms: Iterable[Any]) -> Any:
    return functools.reduce(operator.add, terms)


def every(conditions: Any) -> Op:
    parts: list[Op] = np.ravel(conditions).tolist()
    return functools.reduce(Op.__and__, parts)


def compare(symbol: str, a: Any, b: Any) -> Op:
    """With the conversions of C++."""
    if symbol == "!=":
        return ~compare("==", a, b)
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and symbol == "==":
        return every(primitive("eq")(a, b))
    if not (isinstance(a, Op) and isinstance(b, Op) and {a.type, b.type} <= set(ir.NUMBERS)):
        raise ir.UnsupportedError("compares values that are not numbers")
    if a.type != b.type or a.type == ir.BOOL:
        common = max(a.type, b.type, INT, key=lambda type: (99 if type in FLOATS else BITS.get(type, 0), type))
        a, b = cast(a, common), cast(b, common)
    return apply("eq", a, b) if symbol == "==" else ORDERS[symbol](a, b)


def negative(x: Any) -> Any:
    return 0 - x if isinstance(x, Op) else -x


@each
def absolute(x: Op) -> Op:
    return apply("abs", x) if x.type in FLOATS else select(x < 0, -x, x)


def indicator(test: Callable[[Op], Op], yes: int, no: int) -> Callable[..., Any]:
    return each(lambda x: select(test(x), constant(yes, x.type), no))


def clamp(x: Op, low: Op, high: Op) -> Op:
    return apply("clamp", x, low, high) if x.type in FLOATS else apply("min", apply("max", low, x), high)


def extreme(kind: str) -> Callable[..., Any]:
    pairwise = primitive(kind)
    return lambda *values: pairwise(*values) if values[1:] else functools.reduce(pairwise, values[0])


def position_of(beats: Callable[[Op, Op], Op]) -> Callable[[Any], Op]:
    """The first of the best, among the components that are not NaN."""

    def found(values: Any) -> Op:
        best, position = values[0], constant(0, UINT)
        for k, value in enumerate(values[1:], 1):
            wins = beats(value, best) | (is_nan(best) & ~is_nan(value))
            best, position = select(wins, value, best), select(wins, k, position)
        return position

    return found


def is_nan(x: Any) -> Op:
    return ~every(primitive("eq")(x, x))


def is_infinite(x: Any) -> Op:
    return ~every(each(lambda part: ~apply("eq", apply("abs", part), math.inf))(x))


def is_finite(x: Any) -> Op:
    return every(each(lambda part: apply("abs", part) < math.inf)(x))


def scaled(factor: float) -> Callable[[Op], Op]:
    return lambda x: cast(cast(x, DOUBLE) * factor, x.type)


def smoothstep(low: Op, high: Op, x: Op) -> Op:
    along = (x - low) / (high - low)
    # The same as a clamp, but the slope outside is zero even where `along` is not finite.
    t = select((along > 0) & (along < 1), along, select(along >= 1, constant(1, x.type), 0))
    return t * t * (3 - 2 * t)


def dot(a: Any, b: Any, from_zero: bool = False) -> Op:
    terms = list(a * b)
    result: Op = total([constant(0, terms[0].type)] * from_zero + terms)
    return result


def length(x: Any) -> Op:
    return apply("norm", dot(x, x))


def normalize(x: Any) -> Any:
    size = length(x)
    return vector(select(size > 0, part / size, 0) for part in x)


def normalize_quaternion(q: Any) -> Any:
    size = length(q)
    return vector(select(size > 0, part * (1 / size), k == 3) for k, part in enumerate(q))


def cross(a: Any, b: Any) -> Any:
    return vector(a[k - 2] * b[k - 1] - a[k - 1] * b[k - 2] for k in range(3))


def fused_dot(a: Any, b: Any) -> Op:
    result = constant(0, a.flat[0].type)
    for x, y in zip(a.flat, b.flat, strict=True):
        result = apply("fma", x, y, result) if x.type in FLOATS else result + x * y
    return result


def product(a: Any, b: Any) -> Any:
    if isinstance(a, Op) or isinstance(b, Op):
        return a * b
    if a.ndim == b.ndim:
        return vector(fused_dot(row, column) for row in a for column in b.T).reshape(len(a), -1)
    lines, factors = (a.T, b) if a.ndim == 2 else (b, a)
    return total(line * factor for line, factor in zip(lines, factors, strict=True))


def diagonal(values: Any) -> Any:
    result = np.full((len(values),) * 2, constant(0, values[0].type))
    np.fill_diagonal(result, values)
    return result


def skew(v: Any) -> Any:
    nothing = constant(0, v[0].type)
    return np.array([[nothing, -v[2], v[1]], [v[2], nothing, -v[0]], [-v[1], v[0], nothing]], object)


def determinant(m: Any) -> Any:
    if len(m) > 3:
        return NotImplemented
    return m[0, 0] * m[1, 1] - m[1, 0] * m[0, 1] if len(m) == 2 else dot(m[0], cross(m[1], m[2]))


def inverse(m: Any) -> Any:
    if len(m) > 3:
        return NotImplemented
    volume = determinant(m)
    if len(m) == 2:
        adjugate, is_regular = np.array([[m[1, 1], -m[0, 1]], [-m[1, 0], m[0, 0]]], object), apply("abs", volume) > 0
    else:
        adjugate, is_regular = np.array([cross(m[k - 2], m[k - 1]) for k in range(3)]).T, ~apply("eq", volume, 0)
    return each(lambda part: select(is_regular, part * (1 / volume), 0))(adjugate)


def quaternion_product(a: Any, b: Any) -> Any:
    axes = (
        a[3] * b[k] + b[3] * a[k] + a[(k + 1) % 3] * b[(k + 2) % 3] - b[(k + 1) % 3] * a[(k + 2) % 3] for k in range(3)
    )
    return vector([*axes, a[3] * b[3] - a[0] * b[0] - a[1] * b[1] - a[2] * b[2]])


def conjugate(q: Any) -> Any:
    return np.append(-q[:3], q[3:])


def rotate(q: Any, x: Any, join: Callable[[Any, Any], Any] = operator.add) -> Any:
    axis, w = q[:3], q[3]
    return join(x * (2 * w * w - 1) + axis * (2 * dot(axis, x)), cross(axis, x) * w * 2)


def rotation_matrix(q: Any) -> Any:
    return np.array([rotate(q, axis) for axis in diagonal([constant(1, q[0].type)] * 3)]).T


def from_axis_angle(axis: Any, angle: Op) -> Any:
    return vector([*axis * apply("sin", angle * 0.5), apply("cos", angle * 0.5)])


def transformed(weight: int) -> Callable[[Any, Any], Any]:
    """A point has a weight of 1, and a direction of 0."""

    def moved(transform: Any, x: Any) -> Any:
        if transform.ndim == 2:
            return product(transform, vector([*x, constant(weight, x[0].type)]))[:3]
        return transform[:3] + rotate(transform[3:], x) if weight else rotate(transform[3:], x)

    return moved


def transform_product(a: Any, b: Any) -> Any:
    return np.append(rotate(a[3:], b[:3]) + a[:3], quaternion_product(a[3:], b[3:]))


def transform_inverse(t: Any) -> Any:
    return np.append(-rotate(conjugate(t[3:]), t[:3]), conjugate(t[3:]))


def spatial_cross(a: Any, b: Any) -> Any:
    return np.append(cross(a[:3], b[:3]), cross(a[3:], b[:3]) + cross(a[:3], b[3:]))


def spatial_cross_dual(a: Any, b: Any) -> Any:
    return np.append(cross(a[:3], b[:3]) + cross(a[3:], b[3:]), cross(a[:3], b[3:]))


def permuted(state: Op) -> Op:
    """The PCG hash, from which Warp draws."""
    state = state * 747796405 + 2891336453
    word = (apply("shr", state, apply("shr", state, 28) + 4) ^ state) * 277803737
    return apply("shr", word, 22) ^ word


def seeded(seed: Op, offset: Op | None = None) -> Op:
    return permuted(cast(seed, UINT) + (permuted(cast(offset, UINT)) if offset else 0))


class Draws:
    """Random numbers from a state, which each advances."""

    def __init__(self, state: Op) -> None:
        self.state = state

    def whole(self, type: str, low: Op | None = None, high: Op | None = None) -> Op:
        self.state = permuted(self.state)
        if low and high:
            return cast(apply("mod", self.state, cast(high - low, UINT)), type) + low
        return cast(self.state, type)

    def uniform(self, low: Any = None, high: Any = None) -> Op:
        unit = cast(cast(apply("shr", self.whole(UINT), 8), INT), FLOAT) * 2.0**-24
        return unit if low is None else (high - low) * unit + low

    def normal(self) -> Op:
        radius = apply("sqrt", -2 * apply("log", self.uniform() + 5.96e-8))
        return radius * apply("cos", math.tau * self.uniform())

    def ring(self) -> Any:
        angle = self.uniform(0.0, math.tau)
        return vector([apply("cos", angle), apply("sin", angle)])

    def disk(self) -> Any:
        return apply("sqrt", self.uniform()) * self.ring()

    def triangle(self) -> Any:
        root = apply("sqrt", self.uniform())
        return vector([1 - root, self.uniform() * root])

    def sphere(self, height: int, is_solid: bool) -> Any:
        """A hemisphere has a height of 1."""
        polar, around = apply("acos", 1 - height * self.uniform()), self.ring()
        radius = apply("pow", self.uniform(), 1 / 3) if is_solid else constant(1, FLOAT)
        return vector([*radius * around * apply("sin", polar), radius * apply("cos", polar)])

    def box(self, axes: int) -> Any:
        return vector(self.uniform() - 0.5 for _ in range(axes))
