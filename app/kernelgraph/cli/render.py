import math
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from kernelgraph.cli.options import GraphFile, Shared, with_shared
from kernelgraph.cli.supervise import supervise
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import load
from kernelgraph.worker.protocol.renders import LONGEST_SIDE, Render, Rendered
from kernelgraph.worker.protocol.views import View

_FILE = "A .png of the last frame, or of each with {frame:04} in its name; a .gif or .mp4; or .usd for geometry."


@with_shared()
def render(
    shared: Shared,
    file: GraphFile,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help=_FILE)],
    show: Annotated[
        str, typer.Option(metavar="NAME", help="An output, a node or node.output. Default: the first that suits FILE.")
    ] = "",
    start: Annotated[int | None, typer.Option(metavar="N", min=0, help="Leave out the frames before this one.")] = None,
    every: Annotated[int, typer.Option(metavar="N", min=1, help="Write only every Nth frame.")] = 1,
    fps: Annotated[
        float | None, typer.Option(metavar="X", help="Frames a second in the file. Default: the graph's own speed.")
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WIDTH[xHEIGHT]", help="In pixels. Default: an image's own, else 1280x720.")
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option(
            "--as",
            metavar="KIND",
            help="image, slice, volume, colors, arrows, mesh, points, lines, vectors, curve or history.",
        ),
    ] = None,
    attribute: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of a bundle: the one that is shown or that gives the colours.")
    ] = None,
    channel: Annotated[str | None, typer.Option(metavar="NAME", help="Such as rgb, a, x or length.")] = None,
    colormap: Annotated[str | None, typer.Option(metavar="NAME", help="Such as viridis or gray.")] = None,
    levels: Annotated[
        str | None, typer.Option(metavar="LOW,HIGH", help="The range of the colours. Default: that of all the frames.")
    ] = None,
    cut: Annotated[
        str | None, typer.Option("--slice", metavar="AXIS,INDEX", help="Where to cut a volume. Default: 2, halfway.")
    ] = None,
    camera: Annotated[str | None, typer.Option(metavar="TURN,TILT", help="In degrees. Default: 30,25.")] = None,
    zoom: Annotated[float, typer.Option(metavar="X", help="At 1, the geometry of all the frames just fits.")] = 1,
    no_ground: Annotated[bool, typer.Option("--no-ground", help="Leave out the grid under geometry.")] = False,
    background: Annotated[
        str | None, typer.Option(metavar="COLOUR", help="A name, #rrggbb or, for a .png, transparent.")
    ] = None,
    with_graph: Annotated[
        bool, typer.Option("--graph/--no-graph", help="Put the graph and its code in a .png, for anyone to open.")
    ] = False,
) -> None:
    """Write an output as pictures, a movie or animated USD, as the viewer shows it. It needs no display."""
    graph = load(file)
    frames, start = graph.frame_numbers(shared.frames_of(graph)), graph.start if start is None else start
    if start < frames.start:
        raise InputError(f"--start {start} is before the graph's first frame, {frames.start}")
    if start >= frames.stop:
        raise InputError(f"--start {start} is after the last frame, {frames[-1]}; raise --frames")
    for flag, number in (("--fps", fps), ("--zoom", zoom)):
        if number is not None and not 0.001 <= number <= 1000:
            raise InputError(f"{flag} {number:g}: give a number from 0.001 to 1000")
    axis, *slices = _pair("--slice", cut, "0,16") or (0,)
    if axis not in (0, 1, 2):
        raise InputError(f"--slice {cut}: the axis is 0, 1 or 2")
    view = View(
        show,
        kind=kind,
        attribute=attribute,
        channel=channel,
        colormap=colormap,
        levels=_pair("--levels", levels, "0,2.5"),
        axis=int(axis) if slices else None,
        slices=tuple(map(int, slices)),
        ground=not no_ground,
    )
    angles, span = _pair("--camera", camera, "30,25"), range(start, frames.stop, every)
    request = Render(shared.job(graph), output, span, view, _size(size), angles, zoom, background, fps, with_graph)
    rendered: Rendered = supervise(request, shared.timeout, lambda notice: getattr(notice, "text", None), len(frames))
    for warning in rendered.warnings:
        print(f"{graph.label}: warning: {warning}", file=sys.stderr)
    print(f"wrote {rendered.summary}")


def _pair(flag: str, text: str | None, example: str) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        first, second = map(float, text.split(","))
    except ValueError:
        first = second = math.nan
    if not math.isfinite(first - second):
        raise InputError(f"{flag} {text}: write two numbers, as in {flag} {example}")
    return first, second


def _size(text: str | None) -> tuple[int, int | None] | None:
    if text is None:
        return None
    sides = re.fullmatch(r"([0-9]{1,9})(?:[xX×,]([0-9]{1,9}))?", text)
    if not (sides and all(1 <= int(side) <= LONGEST_SIDE for side in filter(None, sides.groups()))):
        raise InputError(f"--size {text}: write a width, or as in 1280x720, with sides from 1 to {LONGEST_SIDE}")
    return int(sides[1]), int(sides[2]) if sides[2] else None
