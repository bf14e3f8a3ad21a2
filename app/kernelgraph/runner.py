"""The public `Runner`: the runtime's own, with the pictures that the worker's layer draws."""

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernelgraph.model.errors import Error, InputError
from kernelgraph.runtime import runner
from kernelgraph.runtime.failures import memory_errors_explained
from kernelgraph.runtime.options import check_count

if TYPE_CHECKING:
    from PIL.Image import Image

_ROOM = 720, 480  # for a picture, unless the caller gives a size


class Runner(runner.Runner):
    """Evaluates a graph in this process. Between runs, only what is downstream of a change is computed again."""

    @memory_errors_explained()
    def show(
        self,
        output: str = "",
        *,
        size: int | tuple[int, int] | None = None,
        kind: str | None = None,
        attribute: str | None = None,
        channel: str | None = None,
        colormap: str | None = None,
        levels: tuple[float, float] | None = None,
        slice: tuple[int, int] | None = None,
        camera: tuple[float, float] | None = None,
        zoom: float = 1,
        ground: bool = True,
        background: str | None = None,
    ) -> "Image":
        """The viewer's picture of an output, a node or `node.output`, which a notebook displays.

        It is of the frame that `run` or `step` gave last, or else the first, with the values as they are now.
        The options are those of `kernelgraph render`. It writes no files, and leaves a simulation where it was.
        """
        from kernelgraph.worker.protocol.messages import Job
        from kernelgraph.worker.protocol.renders import LONGEST_SIDE, Render
        from kernelgraph.worker.protocol.views import View
        from kernelgraph.worker.render.frames import Still
        from kernelgraph.worker.render.shots import Shots

        if not isinstance(output, str):
            raise InputError(f'give the name of what to show, as in show("picture"), not {type(output).__name__}')
        if kind == "history":
            raise InputError("show draws one frame; for a history, use kernelgraph render, or plot what step gives")
        sides = None if size is None else _pair("size", size) if isinstance(size, tuple | list) else (size, None)
        for side in (side for side in sides or () if side is not None):
            check_count("size", side, LONGEST_SIDE)
        if not (isinstance(zoom, int | float) and 0.001 <= zoom <= 1000):
            raise InputError(f"zoom must be a number from 0.001 to 1000, not {zoom!r}")
        axis, *slices = map(int, _pair("slice", slice) or (0,))
        if axis not in (0, 1, 2):
            raise InputError(f"slice is (axis, index), and the axis is 0, 1 or 2, not {axis}")
        view = View(output, None, kind, attribute, channel=channel, colormap=colormap, levels=_pair("levels", levels))
        view = replace(view, axis=axis if slices else None, slices=tuple(slices), ground=ground)

        evaluator = self._evaluator
        evaluator.update(graph := evaluator.plan.graph)
        evaluator.retry()
        frames = range(evaluator.frame, evaluator.frame + 1)
        request = Render(Job(graph), Path("still.png"), frames, view, sides, _pair("camera", camera), zoom, background)
        try:
            with evaluator.excursion():
                shots = Shots(Still(evaluator, request))
                if not sides:
                    width, height = shots.view.size
                    scale = min(_ROOM[0] / width, _ROOM[1] / height)
                    shots.view = replace(shots.view, size=(math.ceil(width * scale), math.ceil(height * scale)))
                ((_, picture),) = shots
        except Error as error:
            raise error.at(file=error.file or graph.label) from None
        for remark in shots.remarks:
            logging.getLogger("kernelgraph").warning("'%s': %s", shots.frame_source.node, remark)
        return picture


def _pair(name: str, given: Any) -> Any:
    try:
        if given is None or (len(given) == 2 and all(map(math.isfinite, given))):
            return given if given is None else tuple(given)
    except TypeError:
        pass
    raise InputError(f"{name} must be two numbers, not {given!r:.60}")
