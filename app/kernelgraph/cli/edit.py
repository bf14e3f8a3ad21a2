from pathlib import Path
from typing import Annotated

import typer

from kernelgraph.cli.options import Device, Frames, Settings, parse_settings
from kernelgraph.cli.supervise import supervise
from kernelgraph.editor import system
from kernelgraph.model.errors import InputError
from kernelgraph.model.storage.file_use import FileUse
from kernelgraph.model.storage.picture_file import is_picture, load_any
from kernelgraph.worker.protocol.destinations import CheckDestinations, Destinations
from kernelgraph.worker.protocol.messages import Job


def edit(
    file: Annotated[
        Path | None, typer.Argument(metavar="[GRAPH]", help="Or a .png that carries one. Default: an example.")
    ] = None,
    screenshot: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Run the graph, save a picture of the window and exit.")
    ] = None,
    settings: Settings = None,
    frames: Frames = None,
    device: Device = None,
) -> None:
    """Open the editor."""
    if screenshot and is_picture(file):
        raise InputError("--screenshot would run the picture's code; open it, and save its graph first", file=str(file))
    graph = load_any(file) if file else None
    if screenshot:
        (use := FileUse()).write(screenshot, "--screenshot")
        if graph and screenshot.exists():  # only then is there anything to lose, which is worth a worker's start
            to = Destinations(use, frames or graph.setting("frames"))
            supervise(CheckDestinations(Job(graph, parse_settings(settings), device)), None, to=to)
    system.prepare(needs_display=screenshot is None)
    from kernelgraph.editor import application  # only now is it safe to import Qt

    raise typer.Exit(application.run(graph, parse_settings(settings), device, frames, screenshot))
