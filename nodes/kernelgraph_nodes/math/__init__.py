"""Maths and logic, element by element."""

from kernelgraph_nodes.math import arithmetic, bits, logic, trigonometry

__all__ = ["arithmetic", "bits", "logic", "trigonometry"]
