"""Vectors."""

from kernelgraph_nodes.vector import algebra

__all__ = ["algebra"]
