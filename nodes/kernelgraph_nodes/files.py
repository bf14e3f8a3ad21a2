"""The `file` family. A reader runs again when its file changes."""

# ruff: noqa: F403 (importing a module here is what registers its nodes)
from kernelgraph_nodes.file_data import *
from kernelgraph_nodes.file_geometry import *
