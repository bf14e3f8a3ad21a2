"""The `file` family. A reader runs again when its file changes, or one that the file refers to."""

from kernelgraph.formats.references import referenced
from kernelgraph.model.storage import dependencies
from kernelgraph_nodes.file import data, footage, geometry, scientific, volumes

__all__ = ["data", "footage", "geometry", "scientific", "volumes"]

dependencies.finders.append(referenced)
