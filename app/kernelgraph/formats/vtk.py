"""Grids, points and meshes as VTK files, and the .pvd file that lists a series of them."""

import contextlib
import itertools
import math
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from kernelgraph.formats import nanovdb, parts, polygons
from kernelgraph.formats.files import contents, reading, writing
from kernelgraph.model.errors import InputError
from kernelgraph.model.instances import has_copies
from kernelgraph.model.values import Array, Bundle

GRID_SUFFIXES, GEOMETRY_SUFFIXES = (".vti", ".vtk"), (".vtp", ".vtu", ".vtk")
_PLACEMENT = ("origin", "voxel_size")
_CELL_TYPES = np.array([0, 1, 3, 5, 9, 7], np.uint8)  # VTK's, by corners: vertex, line, triangle, quad, and polygon


def write_grid(path: Path, bundle: Bundle, ranks: Mapping[str, int], time: float | None = None) -> None:
    """`ranks` has the number of axes of each array whose type is known. The others' last axes may be components."""
    _check_suffix(path, "a grid", GRID_SUFFIXES)
    directions = np.eye(3)
    if "nanovdb" in bundle:
        values, origin, axes, background = nanovdb.to_grid(bundle)
        sizes = np.linalg.norm(axes, axis=1)
        bundle, ranks = (
            {"values": values, "origin": origin, "voxel_size": sizes, "background": background},
            {"values": 3},
        )
        if not np.allclose(directions := axes.T / sizes, np.eye(3)):
            _check_suffix(path, "a turned grid", (".vti",))
    fields = {name: array for name, array in bundle.items() if name not in _PLACEMENT}
    shape = _grid_shape(fields, ranks)
    with _library():
        from vtkmodules.vtkCommonDataModel import vtkImageData
    grid = vtkImageData()
    grid.SetDimensions(*[*(shape[::-1] if len(shape) == 2 else shape), 1, 1][:3])
    grid.SetOrigin(*_triple(bundle.get("origin", 0), "origin"))
    grid.SetSpacing(*_triple(bundle.get("voxel_size", 1), "voxel_size"))
    grid.SetDirectionMatrix(directions.ravel().tolist())
    for name, array in fields.items():
        if array.shape[: len(shape)] == shape:
            by_x_first = array.swapaxes(0, 2) if len(shape) == 3 else array
            _add(grid.GetPointData(), name, by_x_first.reshape(math.prod(shape), *array.shape[len(shape) :]))
        else:
            _add(grid.GetFieldData(), name, array)
            if array.ndim >= max(len(shape), 2):
                parts.warn(path, f"'{name}' is not of the grid's shape {shape}, so it is field data; give it a file")
    _save(path, grid, time)


def write_geometry(path: Path, bundle: Bundle, time: float | None = None) -> None:
    _check_suffix(path, "geometry", GEOMETRY_SUFFIXES)
    bundle = parts.realized(bundle, path) if has_copies(bundle) else bundle
    points = bundle["points"]
    if points.shape[1:] not in ((2,), (3,)):
        raise InputError(f"points must be vec2[] or vec3[], not of shape {points.shape}; a grid needs a .vti file")
    part, _ = parts.from_bundle(bundle)
    with _library():
        from vtkmodules.vtkCommonCore import vtkPoints
        from vtkmodules.vtkCommonDataModel import vtkPolyData, vtkUnstructuredGrid
    # Polygons stay triangles if there are values at corners, since each cell's row of those must be as long.
    same_face = None if part.at_corners else part.at_triangles.pop(polygons.SAME_FACE, None)
    same_face = np.zeros(len(part.triangles)) if same_face is None else same_face
    faces, loose = polygons.rejoined(part.triangles, same_face, part.at_triangles.values(), []), part.loose_points()
    sizes = np.full(len(loose), 1), np.full(len(part.lines), 2), faces.sizes
    corners = loose, part.lines.ravel(), part.triangles.ravel()[faces.places]
    if path.suffix.lower() == ".vtp":
        mesh = vtkPolyData()
        for setter, cells in zip(
            (mesh.SetVerts, mesh.SetLines, mesh.SetPolys), map(_cells, sizes, corners), strict=True
        ):
            setter(cells)
    else:
        mesh, all_sizes = vtkUnstructuredGrid(), np.concatenate(sizes)
        types = _CELL_TYPES.take(all_sizes, mode="clip")
        mesh.SetCells(_array("types", types), _cells(all_sizes, np.concatenate(corners)))
    mesh.SetPoints(vtkPoints())
    mesh.GetPoints().SetData(_array("points", points if points.dtype.kind == "f" else points.astype(float)))
    at_triangles, before = part.at_triangles | part.at_corners, len(loose) + len(part.lines)
    for name, array in bundle.items():
        if name in at_triangles:
            padding = [(before, 0), *[(0, 0)] * (at_triangles[name].ndim - 1)]
            _add(mesh.GetCellData(), name, np.pad(at_triangles[name][faces.firsts], padding))
        elif name not in ("points", "triangles", "lines", polygons.SAME_FACE):
            _add(mesh.GetPointData() if array.shape[:1] == points.shape[:1] else mesh.GetFieldData(), name, array)
    _save(path, mesh, time)


def add_to_series(series: Path, file: Path, time: float | None) -> None:
    """Lists the file after the earlier steps of the same sequence. Later ones are from another run, and are dropped."""
    name = Path(os.path.relpath(file, series.parent)).as_posix()
    steps: list[tuple[float, str]] = []
    if series.is_file() and series.stat().st_size:
        with reading(series, "a ParaView collection"):
            listed = ElementTree.fromstring(contents(series)).iter("DataSet")
            steps = [(float(step.get("timestep", 0)), step.get("file", "")) for step in listed]
    steps = [step for step in steps if re.split(r"\d+", step[1]) == re.split(r"\d+", name)]
    steps = list(itertools.takewhile(lambda step: step[1] != name and (time is None or step[0] < time), steps))
    if time is None:
        time = steps[-1][0] + 1 if steps else 0.0
    root = ElementTree.Element("VTKFile", type="Collection", version="1.0")
    collection = ElementTree.SubElement(root, "Collection")
    for when, step in [*steps, (time, name)]:
        ElementTree.SubElement(collection, "DataSet", timestep=repr(when), file=step)
    ElementTree.indent(root)
    with writing(series, [".pvd"]) as stream:
        ElementTree.ElementTree(root).write(stream, "utf-8", xml_declaration=True)


@contextlib.contextmanager
def _library() -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise InputError("writing VTK needs the extra 'vtk'; run: pip install 'kernelgraph[vtk]'") from None


def _check_suffix(path: Path, what: str, suffixes: tuple[str, ...]) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"cannot write {what} in this kind of file; use {', '.join(suffixes)}", file=str(path))


def _grid_shape(fields: Bundle, ranks: Mapping[str, int]) -> tuple[int, ...]:
    """That of the array with the most axes. With no types to go by, the axes that all the grids share."""
    shapes = [array.shape[: ranks[name]] for name, array in fields.items() if ranks.get(name)]
    if not shapes:
        shapes = [array.shape[:3] for name, array in fields.items() if name not in ranks]
        shapes = [shape for shape in shapes if len(shape) < 3 or shape[:2] not in shapes]
    if not 0 < len(shape := max(shapes, key=len, default=())) <= 3 or 0 in shape:
        raise InputError(f"a grid needs an array of one to three axes with something in it, not of shape {shape}")
    return shape


def _triple(value: Any, name: str) -> list[float]:
    if np.shape(value) not in ((), (1,), (3,)) or not np.isfinite(value).all():
        raise InputError(f"'{name}' places the grid, so it must be a finite number or a vec3")
    return list(map(float, np.broadcast_to(value, 3)))


def _array(name: str, values: Array) -> Any:
    """A vec2 gets a z of 0, since ParaView takes only three components for a vector."""
    from vtkmodules.util.numpy_support import numpy_to_vtk

    if not (name and name.isprintable()) or set(name) & set("<>&\"'"):  # VTK writes names as they are
        raise InputError(f"an array in a VTK file cannot be called {name!r}; leave out any quotes, <, > and &")
    values = np.atleast_1d(values)
    if values.shape[1:] == (2,) and values.dtype.kind == "f" and name != "uvs":
        values = np.pad(values, [(0, 0), (0, 1)])
    dtype = {"bool": "uint8", "float16": "float32"}.get(values.dtype.name, values.dtype.name)
    array = numpy_to_vtk(np.ascontiguousarray(values, dtype).reshape(len(values), math.prod(values.shape[1:])))
    array.SetName(name)
    return array


def _add(table: Any, name: str, values: Array) -> None:
    """ParaView shades by the normals, and starts its filters on the first scalars and vectors."""
    table.AddArray(array := _array(name, values))
    if table.IsA("vtkDataSetAttributes") and values.dtype.kind == "f":
        roles = {("normals", 3): table.NORMALS, ("uvs", 2): table.TCOORDS, 1: table.SCALARS, 3: table.VECTORS}
        role = roles.get((name, size := array.GetNumberOfComponents()), roles.get(size))
        if role is not None and name != "colors" and not table.GetAttribute(role):
            table.SetActiveAttribute(name, role)


def _cells(sizes: Array, corners: Array) -> Any:
    from vtkmodules.vtkCommonDataModel import vtkCellArray

    cells = vtkCellArray()
    cells.SetData(*(_array("cells", part.astype(np.int64)) for part in (np.append(0, sizes.cumsum()), corners)))
    return cells


def _save(path: Path, dataset: Any, time: float | None) -> None:
    """VTK encodes it in memory, since it would write a file in place."""
    from vtkmodules import vtkIOLegacy, vtkIOXML

    if time is not None:
        _add(dataset.GetFieldData(), "TimeValue", np.array([time], float))
    if path.suffix.lower() == ".vtk":
        writer = (
            vtkIOLegacy.vtkStructuredPointsWriter
            if dataset.IsA("vtkImageData")
            else vtkIOLegacy.vtkUnstructuredGridWriter
        )()
        writer.SetFileTypeToBinary()
    else:
        writer = getattr(vtkIOXML, f"vtkXML{dataset.GetClassName().removeprefix('vtk')}Writer")()
        writer.SetHeaderTypeToUInt64()
        writer.SetCompressionLevel(1)
        writer.SetDataModeToBinary()
    writer.SetInputData(dataset)
    writer.WriteToOutputStringOn()
    if not writer.Write():
        raise InputError("VTK could not encode the data", file=str(path))
    text = writer.GetOutputStdString() if path.suffix.lower() == ".vtk" else writer.GetOutputString()
    with writing(path, [path.suffix.lower()]) as file:
        file.write(text.encode() if isinstance(text, str) else text)  # VTK gives bytes unless they are valid UTF-8
