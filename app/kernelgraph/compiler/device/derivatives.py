"""Built-in functions whose adjoints in Warp are wrong at rest, written so that differentiating them is right.

Each decomposition is its constant value, plus its differential in a change of the argument that is zero.
"""

# mypy: disable-error-code="no-untyped-def, no-any-return, untyped-decorator"

from typing import Any

import warp as wp

from kernelgraph.compiler.device import decompositions

# What to do about equal singular values or eigenvalues. Their vectors have no derivative, but products of them may.
JOINTLY = 0  # The vectors are not used, or only as U V^T, which does not change when they turn together.
AS_THEY_ARE = 1  # No gradient passes through them, or they are also an ordinary run's results.
APART = 2  # Move the values apart. The adjoint of U f(s) V^T then holds the divided difference of f that it needs.
REFUSED = 3  # The vectors go to another kernel, whose adjoint cannot see the values apart. The gradient is NaN.

# Values are equal within GAP of their size. It balances the error of moving them against that of dividing by it.
_START = """
    typedef decltype(wp::dot(values, values)) T;
    const int N = sizeof(values) / sizeof(T);
    const double GAP = sizeof(T) == 8 ? 0x1p-26 : sizeof(T) == 4 ? 0x1p-14 : 0x1p-5;
    double v[N];
    for (int k = 0; k < N; ++k) v[k] = double(values[k]);
    // How far to part values near `middle`. Small ones keep their own size, unless they are only rounding errors.
    auto gap_at = [=](double middle, double size) {
        if (size == 0) return GAP;
        return middle < 256 * GAP * GAP * size ? GAP * size : wp::min(GAP * size, wp::sqrt(GAP) * middle);
    };
"""
_STORE = "for (int k = 0; k < N; ++k) ((T*)address)[k] = T(v[k]);"


@wp.func_native(
    _START
    + """
    double gap = gap_at(v[1], v[0]);
    if (N > 2) v[1] = wp::max(v[1], gap), v[N - 1] = wp::copysign(wp::min(wp::abs(v[N - 1]), v[1] - gap), v[N - 1]);
    v[0] = wp::max(v[0], v[1] + gap);
    """
    + _STORE
)
def _part_singular_values(values: Any, address: wp.uint64) -> None: ...


@wp.func_native(
    _START
    + """
    int low = wp::argmin(values), high = low ? 0 : 2;
    for (int k = 0; k < 3; ++k) high = v[k] > v[high] ? k : high;
    double middle = v[3 - low - high], gap = gap_at(wp::abs(middle), wp::max(wp::abs(v[low]), wp::abs(v[high])));
    v[low] = wp::min(v[low], middle - gap), v[high] = wp::max(v[high], middle + gap);
    """
    + _STORE
)
def _part_eigenvalues(values: Any, address: wp.uint64) -> None: ...


@wp.func_native(
    _START
    + """
    for (int i = 0; i < N; ++i)
        for (int j = 0; j < N; ++j) {
            double divisor = v[j] + sign * v[i];
            bool is_clear = i != j && wp::abs(divisor) > 0.25 * GAP * wp::abs(v[j]);
            ((T*)address)[N * i + j] = T(is_clear ? 0.5 / divisor : 0.0);
        }
    """
)
def _fill_reciprocals(values: Any, sign: int, address: wp.uint64) -> None: ...


@wp.func
def _divided(matrix: Any, values: Any, sign: int) -> Any:
    """Half of each element [i, j] over values[j] + sign * values[i], or zero where that cancels."""
    reciprocals = type(matrix)()
    _fill_reciprocals(values, sign, wp.address_of(reciprocals))
    return wp.cw_mul(reciprocals, matrix)


@wp.func_native("*(decltype(value)*)address = value;")
def _save(address: wp.uint64, value: Any) -> None: ...


@wp.func
def _restore(value: Any, variable: Any) -> Any:
    """`value`. Its gradient goes to `variable`."""
    result = variable
    _save(wp.address_of(result), value)
    return result


@wp.func
def _constant(x: Any) -> Any:
    return _restore(x, type(x)())


@wp.func_native("", "if (is_unknown) adj_x = adj_x * nan;")
def _set_gradient(x: Any, nan: Any, is_unknown: bool) -> None: ...


@wp.func
def _refuse(x: Any, is_unknown: bool):
    _set_gradient(x, x.dtype(wp.nan), is_unknown)


@wp.func
def _with_differentials(A: Any, U: Any, given: Any, V: Any, equals: int):
    s = given
    if equals >= APART:
        _part_singular_values(given, wp.address_of(s))
    change = wp.transpose(U) * (A - _constant(A)) * V
    opposite = _divided(change - wp.transpose(change), s, 1)
    together = type(A)()
    if equals != JOINTLY:
        together = _divided(change + wp.transpose(change), s, -1)
    _refuse(A, equals == REFUSED and wp.max(wp.abs(s - given)) > A.dtype(0))
    return U + U * (together + opposite), s + wp.get_diag(change), V + V * (together - opposite)


@wp.func
def svd3(equals: int, A: Any):
    U, s, V = decompositions.svd3(A)
    left, values, right = _with_differentials(A, U, s, V, equals)
    return left, values, right


@wp.func
def svd2(equals: int, A: Any):
    U, s, V = decompositions.svd2(A)
    left, values, right = _with_differentials(A, U, s, V, equals)
    return left, values, right


@wp.func
def eig3(equals: int, A: Any):
    Q, given = decompositions.eig3(A)
    d = given
    if equals >= APART:
        _part_eigenvalues(given, wp.address_of(d))
    change = wp.transpose(Q) * (A - _constant(A)) * Q
    _refuse(A, equals == REFUSED and wp.max(wp.abs(d - given)) > A.dtype(0))
    return Q + Q * _divided(change + wp.transpose(change), d, -1), d + wp.get_diag(change)


@wp.func
def _over(a: Any, b: Any) -> Any:
    if b == type(b)(0):
        return b
    return a / b


@wp.func
def qr3(A: Any):
    """Unlike Warp's adjoint, it does not invert R, whose last pivot may well be zero."""
    Q, R = decompositions.qr3(A)
    change = wp.transpose(Q) * (A - _constant(A))
    about_z, about_y = _over(change[1, 0], R[0, 0]), -_over(change[2, 0], R[0, 0])
    turn = wp.skew(wp.types.vector(_over(change[2, 1] + about_y * R[0, 1], R[1, 1]), about_y, about_z))
    return Q + Q * turn, R + (change - turn * R)


@wp.func
def _is_still(q: Any) -> bool:
    """Whether the rotation is too small for its second order to count."""
    return wp.float64(wp.length(wp.types.vector(q.x, q.y, q.z))) < wp.float64(1e-9) * wp.float64(wp.abs(q.w))


@wp.func
def quat_slerp(a: Any, b: Any, t: Any) -> Any:
    step = wp.quat_inverse(a) * b
    if _is_still(step):
        return a * type(a)(wp.types.vector(step.x, step.y, step.z) * (t / step.w), type(t)(1))
    return wp.quat_slerp(a, b, t)


@wp.func
def quat_to_axis_angle(equals: int, quat: Any):
    """The identity has no axis, yet axis * angle has a derivative there. So it is given a tiny turn."""
    turned = quat
    if equals == APART and _is_still(quat):
        turned = _restore(type(quat)(quat.dtype(2e-9) * quat.w, quat.dtype(0), quat.dtype(0), quat.w), quat)
    _refuse(quat, equals == REFUSED and _is_still(quat))
    axis, angle = wp.quat_to_axis_angle(turned)
    return axis, angle


@wp.func
def of_rotation_vector(rotation: Any, vector: Any) -> Any:
    """For a rotation about `vector` by its length. At zero neither its direction nor its length has a derivative."""
    if wp.length(vector) == vector.dtype(0):
        return rotation + type(rotation)((vector - _constant(vector)) * vector.dtype(0.5), vector.dtype(0))
    return rotation
