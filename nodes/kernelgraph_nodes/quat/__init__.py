"""Quaternions."""

from kernelgraph_nodes.quat import rotations

__all__ = ["rotations"]
