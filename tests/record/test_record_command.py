"""`kernelgraph record`, and how it finds a script's main loop."""

import runpy
import textwrap

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.frontends.record.script import record_script
from kernelgraph.runtime.devices import start_warp
from shell import Shell

KERNELS = """\
import sys
import numpy as np
import warp as wp

@wp.kernel
def kick(v: wp.array[float], x: wp.array[float], dt: float):
    v[wp.tid()] -= dt * x[wp.tid()]

@wp.kernel
def drift(x: wp.array[float], v: wp.array[float], dt: float):
    x[wp.tid()] += dt * v[wp.tid()]

@wp.kernel
def shade(x: wp.array[float], width: int, height: int, pixels: wp.array[float]):
    i = wp.tid()
    pixels[i] = x[i % width] * float(i // width) / float(height)

def step(x, v):
    for _ in range(4):
        wp.launch(kick, len(x), [v, x, 0.1])
        wp.launch(drift, len(x), [x, v, 0.1])

wp.set_device("cpu")
x, v = wp.array(np.linspace(0, 1, 300), dtype=float), wp.zeros(300)
"""
FIRST = KERNELS.count("\n") + 1


def written(folder, main):
    (script := folder / "sim.py").write_text(KERNELS + textwrap.dedent(main))
    return script


def oscillated(steps):
    x, v = np.linspace(0, 1, 300), 0
    for _ in range(steps):
        x = x + 0.1 * (v := v - 0.1 * x)
    return x


@pytest.fixture
def record(tmp_path, kernel_cache):
    start_warp()

    def record(main, frames=3):
        record_script(written(tmp_path, main), [], frames, path := tmp_path / "g.kgraph", tmp_path).save(path)
        return kg.load(path)

    return record


def test_the_command_stops_an_endless_script_and_writes_its_graph(tmp_path):
    main = """
    assert sys.argv[1:] == ["--size", "3"] and __name__ == "__main__"
    while True:
        step(x, v)
    """
    written(tmp_path, main)
    (shell := Shell(tmp_path))("record sim.py -o out/g.kgraph --frames 4 -- --size 3")
    graph = kg.load(tmp_path / "out/g.kgraph")
    assert graph.setting("frames") == 4 and graph.nodes["step"]["repeat"] == 4
    outputs = kg.Runner(graph).run(10)
    assert outputs.keys() == {"x", "v"}
    np.testing.assert_allclose(outputs["x"], oscillated(40), atol=1e-5)

    assert "would replace" in shell("record sim.py -o sim.py", status=2)
    assert "no such script" in shell("record none.py -o g.kgraph", status=2)
    assert f"sim.py: line {FIRST + 1}: the script failed" in shell("record sim.py -o g.kgraph", status=1)
    assert not (tmp_path / "g.kgraph").exists()


def test_a_loop_of_the_setup_is_not_taken_for_the_main_one(record):
    graph = record("""
    for _ in range(5):
        step(x, v)
    def main():
        for frame in range(10**9): step(x, v); print(x.numpy()[0])
    for _ in ():
        pass
    main()
    """)
    outputs = kg.Runner(graph).run(6)
    assert list(outputs) == ["x", "v"]  # what the script looks at comes first
    np.testing.assert_allclose(outputs["x"], oscillated(44), atol=1e-5)


def test_a_script_with_no_main_loop_is_one_frame_with_a_picture(record):
    graph = record("""
    def main():
        wp.launch(drift, 300, [x, wp.ones(300), 0.5])
        wp.launch(shade, 600, [x, 300, 2, wp.zeros(600)])
    main()
    options = dict(origin="lower")
    sys.exit(0)
    """)
    outputs = kg.Runner(graph).run()
    assert list(outputs) == ["picture", "pixels"] and graph.setting("frames") == 1
    np.testing.assert_allclose(outputs["picture"], np.outer([0.5, 0], np.linspace(0, 1, 300) + 0.5), atol=1e-6)


def test_the_arrays_of_a_struct_are_results(record):
    graph = record("""
    @wp.struct
    class State:
        position: wp.array[float]
        speed: wp.array[float]

    @wp.kernel
    def advance(old: State, state: State, dt: float):
        i = wp.tid()
        state.speed[i] = old.speed[i] - dt * old.position[i]
        state.position[i] = old.position[i] + dt * state.speed[i]

    a, b = State(), State()
    a.position, a.speed, b.position, b.speed = x, v, wp.empty(300), wp.empty(300)
    for frame in range(9):
        for _ in range(3):
            wp.launch(advance, 300, [a, b, 0.1])
            a, b = b, a
    """)
    np.testing.assert_allclose(kg.Runner(graph).run(7)["position"], oscillated(21), atol=1e-5)


@pytest.mark.parametrize(
    ("main", "line", "words"),
    [
        ("for i in range(9):\n  if i % 5 == 0:\n    wp.launch(kick, 9, [v, x, 1.0])\n  step(x, v)", 2, "same launches"),
        ("for i in range(9):\n  step(x, v)\n  x.numpy()[-1] = 0", 2, "array 'x' was changed"),
        ("try:\n  wp.utils.array_scan(x, v)\nexcept Exception:\n  step(x, v)", 1, "array_scan cannot be recorded"),
        ("wp.launch(kick, 9, [v, x, 1.0])\nimport no_such_module", 1, "no_such_module"),
        ("step(x, v", 0, "cannot be read"),
        ("sys.exit('no input')", 0, "no input"),
        ("", None, "launched no kernel"),
    ],
)
def test_a_refusal_names_the_line(record, main, line, words):
    with pytest.raises(kg.Error, match=words) as caught:
        record(main)
    assert (caught.value.file, caught.value.line) == ("sim.py", None if line is None else FIRST + line)


def test_a_kernel_in_another_module_is_held_by_the_graph(record, tmp_path, monkeypatch):
    (tmp_path / "my_kernels.py").write_text(KERNELS)
    graph = record("import my_kernels\nfor _ in range(9):\n    my_kernels.step(x, v)")
    assert not graph.local_modules().files
    assert runpy.run_path(tmp_path / "sim.py")["x"].numpy() == pytest.approx(kg.Runner(graph).run(9)["x"], abs=1e-5)
