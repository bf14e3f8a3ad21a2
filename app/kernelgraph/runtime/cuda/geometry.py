"""The check that a moving mesh has not turned inside out, made on the GPU.

If it fails it only sets the fault record. The frame is then evaluated again, and the host makes the check itself.
"""

from typing import Any

import numpy as np
import warp as wp

from kernelgraph.model.values import Array
from kernelgraph.runtime.cuda import kernels
from kernelgraph.runtime.cuda.faults import Faults
from kernelgraph.runtime.failures import capturing


class Volumes:
    """Those of a mesh's closed shells. While all are positive, no shell has turned inside out."""

    def __init__(self, points: Any, triangles: Array, shells: Array) -> None:
        """`shells` has each triangle's number in `orientation.Shells`, where 0 is for those that close none."""
        rows = np.column_stack([triangles, shells])[np.argsort(shells, kind="stable")[(shells == 0).sum() :]]
        self.device = device = points.device
        self._volumes = wp.zeros(int(shells.max()) + 1, dtype=wp.float64, device=device)
        arguments = [points, wp.array(rows.astype(np.int32), dtype=wp.vec4i, device=device), self._volumes]
        threads = max(1, -(-len(rows) // kernels.TRIANGLES_PER_THREAD))
        self._add = kernels.recorded(kernels.add_volumes, threads, arguments, device)

    def are_positive(self) -> bool:
        self._measure()
        with capturing:
            return bool((self._volumes.numpy() >= 0).all())

    def expect_positive(self, faults: Faults) -> None:
        self._measure()
        arguments = [self._volumes, faults.expect(self.device)]
        kernels.recorded(kernels.flag_negative, self._volumes.size, arguments, self.device).launch()

    def _measure(self) -> None:
        self._volumes.zero_()
        self._add.launch()
