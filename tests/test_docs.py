"""The manual's graphs and Python run, and give what it says."""

import re
import shutil
import textwrap
from pathlib import Path

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.model import examples
from support import kernel, run

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?) *```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    return [textwrap.dedent(block) for block in found]


@pytest.mark.parametrize(
    ("page", "expected"),
    [("docs/kernel-node.md", {"smooth.u": [1, 4, 6, 4, 1]}), ("docs/file-format.md", {"total": [10, 110]})],
)
def test_graphs(page, expected):
    results = kg.Runner(kg.loads(blocks(page, "toml")[0])).run()
    assert {name: array.tolist() for name, array in results.items()} == expected


def test_scripts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(examples.paths()["coral"], tmp_path)
    names = {}
    for block in blocks("README.md", "python") + blocks("docs/api.md", "python"):
        exec(block, names)
    assert names["picture"].shape == (400, 400, 3) and not np.allclose(names["first"], names["second"])


def test_the_photo_filter():
    (code,) = blocks("docs/getting-started.md", "python")
    node = kernel("", code=code, inputs={"photo": "color3[,]", "levels": "int"}, outputs={"result": "color3[,]"})
    assert run(node, {"photo": [[[0.1, 0.4, 0.9]]], "levels": 1})["result"].tolist() == [[[0, 0.5, 1]]]
