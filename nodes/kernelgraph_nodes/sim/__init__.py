"""Simulations. Each is a graph file, which users can open and change."""

from pathlib import Path

from kernelgraph import group

waves = group("sim.waves", Path(__file__).with_name("waves.kgraph"), synonyms=["ripple", "water"])
particles = group("sim.particles", Path(__file__).with_name("particles.kgraph"), synonyms=["grains", "sand", "pop"])
cloth = group("sim.cloth", Path(__file__).with_name("cloth.kgraph"), synonyms=["fabric", "vellum", "xpbd"])
smoke = group("sim.smoke", Path(__file__).with_name("smoke.kgraph"), synonyms=["fluid", "pyro", "gas", "plume"])
