"""A graph that starts on frame 1001, on the command line."""

import subprocess
import sys

import numpy as np

from shell import Shell
from support import graph_of, output

RISE = [{"frame": 1001, "value": 0.0, "ease": "linear"}, {"frame": 1005, "value": 1.0}]


def test_files_are_numbered_from_the_start_and_set_replaces_keys(tmp_path):
    shell, folder = Shell(tmp_path), tmp_path / "out"
    for frame in range(1001, 1006):
        np.save(tmp_path / f"plate.{frame}.npy", np.full((2, 2), frame, np.float32))
    glow = {"type": "math.multiply", "links": {"a": "plate.array"}, "keys": {"b": RISE}}
    plate = {"type": "file.read_array", "values": {"path": "plate.{frame}.npy"}}
    graph = graph_of({"start": 1001, "frames": 5}, plate=plate, glow=glow, y=output("glow.result"))
    shell("run g.kgraph --every 2 --out out --frames 2 --checkpoint state", graph)
    assert "going on after 2 frames" in shell("run g.kgraph --every 2 --out out --checkpoint state")
    found = {file.name: np.load(file)[0, 0] for file in folder.iterdir()}
    assert found == {"y.1001.npy": 0, "y.1003.npy": 1003 / 2, "y.1005.npy": 1005, "y.npy": 1005}
    shell("render g.kgraph --start 1004 -o pictures/{frame}.png")
    assert sorted(file.name for file in (tmp_path / "pictures").iterdir()) == ["1004.png", "1005.png"]

    shell("export g.kgraph -o g.py", graph_of({"start": 1001}, glow=glow | {"links": {}, "values": {"a": 8.0}}))
    script = [sys.executable, "g.py", "--set", "glow.b=3", "--frames", "2", "--out", "set"]
    subprocess.run(script, cwd=tmp_path, check=True, capture_output=True)
    assert np.load(tmp_path / "set/glow.result.npy") == 24
