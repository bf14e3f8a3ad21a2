"""A script's two files. Each is marked, so that an export replaces only what an earlier one wrote."""

import contextlib
import hashlib
import sys
import zipfile
from pathlib import Path

import numpy as np

from kernelgraph.export.warp_script.script import Script
from kernelgraph.formats import arrays
from kernelgraph.formats.files import writing
from kernelgraph.model.errors import InputError
from kernelgraph.model.storage.file_use import FileUse

_WRITER = "the export"
_SEAL = "\n# Kernelgraph replaces this file only while it is unedited. Checksum: "
_MARK = "exported by Kernelgraph"  # an empty array among the stored ones


def claim_script(path: Path, use: FileUse) -> None:
    standard = (sys.stdlib_module_names & sys.modules.keys()).difference(sys.builtin_module_names)  # that are in use
    if path.stem in {"warp", "numpy", *standard}:
        raise InputError(f"Python would import {path} in place of its module '{path.stem}'; choose another name")
    use.write(path, _WRITER)
    if path.is_file() and (text := path.read_text("utf-8", "replace")).strip():
        body, seal, checksum = text.rpartition(_SEAL)
        if not (seal and checksum.strip() == _checksum(body)):
            raise _would_lose(path, "has been edited since it was exported" if seal else "is not an exported script")


def write(script: Script, path: Path, use: FileUse) -> list[Path]:
    """Neither file takes its place until both are on disk."""
    data = path.with_suffix(".npz")
    if script.stored:
        use.write(data, _WRITER)
        if data.is_file() and data.stat().st_size and not _is_marked(data):
            raise _would_lose(data, "holds arrays that no export wrote")
    with writing(path, [".py"]) as file:
        file.write(f"{script.text}{_SEAL}{_checksum(script.text)}\n".encode())
        file.flush()
        if script.stored:
            arrays.write(data, {_MARK: np.zeros(0), **script.stored})
    return [path, *[data] * bool(script.stored)]


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _is_marked(path: Path) -> bool:
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return f"{_MARK}.npy" in archive.namelist()
    return False


def _would_lose(path: Path, what: str) -> InputError:
    return InputError(f"{path} {what}, and would be lost; choose another name, or delete the file")
