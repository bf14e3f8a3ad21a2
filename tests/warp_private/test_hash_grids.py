"""A hash grid that we fill answers as one that Warp builds."""

import numpy as np
import pytest
import warp as wp

from kernelgraph.model.types import Type
from kernelgraph.runtime.devices import start_warp
from kernelgraph.runtime.launching.hash_grids import hash_grid
from kernelgraph.runtime.value import Value
from support import random


@wp.kernel(enable_backward=False, module="unique")
def visit(grid: wp.uint64, points: wp.array[wp.vec3], order: wp.array[int], digests: wp.array[int]):
    i = wp.tid()
    order[i] = wp.hash_grid_point_id(grid, i)
    for j in wp.hash_grid_query(grid, points[i], 0.7):
        digests[i] = 31 * digests[i] + j + 1


def answers(grid, points):
    found = [wp.zeros(len(points), dtype=int, device="cpu") for _ in range(2)]
    wp.launch(visit, len(points), [grid.id, points, *found], device="cpu")
    return [each.numpy().tolist() for each in found]


@pytest.mark.parametrize("cells", [(8, 4, 16), (5, 7, 3)])
def test_its_order_and_its_neighbours(cells):
    start_warp()
    cpu = wp.get_device("cpu")
    ours, theirs = None, wp.HashGrid(*cells, device=cpu)
    for count, size in (300, 0.7), (2000, 0.3), (40, 1.1):
        points = 9 * random(count, 3) - 5
        parts = {
            "points": Value(Type("vec3", 1), points),
            "cell_size": Value(Type("float"), np.asarray(size, np.float32)),
            "dimensions": Value(Type("vec3i"), np.array(cells, np.int32)),
        }
        theirs.build(array := wp.array(points, dtype=wp.vec3, device=cpu), size)
        assert answers(ours := hash_grid(parts, ours, cpu), array) == answers(theirs, array)
