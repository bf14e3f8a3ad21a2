"""`length`, `dot` and `normalize` in an Expression: values, types, ONNX and gradients."""

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.export.onnx import model
from kernelgraph.model.formula import translate
from support import failure, graph_of, output, run, typed
from traced import in_onnxruntime

RANDOM = np.random.default_rng(2)
GIVEN = {"p": RANDOM.normal(size=(5, 3)), "up": np.array([0.3, 1.0, -0.2]), "r": RANDOM.normal(size=5)}
TYPES = {"p": "vec3d[]", "up": "vec3d", "r": "double[]"}


def dot(a, b):
    return (a * b).sum(-1, keepdims=True)


def in_numpy(text, p, up, r):
    names = {"dot": dot, "length": lambda x: dot(x, x) ** 0.5, "normalize": lambda x: x / dot(x, x) ** 0.5}
    result = eval(text, names | {"max": np.maximum, "sin": np.sin, "p": p, "up": up, "r": r[:, None]})
    return result[..., 0] if result.shape[-1] == 1 else result


def nodes_for(text, used):
    expression = {"type": "math.expression", "formula": text, "links": {name: f"{name}.value" for name in used}}
    return {name: typed(TYPES[name]) for name in used} | {"e": expression, "out": output("e.result")}


@pytest.mark.parametrize(
    "text",
    [
        "length(p - up) * length(r) - max(dot(normalize(p * r), up), 0) + dot(p, 2)",
        "normalize(sin(p) + normalize(up) * length(p)) * r + normalize(r)",
        "length(up)",
    ],
)
def test_values_onnx_and_gradients(text):
    given = {name: GIVEN[name] for name in translate(text)[0]}
    expected, runner = in_numpy(text, **GIVEN), kg.Runner(graph := graph_of(**nodes_for(text, given)))
    for name, value in given.items():
        runner.set(name, value)
    for result in (runner.run()["out"], in_onnxruntime(model(graph, 18, "g"), *given.values())):
        np.testing.assert_allclose(np.asarray(result).reshape(expected.shape), expected, rtol=1e-12)
    assert runner.run()["out"].shape == expected.shape

    seed = RANDOM.normal(size=expected.shape)
    for name, gradient in runner.vjp({"out": seed}, list(given)).items():
        step = 1e-6 * RANDOM.normal(size=gradient.shape)
        after, before = (in_numpy(text, **GIVEN | {name: GIVEN[name] + move}) for move in (step, -step))
        assert (gradient * step).sum() == pytest.approx((seed * (after - before) / 2).sum(), rel=1e-6)


def test_numbers_with_no_type_are_vectors_or_refused():
    node = {"type": "math.expression", "formula": "normalize(v) * length(w) + 0 * length"}
    result = run(node, {"v": np.float32([[0, 2], [0, 0]]), "w": [3, 4], "length": 1})["result"]
    assert result.tolist() == [[0, 5], [0, 0]]
    assert "2, 3 or 4 components" in failure(node, {"v": np.ones((2, 5))}).message
