"""A kernel does what its Python says, or stops at the line. Python itself is the oracle."""

import ast
import gc
import inspect
import json.decoder
import math
import os
import types

import numpy as np
import pytest

import kernelgraph as kg
from generators import statements
from support import failure, graph_of, kernel, line_fit, run, runner_for

LONG_RUN = os.environ.get("KERNELGRAPH_TEST_SEEDS")
MODES = pytest.mark.parametrize("options", [{}, {"checked": False, "optimize": False}], ids=["default", "plain"])
X = {"x": [1.0, 2.0, 3.0]}
PYTHON_WP = types.SimpleNamespace(func=lambda function: function, array=lambda dtype: list)


def in_python(source, name, row, n):
    """The row with the result after it, or None if a variable is read before it is set."""
    exec(source, namespace := {"wp": PYTHON_WP})
    try:
        result = namespace[name](row := list(row), n)
    except UnboundLocalError:
        return None
    return [*row, result]


@pytest.mark.parametrize("seed", range(*map(int, LONG_RUN.split(":"))) if LONG_RUN else range(3))
@pytest.mark.sampled(every=3)
def test_generated_functions_agree_with_python(seed):
    names = [f"f{k}" for k in range(6)]
    source = statements.HELPERS + "".join(statements.function(f"{seed} {name}", name) for name in names)
    calls = "".join(f"if inputs.which == {k}:\n    row[4] = {name}(row, inputs.n[i])\n" for k, name in enumerate(names))
    ports = {"inputs": {"a": "int[,]", "n": "int[]", "which": "int"}, "outputs": {"a": "int[,]"}}
    node = kernel(f"i = wp.tid()\nrow = outputs.a[i]\n{calls}", source, dim="n", **ports)
    runner = runner_for(node, optimize=seed % 4 == 0)  # which takes four times as long to compile
    cases = [(row.tolist(), k % 4) for k, row in enumerate(np.random.default_rng(seed).integers(0, 256, (48, 4)))]

    def results(chosen):
        runner.set("k.a", np.int32([[*row, 0] for row, _ in chosen]))
        runner.set("k.n", np.int32([n for _, n in chosen]))
        return runner.run()["k.a"].tolist()

    for which, name in enumerate(names):
        runner.set("k.which", which)
        expected = [(case, in_python(source, name, *case)) for case in cases]
        if sound := [pair for pair in expected if pair[1]]:
            assert results([case for case, _ in sound]) == [row for _, row in sound], name
        for case in [case for case, row in expected if not row][:4]:
            with pytest.raises(kg.Error, match="nothing has set it"):
                results([case])


def values(lines, before="", kind="double", **options):
    """Runs snippets that each set `r`, in one kernel."""
    functions = "".join(
        f"@wp.func\ndef case{k}(inputs: Inputs, outputs: Outputs):\n"
        + "".join(f"    {line}\n" for line in snippet.split("\n"))
        + "    return r\n"
        for k, snippet in enumerate(lines)
    )
    body = "".join(f"outputs.y[{k}] = outputs.y.dtype(case{k}(inputs, outputs))\n" for k in range(len(lines)))
    outputs = {"y": {"type": f"{kind}[]", "shape": [len(lines)]}, "state": "uint32[]", "m": "mat33[]"}
    node = kernel(body, before + functions, dim=[1], inputs={"x": "float[]", "n": "int"}, outputs=outputs)
    return dict(zip(lines, run(node, X | {"n": 3}, **options)["y"].tolist(), strict=True))


DOUBLES = {
    "r = wp.float64(1.0 / 3.0)": 1 / 3,
    "r = wp.float64(2.0 * wp.pi)": 2 * math.pi,
    "r = wp.float64(-THIRD * 0.1)": -1 / 3 * 0.1,
    "r = wp.float64(wp.sqrt(2.0))": math.sqrt(2),
    "r = wp.float64(math.cos(math.pi / 5.0))": math.cos(math.pi / 5),
    "r = wp.float64(1.0 / float(inputs.n))": 1 / 3,
    "r = wp.float64(float(0.1))": 0.1,
    "r = wp.float64(0.1 if inputs.n > 2 else 0.2)": 0.1,
    "r = wp.float64(wp.where(inputs.n > 3, 0.1, 0.7))": 0.7,
    "h = 1.0 / 7.0\nh = h * 3.0\nr = wp.float64(h)": 1 / 7 * 3,
    "t = float(0.0)\nfor k in range(inputs.n):\n    t += 0.1\nr = wp.float64(t)": 0.1 + 0.1 + 0.1,
    "r = wp.vec3d(wp.vec3(0.1, 0.2, 1.0 / 3.0))[2]": 1 / 3,
    "r = third(wp.float64(1.0)) + wp.float64(third(0.0))": 1 / 3,
    "r = wp.float64(0.1) == 0.1": 1,
    "r = wp.float64(1e-60) > 1e-70 and wp.float64(1e60) < 1e70": 1,
    "r = is_tenth(wp.float64(0.1)) and is_tenth(0.1)": 1,
    "r = wp.float64(inputs.x[0] / 3.0)": float(np.float32(1) / np.float32(3)),  # this one is float arithmetic
    "r = wp.float64(wp.float32(0.1))": float(np.float32(0.1)),
    "r = wp.int64(1 << 40)": 2**40,
    "r = wp.int64(100000 * 100000)": 10**10,
    "big = 1 << 33\nr = wp.uint64(big)": 2**33,
    "r = float(3000000000)": 3e9,
    "r = wp.int64(5000000000) == 5000000000": 1,
    "r = inputs.n < 3000000000": 1,
    "r = wp.uint32(inputs.n) > -1": 1,
    "r = wp.int64(0)\nfor k in range(32, 35):\n    r += wp.int64(1 << k)": 7 * 2**32,
}
GENERIC = """
import math
from typing import Any
THIRD = 1.0 / 3.0
@wp.func
def third(x: Any):
    return x * type(x)(1.0 / 3.0)
@wp.func
def is_tenth(x: Any):
    return x == 0.1
"""


@MODES
def test_constants_keep_their_digits(options):
    assert values(list(DOUBLES), GENERIC, **options) == pytest.approx(DOUBLES, rel=2e-16)


def test_a_tile_of_doubles_is_filled_with_a_double():
    body = "wp.tile_store(outputs.y, wp.tile_full(shape=1, value=0.1, dtype=wp.float64))"
    assert run(kernel(body, dim=[1], block_dim=1, outputs={"y": "double[]"}), X)["y"].tolist() == [0.1]


FIRST_DRAWS = "s = wp.uint32(11)\nfirst = wp.randf(s)\nsecond = wp.randn(s)\n"
STEPS = {
    FIRST_DRAWS + "outputs.state[0] = wp.uint32(11)\n"
    "r = wp.randf(outputs.state[0]) == first and wp.randn(outputs.state[0]) == second and outputs.state[0] == s": 1,
    FIRST_DRAWS + "b = Box()\nb.state = wp.uint32(11)\nwp.randf(b.state)\nr = wp.randn(state=b.state) == second": 1,
    "b = Box()\nb.state = wp.uint32(11)\nr = int(0)\nwhile wp.randf(b.state) < 0.9 and r < 999:\n    r += 1\n"
    "r = int(r < 999)": 1,
    "V = wp.mat33()\nb = Box()\nwp.svd3(wp.diag(wp.vec3(5.0, 2.0, 1.0)), outputs.m[0], b.v, V)\n"
    "r = wp.round(b.v[0] + wp.abs(outputs.m[0][0, 0]))": 6,
    "r = inputs.x[0]\nr += doubled(r)": 1 + 2,
    "r = inputs.x[1]\nr = r + doubled(r)": 2 + 4,
    "v = wp.vec2(inputs.x[0])\nv[0] += cleared(v)\nr = v[0]": 1 + 7,
    "b = Box()\nb.v = wp.vec3(inputs.x[2])\nb.v.x += emptied(b)\nr = b.v.x": 3 + 7,
    "m = wp.mat22()\nm[1].x = 4.0\nm[1].x += 1.0\nr = m[1, 0]": 5,
    "t = wp.transform_identity()\nt.p[1] = 4.0\nt.q.x += 1.0\nr = t[1] + t[3]": 5,
    "outputs.m[0] = wp.mat33()\noutputs.m[0][1].z = 4.0\nr = outputs.m[0][1, 2]": 4,
    "r = inputs.x[1:][1]": 3,
    "a = wp.vec2(inputs.x[0])\nb = a if wp.static(True) else a\nb[0] = 9.0\nr = a[0]": 1,
    "a, b = inputs.x[0], inputs.x[1]\nfor k in range(inputs.n):\n    a, b = b, a\nr = 10.0 * a + b": 21,
    "v = wp.vec2(1.0, 2.0)\nv[0], v[1] = v[1], v[0]\nr = 10.0 * v[0] + v[1]": 21,
    "k = 7\nfor k in range(inputs.n - 3):\n    pass\nr = k": 7,
    "for k in range(3):\n    v = wp.vec2(inputs.x[k])\n    if k == 1:\n        break\n    v = wp.vec2()\nr = v.x": 2,
    "k = inputs.n\nfor k in range(inputs.n - 3):\n    k = 9\nr = k": 3,
    "r = inputs.x.shape[-1]": 3,
    "r = 9 < inputs.n < int(inputs.x[inputs.n])": 0,
    "r = int(0)\nif inputs.n > 5:\n    hit = inputs.n\nif inputs.n > 5 and hit > 0:\n    r = 1": 0,
    "LIMIT = LIMIT + inputs.n\nr = LIMIT": 7,
}
CHANGERS = """
LIMIT = 4
@wp.struct
class Box:
    state: wp.uint32
    v: wp.vec3
@wp.func
def doubled(x: wp.ref[float]):
    x *= 2.0
    return x
@wp.func
def cleared(v: wp.ref[wp.vec2]):
    v = wp.vec2()
    return 7.0
@wp.func
def emptied(b: wp.ref[Box]):
    b = Box()
    return 7.0
"""


@MODES
def test_statements_act_on_what_they_name_and_in_order(options):
    assert values(list(STEPS), CHANGERS, **options) == STEPS


BUMP = "@wp.func\ndef bump(a: wp.array(dtype=float)):\n    a[0] += 1.0\n    return 1.0"


@pytest.mark.parametrize(
    ("body", "before", "line", "words"),
    [
        ("outputs.y[0] += bump(outputs.y)", BUMP, 7, "changes outputs.y, which this line also updates"),
        ("outputs.y[0] += wp.atomic_add(outputs.y, 0, 1.0)", "", 3, "changes outputs.y"),
        ("outputs.y[0] = wp.randf(inputs.s[0])", "", 3, "inputs.s is read-only; copy it to a variable"),
        ("for k in range(0, 9, step=2):\n    outputs.y[0] += 1.0", "", 3, "no keywords"),
        ("for k in range(3):\n    if wp.static(k) == 1:\n        break", "", 3, "wp.static unrolls"),
        ("def later():\n    outputs.y[0] = 1.0", "", 3, "move later to the top"),
        ("row = wp.mat33()[1:3][0]", "", 3, "give the slice a name"),
        ("outputs.y[0] = lerp(1.0, 2.0, 0.5)", "def lerp(t, a, b):\n    return a", 5, "put @wp.func"),
        ("outputs.y[0] = float(wp.tid() % 4294967297)", "", 3, "does not fit an int"),
        ("if inputs.x[0] > 5.0:\n    g = 7.0\noutputs.y[0] = g", "", 5, "'g' is read here, but nothing has set it"),
        ("if inputs.x[0] > 5.0:\n    g = 0.1\noutputs.y[0] = float(wp.float64(g * 3.0))", "", 5, "'g' is read here"),
        ("for k in range(wp.tid()):\n    g = inputs.x[k]\noutputs.y[0] = g", "", 5, "'g' is read here"),
        (
            "outputs.y[0] = f(1.0)",
            "@wp.func\ndef f(a: float):\n    if a < 0.0:\n        return a",
            3,
            "without returning",
        ),
    ],
)
def test_what_cannot_be_right_is_an_error_at_its_line(body, before, line, words):
    error = failure(kernel(body, before, inputs={"x": "float[]", "s": "uint32[]"}), X | {"s": [1]})
    assert error.line == line and words in error.message


def test_an_update_stays_atomic_beside_a_call_that_writes_elsewhere():
    outputs = {"y": {"type": "float[]", "shape": [1]}, "z": {"type": "float[]", "shape": [1]}}
    runner = runner_for(kernel("outputs.y[0] += bump(outputs.z)", BUMP, dim=[50_000], outputs=outputs), X, threads=2)
    assert [array.tolist() for array in runner.run().values()] == [[50_000], [50_000]]
    assert runner._evaluator.results["k"].note == "up to 2 cores"


def test_gradients_pass_through_normalised_code():
    body = """
    a, b = inputs.x[0], inputs.x[1]
    for k in range(inputs.x.shape[0]):
        a, b = b, a * b
        if a > 100.0:
            break
    else:
        b = b * float(wp.float64(1.0 / 4.0))
    outputs.y[0] = b
    """
    runner = runner_for(kernel(body, dim=[1]), {"x": [2.0, 3.0, 0.0]})  # a²b³ / 4
    assert runner.gradients("k.y", ["k.x"])["k.x"].tolist() == [27, 27, 0]


def test_a_recorded_launch_that_outlives_its_module_leaves_the_next_alone():
    def begun():
        (fit := kg.Runner(line_fit(), device="cpu", optimize=False).fit("loss", ["slope"])).run(2)
        return fit

    gc.collect()
    first = begun()
    kept = [item for item in gc.get_objects() if type(item).__name__ == "ModuleExec"]
    del first
    gc.collect()
    second = begun()
    handles = [item.handle for item in gc.get_objects() if type(item).__name__ == "ModuleExec"]
    assert len(set(handles)) == len(handles) > len(kept)
    del kept
    gc.collect()
    second.run(2)


def test_kernels_compile_once_ipython_has_given_syntax_nodes_parents(monkeypatch):
    for parent in ast.walk(ast.parse(inspect.getsource(json.decoder))):
        for child in ast.iter_child_nodes(parent):
            monkeypatch.setattr(child, "parent", parent, raising=False)
    body = "v = wp.vec2()\nfor k in range(inputs.x.shape[0]):\n    v[0] += inputs.x[k] * 4.25\noutputs.y[0] = v[0]"
    runner = kg.Runner(graph_of(k=kernel(body, dim=[1], values=X)))
    assert runner.gradients("k.y", ["k.x"])["k.x"].tolist() == [4.25] * 3
