"""The editor's evaluation. It lasts from one request to the next, and each answer holds only what has changed."""

import contextlib
import time
from dataclasses import replace
from itertools import count

import numpy as np

from kernelgraph.model.errors import Error
from kernelgraph.model.node import Kind
from kernelgraph.model.pointer import PointerRecording
from kernelgraph.model.storage.disk import changed
from kernelgraph.model.values import Array
from kernelgraph.runtime.compiling.background import unless_compiling
from kernelgraph.runtime.compiling.drafts import Drafts
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.gradients.parameters import Parameter
from kernelgraph.runtime.refinement import Refinements
from kernelgraph.worker.playback.timeline import Timeline
from kernelgraph.worker.previews import Previewer
from kernelgraph.worker.protocol.messages import Evaluate, Evaluated, Job, Status
from kernelgraph.worker.protocol.views import Thumbnail, View

_TURN_SECONDS = 0.042  # for frames and their previews, so that 20 a second can be shown
_REPLAY_SECONDS = 0.5
_THUMBNAIL_SECONDS = 0.012  # an edit may have to wait this long


class Live:
    def __init__(self, job: Job, evaluator: Evaluator) -> None:
        self.job, self.evaluator = job, evaluator
        launcher = evaluator.kernels.launcher
        launcher.drafts = launcher.drafts or Drafts(launcher.builds)
        self.refinements = evaluator.refinements = evaluator.refinements or Refinements(evaluator.cache)
        self.timeline = Timeline(evaluator, self._note_evaluation)
        self.previewer = Previewer()
        self._settings, self._trial = evaluator.inputs.snapshot(), dict[str, Array]()
        self._views: list[View] = []
        self._preview_seconds = 0.0
        self._is_first = True
        self._has_news = False  # an evaluation since the statuses were last compared
        self._out_of_date: set[str] | None = None  # paths. None stands for all.
        # What the editor has, by identity.
        self._statuses: dict[str, Status] = {}
        self._thumbnails: dict[str, str] = {}
        self._turns, self._last_turn = count(1), dict[str, int]()

    def evaluate(self, request: Evaluate) -> Evaluated:
        views, self._views = self._views, [view for view, _ in request.views]
        self.timeline.shows_every_frame |= views != self._views
        is_retyped, is_stuck = self._move(request)
        self._refine(request)
        self.previewer.nan_sources.trace(self.timeline)
        if request.write or self._has_other_faults():
            self.timeline.evaluate()
        written = self.evaluator.write(strict=False) if request.write else ()
        began = time.perf_counter()
        self.previewer.gradients.is_barred = bool(request.halted)
        previews = tuple(self.previewer.preview(self.evaluator, view, shown) for view, shown in request.views)
        if any(previews):
            self._preview_seconds = time.perf_counter() - began
        statuses = self._compare_statuses(with_timings=False) if self._has_news and self.timeline.is_whole else {}
        answer = self._answer(statuses, {})
        recorded, self.timeline.recorded = self.timeline.recorded, PointerRecording()
        return replace(
            answer, previews=previews, written=written, is_stuck=is_stuck, is_retyped=is_retyped, recorded=recorded
        )

    def update_thumbnails(self, watched: frozenset[str]) -> Evaluated:
        self.timeline.evaluate()
        is_new = self._out_of_date is None
        thumbnails = self._fresh_thumbnails(watched)
        return self._answer(self._compare_statuses(with_timings=True) if is_new else {}, thumbnails)

    def try_values(self, trial: dict[str, Array]) -> bool:
        """Use a fit's values in place of the graph's. Returns whether anything changed."""
        if trial.keys() == self._trial.keys() and all(np.array_equal(trial[name], self._trial[name]) for name in trial):
            return False
        self._trial = trial
        self.evaluator.inputs.restore(self._settings)
        for name, value in trial.items():
            with contextlib.suppress(Error):  # its node is broken for now, and says so itself
                Parameter(self.evaluator, name).give(value)
        return True

    def _answer(self, statuses: dict[str, Status | None], thumbnails: dict[str, Thumbnail | None]) -> Evaluated:
        timeline, stats = self.timeline, self.evaluator.stats
        is_first, self._is_first, is_up_to_date = self._is_first, False, self._out_of_date == set()
        return Evaluated(
            timeline.position,
            statuses,
            thumbnails,
            timeline.files,
            stats.compiles,
            stats.launches,
            is_first,
            is_up_to_date,
            bool(self.refinements.under_way),
        )

    def _refine(self, request: Evaluate) -> None:
        """A moment's work on the results that are still rough or, before they are written, all of it."""
        if request.write:
            self.timeline.evaluate()
        self.refinements.prune()
        while self.refinements.under_way and (request.refine or request.write):
            self.evaluator.announce(next(iter(self.refinements.under_way.values())).node)
            if self.refinements.advance():
                self.timeline.evaluate_again()
                self.refinements.prune()
            if not request.write:
                break

    def _move(self, request: Evaluate) -> tuple[bool, bool]:
        """Apply a request's edit and go towards its frame.

        Returns whether the state has changed type, and whether a failure stops the simulation from getting there.
        """
        evaluator, timeline = self.evaluator, self.timeline
        deadline = time.perf_counter() + _TURN_SECONDS - self._preview_seconds
        if request.job:
            timeline.take = PointerRecording(request.take.spans)
        if request.reset:
            timeline.reset()
        if request.retry:
            evaluator.retry()
        began, start = evaluator.frame, timeline.start
        is_asked = request.job or request.retry or request.write
        if is_asked or request.halted != timeline.halted or changed(timeline.files):
            if request.is_playing and began > start:
                timeline.advance(request.pointer)  # first, so that a drag does not have each frame evaluated twice
            timeline.halted = request.halted
            if timeline.edit(request.job.graph if request.job else evaluator.plan.graph):
                return True, False
        stays = began if timeline.start == start else timeline.start
        target = stays if request.frame is None else max(request.frame, timeline.start)
        if request.trial is not None and self.try_values(request.trial):
            timeline.reset()  # they act from the start, and the frames on the way are not worth showing
            deadline = time.perf_counter() + _REPLAY_SECONDS
        if request.is_playing:
            # After a rewind, the mouse must not paint all the frames on the way back.
            pointer = request.pointer if evaluator.frame >= began else None
            return False, not timeline.run_to(target, self._viewed(), deadline, pointer)
        if request.pointer:
            timeline.point(target, request.pointer)
        timeline.jump_towards(target)
        return False, not timeline.run_to(target, self._viewed(), deadline)

    def _viewed(self) -> frozenset[str]:
        """The nodes that the views need. That includes the node that feeds an output node, which gives its colours."""
        steps = [step for view in self._views if (step := self.evaluator.plan.steps.get(view.node))]
        makers = [source for step in steps if step.spec.kind is Kind.OUTPUT for source, _ in step.links.values()]
        return frozenset([*makers, *(step.node for step in steps)])

    def _note_evaluation(self) -> None:
        self._has_news, self._out_of_date = True, None
        self.timeline.shows_every_frame = self.previewer.record(self.evaluator, self._views)

    def _has_other_faults(self) -> bool:
        """Whether a node has failed or recovered since its status was sent, which the editor must hear of at once."""
        steps, unknown = self.evaluator.plan.steps, Status()
        return not self.timeline.is_whole and any(
            result.ok != self._statuses.get(steps[path].identity, unknown).ok
            for path, result in self.evaluator.results.items()
        )

    def _compare_statuses(self, with_timings: bool) -> dict[str, Status | None]:
        evaluator, before, self._statuses, self._has_news = self.evaluator, self._statuses, {}, False
        changes: dict[str, Status | None] = {}
        for path, result in evaluator.results.items():
            identity, versions = evaluator.plan.steps[path].identity, evaluator.versions(path)
            old = before.pop(identity, None)
            seconds = old.seconds if old and old.ok and result.ok and not with_timings else result.seconds
            new = Status(
                result.error, result.waits_for, seconds, result.note, versions, result.version, result.as_kernel
            )
            self._statuses[identity] = new
            if not (old and _is_same(old, new)):
                changes[identity] = new
        return changes | dict.fromkeys(before)

    def _fresh_thumbnails(self, watched: frozenset[str]) -> dict[str, Thumbnail | None]:
        """Update as many thumbnails as there is time for: watched nodes first, then those that have waited longest."""
        evaluator, deadline = self.evaluator, time.perf_counter() + _THUMBNAIL_SECONDS
        results = evaluator.results.items()
        identities = {path: evaluator.plan.steps[path].identity for path, one in results if one.ok and one.values}
        thumbnails: dict[str, Thumbnail | None] = dict.fromkeys(self._thumbnails.keys() - identities.values())
        for identity in thumbnails:
            del self._thumbnails[identity]
        waiting = self._out_of_date = identities.keys() & (
            identities if self._out_of_date is None else self._out_of_date
        )
        for path in sorted(waiting, key=lambda path: (path not in watched, self._last_turn.get(identities[path], 0))):
            identity = identities[path]
            self._last_turn[identity] = next(self._turns)
            with unless_compiling():
                if thumbnail := self.previewer.thumbnail(evaluator, path, self._thumbnails.get(identity, "")):
                    thumbnails[identity], self._thumbnails[identity] = thumbnail, thumbnail.key
                waiting.remove(path)
            if time.perf_counter() > deadline:
                break
        return thumbnails


def _is_same(old: Status, new: Status) -> bool:
    if old.error and new.error:  # which do not compare equal
        return vars(old.error) == vars(new.error) and replace(old, error=new.error) == new
    return old == new
