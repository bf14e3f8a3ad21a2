"""Small matrices."""

from kernelgraph_nodes.matrix import algebra

__all__ = ["algebra"]
