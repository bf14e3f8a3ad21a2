"""The benchmarks are too slow to run here, but must keep up with the code that they import."""

import runpy
import subprocess
import sys
from pathlib import Path

import kernelgraph as kg


def test_every_benchmark_can_be_imported():
    folder = Path(__file__).parent / "benchmarks"
    names = ", ".join(path.stem for path in folder.glob("*.py"))
    done = subprocess.run([sys.executable, "-c", f"import {names}"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_whole_program_takes_its_inputs():
    folders = [path.parent for path in (Path(__file__).parent / "benchmarks/programs").glob("*/case.py")]
    assert folders
    for folder in folders:
        runner = kg.Runner(kg.load(folder / "graph.kgraph"))
        for name, value in runpy.run_path(folder / "case.py")["inputs"]().items():
            runner.set(name, value)
