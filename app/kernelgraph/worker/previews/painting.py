"""Numbers as colours: a channel, levels and a colour map."""

import math

import numpy as np

from kernelgraph.model.colormaps import RGB_STOPS, color_table
from kernelgraph.model.values import Array, finite_range
from kernelgraph.runtime.light import encoded
from kernelgraph.worker.previews.fields import Field
from kernelgraph.worker.protocol.views import Scale, View

NAN_COLOR, INFINITY_COLOR = (255, 0, 255), (0, 255, 255)
_BINS, _COUNTED = 128, 8192
_BAND = 2**16  # numbers
_SRGB_BYTES = np.rint(255 * encoded(np.linspace(0, 1, 2**14))).astype(np.uint8)


def scale_for(samples: Array, field: Field, view: View, are_colors: bool) -> Scale:
    """The colour scale for samples of a field. Colours run from 0 to 1, and other numbers over their finite range."""
    count = math.prod(field.element)
    whole = {3: ["rgb"], 4: ["rgba", "rgb"]}.get(count, [])
    channels = [*whole, *field.components, "length"] if are_colors else ["length", *field.components, *whole]
    channels = channels if field.element else ["value"]
    channel = view.channel if view.channel and view.channel in channels else channels[0]
    elements = samples.reshape(-1, *field.element)
    numbers = _picked(elements[:: len(elements) // _COUNTED | 1], channel)
    low, high = field.facts.range or (0, 1)
    if channel == "length":
        levels = low, high = 0.0, finite_range(_picked(elements, channel))[1]
    else:
        levels = (0, 255 if samples.dtype == np.uint8 else 1) if are_colors else (low, high)
    if is_flat := levels[0] == levels[1]:  # a flat field: still tell 0 from 1
        levels = min(low, 0), max(high, 1)
    extent = min(low, levels[0]), max(high, levels[1])
    bins = _stretched(numbers[np.isfinite(numbers)], extent, _BINS - 1, True)
    is_fixed = are_colors and channel != "length"
    usual = "gray" if is_fixed else "viridis"
    colormap = None if channel in whole else view.colormap if view.colormap in RGB_STOPS else usual
    histogram = np.bincount(bins, minlength=_BINS)
    return Scale(channel, tuple(channels), colormap, view.levels or levels, extent, histogram, is_fixed, is_flat)


def paint(samples: Array, field: Field, scale: Scale) -> Array:
    """RGB or RGBA bytes for each sample. It works in bands, since large NumPy temporaries cause page faults."""
    pixels = np.empty((*samples.shape[: samples.ndim - len(field.element)], 3 + (scale.channel == "rgba")), np.uint8)
    rows = max(1, _BAND * len(samples) // max(1, samples.size))
    for top in range(0, len(samples), rows):
        pixels[top : top + rows] = _painted(samples[top : top + rows], field, scale)
    return pixels


def _painted(samples: Array, field: Field, scale: Scale) -> Array:
    numbers = _picked(samples, scale.channel)
    is_finite = not (field.facts.nans or field.facts.infinities)
    if field.is_linear and scale.is_fixed and scale.channel not in "aw":
        pixels: Array = _SRGB_BYTES.take(_stretched(numbers, scale.levels, len(_SRGB_BYTES) - 1, is_finite))
    else:
        pixels = _stretched(numbers, scale.levels, 255, is_finite)
    if scale.colormap:
        pixels = color_table(scale.colormap).take(pixels, axis=0)
    elif scale.channel == "rgba":
        pixels[..., 3] = _stretched(numbers[..., 3], (0, 255 if samples.dtype == np.uint8 else 1), 255, is_finite)
    if not is_finite:
        for test, color in ((np.isinf, INFINITY_COLOR), (np.isnan, NAN_COLOR)):
            pixels[test(numbers) if scale.colormap else test(numbers).any(axis=-1)] = (*color, 255)[: pixels.shape[-1]]
    return pixels


def _picked(samples: Array, channel: str) -> Array:
    if channel == "length":
        parts = np.moveaxis(samples, -1, 0)
        return np.asarray(np.sqrt(sum(np.square(part, dtype=np.float64) for part in parts)))
    if len(channel) == 1:
        return samples[..., "xyzwrgba".index(channel) % 4]
    return samples[..., :3] if channel == "rgb" else samples


def _stretched(numbers: Array, levels: tuple[float, float], top: int, is_finite: bool) -> Array:
    """Map numbers between two levels to integers from 0 to `top`."""
    low, high = levels
    is_extreme = not 1e-30 < abs(high - low) < 1e30  # for 32 bits
    result = np.subtract(numbers, low, dtype=np.result_type(numbers, np.float64 if is_extreme else np.float32))
    result *= top / (high - low or 1)
    result += 0.5
    if is_extreme or not is_finite:
        np.fmax(result, 0, out=result)  # which makes NaN 0
    return np.asarray(np.clip(result, 0, top, out=result).astype(np.min_scalar_type(top)))
