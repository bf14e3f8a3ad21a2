"""Reading files with VTK's own readers."""

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOLegacy import vtkDataSetReader
from vtkmodules.vtkIOXML import vtkXMLGenericDataObjectReader


def read_vtk(path):
    reader = vtkDataSetReader() if path.suffix == ".vtk" else vtkXMLGenericDataObjectReader()
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()


def arrays_in(table):
    return {table.GetArrayName(k): vtk_to_numpy(table.GetArray(k)) for k in range(table.GetNumberOfArrays())}


def points_of(dataset):
    return np.array([dataset.GetPoint(k) for k in range(dataset.GetNumberOfPoints())]).reshape(-1, 3)


def cells_of(dataset):
    cells = map(dataset.GetCell, range(dataset.GetNumberOfCells()))
    return [(c.GetClassName(), [c.GetPointId(k) for k in range(c.GetNumberOfPoints())]) for c in cells]
