"""Playback with 200 keyed values, beside the same graph with none.

    python tests/benchmarks/animation.py [SECONDS]

It needs a display, or xvfb-run. The exit status is 1 if keys cost more than a tenth of the graph's own frame rate.
"""

import sys
from statistics import median

import numpy as np

import kernelgraph as kg
from editor import settle, show, wait
from kernelgraph.editor import application, system
from kernelgraph.editor.window import Window

KERNELS, INPUTS, KEYS, FRAMES, ROUNDS = 20, 10, 24, 24_000, 3
CODE = """
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    i, j = wp.tid()
    x = 0.01 * float(j) + inputs.time
    outputs.image[i, j] += {terms}
"""


def layers(is_keyed):
    """A picture that changes on every frame anyway. Half of the values are on kernels, and half on Input nodes."""
    builder, random, image = kg.Builder(), np.random.default_rng(0), "blank.result"
    builder.configure(frames=FRAMES)
    builder.add("clock", "time")
    builder.add("blank", "array.fill", values={"shape": [256, 256]})
    names = [f"v{k}" for k in range(INPUTS)]
    code = CODE.format(
        terms=" + ".join(f"inputs.{a} * wp.sin(inputs.{b} * x)" for a, b in zip(names[::2], names[1::2], strict=True))
    )

    def held(ports):
        frames = {port: np.sort(random.choice(FRAMES, KEYS, replace=False)) for port in ports}
        keys = {port: [{"frame": f, "value": random.random()} for f in [0, *1 + frames[port]]] for port in ports}
        return {"keys": keys} if is_keyed else {"values": dict.fromkeys(ports, 0.5)}

    for k in range(KERNELS):
        linked = {name: f"p{k}_{name}.value" for name in names[: INPUTS // 2]}
        for name in linked:
            builder.add(f"p{k}_{name}", "input", data="float", **held(["value"]))
        builder.add(
            f"layer{k}",
            "kernel",
            code=code,
            inputs={"image": "float[,]", "time": "float"} | dict.fromkeys(names, "float"),
            outputs={"image": "float[,]"},
            links={"image": image, "time": "clock.time"} | linked,
            **held(names[INPUTS // 2 :]),
        )
        image = f"layer{k}.image"
    builder.add("picture", "output", links={"value": image})
    return builder.graph


def rate(window, graph, seconds):
    """With nothing selected, the ruler shows every key and the inspector every Input node."""
    session = window.session
    show(window, graph)
    session.play(True)
    wait(lambda: session.frame > 5)  # for what only playing compiles
    first = session.frame
    wait(milliseconds=round(1000 * seconds))
    played = session.frame - first
    session.play(False)
    settle(window)
    return played / seconds


def main(seconds=4.0):
    system.prepare(needs_display=True)
    application.start()
    (window := Window(remember=False)).show()
    graphs, shares = [layers(is_keyed) for is_keyed in (False, True)], []
    for is_uncapped in (False, True):
        window.session.set_uncapped(is_uncapped)
        rates = [[rate(window, graph, seconds) for graph in graphs] for _ in range(ROUNDS)]
        plain, keyed = map(median, zip(*rates, strict=True))
        shares.append(keyed / plain)
        mode = "uncapped" if is_uncapped else "at 60 fps"
        print(f"{mode}: {keyed:.1f} frames a second with keys, and {plain:.1f} with none: {shares[-1]:.0%}")
    window.session.close()
    return shares[0] >= 0.9


if __name__ == "__main__":
    sys.exit(not main(*map(float, sys.argv[1:])))
