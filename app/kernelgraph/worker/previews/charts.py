"""A curve with its grid, numbers and legend, as the viewer has it."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from kernelgraph.model.values import Array, finite_range
from kernelgraph.worker.protocol.views import DOTTED, SERIES_COLORS, Preview

_INK, _GRID = (148, 155, 171, 255), (148, 155, 171, 50)
_TIMES = 2  # drawing it larger smooths the lines


def chart(preview: Preview, size: tuple[int, int], levels: tuple[float, float] | None, end: int | None) -> Image.Image:
    """Draw a curve. `levels` overrides the range of its y axis, and `end` the last x."""
    assert preview.x is not None
    image = Image.new("RGBA", (_TIMES * size[0], _TIMES * size[1]))
    em = max(10 * _TIMES, min(image.size) // 45)
    pen, font, line = ImageDraw.Draw(image), ImageFont.load_default(em), max(_TIMES, em // 8)
    low, high = _padded(*(levels or finite_range(preview.data)))
    first, last = _padded(
        float(preview.x[0]) if end and preview.x.size else 0, end or float(preview.x.max(initial=0)), 0.02
    )
    rows, columns = _ticks(low, high, image.height / (4 * em)), _ticks(first, last, image.width / (8 * em), least=1)
    left = max((font.getlength(text) for text in rows.values()), default=0) + em
    right, top, bottom = image.width - em, em, image.height - 2 * em

    def across(x: Array) -> Array:
        return np.asarray(left + (x - first) / (last - first) * (right - left))

    def down(y: Array) -> Array:
        """The pixel rows for some y values. Those outside the range are clamped to the edge."""
        return np.asarray(bottom - np.clip((y - low) / (high - low), 0, 1) * (bottom - top))

    for y, text in zip(down(np.array([*rows])).tolist(), rows.values(), strict=True):
        pen.line([left, y, right, y], _GRID, _TIMES)
        pen.text((left - em / 2, y), text, _INK, font, "rm")
    for x, text in zip(across(np.array([*columns])).tolist(), columns.values(), strict=True):
        pen.line([x, top, x, bottom], _GRID, _TIMES)
        pen.text((x, bottom + em / 2), text, _INK, font, "mt")
    pen.line([left, top, left, bottom, right, bottom], _INK, _TIMES)
    for series, color in zip(preview.data.T, SERIES_COLORS[len(preview.headers)], strict=True):
        points, is_finite = np.stack([across(preview.x), down(series.astype(float))], axis=1), np.isfinite(series)
        for run in np.split(np.arange(len(series)), np.flatnonzero(~is_finite)):  # a NaN leaves a gap
            pen.line(points[run[is_finite[run]]].ravel().tolist(), color, line, "curve")
        for x, y in points[is_finite].tolist() if max(len(series), end or 0) <= DOTTED else ():
            pen.circle((x, y), 2 * line, color)
    if len(preview.headers) > 1:
        for name, color in reversed([*zip(preview.headers, SERIES_COLORS[len(preview.headers)], strict=True)]):
            pen.text((right - em / 2, top + em / 2), name, color, font, "ra")
            right -= math.ceil(font.getlength(name)) + em
    return image.reduce(_TIMES)


def _padded(low: float, high: float, share: float = 0.05) -> tuple[float, float]:
    low, high = np.clip([low, high], -1e307, 1e307).tolist()
    margin = (high - low) * share if abs(high - low) > max(1e-12 * abs(low), 1e-300) else max(abs(low), 1) / 2
    return low - margin, high + margin


def _ticks(low: float, high: float, most: float, least: float = 0) -> dict[float, str]:
    """Round numbers, with their labels."""
    low, high = sorted([low, high])
    gap = max((high - low) / max(most, 2), least)
    decade = 10.0 ** math.floor(math.log10(gap))
    step = next(decade * times for times in (1, 2, 5, 10, 20) if decade * times >= gap)
    return {k * step: f"{k * step:.12g}" for k in range(math.ceil(low / step), math.floor(high / step) + 1)}
