"""OpenEXR pictures, with their values unchanged."""

import contextlib
import io
from collections.abc import Callable, Collection
from pathlib import Path
from typing import BinaryIO

import numpy as np

from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array

SIGNATURE = b"v/1\x01"
_CHANNELS = {1: "Y", 2: "YA", 3: "RGB", 4: "RGBA"}


def read(path: Path, layer: str, check_size: Callable[[int, int, int, int], None]) -> Array:
    """Shape (rows, columns, samples). That is the display window, with zeros where the file has no data."""
    import OpenEXR

    stream = io.BytesIO(path.read_bytes())
    headers = [part.header for part in OpenEXR.File(stream, header_only=True).parts]
    for header in headers:
        if header.get("type") in (OpenEXR.deepscanline, OpenEXR.deeptile):
            raise InputError("this is a deep picture; flatten it first")
        if any((channel.xSampling, channel.ySampling) != (1, 1) for channel in header["channels"]):
            raise InputError("its colour is subsampled; save it as RGB")
        for low, high in (header["dataWindow"], header["displayWindow"]):
            width, height = (high.astype(int) - low + 1).tolist()
            check_size(width, height, 1, sum(len(other["channels"]) for other in headers))
    stream.seek(0)
    with contextlib.redirect_stdout(io.StringIO()):  # the library prints a part's failure, and leaves the part out
        parts = OpenEXR.File(stream, separate_channels=True).parts
    if len(parts) != len(headers) or not all(part.channels for part in parts):
        raise ValueError("its pixels cannot be decoded")
    channels = {}
    for number, part in enumerate(parts):
        for name, channel in part.channels.items():
            prefix = f"{part.name()}." if number and "." not in name else ""
            channels[prefix + name] = channel.pixels, part.header["dataWindow"][0]
    names, (low, high) = _chosen(channels, layer), headers[0]["displayWindow"]
    picture = np.zeros((*(high - low + 1)[::-1], len(names)), np.float32)
    for sample, name in enumerate(names):
        if name in channels:
            pixels, corner = channels[name]
            left, top = (corner.astype(int) - low).tolist()
            pixels, into = pixels[max(-top, 0) :, max(-left, 0) :], picture[max(top, 0) :, max(left, 0) :, sample]
            rows, columns = np.minimum(pixels.shape, into.shape)
            into[:rows, :columns] = pixels[:rows, :columns]
    return picture


def _chosen(channels: Collection[str], layer: str) -> list[str]:
    """The names of the samples, as grey or RGB, with or without alpha. One that the file lacks is zero."""
    if layer in channels:
        return [layer]
    layers = sorted({name.rpartition(".")[0] for name in channels})
    main = [name for name in layers if name.rpartition(".")[2].lower() in ("", "combined", "rgba", "beauty")] or layers
    layer = layer or (main[0] if len(main) == 1 else "")
    own = {name.rpartition(".")[2].upper(): name for name in channels if name.rpartition(".")[0] == layer}
    alpha = [own.pop("A")] if "A" in own and len(own) > 1 else []
    if len(own) == 1:
        return [*own.values(), *alpha]
    for letters in ("RGB", "XYZ", "UVW"):
        if len(own.keys() & letters) > 1:
            return [*(own.get(letter, "") for letter in letters), *alpha]
    problem = f"there is no layer '{layer}'" if layer and not own else "it is not clear which channels are the picture"
    choices = ", ".join([*filter(None, layers), *own.values()] or channels)
    raise InputError(f"{problem}; set layer on a Read Image node to one of {choices}")


def write(file: BinaryIO, pixels: Array, is_half: bool) -> None:
    import OpenEXR

    if is_half and (largest := np.abs(pixels[np.isfinite(pixels)]).max(initial=0)) > np.finfo(np.float16).max:
        raise InputError(f"{largest:g} is too large for a half; set bits to 32")
    kind = np.float16 if is_half else np.float32
    channels = {name: np.ascontiguousarray(pixels[..., n], kind) for n, name in enumerate(_CHANNELS[pixels.shape[2]])}
    stream = io.BytesIO()  # so that a full disk is reported by Python
    OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}, channels).write(stream)
    file.write(stream.getbuffer())
