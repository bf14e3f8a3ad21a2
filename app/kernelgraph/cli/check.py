import sys

import typer

from kernelgraph.cli.options import Device, Frames, GraphFile, Settings, Timeout, parse_settings
from kernelgraph.cli.supervise import supervise
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import load
from kernelgraph.worker import messages


def check(
    file: GraphFile, settings: Settings = None, frames: Frames = None, device: Device = None, timeout: Timeout = None
) -> None:
    """Validate a graph and compile its kernels, without running them.

    With --device cuda it compiles to PTX, which needs no GPU.
    """
    graph = load(file)
    errors: list[Error] = supervise(messages.Check(messages.Job(graph, parse_settings(settings), device)), timeout)
    for error in errors:
        print(error, file=sys.stderr)
    if errors:
        raise typer.Exit(max(error.exit_status for error in errors))
    print(f"{graph.label}: no problems")
