"""The pictures of an output over the frames, all with the same size, camera and colour levels."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
from PIL import Image, ImageColor

from kernelgraph.model.colormaps import RGB_STOPS
from kernelgraph.model.errors import InputError, suggest
from kernelgraph.model.values import finite_range
from kernelgraph.worker.previews.charts import chart
from kernelgraph.worker.previews.kinds import CURVES, PICTURED, PLANES, SCENES
from kernelgraph.worker.previews.pictures import bare_ground, drawn
from kernelgraph.worker.previews.subject import Subject
from kernelgraph.worker.protocol.renders import CLEAR, LONGEST_SIDE, USUAL_SIZE
from kernelgraph.worker.protocol.scenes import Bounds, Camera
from kernelgraph.worker.protocol.views import BACKGROUND, Preview, View
from kernelgraph.worker.render.frames import FrameSource, Still, best_kind, is_empty

Color = tuple[int, ...]


class Shots:
    def __init__(self, frame_source: FrameSource | Still) -> None:
        self.frame_source, self.request = frame_source, frame_source.request
        self.remarks: dict[str, list[int]] = {}  # on what was left out, each with its first frame and its count
        self._background = _color(self.request.background)
        self._is_flat = False
        self.view = self._held()

    def __iter__(self) -> Iterator[tuple[int, Image.Image]]:
        """In RGBA. A picture of another shape is centred."""
        keeps_alpha = self.view.kind in PLANES and self.request.suffix == ".png"
        background = self._background or _color(CLEAR if keeps_alpha else BACKGROUND)
        for frame in self.frame_source.play("drawing"):
            shot = Image.new("RGBA", self.view.size, background)
            if image := self._draw(self.frame_source.subject, frame):
                corner = (shot.width - image.width) // 2, (shot.height - image.height) // 2
                if background and background[3]:
                    shot.alpha_composite(image, corner)
                else:
                    shot.paste(image, corner)
            yield frame, shot

    def _draw(self, subject: Subject, frame: int) -> Image.Image | None:
        view = self.view
        if is_empty(subject):
            image, remark = bare_ground(view, self._is_flat) if view.kind in SCENES else None, ""
        elif not self._suits(subject, view):
            image, remark = None, f"left blank, since it cannot be shown as {view.kind}"
        elif view.kind in CURVES:
            end = self.request.frames[-1] if view.kind == "history" else None
            image, remark = chart(self._preview(subject, view), view.size, view.levels, end), ""
        else:
            image, remark = drawn(subject, view)
        if remark:
            self.remarks.setdefault(remark, [frame, 0])[1] += 1
        return image

    def _held(self) -> View:
        """The view for all frames. An unset camera or levels are measured over them, so a simulation may run twice."""
        view: View | None = None
        ranges: list[tuple[float, float]] = []
        bounds: Bounds | None = None
        for _ in self.frame_source.play("measuring"):
            subject = self.frame_source.subject
            if not (view := view or self._settled(subject)) or not self._suits(subject, view):
                continue
            preview = self._preview(subject, view)
            scale, needs_camera = preview.scale, preview.bounds and not view.camera
            needs_levels = not view.levels and (view.kind in CURVES or (scale and not scale.is_fixed))
            if not (needs_camera or needs_levels):
                return view
            if needs_levels and (not scale.is_flat if scale else np.isfinite(preview.data).any()):
                lows, highs = zip(scale.levels if scale else finite_range(preview.data), *ranges, strict=True)
                ranges = [(min(lows), max(highs))]
            if needs_camera and preview.bounds:
                bounds = _around(bounds or preview.bounds, preview.bounds)
        if not view:
            raise InputError("it is empty on every frame, so there is nothing to draw", node=self.frame_source.node)
        camera = self._camera(bounds, view.size) if bounds else view.camera
        return replace(view, levels=ranges[0] if ranges else view.levels, camera=camera)

    def _settled(self, subject: Subject) -> View | None:
        """The view with its defaults filled in.

        Unlike the viewer, it refuses an option that does not suit the value.
        """
        asked, node = self.request.view, self.frame_source.node
        if is_empty(subject):
            return None
        if not (best := best_kind(subject)):
            raise InputError(f"only a table can show its {subject.value.type}; render another output", node=node)
        best = "curve" if best == "history" and not self.frame_source.history else best  # it began with no elements
        self._check("kind of view", asked.kind, [kind for kind in subject.kinds() if kind in PICTURED])
        view = subject.settled(replace(asked, kind=asked.kind or best, region=None, ray_cast=False))
        preview = self._preview(subject, view)
        self._check("attribute", asked.attribute, list(filter(None, preview.attributes)))
        self._check("channel", asked.channel, preview.scale.channels if preview.scale else ())
        self._check("colour map", asked.colormap, RGB_STOPS)
        self._is_flat = bool(preview.bounds and preview.bounds.is_flat)
        return replace(view, size=self._size(preview))

    def _check(self, what: str, name: str | None, known: Collection[str]) -> None:
        if name and name not in known:
            raise InputError(f"it has no {what} '{name}'{suggest(name, known)}", node=self.frame_source.node)

    def _suits(self, subject: Subject, view: View) -> bool:
        """Whether this frame can be shown in the view. A mesh that has lost its triangles is drawn as points."""
        kind = subject.settled(view).kind
        return not is_empty(subject) and (kind == view.kind or (kind in SCENES and view.kind in SCENES))

    def _preview(self, subject: Subject, view: View) -> Preview:
        return subject.preview(view, history=self.frame_source.history if view.kind == "history" else None)

    def _size(self, preview: Preview) -> tuple[int, int]:
        across, down = preview.plane.shape[::-1] if preview.plane else USUAL_SIZE
        is_drawn_on = preview.kind == "arrows"  # which need more room than a small field has
        width, height = self.request.size or (across * (is_drawn_on * USUAL_SIZE[0] // max(across, down) or 1), None)
        height = height or max(1, round(width * down / across))
        if self.request.size and height > LONGEST_SIDE:
            raise InputError(f"it would be {height} pixels high; give a smaller width, or a height too")
        return width, height

    def _camera(self, bounds: Bounds, size: tuple[int, int]) -> Camera:
        angles = self.request.angles
        camera = Camera(turn=math.radians(angles[0]), tilt=math.radians(angles[1])) if angles else Camera.facing(bounds)
        return camera.framing(bounds, size[0] / size[1]).zoomed(self.request.zoom)


def _around(*parts: Bounds) -> Bounds:
    low, high = np.min([part.low for part in parts], axis=0), np.max([part.high for part in parts], axis=0)
    radius = max(part.radius + math.dist(np.add(part.low, part.high), low + high) / 2 for part in parts)
    return Bounds(tuple(low.tolist()), tuple(high.tolist()), radius, all(part.is_flat for part in parts))


def _color(text: str | None) -> Color | None:
    try:
        return None if not text else (0, 0, 0, 0) if text == CLEAR else (*ImageColor.getrgb(text)[:3], 255)
    except ValueError:
        raise InputError(f"the background '{text}' is not a colour; write white, '#203040' or {CLEAR}") from None
