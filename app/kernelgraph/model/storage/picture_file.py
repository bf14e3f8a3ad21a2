"""The graph that a rendered PNG carries, as a text chunk."""

import functools
import os
from dataclasses import replace
from pathlib import Path

from kernelgraph.model.errors import Error, InputError, describe
from kernelgraph.model.graph import Graph, load, loads
from kernelgraph.model.storage.disk import Stamp, as_text, refuse_stream, stamp

KEYWORD = "kernelgraph"
LARGEST = 16 * 2**20  # bytes of text


def is_picture(path: Path | None) -> bool:
    return bool(path and path.suffix.lower() == ".png")


def carries_graph(path: Path) -> bool:
    return is_picture(path) and _carries_graph(path, stamp(path))


@functools.lru_cache(1)
def _carries_graph(path: Path, version: Stamp) -> bool:
    """Cached, since a drag asks at each move of the mouse."""
    try:
        return bool(_text(path))
    except Error:
        return False


def load_any(path: Path) -> Graph:
    """A graph file, or the graph in a picture. That has the picture's path, where it must never be saved."""
    if not is_picture(path):
        return load(path)
    try:
        if not (text := _text(path)):
            raise InputError("this picture carries no graph; to read it as an image, drop it on the canvas")
        if len(text) > LARGEST:
            raise InputError(f"the graph in this picture is larger than {LARGEST >> 20} MiB; open the .kgraph file")
        return replace(loads(text), path=Path(os.path.abspath(path)))
    except Error as error:
        raise error.at(file=str(path)) from None


def _text(path: Path) -> str:
    from PIL import Image, PngImagePlugin

    refuse_stream(path)
    try:
        with PngImagePlugin.PngImageFile(path) as picture:
            text = picture.info.get(KEYWORD, "")
            if not text:
                picture.verify()  # `text`, below, does not look at checksums
        if not text:  # Another program may have moved it behind the pixels, which Pillow must then decode.
            with Image.open(path, formats=["PNG"]) as picture:
                text = getattr(picture, "text", {}).get(KEYWORD, "")
    except Exception as error:  # a damaged file can make Pillow raise almost anything
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"cannot read the file: {describe(error)}") from None
        advice = "render it again, or open the .kgraph file"
        raise InputError(f"this picture is damaged or too large ({describe(error)}); {advice}") from None
    # Pillow reads the other kinds of chunk as Latin-1, though some programs copy UTF-8 into them.
    return str(text) if isinstance(text, PngImagePlugin.iTXt) else as_text(text.encode("latin-1"))
