"""A 1080p clip played through a simple kernel, beside decoding it alone.

    python tests/benchmarks/video.py [HEIGHT]

The clip is H.264 with grain, at a camera's 50 Mbit/s. The exit status is 1 if it plays at under 70% of the rate at
which PyAV, on all cores, decodes it to YUV and does nothing more.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import av
import numpy as np
from targets import Targets, print_row

import kernelgraph as kg

FRAMES, FPS, ROUNDS, BITS_A_PIXEL = 60, 25, 5, 50e6 / (1920 * 1080)
CODE = """
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    i, j = wp.tid()
    outputs.graded[i, j] = wp.cw_mul(inputs.picture[i, j], wp.vec3(1.1, 1.0, 0.8)) + wp.vec3(0.02)
"""


def write_clip(path, height):
    """A pan across a pattern."""
    width, random = height * 16 // 9, np.random.default_rng(0)
    y, x = np.mgrid[: height * 3 // 2, : width + 4 * FRAMES]
    scene = (120 + 50 * np.sin(x / 90 + 3 * np.sin(y / 70)) + 20 * np.sin(x * y / 9000)).astype(np.uint8)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", FPS, options={"preset": "veryfast"})
        stream.width, stream.height, stream.bit_rate = width, height, int(BITS_A_PIXEL * width * height)
        for number in range(FRAMES):
            planes = scene[:, 4 * number :][:, :width] + random.integers(0, 12, (len(scene), width), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())


def decode(path, convert=lambda frame: frame):
    with av.open(str(path)) as container:
        container.streams.video[0].thread_type = "AUTO"
        for frame in container.decode(video=0):
            convert(frame)


def player(path):
    builder = kg.Builder()
    builder.configure(frames=FRAMES, fps=FPS)
    builder.add("clip", "file.read_video", values={"path": str(path)})
    ports = {"inputs": {"picture": "color3[,]"}, "outputs": {"graded": "color3[,]"}}
    builder.add("grade", "kernel", code=CODE, links={"picture": "clip.rgb"}, **ports)
    builder.add("graded", "output", links={"value": "grade.graded"})
    runner = kg.Runner(builder.graph, device="cpu")
    return lambda: runner.run(copy=False)


def main(height=1080):
    with tempfile.TemporaryDirectory() as folder:
        write_clip(path := Path(folder, "clip.mp4"), int(height))
        entrants = {
            "decoded": lambda: decode(path),
            "decoded to 8-bit RGB": lambda: decode(path, lambda frame: frame.to_ndarray(format="rgb24")),
            "through a kernel": player(path),
        }
        rates = {name: [] for name in entrants}
        for _ in range(1 + ROUNDS):  # the first compiles
            for name, play in entrants.items():
                began = time.perf_counter()
                play()
                rates[name].append(FRAMES / (time.perf_counter() - began))
    alone, as_rgb, ours = (median(found[1:]) for found in rates.values())
    print_row("Frames a second", *rates, is_heading=True)
    print_row(f"{height}p", *(f"{rate:.0f}" for rate in (alone, as_rgb, ours)))
    targets = Targets()
    targets.target("Through a kernel, over decoding alone", ours / alone, least=0.7)
    targets.target("Through a kernel, over decoding to 8-bit RGB", ours / as_rgb)
    return targets.show()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
