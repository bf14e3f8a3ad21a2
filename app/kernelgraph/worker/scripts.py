"""Exporting a graph as a Warp script, which runs its code."""

from collections.abc import Callable
from dataclasses import replace

from kernelgraph.export.warp_script import files
from kernelgraph.export.warp_script.script import write_script
from kernelgraph.model.storage.file_use import FileUse
from kernelgraph.runtime import file_checks
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.worker.protocol.messages import Job
from kernelgraph.worker.protocol.scripts import Exported, ExportScript


def export(request: ExportScript, evaluator_for: Callable[[Job], Evaluator]) -> Exported:
    evaluator, use = evaluator_for(replace(request.job, device="cpu", optimize=False)), FileUse()
    file_checks.guard(evaluator, use, evaluator.plan.steps, request.frames)
    files.claim_script(request.path, use)
    script = write_script(evaluator, dict(request.job.settings), request.path.name, request.frames)
    evaluator.outputs()  # a script has no checks, so a fault on the first frame is reported now
    use.read(evaluator.files, "the graph")
    written = files.write(script, request.path, use)
    notes = (f"input '{name}' is fixed in the script, because {reason}" for name, reason in script.fixed.items())
    return Exported(" and ".join(map(str, written)), tuple(notes))
