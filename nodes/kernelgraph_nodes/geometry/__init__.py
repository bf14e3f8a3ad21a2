"""Geometry: a bundle of points, with triangles or other attributes."""

from kernelgraph_nodes.geometry import attributes, merge, scatter, shapes, transform

__all__ = ["attributes", "merge", "scatter", "shapes", "transform"]
