"""Linear solvers."""

from kernelgraph_nodes.solve import matrix_free, poisson, sparse

__all__ = ["matrix_free", "poisson", "sparse"]
