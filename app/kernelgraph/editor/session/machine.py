"""The state machine that keeps the open graph evaluated. It imports no Qt.

Its inputs are the user's commands, the document's changes, the workers' messages and its timers. Each moves it between
the states of `states.py`. One request is under way at a time, and the next carries the latest of everything.
"""

from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path
from typing import Any

from kernelgraph.editor.session import fingerprint
from kernelgraph.editor.session.interfaces import OpenGraph, Timer
from kernelgraph.editor.session.mouse import Mouse
from kernelgraph.editor.session.playback import Playback
from kernelgraph.editor.session.recorder import Recorder
from kernelgraph.editor.session.results import Results
from kernelgraph.editor.session.states import Event, Mode, Pending, Sync
from kernelgraph.editor.session.thumbnail_scheduler import ThumbnailScheduler
from kernelgraph.editor.session.watchdog import HaltedNodes, Watchdog
from kernelgraph.editor.session.workers import Receiver, Workers
from kernelgraph.model.editing import inside
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph
from kernelgraph.model.node import Kind
from kernelgraph.model.pointer import PointerRecording, Vector
from kernelgraph.model.ports import Table
from kernelgraph.model.storage.disk import Stamp, changed, stamp
from kernelgraph.model.values import Array
from kernelgraph.model.wiring import Socket, Wiring
from kernelgraph.worker.client import Worker
from kernelgraph.worker.prints import Printed
from kernelgraph.worker.protocol import messages
from kernelgraph.worker.protocol.messages import Status
from kernelgraph.worker.protocol.views import Preview, Thumbnail, View

_POLL_MILLISECONDS = 150


class Machine:
    """A subclass supplies `notify`, `make_timer` and `start_worker`.

    A view's node, and `running`, are identities in the root graph. Other nodes are given by their paths.
    """

    def __init__(self, document: OpenGraph) -> None:
        self.document = document
        self.workers = Workers(self.start_worker, self._on_message, self._on_answered)
        self.playback = Playback(document, self.make_timer(self._on_tick))
        self.devices = ["cpu"]
        self.is_ready = False
        self.live = True  # else edits wait for Run
        self.start_up_warnings: list[str] = []  # of node packs that did not load
        self.compiles = self.launches = 0
        self._thumbnail_scheduler = ThumbnailScheduler(self.make_timer(self._dispatch))
        self._reported_stall: tuple[str | None, bool] = None, False
        self._sent = self.evaluated = document.root_wiring  # of the last request, and of the statuses
        self._poller = self.make_timer(self._poll)
        self._poller.start(_POLL_MILLISECONDS)
        self.on_open()

    def notify(self, event: Event, *details: object) -> None:
        raise NotImplementedError

    def make_timer(self, callback: Callable[[], None]) -> Timer:
        raise NotImplementedError

    def start_worker(self, receive: Receiver) -> Worker:
        """`receive` must be called later, and on the machine's own thread."""
        raise NotImplementedError

    def on_open(self) -> None:
        """Forgets everything about the previous graph."""
        self.sync, self.pending = Sync.RESTART, Pending.NOTHING
        self.settings: tuple[tuple[str, Any], ...] = ()  # from the command line, as is the device
        self.device: str | None = None
        self.failure: Error | None = None  # of the last request as a whole, rather than of a node
        self.trial: dict[Socket, Array] = {}  # a fit's values, by identity and port, in place of the graph's
        self.playback.set_fitting(False)
        self.playback.rewind()
        self._results, self._mouse = Results(), Mouse()
        self._watchdog, self._halts = Watchdog(self.workers), HaltedNodes()
        self.recorder = Recorder(self.document)
        self._applied: Wiring | None = None  # what the worker is to evaluate
        self._job = self.job  # of that
        self._outdated: set[str] = set()
        self.is_refining = False  # the worker improves a result, such as a render, whenever it has nothing else to do
        self.watched: frozenset[str] = frozenset()  # the paths of the nodes whose thumbnails are made first
        self._files: dict[Path, Stamp] = {}
        self._thumbnail_scheduler.is_wanted = False

    def on_change(self) -> None:
        self.recorder.follow()
        if self.live:
            self._apply()
        else:
            self._outdated = fingerprint.outdated(self._applied, self.document.root_wiring)
            self.notify("updated")

    @property
    def job(self) -> messages.Job:
        """The job for the current graph, including mouse input that is not an edit yet."""
        return messages.Job(self.recorder.applied_to(self.document.root), self.settings, self.device)

    @property
    def frame(self) -> int:
        return self.playback.position.frame

    @property
    def playing(self) -> bool:
        return self.playback.mode is Mode.PLAYING

    @property
    def fitting(self) -> bool:
        return self.playback.mode is Mode.FITTING

    @property
    def busy(self) -> bool:
        return self.workers.busy or (self._thumbnail_scheduler.is_wanted and self.document.trusted)

    @property
    def running(self) -> str | None:
        """The identity of the node that is running, if it is slow."""
        return self._watchdog.running

    @property
    def is_stalled(self) -> bool:
        """Whether one node, or a repeated group, is taking long enough to offer Stop."""
        return bool(self.running or (self.is_ready and self._watchdog.is_long))

    @property
    def has_errors(self) -> bool:
        return any(status.error for status in self._results.statuses.values())

    @property
    def has_pointer(self) -> bool:
        return Kind.POINTER in self.document.root_wiring.kinds

    @property
    def _is_evaluating(self) -> bool:
        """Whether the worker is evaluating the graph, rather than idle or serving `ask`."""
        return isinstance(self.workers.request, messages.Evaluate | messages.UpdateThumbnails)

    def is_outdated(self, path: str) -> bool:
        """Whether a node waits for Run."""
        return path.partition(".")[0] in self._outdated

    def status(self, path: str) -> Status | None:
        if self.document.trusted and not (self._outdated and self.is_outdated(path)):
            return self._results.statuses.get(self.document.root.identity(path))
        return None

    def as_kernel(self, path: str) -> Table | None:
        """The Kernel node that does what a library node does, once it has run as it is now."""
        status = self.status(path)
        return status.as_kernel if status and self.evaluated.graph is self._job.graph else None

    def thumbnail(self, path: str) -> Thumbnail | None:
        return self._results.thumbnails.get(self.document.root.identity(path)) if self.document.trusted else None

    def view(self, viewer: Hashable) -> View | None:
        return self._results.views.get(viewer)

    def preview(self, viewer: Hashable) -> Preview | None:
        """Returns the last good preview of the node that a viewer shows."""
        return self._results.preview(viewer)

    def look_at(self, viewer: Hashable, view: View | None) -> None:
        if view != self.view(viewer):
            self._results.look_at(viewer, view)
            if view and not self.failure:  # whose own message resizes the viewer
                self.pending |= Pending.EVALUATE
            self._dispatch()

    def point(
        self,
        position: tuple[float, float] | None,
        buttons: frozenset[str] = frozenset(),
        ray: tuple[Vector, Vector] | None = None,
    ) -> None:
        """Say where the mouse is, from 0 to 1 across a viewer's picture, or that it has left."""
        self._mouse.move(position if self.has_pointer else None, buttons, ray)
        if position and self.has_pointer and not self.playing and self._follows_mouse():
            self.pending |= Pending.EVALUATE
            self._dispatch()
        self._keep_finished_take()

    def ask(self, request: object, receive: Receiver) -> None:
        """Queues a request. `receive` gets each notice, and then the answer or an `Error`."""
        if self.document.trusted:
            self.workers.ask(request, receive)
        else:
            receive(Error("the graph does not run until you trust it"))

    def set_fitting(self, on: bool) -> None:
        """Starts or ends a fit. Starting pauses playback, and seeks to the frame of the loss."""
        self.playback.set_fitting(on)
        if on:
            self.playback.seek(self.playback.start + self.document.root.setting("frames") - 1)
            self._apply()
        self.notify("updated")

    def try_values(self, trial: dict[Socket, Array]) -> None:
        if trial or self.trial:
            self.trial = trial
            self._invalidate(Sync.STALE_TRIAL)
            self.pending |= Pending.EVALUATE
            self.playback.seek(self.playback.playhead)  # a simulation has to get there again
            self._dispatch()

    def trial_in(self, graph: Graph) -> dict[str, Array]:
        """Returns the fit's values, keyed by their names in this graph."""
        paths = {node: graph.name_of(node) for node, _ in self.trial}
        return {f"{paths[node]}.{port}": value for (node, port), value in self.trial.items() if paths[node]}

    def set_live(self, on: bool) -> None:
        self.live = on
        self.on_change()
        self.notify("updated")

    def set_uncapped(self, on: bool) -> None:
        self.playback.uncapped = on
        self.notify("updated")

    def run(self) -> None:
        """Apply what was typed, and try again whatever failed or was stopped."""
        self._halts = HaltedNodes()
        self.pending |= Pending.RETRY
        self.document.flush()
        self.apply_edits()

    def write(self) -> None:
        """Have the writer nodes write the frame on screen, once."""
        self.document.flush()
        self.pending |= Pending.WRITE
        self.apply_edits()

    def play(self, on: bool) -> None:
        self.playback.set_fitting(False)
        if on:
            self.playback.play()
            self.apply_edits()
        else:
            self.playback.pause()
            self._keep_finished_take()
            self._dispatch()
            self.notify("updated")

    def step(self, frames: int = 1) -> None:
        frame = self.playback.playhead + frames
        self.playback.pause()
        self.playback.seek(frame)
        self.apply_edits()

    def seek(self, frame: int) -> None:
        self.playback.seek(frame)
        self._apply()
        self.notify("previewed")

    def reset(self) -> None:
        """Go to the start, and forget the checkpoints and what the mouse has done since the last save."""
        if self.recorder.revert():
            self.notify("warned", "Reset took back what the mouse did since the last save. Undo restores it.")
        self.pending |= Pending.RESET
        self._invalidate(Sync.STALE_JOB)  # the settings may have changed too
        self.playback.seek(self.playback.start)
        self.apply_edits()

    def clear_recording(self) -> None:
        self.recorder.clear()
        self._invalidate(Sync.STALE_JOB)
        self.apply_edits()

    def stop(self) -> None:
        self.play(False)
        if self.is_stalled:
            node = self.workers.active.node or self._sent.graph.name_of(self.running)
            self._restart(node, "stopped; edit it or press Run to try again")

    def close(self) -> None:
        self._poller.stop()
        self._thumbnail_scheduler.lull.stop()
        self.playback.pause()
        self.workers.close()

    def keep_take(self, always: bool = False) -> None:
        before, is_applied = self.document.root, self._job.graph is self.document.root
        self.recorder.keep(always)
        if self.document.root is not before:
            if self.playing:
                self._mouse.rest()  # or each Undo would only take back what it had recorded since the last
            if is_applied and not self.live:  # the worker has it already, so it does not wait for Run
                self._apply()

    def _keep_finished_take(self) -> None:
        if not (self.playing or self._mouse.is_pressed or isinstance(self.workers.request, messages.Evaluate)):
            self.keep_take()

    def apply_edits(self) -> None:
        """Applies the edits that wait for Run, as every command does."""
        self._apply()
        self.notify("updated")

    def _invalidate(self, sync: Sync) -> None:
        self.sync = min(self.sync, sync)

    def _apply(self) -> None:
        if not self.document.trusted:  # or it would run once the user had gone back to a graph that is
            self.pending &= ~Pending.WRITE
            return
        if self._job.graph is not self.document.root:
            self._invalidate(Sync.STALE_JOB)
        self._job = messages.Job(self.document.root, self.settings, self.device)
        self._applied = self.document.root_wiring
        self.pending |= Pending.EVALUATE
        if self.has_pointer and not self.playing:
            self.playback.seek(self.playback.playhead)  # with another recording, a simulation has to get there again
        self._dispatch()
        if self._outdated:
            self._outdated = set()
            self.notify("updated")

    def _follows_mouse(self) -> bool:
        """Whether a paused graph reads the mouse. Hovering must not change a paused simulation."""
        return self._mouse.is_pressed or Kind.FEEDBACK not in self.document.root_wiring.kinds

    def _dispatch(self) -> None:
        """Sends the next request, if the worker is idle and there is work."""
        if self.workers.busy or not (wiring := self._applied) or not self.document.trusted:
            return
        has_work = Pending.EVALUATE in self.pending or self.playback.needs_frame
        if self._thumbnail_scheduler.is_due(has_work or self.playing):
            update = messages.UpdateThumbnails(self.watched)
            self.workers.ask(update, partial(self._on_answer, None, [], self.recorder.take))
        elif has_work or (self.is_refining and not self.playing):
            self._evaluate(wiring, refine=not has_work)

    def _evaluate(self, wiring: Wiring, refine: bool) -> None:
        frame, is_playing = (None, False) if Pending.WRITE in self.pending else self.playback.next_move()
        reads_mouse = frame is not None if self.playing else self._follows_mouse()
        views, sends_job = self._results.wanted(wiring.graph), self.sync <= Sync.STALE_JOB
        request = messages.Evaluate(
            self._job if sends_job else None,
            tuple(views.values()),
            frame,
            is_playing,
            self._mouse.read() if reads_mouse else None,
            self._halts.messages(wiring),
            None if self.sync is Sync.CURRENT else self.trial_in(wiring.graph),
            afresh=self.sync is Sync.RESTART,
            reset=Pending.RESET in self.pending,
            retry=Pending.RETRY in self.pending,
            write=Pending.WRITE in self.pending,
            refine=refine,
            take=PointerRecording(self.recorder.take.spans if sends_job else ()),
        )
        is_release_unsent = request.pointer not in (None, self._mouse.now)  # of a quick click
        self.sync, self._sent = Sync.CURRENT, wiring
        self.pending = Pending.EVALUATE if is_release_unsent else Pending.NOTHING
        self.workers.ask(request, partial(self._on_answer, request, list(views), self.recorder.take))

    def _on_tick(self) -> None:
        self.playback.tick()
        self._dispatch()

    def _on_answer(
        self,
        request: messages.Evaluate | None,
        subjects: list[tuple[Hashable, str]],
        take: PointerRecording,
        answer: object,
    ) -> None:
        """Handles the answer to an `Evaluate` or, if `request` is None, to an `UpdateThumbnails`."""
        if self.sync is Sync.RESTART:
            return
        if isinstance(answer, Error):
            self._fail(answer)
        if not isinstance(answer, messages.Evaluated):
            return
        self._watchdog.note(None)  # before the panels look, or a node that has finished would still be running
        redrawn, was_playing = self._results.take(answer, subjects), self.playing
        was_unsaved = self.recorder.is_unsaved
        if request:
            self.recorder.add(take, answer.recorded, request.is_playing)
            self.playback.arrive(
                answer.position, request.frame, request.is_playing, answer.is_stuck or answer.is_retyped
            )
            self._thumbnail_scheduler.note_answer(not answer.is_up_to_date)
        else:
            self._thumbnail_scheduler.note_update(answer.is_up_to_date, self.workers.took)
        has_changed = answer.statuses or answer.is_first or self.failure or was_playing != self.playing
        self._files, self.evaluated, self.failure = answer.files, self._sent, None
        self.compiles, self.launches, self.is_refining = answer.compiles, answer.launches, answer.is_rough
        self._dispatch()  # first, so that the worker is not idle while the views draw
        self.workers.warm_up()
        self.notify("previewed")
        if redrawn:
            self.notify("thumbnails_changed", redrawn)
        if has_changed or was_unsaved != self.recorder.is_unsaved:
            self.notify("updated")
        if answer.is_retyped:
            self.notify("warned", "the simulation's state has another type now, so it starts again")
        if request and request.write:
            self.notify("wrote", list(answer.written))

    def _on_answered(self) -> None:
        self._resume()
        self.notify("answered")

    def _resume(self) -> None:
        """Starts the next piece of work, after a request has ended."""
        self._keep_finished_take()
        self._dispatch()
        self._watchdog.note(None)
        self._report_stall()

    def _report_stall(self) -> None:
        if self._reported_stall != (stall := (self.running, self.is_stalled)):
            self._reported_stall = stall
            self.notify("updated")

    def _on_message(self, message: object) -> None:
        match message:
            case messages.Ready(library, devices):
                self.devices, self.is_ready = devices, True
                self.document.set_library(library)
                self.notify("updated")
            case messages.Warned(text) if not self.is_ready:
                self.start_up_warnings.append(text)
            case messages.Warned(text):
                self.notify("warned", text)
            case Printed(node, text):
                self.notify("printed", node or "", text)
            case messages.Died(node, cause):
                self._restart(node, cause)
            case Error():
                self._fail(message)

    def _restart(self, node: str | None, message: str) -> None:
        """Replaces the worker, and halts the node that it was running."""
        is_in_node = self._is_evaluating and node and inside.find(self._sent, node)
        can_go_on = is_in_node or (self.workers.busy and not self._is_evaluating)
        if node and is_in_node and self.sync is not Sync.RESTART:
            self._halts.add(self._sent, node, message)
        self.sync, self.pending = Sync.RESTART, (self.pending | Pending.EVALUATE) & ~Pending.WRITE
        self._thumbnail_scheduler.is_wanted = False
        self.playback.rewind()
        cause = f"the worker {message.partition(';')[0]}"
        self.workers.kill(Error(cause, node=node))
        if not can_go_on:
            self._fail(Error(f"{cause}; press Run to start it again"))
        self._resume()
        self.notify("updated")

    def _fail(self, failure: Error) -> None:
        """Reports a failure, and sends no more requests until the user acts."""
        self.failure = failure
        self._invalidate(Sync.STALE_JOB)
        self.pending &= ~Pending.EVALUATE
        self._thumbnail_scheduler.is_wanted = self.is_refining = False
        self.play(False)
        self.notify("previewed")
        self.notify("warned", str(failure))

    def _poll(self) -> None:
        self._poller.start(_POLL_MILLISECONDS)
        if changed(self.document.root_wiring.files):
            self.document.refresh()  # a linked group may have other ports now
        if self.live and (paths := changed(self._files)):
            self._files = self._files | {path: stamp(path) for path in paths}
            self._halts = HaltedNodes()
            self._apply()
        if node := self._watchdog.slow_node(self._sent):
            self._watchdog.note(None if self.sync is Sync.RESTART else self._sent.graph.identity(node))
        self._report_stall()
        latest = self._applied or self._sent
        if node and self._is_evaluating and self._watchdog.is_stuck_in_old_code(node, self._sent, latest):
            self._restart(node, "stopped")
