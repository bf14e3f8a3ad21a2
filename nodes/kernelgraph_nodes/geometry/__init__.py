"""Geometry: a bundle of points, with triangles or other attributes."""

from kernelgraph_nodes.geometry import attributes, resampling, shapes, transform

__all__ = ["attributes", "resampling", "shapes", "transform"]
