"""The `learn` family, with PyTorch's layouts, names and defaults."""

from kernelgraph_nodes.learn import activations, layers, losses, parameter

__all__ = ["activations", "layers", "losses", "parameter"]
