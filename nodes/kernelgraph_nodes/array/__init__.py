"""The `array` family. Axes and indices are as in NumPy, but never count an element's components."""

from kernelgraph_nodes.array import algebra, draws, extras, fourier, reductions, sorting, sources, structure

__all__ = ["algebra", "draws", "extras", "fourier", "reductions", "sorting", "sources", "structure"]
