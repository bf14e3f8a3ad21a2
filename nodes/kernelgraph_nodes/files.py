"""The `file` family. A reader runs again when its file changes, or one that the file refers to."""

# ruff: noqa: F403 (importing a module here is what registers its nodes)
from kernelgraph.formats.references import referenced
from kernelgraph.model.storage import dependencies
from kernelgraph_nodes.file_data import *
from kernelgraph_nodes.file_geometry import *

dependencies.finders.append(referenced)
