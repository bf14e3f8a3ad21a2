"""docs/nodes.md is what docs/make_node_reference.py writes."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.model.library import installed


@pytest.fixture(scope="module")
def page():
    """Makes the page's text afresh."""
    return runpy.run_path(str(Path(__file__).parents[1] / "docs/make_node_reference.py"))["page"]


def test_it_is_up_to_date(page):
    if (Path(__file__).parents[1] / "docs/nodes.md").read_text(encoding="utf-8") != page():
        pytest.fail("docs/nodes.md is out of date; run: python docs/make_node_reference.py")


def test_it_lists_every_built_in_node_and_no_other(page, monkeypatch):
    @kg.node("math.halve")
    def halve(x: float) -> float:
        return x / 2.0

    expected = {*installed(), "math.expression"}
    monkeypatch.setitem(installed(), "math.halve", halve._node_spec)
    assert set(re.findall(r"^### .* \(`(.*)`\)$", page(), re.MULTILINE)) == expected


def test_its_expression_runs(page):
    (node,) = re.findall(r"```toml\n(\[nodes.wave].*?)```", page(), re.DOTALL)
    np.testing.assert_allclose(kg.Runner(kg.loads(f"format = 1\n{node}")).run()["wave.result"], [0, 2, -2])
