"""The passes that fit a kernel to the CPU's vectors: the same bits as the code as written, and what each pass did.

More generated kernels: KERNELGRAPH_TEST_SEEDS=100:200 pytest tests/compiler/test_vectors.py -k generated
"""

import os
from dataclasses import replace

import numpy as np
import pytest

import kernelgraph as kg
from generators.loops import looping_kernel
from kernelgraph.compiler.kernel import pipeline
from kernelgraph.compiler.kernel.builder import Builder
from kernelgraph.compiler.kernel.builtins import row_of
from kernelgraph.runtime.compiling.builds import Builds
from kernelgraph.warp_private.statements import builtins
from support import failure, graph_of, kernel, output, random, run, runner_for

TOGETHER, UNTESTED = "Neighbouring threads run together", "no index needs a test"
SEEDS = range(*map(int, os.environ.get("KERNELGRAPH_TEST_SEEDS", "0:2").split(":")))
WIDTHS = (0, 1, 2, 31, 32, 33, 39, 64, 101, 259, 300)
GRID = {"inputs": {"x": "float[,]", "n": "int"}, "outputs": {"y": "float[,]"}}
POINTS = {"inputs": {"x": "vec3[]", "n": "int"}, "outputs": {"y": "vec3[]"}}
BINS = {"inputs": {"x": "float[]", "n": "int"}, "outputs": {"y": {"type": "int[]", "shape": [8]}}}


def on_grid(body, before="", **keys):
    return kernel(f"i, j = wp.tid()\nx = inputs.x\nw = x.shape[1]\n{body}", before, **GRID | keys)


def on_points(body, before="", **keys):
    return kernel(f"i = wp.tid()\np = inputs.x[i]\n{body}", before, **POINTS | keys)


AT = """
@wp.func
def at(u: wp.array2d(dtype=float), i: int, j: int):
    if i < 0 or j < 0 or i >= u.shape[0] or j >= u.shape[1]:
        return 0.0
    return u[i, j]
"""
ESCAPE = """
@wp.func
def escape(start: wp.vec2, limit: int = 20):
    z = start
    for step in range(limit):
        if wp.length_sq(z) > 4.0:
            return step, z
        z = wp.vec2(z[0] * z[0] - z[1] * z[1], 2.0 * z[0] * z[1]) + start
    return -1, z
"""
PICK = """
@wp.func
def pick(p: wp.vec3):
    if p[0] > 0.7:
        return p * 2.0
    if p[1] > 0.5:
        return wp.vec3(p[1], p[0], 1.0)
    return p
"""
STRAIGHT = {
    "neighbours": on_grid(
        "s = x[i, wp.max(j - 2, 0)] + x[i, (j + 1) % w] + x[i, (j - 1 + w) % w] + at(x, i - 1, j + inputs.n)\n"
        "s += x[i + 1 - x.shape[0], j - 1] + x[i, j + 1 - w]\n"
        "if j == 0 or j == w - 1:\n    s = 1.0\n    t = 2.0\nelse:\n    t = 3.0\n"
        "outputs.y[i, j] = s * t",
        AT,
    ),
    "from the end": on_grid("outputs.y[i, j] = x[i, j + 1 - outputs.y.shape[1]] + x[-1, -1 - j] * x[i, -j]"),
    "a window of a constant size": on_grid(
        "for di in range(-R, R + 1):\n    for dj in range(R, -R - 1, -1):\n"
        "        outputs.y[i, j] = 0.5 * outputs.y[i, j] + at(x, i + di, j + dj)",
        f"R = 1\n{AT}",
    ),
    "noise": on_points("outputs.y[i] = wp.curlnoise(wp.uint32(i % 2), p * 9.0) * wp.noise(wp.uint32(3), p * -5.0)"),
    "a constant edge": on_grid("outputs.y[i, j] = x[i, wp.clamp(wp.min(j + 1, w - 1), 0, LAST)]", "LAST = 39"),
    "choices": on_points(
        "m = wp.mat33(1.0)\nq = wp.normalize(wp.quat(p[0], 0.0, 0.0, 0.0) * wp.floor(p[1] * 2.0))\n"
        "if p[1] < 0.5:\n    p[1] = 0.0\n    m = wp.outer(p, p)\n"
        "u = wp.normalize(p * wp.floor(p[2] * 2.0)) if p[2] > 0.3 else -p\n"
        "outputs.y[i] = wp.quat_rotate(q, m * pick(p)) + wp.where(p[0] > 0.3, u, p)",
        PICK,
    ),
}
LANES = {
    "gravity": on_points(
        "pull = wp.vec3()\nfor j in range(inputs.x.shape[0]):\n    if j == i:\n        continue\n"
        "    d = inputs.x[j] - p\n    pull += d / (wp.dot(d, d) * wp.length(d))\noutputs.y[i] = pull"
    ),
    "octaves that dead lanes would never finish": on_points(
        "if i % 4 > 0:\n    outputs.y[i] = wp.curlnoise(wp.uint32(1), p, wp.uint32(i % 4 - 1))\n"
        "if p[0] < float(inputs.n):\n"
        "    outputs.y[i] += wp.curlnoise(wp.uint32(1), wp.vec3(0.3), wp.uint32(inputs.n - 1))"
    ),
    "fractal": on_grid(
        "steps, z = escape(wp.vec2(x[i, j] * 2.0 - 1.5, 0.3))\noutputs.y[i, j] = float(steps) + z[0]", ESCAPE
    ),
    "window": on_grid(
        "total = wp.float64(0.0)\nis_odd = bool(False)\n"
        "for k in range(wp.max(j - inputs.n, 0), wp.min(j + inputs.n + 1, w)):\n"
        "    total += wp.float64(x[i, k])\n    is_odd = is_odd != (x[i, k] > 0.5)\n    outputs.y[i, j] += 1.0\n"
        "outputs.y[i, j] += wp.where(is_odd, float(total), float(k))"
    ),
    "histogram": kernel(
        "value = inputs.x[wp.tid()]\nif value < 0.1:\n    return\nif value > 0.9:\n    outputs.y[7] += 2\n"
        "wp.atomic_add(outputs.y, wp.clamp(int(value * 7.0), 0, 6), 1)",
        **BINS,
    ),
}
REMARKS = {
    "erfinv has no vector form, so it runs once for each thread, at line 7": on_grid(
        "for k in range(inputs.n):\n    outputs.y[i, j] += wp.erfinv(x[i, j] / float(k + 1))"
    ),
    "gathered lane by lane at line 7": on_grid(
        "for k in range(inputs.n):\n    outputs.y[i, j] += x[i, int(x[i, j] * float(k)) % w]"
    ),
    "line 7 reads outputs.y where a neighbouring thread may write": on_grid(
        "for k in range(inputs.n):\n    outputs.y[i, 0] = outputs.y[i, 0] * 0.5 + x[i, j]"
    ),
    "line 7 scatters to outputs.y in a loop": on_grid("for k in range(inputs.n):\n    outputs.y[i, k % w] += x[i, j]"),
    "compiled as it is written, since line 6 makes an array": on_grid(
        "a = wp.zeros(shape=100, dtype=float)\na[j % 100] = x[i, j]\noutputs.y[i, j] = a[inputs.n]"
    ),
}


@pytest.fixture
def programs(monkeypatch):
    """The translations that have been compiled."""
    compile, compiled = Builds._compile, []

    def noted(*arguments):
        compiled.append((build := compile(*arguments)).translation)
        return build

    monkeypatch.setattr(Builds, "_compile", noted)
    return compiled


def said(translation):
    return " ".join(translation.remarks)


def values_for(node, width, n):
    shapes = {"float[,]": (3, width), "vec3[,]": (3, width, 3), "vec3[]": (width * 3, 3), "float[]": (width + 1,)}
    return {name: random(*shapes[kind]) if kind in shapes else n for name, kind in node["inputs"].items()}


def compare(node, numbers=(0, 3), widths=WIDTHS, checked=True):
    runners = runner_for(node, optimize=False, checked=False), runner_for(node, threads=2, checked=checked)
    for width, n in ((width, n) for width in widths for n in numbers):
        for runner in runners:
            for name, value in values_for(node, width, n).items():
                runner.set(f"k.{name}", value)
        expected, actual = (runner.run() for runner in runners)
        for name, right in expected.items():
            np.testing.assert_array_equal(actual[name], right, f"{name}, {width=}, {n=}", strict=True)


@pytest.mark.parametrize("name", STRAIGHT | LANES)
def test_a_pass_keeps_the_bits_and_drops_the_checks(name, programs):
    compare((STRAIGHT | LANES)[name])
    assert TOGETHER in said(programs[-1])
    assert UNTESTED in said(programs[-1]) or name == "histogram"
    assert "gathered" not in said(programs[-1])


@pytest.mark.parametrize("name", ["neighbours", "from the end", "a window of a constant size"])
def test_nearly_all_threads_run_in_the_interior(name, monkeypatch, request):
    def without_borders(*arguments, optimise=pipeline.optimise, **options):
        versions = optimise(*arguments, **options)
        assert not versions.general.ops("loop")
        return replace(versions, general=Builder(versions.general.parameters, versions.general.rank).kernel)

    node = STRAIGHT[name] | {"code": STRAIGHT[name]["code"] + f"# {request.node.name}\n"}  # for no other test to find
    monkeypatch.setattr(pipeline, "optimise", without_borders)
    values = {"x": random(3, 300), "n": 1}
    assert (run(node, values)["y"] == run(node, values, optimize=False)["y"]).mean() > 0.9


@pytest.mark.parametrize("checked", [True, False])
def test_a_flat_launch_is_cut_into_rows(checked, programs):
    node = kernel(
        "t = wp.tid()\nw = inputs.n\nj = t % w\ni = t // w\ns = float(t / 40 - t % 40 + t // (w * 2))\n"
        "if i < inputs.x.shape[0] // w:\n"
        "    s += inputs.x[i * w + wp.clamp(j + 1, 0, w - 1)]\n"
        "    s -= inputs.x[wp.max(i - 1, 0) * w + wp.clamp(j - 1, 0, w - 1)]\n"
        "outputs.y[t] = s + float(j)",
        inputs={"x": "float[]", "n": "int"},
    )
    compare(node, numbers=(1, 2, 33, 300, 2**30 - 1), widths=(0, 31, 64, 1000, 99_999), checked=checked)
    assert "Rows are cut" in said(programs[-1]) and UNTESTED in said(programs[-1])


def test_fused_kernels_cut_their_launch_at_different_widths(programs):
    body = "t = wp.tid()\noutputs.y[t] = inputs.x[t] * float(t // inputs.n) + float(t % inputs.n)"
    ports = {"inputs": {"x": "float[]", "n": "int"}}
    first, second = kernel(body, **ports), kernel(body, links={"x": "a.y"}, **ports)
    runner = kg.Runner(graph_of(a=first, b=second, y=output("b.y")), "cpu", threads=2)
    x, t = np.arange(50_000, dtype=np.float32) % 3, np.arange(50_000)
    runner.set("a.x", x)
    for a, b in [(37, 100), (100, 37), (50, -7), (1, 60_000)]:
        runner.set("a.n", a)
        runner.set("b.n", b)
        expected = (x * (t // a) + t % a) * (t // b) + np.fmod(t, b)
        np.testing.assert_array_equal(runner.run()["y"], expected)
    assert len(programs[-1].fusion.stages) == 2


@pytest.mark.parametrize(("n", "message"), [(0, "by zero"), (40, "index 80 is outside")])
def test_a_fault_in_a_flat_launch_is_found(n, message):
    body = "t = wp.tid()\noutputs.y[t] = inputs.x[(t // inputs.n) * inputs.n + t % inputs.n + 1]"
    assert message in str(failure(kernel(body, inputs={"x": "float[]", "n": "int"}), {"x": random(80), "n": n}))


@pytest.mark.parametrize("remark", REMARKS)
def test_a_kernel_is_told_what_slows_it(remark, programs):
    compare(REMARKS[remark], widths=(1, 70))
    assert remark in said(programs[-1])


@pytest.mark.parametrize("features", [0, 5, 1024, 1025])
def test_a_row_that_two_loops_go_over_is_loaded_once(features, programs):
    body = """
        i = wp.tid()
        for k in range(inputs.c.shape[0]):
            for f in range(inputs.c.shape[1]):
                outputs.y[i] += inputs.x[i, f] * inputs.c[k, f]
    """
    node = kernel(body, inputs={"x": "float[,]", "c": "float[,]"}, dim=["x.shape[0]"])
    x, c = (np.float32(np.arange(count * features).reshape(count, features) % 7) for count in (70, 3))
    np.testing.assert_array_equal(runner_for(node, {"x": x, "c": c}).run()["k.y"], x @ c.sum(axis=0))
    assert "row is loaded once" in said(programs[-1])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_generated_kernel_with_loops(seed, programs):
    print((node := looping_kernel(seed))["code"])
    compare(node, numbers=(0, 1, 3), widths=(1, 40, 101), checked=seed % 3 > 0)
    assert TOGETHER in said(programs[-1])


def test_a_fault_among_the_lanes_is_found_and_ends_the_loop(programs):
    node = on_grid(
        "k = int(0)\ns = float(0.0)\nwhile s < 1e6:\n    s += x[i, j] * x[0, k] * x[i, j] * 0.0\n    k += 1\n"
        "outputs.y[i, j] = s"
    )
    error = failure(node, {"x": random(2, 64)})
    assert error.line == 9 and TOGETHER in said(programs[-1])
    assert "index 64 on axis 1 is outside inputs.x" in str(error)
    assert "indices are tested at line 9." in said(programs[-1])


@pytest.mark.parametrize(
    ("body", "n"),
    [
        ("for k in range(inputs.n + inputs.n, w):\n    outputs.y[i, j] += x[i, k]\n    break", 2**30 + 5),
        ("outputs.y[i, j] = x[i, wp.min(wp.max(int(x[i, j]) + inputs.n, 0) + 9, w - 1)]", 2**31 - 1),
        ("a, b = j, i\nfor k in range(inputs.n):\n    a += 1000000\noutputs.y[i, j] = x[i, a]", 2),
    ],
    ids=["a range that overflows", "a sum that overflows", "a copy that a loop changes"],
)
def test_an_index_that_only_seems_to_be_in_range_keeps_its_check(body, n):
    assert "is outside" in str(failure(on_grid(body), {"x": random(2, 64), "n": n}))


def test_remainders_and_early_returns_are_not_taken_for_more_than_they_are(programs):
    helper = "@wp.func\ndef late(j: int, x: float):\n    if x > 0.5:\n        return j\n    return 0"
    compare(on_grid("outputs.y[i, j] = float((j - w) % w + wp.max(late(j, x[i, j]), 1) * 1000)", helper), widths=[40])


def test_a_helper_that_is_not_inlined_reads_an_array_that_fusion_has_made_a_variable(programs):
    first = kernel("i = wp.tid()\noutputs.y[i] = inputs.x[i] + 1.0")
    body = "i = wp.tid()\na = wp.zeros(shape=100, dtype=float)\na[7] = inputs.x[i]\noutputs.y[i] = a[7] * 2.0"
    runner = kg.Runner(graph_of(a=first, b=kernel(body, links={"x": "a.y"}), y=output("b.y")), "cpu")
    runner.set("a.x", x := random(50))
    np.testing.assert_array_equal(runner.run()["y"], (x + 1) * 2)


@pytest.mark.parametrize(("planes", "is_cleared"), [(2, False), (3, True)])
def test_an_output_whose_every_plane_is_stored_needs_no_start(planes, is_cleared, programs):
    body = "i = wp.tid()\nif inputs.x[i] > 0.5:\n    outputs.y[0, i] = 1.0\nelse:\n    outputs.y[0, i] = 2.0\n"
    body += "outputs.y[1, i] = 3.0"
    node = kernel(body, outputs={"y": {"type": "float[,]", "shape": [planes, 40], "fill": 9.0}})
    expected = [np.where((x := random(40)) > 0.5, 1, 2), [3] * 40, [9] * 40]
    np.testing.assert_array_equal(runner_for(node, {"x": x}).run()["k.y"], expected[:planes])
    assert programs[-1].overwrites(1, (planes, 40), (40,)) is not is_cleared


def test_every_built_in_of_warp_has_a_row():
    assert [name for name in builtins() if not row_of(name)] == []
    assert all(
        (row_of(name).form == "source") == (not natives) for name, natives in builtins().items() if "tile" not in name
    )
