"""The page's script, graph and Python run, and agree."""

import runpy

import numpy as np

import kernelgraph as kg
from support import blocks

PAGE = "docs/coming-from-warp.md"


def test_the_graph_gives_what_the_script_does(tmp_path):
    (tmp_path / "falling.py").write_text(blocks(PAGE, "python")[0])
    (tmp_path / "falling.kgraph").write_text(blocks(PAGE, "toml")[0])
    results = kg.Runner(kg.load(tmp_path / "falling.kgraph")).run()
    np.testing.assert_equal(results, {"move.x": [[0, -25, 0]], "move.v": [[0, -20, 0]]})


def test_a_kernel_from_a_factory(tmp_path):
    (file := tmp_path / "page.py").write_text(next(code for code in blocks(PAGE, "python") if "scaler" in code))
    assert runpy.run_path(str(file))["result"].tolist() == [3, 6]


def test_the_reference_pages_plain_kernel():
    results = kg.Runner(kg.loads(blocks("docs/kernel-node.md", "toml")[2])).run()
    np.testing.assert_equal(results, {"move.x": [1, 3], "move.speed": [2, 4]})
