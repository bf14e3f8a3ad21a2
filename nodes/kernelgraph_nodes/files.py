"""Nodes that read files. Each runs again when its file changes."""

from pathlib import Path
from typing import Annotated, NamedTuple

from kernelgraph import Port, node
from kernelgraph.formats import arrays, images
from kernelgraph.model.values import Array


class Picture(NamedTuple):
    rgba: Annotated[Array, Port("Red, green, blue and alpha.", type="color4[,]")]
    rgb: Annotated[Array, Port("Without alpha.", type="color3[,]")]
    gray: Annotated[Array, Port("Rec. 709 luma.", type="float[,]")]


@node("file.read_image", host=True)
def read_image(path: Annotated[Path, Port("A PNG, JPEG, TIFF, WebP, BMP or GIF file.")]) -> Picture:
    """A photo or picture as floats from 0 to 1, with row 0 at the top."""
    rgba = images.read(path)
    return Picture(rgba, images.with_channels(rgba, 3), images.with_channels(rgba, 1))


@node("file.read_array", host=True)
def read_array(
    path: Annotated[Path, Port("A NumPy .npy file.")],
) -> Annotated[Array, Port("Takes the type of the input that it is linked to.", type="any", name="array")]:
    """An array from a NumPy .npy file."""
    return arrays.read(path)
