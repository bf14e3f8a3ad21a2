"""Keeping the document evaluated. One request is under way at a time, and the next has the latest of everything."""

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from kernelgraph.editor.document import Document
from kernelgraph.editor.session import fingerprint
from kernelgraph.editor.session.mouse import Mouse
from kernelgraph.editor.session.playback import Playback
from kernelgraph.editor.session.recorder import Recorder
from kernelgraph.editor.session.results import Results
from kernelgraph.editor.session.thumbnail_scheduler import ThumbnailScheduler
from kernelgraph.editor.session.watchdog import Delay, Halts
from kernelgraph.editor.session.workers import Workers
from kernelgraph.model.editing import inside
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph
from kernelgraph.model.pointer import PointerRecording, Vector
from kernelgraph.model.ports import Table
from kernelgraph.model.storage.disk import Stamp, changed, stamp
from kernelgraph.model.values import Array
from kernelgraph.model.wiring import Socket, Wiring
from kernelgraph.worker.prints import Printed
from kernelgraph.worker.protocol import messages
from kernelgraph.worker.protocol.messages import Status
from kernelgraph.worker.protocol.views import Preview, Thumbnail, View

_POLL_MILLISECONDS = 150


class Session(QObject):
    """A view's node, and `running`, are identities in the root graph. Other nodes are given by their paths."""

    updated = Signal()  # a status or a mode
    previewed = Signal()  # the frame, the previews or `busy`
    thumbnails_changed = Signal(list)  # the identities of the nodes whose thumbnails have changed
    printed = Signal(str, str)  # a node's path, and some lines
    warned = Signal(str)
    wrote = Signal(list)  # the files, once Write is done

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.document = document
        self.workers = Workers()
        self.playback = Playback(document)
        self.devices = ["cpu"]
        self.is_ready = False
        self.live = True  # else edits wait for Run
        self.start_up_warnings: list[str] = []  # of node packs that did not load
        self.compiles = self.launches = 0
        self._thumbnail_scheduler = ThumbnailScheduler(self)
        self._shown_delay: tuple[str | None, bool] = None, False
        self._sent = self._answered = document.root_wiring  # of the last request, and of the last answer
        self._poller = QTimer(self, interval=_POLL_MILLISECONDS)
        self._poller.timeout.connect(self._poll)
        self._poller.start()
        self._start_afresh()
        self.workers.heard.connect(self._hear)
        self.workers.answered.connect(self._carry_on)
        self.playback.ticked.connect(self._pump)
        self._thumbnail_scheduler.lull.timeout.connect(self._pump)
        document.opened.connect(self._start_afresh)
        document.changed.connect(self._follow)
        document.approved.connect(self._command)  # even with live evaluation off
        document.flushing.connect(self._keep_take)
        document.saving.connect(lambda: self._keep_take(always=True))
        document.saved.connect(lambda: self.recorder.note_saved())

    def _start_afresh(self) -> None:
        self.settings: tuple[tuple[str, Any], ...] = ()  # from the command line, as is the device
        self.device: str | None = None
        self.failure: Error | None = None  # of the last request as a whole, rather than of a node
        self.trial: dict[Socket, Array] = {}  # a fit's values, by identity and port, in place of the graph's
        self.fitting = self._is_trial_sent = False
        self.playback.rewind()
        self.playback.start = 0
        self._results, self._mouse, self._delay, self._halts = Results(), Mouse(), Delay(self.workers), Halts()
        self.recorder = Recorder(self.document)
        self._applied: Wiring | None = None  # what the worker is to evaluate
        self._job = self.job  # of that
        self._outdated: set[str] = set()
        self._watched: frozenset[str] = frozenset()
        self._files: dict[Path, Stamp] = {}
        self._wanted = self._reset = self._retry = self._write = self._thumbnail_scheduler.is_wanted = (
            self._is_job_sent
        ) = False
        self._afresh = True  # until that is sent, any answer is about the previous graph

    @property
    def job(self) -> messages.Job:
        """With all that the mouse has done."""
        return messages.Job(self.recorder.put_in(self.document.root), self.settings, self.device)

    @property
    def evaluated(self) -> Wiring:
        """The graph that the statuses are of."""
        return self._answered

    @property
    def frame(self) -> int:
        return self.playback.position.frame

    @property
    def playing(self) -> bool:
        return self.playback.playing

    @property
    def busy(self) -> bool:
        return self.workers.busy or (self._thumbnail_scheduler.is_wanted and self.document.trusted)

    @property
    def running(self) -> str | None:
        """A node that is taking its time."""
        return self._delay.running

    @property
    def is_held_up(self) -> bool:
        """By one node, or by a group that is repeated over and over."""
        return bool(self.running or (self.is_ready and self._delay.is_long))

    @property
    def has_errors(self) -> bool:
        return any(status.error for status in self._results.statuses.values())

    @property
    def has_pointer(self) -> bool:
        return "pointer" in self.document.root_wiring.node_types

    @property
    def _is_evaluating(self) -> bool:
        """Rather than idle, or doing what `ask` was given."""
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
        return status.as_kernel if status and self._answered.graph is self._job.graph else None

    def thumbnail(self, path: str) -> Thumbnail | None:
        return self._results.thumbnails.get(self.document.root.identity(path)) if self.document.trusted else None

    def watch(self, paths: Iterable[str]) -> None:
        """Have the thumbnails of these nodes made first."""
        self._watched = frozenset(paths)

    def view(self, viewer: Hashable) -> View | None:
        return self._results.views.get(viewer)

    def preview(self, viewer: Hashable) -> Preview | None:
        """The last good one of the node that a viewer looks at."""
        return self._results.preview(viewer)

    def look_at(self, viewer: Hashable, view: View | None) -> None:
        if view != self.view(viewer):
            self._results.look_at(viewer, view)
            self._wanted |= bool(view) and not self.failure  # whose own message resizes the viewer
            self._pump()

    def point(
        self,
        position: tuple[float, float] | None,
        buttons: Qt.MouseButton = Qt.MouseButton.NoButton,
        ray: tuple[Vector, Vector] | None = None,
    ) -> None:
        """Say where the mouse is, from 0 to 1 across a viewer's picture, or that it has left."""
        self._mouse.move(position if self.has_pointer else None, buttons, ray)
        if position and self.has_pointer and not self.playing and self._follows_mouse():
            self._wanted = True
            self._pump()
        self._keep_finished_take()

    def ask(self, request: object, hear: Callable[[object], None]) -> None:
        """Have the worker do one thing, in its turn. `hear` gets each notice, and then the answer or an `Error`."""
        if self.document.trusted:
            self.workers.ask(request, hear)
        else:
            hear(Error("the graph does not run until you trust it"))

    def set_fitting(self, on: bool) -> None:
        """A fit and playback take turns. While it runs, the previews show the frame that its loss is on."""
        self.fitting = on
        if on:
            self.playback.pause()
            self.playback.seek(self.document.root.setting("frames") - 1)
            self._apply()
        self.updated.emit()

    def try_values(self, trial: dict[Socket, Array]) -> None:
        if trial or self.trial:
            self.trial, self._is_trial_sent, self._wanted = trial, False, True
            self.playback.seek(self.playback.playhead)  # a simulation has to get there again
            self._pump()

    def trial_in(self, graph: Graph) -> dict[str, Array]:
        """By the names that the values have there."""
        paths = {node: graph.name_of(node) for node, _ in self.trial}
        return {f"{paths[node]}.{port}": value for (node, port), value in self.trial.items() if paths[node]}

    def set_live(self, on: bool) -> None:
        self.live = on
        self._follow()
        self.updated.emit()

    def set_uncapped(self, on: bool) -> None:
        self.playback.uncapped = on
        self.updated.emit()

    def run(self) -> None:
        """Apply what was typed, and try again whatever failed or was stopped."""
        self._halts = Halts()
        self._retry = True
        self.document.flushing.emit()
        self._command()

    def write(self) -> None:
        """Have the writer nodes write the frame on screen, once."""
        self.document.flushing.emit()
        self._write = self.document.trusted
        self._command()

    def play(self, on: bool) -> None:
        self.fitting = False
        if on:
            self.playback.play()
            self._command()
        else:
            self.playback.pause()
            self._keep_finished_take()
            self._pump()
            self.updated.emit()

    def step(self, frames: int = 1) -> None:
        frame = self.playback.playhead + frames
        self.playback.pause()
        self.playback.seek(frame)
        self._command()

    def seek(self, frame: int) -> None:
        self.playback.seek(frame)
        self._apply()
        self.previewed.emit()

    def reset(self) -> None:
        """Go to frame 0, and forget the checkpoints and what the mouse has done since the last save."""
        if self.recorder.revert():
            self.warned.emit("Reset took back what the mouse did since the last save. Undo restores it.")
        self._reset, self._is_job_sent = True, False  # the settings may have changed too
        self.playback.seek(0)
        self._command()

    def clear_recording(self) -> None:
        self.recorder.clear()
        self._is_job_sent = False
        self._command()

    def stop(self) -> None:
        self.play(False)
        if self.is_held_up:
            node = self.workers.active.node or self._sent.graph.name_of(self.running)
            self._restart(node, "stopped; edit it or press Run to try again")

    def close(self) -> None:
        self._poller.stop()
        self._thumbnail_scheduler.lull.stop()
        self.playback.pause()
        self.document.changed.disconnect(self._follow)
        self.workers.heard.disconnect(self._hear)
        self.workers.close()

    def _keep_take(self, always: bool = False) -> None:
        before, is_applied = self.document.root, self._job.graph is self.document.root
        self.recorder.keep(always)
        if self.document.root is not before:
            if self.playing:
                self._mouse.rest()  # or each Undo would only take back what it had recorded since the last
            if is_applied and not self.live:  # the worker has it already, so it does not wait for Run
                self._apply()

    def _keep_finished_take(self) -> None:
        if not (self.playing or self._mouse.is_pressed or isinstance(self.workers.request, messages.Evaluate)):
            self._keep_take()

    def _command(self) -> None:
        """Every command applies the edits that are waiting."""
        self._apply()
        self.updated.emit()

    def _follow(self) -> None:
        self.recorder.follow()
        if self.live:
            self._apply()
        else:
            self._outdated = fingerprint.outdated(self._applied, self.document.root_wiring)
            self.updated.emit()

    def _apply(self) -> None:
        if not self.document.trusted:  # or it would run once the user had gone back to a graph that is
            self._write = False
            return
        self._is_job_sent &= self._job.graph is self.document.root
        self._job = messages.Job(self.document.root, self.settings, self.device)
        self._applied, self._wanted = self.document.root_wiring, True
        if self.has_pointer and not self.playing:
            self.playback.seek(self.playback.playhead)  # with another recording, a simulation has to get there again
        self._pump()
        if self._outdated:
            self._outdated = set()
            self.updated.emit()

    def _follows_mouse(self) -> bool:
        """Merely passing over a paused simulation must not change its course."""
        return self._mouse.is_pressed or "feedback" not in self.document.root_wiring.node_types

    def _pump(self) -> None:
        if self.workers.busy or not (wiring := self._applied) or not self.document.trusted:
            return
        has_work = self._wanted or self.playback.wants_a_move
        if self._thumbnail_scheduler.is_due(has_work or self.playing):
            self.workers.ask(
                messages.UpdateThumbnails(self._watched), partial(self._take, None, [], self.recorder.take)
            )
        elif has_work:
            frame, is_playing = (None, False) if self._write else self.playback.next_move()
            reads_mouse = frame is not None if self.playing else self._follows_mouse()
            views = self._results.wanted(wiring.graph)
            request = messages.Evaluate(
                None if self._is_job_sent else self._job,
                tuple(views.values()),
                frame,
                is_playing,
                self._mouse.read() if reads_mouse else None,
                self._halts.standing(wiring),
                None if self._is_trial_sent and self._is_job_sent else self.trial_in(wiring.graph),
                afresh=self._afresh,
                reset=self._reset,
                retry=self._retry,
                write=self._write,
                take=PointerRecording(() if self._is_job_sent else self.recorder.take.spans),
            )
            self._is_job_sent, self._is_trial_sent, self._sent = True, True, wiring
            self._wanted = request.pointer not in (None, self._mouse.now)  # a click whose release is still to be told
            self._afresh = self._reset = self._retry = self._write = False
            self.workers.ask(request, partial(self._take, request, list(views), self.recorder.take))

    def _take(
        self,
        request: messages.Evaluate | None,
        subjects: list[tuple[Hashable, str]],
        take: PointerRecording,
        answer: object,
    ) -> None:
        """The answer to a request or, with none, to an update."""
        if self._afresh:
            return
        if isinstance(answer, Error):
            self._give_up(answer)
        if not isinstance(answer, messages.Evaluated):
            return
        redrawn, was_playing = self._results.take(answer, subjects), self.playing
        had_work = self.recorder.is_work
        if request:
            self.recorder.add(take, answer.recorded, request.is_playing)
            self.playback.arrive(
                answer.position, request.frame, request.is_playing, answer.is_stuck or answer.is_retyped
            )
            self._thumbnail_scheduler.note_answer(not answer.is_up_to_date)
        else:
            self._thumbnail_scheduler.note_update(answer.is_up_to_date, self.workers.took)
        is_news = answer.statuses or answer.is_first or self.failure or was_playing != self.playing
        self._files, self._answered, self.failure = answer.files, self._sent, None
        self.compiles, self.launches = answer.compiles, answer.launches
        self._pump()  # first, so that the worker is not idle while the views draw
        self.workers.warm_up()
        self.previewed.emit()
        if redrawn:
            self.thumbnails_changed.emit(redrawn)
        if is_news or had_work != self.recorder.is_work:
            self.updated.emit()
        if answer.is_retyped:
            self.warned.emit("the simulation's state has another type now, so it starts again from frame 0")
        if request and request.write:
            self.wrote.emit(list(answer.written))

    def _carry_on(self) -> None:
        self._keep_finished_take()
        self._pump()
        self._delay.note(None)
        self._show_delay()

    def _show_delay(self) -> None:
        if self._shown_delay != (delay := (self.running, self.is_held_up)):
            self._shown_delay = delay
            self.updated.emit()

    def _hear(self, message: object) -> None:
        match message:
            case messages.Ready(library, devices):
                self.devices, self.is_ready = devices, True
                self.document.set_library(library)
                self.updated.emit()
            case messages.Warned(text) if not self.is_ready:
                self.start_up_warnings.append(text)
            case messages.Warned(text):
                self.warned.emit(text)
            case Printed(node, text):
                self.printed.emit(node or "", text)
            case messages.Died(node, cause):
                self._restart(node, cause)
            case Error():
                self._give_up(message)

    def _restart(self, node: str | None, message: str) -> None:
        """Replace the worker. The node that it was in is held back."""
        is_in_node = self._is_evaluating and node and inside.find(self._sent, node)
        can_go_on = is_in_node or (self.workers.busy and not self._is_evaluating)
        if node and is_in_node and not self._afresh:
            self._halts.add(self._sent, node, message)
        self._afresh = self._wanted = True
        self._write = self._is_job_sent = self._thumbnail_scheduler.is_wanted = False
        self.playback.rewind()
        cause = f"the worker {message.partition(';')[0]}"
        self.workers.kill(Error(cause, node=node))
        if not can_go_on:
            self._give_up(Error(f"{cause}; press Run to start it again"))
        self._carry_on()
        self.updated.emit()

    def _give_up(self, failure: Error) -> None:
        """Nothing more is asked until the user does something."""
        self.failure = failure
        self._wanted = self._is_job_sent = self._thumbnail_scheduler.is_wanted = False
        self.play(False)
        self.previewed.emit()
        self.warned.emit(str(failure))

    def _poll(self) -> None:
        if changed(self.document.root_wiring.files):
            self.document.refresh()  # a linked group may have other ports now
        if self.live and (paths := changed(self._files)):
            self._files = self._files | {path: stamp(path) for path in paths}
            self._halts = Halts()
            self._apply()
        if node := self._delay.look(self._sent):
            self._delay.note(None if self._afresh else self._sent.graph.identity(node))
        self._show_delay()
        if node and self._is_evaluating and self._delay.is_in_vain(node, self._sent, self._applied or self._sent):
            self._restart(node, "stopped")
