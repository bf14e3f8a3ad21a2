"""Workers and editors killed at any moment: the editor recovers, and nothing is left behind."""

import contextlib
import itertools
import os
import random
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from driver import Driver
from kernelgraph.editor.export.task import Task
from kernelgraph.editor.window import Window
from kernelgraph.model import fitting
from kernelgraph.model.editing import edits
from kernelgraph.worker.client import Worker
from kernelgraph.worker.protocol import messages
from kernelgraph.worker.protocol.renders import Render, Rendered
from kernelgraph.worker.protocol.views import View
from shell import wait_for
from support import DOUBLE, code, drift, drifted, graph_of, kernel, output, per_frame

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks into /proc")
KILLS = int(os.environ.get("KERNELGRAPH_TEST_KILLS", "8"))  # each costs a worker's start
# It starts a process, begins to write a file, and then holds the interpreter's lock for ever.
UNRULY = """
import os, time
from pathlib import Path
from kernelgraph.model.storage.disk import replacing

def compute(inputs, outputs):
    if not os.fork():
        time.sleep(600)
    with replacing(Path({!r})):
        sum(range(10**18))
"""


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The temporary folder, whose name is in the command line of every worker."""
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    for process in processes_in(folder):
        with contextlib.suppress(psutil.Error):
            process.kill()


def processes_in(folder):
    return [p for p in psutil.process_iter(["cmdline"]) if f"{folder}/" in " ".join(p.info["cmdline"] or ())]


def unruly(file):
    return graph_of(k={"type": "python", "code": UNRULY.format(str(file)), "outputs": {"y": "float"}}, y=output("k.y"))


class Killer:
    """Each scene kills a worker at a random moment of its work."""

    def __init__(self, user, out):
        self.user, self.session, self.out = user, user.session, out
        self.random, self.kills = random.Random(8), 0
        self.trial = user.window.fit.trial
        self.export, self.exported = Task(user.window, user.session), []
        self.export.ended.connect(self.exported.append)

    def kill(self, worker, within):
        self.user.qtbot.wait(1 + int(1000 * self.random.uniform(0, within)))
        maps = Path(f"/proc/{worker._process.pid}/maps").read_text()
        assert "/dev/shm" not in maps and "SYSV" not in maps  # the shared memory that outlasts a process
        self.kills += 1
        worker._process.kill()
        self.user.until(lambda: not worker._scratch.folder.exists())

    def compiling(self):
        worker, document = self.session.workers.active, self.user.document
        new = kernel(DOUBLE.replace("2.0", f"{os.getpid()}.{self.kills}"), values={"x": [1.0]})
        document.edit("Add", lambda graph: edits.add_node(graph, "new", new))
        self.user.until(lambda: worker.node == "new" or self.session.status("new"))
        self.kill(worker, within=0.3)
        document.undo()

    def playing(self):
        frame = self.session.frame
        self.session.set_uncapped(self.random.random() < 0.5)
        self.session.play(True)
        self.user.until(lambda: self.session.frame > frame)
        self.kill(self.session.workers.active, within=0.2)
        assert not self.session.playing

    def fitting(self):
        self.trial.toggle()
        self.user.until(lambda: self.trial.losses)
        self.kill(self.session.workers.active, within=0.2)
        assert self.trial.value("gain") < 1  # what it had found is not lost
        self.trial.reset()

    def start_export(self, frames):
        self.exported.clear()
        self.export.start(Render(self.session.job, self.out / "a.mp4", range(frames), View("picture"), (64, 32)))

    def exporting(self):
        before = (self.out / "a.mp4").read_bytes()
        self.start_export(frames=10**9)
        self.user.until(lambda: any(self.out.glob(".*")))
        self.kill(self.export.job.worker, within=0.5)
        assert "was killed" in str(self.exported[0]) and (self.out / "a.mp4").read_bytes() == before

    def check_recovery(self):
        self.user.keys("Ctrl+Return")
        self.session.seek(frame := self.random.randrange(20))
        assert self.user.shown() == [drifted([1] * (frame + 1))] and self.session.frame == frame
        assert not (self.session.failure or self.session.has_errors)


@pytest.mark.slow
def test_workers_killed_at_random_moments(open_window, spare_worker, temporary, tmp_path, monkeypatch):
    monkeypatch.setattr(messages, "WarmUp", object)  # which is only for speed, and here would cost more than it saves
    graph = fitting.tick(drift({"frames": 4}), "gain", "value", True)
    graph = fitting.set_settings(graph, loss="result", optimizer="sgd", lr=1e-4)
    user = open_window(edits.add_node(graph, "picture", per_frame("float[,]", "np.eye(4) * frame")))
    user.select("result")
    killer = Killer(user, out := tmp_path / "out")
    killer.start_export(frames=2)
    user.until(lambda: killer.exported)
    assert isinstance(killer.exported[0], Rendered)

    scenes = itertools.cycle([killer.compiling, killer.playing, killer.fitting, killer.exporting])
    for scene in itertools.islice(scenes, KILLS):
        scene()
        killer.check_recovery()
        assert os.listdir(out) == ["a.mp4"] and len(os.listdir(temporary)) <= 2  # the worker's and the spare's

    user.window.files.may_drop = lambda: True
    user.window.close()
    assert killer.kills == KILLS and not os.listdir(temporary)
    wait_for(lambda: not processes_in(temporary))


def test_a_worker_that_cannot_start_or_is_killed_as_it_starts(open_window, qtbot, temporary):
    temporary.rmdir()
    user = Driver(Window(), qtbot)
    user.document.open(graph_of(clock={"type": "time"}, k=per_frame("float[]", "[7]")), trusted=False)
    user.until(lambda: "could not start" in user.window.notice.text())
    temporary.mkdir()
    user.session.set_live(False)  # Trust and Run is to run it all the same
    user.click(user.window.trust_button)
    for milliseconds in (1, 100, 300):
        assert user.session.busy
        qtbot.wait(milliseconds)
        user.session.workers.active._process.kill()
        user.until(lambda: "was killed" in user.viewer.blank.text() + user.viewer.stale.text())  # not "Working…"
        user.keys("Ctrl+Return")
    assert user.shown() == [7]


def test_a_killed_worker_takes_its_nodes_processes_and_drafts_with_it(open_window, spare_worker, temporary, tmp_path):
    (out := tmp_path / "out").mkdir()
    user = open_window()
    user.document.open(unruly(out / "file"), trusted=True)
    user.until(lambda: os.listdir(out))
    (worker := user.session.workers.active)._process.kill()
    user.until(lambda: user.session.has_errors)
    assert "was killed" in user.session.status("k").error.message and not os.listdir(out)
    wait_for(lambda: not [p for p in processes_in(temporary) if str(worker._scratch.folder) in p.info["cmdline"]])


@pytest.mark.parametrize("victims", ["editor", "editor and worker", "every process"])
@pytest.mark.sampled(every=3)
def test_a_killed_editor_leaves_nothing(victims, temporary, tmp_path):
    (out := tmp_path / "out").mkdir()
    unruly(out / "file").save(path := tmp_path / "g.kgraph")
    command = [sys.executable, "-m", "kernelgraph", "edit", path, "--screenshot", tmp_path / "never.png"]
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen", "XDG_CONFIG_HOME": str(tmp_path)}
    with psutil.Popen(command, env=environment, stderr=subprocess.DEVNULL) as editor:
        try:
            wait_for(lambda: os.listdir(out))
            others = [] if victims == "editor" else editor.children(recursive=victims == "every process")
            for number, process in itertools.product((signal.SIGSTOP, signal.SIGKILL), (editor, *others)):
                process.send_signal(number)  # all stop first, so that none sees another go
        finally:
            editor.kill()
    wait_for(lambda: not processes_in(temporary))
    if victims == "every process":  # as in a power cut, after which the next start clears up
        assert os.listdir(out) and os.listdir(temporary)
        Worker(print).close()
    assert not os.listdir(out) and not os.listdir(temporary)


def test_the_last_of_quick_edits_during_playback_wins(open_window):
    def stage(number):
        return code(f"i = wp.tid()\noutputs.y[i] = 10.0 * inputs.x[i] + {number}.0")

    sources = {"a": "frame.y", "b": "a.y", "c": "b.y", "d": "c.y"}
    chain = {name: kernel("", code=stage(0), links={"x": source}) for name, source in sources.items()}
    user = open_window(graph_of(clock={"type": "time"}, frame=per_frame("float[]", "[frame % 100]"), **chain))
    session, seen = user.session, []
    session.previewed.connect(lambda: seen.append((session.frame, user.viewer.shown.data.item())))
    user.keys("Space")
    user.until(lambda: session.frame > 2)
    for name, number in [("a", 9), ("b", 9), ("c", 9), ("d", 9), ("d", 4), ("c", 3), ("b", 2), ("a", 1)]:
        user.document.edit("Type", lambda graph, n=name, k=number: edits.set_keys(graph, n, code=stage(k)))
        user.qtbot.wait(30)  # far less than a compile takes

    def since_the_last_edit():
        return list(itertools.dropwhile(lambda item: item[1] % 10_000 != 1234, seen))

    user.until(lambda: len({frame for frame, _ in since_the_last_edit()}) > 30)
    assert session.playing and all(value == frame % 100 * 10_000 + 1234 for frame, value in since_the_last_edit())
