"""Running a launch with a thread for each of a hash grid's points in the grid's order, so that lanes are neighbours."""

from kernelgraph.compiler.kernel.ir import INT, Kernel, Op
from kernelgraph.compiler.kernel.rewriting import Rewriter


def sort_threads(kernel: Kernel) -> Kernel:
    """For a kernel whose threads may run in any order."""
    grids = [op.args[0] for op in kernel.ops("neighbour") if op.args[0].kind == "argument"]
    is_sorted = any(op.data.name == "hash_grid_point_id" for op in kernel.ops("call"))
    return _Sorting(kernel, grids[0]).run() if kernel.rank == 1 and grids and not is_sorted else kernel


class _Sorting(Rewriter):
    def __init__(self, kernel: Kernel, grid: Op) -> None:
        super().__init__(kernel)
        self.grid = grid

    def visit_tid(self, op: Op) -> Op:
        source = self.builder.source
        return self.builder.add(
            "sorted", INT, [source("argument", self.grid.type, self.grid.data), source("tid", INT, 0)]
        )
