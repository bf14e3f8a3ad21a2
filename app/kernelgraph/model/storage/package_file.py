"""The .kgpack file: a zip archive whose comment is the SHA-256 of all that comes before. See docs/packages.md."""

import contextlib
import hashlib
import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kernelgraph.model.errors import Error, InputError, describe, suggest
from kernelgraph.model.limits import check_memory
from kernelgraph.model.ports import Table
from kernelgraph.model.storage.disk import replacing
from kernelgraph.model.storage.package_migration import migrated
from kernelgraph.model.values import Array

FORMAT = 2
SUFFIX = ".kgpack"
_MANIFEST = "manifest.json"
_SEAL = 64  # bytes
_LARGEST_MANIFEST = 2**28


def is_package(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX


def write(path: Path, manifest: Table, members: Mapping[str, bytes]) -> None:
    """The same contents give the same bytes."""
    text = json.dumps({"format": FORMAT} | manifest, separators=(",", ":"))
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.comment = bytes(_SEAL)
        for name, data in ({_MANIFEST: text.encode()} | dict(members)).items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)
    with replacing(path) as file:
        file.write(body := stream.getbuffer()[:-_SEAL])
        file.write(_seal(body))


class PackageFile:
    """An undamaged package in a known format. Reading it runs none of its code."""

    def __init__(self, path: Path) -> None:
        self.label = path.name
        try:
            data = path.read_bytes()
        except (OSError, ValueError, MemoryError) as error:
            raise InputError(f"cannot read the file: {describe(error)}", file=self.label) from None
        with self.reading():
            if not data.startswith(b"PK\3\4"):
                raise InputError("this is not a package, or it is damaged; make one with kernelgraph build")
            if data[-_SEAL:] != _seal(memoryview(data)[:-_SEAL]):
                raise InputError("the package is damaged: its checksum does not match; copy it or build it again")
            self._archive = zipfile.ZipFile(io.BytesIO(data))
            with self._archive.open(_MANIFEST) as member:
                self.manifest: Table = json.loads(member.read(_LARGEST_MANIFEST))
            if (version := self.manifest["format"]) == 1:
                self.manifest["functions"] = {
                    name: migrated(table) for name, table in self.manifest["functions"].items()
                }
            elif version != FORMAT:
                raise InputError(
                    f"the package is in format {version!r:.20}, and this release reads 1 and 2; upgrade Kernelgraph"
                )

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Names the file in any error. Contents that no release wrote can raise almost anything."""
        try:
            yield
        except Exception as error:
            raise self.fault(error) from None

    def fault(self, error: Exception) -> Error:
        if isinstance(error, Error):
            return error.at(file=self.label)
        return InputError(f"cannot use the package ({describe(error)}); build it again", file=self.label)

    def names(self, start: str) -> list[str]:
        return [name for name in self._archive.namelist() if name.startswith(start)]

    def member(self, name: str) -> bytes:
        check_memory(self._archive.getinfo(name).file_size, "the package's data")
        return self._archive.read(name)

    def array(self, variable: Table) -> Array:
        """The stored contents of a variable, read-only."""
        return np.frombuffer(self.member(variable["data"]), variable["dtype"]).reshape(variable["shape"])

    def function(self, name: str | None) -> Any:
        """With no name, the only one."""
        functions = self.manifest["functions"]
        if name is None and len(functions) > 1:
            raise InputError(f"the package holds several functions; name one of {', '.join(functions)} (--function)")
        if name is not None and name not in functions:
            raise InputError(f"the package has no function '{name}'{suggest(name, functions)}")
        return functions[name or next(iter(functions))]


def parts(form: int | dict[str, int]) -> dict[str, int]:
    """The variables of an input or an output: a bundle's by attribute, and anything else's one under no name."""
    return form if isinstance(form, dict) else {"": form}


def _seal(body: memoryview) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()
