import os
import subprocess
import sys
import tomllib

import numpy as np
import pytest

import kernelgraph as kg
from support import blocks, graph_of

PACK = '''
from typing import Annotated, NamedTuple
import numpy as np
import kernelgraph as kg

class Extremes(NamedTuple):
    low: float
    high: float

@kg.node("demo.ramp", host=True)
def ramp(
    count: Annotated[int, kg.Port("How many.", min=1)] = 4,
) -> Annotated[np.ndarray, kg.Port(type="float[]", name="ramp")]:
    """Evenly spaced values."""
    return np.arange(count) / (count - 2) ** -1

@kg.node("demo.extremes", host=True)
def extremes(x: np.ndarray) -> Extremes:
    return Extremes(x.min(), x.max())
'''


def installed_pack(folder, source, entry_points, graph):
    """Lays a package out as pip does, and gives a function that runs the graph with it."""
    (folder / "my_package").mkdir()
    (folder / "my_package/signal_nodes.py").write_text(source, encoding="utf-8")
    (info := folder / "my_package-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my_package\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[kernelgraph.nodes]\n" + "".join(f"{name} = {module}\n" for name, module in entry_points.items())
    )
    graph.save(folder / "g.kgraph")

    def run(*flags):
        command = [sys.executable, "-m", "kernelgraph", "run", folder / "g.kgraph", *flags]
        return subprocess.run(command, env=os.environ | {"PYTHONPATH": str(folder)}, capture_output=True, text=True)

    return run


def test_the_manuals_pack(tmp_path):
    (source,), (project,) = (blocks("docs/node-packs.md", language) for language in ("python", "toml"))
    graph = graph_of(
        r={"type": "signal.ramp"},
        c={"type": "signal.soft_clip", "links": {"x": "r.ramp"}, "values": {"limit": 0.5}},
        d={"type": "signal.difference", "links": {"x": "c.result"}},
    )
    entry_points = tomllib.loads(project)["project"]["entry-points"]["kernelgraph.nodes"]
    assert installed_pack(tmp_path, source, entry_points, graph)("--out", tmp_path).stderr == ""
    expected = np.diff(0.5 * np.tanh(np.linspace(0, 2, 100)))
    np.testing.assert_allclose(np.load(tmp_path / "d.result.npy"), expected, atol=1e-6)


def test_a_broken_pack_is_reported_and_the_others_work(tmp_path):
    graph = graph_of(r={"type": "demo.ramp"}, e={"type": "demo.extremes", "links": {"x": "r.ramp"}})
    run = installed_pack(tmp_path, PACK, {"broken": "not_there", "demo": "my_package.signal_nodes"}, graph)
    done = run()
    assert done.stdout.splitlines() == ["e.low: float32 ()  0.0", "e.high: float32 ()  6.0"]
    assert "node pack 'not_there' did not load" in done.stderr
    done = run("--set", "r.count=2")
    assert done.returncode == 1 and "node 'r': ZeroDivisionError" in done.stderr


def test_a_declaration_needs_types():
    with pytest.raises(kg.Error, match=r"demo\.f, input 'x': annotate it"):
        kg.node("demo.f", host=True)(lambda x: x)
