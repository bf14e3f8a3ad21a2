"""Colours."""

from kernelgraph_nodes.color import mapping

__all__ = ["mapping"]
