"""Write VTK, read back by VTK."""

import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline
from vtkmodules.vtkIOXML import vtkXMLImageDataReader

import kernelgraph as kg
from kernelgraph.formats import grids, nanovdb
from support import failure, graph_of, per_frame, random, run, typed
from vtk_files import arrays_in, cells_of, points_of, read_vtk

WRITER = {"type": "file.write_vtk"}


def written(path, data, type=None, **values):
    """Without a type, the data is as a file or a script gives it."""
    writer = WRITER | {"links": {"data": "given.value"}, "values": {"path": str(path), **values}}
    runner = kg.Runner(graph_of(given=typed(type or "any"), k=writer))
    runner.set("given", data)
    runner.run()
    return read_vtk(path)


@pytest.mark.parametrize("suffix", [".vti", ".vtk"])
def test_each_value_of_a_volume_is_at_its_place(tmp_path, suffix):
    places = np.moveaxis(np.indices((4, 5, 3)), 0, -1) * 0.25 + [1, -2, 3]
    height = (places @ [1, 10, 100]).astype(np.float32)
    volume = {"values": height, "origin": np.array([1.0, -2, 3]), "voxel_size": np.array(0.25), "place": places}
    grid = written(tmp_path / f"a{suffix}", volume | {"background": np.array(7.0)})
    found = arrays_in(grid.GetPointData())
    np.testing.assert_array_equal(found["place"], points_of(grid))
    np.testing.assert_array_equal(found["values"], points_of(grid) @ [1, 10, 100])
    assert arrays_in(grid.GetFieldData()) == {"background": 7}
    assert (grid.GetPointData().GetScalars().GetName(), grid.GetPointData().GetVectors().GetName()) == (
        "values",
        "place",
    )


def test_its_type_says_whether_the_last_axis_is_a_vector(tmp_path):
    rows, columns = np.indices((4, 5), np.float32)
    flow = np.stack([2 * columns + 1, 3 * rows], axis=-1)
    grid = written(tmp_path / "a.vti", flow, "vec2[,]", name="flow", origin=[1, 0, 0], spacing=[2, 3, 1])
    np.testing.assert_array_equal(arrays_in(grid.GetPointData())["flow"], points_of(grid))
    assert written(tmp_path / "a.vti", flow, "float[,,]").GetDimensions() == (4, 5, 2)
    assert written(tmp_path / "a.vti", {"flow": flow, "rows": rows}).GetDimensions() == (5, 4, 1)
    assert written(tmp_path / "a.vti", rows[0], "float[]").GetDimensions() == (5, 1, 1)
    assert len(cells_of(written(tmp_path / "a.vtk", flow[0], "vec2[]"))) == 5


def test_a_bundle_keeps_the_types_of_its_grids(tmp_path):
    source = "def compute(inputs, outputs):\n    outputs.flow = np.ones((4, 5, 2))"
    graph = graph_of(
        made={"type": "python", "outputs": {"flow": "vec2[,]"}, "code": source},
        fields={
            "type": "geometry.set_attribute",
            "links": {"values": "made.flow"},
            "values": {"name": "flow", "geometry": {}},
        },
        k=WRITER | {"links": {"data": "fields.geometry"}, "values": {"path": str(tmp_path / "a.vti")}},
    )
    kg.Runner(graph).run()
    assert read_vtk(tmp_path / "a.vti").GetDimensions() == (5, 4, 1)


@pytest.mark.parametrize("suffix", [".vtp", ".vtu", ".vtk"])
def test_a_mesh_keeps_every_attribute(tmp_path, suffix):
    at_points = {
        "normals": random(7, 3),
        "stress": random(7, 3, 3).astype(float),
        "id": np.arange(7) + 2**40,
        "pinned": np.arange(7) < 3,
        "T in °C": np.array([np.nan, np.inf, 0, 1, 2, 3, 4], np.float16),
        "small": np.arange(-3, 4, dtype=np.int8),
    }
    mesh = {
        "points": random(7, 3).astype(float) + 4e6,
        "triangles": np.array([[0, 1, 2], [2, 1, 3]], np.int32),
        "lines": np.array([[4, 5]], np.int32),
        "area": np.array([5, 6], np.uint8),
        "uvs": random(6, 2),
        "gravity": np.array([0, -9.8, 0]),
    }
    found = written(tmp_path / f"a{suffix}", mesh | at_points)
    np.testing.assert_array_equal(points_of(found), mesh["points"])
    triangles = [("vtkTriangle", [0, 1, 2]), ("vtkTriangle", [2, 1, 3])]
    assert cells_of(found) == [("vtkVertex", [6]), ("vtkLine", [4, 5]), *triangles]
    np.testing.assert_equal(arrays_in(found.GetPointData()), at_points | {"stress": at_points["stress"].reshape(7, 9)})
    uvs = np.vstack([np.zeros((2, 6)), mesh["uvs"].reshape(2, 6)])
    np.testing.assert_equal(arrays_in(found.GetCellData()), {"area": [0, 0, 5, 6], "uvs": uvs})
    np.testing.assert_equal(arrays_in(found.GetFieldData()), {"gravity": mesh["gravity"]})
    assert found.GetPointData().GetNormals().GetName() == "normals"


@pytest.mark.parametrize("suffix", [".vtp", ".vtu"])
def test_copies_of_a_quad_are_quads(tmp_path, suffix):
    square = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], np.float32)
    shape = {"points": square, "triangles": np.array([[0, 1, 2], [0, 2, 3]], np.int32)}
    shape |= {"same_face": np.array([False, True]), "part": np.array([4, 4])}
    places = np.array([[0, 0, 1], [0, 0, 2]], np.float32)
    copies = {f"shape0_{name}": array for name, array in shape.items()} | {"copies0_points": places}
    found = written(tmp_path / f"a{suffix}", copies)
    assert cells_of(found) == [("vtkQuad", [0, 1, 2, 3]), ("vtkQuad", [4, 5, 6, 7])]
    np.testing.assert_array_equal(points_of(found), (places[:, None] + square).reshape(-1, 3))
    np.testing.assert_equal(arrays_in(found.GetCellData()), {"part": [4, 4]})


def test_a_sparse_volume_keeps_its_transform(tmp_path):
    axes, origin = np.array([[0, 2.0, 0], [-1, 0, 0], [0, 0, 0.5]]), np.array([5.0, 6, 7])
    places = (np.moveaxis(np.indices((2, 3, 4)), 0, -1) @ axes + origin).astype(np.float32)
    volume = nanovdb.of_grid(grids.Grid(places, origin, axes, np.zeros(3, np.float32)))
    assert "use .vti" in failure(WRITER, {"data": volume, "path": tmp_path / "a.vtk"}).message
    grid = written(tmp_path / "a.vti", volume)
    assert "nanovdb" in volume and grid.GetDimensions() == (2, 3, 4)
    np.testing.assert_array_equal(arrays_in(grid.GetPointData())["values"], points_of(grid))


@pytest.mark.parametrize("links", [{"time": "clock.time"}, {}])
def test_a_series_lists_the_frames_of_the_last_run(tmp_path, links):
    paths = {"path": str(tmp_path / "a&b" / "u_{frame:02}.vti"), "series": str(tmp_path / "u.pvd")}
    graph = graph_of(
        {"fps": 10},
        clock={"type": "time"},
        u=per_frame("float[,]", "np.full((2, 3), frame)"),
        k=WRITER | {"links": {"data": "u.y", **links}, "values": paths},
    )
    for frames in (12, 3):
        kg.Runner(graph).run(frames)
        steps = list(ElementTree.parse(tmp_path / "u.pvd").iterfind("Collection/DataSet"))
        assert [float(step.get("timestep")) for step in steps] == [n / (10 if links else 1) for n in range(frames)]
        for frame, step in enumerate(steps):
            assert set(arrays_in(read_vtk(tmp_path / step.get("file")).GetPointData())["values"]) == {frame}
    (reader := vtkXMLImageDataReader()).SetFileName(str(tmp_path / steps[2].get("file")))
    reader.UpdateInformation()
    times = reader.GetOutputInformation(0).Get(vtkStreamingDemandDrivenPipeline.TIME_STEPS())
    assert times == ((0.2,) if links else None)


@pytest.mark.parametrize(
    ("name", "values", "words"),
    [
        ("a.vti", {"data": {"points": random(3, 3)}}, "use .vtp, .vtu, .vtk"),
        ("a.vtp", {"data": random(4, 4)}, "use .vti, .vtk"),
        ("a.vti", {"data": random(0, 4)}, "something in it"),
        ("a.vti", {"data": 1.0}, "one to three axes"),
        ("a.vti", {"data": "words"}, "not text"),
        ("a.vti", {"data": random(4, 4), "name": 'a"<b'}, "cannot be called"),
        ("a.vti", {"data": random(4, 4), "time": np.nan}, "one finite number"),
        ("a.vtp", {"data": {"points": random(3, 3), "triangles": np.array([[0, 1, 3]])}}, "uses point 3"),
    ],
)
def test_what_cannot_be_written_leaves_the_old_file(tmp_path, name, values, words):
    (path := tmp_path / name).write_text(old := "<VTKFile/>")
    assert words in failure(WRITER, values | {"path": path}).message
    assert path.read_text() == old and list(tmp_path.iterdir()) == [path]


def test_a_grid_of_another_shape_is_kept_with_a_warning(tmp_path, caplog):
    run(WRITER, {"data": {"p": random(4, 5), "u": random(4, 6)}, "path": tmp_path / "a.vti"})
    assert "'u' is not of the grid's shape" in caplog.text
    assert arrays_in(read_vtk(tmp_path / "a.vti").GetFieldData())["u"].shape == (4, 6)


def test_without_vtk_it_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "vtkmodules.vtkCommonDataModel", None)
    assert "kernelgraph[vtk]" in failure(WRITER, {"data": random(2, 2), "path": tmp_path / "a.vti"}).message
