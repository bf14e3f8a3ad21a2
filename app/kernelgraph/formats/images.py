"""Pictures, as floats from 0 to 1 with no colour conversion."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from kernelgraph.model.errors import InputError, describe
from kernelgraph.model.values import Array

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".gif")
_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP", "GIF")
_LUMA = np.array([0.2126, 0.7152, 0.0722], np.float32)


def read(path: Path) -> Array:
    """Shape (rows, columns, 4), turned upright as the camera's EXIF data says."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as file:
            image = ImageOps.exif_transpose(file)
            if not image.mode.startswith(("I", "F")):
                return np.asarray(image.convert("RGBA"), np.float32) / np.float32(255)
            # Grey of more than 8 bits, which `convert` would clip.
            gray = np.asarray(image, np.float32) / np.float32(1 if image.mode == "F" else 65535)
            return np.stack([gray, gray, gray, np.ones_like(gray)], axis=-1)
    except UnidentifiedImageError:
        raise InputError(f"this is not a picture in any of {', '.join(_FORMATS)}", file=str(path)) from None
    except Exception as error:  # Pillow's decoders raise many kinds
        raise InputError(f"cannot read the picture: {describe(error)}", file=str(path)) from None


def with_channels(rgba: Array, channels: int) -> Array:
    if channels != 1:
        return rgba[..., :3] if channels == 3 else rgba
    # Measured from green, so that a grey picture keeps its values exactly.
    green = rgba[..., 1]
    gray: Array = green + _LUMA[0] * (rgba[..., 0] - green) + _LUMA[2] * (rgba[..., 2] - green)
    return gray
