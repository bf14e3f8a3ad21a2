"""Built-in functions that Warp alone gets wrong, against NumPy in double precision."""

import numpy as np
import pytest
import warp as wp
from scipy.spatial.transform import Rotation

from shell import Shell
from support import graph_of, kernel, run

# With each type: its rounding error, and scales that take in its range.
PRECISIONS = {
    "float16": (1e-3, [1e-3, 1, 300]),
    "float32": (1.2e-7, [1e-30, 1e-14, 1e-7, 1e-3, 1, 1e5, 1e14, 1e30]),
    "float64": (2.3e-16, [1e-280, 1e-110, 1e-13, 1, 1e110, 1e280]),
}
DECOMPOSE = """
    i = wp.tid()
    a = Matrix(inputs.a[i])
    U, V, Q, R, s = Matrix(), Matrix(), Matrix(), Matrix(), Vector()
    wp.svd3(a, U, s, V)
    wp.qr3(a, R=R, Q=Q)
    vectors, values = eigen(a)
    left, pair, right = wp.svd2(Small(a[0, 0], a[0, 1], a[1, 0], a[1, 1]))
    outputs.U[i] = wp.mat33d(U)
    outputs.s[i] = wp.vec3d(s)
    outputs.V[i] = wp.mat33d(V)
    outputs.Q[i] = wp.mat33d(Q)
    outputs.R[i] = wp.mat33d(R)
    outputs.vectors[i] = wp.mat33d(vectors)
    outputs.values[i] = wp.vec3d(values)
    outputs.left[i] = wp.mat22d(left)
    outputs.pair[i] = wp.vec2d(pair)
    outputs.right[i] = wp.mat22d(right)
    outputs.inverse[i] = wp.mat33d(wp.inverse(a))
    outputs.unit[i] = wp.vec3d(wp.normalize(a[0]))
"""
TYPES = """
    Matrix, Small, Vector = wp.types.matrix((3, 3), wp.{0}), wp.types.matrix((2, 2), wp.{0}), wp.types.vector(3, wp.{0})

    @wp.func
    def eigen(a: Matrix):
        return wp.eig3(a + wp.transpose(a))
"""
RESULTS = (
    dict.fromkeys(["U", "V", "Q", "R", "vectors", "inverse"], "mat33d[]")
    | dict.fromkeys(["s", "values", "unit"], "vec3d[]")
    | {"left": "mat22d[]", "right": "mat22d[]", "pair": "vec2d[]"}
)


def decomposed(a, precision, **options):
    node = kernel(DECOMPOSE, TYPES.format(precision), inputs={"a": "mat33d[]"}, outputs=RESULTS)
    return run(node, {"a": a}, **options)


def matrices(count=300):
    """Random ones, and ones with repeated, tiny and zero singular values."""
    random = np.random.default_rng(3)
    left, right = (Rotation.random(count, seed).as_matrix() for seed in (1, 2))
    spectra = [1, 1, 1], [1, 1, -1], [1, 1, 0], [1, 0, 0], [2, 1, 1], [1, 1e-4, 1e-5], [1.001, 1, 0.999]
    nearly_symmetric = np.array([[2, 1, 0], [1, 2, 0], [0, 0, 1]]) + 1e-6 * random.normal(size=(count, 3, 3))
    plain = [np.eye(3), np.zeros((3, 3)), np.diag([1, 2, 3]), np.diag([1e-8, 1, 1e-7]), np.eye(3)[::-1]]
    special = [left * spectrum @ right for spectrum in spectra]
    return np.concatenate([random.normal(size=(10 * count, 3, 3)), *special, nearly_symmetric, plain])


def transposed(a):
    return a.swapaxes(1, 2)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_decompositions_inverses_and_directions_do_not_depend_on_scale(precision):
    rounding, scales = PRECISIONS[precision]

    def assert_close(found, expected, roundings=200):
        np.testing.assert_allclose(found, expected, rtol=0, atol=min(roundings * rounding, 2e-2))

    for scale in scales:
        given = (scale * matrices()).astype(precision).astype(float)
        got, a = decomposed(given, precision), given / scale
        s, pair, values, triangle = (got[name] / scale for name in ("s", "pair", "values", "R"))
        for name in ("U", "V", "Q", "vectors", "left", "right"):
            identity = np.eye(got[name].shape[1])
            assert_close(got[name] @ transposed(got[name]) - identity, 0)
            assert name == "left" or (np.linalg.det(got[name]) > 0).all()

        assert_close(got["U"] * s[:, None] @ transposed(got["V"]), a)
        assert_close(abs(s), np.linalg.svd(a)[1])
        assert (s[:, 0] >= s[:, 1]).all() and (s[:, 1] >= abs(s[:, 2])).all()
        assert_close(got["left"] * pair[:, None] @ transposed(got["right"]), a[:, :2, :2])
        assert_close(pair, np.linalg.svd(a[:, :2, :2])[1])
        assert_close(got["Q"] @ triangle, a)
        assert not np.tril(triangle, -1).any() and (triangle[:, [0, 1], [0, 1]] >= 0).all()
        assert_close(got["vectors"] * values[:, None] @ transposed(got["vectors"]), a + transposed(a), 400)

        regular = np.linalg.svd(a)[1][:, 2] > 0.3
        assert_close(got["inverse"][regular] * scale, np.linalg.inv(a[regular]))
        lengths = np.linalg.norm(a[:, 0], axis=1, keepdims=True)
        assert_close(got["unit"], a[:, 0] / np.where(lengths, lengths, 1), 4)


def test_small_singular_values_beside_a_large_one():
    got = decomposed(np.diag([1e-8, 1, 1e-7])[None], "float32")
    np.testing.assert_allclose(got["s"], [[1, 1e-7, 1e-8]], rtol=1e-5)
    np.testing.assert_allclose(got["pair"], [[1, 1e-8]], rtol=1e-5)


@wp.kernel
def warps_own(a: wp.array[wp.mat33], big: wp.array2d[wp.mat33], small: wp.array2d[wp.mat22]):
    i = wp.tid()
    m = a[i]
    left, _s, right = wp.svd3(m)
    rotation, triangle = wp.qr3(m)
    vectors, _values = wp.eig3(m + wp.transpose(m))
    left2, _pair, right2 = wp.svd2(wp.mat22(m[0, 0], m[0, 1], m[1, 0], m[1, 1]))
    big[0, i] = left
    big[1, i] = right
    big[2, i] = rotation
    big[3, i] = triangle
    big[4, i] = vectors
    small[0, i] = left2
    small[1, i] = right2


def test_signs_and_order_are_warps():
    a = np.random.default_rng(4).normal(size=(200, 3, 3)).astype(np.float32)
    big, small = wp.zeros((5, 200), wp.mat33, "cpu"), wp.zeros((2, 200), wp.mat22, "cpu")
    wp.launch(warps_own, 200, [wp.array(a, wp.mat33, device="cpu"), big, small], device="cpu")
    got = decomposed(a.astype(float), "float32")
    for name, expected in zip(
        ["U", "V", "Q", "R", "vectors", "left", "right"], [*big.numpy(), *small.numpy()], strict=True
    ):
        np.testing.assert_allclose(got[name], expected, atol=0.05, err_msg=name)


OTHERS = """
    i = wp.tid()
    k = inputs.scale[i]
    outputs.angles[i] = wp.quat_to_rpy(inputs.q[i])
    outputs.inverse[i] = wp.inverse(wp.transform_compose(wp.vec3(1.0, 2.0, 3.0), inputs.q[i], wp.vec3(k)))
    x, y, z = wp.vec3(k, 0.0, 0.0), wp.vec3(0.0, k, 0.0), wp.vec3(0.0, 0.0, k)
    through = wp.intersect_tri_tri(-x - y, x - y, y, -z, z, z + x)
    above = wp.intersect_tri_tri(-x - y, x - y, y, 0.5 * z, z + y, z + x)
    outputs.meet[i] = wp.vec2i(through, above)
    wp.quat_to_axis_angle(inputs.q[i], outputs.axis[i], outputs.angle[i])
"""


@pytest.mark.parametrize("options", [{}, {"optimize": False, "checked": False}], ids=["default", "plain"])
def test_angles_transforms_and_triangles(options):
    scale = np.array([1e-16, 1e-6, 1e-3, 1, 1e6, 1e16])
    pitches = [90, -90, 89.999, -89.9, 85, 10]
    turns = Rotation.from_euler("xyz", [[30, pitch, -110] for pitch in pitches], degrees=True)
    outputs = {"angles": "vec3[]", "inverse": "mat44[]", "meet": "vec2i[]", "axis": "vec3[]", "angle": "float[]"}
    node = kernel(OTHERS, inputs={"scale": "float[]", "q": "quat[]"}, outputs=outputs)
    got = run(node, {"scale": scale, "q": turns.as_quat()}, **options)
    assert (Rotation.from_euler("xyz", got["angles"]) * turns.inv()).magnitude().max() < 1e-5
    np.testing.assert_allclose(got["inverse"][:, :3, :3] * scale[:, None, None], turns.inv().as_matrix(), atol=1e-5)
    np.testing.assert_allclose(got["inverse"][:, :3, 3] * scale[:, None], -turns.inv().apply([1, 2, 3]), atol=1e-5)
    assert got["meet"].tolist() == [[1, 0]] * 6
    np.testing.assert_allclose(got["axis"] * got["angle"][:, None], turns.as_rotvec(), atol=1e-5)


def test_the_replacements_compile_for_cuda(tmp_path):
    queries = """
    outputs.s[i][0] = wp.float64(wp.mesh_query_point_sign_normal(inputs.mesh, wp.vec3(), 1.0).sign)
    outputs.s[i][1] = wp.float64(wp.mesh_query_point(inputs.mesh, wp.vec3(), 1.0).sign)
    """
    inputs = {name: {"type": kind, "optional": True} for name, kind in (("a", "mat33d[]"), ("mesh", "mesh"))}
    node = kernel(DECOMPOSE + queries, TYPES.format("float32"), inputs=inputs, outputs=RESULTS)
    assert "no problems" in Shell(tmp_path)("check g.kgraph --device cuda", graph_of(k=node))
