"""Geometry: a bundle of points, with triangles or other attributes."""

from kernelgraph_nodes.geometry import attributes, copies, delete, merge, scatter, shapes, transform, tubes

__all__ = ["attributes", "copies", "delete", "merge", "scatter", "shapes", "transform", "tubes"]
