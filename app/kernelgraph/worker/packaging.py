"""Building and running packages in the worker."""

import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import warp as wp

from kernelgraph.export.package.building import Builder
from kernelgraph.export.package.package import Package
from kernelgraph.model.ports import Table
from kernelgraph.model.storage.package_file import PackageFile
from kernelgraph.model.types import parse_type
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.worker import destinations, settings
from kernelgraph.worker.protocol import messages
from kernelgraph.worker.protocol.destinations import Destinations
from kernelgraph.worker.protocol.packages import BuildPackage, RunPackage
from kernelgraph.worker.scratch import Scratch

_PROGRESS_SECONDS = 0.1


def build(request: BuildPackage, evaluator_for: Callable[[messages.Job], Evaluator]) -> tuple[Table, dict[str, bytes]]:
    if request.is_portable:
        wp.config.cpu_compiler_flags = ""
    builder = Builder()
    for name, job in request.jobs.items():
        builder.add(name, evaluator_for(job), dict(job.settings), request.frames or job.graph.setting("frames"))
    return builder.manifest, builder.members


def run(
    request: RunPackage, to: Destinations | None, send: Callable[[object], None], scratch: Scratch
) -> messages.Finished:
    package = Package(file := PackageFile(request.path), request.function, request.threads, scratch.announce)
    package.kernels.launcher.stream.board = scratch.board
    types = {name: parse_type(port["type"]) for name, port in file.function(request.function)["inputs"].items()}
    if to:
        to.use.read([request.path], "this run")
        to.use.read([value for _, value in request.settings if isinstance(value, Path)], "--set")
    bundles = destinations.bundles_in(file.function(request.function)["outputs"])
    frames = range(package.start, package.start + request.frames)
    destinations.declare_outputs(to, bundles, destinations.frames_written(frames, request.every))
    for name, value in request.settings:
        package.set(name, settings.meant_by(value, types[name]) if name in types else value)
    began = reported = time.perf_counter()
    for frame in range(request.frames):
        outputs = package.step(copy=False)
        wanted = request.every and frame % request.every == 0
        if wanted:
            destinations.declare_outputs(to, bundles, [frames[frame]])
        if wanted or time.perf_counter() > reported + _PROGRESS_SECONDS:
            send(messages.Progress(frame, outputs if wanted else None))
            reported = time.perf_counter()
    report = {"frames": request.frames, "seconds": time.perf_counter() - began, "written": 0}
    return messages.Finished(outputs, report | asdict(package.stats))
