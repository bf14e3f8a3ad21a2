"""Lettering, as a picture with alpha."""

from pathlib import Path
from typing import Annotated, TypeAlias

import numpy as np
import warp as wp
from PIL import Image, ImageDraw, ImageFont

from kernelgraph import Port, node
from kernelgraph.formats.files import reading
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array
from kernelgraph_nodes.array.axes import check_room

Font: TypeAlias = ImageFont.FreeTypeFont | ImageFont.ImageFont

_ANCHORS = {"center": "mm", "left": "lm", "right": "rm"}
_NO_CHARACTER = "\U0010ffff"  # which no font has, so it is drawn as any other that the font lacks


def _font(path: Path | None, size: float) -> Font:
    if not path:
        return ImageFont.load_default(size)
    with reading(path, "a font"), path.open("rb") as file:
        try:
            return ImageFont.truetype(file, size)
        except OSError:
            raise InputError("this is not a font that can be scaled; choose a .ttf, .otf or .ttc file") from None


def _check_characters(text: str, font: Font) -> None:
    missing = bytes(font.getmask(_NO_CHARACTER))
    for character in dict.fromkeys("".join(text.split())):
        if any(missing) and bytes(font.getmask(character)) == missing:
            raise InputError(f"input 'text': the font has no {character!r}; choose a file for 'font' that has")


@node("image.text", host=True, synonyms=["title", "caption", "label", "type", "font"])
def text(
    text: Annotated[str, Port("What it says. It may have several lines.")] = "Text",
    size: Annotated[float, Port("The font's size, in pixels.", min=1, max=4096, soft_max=400)] = 96.0,
    color: Annotated[wp.vec3, Port("The colour of the letters.", type="color3")] = (1.0, 1.0, 1.0),
    position: Annotated[wp.vec2, Port("(0, 0) is the top left corner, and (1, 1) the bottom right.")] = (0.5, 0.5),
    align: Annotated[str, Port("Which part of each line is at the position.", choices=list(_ANCHORS))] = "center",
    rows: Annotated[int, Port("The picture's height.", min=0, soft_max=2160)] = 720,
    columns: Annotated[int, Port("The picture's width.", min=0, soft_max=3840)] = 1280,
    *,
    font: Annotated[Path, Port("A .ttf, .otf or .ttc file. The built-in font has few accents.", optional=True)],
) -> Annotated[Array, Port(type="color4[,]", name="image")]:
    """Text on a clear background, for Over. It has no gradient."""
    check_room((rows, columns), 20, "rows")
    _check_characters(text, _font(font, 32))
    coverage, place = Image.new("L", (columns, rows)), (float(position[0]) * columns, float(position[1]) * rows)
    lines = "\n".join(text.expandtabs(4).splitlines())
    ImageDraw.Draw(coverage).text(place, lines, 255, _font(font, size), _ANCHORS[align], spacing=size / 4, align=align)
    picture = np.full((rows, columns, 4), (*color, 0), np.float32)
    picture[..., 3] = np.asarray(coverage) / np.float32(255)
    return picture
