"""The examples, icons and theme that ship with Kernelgraph."""
