"""The checkpoint file: a zip archive of a JSON manifest and .npy arrays, whose comment is the SHA-256 of the rest."""

import contextlib
import hashlib
import json
import os
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from kernelgraph.model.errors import Error, InputError, describe
from kernelgraph.model.limits import check_memory
from kernelgraph.model.ports import Table
from kernelgraph.model.storage.disk import drafting, refuse_stream
from kernelgraph.model.values import Array

FORMAT = 1
SIGNATURE = rb"PK\x03\x04.{26}checkpoint\.json"
_MANIFEST = "checkpoint.json"
_CHECKSUM_LENGTH = 64  # bytes


class Contents(NamedTuple):
    manifest: Table
    arrays: list[Array]  # to which the manifest refers by number


def write(path: Path, contents: Contents) -> None:
    """The same contents give the same bytes."""
    with drafting(path) as draft, draft.open("x+b") as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = bytes(_CHECKSUM_LENGTH)
            archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps({"format": FORMAT} | contents.manifest))
            for number, array in enumerate(contents.arrays):
                with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
        file.write(_checksum(file))


def read(path: Path) -> Contents:
    refuse_stream(path)
    with reading(path), path.open("rb") as file:
        if not re.match(SIGNATURE, file.read(64), re.DOTALL):
            raise InputError("this is not a checkpoint, or it is damaged; choose another name, or delete the file")
        if _checksum(file) != file.read():
            raise InputError("the checkpoint is damaged: its checksum does not match; copy it again, or delete it")
        with zipfile.ZipFile(file) as archive:
            check_memory(sum(member.file_size for member in archive.infolist()), "the checkpoint")
            manifest = json.loads(archive.read(_MANIFEST))
            if (version := manifest["format"]) != FORMAT:
                raise InputError(
                    f"the checkpoint is in format {version!r:.20}, and this release reads {FORMAT}; upgrade Kernelgraph"
                )
            members = (archive.open(f"{number}.npy") for number in range(len(archive.infolist()) - 1))
            return Contents(manifest, [np.lib.format.read_array(member, allow_pickle=False) for member in members])


def manifest_of(path: Path) -> Table:
    """Quickly, without the arrays or the checksum."""
    refuse_stream(path)
    with reading(path), zipfile.ZipFile(path) as archive:
        return dict(json.loads(archive.read(_MANIFEST)))


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Names the file in any error. Contents that no release wrote can raise almost anything."""
    try:
        yield
    except Error as error:
        raise error.at(file=error.file or str(path)) from None
    except (OSError, MemoryError) as error:
        raise InputError(f"cannot read the checkpoint: {describe(error)}", file=str(path)) from None
    except Exception as error:
        raise InputError(f"the checkpoint is damaged ({describe(error)}); delete it", file=str(path)) from None


def _checksum(file: IO[bytes]) -> bytes:
    """Leaves the file at the place for it."""
    checksum, left = hashlib.sha256(), file.seek(0, os.SEEK_END) - _CHECKSUM_LENGTH
    file.seek(0)
    while left > 0 and (chunk := file.read(min(left, 2**20))):
        checksum.update(chunk)
        left -= len(chunk)
    return checksum.hexdigest().encode()
