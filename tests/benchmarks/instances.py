"""The memory of 100,000 copies of a shape of 1,000 triangles, beside that of the points and the shape alone.

    python tests/benchmarks/instances.py

The exit status is 1 if a target is missed.
"""

import sys
import tracemalloc

import numpy as np
from targets import Targets, print_row

import kernelgraph as kg

COUNT = 100_000
SOURCES = """
format = 1
nodes.points = { type = "input", data = "bundle" }
nodes.shape = { type = "geometry.torus", values = { sides = 25, tube_sides = 20 } }
"""
APART = """
nodes.a = { type = "output", links = { value = "shape.geometry" } }
nodes.b = { type = "output", links = { value = "points.value" } }
"""
COPIED = """
nodes.copies = { type = "geometry.copy_to_points", links = { shape = "shape.geometry", points = "points.value" } }
nodes.moved = { type = "geometry.transform", links = { geometry = "copies.geometry" }, values.rotation = [0, 9, 0] }
nodes.a = { type = "output", links = { value = "moved.geometry" } }
"""


def peak(text, points):
    """The most bytes held at once, from setting the points to having the results. On the CPU, arrays are NumPy's."""
    for _ in range(2):  # the first compiles the kernels
        runner = kg.Runner(kg.loads(SOURCES + text), "cpu")
        tracemalloc.start()
        runner.set("points", points)
        runner.run()
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return most


if __name__ == "__main__":
    targets, random = Targets(), np.random.default_rng(0)
    sizes = {"points": (3,), "orientations": (4,), "scales": (), "colors": (3,)}
    full = {name: random.random((COUNT, *size), np.float32) for name, size in sizes.items()}
    print_row("Points with", "Apart, MB", "As copies, MB", is_heading=True)
    for title, points in {"positions": {"points": full["points"]}, "orientations, scales and colours": full}.items():
        apart, copied = peak(APART, points), peak(COPIED, points)
        print_row(title, f"{apart / 1e6:.2f}", f"{copied / 1e6:.2f}")
        targets.target(f"Memory of copies over that of the points and the shape ({title})", copied / apart, most=2)
    sys.exit(int(targets.show()))
