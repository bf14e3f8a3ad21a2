"""Nodes that read and write volumes."""

from pathlib import Path
from typing import Annotated

from kernelgraph import Port, node
from kernelgraph.formats import volume_files, volumes
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Bundle

Another = Annotated[Bundle, Port("Another grid for the same file.", type="volume", optional=True)]
Name = Annotated[str, Port("The name of that grid.")]


@node("file.read_volume", host=True, synonyms=["load", "open", "import", "vdb", "openvdb", "nanovdb"])
def read_volume(
    path: Annotated[Path, Port("An OpenVDB .vdb or a NanoVDB .nvdb file, or a sequence.", sequence=volumes.SUFFIXES)],
    name: Annotated[str, Port("Of the grid, such as density. Empty for the first.")] = "",
) -> Annotated[Bundle, Port("For a kernel's volume input.", type="volume", name="volume")]:
    """One grid of an OpenVDB or NanoVDB file, where its transform puts it."""
    return volume_files.read(path, name)


@node("file.write_volume", host=True, writes=True, synonyms=["save", "export", "vdb", "openvdb", "nanovdb"])
def write_volume(
    *,
    volume: Annotated[Bundle, Port("Of floats or of vectors.", type="volume")],
    path: Annotated[Path, Port("A .vdb file for OpenVDB, or .nvdb for NanoVDB.")],
    name: Name = "density",
    volume2: Another,
    name2: Name = "temperature",
    volume3: Another,
    name3: Name = "velocity",
) -> None:
    """Save up to three volumes as the named grids of one file, for Blender, Houdini and the like.

    Blocks of voxels that hold only the background take no room.
    """
    given = [(name, volume), *((label, other) for label, other in ((name2, volume2), (name3, volume3)) if other)]
    if len(dict(given)) < len(given):
        raise InputError("two of the volumes have the same name; give each its own")
    volume_files.write(path, dict(given))
