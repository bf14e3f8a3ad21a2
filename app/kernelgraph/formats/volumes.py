"""Volumes, as the bundles that kernels take."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

import numpy as np

from kernelgraph.formats import openvdb
from kernelgraph.formats.files import contents, reading, writing
from kernelgraph.model.values import Array, Bundle

SUFFIXES = (".vdb", ".nvdb")


def read(path: Path, name: str = "") -> Bundle:
    """The grid with this name, or else the first."""
    with reading(path, "a volume"):
        data = contents(path)
    if data.startswith(openvdb.SIGNATURE) or (path.suffix.lower() == ".vdb" and not data.startswith(b"NanoVDB")):
        with reading(path, "OpenVDB"):
            volume: Bundle = _nanovdb().of_grid(openvdb.read(data, name))
    else:
        with reading(path, "NanoVDB"):
            volume = _nanovdb().selected({"nanovdb": np.frombuffer(data, np.uint8)}, name)
    return volume


def write(path: Path, named: Mapping[str, Bundle]) -> None:
    nanovdb = _nanovdb()
    with writing(path, SUFFIXES) as file:
        if path.suffix.lower() == ".vdb":
            openvdb.write(file, {name: nanovdb.to_grid(volume) for name, volume in named.items()})
        else:
            file.write(nanovdb.packed({name: nanovdb.buffer_of(volume) for name, volume in named.items()}, True))


def _nanovdb() -> ModuleType:
    """It imports Warp. The editor must not, and uses this module's suffixes."""
    return importlib.import_module("kernelgraph.formats.nanovdb")


def dense(values: Array) -> Bundle:
    """Voxels of size 1, from the origin."""
    return {"values": values, "origin": np.zeros(3), "voxel_size": np.ones(()), "background": np.zeros(())}
