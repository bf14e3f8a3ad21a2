"""Data files in and out."""

import math
from pathlib import Path

from kernelgraph.formats import arrays, images
from kernelgraph.model.errors import InputError
from kernelgraph.model.types import Type
from kernelgraph.model.values import Array


def read(path: Path, target: Type) -> Array:
    """A data file, by its suffix. A picture gets as many channels as the elements of `target` have."""
    if path.suffix.lower() == ".npy":
        return arrays.read(path)
    if path.suffix.lower() not in images.SUFFIXES:
        raise InputError(f"cannot read this kind of file; use .npy, {', '.join(images.SUFFIXES)}", file=str(path))
    channels = math.prod(target.element.shape) if target.is_numeric and target.rank == 2 else 4
    return images.with_channels(images.read(path), channels)
