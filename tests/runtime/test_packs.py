import os
import subprocess
import sys

import pytest

import kernelgraph as kg
from support import graph_of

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


def test_a_pack_loads_through_its_entry_point_and_a_broken_one_is_reported(tmp_path):
    (tmp_path / "demo_nodes.py").write_text(PACK)
    (info := tmp_path / "demo-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: demo\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[kernelgraph.nodes]\ndemo = demo_nodes\nbroken = not_there\n")
    graph_of(r={"type": "demo.ramp"}, e={"type": "demo.extremes", "links": {"x": "r.ramp"}}).save(tmp_path / "g.kgraph")

    def run(*flags):
        command = [sys.executable, "-m", "kernelgraph", "run", tmp_path / "g.kgraph", *flags]
        return subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)

    done = run()
    assert done.stdout.splitlines() == ["e.low: float32 ()  0.0", "e.high: float32 ()  6.0"]
    assert "node pack 'not_there' did not load" in done.stderr
    done = run("--set", "r.count=2")
    assert done.returncode == 1 and "node 'r': ZeroDivisionError" in done.stderr


def test_a_declaration_needs_types():
    with pytest.raises(kg.Error, match=r"demo\.f, input 'x': annotate it"):
        kg.node("demo.f", host=True)(lambda x: x)
