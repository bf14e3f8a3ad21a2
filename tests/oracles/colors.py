"""The colour nodes, against published tables and formulas."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelgraph as kg
from oracles import Typed, oracle

TABLES = Path(importlib.util.find_spec("pyqtgraph").origin).parent / "colors" / "maps"
PUBLISHED = {name: name for name in ("viridis", "magma", "inferno", "plasma", "cividis", "turbo")}
PUBLISHED["diverging"] = "CET-D1"


def interpolated(x, positions, colors):
    return np.stack([np.interp(x, positions, channel) for channel in np.transpose(colors)], -1)


@oracle("color.map")
def color_map(case):
    x = case.sample(case.size, 5, low=-2, high=4)
    t = np.clip((x.array + 1) / 4, 0, 1)
    bourke = np.clip(np.stack([4 * t - 2, 2 - abs(4 * t - 2), 2 - 4 * t], -1), 0, 1)
    assert_allclose(case.run(x=x, low=-1, high=3, map="bourke"), bourke, atol=1e-5)
    assert_allclose(case.run(x=x, low=3, high=-1, map="gray"), np.stack([1 - t] * 3, -1), atol=1e-6)
    if case.size > 1:
        for name, file in PUBLISHED.items():
            table = np.loadtxt(TABLES / f"{file}.csv", delimiter=",", comments=";", encoding="utf-8")
            assert_allclose(case.run(x=np.linspace(0, 1, 256), map=name), table, atol=3.5 / 255)
        odd = Typed("float[,]", np.array([[np.nan, -np.inf, 2, np.inf]]))
        assert case.run(x=odd, low=2, high=2, map="bourke").tolist() == [[[0, 0, 0], [0, 0, 1], [0, 0, 1], [1, 0, 0]]]


@oracle("color.ramp")
def ramp(case):
    x, positions = case.sample(case.size, 9, low=-3, high=3), case.sample(max(case.size, 1))
    colors, order = case.sample(len(positions.array), low=0, high=1, element="color3"), np.argsort(positions.array)
    expected = interpolated(x.array, positions.array[order], colors.array[order])
    assert_allclose(case.run(x=x, positions=positions, colors=colors), expected, atol=1e-5)
    assert_allclose(case.run(x=x), np.stack([np.clip(x.array, 0, 1)] * 3, -1), atol=1e-6)
    if case.size > 1:
        edge = case.run(x=[[0.4, 0.5, np.inf, np.nan]], positions=[0.5, 0.5], colors=np.eye(3)[:2])
        assert edge.tolist() == [[[1, 0, 0], [0, 1, 0], [0, 1, 0], [0, 0, 0]]]
        with pytest.raises(kg.Error, match="differ in length"):
            case.run(x=x, positions=[0, 0.5, 1])
        with pytest.raises(kg.Error, match="no stops"):
            case.run(x=x, positions=[], colors=[])


@oracle("color.srgb_to_linear", "color.linear_to_srgb")
def srgb(case):
    color = case.sample(case.size, 9, low=0, high=1.1)
    color.array **= 3  # so that some fall on the straight part
    color.array[:1, 0, :3] = 0, 0.5, 1
    rgb, result = color.array[..., :3].astype(float), case.run(color=color)
    if case.id == "color.srgb_to_linear":
        expected, half = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4), 0.214041
    else:
        expected, half = np.where(rgb <= 0.0031308, rgb * 12.92, 1.055 * rgb ** (1 / 2.4) - 0.055), 0.735357
    assert_allclose(result[..., :3], expected, atol=1e-6)
    assert_array_equal(result[..., 3:], color.array[..., 3:])
    if case.size:
        assert result[0, 0, :3].tolist() == [0, pytest.approx(half, abs=1e-6), 1]
