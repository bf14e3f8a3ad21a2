"""Packages against their graphs, bit for bit, and all that they refuse.

For a long run on other generated graphs: KERNELGRAPH_TEST_SEEDS=100:200 pytest tests/runtime/test_packages.py
"""

import json
import os
import tracemalloc

import numpy as np
import pytest
import warp as wp
from hypothesis import given, settings
from hypothesis import strategies as st

import kernelgraph as kg
from generators import graphs
from kernelgraph.export.package import code
from kernelgraph.model.storage.package_file import PackageFile
from packages import FIXTURE, altered, build, members_of
from support import DOUBLE, drift, drifted, graph_of, kernel, output, random, typed

LONG_RUN = os.environ.get("KERNELGRAPH_TEST_SEEDS")
TWICE = {"x": typed("float[]"), "k": kernel(DOUBLE, links={"x": "x.value"})}


def seeds(count):
    return pytest.mark.parametrize("seed", range(*map(int, LONG_RUN.split(":"))) if LONG_RUN else range(count))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "p.kgpack"


def bits(data):
    if isinstance(data, dict):
        return {name: bits(item) for name, item in data.items()}
    return data.dtype, data.shape, data.tobytes()


def outcome(action):
    try:
        return bits(action())
    except kg.Error as error:
        return error.node, error.line, error.message.partition(" (on repeat")[0].partition(" failed")[0]


def both(path, graph, samples, **options):
    runner = kg.Runner(graph, device="cpu", threads=1, **options)
    for name, value in samples.items():
        runner.set(name, value)
    return kg.load_package(build(path, graph, samples, **options), threads=3), runner


def agree(pair, changes=None, frames=3):
    for runner in pair:
        for name, value in (changes or {}).items():
            runner.set(name, value)
    results = [[outcome(runner.step) for _ in range(frames)] for runner in pair]
    assert results[0] == results[1]
    return results[0][-1]


def refusal(action, *arguments):
    with pytest.raises(kg.Error) as caught:
        action(*arguments)
    return str(caught.value)


def generated_inputs(rng, shape):
    return {
        "x": np.float32(rng.uniform(-2, 2, shape)),
        "n": np.int32(rng.integers(64, size=shape)),
        "v": np.float32(rng.uniform(-1, 1, (*shape, 3))),
        "geo": {"a": np.float32(rng.random(shape)), "untouched": np.int32(rng.integers(9, size=3))},
        "other": np.float32(rng.random(shape)),
        "weights": np.float32(rng.random(5)),
        "gain": rng.random(),
    }


@seeds(5)
@pytest.mark.sampled(every=3)
def test_generated_graphs(path, seed):
    (graph, rank), rng = graphs.many_nodes(seed), np.random.default_rng(seed)
    shape = [(30_011,), (131, 157), (31, 23, 37)][rank - 1] if seed % 2 else (5, 4, 3)[:rank]
    samples = generated_inputs(rng, shape) | {"count": 3 - seed % 4, "reach": 0}
    try:
        pair = both(path, graph, samples, checked=seed % 3 > 0)
    except kg.Error as error:
        assert LONG_RUN and "a size, a count or a static input depends on" in str(error)
        return
    assert isinstance(agree(pair, frames=2), dict)
    agree(pair, generated_inputs(rng, shape))
    assert bits(pair[0].run(2)) == bits(pair[1].run(2))


@seeds(3)
@pytest.mark.sampled(every=3)
def test_a_fault_is_named_as_the_graph_names_it(path, seed):
    (graph, rank), rng = graphs.faulty(seed), np.random.default_rng(seed)
    pair = both(path, graph, generated_inputs(rng, (40, 30, 20)[:rank]) | {"count": 1, "reach": 0})
    assert isinstance(agree(pair, frames=1), dict)
    outcomes = [agree(pair, {"reach": reach}, frames=2) for reach in (1, 3)]
    assert LONG_RUN or any(isinstance(fault, tuple) and all(fault) for fault in outcomes)
    assert isinstance(agree(pair, {"reach": 0}), dict)


def test_a_simulation_keeps_its_state_and_its_memory(path):
    package = kg.load_package(build(path, drift(), {"start": np.zeros(100_000)}))
    assert package.run(3)["result"][-1] == drifted([1, 1, 1])
    package.set("gain", 5)
    kept = package.step()["result"]
    tracemalloc.start()
    for _ in range(20):
        view = package.step(copy=False)["result"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < view.nbytes / 4 and not view.flags.writeable
    assert (kept[0], view[0]) == (drifted([1, 1, 1, 5]), drifted([1, 1, 1] + [5] * 21))
    assert package.run(1)["result"][0] == drifted([5])


def test_values_that_change_places_between_repeats_and_frames(path):
    inner = {name: typed("float[]") for name in "abc"} | {
        "turns": typed("int"),
        "k": kernel(DOUBLE, links={"x": "a.value"}),
    }
    inner |= {
        f"new_{to}": output(link) | {"name": to} for to, link in {"a": "b.value", "b": "k.y", "c": "b.value"}.items()
    }
    graph = graph_of(
        x=typed("float[]"),
        y=typed("float[]"),
        turns=typed("int", 5000),
        p={"type": "feedback", "links": {"initial": "x.value", "next": "q.value"}},
        q={"type": "feedback", "links": {"initial": "y.value", "next": "p.value"}},
        late={"type": "feedback", "values": {"initial": []}, "links": {"next": "x.value"}},
        g={
            "type": "group",
            "nodes": inner,
            "repeat": "turns",
            "links": {"a": "p.value", "b": "q.value", "c": "x.value", "turns": "turns.value"},
        },
        **{f"out_{k}": output(link) for k, link in enumerate(["g.a", "g.b", "g.c", "p.value", "late.value"])},
    )
    package, _ = pair = both(path, graph, {"x": [1, 2], "y": [3, 5], "turns": 7})
    agree(pair)
    agree(pair, {"x": [7, 11]})
    expected = {"out_0": [56, 88], "out_1": [48, 80], "out_2": [56, 88], "out_3": [3, 5], "out_4": [7, 11]}
    np.testing.assert_equal(package.run(2), expected)

    build(path, graph, {"x": [1, 2], "y": [3, 5]})
    assert len(members_of(path)["manifest.json"]) < 10_000  # a loop is not written out 5,000 times


def test_a_loop_with_feedback_a_static_counter_and_another_loop(path):
    step = "i = wp.tid()\noutputs.x[i] = 0.5 * inputs.x[i] + inputs.old[i] + inputs.time * float(inputs.turn)"
    ports = {"x": "float[]", "old": "float[]", "time": "float", "turn": {"type": "int", "static": True}}
    links = {"x": "x.value", "old": "state.value", "time": "clock.time"}
    nodes = {
        "x": typed("float[]"),
        "clock": {"type": "loop"},
        "state": {"type": "feedback", "links": {"initial": "x.value", "next": "k.x"}},
        "k": kernel(step, inputs=ports, outputs={"x": "float[]"}, iterations=2, iteration_input="turn", links=links),
        "new": output("k.x") | {"name": "x"},
    }
    for repeat in (3, 2):
        group = {"type": "group", "nodes": nodes, "repeat": repeat, "links": {"x": "x.value"}}
        nodes = {"x": typed("float[]"), "g": group, "new": output("g.x") | {"name": "x"}}
    for sample in (random(5), random(0)):
        assert agree(both(path, graph_of({"fps": 2}, **nodes), {"x": sample}))["x"][1] == sample.shape


def test_until_and_shapes_that_shrink(path):
    halve = kernel(
        "i = wp.tid()\noutputs.x[i] = inputs.x[2 * i] + inputs.x[2 * i + 1]",
        outputs={"x": {"type": "float[]", "shape": "kernel"}},
        dim=["x.shape[0] // 2"],
        iterations=3,
        links={"x": "g.x"},
    )
    inner = {
        "x": typed("float[]"),
        "k": kernel(
            f"{DOUBLE}\nif i == 0:\n    outputs.done[0] = inputs.x[0] > 100.0",
            outputs={"y": "float[]", "done": {"type": "bool[]", "shape": [1]}},
            links={"x": "x.value"},
        ),
        "new": output("k.y") | {"name": "x"},
        "done": output("k.done"),
    }
    group = {"type": "group", "nodes": inner, "until": "done", "links": {"x": "x.value"}}
    graph = graph_of(x=typed("float[]"), g=group, halve=halve, y=output("halve.x"))
    package = kg.load_package(build(path, graph, {"x": np.ones(16)}))
    assert package.run()["y"].tolist() == [8 * 256] * 2
    package.set("x", np.full(16, 60))
    assert package.run()["y"].tolist() == [8 * 240] * 2
    package.set("x", np.zeros(16))
    assert "node 'g': 'done' is still false after 10,000 repeats" in refusal(package.run)


def test_bundles_meshes_tiles_and_host_nodes(path, tmp_path):
    np.save(tmp_path / "offsets.npy", random(8))
    distance = """
    i = wp.tid()
    hit = wp.mesh_query_point_no_sign(inputs.mesh, wp.vec3(inputs.x[i]), 100.0)
    outputs.y[i] = wp.length(wp.mesh_eval_position(inputs.mesh, hit.face, hit.u, hit.v)) + float(hit.face)
    """
    tiles = "i = wp.tid()\nwp.tile_store(outputs.y, 3.0 * wp.tile_load(inputs.x, 4, offset=4 * i), offset=4 * i)"
    graph = graph_of(
        geo=typed("bundle"),
        tint=typed("color3", [1, 0, 0]),
        read={"type": "file.read_array", "values": {"path": str(tmp_path / "offsets.npy")}},
        near=kernel(distance, inputs={"x": "float[]", "mesh": "mesh"}, links={"x": "read.array", "mesh": "geo.value"}),
        tiled=kernel(
            tiles, outputs={"y": {"type": "float[]", "shape": "x"}}, dim=[2], block_dim=4, links={"x": "near.y"}
        ),
        square={"type": "array.reshape", "values": {"shape": [2, 4]}, "links": {"x": "tiled.y"}},
        total={"type": "array.sum", "links": {"x": "square.result"}},
        painted={
            "type": "geometry.set_attribute",
            "values": {"name": "colors"},
            "links": {"geometry": "geo.value", "values": "tint.value"},
        },
        **{
            name: output(link)
            for name, link in {"a": "square.result", "b": "total.result", "c": "painted.geometry"}.items()
        },
    )
    mesh = {"points": random(4, 3), "triangles": np.int32([[0, 1, 2], [1, 2, 3]])}
    package, runner = pair = both(path, graph, {"geo": mesh})
    first = agree(pair, frames=1)
    changes = {"geo": {"points": random(4, 3) - 1, "triangles": [[0, 3, 2], [0, 1, 3]]}, "tint": [0, 0.5, 1]}
    for name, value in changes.items():
        package.set(name, value)
    runner.set("geo", changes["geo"] | {"triangles": np.int32(changes["geo"]["triangles"])})
    runner.set("tint", changes["tint"])
    expected = bits(runner.run())
    (tmp_path / "offsets.npy").unlink()
    assert bits(package.run()) == expected != first
    assert "built for points, triangles, and was given points" in refusal(package.set, "geo", {"points": random(4, 3)})
    package.set("geo", mesh | {"triangles": [[0, 1, 2], [1, 2, 9]]})
    assert "node 'near': a triangle uses point 9" in refusal(package.run)


def test_inputs_are_validated_first(path):
    body = "i = wp.tid()\nassert inputs.gain != 7.0\noutputs.y[i] = inputs.gain * inputs.x[0]  # a secret"
    ports = {"x": "float[]", "size": "int", "gain": {"type": "float", "max": 10}}
    graph = graph_of(
        x=typed("float[]") | {"min": 0},
        size=typed("int", 1),
        gain=typed("int", 2),
        twice={"type": "math.multiply", "links": {"a": "size.value"}, "values": {"b": 2}},
        k=kernel(
            body, inputs=ports, dim=["size"], links={"x": "x.value", "size": "twice.result", "gain": "gain.value"}
        ),
        plus={"type": "math.add", "links": {"a": "k.y"}},
        y=output("plus.result"),
    )
    package = kg.load_package(build(path, graph, {"x": [1, 2], "plus.b": 0.5}))
    for name, value, reason in [
        ("x", [1, 2, 3], "input 'x': the package was built for shape (2,), not (3,)"),
        ("x", [[1, 2]], "expected float[]"),
        ("x", [-1, 2], "below the minimum"),
        ("gain", 2.5, "expected int"),
        ("plus.b", "text", "input 'plus.b'"),
        ("size", 2, "input 'size': it is fixed at 1, because it decides a size in node 'k'"),
        ("gian", 2, "did you mean 'gain'?"),
        ("twice.b", 2, "give it to kernelgraph build with --set"),
    ]:
        assert reason in refusal(package.set, name, value)
    assert package.run()["y"].tolist() == [2.5, 2.5]
    for name, value in {"size": 1, "plus.b": 1, "x": wp.array([3.0, 0.0], dtype=float, device="cpu")}.items():
        package.set(name, value)
    assert package.run()["y"].tolist() == [7, 7]
    package.set("gain", 11)
    assert refusal(package.run) == "p.kgpack: node 'k': input 'gain', from gain.value: 11.0 is above the maximum, 10"
    package.set("gain", 7)
    assert refusal(package.run) == "p.kgpack: node 'k', line 4: assertion failed"
    assert not any(word in data for data in members_of(path).values() for word in (b"secret", b"gain !=", b"wp.tid"))


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ({"n": {"type": "array.argmax", "links": {"x": "k.y"}}}, "it runs on the host, and depends on input 'x'"),
        ({"n": {"type": "file.write_array", "links": {"array": "k.y"}, "values": {"path": "y.npy"}}}, "it writes"),
        ({"n": {"type": "file.read_array", "values": {"path": "{frame}.npy"}}}, "it reads another file on each frame"),
        (
            {"t": {"type": "time"}, "n": kernel("pass", inputs={"n": "int"}, dim=["n"], links={"n": "t.frame"})},
            "a size, a count or a static input depends on time",
        ),
        (
            {
                "n": {"type": "feedback", "links": {"initial": "x.value", "next": "grow.y"}},
                "grow": kernel("pass", dim=["x.shape[0] + 1"], links={"x": "n.value"}),
                "y": output("grow.y"),
            },
            "the shape of its state keeps changing",
        ),
    ],
)
def test_a_node_that_cannot_be_packaged_is_named(path, nodes, reason):
    message = refusal(build, path, graph_of(**TWICE, **nodes), {"x": [1, 2]})
    assert message.startswith(f"node 'n': cannot be packaged: {reason}") and not path.exists()


@pytest.mark.parametrize("version", [1, 2])
def test_every_format_is_still_read(version):
    """Where its machine code cannot run, it must be refused for the right reason."""
    fixture = FIXTURE.with_name(f"format{version}.kgpack")
    assert json.loads(members_of(fixture)["manifest.json"])["format"] == version
    built, here = PackageFile(fixture).manifest["target"], code.target("")
    if built != here:
        reason = "built with Warp 1.20.1" if built["warp"] != here["warp"] else "built for Linux x86_64"
        assert reason in refusal(kg.load_package, fixture)
        return
    package, weights = kg.load_package(fixture), np.array([1, 2, 2])
    package.set("points", [[0, 0, 0], [3, 0, 0], [3, 0.5, 0]])
    for frame, turn in np.ndindex(3, 3):
        weights = 2 * weights + frame / 4 + turn
    np.testing.assert_equal(package.run(), {"weights": weights, "total": [weights.sum()]})
    package.set("reach", 1)
    assert refusal(package.run).endswith("node 'grow', line 4: index 3 is outside inputs.x, of shape (3,)")


@pytest.fixture
def no_code_is_loaded(monkeypatch):
    monkeypatch.setattr(code, "load", lambda *arguments: pytest.fail("code was loaded"))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"warp": "1.2.3"}, "built with Warp 1.2.3"),
        ({"platform": "Darwin arm64"}, "built for Darwin arm64"),
        ({"device": "cuda"}, "built for device cuda"),
        ({"flags": "-march=native", "key": "another"}, "another kind of CPU; build it again here, or with --portable"),
    ],
)
def test_a_package_for_another_machine_is_refused(path, no_code_is_loaded, change, reason):
    altered(FIXTURE, path, lambda manifest: manifest.update(target=code.target("") | change))
    assert reason in refusal(kg.load_package, path)


def test_unknown_contents_are_refused(path, no_code_is_loaded):
    assert "in format 3, and this" in refusal(kg.load_package, altered(FIXTURE, path, lambda m: m.update(format=3)))
    assert "cannot use the package" in refusal(kg.load_package, altered(FIXTURE, path, lambda m: m.pop("target")))
    assert "no function 'other'" in refusal(kg.load_package, FIXTURE, "other")
    assert "cannot read the file" in refusal(kg.load_package, path.parent)


def test_any_damage_is_refused(path, no_code_is_loaded):
    whole = FIXTURE.read_bytes()
    places = st.integers(0, len(whole)) | st.integers(0, 100) | st.integers(len(whole) - 1000, len(whole))

    @settings(max_examples=300)
    @given(places, st.sampled_from([0, 1, 2, 512, len(whole)]), st.binary(max_size=2) | st.just(bytes(512)))
    def check(place, removed, inserted):
        if (damaged := whole[:place] + inserted + whole[place + removed :]) != whole:
            path.write_bytes(damaged)
            assert "damaged" in refusal(kg.load_package, path)

    check()
