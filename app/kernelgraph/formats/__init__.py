"""Data files in and out."""

import math
from pathlib import Path

import numpy as np

from kernelgraph.formats import arrays, images, meshes, tables, volumes
from kernelgraph.model.errors import InputError
from kernelgraph.model.types import ANY, GEOMETRY, Type
from kernelgraph.model.values import Array, Bundle

_SUFFIXES = (".npy", ".npz", *tables.SUFFIXES, *images.SUFFIXES, *meshes.READABLE, ".nvdb")


def read(path: Path, target: Type) -> Array | Bundle:
    """A data file, by its suffix, in the form that suits `target`."""
    suffix, wants_array = path.suffix.lower(), not (target.is_bundle or target == ANY)
    if suffix == ".npy":
        array = arrays.read(path)
        return volumes.dense(array) if target.name == "volume" else array
    if suffix == ".npz":
        bundle = arrays.read_bundle(path)
        if wants_array and len(bundle) != 1:
            message = f"it holds {len(bundle)} arrays, but the input takes one {target}; save that one as .npy"
            raise InputError(message, file=str(path))
        return next(iter(bundle.values())) if wants_array else bundle
    if suffix in tables.SUFFIXES:
        columns = tables.read(path)
        return columns if target.is_bundle else _fitted(tables.as_array(columns), target)
    if suffix in images.SUFFIXES:
        channels = math.prod(target.element.shape) if target.is_numeric and target.rank == 2 else 4
        return images.with_channels(images.read(path), channels)
    if suffix in meshes.READABLE:
        geometry = meshes.read(path)
        return geometry["triangles" if target == GEOMETRY["triangles"] else "points"] if wants_array else geometry
    if suffix == ".nvdb":
        return volumes.read(path)
    raise InputError(f"cannot read this kind of file; use {', '.join(_SUFFIXES)}", file=str(path))


def _fitted(table: Array, target: Type) -> Array:
    """A lone column or row is a list of numbers."""
    axes = target.rank + (len(target.element.shape) if target.is_numeric else 0)
    return np.ravel(table) if axes == 1 and 1 in table.shape else table
