"""Volumes, as the bundles that kernels take."""

from pathlib import Path

import numpy as np

from kernelgraph.formats import openvdb
from kernelgraph.formats.files import contents, reading
from kernelgraph.model.values import Array, Bundle

SUFFIXES = (".vdb", ".nvdb")


def read(path: Path, name: str = "") -> Bundle:
    """As far as it can be read without Warp: a NanoVDB file's bytes, or the parts of an OpenVDB file's `Grid`.

    `volume_files.completed` makes a volume of either.
    """
    with reading(path, "OpenVDB"):
        data = contents(path)
        if data.startswith(openvdb.SIGNATURE) or (path.suffix.lower() == ".vdb" and not data.startswith(b"NanoVDB")):
            return openvdb.read(data, name)._asdict()
    return {"nanovdb": np.frombuffer(data, np.uint8)}


def dense(values: Array) -> Bundle:
    """Voxels of size 1, from the origin."""
    return {"values": values, "origin": np.zeros(3), "voxel_size": np.ones(()), "background": np.zeros(())}
