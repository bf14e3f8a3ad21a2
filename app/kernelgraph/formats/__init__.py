"""Data files in and out. A row of `FORMATS` is all that `@FILE` and a drop on the canvas need to know of a format."""

import math
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kernelgraph.formats import arrays, hdf5, images, meshes, tables, usd, video, volumes
from kernelgraph.model.errors import InputError
from kernelgraph.model.storage.sequences import matches
from kernelgraph.model.types import ANY, Type
from kernelgraph.model.values import Array, Bundle


class Format(NamedTuple):
    suffixes: Collection[str]
    node: str  # the type of node that reads it
    read: Callable[[Path, Type], Array | Bundle]  # in the form that suits an input of that type


def format_of(path: Path) -> Format:
    for known in FORMATS:
        if path.suffix.lower() in known.suffixes:
            return known
    suffixes = ", ".join(suffix for known in FORMATS for suffix in known.suffixes)
    raise InputError(f"cannot read this kind of file; use {suffixes}", file=str(path))


def reader_of(path: Path) -> str:
    """The type of node that reads this file, or the files in this folder."""
    if path.is_dir():
        suffixes = Counter(file.suffix.lower() for file in matches(path / "*"))
        return format_of(path / f"*{max(suffixes, key=suffixes.__getitem__, default='')}").node
    node = format_of(path).node
    return "file.read_image_stack" if node == "file.read_image" and images.is_stack(path) else node


def read(path: Path, target: Type) -> Array | Bundle:
    return format_of(path).read(path, target)


def _array(path: Path, target: Type) -> Array | Bundle:
    array = arrays.read(path)
    return volumes.dense(array) if target.name == "volume" else array


def _bundle(path: Path, target: Type) -> Array | Bundle:
    bundle = arrays.read_bundle(path)
    if target.is_bundle or target == ANY:
        return bundle
    if len(bundle) != 1:
        message = f"it holds {len(bundle)} arrays, but the input takes one {target}; save that one as .npy"
        raise InputError(message, file=str(path))
    return next(iter(bundle.values()))


def _table(path: Path, target: Type) -> Array | Bundle:
    """A lone column or row is a list of numbers."""
    columns = tables.read(path)
    if target.is_bundle:
        return columns
    table, axes = tables.as_array(columns), target.rank + (len(target.element.shape) if target.is_numeric else 0)
    return np.ravel(table) if axes == 1 and 1 in table.shape else table


def _image(path: Path, target: Type) -> Array | Bundle:
    is_volume = target.name == "volume"
    channels = math.prod(target.element.shape) if target.is_numeric else 0
    if target.rank == 2:
        return images.with_channels(images.read(path), channels or 4)
    stack = images.read_stack(path, bands_are_pages=channels == 1 or is_volume)
    if len(stack) == 1 and channels <= 1 and not is_volume:
        return images.with_channels(stack[0], 4)  # float[,,] takes one picture as [row, column, channel]
    axes = 3 if is_volume else target.rank
    if axes == 3 and stack.ndim > 4:
        raise images.stack_refused(path, stack, "the input has one axis for them")
    if is_volume:
        return volumes.dense(images.with_channels(stack, 1))
    is_gray = stack.shape[-1] == 1 or axes == stack.ndim - 1
    return images.with_channels(stack, channels or (1 if is_gray else 4))


def _video(path: Path, target: Type) -> Array | Bundle:
    raise InputError("a video has a picture for each frame; read it with a Read Video node", file=str(path))


FORMATS = (
    Format([".npy"], "file.read_array", _array),
    Format([".npz"], "file.read_bundle", _bundle),
    Format(tables.SUFFIXES, "file.read_csv", _table),
    Format(images.SUFFIXES, "file.read_image", _image),
    Format(video.SUFFIXES, "file.read_video", _video),
    Format(meshes.PARSERS, "file.read_geometry", meshes.read_for),
    Format(usd.SUFFIXES, "file.read_usd", meshes.read_for),
    Format(hdf5.SUFFIXES, "file.read_hdf5", hdf5.read_for),
    Format(volumes.SUFFIXES, "file.read_volume", lambda path, target: volumes.read(path)),
)
