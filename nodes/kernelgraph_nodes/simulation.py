"""Simulations. Each is a graph file, which users can open and change."""

from kernelgraph import group
from kernelgraph_nodes.meshes import GROUPS

waves = group("sim.waves", GROUPS / "waves.kgraph")
particles = group("sim.particles", GROUPS / "particles.kgraph")
cloth = group("sim.cloth", GROUPS / "cloth.kgraph")
