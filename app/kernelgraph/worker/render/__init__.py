"""An output over some frames, written to files that take their places only once they are whole."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from kernelgraph.formats import movies, usd_animation
from kernelgraph.formats.files import make_folder
from kernelgraph.model.editing.builder import Builder
from kernelgraph.model.editing.embedding import self_contained
from kernelgraph.model.errors import Error, InputError
from kernelgraph.model.instances import has_copies
from kernelgraph.model.library import installed
from kernelgraph.model.storage import picture_file
from kernelgraph.model.storage.disk import drafting
from kernelgraph.model.storage.file_use import FileUse
from kernelgraph.model.storage.sequences import each_numbered, numbered
from kernelgraph.model.types import PATH
from kernelgraph.model.values import Bundle
from kernelgraph.runtime import file_checks
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.read_ahead import declare_computed_reads
from kernelgraph.worker.previews import siblings_of
from kernelgraph.worker.previews.geometry import Geometry
from kernelgraph.worker.protocol.renders import MOVIES, USD, Render, Rendered
from kernelgraph.worker.render.frames import FrameSource, is_empty
from kernelgraph.worker.render.shots import Shots
from kernelgraph.worker.scratch import Scratch

_WRITER = "the render"


class Renderer:
    """A format's writer draws the frames from it, so a missing extra shows before anything slow has run."""

    def __init__(self, evaluator: Evaluator, request: Render, scratch: Scratch, send: Callable[[object], None]) -> None:
        self.evaluator, self.request, self.send, self.graph = evaluator, request, send, request.job.graph
        self._use = FileUse()
        file_checks.guard(evaluator, self._use, evaluator.plan.steps, count := request.frames.stop - self.graph.start)
        for file in each_numbered(request.path, request.written_frames):
            self._use.write(file, _WRITER)
        declare_computed_reads(evaluator, self._use, count)
        make_folder(folder := Path(os.path.realpath(request.path)).parent)
        self._drafts = scratch.annex(folder)
        self._details: list[str] = []  # for the summary
        self._warnings: list[str] = []

    @functools.cached_property
    def _frame_source(self) -> FrameSource:
        return FrameSource(self.evaluator, self.request, self.send)

    def render(self) -> Rendered:
        suffix, frames = self.request.suffix, self.request.written_frames
        write = self._write_usd if suffix in USD else self._write_movie if suffix in MOVIES else self._write_pictures
        try:
            with np.errstate(all="ignore"):
                write()
        except Error as error:
            raise error.at(file=error.file or self.graph.label) from None
        span = f"{len(frames):,} frames" if frames[1:] else f"frame {frames[0]}"
        summary = ", ".join([f"{self.request.path}: {span} of '{self._frame_source.name}'", *self._details])
        return Rendered(summary, tuple(self._warnings))

    def _write_pictures(self) -> None:
        graph = self._carried_graph() if self.request.with_graph else None
        for frame, image in self._shots():
            self._use.write(file := Path(numbered(self.request.path, frame)), _WRITER)
            with drafting(file, self._drafts) as draft:
                movies.write_png(draft, image, graph)

    def _write_movie(self) -> None:
        request, is_gif = self.request, self.request.suffix == ".gif"
        fps = request.fps or self.graph.setting("fps") / request.frames.step
        fps = min(fps, movies.FASTEST_GIF) if is_gif else fps
        with drafting(request.path, self._drafts) as draft:
            frames = (image.convert("RGB") for _, image in self._shots())
            (movies.write_gif if is_gif else movies.write_mp4)(draft, frames, fps)
        self._details.append(f"{fps:.4g} a second")

    def _write_usd(self) -> None:
        request, graph = self.request, self.graph
        fps = request.fps * request.frames.step if request.fps else graph.setting("fps")
        with drafting(request.path, self._drafts) as draft:
            lost = usd_animation.write(draft, self._geometries(), fps, graph.path.stem if graph.path else "graph")
        if lost:
            self._warnings.append(f"USD cannot hold {', '.join(lost)}")

    def _shots(self) -> Iterator[tuple[int, Image.Image]]:
        shots = Shots(self._frame_source)
        self._details.append("{} × {}".format(*shots.view.size))
        yield from shots
        for remark, (first, count) in shots.remarks.items():
            others = f" and {count - 1:,} more" * (count > 1)
            self._warnings.append(f"'{self._frame_source.name}' on frame {first}{others}: {remark}")

    def _geometries(self) -> Iterator[tuple[int, Bundle]]:
        frame_source = self._frame_source
        for frame in frame_source.play("writing"):
            subject = frame_source.subject
            if has_copies(subject.value.attributes):
                yield frame, {name: value.array for name, value in subject.value.attributes.items()}
            elif isinstance(geometry := subject.geometry, Geometry):
                points, attributes = geometry.points, subject.value.attributes
                others = attributes or siblings_of(self.evaluator, frame_source.node)
                # An array is among its own siblings.
                own = {name: f.array for name, f in geometry.fields.items() if attributes or f.key != points.key}
                # Not those of the geometry, which passes over any that are wrong or too many to draw.
                indices = {name: others[name].array for name in ("triangles", "lines") if name in others}
                rest = {name: value.array for name, value in attributes.items()}
                yield frame, rest | own | indices | {"points": points.array}
            elif is_empty(subject):
                yield frame, {"points": np.zeros((0, 3))}
            else:
                message = f"USD holds geometry, and its {subject.value.type} has no points; write .png, .gif or .mp4"
                raise InputError(message, node=frame_source.node)

    def _carried_graph(self) -> str | None:
        """With the values that were set, its code files and linked groups inside it, and paths from the picture."""
        graph = self.graph
        with contextlib.suppress(Error):  # a missing file may be one that the picture does not need
            graph = self_contained(graph, installed())
        for name, value in self.request.job.settings:
            value = graph.relative(Path(value)) if self.evaluator.port(name).type == PATH and value else value
            if not isinstance(value, Path):  # a file's data has no place in a graph
                with contextlib.suppress(Error):  # nor has a value inside a library's group
                    (builder := Builder(graph)).set(name, value)
                    graph = builder.graph
        text = graph.moved_to(self.request.path, installed()).dumps()
        if len(text.encode()) <= picture_file.LARGEST:
            return text
        self._warnings.append(f"the picture carries no graph, since that is over {picture_file.LARGEST >> 20} MiB")
        return None
