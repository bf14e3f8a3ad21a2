"""Kernels for which Warp alone gives a wrong gradient: each is right, or is refused at its line."""

import textwrap

import numpy as np
import pytest

import kernelgraph as kg
from differences import assert_agrees, with_loss
from support import kernel, runner_for

PLAIN = {"checked": False, "optimize": False}
DOUBLES = {"inputs": {"x": "double[]", "k": "double"}, "outputs": {"y": "double[]"}}
NATIVE = '@wp.func_native("return 2.0f * a.data[i];"{})\ndef twice(a: wp.array(dtype=float), i: int) -> float: ...'
START = "x = inputs.x\nn = x.shape[0]\n"


def gradient(body, x, before="", name="y", **keys):
    """Of the sum of the output, from one thread. The body starts on line 5."""
    outputs = {name: {"type": "float[]", "shape": "x"}}
    node = kernel(START + textwrap.dedent(body).strip(), before, dim=[1], outputs=outputs, values={"x": x}, **keys)
    total = kernel(
        "wp.atomic_add(outputs.y, 0, inputs.x[wp.tid()])",
        outputs={"y": {"type": "float[]", "shape": [1]}},
        links={"x": f"k.{name}"},
    )
    runner = with_loss("total.y", "float[]", PLAIN, k=node, total=total)
    return runner.gradients("loss", ["k.x"])["k.x"]


@pytest.mark.parametrize(
    ("body", "x", "expected"),
    [
        ("p = float(1.0)\nfor j in range(n):\n    p *= x[j]\noutputs.y[0] = p", [2, 3, 4], [12, 8, 6]),
        ("p = float(1.0)\nfor j in range(17):\n    p = p * x[0]\noutputs.y[0] = p", [1.1], [17 * 1.1**16]),
        ("s = float(0.0)\nfor j in range(n):\n    s += x[j]\noutputs.y[0] = s * s", [2, 3, 4], [18, 18, 18]),
        ("j = int(0)\nwhile j < n:\n    outputs.y[j] = x[j] * x[j]\n    j += 1", [2, 3, 4], [4, 6, 8]),
        (
            "s = float(0.0)\nfor j in range(n):\n    if x[j] > 2.5:\n        break\n    s += x[j]\noutputs.y[0] = s",
            [2, 3, 1],
            [1, 0, 0],
        ),
        ("s = float(0.0)\nfor j in range(n):\n    s = wp.max(s, x[j])\noutputs.y[0] = s", [2, 4, 3], [0, 1, 0]),
        ("outputs.y[0] = 2.0 * x[0]\noutputs.y[0] = outputs.y[0] * outputs.y[0]", [3], [24]),
        ("v = wp.vec3()\nv[0] = x[0]\nv[0] = x[1]\noutputs.y[0] = v[0]", [2, 3], [0, 1]),
        ("v = wp.vec3(x[0], 0.0, 0.0)\na = wp.dot(v, v)\nv[0] += x[1]\noutputs.y[0] = a + v[0]", [2, 3], [5, 1]),
        ("outputs.y[0] = wp.where(x[0] > 0.0, wp.sqrt(x[0]), 0.0)", [-1], [0]),
        ("a = x[0]\nb = x[1]\nfor j in range(n):\n    a, b = a * b, a\noutputs.y[0] = b", [2, 3], [3, 2]),
    ],
    ids=["product", "17", "sum", "while", "break", "max", "read back", "component", "vector", "where", "swap"],
)
def test_a_kernel_that_warp_gets_wrong(body, x, expected):
    np.testing.assert_allclose(gradient(body, x), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("outputs.y[0] = x[0]\nfor j in range(1, n):\n    outputs.y[j] = outputs.y[j - 1] * x[j]", [16, 10, 6]),
        ("wp.atomic_add(outputs.y, 0, x[0])\noutputs.y[1] = wp.atomic_add(outputs.y, 0, x[1]) * x[2]", [5, 1, 2]),
        ("for j in range(n):\n    wp.atomic_max(outputs.y, 0, wp.min(x[j], 3.5) + x[0])", [1, 0, 0]),
        (
            "a = wp.zeros(shape=3, dtype=float)\nfor j in range(n):\n    a[j] = x[j] * a[j - 1] + x[j]\n"
            "outputs.y[0] = a[2]",
            [12, 12, 10],
        ),
        ("for j in range(n):\n    a = x[j]\noutputs.y[0] = a", [0, 0, 1]),
    ],
    ids=["recurrence", "atomic's result", "atomic_max", "local array", "set in a loop"],
)
def test_reading_back_extremes_and_local_arrays(body, expected):
    assert gradient(body, [2, 3, 4]).tolist() == expected


def test_a_copied_output_that_is_multiplied_in_place():
    assert gradient("outputs.x[0] *= x[0]", [3, 5], name="x").tolist() == [6, 1]


def test_a_native_function_needs_its_own_adjoint():
    with pytest.raises(kg.Error, match="no gradient") as caught:
        gradient("outputs.y[0] = twice(x, 0)", [3], NATIVE.format(""))
    assert (caught.value.node, caught.value.line) == ("k", 7)
    native = NATIVE.format(', "wp::index_grad(a, i) += 2.0f * adj_ret;"')
    assert gradient("outputs.y[0] = twice(x, 0)", [3], native).tolist() == [2]


def test_a_function_with_its_own_gradient_is_taken_at_its_word():
    before = """
        @wp.func
        def snapped(a: float):
            return wp.round(a)

        @wp.func_grad(snapped)
        def straight_through(a: float, adj_ret: float):
            wp.adjoint[a] += 3.0 * adj_ret
    """
    assert gradient("outputs.y[0] = snapped(x[0])", [1.2], before).tolist() == [3]


SQUARE_INTO = {
    "func_grad": """
        @wp.func
        def put(y: wp.array(dtype=float), i: int, v: float):
            y[i] = v * v

        @wp.func_grad(put)
        def adj_put(y: wp.array(dtype=float), i: int, v: float):
            wp.adjoint[v] += 2.0 * v * wp.adjoint[y][i]
    """,
    "adj_snippet": """
        @wp.func_native("y.data[i] = v * v;", "adj_v += 2.0f * v * wp::index_grad(y, i);")
        def put(y: wp.array(dtype=float), i: int, v: float): ...
    """,
}


@pytest.mark.parametrize("kind", SQUARE_INTO)
def test_a_function_with_its_own_gradient_may_only_write_an_output(kind):
    node = kernel("i = wp.tid()\nput(outputs.y, i, inputs.x[i])", textwrap.dedent(SQUARE_INTO[kind]))
    (runner := runner_for(node)).set("k.x", [1, 2, 3])
    assert runner.vjp({"k.y": np.ones(3)}, ["k.x"])["k.x"].tolist() == [2, 4, 6]


def test_limits_that_cross_give_the_gradient_to_the_upper():
    assert gradient("outputs.y[0] = wp.clamp(x[0], x[1], x[2])", [0, 2, 1]).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("body", "line", "words"),
    [
        ("wp.atomic_max(outputs.y, 0, x[0])\noutputs.y[1] = x[1]", 5, "a minimum or a maximum"),
        ("p = wp.vec3(x[0])\noutputs.y[0] = wp.curlnoise(wp.rand_init(1), p)[0]", 6, "wp.curlnoise"),
        ("a = wp.zeros(shape=300, dtype=float)\na[0] = x[0]\noutputs.y[0] = a[0] * a[0]", 5, "more than 256"),
        ("outputs.y[0] = wp.cast(wp.cast(x[0], wp.int32), float)", 5, "wp.cast"),
    ],
    ids=["maximum and store", "curlnoise", "large local array", "cast"],
)
def test_what_cannot_be_made_right_is_refused(body, line, words):
    with pytest.raises(kg.Error, match=words) as caught:
        gradient(body, [2, 3, 4])
    assert (caught.value.node, caught.value.line) == ("k", line)
    assert "_kg" not in str(caught.value)


def test_a_gradient_that_is_not_finite_names_its_node():
    with pytest.raises(kg.Error, match="NaN or infinite") as caught:
        gradient("outputs.y[0] = wp.where(x[0] > -1.0, wp.sqrt(x[0]), 0.0)", [0])
    assert caught.value.node == "k"


def agrees(body, before="", x=(0.7, -0.4, 1.3, 0.2, 0.9), **keys):
    """In double, which the code calls D."""
    node = kernel(body, "D = wp.float64\n" + textwrap.dedent(before), **DOUBLES | keys)
    return assert_agrees(with_loss("k.y", options=PLAIN, k=node), {"k.x": np.array(x), "k.k": 0.6})


def test_loops_of_every_kind():
    before = """
        @wp.func
        def first_above(x: wp.array(dtype=D), limit: D):
            s = D(0.0)
            for a in range(x.shape[0]):
                for b in range(a, -1, -2):
                    s = s * D(0.5) + x[a] * x[b]
                    if s > limit:
                        return s * x[b]
            return s

        @wp.func
        def jitter(state: wp.uint32, a: D):
            return a * D(wp.randf(state))
    """
    body = """
        i = wp.tid()
        a = inputs.x[i]
        b = inputs.k
        for step in range(3000):  # several windows' worth
            a, b = a + D(0.001) * wp.sin(b), b - D(0.001) * a * inputs.k
        state = wp.rand_init(4, i)
        count = int(0)
        while True:
            count += 1
            if count % 2 == 0:
                continue
            a = jitter(state, a) + D(wp.randf(state)) * inputs.x[count % 5] * a
            if count > i + 2:
                break
        b *= jitter(state, a) + D(wp.randn(state))
        for axis in range(2):
            for j in range(i, 2):
                b += wp.cos(b) * inputs.x[j + axis]
        outputs.y[i] = a * b + first_above(inputs.x, D(i) * D(0.4))
    """
    agrees(body, before)


def test_parts_of_vectors_matrices_and_structs():
    before = """
        @wp.struct
        class Body:
            position: wp.vec3d
            mass: D

        @wp.func
        def heavier(body: Body, inputs: Inputs):
            body.mass *= inputs.k + body.position.x
            return body
    """
    body = """
        i = wp.tid()
        body = Body()
        body.position = wp.vec3d(inputs.x[i])
        body.mass = inputs.x[0]
        energy = wp.length_sq(body.position) * body.mass
        body.position.y = energy
        m = wp.mat22d(inputs.k)
        t = wp.transformd(body.position, wp.quatd(D(0.0), D(0.6), D(0.0), D(0.8)))
        for j in range(i):
            body = heavier(body, inputs)
            body.position[j % 3] *= m[0, 1]
            m[0, 1] = m[1, 0] * inputs.x[j] + wp.determinant(m) + body.mass
            m[1] = m[0] * inputs.k
            m[0][0] = energy
        moved = wp.transform_point(t, body.position)
        t.p = moved * inputs.k
        t[0] = energy
        outputs.y[i] = wp.dot(wp.transform_point(t, moved), body.position) + wp.ddot(m, m) * body.mass
    """
    agrees(body, before)


def test_threads_that_write_to_one_element():
    before = "@wp.func\ndef spread(y: wp.array(dtype=D), i: int, a: D):\n    y[i] += a\n    y[0] -= a * a"
    agrees("i = wp.tid()\noutputs.y[i // 2] = inputs.x[i] * inputs.k\nspread(outputs.y, 4 - i, inputs.x[i])", before)


def test_components_of_outputs_and_single_values_of_every_shape():
    body = """
        i = wp.tid()
        outputs.p[i][0] = inputs.p[i][1] * inputs.m[0, 1]
        outputs.p[i].y += wp.transform_point(inputs.t, inputs.m * wp.quat_rotate(inputs.q, inputs.p[i]))[2]
        row = inputs.table[i]
        outputs.p[i][1] -= row[0] * row[1]
        outputs.r[i][i] = inputs.p[i][2] * row[0]
        outputs.r[i].z = outputs.r[i][i] * row[1]
        outputs.p[i][2] += wp.length(outputs.r[i])
    """
    inputs = {"p": "vec3[]", "m": "mat33", "q": "quat", "t": "transform", "table": "float[,]"}
    runner = with_loss("k.p", "vec3[]", PLAIN, k=kernel(body, inputs=inputs, outputs={"p": "vec3[]", "r": "vec3[]"}))
    shapes, random = {"p": (2, 3), "m": (3, 3), "q": (4,), "t": (7,), "table": (2, 2)}, np.random.default_rng(1).random
    assert_agrees(runner, {f"k.{name}": random(shape) for name, shape in shapes.items()}, step=3e-3, tolerance=1e-3)
