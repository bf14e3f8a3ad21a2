import contextlib
import math
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernelgraph.cli.options import GraphFile, Shared, with_shared
from kernelgraph.cli.supervise import Interrupted, supervise
from kernelgraph.model import variations
from kernelgraph.model.errors import Error, InputError, NodeError
from kernelgraph.model.graph import load
from kernelgraph.model.storage.file_use import FileUse
from kernelgraph.worker.protocol.destinations import Destinations
from kernelgraph.worker.protocol.messages import Progress
from kernelgraph.worker.protocol.sweeps import Begun, Sweep, Swept

if TYPE_CHECKING:
    from kernelgraph.cli.sweep_folder import SweepFolder

_MOST_FAILURES_TOLD = 5


@with_shared(but=("threads", "timeout"))
def sweep(
    shared: Shared,
    file: GraphFile,
    vary: Annotated[
        list[str],
        typer.Option(metavar="NAME=A,B,C|NAME=START:STOP:COUNT", help="An input and its values. Repeat it for more."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For results.csv, and a folder for each case.")],
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Run on this machine. Default: one for each GPU, or core.")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    threads: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="For each worker. Default: its share of the cores.")
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0, help="Give up on a case after this long.")
    ] = None,
    include: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", exists=True, help="A file or folder that the graph's code opens by itself."),
    ] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Discard what an earlier sweep left in DIR.")] = False,
) -> None:
    """Run a graph for every combination of some values. The same command resumes it."""
    from kernelgraph.cli.sweep_folder import SweepFolder  # which would slow the start of the other commands

    if workers and scheduler is not None:
        raise InputError("give --workers to run on this machine, or --scheduler to run on a cluster, but not both")
    if scheduler == "" or (timeout is not None and math.isnan(timeout)):
        raise InputError("--scheduler needs an address" if scheduler == "" else "--timeout needs a number of seconds")
    graph, grid, folder = load(file), variations.Grid([variations.parse(text) for text in vary]), SweepFolder(out)
    job = replace(shared.job(graph), threads=threads)
    request = Sweep(job, grid, shared.frames_of(graph), timeout, workers, scheduler, _files(include, folder))
    if not restart:
        request = replace(request, earlier_key=folder.key, done=folder.cases(ok=True), failed=folder.cases(ok=False))

    use = FileUse()
    for entry in folder.entries():
        use.reserve(entry, "the sweep")

    def hear(notice: Progress) -> str:
        if isinstance(notice, Begun):
            folder.begin(notice.key, notice.grid, restart)
            if done := notice.frame + 1:
                print(f"resuming: {done:,} of {len(grid):,} cases are done", flush=True)
        elif isinstance(notice, Swept):
            for outcome in notice.outcomes:
                folder.record(outcome)
        return f"{notice.frame + 1:,} of {len(grid):,} cases"

    try:
        supervise(request, None, hear, len(grid), Destinations(use, request.frames))
    except BaseException as error:
        if folder.grid:
            with contextlib.suppress(Error):  # the first error says more
                folder.write_table()
            if isinstance(error, Interrupted):
                error.message += f" after {len(folder.records):,} of {len(grid):,} cases; the same command resumes"
        raise
    folder.write_table()
    folder.write_sheets()
    failures = {case: folder.records[case]["status"] for case in sorted(folder.cases(ok=False))}
    print(f"{len(grid) - len(failures):,} of {len(grid):,} cases ok: {out / 'results.csv'}")
    if failures:
        _tell(failures, graph.label)
        raise NodeError(f"{len(failures):,} of {len(grid):,} cases failed", file=graph.label)


def _files(paths: list[Path] | None, folder: "SweepFolder") -> tuple[Path, ...]:
    """The files at or under these paths, without the sweep's own results."""
    found = [*(paths or ()), *(f for path in paths or () for f in sorted(path.rglob("*")) if not folder.has_made(f))]
    return tuple(file for file in found if file.is_file())


def _tell(failures: dict[int, str], file: str | None) -> None:
    for status, count in Counter(failures.values()).most_common(_MOST_FAILURES_TOLD):
        first = next(case for case in failures if failures[case] == status)
        print(f"{file}: case {first}{f' and {count - 1:,} more' * (count > 1)}: {status}", file=sys.stderr)
