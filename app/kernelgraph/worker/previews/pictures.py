"""A value as the viewer shows it, with no Qt and no display."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from kernelgraph.model.values import Array, finite_range
from kernelgraph.worker.previews.kinds import CURVES, PICTURED, PLANES
from kernelgraph.worker.previews.subject import Subject
from kernelgraph.worker.protocol.scenes import Scene, ground
from kernelgraph.worker.protocol.views import CRISP_ZOOM, SERIES_COLORS, Plane, Preview, View

_SMOOTHING = 2  # drawing it so many times larger smooths the edges


def picture(subject: Subject, view: View) -> Array | None:
    """RGBA bytes of the view's size, or None for what only a table can show. An image is as large as fits that size."""
    image, _ = drawn(subject, view)
    return None if image is None else np.asarray(image)


def drawn(subject: Subject, view: View) -> tuple[Image.Image | None, str]:
    """As `picture`, but returns a Pillow image and a remark on anything that was left out."""
    view = replace(subject.settled(view), ray_cast=True, region=None)
    width, height = view.size
    if view.kind in PLANES:
        preview = subject.preview(view)
        assert preview.plane
        return _image(preview.plane, width, height), preview.text
    if view.kind not in PICTURED or view.kind == "history":
        return None, ""
    times = 1 if subject.is_sketch else _SMOOTHING
    larger = replace(view, size=(times * width, times * height), smoothing=times)
    preview = subject.preview(larger)
    image = _curves(preview, *larger.size) if view.kind in CURVES else Image.fromarray(preview.data)
    return image.reduce(times), preview.text


def bare_ground(view: View, is_flat: bool) -> Image.Image | None:
    """A 3-D view with nothing in it."""
    from kernelgraph.worker.previews.raycast import cast  # Warp takes a while to read its kernels

    if not (view.ground and view.camera):
        return None
    nothing, size = Scene(np.zeros((0, 3)), np.zeros((0, 4))), (_SMOOTHING * view.size[0], _SMOOTHING * view.size[1])
    pixels, *_ = cast(nothing, ground(view.camera, is_flat, _SMOOTHING), view.camera, size)
    return Image.fromarray(pixels).reduce(_SMOOTHING)


def _image(plane: Plane, width: int, height: int) -> Image.Image:
    rows, columns = plane.shape
    zoom = min(width / columns, height / rows)
    size = max(1, round(columns * zoom)), max(1, round(rows * zoom))
    method = Image.Resampling.NEAREST if zoom >= CRISP_ZOOM else Image.Resampling.BILINEAR
    image = Image.fromarray(plane.tiles[0].pixels).resize(size, method).convert("RGBA")
    if plane.strokes is not None:
        arrows = Image.new("RGBA", (2 * size[0], 2 * size[1]), (0, 0, 0, 70))  # which dims the colours under them
        pen = ImageDraw.Draw(arrows)
        for stroke in plane.strokes * 2 * zoom:
            pen.line(stroke.ravel().tolist(), "white", max(2, max(size) // 400))
        image.alpha_composite(arrows.reduce(2))
    return image


def _curves(preview: Preview, width: int, height: int) -> Image.Image:
    assert preview.x is not None
    image = Image.new("RGBA", (width, height))
    pen, (low, high) = ImageDraw.Draw(image), finite_range(preview.data)
    x = preview.x / max(preview.x[-1], 1) * (width - 1)
    for series, color in zip(preview.data.T, SERIES_COLORS[len(preview.headers)], strict=True):
        with np.errstate(all="ignore"):
            y = height * (0.92 - 0.84 * (series - low) / (high - low)) if high > low else 0 * series + height / 2
        pen.line(np.stack([x, y], axis=1)[np.isfinite(y)].ravel().tolist(), color, 3)
    return image
