"""The session's state machine alone: no Qt, no event loop and no worker process."""

from kernelgraph.editor.session.machine import Machine
from kernelgraph.editor.session.states import Mode, Pending, Sync
from kernelgraph.model.editing import edits
from kernelgraph.model.wiring import Wiring
from kernelgraph.worker.protocol.messages import Died, Evaluate, Evaluated, Position, Status
from support import graph_of, typed


class Document:
    trusted = True

    def __init__(self):
        self.show(graph_of({"frames": 5}, gain=typed("float", 1.0)))
        self.gain = self.root.identity("gain")

    def show(self, graph):
        self.root, self.root_wiring = graph, Wiring(graph, {})

    def flush(self):
        pass


class Timer:
    def __init__(self, callback):
        self.fire, self.is_active = callback, False

    def start(self, milliseconds):
        self.is_active = True

    def stop(self):
        self.is_active = False


class Pipe:
    def __init__(self, receive, requests):
        self.receive, self.requests, self.is_closed = receive, requests, False

    def send(self, request):
        self.requests += [request] * isinstance(request, Evaluate)

    def close(self):
        self.is_closed = True


class Bench(Machine):
    """Starts with its first request under way."""

    def __init__(self):
        self.events, self.requests = [], []
        super().__init__(Document())
        self.on_change()

    def notify(self, event, *details):
        self.events.append(event)

    def make_timer(self, callback):
        return Timer(callback)

    def start_worker(self, receive):
        return Pipe(receive, self.requests)

    def set_gain(self, value):
        self.document.show(edits.set_value(self.document.root, "gain", "value", value))
        self.on_change()

    def answer(self, frame=0):
        statuses = {self.document.gain: Status()}
        self.workers.active.receive(Evaluated(Position(frame), statuses, {}, {}, 0, 0, False, True))


def test_edits_during_a_request_become_one_request_with_the_latest_graph():
    machine = Bench()
    machine.set_gain(2.0)
    machine.set_gain(3.0)
    assert len(machine.requests) == 1 and (machine.sync, machine.pending) == (Sync.STALE_JOB, Pending.EVALUATE)
    machine.answer()
    machine.answer()
    first, second = machine.requests
    assert first.afresh and not second.afresh and second.job.graph is machine.document.root
    assert (machine.sync, machine.pending) == (Sync.CURRENT, Pending.NOTHING) and not machine.busy


def test_a_request_carries_only_what_the_worker_lacks():
    machine = Bench()
    for act in (lambda: machine.try_values({(machine.document.gain, "value"): 4.0}), machine.run, machine.reset):
        machine.answer()
        act()
    trial, run, reset = machine.requests[1:]
    assert (trial.job, trial.trial, trial.retry) == (None, {"gain.value": 4.0}, False)
    assert (run.job, run.trial, run.retry, run.reset) == (None, None, True, False)
    assert reset.job and (reset.trial, reset.retry, reset.reset) == ({"gain.value": 4.0}, False, True)


def test_an_answer_about_the_previous_graph_is_ignored():
    machine = Bench()
    machine.on_open()
    machine.on_change()
    machine.answer(frame=3)
    assert machine.frame == 0 and not machine.status("gain") and machine.events == ["answered"]
    machine.answer()
    assert machine.requests[1].afresh and machine.status("gain")


def test_an_untrusted_graph_is_never_sent_and_its_write_is_dropped():
    machine = Bench()
    machine.answer()
    machine.document.trusted = False
    machine.set_gain(2.0)
    machine.write()
    assert len(machine.requests) == 1
    machine.document.trusted = True
    machine.apply_edits()
    assert not machine.requests[1].write


def test_playback_asks_for_one_frame_however_late_it_is_and_gives_way_to_a_fit():
    machine = Bench()
    machine.play(True)
    for _ in range(3):
        machine.playback._clock.fire()
    machine.answer()
    machine.answer(frame=1)
    assert [(request.frame, request.is_playing) for request in machine.requests[1:]] == [(1, True)]
    machine.set_fitting(True)
    assert machine.playback.mode is Mode.FITTING and not machine.playback._clock.is_active
    assert machine.requests[-1].frame == 4
    machine.play(True)
    assert machine.playing and not machine.fitting


def test_a_crash_in_a_node_halts_that_node_until_it_is_edited():
    machine = Bench()
    (crashed := machine.workers.active).receive(Died("gain", "crashed"))
    assert crashed.is_closed and machine.workers.active is not crashed and not machine.failure
    assert machine.requests[1].afresh and machine.requests[1].halted == {"gain": "crashed"}
    machine.answer()
    machine.set_gain(2.0)
    assert machine.requests[2].halted == {}


def test_a_crash_outside_any_node_waits_for_run():
    machine = Bench()
    machine.workers.active.receive(Died(None, "was killed"))
    assert "press Run" in str(machine.failure) and len(machine.requests) == 1 and "warned" in machine.events
    machine.run()
    machine.answer()
    assert machine.requests[1].afresh and not machine.failure
