"""The examples' scripts, run as a colleague would run them, against their graphs.

By default only one. KERNELGRAPH_TEST_EXAMPLES=1 exports all of them, and each node of the library.
"""

import os
import subprocess
import sys

import numpy as np
import pytest

import kernelgraph as kg
import oracles
from kernelgraph.model import examples
from scripts import assert_agree, export, flat, frames_of
from support import graph_of, typed
from test_registry import LIBRARY, elements

ALL = os.environ.get("KERNELGRAPH_TEST_EXAMPLES")
WITHOUT_KERNELGRAPH = """
import runpy, sys
sys.modules.update(kernelgraph=None, kernelgraph_nodes=None, scipy=None)
runpy.run_path("sim.py", run_name="__main__")
"""


def read(folder):
    loaded = {file.stem: np.load(file) for file in folder.iterdir()}
    return {name: data if isinstance(data, np.ndarray) else dict(data) for name, data in loaded.items()}


@pytest.mark.parametrize("name", examples.paths() if ALL else ["splash"])
@pytest.mark.slow
def test_its_script_runs_without_kernelgraph_and_agrees_with_it(name, tmp_path):
    export(graph := kg.load(examples.paths()[name]), tmp_path / "sim.py")
    options = ["--frames", "3", "--device", "cpu", "--out", "out"]
    subprocess.run([sys.executable, "-c", WITHOUT_KERNELGRAPH, *options], cwd=tmp_path, check=True)
    assert_agree(flat(read(tmp_path / "out")), flat(kg.Runner(graph, device="cpu").run(3)), 1e-4)


@pytest.mark.parametrize("id", [id for id in LIBRARY if ALL and not id.startswith("file.")])
def test_a_library_node_is_exported_or_named(id, tmp_path, monkeypatch):
    """With the first values that its oracle gives it."""

    class DoneError(Exception):
        pass

    def run(case, keys=None, /, **inputs):
        linked = {name: value for name, value in inputs.items() if isinstance(value, oracles.Typed)}
        node = {"type": id, "links": {name: f"in_{name}.value" for name in linked}} | (keys or {})
        graph = graph_of(k=node, **{f"in_{name}": typed(value.type) for name, value in linked.items()})
        values = {f"in_{name}": value.array for name, value in linked.items()}
        values |= {f"k.{name}": value for name, value in inputs.items() if name not in linked}
        runner = kg.Runner(graph, "cpu")
        for name, value in values.items():
            runner.set(name, value)
        try:
            export(graph, tmp_path / "sim.py", values)
        except kg.Error as error:
            assert error.node.startswith("k") and ("on the host" in error.message or "a size" in error.message)
            pytest.skip(error.message)
        assert_agree(frames_of(tmp_path / "sim.py", 1)[0], flat(runner.run()), 1e-5)
        raise DoneError

    monkeypatch.setattr(oracles.Case, "run", run)
    with pytest.raises(DoneError):
        oracles.ORACLES[id](oracles.Case(id, (elements(LIBRARY[id]) or LIBRARY[id].dtypes)[0], 7, "cpu", tmp_path))
