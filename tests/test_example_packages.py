"""The examples as packages, against their graphs.

By default a sample of those with simulation groups or geometry nodes. For all, set KERNELGRAPH_TEST_EXAMPLES=1.
"""

import os

import pytest
from numpy.testing import assert_equal

import kernelgraph as kg
from kernelgraph.model import examples
from kernelgraph.model.library import installed
from packages import build

USUAL = ["beads", "cloth", "slits", "twist", "metaballs", "ocean"]


def test_no_simulation_group_holds_python():
    for id in (id for id in installed() if id.startswith("sim.")):
        assert 'type = "python"' not in installed()[id].file.read_text(encoding="utf-8"), id


@pytest.mark.parametrize("name", examples.paths() if os.environ.get("KERNELGRAPH_TEST_EXAMPLES") else USUAL)
@pytest.mark.sampled(every=4)
def test_it_builds_and_gives_the_bits_of_its_graph(name, tmp_path):
    graph = kg.load(examples.paths()[name])
    package, runner = kg.load_package(build(tmp_path / "a.kgpack", graph)), kg.Runner(graph, device="cpu")
    for _ in range(3):
        assert_equal(package.step(), runner.step())
