"""A graph as steps, regions and fused launches."""
