"""The worker's answers to requests."""

import contextlib
import ctypes
import logging
import os
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from kernelgraph.compiler.graph.plan import Plan
from kernelgraph.frontends.omniverse import import_scene
from kernelgraph.model.errors import Error, describe
from kernelgraph.model.library import installed
from kernelgraph.model.storage.file_use import FileUse
from kernelgraph.runtime import checking, devices, failures, file_checks
from kernelgraph.runtime.compiling import modules
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.gradients import comparison
from kernelgraph.runtime.options import Options
from kernelgraph.runtime.read_ahead import declare_computed_reads
from kernelgraph.worker import destinations, packaging, scripts, settings
from kernelgraph.worker.advising import advise
from kernelgraph.worker.checkpointing import Saver
from kernelgraph.worker.explaining import explain, explain_backward
from kernelgraph.worker.fitting import Fitter
from kernelgraph.worker.playback.live import Live
from kernelgraph.worker.protocol import messages, sweeps
from kernelgraph.worker.protocol.advice import Advice, Advise
from kernelgraph.worker.protocol.destinations import CheckDestinations, Destinations
from kernelgraph.worker.protocol.explanations import Explain, ExplainNode, Hints
from kernelgraph.worker.protocol.fits import RunFit, Turn
from kernelgraph.worker.protocol.packages import BuildPackage, RunPackage
from kernelgraph.worker.protocol.recordings import Record
from kernelgraph.worker.protocol.renders import Render
from kernelgraph.worker.protocol.scripts import ExportScript
from kernelgraph.worker.render import Renderer
from kernelgraph.worker.scratch import Scratch
from kernelgraph.worker.sweep.cases import CaseEvaluator
from kernelgraph.worker.sweep.coordinator import coordinate

_EDITOR_CACHE_BYTES = 2**30
_PROGRESS_SECONDS = 0.1


class _Forwarder(logging.Handler):
    def __init__(self, send: Callable[[object], None]) -> None:
        super().__init__(logging.WARNING)
        self.send = send

    def emit(self, record: logging.LogRecord) -> None:
        self.send(messages.Warned(record.getMessage().strip()))


class Server:
    def __init__(self, send: Callable[[object], None], scratch: Scratch) -> None:
        self.send, self.scratch = send, scratch
        self.live: Live | None = None  # the editor's
        self.to: Destinations | None = None  # a command's
        self.saver: Saver | None = None  # of a run with a checkpoint
        self.fitter = Fitter(self.evaluator)
        failures.watchers.append(lambda: os._exit(messages.Died.GPU_CRASHED))
        logging.captureWarnings(True)
        logging.getLogger().addHandler(_Forwarder(send))

    def answer(self, compute: Callable[..., object], *arguments: object) -> None:
        try:
            reply = compute(*arguments)
        except Error as error:
            reply = error
        except Exception as error:
            reply = Error(f"unexpected failure in Kernelgraph itself ({describe(error)})", node=self.scratch.node())
        self.scratch.announce(None)
        with contextlib.suppress(OSError, TypeError):
            ctypes.CDLL(None).fflush(None)  # wp.printf writes through C's buffer
        if reply is not None:
            self.send(reply)

    def start(self) -> messages.Ready:
        names = devices.available()
        return messages.Ready({id: spec.without_code() for id, spec in installed().items()}, names)

    def handle(self, request: object) -> object:
        match request:
            case Destinations():
                self.to = request
            case CheckDestinations(job) if self.to:
                destinations.check(self.evaluator(job, _EDITOR_CACHE_BYTES), self.to)
                return True
            case messages.Run():
                return self.run(request)
            case messages.Check(job):
                return self.check(job)
            case messages.CheckGradients(job, frames):
                comparison.give_stand_ins(evaluator := self.evaluator(job))
                return comparison.compare(evaluator, frames)
            case messages.Evaluate(job):
                return self.live_for(job, request.afresh).evaluate(request)
            case messages.UpdateThumbnails(watched):
                return self.live_for(None, False).update_thumbnails(watched)
            case Explain(job):
                checking.fill_inputs(evaluator := self.evaluator(job))
                evaluator.evaluate(evaluator.plan.needed)
                return [*explain(evaluator, None), *explain_backward(evaluator, None)]
            case ExplainNode(path):
                (live := self.live_for(None, False)).timeline.evaluate()
                spare = self.evaluator(replace(live.job, graph=live.evaluator.plan.graph), _EDITOR_CACHE_BYTES)
                return [*explain(live.evaluator, path), *explain_backward(spare, path)]
            case Hints(path):
                evaluator = self.live_for(None, False).evaluator
                return checking.hints(evaluator, step) if (step := evaluator.plan.steps.get(path)) else []
            case Advise(path):
                live = self.live_for(None, False)  # a node that was stopped must not run its top-level code again
                return Advice() if path in live.timeline.halted else advise(live.evaluator, path)
            case RunFit():
                return self.fitter.run(request, self.to, self.send)
            case Turn():
                return self.fitter.turn(request)
            case BuildPackage():
                return packaging.build(request, self.evaluator)
            case RunPackage():
                return packaging.run(request, self.to, self.send, self.scratch)
            case ExportScript():
                return scripts.export(request, self.evaluator)
            case Render(job):
                return Renderer(self.evaluator(job), request, self.scratch, self.send).render()
            case messages.Import(scene):
                return messages.Imported(*import_scene(scene, None))
            case Record():
                from kernelgraph.frontends.record.script import record_script

                return record_script(
                    request.script, request.arguments, request.frames, request.destination, request.folder
                )
            case sweeps.Sweep():
                return coordinate(request, self.send, self.to)
            case sweeps.Prepare():
                self.cases = CaseEvaluator(request, self.scratch.folder, self.evaluator, self.send)
                return True
            case sweeps.Case():
                return self.cases.run(request)
            case messages.WarmUp():
                with contextlib.suppress(Exception):  # an error would be taken for the next request's answer
                    modules.warm_up()
        return None

    def evaluator(self, job: messages.Job, budget: int = 0) -> Evaluator:
        evaluator = Evaluator(job.graph, Options(job.device, job.checked, job.optimize, job.threads), budget)
        if not budget:  # the editor, which has one, marks such keys and goes on
            evaluator.plan.wiring.check_keys()
        evaluator.announce, evaluator.kernels.launcher.stream.board = self.scratch.announce, self.scratch.board
        settings.apply(evaluator, job.settings)
        if self.to:
            file_checks.guard(evaluator, self.to.use, evaluator.plan.needed, self.to.frames)
        return evaluator

    def run(self, request: messages.Run) -> messages.Finished:
        evaluator = self.evaluator(request.job)
        frames = request.job.graph.frame_numbers(request.frames)
        numbers = destinations.frames_written(frames, request.every)
        destinations.declare_outputs(self.to, destinations.known_bundles(evaluator.plan.wiring), numbers)
        evaluator.command_files = evaluator.command_files or FileUse()
        evaluator.writers.begin(evaluator, request.frames, evaluator.command_files)
        self._warn_of_unused_scripts(evaluator.plan)
        nodes: dict[str, dict[str, Any]] = {}
        written: set[object] = set()  # a series' index is one file, however often it is written
        self.saver = saver = Saver(evaluator, request.checkpoint, self.send) if request.checkpoint else None
        done = saver.resume(request.frames) if saver else 0
        declare_computed_reads(evaluator, evaluator.command_files, request.frames, bool(request.every))
        first, last = evaluator.frame - frames.start, request.frames - 1
        began = reported = time.perf_counter()
        with saver.saving_at_end() if saver else contextlib.nullcontext():
            for frame in range(first, request.frames):
                if frame >= done:
                    evaluator.evaluate_outputs()
                wanted = request.every and frame % request.every == 0
                if wanted or frame in (first, last):  # for the outputs whose types were not known
                    outputs = evaluator.last_outputs()  # which downloads them
                    now = [*(numbers if frame == first else [None]), *([frames[frame]] if wanted else [])]
                    destinations.declare_outputs(self.to, destinations.bundles_in(outputs), now)
                written.update(evaluator.write(only_sequences=frame < last))
                for name, seconds in evaluator.seconds.items():
                    ran = nodes.setdefault(name, {"seconds": 0.0})
                    ran["seconds"] += seconds
                    ran["ran_on"] = evaluator.results[name].note if name in evaluator.results else ""
                if wanted or time.perf_counter() > reported + _PROGRESS_SECONDS:
                    self.send(messages.Progress(frame, outputs if wanted else None))
                    reported = time.perf_counter()
                evaluator.advance()
                if saver and frame >= done:
                    saver.frame_done()
        report: dict[str, Any] = {"frames": request.frames, "seconds": time.perf_counter() - began}
        report |= {"resumed_at": done} if saver else {}
        report |= asdict(evaluator.stats) | {"written": len(written), "nodes": nodes, "outputs": _layout(outputs)}
        evaluator.release()  # before the outputs are copied to the other process
        return messages.Finished(outputs, report)

    def _warn_of_unused_scripts(self, plan: Plan) -> None:
        """A Python node that feeds nothing may be there for what it writes."""
        used = plan.needed | {source for step in plan.steps.values() for source, _ in step.links.values()}
        for step in plan.steps.values():
            if step.script and step.spec.outputs and step.passes is None and step.node not in used:
                problem = f"node '{step.node}' does not run, since nothing uses its outputs"
                self.send(messages.Warned(f"{problem}; to make it a writer, delete them"))

    def check(self, job: messages.Job) -> list[Error]:
        for_cuda = devices.is_cuda(job.device)
        evaluator = self.evaluator(replace(job, device=None) if for_cuda else job)
        errors = list(evaluator.faults(evaluator.plan.steps.values(), unset_inputs=False))
        for step in evaluator.plan.steps.values():
            try:
                checking.compile_ahead(evaluator, step, for_cuda)
            except Error as error:
                errors.append(error.at(step.node, job.graph.label))
        return errors

    def live_for(self, job: messages.Job | None, afresh: bool) -> Live:
        """Another graph is taken up by the same evaluator, which keeps its kernels."""
        before = self.live
        if job and not (before and replace(before.job, graph=job.graph) == job):
            self.live = None  # if the job's settings are at fault
            self.live = Live(job, self.evaluator(job, _EDITOR_CACHE_BYTES))
        elif before and afresh:
            before.try_values({})
            self.live = Live(before.job, before.evaluator)
        assert self.live
        return self.live


def _layout(data: Any) -> Any:
    if isinstance(data, dict):
        return {name: _layout(item) for name, item in data.items()}
    return {"shape": data.shape, "dtype": str(data.dtype)}
