"""Spatial structures."""

from kernelgraph_nodes.spatial import marching_cubes, structures

__all__ = ["marching_cubes", "structures"]
