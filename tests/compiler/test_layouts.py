"""Short last axes, axes in another order, and interleaved numbers run in vectors, and give the bits as written."""

import itertools
import random as choosing

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.runtime.compiling import builds
from kernelgraph.runtime.launching import stream
from passes import watched_passes
from rubbish import rubbish_in_new_arrays
from sampling import seeds
from support import graph_of, kernel, output, random, runner_for

HEAD = "x = inputs.x\nw = x.shape[1]\nn = x.shape[2]\n"
STYLES = {
    "a thread for each number": ("i, j, c", "outputs.y[i, j, c] = x[i, wp.max(j - 1, 0), c] * float(c)"),
    "x before y": ("j, i", "for c in range(3):\n    outputs.y[i, j, c] = x[i - 1, j, c]"),
    "channels first": ("c, j, i", "outputs.y[i, j, c] = x[i, j - 1, c] + float(i)"),
    "under a guard": ("i, j, c", "if j > 0 and x[i, j, 0] > 0.2:\n    outputs.y[i, j, c] = x[i, j - 1, n - 1 - c]"),
    "a loop over them": ("i, j", "for c in range(n):\n    outputs.y[i, j, c] += x[i, j, c] * x[i, j, -1]"),
    "some of them": ("i, j", "outputs.y[i, j, 0] = x[i, j, 2]\noutputs.y[i, j, 2] = outputs.y[i, j, 0] + x[i, j, 0]"),
}


@pytest.fixture(autouse=True)
def small_pictures_count_as_large(monkeypatch):
    monkeypatch.setattr(stream, "_SHORTEST_SHARE", 1e-12)
    monkeypatch.setattr(builds, "_LARGE", 64)
    with rubbish_in_new_arrays(), watched_passes(set()):
        yield


def node_of(indices, body, element="float", name="y", **keys):
    ports = {"inputs": {"x": f"{element}[,,]"}, "outputs": {name: {"type": f"{element}[,,]", "shape": "x"}}}
    dim = [f"x.shape[{'ijc'.index(index)}]" for index in indices.split(", ")]
    return kernel(f"{indices} = wp.tid()\n{HEAD}{body}", dim=dim, **ports, **keys)


def translation_of(runner):
    [build] = runner._evaluator.kernels.builds._known.values()
    return build.translation


def outcome(runner):
    try:
        return runner.run()
    except kg.Error as error:
        return str(error)


@pytest.mark.parametrize("name", STYLES)
def test_whole_pixels_are_loaded_and_stored_in_vectors(name):
    node, x = node_of(*STYLES[name]), random(17, 70, 3)
    runner = runner_for(node, {"x": x}, device="cpu")
    np.testing.assert_equal(runner.run(), runner_for(node, {"x": x}, optimize=False).run())
    interior = translation_of(runner).cpp.text
    assert "kg::load<3, 3>" in interior and interior.count("kg::store<") == 1
    assert "kg::gather" not in interior and "kg::scatter" not in interior


FLAT = {
    "stores": "for c in range(3):\n    outputs.x[3 * i + 2 - c] = x[3 * i + c] * 2.0",
    "updates under a guard": "if x[3 * i] > 0.3:\n    for c in range(3):\n"
    "        outputs.x[3 * i + c] += x[3 * i + c - 1]",
    "in place": "for c in range(3):\n    outputs.x[3 * i + c] = outputs.x[3 * i + c] * x[3 * i]",
}
APART = {
    "a gap": "outputs.x[3 * i] = x[3 * i + 1]\noutputs.x[3 * i + 2] = 2.0",
    "read back": "outputs.x[3 * i] = 5.0\nfor c in range(1, 3):\n"
    "    outputs.x[3 * i + c] = outputs.x[3 * i + c - 1] * x[i]",
    "stored again": "outputs.x[3 * i] = 1.0\nif x[i] > 0.5:\n    outputs.x[3 * i] = 2.0\n"
    "outputs.x[3 * i + 1] = 3.0\noutputs.x[3 * i + 2] = 4.0",
}


@pytest.mark.parametrize("name", FLAT | APART)
def test_interleaved_numbers_are_stored_together(name):
    body = f"i = wp.tid()\nx = inputs.x\n{(FLAT | APART)[name]}"
    node = kernel(body, outputs={"x": {"type": "float[]", "shape": "x"}}, dim=["x.shape[0] // 3"])
    runner = runner_for(node, values := {"x": random(302)}, device="cpu")
    np.testing.assert_equal(runner.run(), runner_for(node, values, optimize=False).run())
    assert ("kg::scatter" in translation_of(runner).cpp.text) == (name in APART)


def test_a_thread_that_goes_along_its_own_row_leaves_the_vectors_to_that_loop():
    node = node_of("i, j", "for c in range(1, n):\n    outputs.y[i, j, c] = x[i, j, c] - x[i, j, c - 1]")
    runner = runner_for(node, values := {"x": random(3, 20, 50)}, device="cpu")
    np.testing.assert_equal(runner.run(), runner_for(node, values, optimize=False).run())
    assert "along a row of its own" in " ".join(translation_of(runner).remarks)


def test_interchanged_axes_report_the_first_fault_in_the_order_that_was_written():
    node = node_of("j, i", "outputs.y[i, j, 0] = x[i, j, wp.where(i + j > 40, i + 100, 0)]")
    assert "index 141 " in outcome(runner_for(node, {"x": random(70, 70, 2)}, threads=2))


def test_the_gradient_of_interchanged_axes():
    node = node_of("c, j, i", "outputs.y[i, j, c] = x[i, j, c] * x[i, j, c]")
    runner, seed = runner_for(node, {"x": (x := random(17, 40, 33))}, threads=2), random(33, 40, 17).T
    np.testing.assert_allclose(runner.vjp({"k.y": seed}, ["k.x"])["k.x"], 2 * x * seed, rtol=1e-6)


@pytest.mark.parametrize(
    "index",
    ["i * w + j", "j * w + i", "(39 - i) * w + j + start", "(i * w + j) * 2 + start", "i * (w - 9) - j + start"],
)
def test_threads_share_the_cores_if_their_flat_indices_keep_apart(index):
    body = f"i, j = wp.tid()\nw = inputs.w\nstart = inputs.start\nat = {index}\n"
    body += "outputs.y[at] = 0.5 * outputs.y[at] + float(100 * i + j)" + "\noutputs.y[at + 1] += 1.0" * ("* 2" in index)
    ports = {"inputs": {"w": "int", "start": "int"}, "outputs": {"y": {"type": "float[]", "shape": [4800]}}}
    runners = [runner_for(kernel(body, dim=[40, 40], **ports), optimize=way, threads=3) for way in (True, False)]
    for width, start in itertools.product([40, 39, 49, 48, 60, 1, 0, -40, 2**31 - 1], [0, 50, -50, -4800]):
        for runner in runners:
            runner.set("k.w", width)
            runner.set("k.start", start)
        np.testing.assert_equal(*map(outcome, runners))
    assert not translation_of(runners[0]).schedule.obstacle


@pytest.mark.parametrize(
    ("indices", "shape", "body"),
    [
        ("c, j, i", (40, 5, 3), "outputs.y[i, j, c] = x[i, j, c]"),
        ("i, j, c", (40, 4, 16), "outputs.y[i, j, c] = x[i, j, c]"),
        ("i, j, c", (1, 40, 16), "outputs.y[i, j, c] = outputs.y[i, j - 1, c] + x[i, j, c]"),
    ],
)
def test_a_launch_stays_as_written_if_another_layout_would_lose_its_vectors(indices, shape, body):
    runner = runner_for(node := node_of(indices, body), values := {"x": random(*shape)}, device="cpu")
    np.testing.assert_equal(runner.run(), runner_for(node, values, optimize=False).run())
    assert translation_of(runner).remarks[0].startswith("Neighbouring threads run together")
    assert "short" not in " ".join(translation_of(runner).remarks)


def test_a_channel_that_is_cast_out_of_range_gives_what_it_does_at_run_time():
    body = "outputs.y[i, j, c] = x[i, j, c] + float(int(1.0 / float(c)) + (int(1e10 * float(c)) & 7))"
    node, values = node_of("i, j, c", body), {"x": random(2, 70, 3)}
    np.testing.assert_equal(runner_for(node, values).run(), runner_for(node, values, optimize=False).run())


def test_other_sizes_than_it_was_compiled_for_give_the_right_result(monkeypatch):
    node = node_of(*STYLES["a thread for each number"])
    monkeypatch.setattr(builds, "_channels", lambda *_: ((0, 2), (1, 0), (2, 3), ("inputs.x", 3), ("outputs.y", 3)))
    for values in ({"x": random(2, 70, count)} for count in (2, 3, 4)):
        np.testing.assert_equal(runner_for(node, values).run(), runner_for(node, values, optimize=False).run())


def test_small_arrays_and_drafts_share_one_compile():
    runner = runner_for(node_of(*STYLES["a thread for each number"]), device="cpu")
    for shape in (2, 9, 2), (2, 9, 3), (2, 70, 17), (900, 5, 3), (2, 70, 3), (5, 90, 3):
        runner.set("k.x", random(*shape))
        runner.run()
    drafts = {key.as_draft for key, *_ in runner._evaluator.kernels.builds._known}
    assert runner.stats.compiles == 2 and len(drafts) == 1


def generated(rng, count, element, name):
    """The thread's indices, and statements on an output of that name."""
    is_each, result = rng.random() < 0.5, f"outputs.{name}"

    def channel(own):
        return rng.choice([*own * 4, *(f"({c} + 1) % n" for c in own), str(rng.randrange(count)), "-1", "n - 1"])

    def read(own):
        column = rng.choice(["j", "j", "j", "j - 1", "wp.min(j + 2, w - 1)", "(j + 1) % w", "(5 * j) % w"])
        rare = rng.choices(["", "j % n", "n * (j // 50)", "int(x[i, j, 0] == x[i, j, 0]) - 1"], [30, 1, 1, 1])[0]
        return f"x[{rng.choice(['i', 'i', 'i - 1'])}, {column}, {rare or channel(own)}]"

    def block(own, depth):
        for _ in range(rng.randint(1, 3)):
            kind = rng.choice(["store"] * 3 + ["if", "if", "for"] * (depth < 2))
            if kind == "store":
                place = f"{result}[i, j, {'c' if is_each and rng.random() < 0.8 else channel(own)}]"
                other = rng.choice([read(own), place, f"{result}[i, j, {channel(own)}]"])
                yield f"{place} {rng.choice(['=', '=', '+=', '-='])} {read(own)} - {other} * 0.5"
            elif kind == "for":
                yield f"for k{depth} in range({rng.choice(['n', str(count), 'j % n'])}):"
                yield from (f"    {line}" for line in block([*own, f"k{depth}"], depth + 1))
            else:
                number = read(own) + "[1]" * (element == "vec2")
                yield f"if {rng.choice([f'{number} > 0.5', 'j > 1', 'i > 0', *(f'{c} == 1' for c in own)])}:"
                yield from (f"    {line}" for line in block(own, depth + 1))
                ending = rng.choice(["", "", "else", "return"])
                yield from ["    return"] * (ending == "return")
                yield from ["else:", *(f"    {line}" for line in block(own, depth + 1))] * (ending == "else")

    indices = ["i", "j", *["c"] * is_each]
    return ", ".join(rng.choice([indices, rng.sample(indices, len(indices))])), "\n".join(block(["c"] * is_each, 0))


@pytest.mark.parametrize("seed", seeds(5))
def test_generated_kernels_alone_repeated_and_fused(seed, monkeypatch):
    count, element = (rng := choosing.Random(seed)).choice([1, 2, 3, 3, 4, 4, 7]), rng.choice(["float"] * 3 + ["vec2"])
    monkeypatch.setenv("KERNELGRAPH_VECTOR_WIDTH", rng.choice(["4", "8", "16"]))
    name = rng.choice("xy")  # an output that is named as the input starts as its copy
    first = node_of(
        *generated(rng, count, element, name), element, name, iterations=rng.choice([1, 3]) if name == "x" else 1
    )
    second = node_of("i, j, c", "outputs.y[i, j, c] = x[i, j, c] * float(c + 1)", element, links={"x": f"k.{name}"})
    graph = graph_of(k=first, second=second, y=output(rng.choice(["second.y", f"k.{name}"])))
    print(first["code"])
    runners = kg.Runner(graph, "cpu", optimize=False), kg.Runner(graph, "cpu", threads=2)
    for shape in (17, 49), (18, 100), (70, 2):
        for runner in runners:
            runner.set("k.x", random(*shape, count, *[2] * (element == "vec2")))
        np.testing.assert_equal(*map(outcome, runners))


@pytest.mark.parametrize("seed", seeds(2))
def test_generated_kernels_have_the_gradients_that_they_have_with_no_channels(seed, monkeypatch):
    count, found = (rng := choosing.Random(-1 - seed)).choice([1, 3, 4]), []
    node, x = node_of(*generated(rng, count, "float", "y")), random(17, 49, count)
    print(node["code"])
    for fewest in 64, 2**30:
        monkeypatch.setattr(builds, "_LARGE", fewest)
        try:
            found.append(runner_for(node, {"x": x}, threads=2).vjp({"k.y": x[::-1]}, ["k.x"])["k.x"])
        except kg.Error as error:
            found.append(len(str(error)))
    np.testing.assert_allclose(*found, atol=1e-5)
