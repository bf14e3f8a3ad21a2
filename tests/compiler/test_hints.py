"""What Warp defines otherwise than Python stays as it is, and is pointed out at its line."""

import pytest

import kernelgraph as kg
from kernelgraph.runtime import checking
from shell import Shell
from support import graph_of, kernel

HELPERS = """
@wp.struct
class Box:
    v: wp.vec3
@wp.func
def noise(state: wp.uint32):
    return wp.randf(state)
@wp.func
def octaves(seed: wp.uint32):
    return noise(seed)
@wp.func
def threaded(state: wp.uint32):
    x = wp.randf(state)
    return x, state
@wp.func
def shared(state: wp.ref[wp.uint32]):
    return wp.randf(state)
@wp.func
def pow(a: int, b: int):
    return a * b
@wp.func
def wrapped(index: int, size: int):
    return index % size
@wp.func
def column(index: int, size: int):
    return index % size + 0
@wp.func_native("return a.data[k];")
def at(a: wp.array(dtype=float), k: int) -> float: ...
"""
START = "i = wp.tid()\nn = inputs.x.shape[0]\n"
LINES = {
    "k = (i - 1) % n": "% keeps the sign",
    "k = inputs.shift % 3": "% keeps the sign",
    "r = inputs.x[i] % 1.0": "% keeps the sign",
    "k = int(inputs.x[i]) // 2": None,  # it rounds down, as in Python
    "r = float(i / n)": "/ on integers",
    "r = float(inputs.shift or 5)": "`or` gives True or False",
    "r = round(inputs.x[i])": "halves away from zero",
    "k = i ** n": "your function pow",
    "r = at(inputs.x, i)": "cannot be checked",
    "a = wp.rand_init(1, i); r = noise(a) + noise(a)": "noise draws from a copy of a (line 6)",
    "b = wp.rand_init(1, i); r = octaves(b) + wp.randf(b)": "octaves draws from a copy of b",
    "v = outputs.p[i]; v[0] = 1.0": "'v' is a copy",
    "k = wrapped(i - 1, n) + column(i + 1, n)": None,
    "k = i % n + (i + n - 1) % n + ((i - 5) % n + n) % n + inputs.count % 3 + n // 2": None,
    "r = inputs.x[(i - 1) % n] / 2.0 + inputs.x[i] // 2.0": None,
    "r = wp.where(inputs.shift % 2 == 0 or inputs.count, 1.0, 0.0)": None,
    "c = wp.rand_init(1, i); r = noise(c) + noise(wp.rand_init(2, i))": None,
    "d = wp.rand_init(1, i); r, d = threaded(d); r = shared(d) + shared(d)": None,
    "w = outputs.p[i]; w[0] = 1.0; outputs.p[i] = w": None,
}


@pytest.fixture(scope="module")
def hints():
    inputs = {"x": "float[]", "shift": "int", "count": {"type": "int", "min": 0}}
    node = kernel(START + "\n".join(LINES), HELPERS, inputs=inputs, outputs={"p": "vec3[]"}, values={"x": [1.0]})
    (runner := kg.Runner(graph_of(k=node))).run()
    return checking.hints(runner._evaluator, runner._evaluator.plan.steps["k"])


@pytest.mark.parametrize("line", LINES)
def test_each_surprise_has_one_hint_and_nothing_else_has_any(hints, line):
    found = [hint.message for hint in hints if hint.source.strip() == line]
    assert [LINES[line] in message for message in found] == [True] * bool(LINES[line]), found


def test_a_remainder_in_a_helper_is_judged_by_what_the_helper_is_given(hints):
    assert [hint.source.strip() for hint in hints if "size" in hint.source] == ["return index % size"]


def test_check_prints_them_and_the_result_stays_warps(tmp_path):
    graph = graph_of(k=kernel("outputs.y[0] = inputs.x[0] % 4.0", values={"x": [-1.0]}))
    printed = Shell(tmp_path)("check g.kgraph", graph)
    assert "node 'k', line 3: % keeps the sign" in printed and "no problems" in printed
    assert kg.Runner(graph).run()["k.y"].tolist() == [-1]
