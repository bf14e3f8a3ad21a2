"""The frame plan: what is fused, which memory is used again, and what a change reruns."""

import tracemalloc

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from kernelgraph.runtime.regions import Region
from support import graph_of, kernel, output, random, typed

LARGE = 2**20 + 3  # floats: enough to be updated in place, and not to be kept
SCALE = "outputs.y[i] = inputs.x[i] * inputs.gain"
SHIFT = "outputs.y[i] = inputs.x[(i + 1) % inputs.x.shape[0]] * inputs.gain"


def node(body, source, gain=2.0, before="", **keys):
    inputs, links = {"x": "float[]", "gain": "float"}, {"x": source}
    if isinstance(gain, str):
        links["gain"], gain = gain, 0.0
    made = kernel(f"i = wp.tid()\n{body}", before, inputs=inputs, values={"gain": gain}, links=links)
    return made | keys


def chain(*bodies, gain=2.0, **others):
    nodes = {f"n{k}": node(body, f"n{k - 1}.y" if k else "x.value", gain) for k, body in enumerate(bodies)}
    return graph_of(x=typed("float[]"), clock={"type": "time"}, **nodes, out=output(f"n{len(bodies) - 1}.y"), **others)


def started(graph, x, **options):
    runner = kg.Runner(graph, **options)
    runner.set("x", x)
    return runner


def launches(runner, action):
    before = runner.stats.launches
    result = action()
    return runner.stats.launches - before, result


def test_kernels_and_library_nodes_fuse_across_a_fan_out_and_a_group(device):
    helper = "K = {}\n@wp.func\ndef f(x: float):\n    return x + K"
    inner = {"x": typed("float[]"), "k": node("outputs.y[i] = f(inputs.x[i])", "x.value", before=helper.format(2.0))}
    graph = graph_of(
        x=typed("float[]"),
        a=node("if i % 2 == 0:\n    return\noutputs.y[i] = f(inputs.x[i])", "x.value", before=helper.format(1.0)),
        b={"type": "group", "nodes": inner | {"y": output("k.y")}, "links": {"x": "a.y"}},
        c={"type": "math.multiply", "links": {"a": "a.y", "b": "b.y"}},
        out=output("c.result"),
        middle=output("a.y"),
    )
    runner = started(graph, x := random(1001), device=device)
    a = np.where(np.arange(1001) % 2, x + 1, 0)
    results = runner.run()
    np.testing.assert_array_equal(results["middle"], a)
    np.testing.assert_allclose(results["out"], a * (a + 2), rtol=1e-6)
    assert (runner.stats.launches, runner.stats.compiles, runner.stats.evaluated) == (1, 1, 3)


def test_a_neighbour_keeps_a_kernel_from_its_producer_but_not_from_its_consumer(device):
    runner = started(chain(SCALE, SHIFT, SCALE), x := random(50), device=device)
    np.testing.assert_array_equal(runner.run()["out"], np.roll(x, -1) * 8)
    assert runner.stats.launches == 2


def test_a_fault_in_fused_code_names_its_own_node_and_leaves_the_runner_usable(device):
    runner = started(chain(SCALE, "outputs.y[i] = float(7 // int(inputs.x[i]))", SCALE), [1.0, 0.0], device=device)
    with pytest.raises(kg.Error, match="integer division by zero") as caught:
        runner.run()
    assert (caught.value.node, caught.value.line) == ("n1", 4)
    runner.set("x", [1.0, 2.0])
    count, results = launches(runner, runner.run)
    assert (count, results["out"].tolist()) == (1, [6.0, 2.0])


def test_a_compile_error_in_a_fused_kernel_names_its_own_node():
    with pytest.raises(kg.Error) as caught:
        started(chain(SCALE, "outputs.y[i] = i", SCALE), [1.0]).run()
    assert (caught.value.node, caught.value.line) == ("n1", 4)


def test_a_slider_reruns_only_what_it_reaches_and_compiles_nothing(device):
    runner = started(chain(*[SHIFT] * 4), x := random(50), device=device)
    first = runner.run(copy=False)["out"]
    assert launches(runner, runner.run)[0] == 0
    runner.set("n2.gain", 3.0)
    count, results = launches(runner, runner.run)
    assert (count, runner.stats.compiles) == (2, 1)
    np.testing.assert_array_equal(results["out"], np.roll(x, -4) * 2 * 2 * 3 * 2)
    np.testing.assert_array_equal(first, np.roll(x, -4) * 16)
    runner.invalidate()
    assert launches(runner, runner.run)[0] == 4


def test_a_large_array_is_kept_once_a_slider_has_needed_it():
    runner = started(chain(*[SHIFT] * 4), x := random(LARGE), device="cpu")
    runner.run()
    counts = []
    for gain in (4.0, 8.0, 16.0):
        runner.set("n2.gain", gain)
        count, results = launches(runner, runner.run)
        np.testing.assert_array_equal(results["out"], np.roll(x, -4) * 8 * gain)
        counts.append(count)
    assert counts == [4, 2, 2]


def test_a_chain_of_stencils_needs_two_arrays():
    runner = started(chain(*[SHIFT] * 8), x := random(LARGE), device="cpu")
    np.testing.assert_array_equal(runner.run()["out"], np.roll(x, -8) * 256)
    assert runner.stats.allocations == 2


def test_an_array_that_nothing_else_needs_is_updated_in_place():
    reverse = "outputs.y[inputs.x.shape[0] - 1 - i] = inputs.x[i] + inputs.gain"
    runner = started(chain(reverse, SCALE, gain="clock.dt"), x := random(LARGE), device="cpu")
    dt = np.float32(1 / 60)
    np.testing.assert_array_equal(runner.run(copy=False)["out"], (x[::-1] + dt) * dt)
    assert (runner.stats.launches, runner.stats.allocations) == (2, 1)


def test_an_output_that_starts_as_a_copy_takes_its_input_if_nothing_else_needs_it():
    poke = node("outputs.y[3] = inputs.gain", "a.y", dim=[1], inputs={"y": "float[]", "gain": "float"})
    graph = graph_of(x=typed("float[]"), a=node(SCALE, "x.value"), b=poke | {"links": {"y": "a.y"}}, out=output("b.y"))
    runner = started(graph, x := random(LARGE), device="cpu")
    for gain in (2.0, 5.0, 7.0):
        runner.set("b.gain", gain)
        np.testing.assert_array_equal(runner.run(copy=False)["out"], np.where(np.arange(LARGE) == 3, gain, 2 * x))
        assert gain != 2 or runner.stats.allocations == 1


def simulation():
    return graph_of(
        x=typed("float[]"),
        start=node(SCALE, "x.value"),
        state={"type": "feedback", "links": {"initial": "start.y", "next": "b.y"}},
        a=node(SHIFT, "state.value", 0.5),
        b=node(SHIFT, "a.y"),
        out=output("b.y"),
    )


def test_a_steady_frame_allocates_nothing_and_leaves_the_start_alone():
    runner = started(simulation(), x := random(LARGE), device="cpu")
    runner.run(4, copy=False)
    before = runner.stats
    tracemalloc.start()
    for _ in range(6):
        last = runner.step(copy=False)["out"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(last, np.roll(x, -20) * 2)
    assert (runner.stats.allocations, runner.stats.launches) == (before.allocations, before.launches + 12)
    assert peak < x.nbytes // 20


def test_results_and_states_that_someone_holds_are_never_overwritten():
    evaluator = Evaluator(simulation(), Options("cpu"))
    evaluator.set("x", x := random(LARGE))
    held = []
    for _ in range(5):
        held.append(evaluator.outputs()["out"][10:20])
        evaluator.advance()
    for frame, part in enumerate(held, 1):
        np.testing.assert_array_equal(part, np.roll(x, -2 * frame)[10:20] * 2)


def test_memory_levels_off_when_the_size_keeps_changing():
    runner = kg.Runner(chain(SHIFT, SHIFT), device="cpu")
    buffers = runner._evaluator.kernels.launcher.buffers
    for size in range(LARGE, LARGE + 12):
        runner.set("x", np.ones(size, np.float32))
        assert runner.run(copy=False)["out"].shape == (size,)
    assert buffers._held < 5 * 4 * LARGE and runner.stats.compiles == 1


def test_a_size_that_a_kernel_computes_cuts_the_region(device):
    count = node(
        "if inputs.x[i] > 0.5:\n    outputs.n[0] += 1", "x.value", outputs={"n": {"type": "int[]", "shape": [1]}}
    )
    ramp = kernel("outputs.y[wp.tid()] = float(wp.tid())", inputs={"n": "int"}, dim=["n"], links={"n": "count.n"})
    graph = graph_of(x=typed("float[]"), count=count, ramp=ramp, last=node(SCALE, "ramp.y"), out=output("last.y"))
    runner = kg.Runner(graph, device=device)
    for x in (random(40), random(90), np.zeros(5, np.float32), random(90)):
        runner.set("x", x)
        assert runner.run()["out"].tolist() == list(range(0, 2 * (x > 0.5).sum(), 2))


def test_a_limit_holds_for_a_value_that_a_fused_kernel_computes():
    limited = node(SCALE, "x.value", "a.y", inputs={"x": "float[]", "gain": {"type": "float", "max": 3.0}})
    runner = kg.Runner(graph_of(x=typed("float[]"), a=node(SCALE, "x.value"), b=limited, out=output("b.y")))
    runner.set("x", [1.0])
    assert runner.run()["out"].tolist() == [2.0]
    runner.set("x", [2.0])
    with pytest.raises(kg.Error, match=r"node 'b'.*4\.0 is above the maximum"):
        runner.run()


@pytest.mark.parametrize("rebinds", [False, True])
def test_writes_in_a_hash_grids_order_are_split(rebinds):
    first = "i = wp.hash_grid_point_id(inputs.grid, i)" if rebinds else "i = wp.hash_grid_point_id(inputs.grid, tid)"
    body = f"""
        {"i" if rebinds else "tid"} = wp.tid()
        {first}
        for j in wp.hash_grid_query(inputs.grid, inputs.points[i], 0.1):
            if wp.length(inputs.points[j] - inputs.points[i]) < 0.1:
                outputs.n[i] += 1
    """
    node = kernel(body, inputs={"points": "vec3[]", "grid": "hashgrid"}, outputs={"n": "int[]"})
    runner, points = kg.Runner(graph_of(k=node), device="cpu", threads=3), random(700, 3)
    runner.set("k.points", points)
    runner.set("k.grid", {"points": points, "cell_size": 0.1})
    expected = (np.linalg.norm(points[:, None] - points, axis=2) < 0.1).sum(axis=1)
    np.testing.assert_array_equal(runner.run()["k.n"], expected)
    (build,) = runner._evaluator.kernels.builds._known.values()
    assert not (build.translation.facts[0].obstacle or build.translation.facts[0].reductions)


def test_a_reset_traces_nothing_again_though_the_first_frames_state_has_another_shape(monkeypatch):
    grow = kernel(
        "i = wp.tid()\noutputs.y[i] = inputs.x[i % inputs.x.shape[0]] + 1.0",
        inputs={"x": "float[]"},
        outputs={"y": {"type": "float[]", "shape": [6]}},
        dim=[6],
        links={"x": "state.value"},
    )
    state = {"type": "feedback", "links": {"initial": "x.value", "next": "grow.y"}}
    runner = started(graph_of(x=typed("float[]"), state=state, grow=grow, out=output("grow.y")), [1.0, 2.0])
    assert runner.run(4)["out"].tolist() == [5, 6] * 3
    monkeypatch.setattr(Region, "trace", lambda *_: pytest.fail("it was traced again"))
    assert runner.run(4)["out"].tolist() == [5, 6] * 3
