"""A fitting step beside a hand-written wp.Tape loop, and memory over many frames. See docs/performance.md.

    python tests/benchmarks/fitting.py [line] [heat] [nbody] [network] [memory]

The exit status is 1 if a target is missed.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import warp as wp
import warp.optim
from PIL import Image
from speed import peak_memory

import kernelgraph as kg
from kernelgraph.model import examples
from kernelgraph.model.editing import edits
from kernelgraph.model.graph import blank

GRAPHS = Path(__file__).parent / "graphs"
FOLDER = tempfile.TemporaryDirectory()
ROUNDS = 7
RATE = 1e-9
HEAD = "@wp.kernel\ndef compute(inputs: Inputs, outputs: Outputs):\n    "
LOSS = {"loss": {"type": "float[]", "shape": [1]}}


@wp.kernel
def misfit(x: wp.array[float], y: wp.array[float], p: wp.array[float], loss: wp.array[float]):
    i = wp.tid()
    miss = p[0] * x[i] + p[1] - y[i]
    wp.atomic_add(loss, 0, miss * miss / float(x.shape[0]))


@wp.kernel
def diffuse(u: wp.array2d[float], p: wp.array[float], after: wp.array2d[float]):
    i, j = wp.tid()
    rows = u[wp.max(i - 1, 0), j] + u[wp.min(i + 1, u.shape[0] - 1), j]
    around = rows + u[i, wp.max(j - 1, 0)] + u[i, wp.min(j + 1, u.shape[1] - 1)]
    here = u[i, j]
    after[i, j] = here + p[0] * (around - 4.0 * here)


@wp.kernel
def squares(x: wp.array2d[float], loss: wp.array[float]):
    i, j = wp.tid()
    wp.atomic_add(loss, 0, x[i, j] * x[i, j])


@wp.kernel
def gravity(points: wp.array[wp.vec3], p: wp.array[float], pulls: wp.array[wp.vec3]):
    i = wp.tid()
    here, softening = wp.vec3(points[i]), float(p[0])
    pull = wp.vec3(0.0)
    for j in range(points.shape[0]):
        d = points[j] - here
        r2 = wp.dot(d, d) + softening
        pull += d * (1.0 / (r2 * wp.sqrt(r2)))
    pulls[i] = pull


@wp.kernel
def lengths(x: wp.array[wp.vec3], loss: wp.array[float]):
    wp.atomic_add(loss, 0, wp.length(x[wp.tid()]) * 1.0e-6)


@wp.kernel
def hidden_layer(x: wp.array2d[float], weights: wp.array[float], bias: wp.array[float], hidden: wp.array2d[float]):
    i, o = wp.tid()
    total = float(bias[o])
    for c in range(x.shape[1]):
        total += x[i, c] * weights[o * x.shape[1] + c]
    hidden[i, o] = wp.max(total, 0.0)


@wp.kernel
def last_layer(hidden: wp.array2d[float], weights: wp.array[float], colors: wp.array2d[float]):
    i, o = wp.tid()
    total = wp.float32(0.5)
    for c in range(hidden.shape[1]):
        total += hidden[i, c] * weights[o * hidden.shape[1] + c]
    colors[i, o] = total


@wp.kernel
def mean_square(x: wp.array2d[float], target: wp.array2d[float], loss: wp.array[float]):
    i, o = wp.tid()
    miss = x[i, o] - target[i, o]
    wp.atomic_add(loss, 0, miss * miss / float(x.shape[0] * x.shape[1]))


def by_hand(forward, *starts):
    """Every buffer is made beforehand. `forward` launches the kernels."""
    values = [wp.array(np.ravel(start), dtype=float, requires_grad=True) for start in starts]
    loss, optimizer = wp.zeros(1, requires_grad=True), warp.optim.SGD(values, lr=RATE)

    def step():
        loss.zero_()
        with wp.Tape() as tape:
            forward(*values, loss)
        tape.backward(loss)
        optimizer.step([value.grad for value in values])
        tape.zero()
        return float(loss.numpy()[0])

    return step


def runner_with_loss(graph, body, inputs, links, values):
    node = {"type": "kernel", "inputs": inputs, "outputs": LOSS, "links": links, "code": HEAD + body}
    graph = edits.add_node(graph, "error", node)
    runner = kg.Runner(edits.add_node(graph, "loss", {"type": "output", "links": {"value": "error.loss"}}), "cpu")
    for name, value in values.items():
        runner.set(name, value)
    return runner


def random(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def line(count):
    x = random(count)
    body = (
        "i = wp.tid()\n    miss = inputs.slope * inputs.x[i] + inputs.offset - inputs.y[i]\n"
        "    wp.atomic_add(outputs.loss, 0, miss * miss / float(inputs.x.shape[0]))"
    )
    inputs = {"x": "float[]", "y": "float[]", "slope": "float", "offset": "float"}
    runner = runner_with_loss(blank(), body, inputs, {}, {"error.x": x, "error.y": 2 * x + 1})
    data = [wp.array(x), wp.array(2 * x + 1)]
    peer = by_hand(lambda p, loss: wp.launch(misfit, count, [*data, p, loss]), [0, 0])
    return runner.fit("loss", ["error.slope", "error.offset"], optimizer="sgd", lr=RATE).step, peer


def heat_runner(start):
    body = "i, j = wp.tid()\n    wp.atomic_add(outputs.loss, 0, inputs.x[i, j] * inputs.x[i, j])"
    graph = kg.load(GRAPHS / "heat.kgraph")
    return runner_with_loss(graph, body, {"x": "float[,]"}, {"x": "spread.heat"}, {"start": start})


def heat(side):
    start = random(side, side)
    fields = [wp.array(start), *(wp.zeros((side, side), requires_grad=True) for _ in range(200))]

    def forward(p, loss):
        for k in range(200):
            wp.launch(diffuse, start.shape, [fields[k], p, fields[k + 1]])
        wp.launch(squares, start.shape, [fields[-1], loss])

    fit = heat_runner(start).fit("loss", ["spread.rate"], frames=20, optimizer="sgd", lr=RATE)
    return fit.step, by_hand(forward, [0.2])


def nbody(count):
    points = random(count, 3)
    body = "wp.atomic_add(outputs.loss, 0, wp.length(inputs.x[wp.tid()]) * 1.0e-6)"
    graph = kg.load(GRAPHS / "nbody.kgraph")
    runner = runner_with_loss(graph, body, {"x": "vec3[]"}, {"x": "attract.force"}, {"points": points})
    given, pulls = wp.array(points, dtype=wp.vec3), wp.zeros(count, dtype=wp.vec3, requires_grad=True)

    def forward(p, loss):
        wp.launch(gravity, count, [given, p, pulls])
        wp.launch(lengths, count, [pulls, loss])

    return runner.fit("loss", ["attract.softening"], optimizer="sgd", lr=RATE).step, by_hand(forward, [0.01])


def network(pixels):
    """The example of that name, on a square of its picture."""
    path, side = examples.paths()["network"], round(pixels**0.5)
    graph = edits.add_node(kg.load(path), "waves", {"type": "output", "links": {"value": "encode.waves"}})
    runner = kg.Runner(edits.add_node(graph, "rgb", {"type": "output", "links": {"value": "photo.rgb"}}), "cpu")
    Image.open(path.with_suffix(".png")).resize((side, side)).save(photo := Path(FOLDER.name) / f"{side}.png")
    runner.set("photo.path", photo)
    waves, target = (wp.array(runner.run()[name].reshape(pixels, -1)) for name in ("waves", "rgb"))
    hidden, colors = (wp.zeros((pixels, count), requires_grad=True) for count in (40, 3))

    def forward(weights1, bias1, weights2, loss):
        wp.launch(hidden_layer, hidden.shape, [waves, weights1, bias1, hidden])
        wp.launch(last_layer, colors.shape, [hidden, weights2, colors])
        wp.launch(mean_square, colors.shape, [colors, target, loss])

    fit = runner.fit("loss", ["weights1", "bias1", "weights2"], optimizer="sgd", lr=RATE)
    return fit.step, by_hand(forward, *fit.values.values())


def speed(case, size):
    steps = case(size)
    np.testing.assert_allclose(*([step(), step(), step()] for step in steps), rtol=1e-2)
    best = [np.inf, np.inf]
    for _ in range(ROUNDS):
        for side, step in enumerate(steps):
            until = time.perf_counter() + 0.1
            while (began := time.perf_counter()) < until:
                step()
                best[side] = min(best[side], time.perf_counter() - began)
    ours, theirs = best
    print(f"| {case.__name__} | {size:,} | {ours * 1e3:.3g} | {theirs * 1e3:.3g} | {theirs / ours:.2f} |", flush=True)
    return ours <= theirs


def peak(frames):
    """In MiB, of a process that takes heat's gradient with 4 MiB of state. With no frames, the state is tiny."""
    return peak_memory([__file__, "--frames", str(frames)]) / 2**20


def memory():
    empty = min(peak(0), peak(0))  # the first may have had to compile
    short, long = peak(100) - empty, peak(1000) - empty
    print(
        f"\nAbove an empty run: {short:.0f} MiB at 100 frames, {long:.0f} at 1,000; {long / short:.2f} times (under 5)"
    )
    return long < 5 * short


def main(arguments):
    if arguments[:1] == ["--frames"]:
        frames = int(arguments[1])
        heat_runner(random(1024, 1024) if frames else random(2, 2)).gradients("loss", ["spread.rate"], frames or 2)
        return True
    wp.set_device("cpu")
    print("| Case | Size | Kernelgraph, ms | wp.Tape, ms | Speed-up |\n|---|---|---|---|---|")
    sizes = {line: (1000, 100_000, 1_000_000), heat: (32, 256), nbody: (100, 2000), network: (64, 4096)}
    chosen = arguments or ["line", "heat", "nbody", "network", "memory"]
    met = [speed(case, size) for case in sizes if case.__name__ in chosen for size in sizes[case]]
    return all([*met, "memory" not in chosen or memory()])


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
