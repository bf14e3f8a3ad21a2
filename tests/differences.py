"""Gradients by finite differences, to hold the real ones to."""

import numpy as np

import kernelgraph as kg
from kernelgraph.runtime.gradients.objective import Objective
from support import graph_of, kernel, output


def weighted(link, kind="double[]"):
    """A node whose `loss` is a sum in which every element counts differently."""
    indices = ", ".join("ij"[: kind.count(",") + 1])
    element = f"inputs.y[{indices}]"
    number = f"({element}[0] + {element}[1] + {element}[1] - {element}[2])" if kind.startswith("vec3") else element
    body = f"""
        {indices} = wp.tid()
        weight = wp.cos(wp.float64({indices.replace(",", " + 3 *")}))
        wp.atomic_add(outputs.loss, 0, weight * wp.float64({number}))
    """
    outputs = {"loss": {"type": "double[]", "shape": [1]}}
    return kernel(body, inputs={"y": kind}, outputs=outputs, links={"y": link})


def with_loss(link, kind="double[]", /, options=None, **nodes):
    return kg.Runner(graph_of(**nodes, sum=weighted(link, kind), loss=output("sum.loss")), **options or {})


def estimate(runner, name, value, frames=1, step=1e-6):
    """For each number in `value`, or in each of its attributes."""

    def loss(changed):
        runner.set(name, changed)
        return runner.run(frames)["loss"].item()

    def slopes(array, put):
        array = np.asarray(array, float)
        steps = np.eye(array.size).reshape(-1, *array.shape) * step
        return np.reshape([(loss(put(array + h)) - loss(put(array - h))) / (2 * step) for h in steps], array.shape)

    if isinstance(value, dict):
        floats = [key for key in value if np.asarray(value[key]).dtype.kind == "f"]
        found = {
            key: slopes(value[key], lambda array, key=key: value | {key: array.astype(value[key].dtype)})
            for key in floats
        }
    else:
        found = slopes(value, lambda array: array)
    runner.set(name, value)
    return found


def after_other_values(runner, values, frames):
    """The gradients as a fit finds them, by running the programs of an earlier pass again."""
    objective = Objective(runner._evaluator, ["loss"], values, frames)
    for scale in (0.9, 0.95, 1):
        for name, value in values.items():
            runner.set(name, value * scale if isinstance(value, np.ndarray) else np.multiply(value, scale).tolist())
        found = objective.evaluate()
    return found.gradients


def assert_agrees(runner, values, frames=1, step=1e-6, tolerance=1e-6, note=""):
    """Gives the gradients."""
    for name, value in values.items():
        runner.set(name, value)
    gradients = runner.gradients("loss", list(values), frames)
    if not any(isinstance(value, dict) for value in values.values()):
        np.testing.assert_equal(after_other_values(runner, values, frames), gradients, err_msg=note)
    for name, value in values.items():
        found, expected = gradients[name], estimate(runner, name, value, frames, step)
        for key in expected if isinstance(expected, dict) else [None]:
            a, b = (found[key], expected[key]) if key else (found, expected)
            assert a.shape == b.shape
            limit = tolerance * max(np.abs(b).max(initial=0), 1e-2)
            np.testing.assert_allclose(a, b, rtol=0, atol=limit, err_msg=f"{name} {key or ''}\n{note}")
    return gradients
