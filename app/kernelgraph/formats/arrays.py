"""NumPy's .npy and .npz files."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from kernelgraph.model.disk import replacing
from kernelgraph.model.errors import InputError, describe
from kernelgraph.model.values import Array, Bundle


def read(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            array: Array = np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise InputError(f"cannot read the file: {describe(error)}", file=str(path)) from None
    except Exception as error:  # a damaged header can raise almost anything
        advice = "it should be one array of numbers, written by numpy.save"
        raise InputError(f"cannot read the file as .npy ({error}); {advice}", file=str(path)) from None
    return array


def write(folder: Path, arrays: Mapping[str, Array | Bundle], suffix: str = "") -> None:
    """Write each array as NAME.npy, and each bundle as NAME.npz. None takes its place until all of them are on disk."""
    with contextlib.ExitStack() as files:
        for name, array in arrays.items():
            kind = "npz" if isinstance(array, dict) else "npy"
            file = files.enter_context(replacing(folder / f"{name}{suffix}.{kind}"))
            if isinstance(array, dict):
                np.savez(file, allow_pickle=False, **array)
            else:
                np.save(file, array)
            file.flush()
