"""The reading and writing of volumes that takes Warp, which the table of formats must not import."""

from collections.abc import Mapping
from pathlib import Path

from kernelgraph.formats import nanovdb, openvdb, volumes
from kernelgraph.formats.files import reading, writing
from kernelgraph.formats.grids import Grid
from kernelgraph.model.values import Bundle


def read(path: Path, name: str = "") -> Bundle:
    """The grid with this name, or else the first."""
    return completed(volumes.read(path, name), path, name)


def completed(parts: Bundle, path: Path, name: str = "") -> Bundle:
    """The volume, from what `volumes.read` gave."""
    with reading(path, "NanoVDB" if "nanovdb" in parts else "OpenVDB"):
        return nanovdb.selected(parts, name) if "nanovdb" in parts else nanovdb.of_grid(Grid(**parts))


def write(path: Path, named: Mapping[str, Bundle]) -> None:
    with writing(path, volumes.SUFFIXES) as file:
        if path.suffix.lower() == ".vdb":
            openvdb.write(file, {name: nanovdb.to_grid(volume) for name, volume in named.items()})
        else:
            file.write(nanovdb.packed({name: nanovdb.buffer_of(volume) for name, volume in named.items()}, True))
