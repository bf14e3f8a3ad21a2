"""Runs that are stopped, and go on from a checkpoint."""

import json
import shutil
import signal

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph import cli
from kernelgraph.formats import arrays
from kernelgraph.model.editing import edits
from kernelgraph.model.storage import checkpoint_file
from shell import Shell, posix_only, wait_for
from support import ROOT, output, per_frame

FIXTURES, FRAMES = ROOT / "tests/fixtures", 40
# It never gets past the frame that the environment names, so no run can end before its signal comes.
GATE = '__import__("time").sleep(600 * (frame == int(__import__("os").environ.get("GATE", -1)))) or frame'


def simulation():
    graph = kg.load(FIXTURES / "format1_state.kgraph")
    for name, node in {
        "gate": per_frame("int", GATE),
        "number": output("gate.y"),
        "each": {"type": "file.write_array", "links": {"array": "inner.total"}, "values": {"path": "w/{frame}.npy"}},
        "final": {"type": "file.write_array", "links": {"array": "nearest.face"}, "values": {"path": "w/last.npy"}},
    }.items():
        graph = edits.add_node(graph, name, node)
    return graph.dumps()


def contents(folder):
    def read(file):
        data = np.load(file)
        return {name: data[name].tobytes() for name in data} if file.suffix == ".npz" else data.tobytes()

    return {file.name: read(file) for file in folder.iterdir()}


@posix_only
def test_a_run_that_is_killed_again_and_again_ends_with_the_same_files(tmp_path):
    shell, state = Shell(tmp_path), tmp_path / "saves/state"
    for folder in (tmp_path, tmp_path / "unbroken"):
        (folder / "w").mkdir(parents=True)
        (folder / "g.kgraph").write_text(simulation(), encoding="utf-8")
    unbroken = kg.Runner(kg.load(tmp_path / "unbroken/g.kgraph"))
    (tmp_path / "unbroken/out").mkdir()
    for frame in range(FRAMES):
        outputs = unbroken.step()
        if frame % 3 == 0:
            arrays.write_all(tmp_path / "unbroken/out", outputs, frame)
    arrays.write_all(tmp_path / "unbroken/out", outputs)
    line, random = "run g.kgraph --every 3 --out out --checkpoint saves/state --frames", np.random.default_rng(13)

    for gate, number in [(9, signal.SIGKILL), (15, signal.SIGINT), (26, signal.SIGKILL), (32, signal.SIGTERM)]:
        shell.environment["GATE"] = str(gate)
        is_sudden = number == signal.SIGKILL
        process = shell.start(f"{line} 35" + " --checkpoint-every 0" * is_sudden)
        moment = gate - random.integers(1, 5) if is_sudden else gate - 1
        wait_for(lambda moment=moment: (tmp_path / f"w/{moment}.npy").exists() and state.exists())
        if not is_sudden:
            shell.wait_until_in("gate")
        for member in [*(shell.workers() if number == signal.SIGTERM else ()), process]:  # as a batch system does
            member.send_signal(number)
        complaint = shell.finish(process, -number if is_sudden else 128 + number)
        if not is_sudden:
            assert f"saved after {gate} frames" in complaint and "node 'gate': interrupted" in complaint
            assert checkpoint_file.read(state).manifest["frame"] == gate

    del shell.environment["GATE"]
    assert "going on after 32 frames" in shell(f"{line} {FRAMES}")
    expected = [contents(tmp_path / "unbroken" / name) for name in ("out", "w")]
    assert [contents(tmp_path / name) for name in ("out", "w")] == expected

    # As if it had been killed after its last save, and then copied to another folder.
    shell.folder = copy = tmp_path / "copy"
    for name in ("out", "w", "saves"):
        shutil.copytree(
            tmp_path / name, copy / name, ignore=shutil.ignore_patterns("total.npy", "path.npz", "last.npy")
        )
    shutil.copy(tmp_path / "g.kgraph", copy)
    shell(f"{line} {FRAMES} --report ../report.json")
    assert [contents(copy / name) for name in ("out", "w")] == expected
    shell.folder = tmp_path
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["resumed_at"], report["launches"]) == (FRAMES, 0)

    saved = state.read_bytes()
    assert "after 40 frames, and a run cannot go back" in shell(f"{line} 39", status=2)
    assert state.read_bytes() == saved and list(state.parent.iterdir()) == [state]
    (runner := kg.Runner(kg.load(tmp_path / "g.kgraph"))).load_state(state)
    assert runner.step()["number"] == FRAMES


def test_what_is_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "g.kgraph").write_text(simulation(), encoding="utf-8")
    (tmp_path / "notes").write_text("Mine")
    for arguments, expected in [
        (["g.kgraph", "--checkpoint", "g.kgraph"], "which this run reads"),
        (["g.kgraph", "--checkpoint", "notes"], "holds another kind of data"),
        (["g.kgraph", "--checkpoint", "."], "reads|folder"),
        (["g.kgraph", "--checkpoint", "r.json", "--report", "r.json"], "would both write"),
        (["g.kgraph", "--report", str(FIXTURES / "format1.kgstate")], "holds a checkpoint"),
        (["g.kgraph", "--checkpoint-every", "5"], "needs --checkpoint"),
        ([str(FIXTURES / "format1.kgpack"), "--checkpoint", "state"], "a package cannot save its state"),
    ]:
        with pytest.raises(kg.Error, match=expected):
            cli._app(["run", *arguments], standalone_mode=False)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["g.kgraph", "notes"]
