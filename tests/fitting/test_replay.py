"""A fit runs the programs of its first step again, for as long as they hold. `differences` checks many more kernels."""

import numpy as np
import pytest

import kernelgraph as kg
from differences import with_loss
from kernelgraph.model import examples
from kernelgraph.runtime.gradients.objective import Objective
from support import kernel, line_fit, typed

BOTH = ["slope", "error.offset"]
X = [0.5, 1.5, 2.5]
WEIGHTS = np.cos(np.arange(3))


@pytest.fixture
def passes(monkeypatch):
    """Grows with each that traces the graph."""
    taken, traced = [], Objective._traced
    monkeypatch.setattr(Objective, "_traced", lambda self: taken.append(1) or traced(self))
    return taken


def each(expression, source="x.value", takes="double[]", gives="double[]", k="double", **keys):
    body = f"i = wp.tid()\noutputs.y[i] = {expression}"
    inputs, links = {"x": takes, "k": k}, {"x": source} | keys.pop("links", {})
    return kernel(body, inputs=inputs, outputs={"y": gives}, links=links, **keys)


def scaled(source="x.value", **keys):
    return each("inputs.x[i] * inputs.k", source, values={"k": 1.0}, **keys)


def descending(runner, lr=0.1):
    return runner.fit("loss", ["k.k"], optimizer="sgd", lr=lr)


def test_steps_are_replays_with_the_same_results_and_counts(passes, monkeypatch):
    def outcome():
        runner = kg.Runner(line_fit(), "cpu")
        fit = runner.fit("loss", BOTH, lr=0.1)
        fit.run(20)
        return fit.losses, fit.values, runner.stats.launches, runner.stats.evaluated

    replayed = outcome()
    assert len(passes) == 1
    monkeypatch.setattr(Objective, "_still_fits", lambda *_: False)
    assert outcome() == replayed and len(passes) == 22


def test_results_that_were_handed_out_stay_as_they_were():
    runner = kg.Runner(line_fit(), "cpu")
    fit = runner.fit("loss", BOTH, lr=0.1)
    loss, values = runner.run(copy=False)["loss"], fit.values
    fit.run(3)
    assert loss == fit.losses[0] and values["slope"] == 0.5
    runner.set("slope", 0.5)
    runner.set("error.offset", 0.0)
    assert runner.run()["loss"] == fit.losses[0]


def test_a_network_is_traced_once(passes):
    fit = kg.Runner(kg.load(examples.paths()["network"]), "cpu").fit()
    assert fit.run(10) < fit.losses[0] and len(passes) == 1


def test_batches_of_one_size_are_traced_once(passes):
    runner = with_loss("k.y", x=typed("double[]"), k=scaled())
    runner.set("x", X)
    fit = descending(runner)
    for batch in (np.ones(3), np.arange(3.0), np.ones(2), np.arange(2.0)):
        runner.set("x", batch)
        assert fit.loss == pytest.approx(fit.values["k.k"] * WEIGHTS[: len(batch)] @ batch)
        fit.step()
    assert len(passes) == 2


@pytest.mark.parametrize("is_reset", [False, True])
def test_other_data(is_reset):
    runner = with_loss("k.y", x=typed("double[]", X), k=scaled())
    fit = descending(runner)
    fit.run(2)
    runner.set("x", np.ones(3))
    if is_reset:
        fit.reset()
    assert fit.loss == pytest.approx(fit.values["k.k"] * WEIGHTS.sum())


def test_a_file_that_changes(tmp_path):
    np.save(path := tmp_path / "x.npy", X)
    reader = {"type": "file.read_array", "values": {"path": str(path)}}
    fit = descending(with_loss("k.y", x=reader, k=scaled("x.array")))
    fit.run(2)
    np.save(path, np.ones(3))
    fit.step()
    assert fit.loss == pytest.approx(fit.values["k.k"] * WEIGHTS.sum())


def test_python_code_is_run_again_when_results_are_forgotten():
    code = "import numpy as np\ndef compute(inputs, outputs):\n    outputs.x = np.random.default_rng().random(3)"
    runner = with_loss("k.y", x={"type": "python", "outputs": {"x": "double[]"}, "code": code}, k=scaled("x.x"))
    fit = descending(runner, lr=1e-30)
    for _ in range(3):
        runner.invalidate()
        fit.step()
    assert len(set(fit.losses)) == 3


def test_integers_that_depend_on_the_value():
    runner = with_loss(
        "last.y",
        x=typed("double[]", X),
        k=typed("double", 1.0),
        whole=each("int(inputs.x[i] * inputs.k)", gives="int[]", links={"k": "k.value"}),
        back=each("wp.float64(inputs.x[i])", "whole.y", "int[]"),
        last=each("inputs.x[i] * inputs.k", "back.y", links={"k": "k.value"}),
    )
    fit = runner.fit("loss", ["k"], lr=0.4)
    fit.run(3)
    k = fit.values["k"]
    assert k > 2 and fit.loss == pytest.approx(WEIGHTS @ np.trunc(np.multiply(X, k)) * k)


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (each("inputs.x[int(inputs.x[0] * wp.float64(2.0))]", "k.y"), "line 4: index .* is outside"),
        (each("inputs.x[i]", "k.y", takes={"type": "double[]", "max": 4}), "above the maximum, 4"),
        (each("inputs.x[i] + wp.sqrt(wp.float64(4.0) - inputs.x[2]) * wp.float64(0.001)", "k.y"), "the loss is NaN"),
    ],
)
def test_a_failure_in_a_replay_is_put_into_words(last, words, passes):
    runner = with_loss("flip.y", x=typed("double[]", X), k=scaled(), last=last, flip=each("-inputs.x[i]", "last.y"))
    fit = descending(runner, lr=0.5)
    with pytest.raises(kg.Error, match=words):
        fit.run(100)
    assert len(passes) == 1 and len(fit.losses) > 2
    assert fit.loss == fit.losses[-1]
