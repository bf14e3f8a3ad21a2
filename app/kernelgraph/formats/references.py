"""The other files that a scene is made of."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from kernelgraph.formats import usd
from kernelgraph.formats.files import contents, decoded
from kernelgraph.model.storage.disk import Stamp, stamp


def referenced(path: Path) -> list[Path]:
    """A glTF file's buffers, or a USD scene's sublayers, references, payloads and clips, at any depth.

    Missing files are listed too. A file that cannot be read refers to nothing, and is left for its reader to report.
    """
    found = [Path(os.path.normpath(path))]
    for file in found:
        if file.suffix.lower() in (".gltf", ".glb", *usd.SUFFIXES):
            found += [other for other in _direct(file, os.path.abspath(file), stamp(file)) if other not in found]
    return found[1:]


@functools.lru_cache(maxsize=4096)
def _direct(file: Path, whole_name: str, version: Stamp) -> tuple[Path, ...]:
    """The last two arguments only key the cache."""
    with contextlib.suppress(Exception):
        if file.is_file():  # reading a pipe need never end
            names = _layers(file) if file.suffix.lower() in usd.SUFFIXES else _buffers(file)
            return tuple(dict.fromkeys(Path(os.path.normpath(file.parent / name)) for name in names))
    return ()


def _buffers(path: Path) -> list[str]:
    with path.open("rb") as file:
        head = file.read(20)
        text = file.read(int.from_bytes(head[12:16], "little")) if head[:4] == b"glTF" else decoded(contents(path))
    addresses = [buffer.get("uri") for buffer in json.loads(text)["buffers"]]
    return [unquote(address) for address in addresses if address and not address.startswith("data:")]


def _layers(path: Path) -> Iterator[str]:
    from pxr import Ar, Sdf, UsdUtils

    if path.suffix.lower() == ".usdz":  # it holds all its parts
        return
    with usd.muffled():
        lists = UsdUtils.ExtractExternalReferences(str(path))
    for name in (name for names in lists for name in names):
        outer = Ar.SplitPackageRelativePathOuter(Sdf.Layer.SplitIdentifier(name)[0])[0]
        if outer.lower().endswith(usd.SUFFIXES):  # the lists have textures too
            yield outer
