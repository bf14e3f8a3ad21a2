"""Images and fields."""

from kernelgraph_nodes.image import filters

__all__ = ["filters"]
