"""The renderer's time against its samples, against its triangles, and against the same kernel launched by plain Warp.

python tests/benchmarks/render.py [--width N]
"""

import argparse
import sys
import time

import numpy as np

import kernelgraph as kg


def knobbly_ball(triangles):
    """The same shape for any number of triangles."""
    rows = round((triangles / 4) ** 0.5)
    down, around = np.meshgrid(np.linspace(0, np.pi, rows + 1), np.linspace(0, 2 * np.pi, 2 * rows + 1), indexing="ij")
    radius = 1 + 0.15 * np.sin(6 * down) * np.sin(6 * around)
    points = radius * [np.sin(down) * np.cos(around), np.cos(down), np.sin(down) * np.sin(around)]
    grid = np.arange(down.size, dtype=np.int32).reshape(down.shape)
    a, b, c, d = (corner.ravel() for corner in (grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]))
    return {"points": points.reshape(3, -1).T.astype(np.float32), "triangles": np.c_[a, b, c, a, c, d].reshape(-1, 3)}


def seconds(width, triangles, samples, **options):
    """The best of two renders, each of which builds its tree."""
    builder = kg.Builder()
    builder.add("render", "render.scene", values={"floor": True, "width": width, "height": width * 9 // 16})
    runner, geometry, times = kg.Runner(builder.graph, **options), knobbly_ball(triangles), []
    for count in (1, samples, samples):  # the first compiles
        runner.set("render.geometry", geometry)
        runner.set("render.samples", count)
        began = time.perf_counter()
        runner.run()
        times.append(time.perf_counter() - began)
    return min(times[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=640)
    width = parser.parse_args().width
    few, usual = seconds(width, 10_000, 4), seconds(width, 10_000, 16)
    large, plain = seconds(width, 1_000_000, 16), seconds(width, 10_000, 4, optimize=False, checked=False)
    rows = [
        ("16 samples against 4", usual / few, "3.4 to 4.6", 3.4 < usual / few < 4.6),
        ("1,000,000 triangles against 10,000", large / usual, "under 3", large / usual < 3),
        ("plain Warp against Kernelgraph", plain / few, "at least 1.7", plain / few >= 1.7),
    ]
    print(f"{width} × {width * 9 // 16}, 16 samples, 10,000 triangles: {usual:.2f} s")
    for name, ratio, target, is_met in rows:
        print(f"{name:36} {ratio:5.2f}×  ({target}){'' if is_met else '  MISSED'}")
    return not all(row[-1] for row in rows)


if __name__ == "__main__":
    sys.exit(main())
