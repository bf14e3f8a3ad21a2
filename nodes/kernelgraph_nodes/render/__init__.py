"""Rendering."""

from kernelgraph_nodes.render import camera, lights, scene

__all__ = ["camera", "lights", "scene"]
