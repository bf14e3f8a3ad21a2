"""Running a sweep's cases on one evaluator, so that each recomputes only what its changed values affect."""

import io
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from PIL import Image, PngImagePlugin

from kernelgraph.formats.files import make_folder
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import load
from kernelgraph.model.values import plain
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.compiling import modules
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.light import is_linear
from kernelgraph.worker import settings
from kernelgraph.worker.previews.pictures import picture
from kernelgraph.worker.previews.subject import Subject
from kernelgraph.worker.protocol.messages import Job
from kernelgraph.worker.protocol.sweeps import LEVELS, PICTURE_SIZE, Case, Compiling, Outcome, Prepare, status_of
from kernelgraph.worker.protocol.views import View


class CaseEvaluator:
    def __init__(
        self,
        prepare: Prepare,
        scratch: Path,
        make_evaluator: Callable[[Job], Evaluator],
        send: Callable[[object], None],
    ) -> None:
        self.frames, self.for_show, job = prepare.frames, prepare.for_show, prepare.job
        self._root = (scratch / "archive").resolve()  # which goes when this process does
        if prepare.archive:
            for name, data in prepare.archive.files.items():
                make_folder((self._root / name).parent)
                (self._root / name).write_bytes(data)
            job = replace(job, graph=load(self._root / prepare.archive.graph))
        self.evaluator = make_evaluator(replace(job, settings=tuple((n, self._here(v)) for n, v in job.settings)))
        self._values: dict[str, str] = {}  # as they were last set
        modules.watchers.append(lambda has_begun: send(Compiling(has_begun)))

    def run(self, case: Case) -> Outcome:
        try:
            return self._outcome(case)
        except Error as error:
            return Outcome(case.number, self._with_relative_paths(status_of(error)))

    def _with_relative_paths(self, status: str) -> str:
        """Make paths relative to the graph's folder, since results get shared, and a full path may name the user."""
        folder = self.evaluator.plan.graph.folder
        for height, above in enumerate([folder, *folder.parents][:-1]):
            status = re.sub(rf"(?<![\w.]){re.escape(f'{above}{os.sep}')}", "../" * height, status)
        return status

    def _here(self, value: Any) -> Any:
        return self._root / value if isinstance(value, PurePosixPath) and not isinstance(value, Path) else value

    def _outcome(self, case: Case) -> Outcome:
        evaluator = self.evaluator
        for name, value in case.values.items():
            if self._values.get(name) != repr(value):
                settings.apply(evaluator, [(name, self._here(value))])
                self._values[name] = repr(value)
        evaluator.reset()
        for _ in range(self.frames - 1):
            evaluator.evaluate_outputs()
            evaluator.advance()
        outputs = evaluator.outputs()
        numbers = {
            name: plain(data.ravel())[0] * 1  # which makes a number of a bool
            for name, data in outputs.items()
            if not isinstance(data, dict) and data.size == 1 and data.dtype.kind != "U"
        }
        sockets = {name: evaluator.plan.wiring.results[name] for name in outputs if name not in numbers}
        drawn = {
            name: self._picture(evaluator.results[node], port, is_linear(evaluator.plan, node, port))
            for name, (node, port) in sockets.items()
        }
        pictures = {name: png for name, png in drawn.items() if png}
        return Outcome(case.number, "ok", numbers, {} if self.for_show else outputs, pictures)

    def _picture(self, result: Result, port: str, is_light: bool) -> bytes | None:
        value = result.values[port]
        if not (self.for_show or (not value.type.is_bundle and value.array.ndim > 1)):
            return None
        subject = Subject(value, result.values, is_linear=is_light)
        view = subject.settled(View("", size=(PICTURE_SIZE, PICTURE_SIZE)))
        if not (self.for_show or view.kind in ("image", "slice")) or (pixels := picture(subject, view)) is None:
            return None
        field, notes, stream = subject.fields.get(str(view.attribute)), PngImagePlugin.PngInfo(), io.BytesIO()
        if view.kind in ("image", "slice", "curve") and field and not field.element and field.facts.range:
            notes.add_text(LEVELS, "from {:.4g} to {:.4g}".format(*field.facts.range))  # since each has its own scale
        Image.fromarray(pixels).save(stream, "png", pnginfo=notes, compress_level=1)
        return stream.getvalue()
