"""`kg.record`. The oracle is the script itself, which runs on past the frames that were recorded."""

import inspect
import math
import runpy
from typing import Any

import numpy as np
import pytest
import warp as wp
from warp import launch as imported_launch

import kernelgraph as kg
from kernelgraph.model.node import walk
from kernelgraph.runtime.devices import start_warp
from support import blocks

N = 12


@wp.kernel
def smooth(old: wp.array[float], out: wp.array[float], rate: float):
    i = wp.tid()
    out[i] = old[i] + rate * (old[(i + 1) % old.shape[0]] - old[i])


@wp.kernel
def add(x: wp.array[float], amount: float):
    x[wp.tid()] += amount


@wp.kernel
def smooth_inside(old: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    if 0 < i < old.shape[0] - 1:
        out[i] = 0.5 * (old[i - 1] + old[i + 1])


@wp.kernel
def total(x: wp.array[Any], result: wp.array[Any]):
    wp.atomic_add(result, 0, x[wp.tid()])


@wp.kernel
def move(points: wp.array[wp.vec3], velocity: wp.vec3, rate: float):
    i = wp.tid()
    points[i] = points[i] + rate * velocity * wp.sin(float(i))


@wp.kernel
def count_near(grid: wp.uint64, points: wp.array[wp.vec3], counts: wp.array[int]):
    i = wp.hash_grid_point_id(grid, wp.tid())
    count = wp.int32(0)
    for _ in wp.hash_grid_query(grid, points[i], 0.3):
        count += 1
    counts[i] = count


@wp.kernel
def probe(mesh: wp.uint64, volume: wp.uint64, bvh: wp.uint64, depth: wp.array[float]):
    i = wp.tid()
    start = wp.vec3(0.05 * float(i), 0.1, 5.0)
    depth[i] = wp.mesh_query_ray(mesh, start, wp.vec3(0.0, 0.0, -1.0), 100.0).t
    depth[i] += wp.volume_sample_f(volume, wp.vec3(start[0], 1.0, 1.0), wp.Volume.LINEAR)
    query, box = wp.bvh_query_ray(bvh, start, wp.vec3(0.0, 0.0, -1.0)), wp.int32(0)
    while wp.bvh_query_next(query, box):
        depth[i] += float(box + 1)


@wp.kernel
def number(indices: wp.array[int]):
    indices[wp.tid()] = 2 - wp.tid()


@wp.kernel
def look_up(texture: wp.Texture2D, mesh: wp.uint64, x: wp.array[float]):
    i = wp.tid()
    x[i] += wp.texture_sample(texture, wp.vec2(0.13 * float(i), 0.4), dtype=float) + wp.mesh_get_point(mesh, 0)[2]


@wp.kernel
def row_sums(rows: wp.array2d[float], sums: wp.array[float]):
    i = wp.tid()
    wp.tile_store(sums, wp.tile_sum(wp.tile_load(rows[i], shape=4)), offset=i)


@wp.struct
class Settings:
    gain: float
    shift: wp.vec2


@wp.struct
class Model:
    x: wp.array[float]
    time: float


@wp.kernel
def advance(model: Model, settings: Settings):
    i = wp.tid()
    model.x[i] = settings.gain * model.x[i] + settings.shift[1] + model.time


@pytest.fixture(autouse=True)
def on_the_cpu(kernel_cache):
    start_warp()
    with wp.ScopedDevice("cpu"):
        yield


def ramp(count=N):
    return wp.array(np.arange(count) ** 2 / count, dtype=float)


def recorded(script, frames=3, more=2):
    """The graph of a generator that yields each frame's results, after checking it on `more` frames."""
    with kg.record() as recording:
        steps = script()
        for _ in range(frames):
            recording.frame(**(results := next(steps)))
    for _ in range(more):
        results = next(steps)
    graph = kg.loads(recording.graph.dumps())
    outputs = kg.Runner(graph, "cpu").run(frames + more)
    assert list(outputs) == list(results) and graph.setting("frames") == frames
    for name, array in results.items():
        np.testing.assert_allclose(outputs[name], array.numpy(), rtol=1e-5, atol=1e-6)
    return graph


def of_type(graph, kind):
    return [node for _, node in walk(graph.nodes) if node["type"] == kind]


def refusal(script, frames=3):
    """The error, which must name the line that is marked."""
    with pytest.raises(kg.Error) as caught:
        recorded(script, frames, 0)
    lines, first = inspect.getsourcelines(script)
    assert caught.value.line == first + next(k for k, line in enumerate(lines) if line.endswith("# here\n"))
    assert "test_recording.py" in str(caught.value)
    return caught.value.message


@pytest.mark.parametrize("count", [4, 5])
def test_swapped_buffers_fold_into_iterations_and_feedback(count):
    def script():
        a, b = ramp(), wp.empty(N)
        while True:
            for _ in range(count):
                imported_launch(smooth, N, [a, b, 0.25])
                a, b = b, a
            yield {"u": a}

    graph = recorded(script)
    [kernel] = of_type(graph, "kernel")
    assert (kernel["iterations"], kernel["carry"], kernel["values"]) == (count, {"old": "out"}, {"rate": 0.25})
    assert kernel["inputs"]["rate"] == {"soft_min": 0.0, "soft_max": 0.5}
    assert sorted(node["type"] for node in graph.nodes.values()) == ["feedback", "input", "kernel", "output"]
    assert all("position" in node for node in graph.nodes.values())


def test_a_buffer_that_is_written_in_part_keeps_the_rest():
    def script():
        a, b = ramp(), wp.full(N, 7.0)
        while True:
            for _ in range(3):
                wp.launch(smooth_inside, N, inputs=[a], outputs=[b])
                a, b = b, a
            yield {"u": a}

    assert [kernel["iterations"] for kernel in of_type(recorded(script), "kernel")] == [3]


def test_substeps_captures_fills_and_copies_fold_into_groups():
    def script():
        x, p, q, result = ramp(), wp.empty(N), wp.empty(N), wp.zeros(1)
        wp.launch(add, N, [x, 3.0])
        with wp.ScopedCapture() as capture:
            for _ in range(4):
                wp.launch(smooth, N, [p, q, 0.25])
                p, q = q, p
        command, time = wp.launch(add, N, [x, 0.0], record_cmd=True), 0.5

        def substeps():
            nonlocal time
            for _ in range(3):
                command.set_param_by_name("amount", time := time + 0.01)
                command.launch()
                wp.copy(p, x)
                wp.capture_launch(capture.graph)
                wp.launch(smooth, N, [p, x, 0.25])

        while True:
            substeps()
            result.zero_()
            wp.launch(total, N, [x, result])
            yield {"x": x, "sum": result}

    graph = recorded(script)
    assert graph.nodes["substeps"]["repeat"] == 3 and len(of_type(graph, "kernel")) == 6
    assert graph.nodes["substeps"]["nodes"]["rate"]["values"] == {"value": 0.25}  # shared by two kernels
    assert len(of_type(graph, "time")) == len(of_type(graph, "loop")) == 1


def test_an_uneven_number_keeps_its_values_and_holds_the_last(caplog):
    def script():
        x = ramp()
        for frame in range(9):
            for k in range(2):
                wp.launch(add, N, [x, math.sin(2 * frame + k) if frame < 3 else math.sin(5)])
            yield {"x": x}

    recorded(script)
    [warning] = caplog.messages
    assert "'amount'" in warning and "6 recorded values" in warning


def test_a_number_that_repeats_on_every_frame_needs_no_warning(caplog):
    def script():
        x = ramp()
        for frame in range(9):
            for amount in (1.0, 5.0, 2.0):
                wp.launch(add, N, [x, amount])
            y = wp.full(N, 2.0 * frame)
            wp.launch(total, N, [y, x])
            yield {"x": x}

    recorded(script)
    assert not caplog.messages


def test_a_loop_over_several_arrays_is_written_out():
    def script():
        arrays = [ramp(), wp.ones(N), wp.zeros(N)]
        for frame in range(9):
            for array in arrays:
                wp.launch(add, N, [array, 1.0])
            if frame == 1:
                wp.launch(total, N, [arrays[0], wp.zeros(1)])  # which no result needs
            yield dict(zip("abc", arrays, strict=True))

    assert len(of_type(recorded(script), "kernel")) == 3


def test_slices_reshapes_partial_copies_and_tiles():
    def script():
        rows, sums, x = wp.zeros((3, 4)), wp.zeros(3), ramp()
        while True:
            wp.launch(add, N, [rows.flatten(), 1.0])
            wp.launch(add, 4, [rows[1], 1.0])
            wp.copy(rows, x, dest_offset=9, src_offset=4, count=2)
            wp.launch_tiled(row_sums, dim=[3], inputs=[rows, sums], block_dim=32)
            yield {"sums": sums, "rows": rows, "last": rows[2]}

    recorded(script)


def test_hash_grids_meshes_volumes_and_bvhs():
    volume = wp.Volume.load_from_numpy(np.random.default_rng(0).random((4, 4, 4), np.float32))

    def script():
        points = wp.array(np.random.default_rng(1).random((40, 3)) * 3, dtype=wp.vec3)
        corners = wp.array([[-9, -9, 0], [9, -9, 0], [0, 9, 0]], dtype=wp.vec3)
        mesh, grid = wp.Mesh(corners, wp.array([0, 1, 2], dtype=int)), wp.HashGrid(4, 4, 4)
        bvh = wp.Bvh(wp.array([[0.2, 0, 0]], dtype=wp.vec3), wp.array([[0.4, 1, 1]], dtype=wp.vec3))
        counts, depth = wp.empty(40, dtype=int), wp.zeros(N)
        for frame in range(9):
            wp.launch(move, 40, [points, (0.1 * frame, 0.2, 0.0), 0.5])
            grid.build(points, 0.3)
            wp.launch(count_near, 40, [grid.id, points, counts])
            wp.launch(move, 3, [mesh.points, (0.0, 0.0, 1.0), 0.5])
            mesh.refit()
            wp.launch(probe, N, [mesh.id, volume.id, bvh.id, depth])
            yield {"counts": counts, "depth": depth}

    assert len(of_type(recorded(script), "feedback")) == 3  # and none for the counts, which are overwritten


def test_textures_and_a_mesh_whose_indices_a_kernel_made():
    def script():
        texels = np.arange(12, dtype=np.uint8).reshape(3, 4) * 20
        texture = wp.Texture2D(texels, address_mode=wp.TextureAddressMode.WRAP)
        wp.launch(number, 3, [indices := wp.empty(3, dtype=int)])
        mesh, x = wp.Mesh(wp.array(np.eye(3), dtype=wp.vec3), indices), wp.zeros(N)
        while True:
            wp.launch(look_up, N, [texture, mesh.id, x])
            yield {"x": x}

    assert len(of_type(recorded(script), "spatial.texture")) == 1


def test_structs_and_numpy_arguments():
    def script():
        model, settings, plain = Model(), Settings(), np.ones(N, np.float32)
        model.x, settings.gain, settings.shift = ramp(), 0.5, wp.vec2(1.0, 2.0)
        for frame in range(9):
            model.time = frame / 8
            wp.launch(advance, N, [model, settings])
            wp.launch(add, N, [plain, 1.0])
            wp.launch(smooth_inside, N, [plain, y := wp.zeros(N)])
            yield {"x": model.x, "y": y}

    recorded(script)


def test_the_manual(tmp_path):
    (tmp_path / "manual.py").write_text(*blocks("docs/recording.md", "python"))
    later = runpy.run_path(tmp_path / "manual.py")["later"]
    np.testing.assert_allclose(later, 16 / 5, atol=1e-2)


def test_large_arrays_are_saved_beside_the_graph(tmp_path):
    with kg.record() as recording:
        x = ramp(1000)
        x.numpy()[0] = 5.0
        wp.launch(add, 1000, [x, 1.0])
    recording.save(tmp_path / "new/g.kgraph")
    assert len(list((tmp_path / "new").glob("g.*.npy"))) == 1 and (tmp_path / "new/g.kgraph").stat().st_size < 1000
    np.testing.assert_array_equal(kg.Runner(kg.load(tmp_path / "new/g.kgraph")).run()["x"], x.numpy())
    assert imported_launch is wp.launch and not hasattr(wp.array.numpy, "__wrapped__")


def test_numpy_may_prepare_the_first_frame():
    def script():
        wp.launch(add, N, [x := ramp(), 1.0])
        x.numpy()[3] = -1.0
        while True:
            wp.launch(add, N, [x, 1.0])
            yield {"x": x}

    assert len(of_type(recorded(script), "kernel")) == 1


@pytest.mark.parametrize("frames", [1, 3])
def test_a_change_by_numpy_is_refused(frames):
    def script():
        x = ramp()
        while True:
            wp.launch(add, N, [x, 1.0])
            x.numpy()[0] = 0.0  # here
            wp.launch(add, N, [x, 2.0])
            yield {"x": x}

    assert "array 'x' was changed" in refusal(script, frames)


@pytest.mark.parametrize("frames", [2, 3])
def test_an_array_that_numpy_computes_is_refused(frames):
    def script():
        x = wp.zeros(N)
        while True:
            wp.launch(add, N, [x, 1.0])  # here
            yield {"x": x}
            x = wp.array(x.numpy() * 2)

    assert "array 'x' gets other data" in refusal(script, frames)


def test_frames_that_differ_are_refused():
    def script():
        x = ramp()
        for frame in range(9):
            wp.launch(add, N, [x, 1.0])
            if frame == 2:
                wp.launch(total, 1, [x, x])  # here
            yield {"x": x}

    assert "frame 2 runs total" in refusal(script)


def test_a_graph_that_computes_something_else_is_refused():
    def script():
        wp.launch(smooth, N, [x := ramp(), x, 0.5])  # here
        yield {"x": x}

    assert "array 'x' differs" in refusal(script, 1)


def test_a_fault_that_warp_lets_pass_is_refused():
    def script():
        x = ramp()
        wp.launch(add, N, [x[:4], 1.0])  # here
        yield {"x": x}

    assert "index 4 is outside" in refusal(script, 1)


def test_what_cannot_be_recorded_is_named():
    def fem():
        import warp.fem

        warp.fem.Trimesh2D(wp.array([[0, 1, 2]], dtype=int), wp.zeros(3, dtype=wp.vec2))  # here
        yield {}

    def scan():
        wp.utils.array_scan(ramp(), ramp())  # here
        yield {}

    def gaps():
        wp.launch(add, 2, [ramp()[::2], 1.0])  # here
        yield {}

    assert "warp.fem" in refusal(fem) and "array_scan" in refusal(scan) and "argument 'x'" in refusal(gaps)
