"""Noise."""

from kernelgraph_nodes.noise import fields

__all__ = ["fields"]
