"""The editor runs a node again when a file changes inside the folder that it was given."""

import numpy as np

from support import graph_of


def test_a_change_deep_in_a_folder_reaches_the_viewer(open_window, tmp_path):
    (tmp_path / "data/deep").mkdir(parents=True)
    np.save(file := tmp_path / "data/deep/a.npy", [1.0, 2.0])
    code = "def compute(inputs, outputs):\n    outputs.y = np.load(inputs.folder / 'deep/a.npy')"
    node = {"type": "python", "code": code, "inputs": {"folder": "path"}, "outputs": {"y": "float[]"}}
    user = open_window(graph_of(n=node | {"values": {"folder": str(tmp_path / "data")}}))
    user.select("n")
    assert user.shown() == [1, 2]
    np.save(file, [3.0, 4.0])
    user.until(lambda: user.shown() == [3, 4])
