"""Spatial structures."""

from kernelgraph_nodes.spatial import structures

__all__ = ["structures"]
