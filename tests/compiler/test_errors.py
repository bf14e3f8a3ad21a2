"""Every fault names the user's own line."""

import numpy as np
import pytest

from support import failure, kernel, random, run

X = {"x": random(6)}
HELPER = "@wp.func\ndef at(a: wp.array(dtype=float), k: int):\n    return a[k]"


@pytest.mark.parametrize("checked", [True, False])
@pytest.mark.parametrize(
    ("body", "before", "line", "words"),
    [
        ("v = inputs.x[0]\n\n# note\noutputs.y[0] = v * 2", "", 6, "write 2.0"),
        ("outputs.y[0] = (\n    inputs.x[0]\n    + nothing\n    + 1.0\n)", "", 5, "nothing"),
        ("outputs.y[0] = f(1.0)", "@wp.func\ndef f(a: float):\n    return a * 2", 3, "mixes a float with an int"),
        ("outputs.y[0] = = 1", "", 3, "syntax"),
        ("pass", "import math\nROOT = math.sqrt(-1)", 2, "ValueError"),
        ("pass", "import no_such_module", 1, "no_such_module"),
        ("pass", "raise SystemExit(3)", 1, "SystemExit"),
        ("outputs.y[0] = inputs.xx[0]", "", 3, "no input 'xx'.*did you mean 'x'"),
        ("outputs.y[0.5] = 1.0", "", 3, "an index must be an int"),
        ("outputs.y[0] = inputs.x.size", "", 3, "inputs.x"),
        ("outputs.y = inputs.x", "", 3, "write its elements"),
        ("return 1", "", 3, "return"),
    ],
)
def test_compile_errors(body, before, line, words, checked):
    node = kernel(body, before)
    error = failure(node, X, checked=checked)
    assert (error.line, error.source, error.exit_status) == (line, node["code"].split("\n")[line - 1], 1)
    assert pytest.RaisesExc(match=words).matches(error)


@pytest.mark.parametrize(
    ("body", "underlined", "words"),
    [
        ("é = inputs.g * 3.0 + inputs.g * 2 + 1.0", "inputs.g * 2", "mixes a float with an int.*write 2.0 for 2"),
        ("outputs.y[i] = 1.0 + wp.max(inputs.g, i)", "wp.max(inputs.g, i)", "convert with float"),
        ("outputs.y[i] = (1.0 +\n    inputs.g ** 2)", "inputs.g ** 2", "write 2.0 for 2"),
        ("outputs.y[i] += 1", "1", "this is an int, but the array holds float values; write 1.0"),
        ("v = wp.max(wp.sin(i), wp.cos(1.0))", "wp.sin(i)", "wp.sin does not take an int"),
        ("s = 0.0\nfor k in range(i):\n    s += inputs.x[k]", "s += inputs.x[k]", r"write s = float\(0.0\)"),
        ("s = -1\nwhile s < i:\n    s = s + 1", "s = s + 1", r"write s = int\(-1\)"),
        ("s = 0\ns = inputs.g", "s = inputs.g", "'s' is an int and cannot become a float"),
        ("s = 0\ns = wp.vec2(inputs.g)", "s = wp.vec2(inputs.g)", "'s' is an int and cannot become a vec\\w+;"),
        ("outputs.y[i] = inputs.m[i] * 2.0", "inputs.m[i]", "takes 2 indices, not 1"),
        ("outputs.y[i, 0] = inputs.m[i][0]", "outputs.y[i, 0]", "takes 1 index, not 2"),
        ("outputs.y[i] = inputs.g[i]", "inputs.g[i]", "single value"),
        ("outputs.y[i] = inputs.x * 2.0", "inputs.x", r"whole array.*write inputs.x\[i\]"),
        ("outputs.y[i] = inputs.x[inputs.g]", "inputs.x[inputs.g]", "an index must be an int"),
        ("v = wp.vec3() * wp.vec3()", "wp.vec3() * wp.vec3()", "wp.cw_mul"),
        ("v = wp.vec3() + 1.0", "wp.vec3() + 1.0", r"wp.vec3\(1.0\)"),
        ("v = 2.0 * wp.lenght(wp.vec3())", "wp.lenght", "did you mean wp.length"),
        ("v = 2.0 * g", "g", "write inputs.g"),
        ("v = inputs.g ^ 2.0", "inputs.g ^ 2.0", "not a power"),
    ],
)
def test_common_mistakes_are_told_plainly_and_placed(body, underlined, words):
    node = kernel(f"i = wp.tid()\n{body}", inputs={"x": "float[]", "m": "float[,]", "g": "float"})
    error = failure(node, X | {"m": random(2, 3)})
    assert error.source[slice(*error.columns)] == underlined
    assert pytest.RaisesExc(match=words).matches(error)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("", "must define a kernel"),
        ("def compute(inputs, outputs): pass", "@wp.kernel"),
        ("@wp.kernel\ndef compute(a): pass", "as an attribute"),
    ],
)
def test_compute_must_be_there(code, words):
    assert words in failure(kernel("pass", code=code), X).message


def test_an_error_in_graph_code_says_so():
    shared = {"code": "\n@wp.func\ndef f(a: float):\n    return a * 2\n"}
    assert "graph code line 4" in str(failure(kernel("outputs.y[0] = f(1.0)"), X, shared))


@pytest.mark.parametrize(
    ("body", "before", "line"),
    [
        ("inputs.x[0] = 1.0", "", 3),
        ("inputs.x[0] += 1.0", "", 3),
        ("a = inputs.x\nb = a[1:3]\nb[0] = 1.0", "", 5),
        ("wp.atomic_add(inputs.x, 0, 1.0)", "", 3),
        ("wp.tile_store(inputs.x, wp.tile_zeros(shape=2, dtype=float))", "", 3),
        ("inputs.v[0] = 1.0", "", 3),
        ("inputs.p[0].x = 1.0", "", 3),
        ("inputs.v = wp.vec3()", "", 3),
        ("put(a=inputs.x)", "@wp.func\ndef put(a: wp.array(dtype=float)):\n    a[0] = 1.0", 3),
        ("put(inputs)", "@wp.func\ndef put(all: Inputs):\n    all.x[0] = 1.0", 3),
        ("a = outputs.y\nfor k in range(2):\n    a[0] = 1.0\n    a = inputs.x", "", 5),
    ],
)
def test_inputs_are_read_only(body, before, line):
    node = kernel(body, before, inputs={"x": "float[]", "v": "vec3", "p": {"type": "vec3[]", "optional": True}})
    error = failure(node, X, checked=False, optimize=False)
    assert error.line == line and "read-only" in error.message


@pytest.mark.parametrize(
    ("body", "before", "line", "message"),
    [
        ("outputs.y[0] = inputs.x[6]", "", 3, "index 6 is outside inputs.x, of shape (6,)"),
        ("outputs.y[-7] = 1.0", "", 3, "index -7 is outside outputs.y, of shape (6,)"),
        ("outputs.y[100000000] += 1.0", "", 3, "index 100000000 is outside outputs.y, of shape (6,)"),
        ("outputs.y[wp.uint32(9)] = 1.0", "", 3, "index 9 is outside outputs.y, of shape (6,)"),
        ("wp.atomic_add(outputs.y, 8, 1.0)", "", 3, "index 8 is outside outputs.y, of shape (6,)"),
        ("outputs.y[0] = at(inputs.x, 7)", HELPER, 3, "index 7 is outside inputs.x, of shape (6,)"),
        ("outputs.y[0] = (1.0 +\n    inputs.m[1, 3])", "", 4, "index 3 on axis 1 is outside inputs.m, of shape (2, 3)"),
        ("row = inputs.m[1]\noutputs.y[0] = row[4]", "", 4, "index 4 on axis 1 is outside inputs.m, of shape (2, 3)"),
        ("outputs.y[0] = inputs.m[2][0]", "", 3, "index 2 on axis 0 is outside inputs.m, of shape (2, 3)"),
        ("outputs.y[0] = inputs.none[0, 0]", "", 3, "index 0 on axis 0 is outside inputs.none, of shape (0, 0)"),
        ("part = inputs.x[0:2]\noutputs.y[0] = part[2]", "", 4, "index 2 is outside part, which has 2 elements there"),
        ("v = wp.vec3()\nv[wp.tid()] = 1.0", "", 4, "index 3 is outside v, which has 3 elements there"),
        ("outputs.y[0] = float(7 // (wp.tid() - 3))", "", 3, "integer division by zero"),
        ("n = 7\nn %= wp.tid()\noutputs.y[0] = float(n)", "", 4, "integer division by zero"),
        ("outputs.y[0] = float(wp.int64(7) / wp.int64(wp.tid()))", "", 3, "integer division by zero"),
        ("outputs.y[0] = float(wp.cw_div(wp.vec2i(1), wp.vec2i(wp.tid()))[0])", "", 3, "integer division by zero"),
        ("assert inputs.x[0] > 1.0", "", 3, "assertion failed: inputs.x[0] > 1.0"),
        ("assert wp.tid() < 2, 'too many'", "", 3, "assertion failed: too many"),
        ("k = int(0)\nwhile inputs.x[k] < 5.0:\n    k += 1", "", 4, "index 6 is outside inputs.x, of shape (6,)"),
    ],
)
def test_checked_runs(body, before, line, message, device):
    inputs = {"x": "float[]", "m": "float[,]", "none": {"type": "float[,]", "optional": True}}
    error = failure(kernel(body, before, inputs=inputs), X | {"m": random(2, 3)}, device=device)
    assert error.line == line
    assert error.message == message or (device == "cuda" and "outside v" in error.message)  # any thread may be first


def test_threads_report_the_first_fault():
    node = kernel("i = wp.tid()\noutputs.y[i] = inputs.x[i * 3]")
    for _ in range(3):
        assert "index 300000 is" in failure(node, {"x": random(300_000)}, threads=4).message


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("outputs.y[0] = inputs.x[-1]", 5),
        ("if wp.tid() > 99 and inputs.x[99] > 0.0:\n    outputs.y[0] = 1.0", 0),
        ("z = inputs.x[0]\noutputs.y[0] = wp.min(inputs.x[1] / z, 9.0)", 9),
        ("v = wp.vec2(4.0) / inputs.x[2]\noutputs.y[0] = v[1]", 2),
        ("t = (1.0, 2.0, 4.0)\ns = inputs.x.shape\nfor k in range(3):\n    outputs.y[0] += t[k] * float(s[0])", 252),
        ("m = wp.identity(3, float)\nk = int(inputs.x[2])\noutputs.y[0] = m[k, k] + m[k][k]", 2),
        (
            "z = wp.zeros(shape=(2, 3), dtype=float)\nk = int(inputs.x[1])\nz[k, 2] = 3.0\noutputs.y[0] = z[1, k + 1]",
            3,
        ),
        ("t = pair()\nfor k in range(2):\n    outputs.y[0] += t[k]", 18),
    ],
)
def test_checks_let_right_code_through(body, expected):
    node = kernel(body, "@wp.func\ndef pair():\n    return 1.0, 2.0")
    assert run(node, {"x": np.arange(6.0)})["y"][0] == expected
