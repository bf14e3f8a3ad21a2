"""Decompositions of small matrices that are accurate at any scale, with the signs and the order of Warp's own.

Warp's have absolute epsilons, square their entries, and stop after a fixed number of Jacobi sweeps. These are C++, so
that one text serves every precision. They have no adjoints: `device.derivatives` adds those.
"""

# mypy: disable-error-code="attr-defined, misc, no-untyped-def, untyped-decorator, valid-type"

from typing import Any

import warp as wp

Matrix2, Matrix3 = wp.types.matrix((2, 2), wp.Float), wp.types.matrix((3, 3), wp.Float)

# `A` is the argument in the working precision, divided by `scale`. Sixteen-bit numbers are worked on as floats.
_START = """
    typedef decltype(wp::trace(given)) Given;
    struct Working { static double of(double*) { return 0; } static float of(void*) { return 0; } };
    typedef decltype(Working::of((Given*)0)) T;
    typedef wp::mat_t<N, N, T> Matrix;
    typedef wp::vec_t<N, T> Vector;
    Matrix A(given);
    T largest = 0, scale = 1;
    for (int i = 0; i < N; ++i)
        for (int j = 0; j < N; ++j) largest = wp::abs(A.data[i][j]) > largest ? wp::abs(A.data[i][j]) : largest;
    if (largest > T(1024) || (largest < T(0.5) && largest > 0)) {
        A = wp::div(A, scale = largest);
        largest = 1;
    }
"""
_RESIDUAL = """
    auto is_near = [&](const Matrix& product) {
        T error = 0;
        for (int i = 0; i < 3; ++i) error += wp::length_sq(product.get_row(i) - A.get_row(i));
        T tolerance = largest * T(sizeof(T) == 4 ? 4e-6 : 2e-14);
        return !(error > tolerance * tolerance);
    };
"""
# Givens rotations, so that Q is a rotation and only the last of R's diagonal can be negative.
_QR = """
    auto qr = [](Matrix& Q, Matrix& R) {
        Q = wp::identity<3, T>();
        for (int pair = 0; pair < 3; ++pair) {
            int i = pair / 2, j = pair ? 2 : 1;
            T c = R.data[i][i], s = R.data[j][i], size = wp::abs(c) + wp::abs(s);
            if (size == 0) continue;
            if (size < T(1e-15)) c /= size, s /= size;
            T factor = T(1) / wp::sqrt(c * c + s * s);
            c *= factor, s *= factor;
            for (int k = 0; k < 3; ++k) {
                T r = R.data[i][k], q = Q.data[k][i];
                R.data[i][k] = c * r + s * R.data[j][k], R.data[j][k] = c * R.data[j][k] - s * r;
                Q.data[k][i] = c * q + s * Q.data[k][j], Q.data[k][j] = c * Q.data[k][j] - s * q;
            }
            R.data[j][i] = 0;
        }
    };
"""
# Jacobi's method in double, which turns the columns of Warp's `start` until `form` of any two is zero.
_JACOBI = """
    typedef wp::vec_t<3, double> Column;
    typedef wp::mat_t<3, 3, double> Wide;
    auto diagonalise = [](const Matrix& start, Column* v, auto form) {
        v[0] = wp::normalize(Column(start.get_col(0)));
        v[2] = wp::normalize(wp::cross(v[0], Column(start.get_col(1))));
        v[1] = wp::cross(v[2], v[0]);
        for (int step = 0, settled = 0; step < 36 && settled < 3; ++step) {
            Column &x = v[step % 3], &y = v[(step + 1) % 3];
            double a = form(x, x), b = form(y, y), c = form(x, y), gap = 0.5 * (b - a);
            if (c * c <= (sizeof(T) == 4 ? 1e-15 : 1e-31) * wp::abs(a * b) || c * c == 0) {
                ++settled;
                continue;
            }
            double tangent = c / (gap + wp::copysign(wp::sqrt(gap * gap + c * c), gap));
            double cosine = 1 / wp::sqrt(1 + tangent * tangent);
            Column turned = (x - y * tangent) * cosine;
            y = (y + x * tangent) * cosine, x = turned, settled = 1;
        }
    };
"""


def _native(size: int, code: str, **results: str) -> Any:
    """Warp gives a generic native function no result, so each goes through an address. Vectors are scaled back."""
    stores = (
        f"*(wp::vec_t<N, Given>*){name} = wp::vec_t<N, Given>({value} * scale);"
        if name == "values"
        else f"*(decltype(given)*){name} = decltype(given)({value});"
        for name, value in results.items()
    )
    return wp.func_native(f"const int N = {size};{_START}{code}{''.join(stores)}")


@_native(
    3,
    _RESIDUAL
    + _QR
    + _JACOBI
    + """
    Matrix U, V;
    Vector s;
    wp::svd3(A, U, s, V);
    // Where the second value is small, the residual says little about it.
    if (s[1] < T(1e-3) * s[0] || !is_near(wp::mul(wp::mul(U, wp::diag(s)), wp::transpose(V)))) {
        Wide B(A);
        Column v[3];
        auto form = [&](Column x, Column y) { return wp::dot(wp::mul(B, x), wp::mul(B, y)); };
        diagonalise(V, v, form);
        for (int step = 0; step < 3; ++step) {
            Column &x = v[step % 2], &y = v[step % 2 + 1], first = x;
            if (form(x, x) < form(y, y)) x = y, y = -first;
        }
        Wide columns = wp::matrix_from_cols<double>(v[0], v[1], v[2]);
        Matrix R(wp::mul(B, columns));
        qr(U, R);
        V = Matrix(columns), s = wp::get_diag(R);
    }
    // Rounding must not change the order of values that are equal.
    if (s[1] > s[0]) s[1] = s[0];
    if (wp::abs(s[2]) > s[1]) s[2] = wp::copysign(s[1], s[2]);
    """,
    left="U",
    values="s",
    right="V",
)
def _svd3(given: Any, left: wp.uint64, values: wp.uint64, right: wp.uint64) -> None: ...


@_native(
    2,
    """
    Vector p = A.get_col(0), q = A.get_col(1), v(T(1), T(0)), u(T(1), T(0));
    T gap = wp::dot(p, p) - wp::dot(q, q), twice = 2 * wp::dot(p, q), root = wp::length(Vector(gap, twice));
    if (root > T(1e-18)) {  // of an eigenvector's two forms, the one in which nothing cancels
        v = wp::normalize(gap < 0 ? Vector(twice, root - gap) : Vector(root + gap, twice));
        if (v[0] < v[1]) v = -v;
    }
    T first = wp::length(wp::mul(A, v)), second = first;
    double area = (double)p[0] * q[1] - (double)p[1] * q[0];
    if (first > 0) u = wp::div(wp::mul(A, v), first), second = wp::min(wp::abs(T(area)) / first, first);
    T mirror = area < 0 ? -1 : 1;
    """,
    left="Matrix(u[0], -u[1] * mirror, u[1], u[0] * mirror)",
    values="Vector(first, second)",
    right="Matrix(v[0], -v[1], v[1], v[0])",
)
def _svd2(given: Any, left: wp.uint64, values: wp.uint64, right: wp.uint64) -> None: ...


@_native(3, _QR + "Matrix Q; qr(Q, A);", rotation="Q", triangle="A * scale")
def _qr3(given: Any, rotation: wp.uint64, triangle: wp.uint64) -> None: ...


@_native(
    3,
    _RESIDUAL
    + _JACOBI
    + """
    A = (A + wp::transpose(A)) * T(0.5);
    Matrix Q;
    Vector d;
    wp::eig3(A, Q, d);
    Vector size = wp::abs(d);
    T middle = size[0] + size[1] + size[2] - wp::max(size) - wp::min(size);
    if (middle < T(1e-3) * largest || !is_near(wp::mul(wp::mul(Q, wp::diag(d)), wp::transpose(Q)))) {
        Wide B(A);
        Column v[3];
        auto form = [&](Column x, Column y) { return wp::dot(x, wp::mul(B, y)); };
        diagonalise(Q, v, form);
        for (int k = 0; k < 3; ++k) d[k] = T(form(v[k], v[k]));
        Q = Matrix(wp::matrix_from_cols<double>(v[0], v[1], v[2]));
    }
    """,
    vectors="Q",
    values="d",
)
def _eig3(given: Any, vectors: wp.uint64, values: wp.uint64) -> None: ...


@wp.func
def svd3(A: Matrix3):
    U, s, V = type(A)(), wp.types.vector(length=3, dtype=A.dtype), type(A)()
    _svd3(A, wp.address_of(U), wp.address_of(s), wp.address_of(V))
    return U, s, V


@wp.func
def svd2(A: Matrix2):
    U, s, V = type(A)(), wp.types.vector(length=2, dtype=A.dtype), type(A)()
    _svd2(A, wp.address_of(U), wp.address_of(s), wp.address_of(V))
    return U, s, V


@wp.func
def qr3(A: Matrix3):
    Q, R = type(A)(), type(A)()
    _qr3(A, wp.address_of(Q), wp.address_of(R))
    return Q, R


@wp.func
def eig3(A: Matrix3):
    Q, d = type(A)(), wp.types.vector(length=3, dtype=A.dtype)
    _eig3(A, wp.address_of(Q), wp.address_of(d))
    return Q, d
