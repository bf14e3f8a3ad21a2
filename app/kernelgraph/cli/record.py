import sys
from pathlib import Path
from typing import Annotated

import typer

from kernelgraph.cli.printing import printable
from kernelgraph.cli.supervise import supervise
from kernelgraph.worker.protocol.recordings import FRAMES, MOST_FRAMES, Record


def record(
    script: Annotated[Path, typer.Argument(metavar="SCRIPT.py", help="A Python script that uses Warp.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="GRAPH", help="The .kgraph file to write.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[-- ARGUMENT...]", help="For the script.", show_default=False)
    ] = None,
    frames: Annotated[
        int, typer.Option(metavar="N", min=1, max=MOST_FRAMES, help="Stop after N passes of its main loop.")
    ] = FRAMES,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", min=0, help="Give up after this long.")] = None,
) -> None:
    """Run a Warp script, and turn its launches into a graph, which is checked against it."""
    (request := Record(script, tuple(arguments or ()), frames, output)).check_files()
    recorded = supervise(request, timeout)
    recorded.save(output)
    for warning in recorded.warnings:
        print(printable(f"{script.name}: warning: {warning}"), file=sys.stderr)
    print(output)
