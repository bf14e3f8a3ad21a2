import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from kernelgraph.cli.options import GraphOrPackage, Shared, parse_settings, with_shared
from kernelgraph.cli.supervise import supervise
from kernelgraph.formats import arrays
from kernelgraph.formats.files import make_folder
from kernelgraph.model.errors import Error, InputError
from kernelgraph.model.graph import load
from kernelgraph.model.storage import checkpoint_file
from kernelgraph.model.storage.disk import replacing
from kernelgraph.model.storage.file_kinds import CHECKPOINT, REPORT, check_kind
from kernelgraph.model.storage.file_use import FileUse
from kernelgraph.model.storage.package_file import PackageFile, is_package
from kernelgraph.model.values import summarise
from kernelgraph.worker.protocol import messages
from kernelgraph.worker.protocol.destinations import Destinations
from kernelgraph.worker.protocol.packages import RunPackage


@with_shared()
def run(
    shared: Shared,
    file: GraphOrPackage,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write each output as DIR/NAME.npy.")] = None,
    every: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Also write every Nth frame, as DIR/NAME.0000.npy.")
    ] = None,
    no_optimize: Annotated[
        bool, typer.Option("--no-optimize", help="Launch each kernel alone, on one thread.")
    ] = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE.json", help="Write times and counts here.")] = None,
    function: Annotated[str | None, typer.Option(metavar="NAME", help="Which of a package's functions to run.")] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the state here, and go on from it if it is there.")
    ] = None,
    checkpoint_every: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0, help="Time between saves. Default: up to a minute.")
    ] = None,
) -> None:
    """Run a graph or a package without the editor, and write or summarise its outputs."""
    request: messages.Run | RunPackage
    if is_package(file):
        with (package := PackageFile(file)).reading():
            built = package.function(function)
            if shared.device not in (None, "auto", "cpu"):
                raise InputError(f"the package was built for the CPU, and cannot run on '{shared.device}'")
            if shared.preset is not None:
                raise InputError("a package has no presets; run its graph, or give the values with --set")
            if checkpoint:
                raise InputError("a package cannot save its state; run its graph with --checkpoint")
            if no_optimize or (shared.unchecked and built["checked"]):
                flag = "--no-optimize" if no_optimize else "--unchecked"
                advice = "run the graph" if no_optimize else "give it to kernelgraph build"
                raise InputError(f"{flag} cannot change code that is compiled already; {advice}")
            settings, frames = parse_settings(shared.settings), shared.frames or built["frames"]
            request, start = RunPackage(file, function, settings, shared.threads, frames, every), built.get("start", 0)
    else:
        graph = load(file)
        if function:
            raise InputError("--function is for a package, and this is a graph", file=graph.label)
        job = replace(shared.job(graph), optimize=not no_optimize)
        saving = messages.Checkpointing(checkpoint, checkpoint_every) if checkpoint else None
        request, start = messages.Run(job, shared.frames_of(graph), every, saving), graph.start
    if every and not out:
        raise InputError("--every writes files, so it needs --out DIR")
    if checkpoint_every is not None and not checkpoint:
        raise InputError("--checkpoint-every needs --checkpoint FILE")
    use = FileUse()
    use.read([file], "this run")
    if report:
        use.write(report, "--report", REPORT)
    if checkpoint:
        use.reserve(checkpoint, "--checkpoint")  # even as a new file, it would change a folder that is read
        check_kind(checkpoint, CHECKPOINT)
    for folder in filter(None, [out, report and report.parent, checkpoint and checkpoint.parent]):
        make_folder(folder)

    def write_frame(notice: messages.Progress) -> None:
        if out and notice.outputs:
            arrays.write_all(out, notice.outputs, start + notice.frame)

    saved = 0  # frames

    def write_state(notice: messages.State) -> None:
        nonlocal saved
        assert checkpoint
        checkpoint_file.write(checkpoint, notice.contents)
        saved = notice.contents.manifest["frame"] - start

    to = Destinations(use, request.frames, out) if out or report or checkpoint else None
    try:
        finished: messages.Finished = supervise(
            request, shared.timeout, write_frame, to=to, on_state=write_state if checkpoint else None
        )
    except Error:
        if saved:
            frames_done = f"{saved} frame{'s' * (saved > 1)}"
            print(f"{checkpoint}: saved after {frames_done}; the same command goes on from there", file=sys.stderr)
        raise
    if report:
        with replacing(report) as stream:
            stream.write(json.dumps(finished.report, indent=2).encode() + b"\n")
    if written := finished.report["written"]:
        print(f"wrote {written} file{'s' * (written > 1)}")
    elif not finished.outputs:
        raise InputError("the graph has no results; add an output node", file=file.name)
    if out:
        arrays.write_all(out, finished.outputs)
        return
    for name, data in finished.outputs.items():
        parts = {f"{name}.{key}": item for key, item in data.items()} if isinstance(data, dict) else {name: data}
        for label, array in parts.items():
            print(f"{label}: {array.dtype} {array.shape}  {summarise(array, 0).strip()}")
