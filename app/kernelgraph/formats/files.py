"""What every reader and writer does with its file."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from kernelgraph.model.errors import Error, InputError, describe
from kernelgraph.model.limits import check_memory
from kernelgraph.model.storage.disk import as_text, normalised, refuse_stream, replacing
from kernelgraph.model.storage.sequences import absence


@contextlib.contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turns whatever goes wrong into an error that names the file."""
    try:
        with np.errstate(all="ignore"):  # a NaN in a file is data, and no cause for NumPy's warnings
            yield
    except MemoryError as error:
        raise InputError(f"cannot read the file: {describe(error)}", file=str(path)) from None
    except Error as error:
        raise error.at(file=str(path)) from None
    except Exception as error:  # a damaged file can make a library raise almost anything
        if isinstance(error, FileNotFoundError) and (message := absence(path)):
            raise InputError(message, file=str(path)) from None
        if isinstance(error, OSError) and error.strerror:
            other = f" {error.filename}" if error.filename and Path(error.filename) != path else ""
            raise InputError(f"cannot read the file{other}: {describe(error)}", file=str(path)) from None
        message = f"cannot read the file as {kind} ({describe(error)}); it is damaged, or of another kind"
        raise InputError(message, file=str(path)) from None


@contextlib.contextmanager
def writing(path: Path, suffixes: Sequence[str]) -> Iterator[BinaryIO]:
    """A file that takes its place only once it is complete, in a folder that is made if need be."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"cannot write this kind of file; end its name with {', '.join(suffixes)}", file=str(path))
    make_folder(path.parent)
    with replacing(path) as file:
        yield file


def contents(path: Path) -> bytes:
    refuse_stream(path)
    check_memory(path.stat().st_size, "the file")
    return path.read_bytes()


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot make this folder: {describe(error)}", file=str(folder)) from None


def decoded(data: bytes) -> str:
    """Text with plain line ends, from any of the encodings that editors and spreadsheets save."""
    text = normalised(as_text(data)).removesuffix("\x1a")  # the end-of-file mark of DOS
    if "\0" in text:
        raise InputError("this is not text; the file is damaged, or of another kind than its name says")
    return text


def check_numbers(words: Sequence[str], line: int) -> None:
    for word in words:
        try:
            float(word)
        except ValueError:
            raise InputError(f"{word[:40]!r} is not a number; write it as in -1234.5", line=line) from None
