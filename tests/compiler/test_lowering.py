"""The passes that fit a kernel to the CPU's vectors: the same bits as the code as written, and what each pass did.

More generated kernels: KERNELGRAPH_TEST_SEEDS=100:200 pytest tests/compiler/test_lowering.py -k generated
"""

import ast
import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kernelgraph as kg
from generators.loops import looping_kernel
from kernelgraph.compiler import translation
from kernelgraph.compiler.passes import lanes
from kernelgraph.compiler.passes.stages import INSIDE
from kernelgraph.compiler.reading.sources import NODE_MODULE
from kernelgraph.runtime.compiling.builds import Builds
from support import failure, graph_of, kernel, output, random, run, runner_for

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
REFUSED = {
    "line 7 calls noise": on_grid("for k in range(inputs.n):\n    outputs.y[i, j] += wp.noise(wp.uint32(k), x[i, j])"),
    "line 7 uses elements that are far apart": on_grid(
        "for k in range(inputs.n):\n    outputs.y[i, j] += x[i, int(x[i, j] * float(k)) % w]"
    ),
    "line 7 uses an output that other threads use too": on_grid(
        "for k in range(inputs.n):\n    outputs.y[i, 0] = outputs.y[i, 0] * 0.5 + x[i, j]"
    ),
}


@pytest.fixture
def programs(monkeypatch):
    """Those compiled. The runtime would quietly do without a pass whose code Warp refuses."""
    compile, compiled = Builds._compile, []

    def strictly(*arguments):
        try:
            compiled.append((build := compile(*arguments)).translation)
        except kg.Error as error:
            pytest.fail(f"generated code did not compile: {error}")
        return build

    monkeypatch.setattr(Builds, "_compile", strictly)
    return compiled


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


def interior(compiled):
    """Its source, with that of the copies of helpers."""
    functions = (node for node in ast.parse(compiled.modules[NODE_MODULE]).body if isinstance(node, ast.FunctionDef))
    return "".join(ast.unparse(f) for f in functions if f.name == INSIDE or f.args.args[0].arg == "_kg_flag")


@pytest.mark.parametrize("name", STRAIGHT | LANES)
def test_a_pass_keeps_the_bits_and_drops_the_checks(name, programs):
    compare((STRAIGHT | LANES)[name])
    lowered = programs[-1]
    assert lowered.has_lanes == (name in LANES), lowered.remarks
    assert "There, no index needs a check." in lowered.remarks
    assert "natural(" in interior(lowered)
    assert "flagged(" not in interior(lowered)
    assert ".index(" not in interior(lowered)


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
    assert "_kg_start // w" in interior(programs[-1])
    assert "flagged(" not in interior(programs[-1])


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


@pytest.mark.parametrize("reason", REFUSED)
def test_a_kernel_is_told_why_it_gets_no_lanes(reason, programs):
    compare(REFUSED[reason], widths=(1, 70))
    assert not programs[-1].has_lanes
    assert reason in programs[-1].remarks[-1]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_generated_kernel_with_loops(seed, programs, monkeypatch):
    monkeypatch.setattr(lanes, "_GATHER", 0)
    print((node := looping_kernel(seed))["code"])
    compare(node, numbers=(0, 1, 3), widths=(1, 40, 101), checked=seed % 3 > 0)
    assert programs[-1].has_lanes, programs[-1].remarks


def test_a_fault_among_the_lanes_is_found_and_ends_the_loop(programs):
    node = on_grid(
        "k = int(0)\ns = float(0.0)\nwhile s < 1e6:\n    s += x[i, j] * x[0, k] * x[i, j] * 0.0\n    k += 1\n"
        "outputs.y[i, j] = s"
    )
    error = failure(node, {"x": random(2, 64)})
    assert (error.line, programs[-1].has_lanes) == (9, True)
    assert "index 64 on axis 1 is outside inputs.x" in str(error)
    assert "There, indices are checked at line 9." in programs[-1].remarks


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


def test_lanes_that_warp_refuses_leave_the_rows(monkeypatch):
    monkeypatch.setattr(lanes, "WORDS", "missing")
    node, x = on_grid("for k in range(inputs.n):\n    outputs.y[i, j] += x[i, j] * 0.75"), random(2, 40)
    runner = runner_for(node, {"x": x, "n": 2}, threads=2)
    try:
        np.testing.assert_array_equal(runner.run()["k.y"], x * np.float32(0.75) * 2)
        assert runner._evaluator.results["k"].note == "up to 2 cores"
    finally:
        translation.translate.cache_clear()


def has_avx2():
    cpu = Path("/proc/cpuinfo")
    return platform.machine() == "x86_64" and cpu.exists() and "avx2" in cpu.read_text()


@pytest.mark.skipif(not has_avx2(), reason="what LLVM finds worthwhile depends on the processor")
def test_llvm_vectorises_them(tmp_path):
    """A process of its own asks LLVM for its remarks."""
    environment = os.environ | {"WARP_CACHE_PATH": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, __file__], env=environment, capture_output=True, text=True, check=True)
    counts = {part.split()[0]: part.count("vectorized loop") for part in done.stderr.split("kernel: ")[1:]}
    # A kernel with lanes has a loop over them before its own loop, and another after it.
    least = {"neighbours": 1, "choices": 1, "gravity": 3, "fractal": 3, "histogram": 1}
    assert {name: min(counts[name], least[name]) for name in least} == least


if __name__ == "__main__":
    import warp as wp

    wp.config.cpu_compiler_flags += " -Rpass=loop-vectorize"
    for name, node in (STRAIGHT | LANES).items():
        print("kernel:", name, file=sys.stderr, flush=True)
        run(node, values_for(node, 40, 1))
