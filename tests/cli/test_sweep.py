import contextlib
import csv
import json
import shutil
import signal
import socket
import subprocess
import sys
from collections import Counter

import numpy as np
import psutil
import pytest
import trimesh
from PIL import Image

import kernelgraph as kg
from kernelgraph.cli.sweep_folder import SweepFolder
from kernelgraph.compiler.graph.plan import Plan
from kernelgraph.model.editing import edits
from kernelgraph.model.variations import Grid, parse
from kernelgraph.worker.protocol.messages import Job
from kernelgraph.worker.protocol.sweeps import Outcome, Sweep
from kernelgraph.worker.sweep.assets import Assets
from kernelgraph.worker.sweep.coordinator import coordinate
from shell import Shell, posix_only, wait_for
from support import graph_of, kernel, output, typed


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


def python(body, inputs, outputs, head="", **keys):
    code = f"import os, time\n{head}\ndef compute(inputs, outputs):\n" + "".join(f"    {line}\n" for line in body)
    return {"type": "python", "inputs": inputs, "outputs": outputs, "code": code} | keys


def noting(log, what):
    """A line of code that adds the process and a value to a file."""
    return f"open({str(log)!r}, 'a').write(f'{{os.getpid()}} {{{what}}}\\n')"


def notes(log):
    return [line.split() for line in log.read_text().splitlines()] if log.exists() else []


def table(folder):
    with (folder / "results.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def listeners(*processes):
    connections = (c for process in processes for c in process.net_connections() if c.status == psutil.CONN_LISTEN)
    return {connection.laddr for connection in connections}


def greets_strangers(address):
    """As Dask does anyone who connects, unless it asks for a key."""
    with socket.create_connection(address, timeout=60) as connection, contextlib.suppress(ConnectionError):
        connection.shutdown(socket.SHUT_WR)
        return b"pickle-protocol" in connection.makefile("rb").read()


@posix_only
def test_every_case_is_recorded_whatever_becomes_of_the_others(shell, tmp_path):
    log, mishap = tmp_path / "log", {"inputs": {"mode": "string"}, "outputs": {"level": "float"}}
    body = [
        noting(log, "0"),
        "if inputs.mode == 'crash': __import__('ctypes').string_at(8)",
        "while inputs.mode == 'hang': time.sleep(1)",
        "outputs.level = 1 / (inputs.mode != '=1+1') / 4",
    ]
    paint = (
        "i, j = wp.tid()\noutputs.y[i, j] = wp.vec3(inputs.level, inputs.gain, float(inputs.frame) / 2.0) * inputs.dim"
    )
    graph = graph_of(
        mode=typed("string", ""),
        gain=typed("float", 0.0) | {"max": 1},
        clock={"type": "time"},
        risk=python(body, **mishap, links={"mode": "mode.value"}),
        paint=kernel(
            paint,
            f"import os\n{noting(log, '1')}",
            inputs={"level": "float", "gain": "float", "frame": "int", "dim": "float"},
            outputs={"y": "color3[,]"},
            links={"level": "risk.level", "gain": "gain.value", "frame": "clock.frame"},
            dim=[4, 4],
        ),
        picture=output("paint.y"),
        status=output("gain.value"),
    )
    line = "sweep g.kgraph --out o --set paint.dim=1 --frames 3 --device cpu --workers 1"
    complaint = shell(f"{line} --vary mode=007,crash,=1+1,é;x --vary gain=-0.5:1:3,2", graph, status=1)
    assert "10 of 16 cases failed" in complaint and "case 4 and 2 more: node 'risk': crashed" in complaint

    rows = table(tmp_path / "o")
    assert list(rows[0]) == ["case", "mode", "gain", "status", "status (output)"]
    assert [row["mode"] for row in rows[::4]] == ["'007", "crash", "'=1+1", "é;x"]
    assert [row["gain"] for row in rows[:4]] == ["-0.5", "0.25", "1.0", "2"]
    assert "node 'risk', line 7: ZeroDivisionError" in rows[8]["status"] and "maximum" in rows[15]["status"]
    good = [row for row in rows if row["status"] == "ok"]
    assert {row["case"] for row in good} == {path.parent.name for path in tmp_path.glob("o/*/picture.npy")}
    for row in good:
        assert row["status (output)"] == row["gain"]
        expected = np.full((4, 4, 3), [0.25, float(row["gain"]), 1], np.float32)
        np.testing.assert_array_equal(np.load(tmp_path / "o" / row["case"] / "picture.npy"), expected)
    colors = Counter(map(tuple, np.asarray(Image.open(tmp_path / "o/sheet-picture.png")).reshape(-1, 3).tolist()))
    assert [colors[64, green, 255] for green in (0, 64, 255)] == [2 * 160 * 160] * 3

    # A process runs the kernel's module once for its types and once to load it, and runs
    # `risk` only when its own input changes.
    first = notes(log)[0][0]
    assert [what for process, what in notes(log) if process == first] == ["0", "1", "1", "0"]
    assert len({process for process, _ in notes(log)}) == 4

    shell(f"{line} --vary mode=hang,fine --timeout 4 --restart", status=1)
    hung, fine = table(tmp_path / "o")
    assert "node 'risk': timed out after 4 s" in hung["status"] and fine["status"] == "ok"
    assert {path.name for path in tmp_path.glob("o/[!.]*")} == {"1", "results.csv", "sheet-picture.png"}


def held(tmp_path):
    """A graph whose cases from the fourth on wait for a file called `go`."""
    body = [
        noting(tmp_path / "log", "inputs.n"),
        f"while inputs.n >= 3 and not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.02)",
        "time.sleep(0.55 * (inputs.n == 2))",  # which ends its worker's turn
        "outputs.y = inputs.n * helper.GAIN",
    ]
    (tmp_path / "helper.py").write_text("GAIN = 2")
    node = python(body, {"n": "int"}, {"y": "int"}, "import helper", links={"n": "n.value"})
    return graph_of(n=typed("int", 0), k=node, y=output("k.y"))


@posix_only
def test_an_interrupted_sweep_resumes_unless_something_has_changed(shell, tmp_path):
    line, graph, log = "sweep g.kgraph --vary n=0:5:6 --out o --workers 1", held(tmp_path), tmp_path / "log"
    process = shell.start(line, graph)
    wait_for(lambda: len(notes(log)) == 4 and (tmp_path / "o/.sweep.jsonl").read_text().count("\n") == 4)
    addresses = listeners(*psutil.Process(process.pid).children(recursive=True))
    assert {address.ip for address in addresses} == {"127.0.0.1"} and not any(map(greets_strangers, addresses))
    process.send_signal(signal.SIGINT)
    assert "after 3 of 6 cases" in shell.finish(process, 130) and len(table(tmp_path / "o")) == 3

    (tmp_path / "helper.py").write_text("GAIN = 3")
    assert "--restart" in shell(line, status=2) and len(table(tmp_path / "o")) == 3
    (tmp_path / "helper.py").write_text("GAIN = 2")
    with (tmp_path / "o/.sweep.jsonl").open("a") as journal:
        journal.write('{"case": 3, "sta')
    (tmp_path / "o/1/y.npy").unlink()
    (tmp_path / "go").touch()
    assert "resuming: 2 of 6" in shell(line, edits.move_nodes(graph, {"k": (5, 5)}))
    assert [row["y"] for row in table(tmp_path / "o")] == ["0", "2", "4", "6", "8", "10"]
    assert [n for _, n in notes(log)] == [*"0123", *"1345"]


class Begins(Exception):
    pass


def key_of(graph, vary="n=1,2", settings=(), **options):
    def hear(begun):
        raise Begins(begun.key)

    with pytest.raises(Begins) as caught:
        coordinate(Sweep(Job(graph, settings), Grid([*map(parse, vary.split())]), **{"frames": 1} | options), hear)
    return str(caught.value)


def test_what_changes_the_key_and_what_is_refused_at_once(tmp_path):
    held(tmp_path).save(tmp_path / "g.kgraph")
    graph = kg.load(tmp_path / "g.kgraph")
    np.save(data := tmp_path / "n.npy", 1)
    keys = [key_of(graph), key_of(graph, "n=2,1"), key_of(graph, frames=2), key_of(edits.set_settings(graph, fps=1))]
    for number in (2, 3):
        np.save(data, number)
        keys += [key_of(graph, f"n=@{data}"), key_of(graph, included=(data,)), key_of(graph, settings=(("n", data),))]
    assert len(set(keys)) == len(keys) and key_of(graph, timeout=5, workers=2) == keys[0]
    for vary, message in {
        "m=1": "no input node 'm'",
        "k.n=1": "a link wins",
        "n=0:1:3": "values of 'n': expected int",
        "n=1,two": "expected int, got the text 'two'",
        "n=1,@nowhere.npy": "there is no file",
        "n=1 n.value=2": "varied twice",
    }.items():
        with pytest.raises(kg.Error, match=message) as caught:
            key_of(graph, vary)
        assert caught.value.exit_status == 2


def test_results_are_never_mixed_with_others(tmp_path):
    held(tmp_path).save(tmp_path / "g.kgraph")
    assets = Assets(Plan(kg.load(tmp_path / "g.kgraph"), {}), 1, [])
    assets.check_unchanged()
    (tmp_path / "helper.py").write_text("GAIN = 30")
    with pytest.raises(kg.Error, match=r"helper\.py: this file changed during the sweep"):
        assets.check_unchanged()

    grid, (first, second) = Grid([parse("n=1")]), (SweepFolder(tmp_path / "o") for _ in range(2))
    first.begin("one key", grid, restart=False)
    second.begin("another", grid, restart=False)
    with pytest.raises(kg.Error, match="another sweep has taken it over"):
        first.record(Outcome(0))

    (tmp_path / "2024").mkdir()
    with pytest.raises(kg.Error, match="'2024' already, but no record of a sweep"):
        SweepFolder(tmp_path).begin("one key", grid, restart=True)
    assert (tmp_path / "2024").exists()


@contextlib.contextmanager
def cluster(folder, environment):
    """A scheduler and two workers, each a process of its own that listens on 127.0.0.1 alone."""
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    processes, file = [], folder / "scheduler.json"
    environment = environment | {"DASK_TEMPORARY_DIRECTORY": str(folder)}

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *quiet]
        processes.append(psutil.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        for _ in range(2):
            start("worker", address, "--nthreads", "1", "--no-nanny")
        yield address, processes
    finally:
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
            process.wait()


def project(home, log, go):
    """A graph that needs every kind of file. Its result is 100 n + 63."""
    for folder in ("graphs/pack", "parts", "data"):
        (home / folder).mkdir(parents=True)
    for name, number in {"absolute": 1, "given": 2, "frame0": 0, "frame1": 4}.items():
        np.save(home / f"data/{name}.npy", float(number))
    for name, data in trimesh.creation.box().export(file_type="gltf").items():  # 8 points, in files of their own
        (home / "data" / name).write_bytes(data)
    (home / "graphs/pack/__init__.py").write_text("from deeper import SIXTEEN")
    (home / "graphs/deeper.py").write_text("SIXTEEN = 16")
    (home / "graphs/notes.txt").write_text("32")
    body = [
        noting(log, "inputs.n"),
        f"while not os.path.exists({str(go)!r} + str(int(inputs.n >= 20))): time.sleep(0.02)",
        "own = int(open(os.path.join(os.path.dirname(__file__), 'notes.txt')).read())",
        "outputs.y = 100 * inputs.n + inputs.a + inputs.b + inputs.c + len(inputs.box['points']) + pack.SIXTEEN + own",
    ]
    inputs = {"n": "int", "a": "float", "b": "float", "c": "float", "box": "bundle"}
    links = {"n": "n.value", "a": "part.out", "c": "frames.array", "box": "box.geometry"}
    node = python(body, inputs, {"y": "float"}, "import pack", links=links)
    (home / "graphs/sum.py").write_text(node.pop("code"))

    def reader(path, kind="array"):
        return {"type": f"file.read_{kind}", "values": {"path": path}}

    absolute = reader((home / "data/absolute.npy").as_posix())
    graph_of(read=absolute, out=output("read.array")).save(home / "parts/part.kgraph")
    graph_of(
        n=typed("int", 0),
        part={"type": "group", "file": "../parts/part.kgraph"},
        frames=reader("../data/frame{frame}.npy"),
        box=reader("../data/model.gltf", "geometry"),
        k=node | {"code_file": "sum.py"},
        y=output("k.y"),
    ).save(home / "graphs/g.kgraph")


@posix_only
@pytest.mark.slow
def test_a_cluster_with_no_disk_in_common_loses_a_worker_and_then_its_scheduler(shell, tmp_path):
    log, home = tmp_path / "log", tmp_path / "home"
    project(home, log, tmp_path / "go")
    (tmp_path / "cluster").mkdir()
    with cluster(tmp_path / "cluster", shell.environment) as (address, processes):
        line = f"sweep home/graphs/g.kgraph --scheduler {address} --frames 2 --set k.b=@home/data/given.npy"
        line += " --include home/graphs/notes.txt"

        # A command that is killed outright leaves no case running on the workers.
        command = shell.start(f"{line} --vary n=0:39:40 --out o")
        wait_for(lambda: len({process for process, _ in notes(log)}) == 2)
        addresses = listeners(*processes)
        assert {address.ip for address in addresses} == {"127.0.0.1"} and any(map(greets_strangers, addresses))
        command.kill()
        shell.finish(command, -signal.SIGKILL)

        log.unlink()
        command = shell.start(f"{line} --vary n=0:39:40 --out o")
        wait_for(lambda: len({process for process, _ in notes(log)}) == 2)
        shutil.rmtree(home)
        (tmp_path / "go0").touch()
        wait_for(lambda: len({process for process, n in notes(log) if int(n) >= 20}) == 2)
        processes[1].kill()
        (tmp_path / "go1").touch()
        assert "40 of 40 cases ok" in shell.finish(command, 0)

        graph = held(tmp_path / "cluster")
        shutil.move(tmp_path / "cluster/helper.py", tmp_path)
        command = shell.start(f"sweep g.kgraph --scheduler {address} --vary n=3,4 --out cut", graph)
        wait_for(lambda: notes(tmp_path / "cluster/log"))
        processes[0].kill()
        advice = "the same command resumes once it is back"
        assert shell.finish(command, 1) == f"the scheduler at {address} has gone; {advice}\n"

    rows = [(row["case"], row["n"], row["status"], float(row["y"])) for row in table(tmp_path / "o")]
    assert rows == [(str(n), str(n), "ok", 100 * n + 63) for n in range(40)]
    assert [np.load(tmp_path / f"o/{n}/y.npy") for n in range(40)] == [100 * n + 63 for n in range(40)]
    assert (tmp_path / "o/.sweep.jsonl").read_text().count('"case":') == 40
    assert max(Counter(n for _, n in notes(log)).values()) > 2  # more often than its two frames: a case was rerun
