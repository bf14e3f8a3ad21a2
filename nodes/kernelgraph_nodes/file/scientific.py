"""Nodes for VTK and HDF5 files."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np

from kernelgraph import Port, node
from kernelgraph.formats import hdf5, vtk
from kernelgraph.model.errors import InputError
from kernelgraph.model.instances import has_copies
from kernelgraph.model.values import Array, Bundle


@node(
    "file.write_vtk", host=True, writes=True, title="Write VTK", synonyms=["save", "export", "paraview", "vti", "vtu"]
)
def write_vtk(
    ranks: dict[str, Any],
    /,
    data: Annotated[Array | Bundle, Port("Geometry, a volume, a grid, or a bundle of grids.", type="any")],
    path: Annotated[Path, Port("A .vti file for a grid, .vtp or .vtu for geometry, or .vtk for either.")],
    series: Annotated[Path, Port("A .pvd file that lists the files of a path with {frame}.", optional=True)],
    time: Annotated[Array, Port("Of this step. Link a Time node's time.", type="any[...]", optional=True)],
    name: Annotated[str, Port("For an array that is not in a bundle.")] = "values",
    origin: Annotated[Any, Port("Of a grid's first point. A volume has its own.", type="vec3d")] = (0.0, 0.0, 0.0),
    spacing: Annotated[Any, Port("Between a grid's points. A volume has its own.", type="vec3d")] = (1.0, 1.0, 1.0),
) -> None:
    """Save a grid, points or a mesh for ParaView, with every attribute.

    A grid of rank 3 is [x, y, z], and one of rank 2 is [y, x]. For a time series, put {frame} in the path and open
    `series`. Needs the extra `vtk`.
    """
    if time.size > 1 or not np.isfinite(time).all():
        raise InputError("input 'time' takes one finite number")
    if series and (series.suffix.lower() != ".pvd" or path.suffix.lower() == ".vtk"):
        raise InputError("a series is a .pvd file that lists .vti, .vtp or .vtu files; change the names to suit")
    when = float(str(time.flat[0] + 0)) if time.size else None  # so that a 32-bit 0.1 stays 0.1
    bundle, known = _numbers(data), ranks.get("data", {})
    if not isinstance(bundle, dict):
        is_points = bundle.shape[1:] in ((2,), (3,)) and path.suffix.lower() != ".vti"
        name = "points" if is_points and (known == 1 or path.suffix.lower() != ".vtk") else name
        bundle, known = {name: bundle}, {name: known} if isinstance(known, int) else {}
    if "points" in bundle or has_copies(bundle):
        vtk.write_geometry(path, bundle, when)
    else:
        vtk.write_grid(path, {"origin": origin, "voxel_size": spacing} | bundle, known, when)
    if series:
        vtk.add_to_series(series, path, when)


@node("file.read_hdf5", host=True, title="Read HDF5", synonyms=["load", "open", "import", "h5", "netcdf", "matlab"])
def read_hdf5(
    path: Annotated[Path, Port("An HDF5 file, which may also be NetCDF-4 or MATLAB 7.3.")],
    dataset: Annotated[str, Port("A dataset, a group or an attribute, such as fields/u. Empty for the whole file.")],
    index: Annotated[
        int, Port("Read only this place on the first axis, such as a time step; -1 for all.", min=-1)
    ] = -1,
) -> Annotated[Array | Bundle, Port("An array, or for a group or a table a bundle.", type="any", name="value")]:
    """A dataset of an HDF5 file, or all those in a group.

    Data that the file keeps in other files is refused. Needs the extra `hdf5`.
    """
    return hdf5.read(path, dataset, None if index < 0 else index)


@node("file.write_hdf5", host=True, writes=True, title="Write HDF5", synonyms=["save", "export", "h5"])
def write_hdf5(
    data: Annotated[Array | Bundle, Port("An array, a single value or a bundle.", type="any")],
    path: Annotated[Path, Port("An .h5 or .hdf5 file.")],
    dataset: Annotated[
        str, Port("Its name, such as fields/u. If empty, an array is `data` and a bundle is at the top.")
    ],
    compress: Annotated[bool, Port("With gzip, which is slower.")] = False,
) -> None:
    """Save an array as a dataset of an HDF5 file, or a bundle as a group.

    A file that is there already keeps its other datasets. Needs the extra `hdf5`.
    """
    hdf5.write(path, _numbers(data), dataset, compress)


def _numbers(data: Array | Bundle) -> Array | Bundle:
    if isinstance(data, str):
        raise InputError("input 'data' takes numbers or a bundle, not text")
    return data if isinstance(data, dict) else np.asarray(data)
