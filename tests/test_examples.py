"""Each example is checked against its subject, and compiles for CUDA."""

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.model import edits, examples
from kernelgraph.runtime.checking import compile_ahead
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from support import output


def runner(name, device, probe=None):
    graph = kg.load(examples.paths()[name])
    return kg.Runner(edits.add_node(graph, "probe", output(probe)) if probe else graph, device=device)


def pond(device):
    """Drops move water but add none, apart from the few that the edge cuts."""
    height = runner("pond", device, "waves.water").run(frames=120)["probe"][..., 0]
    assert abs(height.mean()) < 0.05 * height.std()


def coral(device):
    simulation = runner("coral", device, "state.value")
    state = simulation.run(frames=5)["probe"].astype(float)
    for _ in range(16):
        spread = sum(np.roll(state, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * state
        u, v = state[..., 0], state[..., 1]
        state = state + spread * [0.2, 0.1] + np.stack([0.0545 * (1 - u) - u * v * v, u * v * v - 0.1165 * v], -1)
    np.testing.assert_allclose(simulation.step()["probe"], state, atol=1e-5)


def attractor(device):
    """On the attractor, the mean of x squared is 8/3 of the mean height."""
    points = runner("attractor", device).run()["points"]
    assert (points[:, 0] ** 2).mean() == pytest.approx(8 / 3 * points[:, 1].mean(), rel=0.05)


def marbles(device):
    """With no gloss, the middle of the picture has the paint of the big marble."""
    scene = runner("marbles", device)
    scene.set("gloss", 0)
    middle = scene.run()["picture"][180, 280] ** 2
    paint = 1 + np.cos(6.3 + np.array([0, -2.1, 2.1]))
    np.testing.assert_allclose(middle / middle.sum(), paint / paint.sum(), atol=0.01)


def halftone(device):
    """From a distance, the print looks like the photo."""
    results = runner("halftone", device, "photo.rgb").run()
    printed, photo = (results[name].reshape(15, 40, 20, 40, 3).mean(axis=(1, 3)) for name in ("picture", "probe"))
    assert np.corrcoef(printed.ravel(), photo.ravel())[0, 1] > 0.98


def harmonics(device):
    spectrum = np.abs(np.fft.rfft(runner("harmonics", device).run()["wave"]))[2:40:2] / 1000
    np.testing.assert_allclose(spectrum, [4 / np.pi / n * (n % 2) * (n < 16) for n in range(1, 20)], atol=1e-4)


@pytest.mark.parametrize("name", examples.paths())
def test_it_is_true_to_its_subject(name, device):
    globals()[name](device)


@pytest.mark.parametrize("name", examples.paths())
def test_it_compiles_to_ptx(name, kernel_cache):
    evaluator = Evaluator(kg.load(examples.paths()[name]), Options())
    before = len(list(kernel_cache.rglob("*.sm90.ptx")))
    kernels = [step for step in evaluator.plan.steps.values() if step.spec.type == "kernel"]
    for step in kernels:
        compile_ahead(evaluator, step, for_cuda=True)
    assert len(list(kernel_cache.rglob("*.sm90.ptx"))) - before == len(kernels) > 0
