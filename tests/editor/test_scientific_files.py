"""HDF5 in, and VTK and a Python writer out, in the window."""

import h5py
import numpy as np

from support import graph_of
from vtk_files import arrays_in, read_vtk


def test_a_dataset_is_read_and_writers_wait_for_the_command(open_window, tmp_path):
    with h5py.File(tmp_path / "run.h5", "w") as file:
        file["fields/u"] = np.arange(6.0).reshape(2, 3)
    log = tmp_path / "sum.log"
    code = f"def compute(inputs, outputs):\n    np.savetxt({str(log)!r}, [inputs.u.sum()])"
    nodes = {
        "read": {"type": "file.read_hdf5", "values": {"path": str(tmp_path / "run.h5")}},
        "log": {"type": "python", "inputs": {"u": "any"}, "code": code, "links": {"u": "read.value"}},
        "save": {
            "type": "file.write_vtk",
            "links": {"data": "read.value"},
            "values": {"path": str(tmp_path / "u.vti")},
        },
    }
    user = open_window(
        graph_of(**{name: n | {"position": [250 * k, 90 * k]} for k, (name, n) in enumerate(nodes.items())})
    )
    user.select("save")
    user.settle()
    assert not log.exists()
    user.keys("Ctrl+E")
    user.until(lambda: "Wrote" in user.window.notice.text())
    assert np.loadtxt(log) == 15
    assert list(arrays_in(read_vtk(tmp_path / "u.vti").GetPointData())["values"]) == list(range(6))
