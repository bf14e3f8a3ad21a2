"""Images and fields."""

from kernelgraph_nodes.image import compositing, filters, glow, text

__all__ = ["compositing", "filters", "glow", "text"]
