import h5py
import numpy as np

from oracles import oracle
from vtk_files import arrays_in, points_of, read_vtk


@oracle("file.write_vtk")
def write_vtk(case):
    points, heat = case.sample(element="vec3").array, case.sample(element="double").array
    case.run(data={"points": points, "heat": heat}, path=case.folder / "a.vtp")
    np.testing.assert_array_equal(points_of(cloud := read_vtk(case.folder / "a.vtp")), points)
    np.testing.assert_array_equal(arrays_in(cloud.GetPointData()).get("heat", []), heat)


@oracle("file.read_hdf5")
def read_hdf5(case):
    with h5py.File(case.folder / "a.h5", "w") as file:
        file["run/x"], file["y"] = (x := case.sample(element="vec3d").array), 1
    np.testing.assert_array_equal(case.run(path=case.folder / "a.h5", dataset="run/x"), x, strict=True)


@oracle("file.write_hdf5")
def write_hdf5(case):
    case.run(data=(x := case.sample(element="vec3")), path=case.folder / "a.h5", dataset="run/x", compress=True)
    with h5py.File(case.folder / "a.h5") as file:
        np.testing.assert_array_equal(file["run/x"][()], x.array, strict=True)
