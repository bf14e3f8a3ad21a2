"""Nodes that read and write pictures, arrays and tables."""

from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np

from kernelgraph import Port, node
from kernelgraph.formats import arrays, images, tables
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array, Bundle
from kernelgraph.runtime.light import encoded


class Picture(NamedTuple):
    rgba: Annotated[Array, Port("Red, green, blue and alpha.", type="color4[,]")]
    rgb: Annotated[Array, Port("Without alpha.", type="color3[,]")]
    gray: Annotated[Array, Port("Rec. 709 luma.", type="float[,]")]


class Table(NamedTuple):
    columns: Annotated[Bundle, Port("Each column under its heading, or as column1, column2 and so on.", type="bundle")]
    array: Annotated[Array, Port("All of them, as [row, column]. Three columns also link to vec3[].", type="any")]


@node("file.read_image", host=True, synonyms=["load", "open", "import", "texture", "photo", "exr"])
def read_image(
    path: Annotated[
        Path, Port("A PNG, JPEG, TIFF, EXR, WebP, BMP or GIF file, or a sequence.", sequence=images.SUFFIXES)
    ],
    layer: Annotated[str, Port("Of an EXR file, such as diffuse or Z. Empty for its main picture.")] = "",
) -> Picture:
    """A photo or picture as floats from 0 to 1, with row 0 at the top.

    It is turned upright as its EXIF data says. PNG and TIFF keep 16 bits, and EXR and a TIFF of floats keep their
    values. A file of several pages or frames needs Read Image Stack.
    """
    rgba = images.read(path, layer)
    return Picture(rgba, images.with_channels(rgba, 3), images.with_channels(rgba, 1))


@node("file.read_image_stack", host=True, synonyms=["load", "open", "import", "tiff", "pages", "frames", "slices"])
def read_image_stack(
    path: Annotated[Path, Port("A TIFF stack, or an animated GIF, PNG or WebP file.")],
    channels: Annotated[str, Port("What to take from each pixel.", choices=["gray", "rgb", "rgba"])] = "gray",
) -> Annotated[Array, Port("Links to float[,,], color3[,,] or color4[,,].", type="any", name="stack")]:
    """Every page or frame of a picture, as [page, row, column], with the values that Read Image gives.

    An ImageJ or OME hyperstack keeps its axes in the file's order, such as [time, depth, row, column].
    """
    stack = images.read_stack(path, bands_are_pages=channels == "gray")
    return images.with_channels(stack, {"gray": 1, "rgb": 3, "rgba": 4}[channels])


@node("file.write_image", host=True, writes=True, synonyms=["save", "export"])
def write_image(
    image: Annotated[Array, Port("Grey, RGB or RGBA from 0 to 1, or as uint8 or uint16.", type="any[...]")],
    path: Annotated[Path, Port("A .png, .jpg, .tif or .exr file.")],
    bits: Annotated[
        int,
        Port(
            "For each channel. PNG has up to 16; TIFF's 32 are floats. EXR has halves at 16, else floats.",
            choices=[8, 16, 32],
        ),
    ] = 8,
    quality: Annotated[int, Port("Of a JPEG file.", min=1, max=100)] = 92,
    colors: Annotated[
        str,
        Port(
            "Linear light is encoded as sRGB, unless the file holds floats. With auto, that of a render or an EXR is.",
            choices=["auto", "linear", "unchanged"],
        ),
    ] = "auto",
) -> None:
    """Save a picture.

    EXR keeps any value. In other files below 32 bits, values are clipped to 0 and 1, and NaN is 0.
    """
    holds_floats = bits == 32 or path.suffix.lower() == ".exr"
    if colors == "linear" and not holds_floats and image.dtype.kind == "f" and image.shape[2:] in ((3,), (4,)):
        image = np.concatenate([encoded(image[..., :3]), image[..., 3:]], axis=-1)
    images.write(path, image, bits, quality)


@node("file.read_array", host=True, synonyms=["load", "open", "import", "numpy"])
def read_array(
    path: Annotated[Path, Port("A NumPy .npy file, or a sequence.", sequence=(".npy",))],
) -> Annotated[Array, Port("Takes the type of the input that it is linked to.", type="any", name="array")]:
    """An array from a NumPy .npy file."""
    return arrays.read(path)


@node("file.write_array", host=True, writes=True, synonyms=["save", "export", "numpy"])
def write_array(
    array: Annotated[Array, Port("An array or a single value.", type="any[...]")],
    path: Annotated[Path, Port("A .npy file.")],
) -> None:
    """Save an array as a NumPy .npy file."""
    arrays.write(path, array)


@node("file.read_bundle", host=True, synonyms=["load", "open", "import"])
def read_bundle(
    path: Annotated[Path, Port("A NumPy .npz file, or a sequence.", sequence=(".npz",))],
) -> Annotated[Bundle, Port("The arrays by name.", type="bundle", name="bundle")]:
    """Named arrays from a NumPy .npz file."""
    return arrays.read_bundle(path)


@node("file.write_bundle", host=True, writes=True, synonyms=["save", "export"])
def write_bundle(
    bundle: Annotated[Bundle, Port("Geometry, a volume or any other named arrays.", type="bundle", instances=True)],
    path: Annotated[Path, Port("A .npz file.")],
) -> None:
    """Save every array of a bundle in a NumPy .npz file."""
    arrays.write(path, bundle)


@node("file.read_csv", host=True, title="Read CSV", synonyms=["load", "open", "import", "table", "spreadsheet"])
def read_csv(
    path: Annotated[Path, Port("A table as text, with commas, semicolons, tabs, bars or spaces between its cells.")],
    decimal: Annotated[
        str,
        Port("The decimal mark, for a file in which 1,234 could mean two things.", choices=["auto", "point", "comma"]),
    ] = "auto",
    header: Annotated[
        str, Port("Whether the first row is headings, where it could also be data.", choices=["auto", "yes", "no"])
    ] = "auto",
) -> Table:
    """The numbers in a CSV file, as a program or a spreadsheet saves it.

    Titles, units, blank rows and columns of text are left out, and an empty cell is NaN. A heading becomes an
    identifier: "Depth (m)" is Depth_m.
    """
    columns = tables.read(path, decimal, header)
    return Table(columns, tables.as_array(columns))


@node("file.write_csv", host=True, writes=True, title="Write CSV", synonyms=["save", "export", "table", "spreadsheet"])
def write_csv(
    table: Annotated[Array | Bundle, Port("An array of one or two axes, or a bundle of one length.", type="any")],
    path: Annotated[Path, Port("A .csv or .txt file, or .tsv for tabs.")],
) -> None:
    """Save numbers as a table, with all their digits.

    A bundle's names are the headings: points gives points_x, points_y and points_z. An array has no headings.
    """
    if isinstance(table, str):
        raise InputError("input 'table' takes numbers or a bundle, not text")
    tables.write(path, table if isinstance(table, dict) else np.asarray(table))
