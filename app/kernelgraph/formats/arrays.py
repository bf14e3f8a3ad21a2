"""NumPy's .npy and .npz files."""

import contextlib
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

import numpy as np

from kernelgraph.formats.files import reading, writing
from kernelgraph.model.errors import InputError
from kernelgraph.model.limits import check_memory
from kernelgraph.model.storage.disk import replacing
from kernelgraph.model.values import Array, Bundle


def read(path: Path) -> Array:
    with reading(path, ".npy"), path.open("rb") as file:
        check_memory(path.stat().st_size, "the array")
        return _load(file, "the file")


def read_bundle(path: Path) -> Bundle:
    with reading(path, ".npz"), zipfile.ZipFile(path) as archive:
        check_memory(sum(member.file_size for member in archive.infolist()), "the bundle")
        return {name.removesuffix(".npy"): _load(archive.open(name), f"'{name}'") for name in archive.namelist()}


def _load(file: IO[bytes], label: str) -> Array:
    try:
        array: Array = np.lib.format.read_array(file, allow_pickle=False)
    except Exception as error:  # a damaged header can raise almost anything
        advice = "it should be one array of numbers, written by numpy.save"
        raise InputError(f"cannot read {label} as .npy ({error}); {advice}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{label} holds {array.dtype}; save it as plain integers or floats")
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)


def write(path: Path, data: Array | Bundle) -> None:
    with writing(path, [_suffix(isinstance(data, dict))]) as file:
        _save(file, data)


def write_all(folder: Path, arrays: Mapping[str, Array | Bundle], frame: int | None = None) -> None:
    """Write each array as NAME.npy, and each bundle as NAME.npz. None takes its place until all of them are on disk."""
    with contextlib.ExitStack() as files:
        for name, data in arrays.items():
            file = files.enter_context(replacing(file_for(folder, name, isinstance(data, dict), frame)))
            _save(file, data)
            file.flush()


def file_for(folder: Path, name: str, is_bundle: bool, frame: int | None) -> Path:
    return folder / f"{name}{'' if frame is None else f'.{frame:04}'}{_suffix(is_bundle)}"


def _suffix(is_bundle: bool) -> str:
    return ".npz" if is_bundle else ".npy"


def _save(file: IO[bytes], data: Array | Bundle) -> None:
    if not isinstance(data, dict):
        np.save(file, data)
        return
    with zipfile.ZipFile(file, "w") as archive:  # numpy.savez cannot save an array that is called `file`
        for name, array in data.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
