"""Volumes in files. The slow tests need OpenVDB itself: apt-get install python3-openvdb."""

import subprocess

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.formats import nanovdb, volume_files, volumes
from kernelgraph.formats.grids import Grid
from support import graph_of, kernel, random, run

TURNED = np.array([[0, 0.5, 0], [-0.25, 0, 0], [0, 0.125, 2]])


def volume(*shape, background=0.0):
    parts = {"values": random(*shape) + 1, "origin": [1, -2, 3], "voxel_size": 0.25, "background": background}
    return {name: np.asarray(part, np.float32) for name, part in parts.items()}


def turned(*shape):
    return Grid(random(*shape) + 1, np.array([1.0, -2, 3]), TURNED, np.zeros(shape[3:], np.float32))


def assert_same(found, expected):
    for part, wanted in zip(nanovdb.to_grid(found), nanovdb.to_grid(expected), strict=True):
        np.testing.assert_array_equal(part, wanted)


@pytest.mark.parametrize("suffix", volumes.SUFFIXES)
def test_named_grids_come_back(suffix, tmp_path):
    grids = {"volume": volume(130, 9, 20), "volume2": volume(3, 1, 2, background=7), "volume3": volume(9, 17, 5, 3)}
    grids["volume"]["values"][8:24] = 0
    run({"type": "file.write_volume"}, grids | {"path": (path := tmp_path / f"a{suffix}")})
    for name, expected in zip(["", "temperature", "velocity"], grids.values(), strict=True):
        assert_same(volume_files.read(path, name), expected)
    with pytest.raises(kg.Error, match="no grid 'heat'; the file has 'density', 'temperature', 'velocity'"):
        volume_files.read(path, "heat")


@pytest.mark.parametrize("suffix", volumes.SUFFIXES)
def test_a_kernel_finds_each_voxel_of_a_turned_grid_in_its_place(suffix, tmp_path):
    grid = turned(9, 20, 11)
    volume_files.write(path := tmp_path / f"a{suffix}", {"a": nanovdb.of_grid(grid)})
    points = grid.origin + np.argwhere(grid.values) @ grid.axes
    body = "i = wp.tid()\np = wp.volume_world_to_index(inputs.v, inputs.p[i])\n"
    body += "outputs.y[i] = wp.volume_sample_f(inputs.v, p, wp.Volume.CLOSEST)"
    sample = kernel(body, inputs={"p": "vec3[]", "v": "volume"}, links={"v": "r.volume"})
    runner = kg.Runner(graph_of(r={"type": "file.read_volume", "values": {"path": str(path)}}, k=sample))
    runner.set("k.p", points)
    np.testing.assert_array_equal(runner.run()["k.y"], grid.values.ravel())


def test_damaged_and_huge_files_are_refused(tmp_path):
    volume_files.write(path := tmp_path / "a.vdb", {"a": volume(4100, 1, 1)})
    data = path.read_bytes()
    for length in (0, 5, 30, 100, 300, 9000, len(data) - 1):
        path.write_bytes(data[:length])
        with pytest.raises(kg.Error, match=r"a\.vdb"):
            volume_files.read(path)
    far = data.replace(np.array([4096, 0, 0], "<i4").tobytes(), np.full(3, 2**30, "<i4").tobytes())
    path.write_bytes(far)
    with pytest.raises(kg.Error, match=r"a grid of .* voxels needs .* GiB"):
        volume_files.read(path)


def openvdb(folder, script):
    prelude = "import numpy as np, pyopenvdb as vdb\n"
    subprocess.run(["/usr/bin/python3", "-c", prelude + script], cwd=folder, check=True)


@pytest.mark.slow
def test_openvdb_reads_what_is_written(tmp_path):
    grids = {"density": volume(130, 9, 20), "v": volume(9, 17, 5, 3), "turned": nanovdb.of_grid(turned(3, 4, 5))}
    volume_files.write(tmp_path / "a.vdb", grids | {"empty": volume(0, 0, 0)})
    script = """
for grid in vdb.readAll("a.vdb")[0]:
    shape = grid.evalActiveVoxelDim() + (3,) * (grid.valueTypeName == "vec3s")
    values = np.zeros(shape, np.float32)
    if values.size:
        grid.copyToArray(values)
    np.savez(grid.name, values=values, place=grid.transform.indexToWorld((1, 2, 3)), kind=grid.gridClass)
"""
    openvdb(tmp_path, script)
    for name, written in grids.items():
        grid, found = nanovdb.to_grid(written), np.load(tmp_path / f"{name}.npz")
        np.testing.assert_array_equal(found["values"], grid.values)
        np.testing.assert_allclose(found["place"], grid.origin + [1, 2, 3] @ grid.axes)
    assert np.load(tmp_path / "density.npz")["kind"] == "fog volume"
    assert not np.load(tmp_path / "empty.npz")["values"].size


@pytest.mark.slow
def test_what_openvdb_writes_is_read(tmp_path):
    script = """
ball = vdb.createLevelSetSphere(3.0, (0.5, 0, -1), 0.1)
half, shared, fog, wind = ball.deepCopy(), ball.copy(), vdb.FloatGrid(), vdb.Vec3SGrid()
half.saveFloatAsHalf = True
shared.transform = vdb.createLinearTransform([[0, 1, 0, 0], [-2, 0, 0, 0], [0, 0, 1, 0], [4, 5, 6, 1]])
fog.fill((-130, -3, 0), (5, 127, 130), 0.5)
fog.fill((-20, 0, 0), (-18, 3, 3), 2.0, False)
fog.fill((-17, 0, 0), (-17, 3, 3), 3.0, False)
wind.fill((-9, 0, 0), (20, 8, 3), (1, 2, 3))
grids = dict(ball=ball, half=half, shared=shared, fog=fog, wind=wind)
for name, grid in grids.items():
    grid.name = name
vdb.write("a.vdb", list(grids.values()))
for grid in vdb.readAll("a.vdb")[0]:
    low, _ = grid.evalActiveVoxelBoundingBox()
    values = np.zeros(grid.evalActiveVoxelDim() + (3,) * (grid.name == "wind"), np.float32)
    grid.copyToArray(values, low)
    np.savez(grid.name, values=values, place=grid.transform.indexToWorld(tuple(int(n) for n in np.add(low, (1, 2, 3)))))
"""
    openvdb(tmp_path, script)
    for name in ("ball", "half", "shared", "fog", "wind"):
        grid, expected = nanovdb.to_grid(volume_files.read(tmp_path / "a.vdb", name)), np.load(tmp_path / f"{name}.npz")
        np.testing.assert_array_equal(grid.values, expected["values"], name)
        np.testing.assert_allclose(grid.origin + [1, 2, 3] @ grid.axes, expected["place"], atol=1e-5)
