"""The gradient of every built-in function that is vouched for, at the points where fits begin and formulas break."""

import re

import numpy as np
import pytest

import kernelgraph as kg
from differences import assert_agrees, with_loss
from kernelgraph.compiler.kernel.builtins import BUILTINS
from support import graph_of, kernel, output, run

# A thread's operands come from its nine numbers. At rest they are zeros, identities, or equal to each other.
OPERANDS = """
a, b, c = x[0], x[1], x[2]
u, v = V(a, b, c), V(x[3], x[4], x[5])
m = M(a, b, c, x[3], x[4], x[5], x[6], x[7], x[8])
one, half, eye = D(1.0), D(0.5), wp.identity(3, dtype=D)
w, n = V(D(0.3), D(-0.8), D(1.1)), M(D(0.3), D(0.9), D(-0.4), D(0.7), D(1.2), D(0.2), D(-1.1), D(0.5), D(0.8))
f, p = eye + m, Q(w, half)
q, r = Q(u, one + x[6]), Q(v, one + x[7])
t = T(v, q)
"""
HELPERS = """
wp.set_module_options(dict(optimization_level=0))  # or these large kernels take long to compile
D = wp.float{0}
V = wp.vec3{1}
M = wp.mat33{1}
M2 = wp.mat22{1}
Q = wp.quat{1}
T = wp.transform{1}

@wp.func
def S(a: V, b: V):
    return wp.spatial_vector{1}(a[0], a[1], a[2], b[0], b[1], b[2])

@wp.func
def logs(s: V):
    return wp.diag(V(wp.log(s[0]), wp.log(s[1]), wp.log(s[2])))

@wp.func
def polar(a: M):
    U, s, W = M(), V(), M()
    wp.svd3(a, U, s, W)
    return U * wp.transpose(W)

@wp.func
def volume(a: M):
    U, s, W = wp.svd3(a)
    return s[0] * s[1] * s[2]

@wp.func
def factors(a: M):
    U, s, W = wp.svd3(a)
    return U, s, W

@wp.func
def rebuilt(a: M):
    U, s, W = factors(a)
    return U * wp.diag(s) * wp.transpose(W)

@wp.func
def hencky(a: M):
    U, s, W = wp.svd3(a)
    return U * logs(s) * wp.transpose(U)

@wp.func
def planar(a: M):
    U, s, W = wp.svd2(M2(a[0, 0], a[0, 1], a[1, 0], a[1, 1]))
    both = U * wp.transpose(W) * s[0] * s[1] + W * M2(s[0] * s[0], D(0.0), D(0.0), s[1] * s[1]) * wp.transpose(W)
    return both[0, 1] + both[1, 1]

@wp.func
def exponential(a: M):
    E, d = wp.eig3(a + wp.transpose(a))
    return E * wp.diag(V(wp.exp(d[0]), wp.exp(d[1]), wp.exp(d[2]))) * wp.transpose(E)

@wp.func
def triangular(a: M):
    E, R = wp.qr3(a)
    return E * R[0, 0] + R

@wp.func
def rotation_vector(a: Q):
    axis, angle = wp.quat_to_axis_angle(a)
    return axis * angle

@wp.func
def spun(spin: V):
    angle = wp.length(spin) * D(0.7)
    return wp.quat_from_axis_angle(wp.normalize(spin), angle)
"""
ANY = np.array([0.35, 0.15, 0.45, 0.25, 0.55, -0.2, 0.1, -0.3, 0.4])
REST = [np.zeros(9), 1e-12 * ANY, 1e-5 * ANY, ANY]
EQUAL = [*REST, np.full(9, 0.3)]
# As f: a rotation, two equal values above and below the third, and a uniform stretch.
REPEATED = [*EQUAL, [-1, -1, 0, 1, -1, 0, 0, 0, 0], *(np.diag(d).ravel() for d in ([1, 1, 0], [0, 0, -0.5], [1, 1, 1]))]
FLAT = [*REPEATED, np.diag([0, 0, -1]).ravel()]
HALF_TURNS = [np.diag(d).ravel() for d in ([0, -2, -2], [-2, 0, -2], [-2, -2, 0])]
MIRRORED = [np.diag([0, 0, -2]).ravel(), -np.eye(3).ravel(), np.diag([0, -1, -1]).ravel()]

# Each expression, and its special points. Where a function has a corner, it is used in a way that has none.
ROWS = {
    "wp.abs(a) * a + wp.copysign(b * b, b) + wp.max(c, c) + wp.min(a, a)": EQUAL,
    "wp.clamp(b, b, b) + wp.where(a > b, c, c)": EQUAL,
    "wp.acos(a) + wp.asin(b) + wp.atan(c) + wp.atan2(a, one + b) + wp.atan2(one + c, b) + wp.cbrt(one + a)": EQUAL,
    "wp.cos(a) + wp.cosh(b) + wp.sin(c) + wp.sinh(a) + wp.tan(b) + wp.tanh(c) + wp.radians(a + wp.degrees(b))": EQUAL,
    "wp.erf(a) + wp.erfc(b) + wp.erfinv(c) + wp.erfcinv(one + a) + wp.exp(b) + wp.sqrt(one + c)": EQUAL,
    "wp.log(one + a) + wp.log2(one + b) + wp.log10(one + c) + wp.frac(half + a) + wp.mod(half + b, one + c)": EQUAL,
    "wp.pow(a, one) + wp.pow(b, D(2.0)) + wp.pow(one + a, c) + wp.pow(c, D(0.0)) + wp.lerp(a, b, c)": EQUAL,
    "wp.add(a, wp.sub(b, wp.mul(c, wp.div(a, wp.neg(one + b))))) + wp.smoothstep(a, one + b, c) * c": EQUAL,
    "wp.length(u) * wp.length(u) + wp.length_sq(v) + wp.length(u + w) + wp.dot(w, wp.normalize(v + V(one)))": EQUAL,
    "wp.dot(w, wp.cross(u, v + w) + wp.cw_div(u, v + w) + wp.cw_mul(u, w) + wp.get_diag(f) + f * v)": EQUAL,
    "wp.ddot(n, wp.inverse(f) + wp.transpose(f) + wp.diag(u) + wp.outer(u, w) + wp.skew(v)) + wp.trace(f)": REPEATED,
    "wp.ddot(n, wp.matrix_from_cols(u, v, u) + wp.matrix_from_rows(v, u, u)) + wp.determinant(f)": FLAT,
    "wp.clamp(a, b, c) + wp.clamp(b, a, c) + wp.clamp(c, b, a) + wp.max(a, b) + wp.max(u) + wp.min(v)": [ANY],
    "wp.frac(a * D(-7.0)) + (-c * D(5.0)) % (b + a) + (-a) ** D(2.0) + wp.smoothstep(b, c, a)": [ANY],
    "wp.dot(w, wp.abs(u - v) + wp.max(u, v) + wp.min(u, w) + wp.lerp(u, v, a) + a / u + u / b + v * (m * m))": [ANY],
    "wp.ddot(n, polar(f))": FLAT,
    "volume(f)": FLAT + MIRRORED,
    "wp.ddot(n, rebuilt(f))": FLAT + MIRRORED,
    "wp.ddot(n, hencky(f))": REPEATED,
    "planar(f)": REPEATED,
    "wp.ddot(n, exponential(m))": [REST[0], *REPEATED[3:]],
    "wp.ddot(n, triangular(f))": FLAT,
    "wp.dot(w, wp.quat_rotate(q, w) + wp.quat_rotate_inv(r, w)) + wp.ddot(n, wp.quat_to_matrix(q))": EQUAL,
    "wp.dot(p, wp.quat_from_axis_angle(w + u, b) + wp.quat_inverse(q) + wp.quat_rpy(a, b, c) + wp.normalize(r))": EQUAL,
    "wp.dot(p, wp.quat_from_matrix(f))": REST + HALF_TURNS,
    "wp.dot(p, wp.quat_slerp(q, r, D(0.3) + x[8]) + wp.quat_slerp(p * q, -(p * r), D(0.8)))": EQUAL,
    "wp.dot(w, rotation_vector(q) + half * rotation_vector(-r))": EQUAL,
    "wp.dot(p, spun(u))": EQUAL,
    "wp.dot(w, wp.transform_point(t, w) + wp.transform_vector(t, w) + wp.transform_get_translation(t * t))": EQUAL,
    "wp.dot(p, wp.transform_get_rotation(wp.transform_multiply(t, t))) + wp.transform_inverse(t)[0]": EQUAL,
    "wp.transform_from_matrix(wp.transform_to_matrix(t))[3] + wp.inverse(wp.transform_compose(v, q, w))[0, 1]": EQUAL,
    "wp.spatial_dot(S(w, -w), wp.spatial_cross(S(u, v), S(n[1], w)) + wp.spatial_cross_dual(S(w, w), S(v, u)))": EQUAL,
    "wp.dot(wp.spatial_top(S(u, v)) + w, wp.spatial_bottom(S(u, v)) + w)": EQUAL,
}
# These take only 32-bit floats. The mesh is a tetrahedron, wound inwards, and the volumes hold linear functions.
LATTICE = [np.zeros(9), np.ones(9), ANY]
FLOAT_ROWS = {
    "wp.norm_l1(u) * wp.norm_l1(u) * 0.1 + wp.norm_l2(u + w) + wp.norm_huber(u, 1.0) + wp.norm_huber(w + v, 0.5)": REST,
    "wp.norm_pseudo_huber(u, one + b) + wp.dot(w, wp.smooth_normalize(v, 1.0))": REST,
    "wp.dot(w, wp.quat_to_rpy(q) + wp.quat_to_euler(r, 0, 1, 2)) + wp.dot(p, wp.quat_from_euler(u, 2, 1, 0))": REST,
    "wp.noise(state, a) + wp.noise(state, wp.vec2(a, b)) + wp.noise(state, v)": LATTICE,
    "wp.noise(state, wp.vec4(a, b, c, x[8]))": LATTICE,
    "wp.pnoise(state, a, 2) + wp.pnoise(state, wp.vec2(a, b), 2, 2) + wp.pnoise(state, v, 2, 2, 2)": LATTICE,
    "wp.dot(w, wp.closest_point_edge_edge(u - eye[0], eye[0], v + eye[2] - eye[1], eye[2] + eye[1], 1.0e-6))": REST,
    "wp.dot(w, wp.mesh_eval_position(mesh, 0, a, b) + wp.mesh_eval_velocity(mesh, 0, a, b))": REST,
    "wp.mesh_query_point(mesh, u, 9.0).u + wp.mesh_query_point_no_sign(mesh, v, 9.0).v": REST,
    "wp.mesh_query_point_sign_normal(mesh, u, 9.0).v + wp.mesh_query_point_sign_winding_number(mesh, v, 9.0).u": REST,
    "wp.mesh_query_ray(mesh, u + eye[2], v - eye[2], 9.0).t + wp.mesh_query_ray(mesh, eye[2], v - eye[2], 9.0).u": REST,
    "wp.dot(w, wp.volume_index_to_world(grid, u) + wp.volume_index_to_world_dir(grid, v))": LATTICE,
    "wp.volume_sample(grid, wp.volume_world_to_index(grid, u), wp.Volume.LINEAR, dtype=float)": LATTICE,
    "wp.volume_sample_f(grid, wp.volume_world_to_index_dir(grid, v) + V(1.0), wp.Volume.LINEAR)": LATTICE,
    "wp.dot(w, wp.volume_sample_v(arrows, u + V(1.0), wp.Volume.LINEAR))": LATTICE,
}
# These are scaled as a whole. The numbers are the powers of the scale by which they grow.
SCALED = {
    "wp.ddot(n, polar(m))": 0,
    "wp.ddot(n, rebuilt(m) + triangular(m))": 1,
    "wp.ddot(n, wp.inverse(m))": -1,
    "wp.dot(w, wp.normalize(u)) + wp.atan2(a, b) + wp.smoothstep(x[5], x[4], x[8])": 0,
}


class Table:
    """One kernel, in which each thread works out one row at one point."""

    def __init__(self, rows, bits, start="", **structures):
        self.rows, element = list(rows), "double" if bits == 64 else "float"
        cases = "".join(f"if inputs.row[i] == {k}:\n    outputs.y[i] = {row}\n" for k, row in enumerate(rows))
        inputs = {"row": "int[]", "x": f"{element}[,]"} | {name: kind for name, (kind, _) in structures.items()}
        body, helpers = (
            "i = wp.tid()\nx = inputs.x[i]" + OPERANDS + start + cases,
            HELPERS.format(bits, "fd"[bits == 64]),
        )
        node = kernel(body, helpers, inputs=inputs, outputs={"y": f"{element}[]"}, dim="row")
        total = {"type": "array.sum", "links": {"x": "k.y"}}
        graph = graph_of(k=node, total=total, loss=output("total.result"), y=output("k.y"))
        self.runner = kg.Runner(graph, checked=False, optimize=False)
        for name, (_, value) in structures.items():
            self.runner.set(f"k.{name}", value)

    def _place(self, row, points):
        self.runner.set("k.row", np.full(len(points), self.rows.index(row)))
        self.runner.set("k.x", points)

    def gradients(self, row, points):
        self._place(row, np.array(points, float))
        return self.runner.gradients("loss", ["k.x"])["k.x"]

    def differences(self, row, points, step):
        nudges = step * np.stack([np.eye(9), -np.eye(9)])
        self._place(row, (np.array(points, float)[:, None, None] + nudges).reshape(-1, 9))
        values = self.runner.run()["y"].reshape(-1, 2, 9).astype(float)
        return (values[:, 0] - values[:, 1]) / (2 * step)


DELICATE = [
    row
    for row in ROWS
    if re.search(r"polar|volume|rebuilt|hencky|planar|exponential|triang|slerp|_vector\(q|spun", row)
]


@pytest.fixture(scope="module")
def doubles():
    return Table(ROWS | SCALED, 64)


@pytest.fixture(scope="module")
def floats():
    corners = np.float32([[-4, -4, -1], [8, -4, -1], [-4, 8, -1], [0, 0, -9]])
    triangles = np.int32([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])
    ramps, place = np.indices((5, 5, 5)).T * [1.0, -2.0, 0.5], {"origin": -np.ones(3), "voxel_size": 1, "background": 0}
    return Table(
        dict.fromkeys([*DELICATE, *SCALED, *FLOAT_ROWS]),
        32,
        "state, mesh, grid, arrows = wp.rand_init(3), inputs.mesh, inputs.grid, inputs.arrows\n",
        mesh=("mesh", {"points": corners, "triangles": triangles, "velocities": corners[::-1].copy()}),
        grid=("volume", {"values": ramps.sum(axis=3)} | place),
        arrows=("volume", {"values": ramps} | place),
    )


@pytest.mark.parametrize("row", ROWS)
def test_at_special_points(doubles, floats, row):
    expected = doubles.differences(row, ROWS[row], 1e-7)
    np.testing.assert_allclose(doubles.gradients(row, ROWS[row]), expected, rtol=1e-5, atol=2e-6)
    if row in DELICATE:
        errors = abs(floats.gradients(row, ROWS[row]) - expected).max(axis=1)
        np.testing.assert_array_less(errors, 5e-3 * np.maximum(abs(expected).max(axis=1), 1))


@pytest.mark.parametrize("row", FLOAT_ROWS)
def test_at_special_points_in_floats_only(floats, row):
    expected = floats.differences(row, FLOAT_ROWS[row], 2e-3)
    np.testing.assert_allclose(floats.gradients(row, FLOAT_ROWS[row]), expected, rtol=3e-3, atol=3e-3)


@pytest.mark.parametrize("row", SCALED)
def test_at_tiny_and_huge_scales(doubles, floats, row):
    points = np.array([ANY, np.diag([1, 1, 0.5]).ravel()])
    expected = doubles.differences(row, points, 1e-7)
    extremes = [1e-25, 1e25] * (SCALED[row] >= 0)
    for table, scales in ((doubles, [1e-120, 1e120]), (floats, [1e-15, 1e-7, 1e15, *extremes])):
        for scale in scales:
            found = table.gradients(row, scale * points) / scale ** (SCALED[row] - 1)
            np.testing.assert_allclose(found, expected, atol=5e-3 * abs(expected).max(), err_msg=str(scale))


def test_every_builtin_that_is_vouched_for_has_a_row():
    """The others are formulas, whose derivatives follow from those of the primitives."""
    vouched = {name for name, row in BUILTINS.items() if (row.form, row.derivative) == ("call", "warp")}
    assert vouched - set(re.findall(r"wp\.(\w+)", " ".join([*ROWS, *FLOAT_ROWS, HELPERS]))) == set()


@pytest.mark.slow
def test_plasticity_in_a_loop_from_rest():
    body = """
        i = wp.tid()
        F, U, V, s = inputs.x[i], wp.mat33d(), wp.mat33d(), wp.vec3d()
        for k in range(inputs.x.shape[0]):
            svd3(F, U, V=V, sigma=s)
            for axis in range(3):
                s[axis] = wp.clamp(s[axis] * s[axis], wp.float64(0.9), wp.float64(1.1))
            F = U * wp.diag(s) * wp.transpose(V)
        outputs.y[i] = F[0, 1] + wp.inverse(a=F)[2, 2]
    """
    node = kernel(body, "from warp import svd3", inputs={"x": "mat33d[]"}, outputs={"y": "double[]"})
    assert_agrees(with_loss("k.y", k=node), {"k.x": np.array([np.eye(3), np.diag([1, 1, 1.04])])}, tolerance=1e-5)


@pytest.mark.parametrize(
    "lines",
    [
        "wp.eig3(inputs.x[0], outputs.Q[0], outputs.d[0])",
        "Q, d = wp.eig3(inputs.x[0])\nrows = wp.transpose(Q)\noutputs.Q[0] = wp.transpose(rows)\noutputs.d[0] = d",
    ],
)
def test_factors_that_another_node_combines_are_refused_only_where_values_repeat(lines):
    factors = {"Q": "mat33[]", "d": "vec3[]"}
    split = kernel(lines, inputs={"x": "mat33[]"}, outputs=factors)
    body = "outputs.y[0] = (inputs.Q[0] * wp.diag(inputs.d[0]) * wp.transpose(inputs.Q[0]))[0, 1]"
    join = kernel(body, inputs=factors, links={"Q": "split.Q", "d": "split.d"})
    runner = kg.Runner(graph_of(split=split, join=join), checked=False, optimize=False)
    runner.set("split.x", np.diag([1.0, 2, 3])[None])
    found = runner.gradients("join.y", ["split.x"])["split.x"]
    np.testing.assert_allclose(found[0], [[0, 0.5, 0], [0.5, 0, 0], [0, 0, 0]], atol=1e-5)
    runner.set("split.x", np.eye(3)[None])
    with pytest.raises(kg.Error, match=r"node 'split'.*combine them"):
        runner.gradients("join.y", ["split.x"])


def test_wp_grad_gives_the_same_derivatives():
    energy = """
        @wp.func
        def energy(a: wp.mat33):
            U, s, V = wp.svd3(a)
            return (U * wp.transpose(V))[1, 2] + s[0] * s[1] * s[2]
    """
    ports = {"inputs": {"x": "mat33[]"}, "outputs": {"y": "mat33[]"}}
    got = run(kernel("outputs.y[0] = wp.grad(energy)(inputs.x[0])", energy, **ports), {"x": np.eye(3)[None]})
    np.testing.assert_allclose(got["y"][0], [[1, 0, 0], [0, 1, 0.5], [0, -0.5, 1]], atol=1e-5)
