"""The `array` family. Axes and indices are as in NumPy, but never count an element's components."""

from kernelgraph_nodes.array_sources import coordinates, coordinates_3d, fill, linspace, random, random_normal

__all__ = ["coordinates", "coordinates_3d", "fill", "linspace", "random", "random_normal"]
