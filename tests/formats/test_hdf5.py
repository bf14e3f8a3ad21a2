"""Read HDF5 and Write HDF5, against h5py."""

import subprocess
import sys

import h5py
import numpy as np
import pytest

from kernelgraph.formats import hdf5
from kernelgraph.model.errors import InputError
from kernelgraph.model.types import parse_type
from shell import posix_only
from support import failure, random, run

READER, WRITER = {"type": "file.read_hdf5"}, {"type": "file.write_hdf5"}
U = np.arange(24.0).reshape(2, 3, 4)


@pytest.fixture
def path(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("run 1/u", data=U.astype(">f8"), compression="gzip", shuffle=True, fletcher32=True)
        file["run 1/deep/z"] = np.array([1 + 2j], np.complex64)
        file["run 1/deep/up"] = file["run 1"]
        file["run 1/title"] = "words"
        file["run 1"].attrs["dt"] = 0.5
        file["latest"] = h5py.SoftLink("run 1")
        file["loop"] = h5py.SoftLink("/loop")
        file["table"] = np.array([(1, [2, 3], b"a")], [("id", "u2"), ("p", "f4", 2), ("label", "S1")])
        file["flags"], file["nothing"] = [True, False], h5py.Empty("f4")
    return tmp_path / "a.h5"


def read(path, dataset="", **values):
    return run(READER, {"path": path, "dataset": dataset, **values})["value"]


def test_it_reads_by_name(path, caplog):
    for name in ("run 1/u", " /latest//u/ "):
        np.testing.assert_array_equal(read(path, name), U, strict=True)
    np.testing.assert_array_equal(read(path, "run 1/u", index=1), U[1])
    np.testing.assert_equal(read(path, "latest"), {"u": U, "deep_z": [[1, 2]]})
    np.testing.assert_equal(read(path, "table"), {"id": [1], "p": [[2, 3]]})
    np.testing.assert_array_equal(read(path, "flags"), np.array([True, False]), strict=True)
    assert read(path, "run 1/dt") == 0.5 and read(path, "nothing").size == 0
    assert "'title'" in caplog.text and "'label'" in caplog.text


def test_packed_values_and_rows_of_vectors(path):
    with h5py.File(path, "a") as file:
        file["heat"] = np.array([-999, 0, 150], np.int16)
        file["heat"].attrs.update(scale_factor=[0.5], add_offset=[200.0], _FillValue=np.int16(-999))
        file.create_dataset("rows", (2,), ("f4", 3))[...] = U[:, :, 0]
    np.testing.assert_array_equal(read(path, "heat"), [np.nan, 200, 275])
    np.testing.assert_array_equal(read(path, "rows"), U[:, :, 0])


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"dataset": "tabel"}, "did you mean 'table'"),
        ({"dataset": "run 1/title"}, "does not hold numbers"),
        ({"dataset": "run 1/dt/x"}, "through an attribute"),
        ({"dataset": "loop"}, "leads back to itself"),
        ({"dataset": "run 1/u", "index": 2}, "no index 2"),
    ],
)
def test_a_wrong_name_is_explained(path, values, words):
    assert words in (message := failure(READER, {"path": path, **values}).message) and "a.h5" in message


def test_it_never_opens_another_file(path, tmp_path):
    (raw := tmp_path / "raw").write_bytes(b"12345678")
    layout = h5py.VirtualLayout(U.shape, "f8")
    layout[...] = h5py.VirtualSource(path, "run 1/u", U.shape)
    with h5py.File(outer := tmp_path / "outer.h5", "w") as file:
        file["linked/away"] = h5py.ExternalLink(path, "run 1")
        file["soft/way"] = h5py.SoftLink("/linked/away/u")
        file.create_dataset("raw/bytes", (8,), "u1", external=[(raw, 0, 8)])
        file.create_virtual_dataset("virtual/u", layout)
        file.create_dataset("filtered/u", (8,), "u1", compression=32001, allow_unknown_filter=True)
    before = path.read_bytes()
    refusals = {"linked/away/u": "another", "soft/way": "another", "raw/bytes": "other files"}
    for name, words in (refusals | {"virtual/u": "other files", "filtered/u": "plug-in"}).items():
        for asked in (name, name.partition("/")[0]):
            assert words in failure(READER, {"path": outer, "dataset": asked}).message
    assert "another file" in failure(WRITER, {"data": U, "path": outer, "dataset": "linked/away/u"}).message
    assert path.read_bytes() == before


def test_a_damaged_or_huge_file_is_refused(path):
    with h5py.File(path, "a") as file:
        file.create_dataset("huge", (2**20, 2**20, 2**10), "f8", chunks=(1, 1, 8))
    assert "more than is free" in failure(READER, {"path": path, "dataset": "huge"}).message
    path.write_bytes(cut := path.read_bytes()[:3000])
    assert "damaged" in failure(READER, {"path": path}).message
    assert "damaged" in failure(WRITER, {"data": U, "path": path}).message
    assert path.read_bytes() == cut


def test_an_input_takes_a_lone_array_or_the_whole_file(tmp_path):
    run(WRITER, {"data": U, "path": (path := tmp_path / "new" / "a.h5")})
    np.testing.assert_array_equal(read(path), U)
    np.testing.assert_array_equal(hdf5.read_for(path, parse_type("float[,,]")), U)
    np.testing.assert_array_equal(hdf5.read_for(path, parse_type("volume"))["values"], U)
    run(WRITER, {"data": 2, "path": path, "dataset": "n"})
    np.testing.assert_equal(hdf5.read_for(path, parse_type("bundle")), {"data": U, "n": 2})
    with pytest.raises(InputError, match="holds 2 arrays"):
        hdf5.read_for(path, parse_type("float[]"))


def test_a_write_replaces_only_its_own_datasets(path):
    mesh = {"points": random(4, 3), "mass": np.array(2.5), "none": np.zeros((0, 3), np.int32)}
    for data in (mesh | {"stale": U}, mesh):
        run(WRITER, {"data": data, "path": path, "dataset": "run 1", "compress": True})
    with h5py.File(path) as file:
        assert set(file["run 1"]) == {"u", "deep", "title", *mesh} and file["run 1"].attrs["dt"] == 0.5
        for name, array in (mesh | {"u": U.astype(">f8")}).items():
            np.testing.assert_array_equal(file["run 1"][name][...], array, strict=True)


@pytest.mark.parametrize(
    ("dataset", "words"),
    [("run 1", "would be lost"), ("latest", "would be lost"), ("flags/x", "not a group"), ("u{frame}", "in the path")],
)
def test_a_refused_write_changes_nothing(path, dataset, words):
    before = path.read_bytes()
    assert words in failure(WRITER, {"data": U, "path": path, "dataset": dataset}).message
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


FULL_DISK = """
import pathlib, resource, sys, numpy
from kernelgraph.formats import hdf5
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
for compress in (False, True):
    try:
        hdf5.write(pathlib.Path(sys.argv[1]), numpy.random.default_rng(0).random(20_000), "run 1/u", compress)
    except hdf5.InputError as error:
        print(error)
"""


@posix_only
def test_a_full_disk_leaves_the_file_as_it_was(path):
    before = path.read_bytes()
    done = subprocess.run([sys.executable, "-B", "-c", FULL_DISK, path], capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout.count("cannot write the file")) == (0, "", 2)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_without_h5py_it_names_the_extra(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    for node, values in ((READER, {}), (WRITER, {"data": U})):
        assert "kernelgraph[hdf5]" in failure(node, {"path": path, **values}).message
