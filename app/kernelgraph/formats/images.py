"""Pictures, as floats from 0 to 1 with no colour conversion."""

import contextlib
import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from kernelgraph.formats import exr
from kernelgraph.formats.files import reading, writing
from kernelgraph.model.errors import InputError
from kernelgraph.model.limits import check_memory
from kernelgraph.model.storage.disk import refuse_stream
from kernelgraph.model.values import Array

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".gif", ".exr")
_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP", "GIF")
_MOST_BITS = {".png": 16, ".jpg": 8, ".jpeg": 8, ".tif": 32, ".tiff": 32}  # of those that can be written
_LUMA = np.array([0.2126, 0.7152, 0.0722], np.float32)
_LONGEST_JPEG_SIDE = 65500
_BYTES_A_SAMPLE = 10  # at the peak of reading: two copies as floats, and two as the file has it


def read(path: Path, layer: str = "") -> Array:
    """Shape (rows, columns, 4), turned upright as the camera's EXIF data says."""
    stack = read_stack(path, bands_are_pages=False, layer=layer)
    if len(stack) > 1:
        raise stack_refused(path, stack, "one picture is needed")
    return with_channels(stack[0], 4)


def read_stack(path: Path, bands_are_pages: bool, layer: str = "") -> Array:
    """Shape (pages, rows, columns, samples), with more axes in front for a hyperstack.

    The samples are grey or RGB, with or without alpha. A TIFF of several bands can be read as one page for each.
    """
    with reading(path, "a picture"), warnings.catch_warnings(action="ignore"):
        with path.open("rb") as file:
            start = file.read(26)
        if start.startswith(exr.SIGNATURE):
            return exr.read(path, layer, _check_size)[None]
        if layer:
            raise InputError("only an EXR file has layers; leave layer empty")
        # Pillow reads colour at 8 bits, whatever the file holds, and misses the transparent grey at 2 and 4 bits.
        if start.startswith(b"\x89PNG") and start[24:].startswith((b"\x10", b"\2\0", b"\4\0")):
            return _read_png(path)
        if not start.startswith((b"II*", b"II+", b"MM\0")):
            return _read_with_pillow(path)
        from kernelgraph.formats import tiff

        with tiff.opened(path) as stack:
            _check_size(*stack.size, math.prod(stack.shape), stack.samples)
            if stack.is_plain:
                return _upright(stack.pixels(bands_are_pages), stack.orientation)
            pixels = _read_with_pillow(path, stack.page_numbers)
            return pixels.reshape(*stack.shape, *pixels.shape[1:])


def is_stack(path: Path) -> bool:
    """Without reading its pixels. A file that cannot be read is left for its reader to report."""
    from kernelgraph.formats import tiff

    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        refuse_stream(path)
        if path.suffix.lower() in (".tif", ".tiff"):
            with tiff.opened(path) as stack:
                return stack.shape != (1,) or stack.samples > 4
        with Image.open(path, formats=_FORMATS) as picture:
            return picture.format != "MPO" and getattr(picture, "is_animated", False)
    return False


def stack_refused(path: Path, stack: Array, need: str) -> InputError:
    pages, kind = " × ".join(map(str, stack.shape[:-3])), f"float[{',' * (stack.ndim - 2)}]"
    advice = f"read them with a Read Image Stack node, or give the file to an input of type {kind}"
    return InputError(f"the file holds {pages} pages or frames, but {need}; {advice}", file=str(path))


def _read_with_pillow(path: Path, numbers: Sequence[int] = ()) -> Array:
    """Those frames, or else all."""
    try:
        # Given a path, Pillow maps the file into memory, and then scrambles a TIFF that lies on its side.
        with path.open("rb") as file, Image.open(file, formats=_FORMATS) as picture:
            # A camera's JPEG has further pictures, which are previews and depth maps.
            count = 1 if picture.format == "MPO" or numbers else getattr(picture, "n_frames", 1)
            numbers = numbers or range(bool(picture.info.get("default_image")), count)  # a still is no frame
            _check_size(*picture.size, len(numbers))
            frames = []
            for number in numbers:
                picture.seek(number)
                frames.append(np.asarray(ImageOps.exif_transpose(picture).convert("RGBA")))
    except UnidentifiedImageError:
        raise InputError(f"this is not a picture in any of {', '.join(_FORMATS)}, EXR") from None
    return _as_floats(np.stack(frames))


def _read_png(path: Path) -> Array:
    import imagecodecs

    with Image.open(path) as picture:  # which refuses a size that would fill the memory
        _check_size(*picture.size)
        if getattr(picture, "is_animated", False):
            raise InputError("an animated PNG must have 8 bits a channel; save its frames as a TIFF stack")
        orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
    return _upright(_as_floats(np.atleast_3d(imagecodecs.png_decode(path.read_bytes())))[None], orientation)


def _check_size(width: int, height: int, pages: int = 1, samples: int = 4) -> None:
    if width * height > 2 * (Image.MAX_IMAGE_PIXELS or np.inf):
        raise InputError(f"the picture is too large, at {width} × {height}; make it smaller")
    if pages == 1:
        check_memory(width * height * max(samples, 4) * _BYTES_A_SAMPLE, f"a picture of {width} × {height}")
    else:
        check_memory(pages * width * height * samples * _BYTES_A_SAMPLE, f"a stack of {pages} × {height} × {width}")


def _as_floats(pixels: Array) -> Array:
    return pixels.astype(np.float32) / np.float32(np.iinfo(pixels.dtype).max)


def _upright(stack: Array, orientation: int) -> Array:
    stack = stack.swapaxes(-3, -2) if orientation in (5, 6, 7, 8) else stack
    return stack[..., :: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1, :]


def with_channels(pixels: Array, channels: int) -> Array:
    """Grey (1), RGB (3) or RGBA, from pixels whose last axis is grey or RGB, with or without alpha."""
    samples = pixels.shape[-1]
    if channels == 1:
        if samples < 3:
            return pixels[..., 0]
        # Measured from green, so that a grey picture keeps its values exactly.
        green = pixels[..., 1]
        gray: Array = green + _LUMA[0] * (pixels[..., 0] - green) + _LUMA[2] * (pixels[..., 2] - green)
        return gray
    if channels != 3 and samples == 4:
        return pixels
    rgb = pixels[..., :3] if samples > 2 else pixels[..., [0, 0, 0]]
    alpha = np.ones_like(pixels[..., :1]) if samples % 2 else pixels[..., -1:]
    return rgb if channels == 3 else np.concatenate([rgb, alpha], -1)


def write(path: Path, image: Array, bits: int, quality: int) -> None:
    """Grey or RGB, with or without alpha. 32 bits are floats, and are not clipped. Nor is any EXR file."""
    if image.ndim not in (2, 3) or (image.ndim == 3 and image.shape[2] > 4) or not image.size:
        raise InputError(f"shape {image.shape} is not a picture; give float[,], color3[,] or color4[,], not empty")
    image = np.atleast_3d(_as_floats(image) if image.dtype in (np.uint8, np.uint16) else image.astype(np.float32))
    if path.suffix.lower() == ".exr":
        with writing(path, [".exr"]) as file:
            return exr.write(file, image, is_half=bits == 16)
    if bits < 32:
        image = np.rint(np.nan_to_num(image).clip(0, 1) * (2**bits - 1)).astype(f"uint{bits}")
    with writing(path, [*_MOST_BITS, ".exr"]) as file:
        if bits > (most := _MOST_BITS[path.suffix.lower()]):
            raise InputError(f"a {path.suffix} file holds at most {most} bits; lower bits, or write a .tif file")
        {8: _write_jpeg, 16: _write_png, 32: _write_tiff}[most](file, np.ascontiguousarray(image), quality)


def _write_jpeg(file: BinaryIO, pixels: Array, quality: int) -> None:
    if pixels.shape[2] % 2 == 0 and pixels[..., -1].min() < 255:
        raise InputError("JPEG cannot hold the picture's transparency; write a .png file, or leave out the alpha")
    if max(pixels.shape) > _LONGEST_JPEG_SIDE:
        raise InputError(f"a side of a JPEG picture has at most {_LONGEST_JPEG_SIDE} pixels; write a .png file")
    Image.fromarray(pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0]).save(file, "JPEG", quality=quality)


def _write_png(file: BinaryIO, pixels: Array, quality: int) -> None:
    import imagecodecs

    file.write(imagecodecs.png_encode(pixels))


def _write_tiff(file: BinaryIO, pixels: Array, quality: int) -> None:
    import tifffile

    channels = pixels.shape[2]
    tifffile.imwrite(
        file,
        pixels if channels > 1 else pixels[..., 0],
        photometric="rgb" if channels > 2 else "minisblack",
        planarconfig="contig" if channels > 1 else None,
        extrasamples=None if channels % 2 else ["unassalpha"],
        compression="zlib",
        metadata=None,
    )
