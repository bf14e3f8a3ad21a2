"""No command replaces a file that it reads or one of another kind, and `fit --save` loses no one's work."""

import os
import re
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image

import kernelgraph as kg
from kernelgraph import cli
from kernelgraph.cli import fit
from kernelgraph.model.errors import InputError
from shell import Shell
from support import graph_of, line_fit, output, typed

READ = {"type": "file.read_array", "values": {"path": "x.npy"}}
COMPUTED = {
    "type": "python",
    "code": "def compute(inputs, outputs):\n    outputs.path = 'x' + '.npy'",
    "outputs": {"path": "path"},
}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def spares(tmp_path, monkeypatch):
    """Runs a command in this process, which must refuse with these words and change no file."""
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", [1.0])
    Image.new("RGB", (4, 4), "red").save("photo.png")

    def check(line, words, graph=None):
        if graph:
            graph.save("g.kgraph")
        before = contents(tmp_path)
        with pytest.raises(InputError, match=re.escape(words)):
            cli._app(line.split(), standalone_mode=False)
        assert contents(tmp_path) == before

    return check


def test_what_needs_no_worker_is_refused_at_once(spares, tmp_path):
    line_fit().save("fit.kgraph")
    graph_of(n=READ, y=output("n.array")).save("g.kgraph")
    (tmp_path / "settings.json").write_text('{"frames": "mine"}')
    (tmp_path / "k.py").write_text("x = 1")
    (tmp_path / "scene.usda").write_text("#usda 1.0")
    os.link("g.kgraph", "hard.json")
    for name in ("a.kgpack", "a.onnx", "a.png"):
        os.symlink("x.npy", name)
    spares("run g.kgraph --report g.kgraph", "--report would replace g.kgraph, which this run reads")
    spares("run g.kgraph --report hard.json", "would replace hard.json and so g.kgraph")
    spares("run g.kgraph --report fit.kgraph", "fit.kgraph holds a graph")
    spares("run g.kgraph --report settings.json", "settings.json holds another kind")
    spares("fit fit.kgraph --steps 1 --save x.npy", "x.npy holds a NumPy array")
    spares("fit fit.kgraph --steps 1 --save k.py", "k.py holds another kind")
    spares("fit fit.kgraph --steps 1 --out o --save o/loss.csv", "would both write")
    spares("import scene.usda -o photo.png", "photo.png holds a PNG picture")
    spares("build g.kgraph -o a.kgpack", "a.kgpack holds a NumPy array")
    spares("export g.kgraph -o a.onnx --set n.path=@x.npy", "which the export reads")
    spares("edit g.kgraph --screenshot a.png", "a.png holds a NumPy array")


def test_run_spares_what_is_named_computed_or_written_by_a_node(spares):
    os.symlink(".", "here")
    spares("run g.kgraph --out here", "which node 'n' reads", graph_of(n=READ, x=output("n.array")))
    linked = {"type": "file.read_array", "links": {"path": "p.path"}}
    spares("run g.kgraph --out .", "x.npy", graph_of(p=COMPUTED, n=linked, x=output("n.array")))
    writer = {"type": "file.write_array", "values": {"path": "o/t.0002.npy"}, "links": {"array": "c.time"}}
    graph = graph_of(c={"type": "time"}, w=writer, t=output("c.time"))
    spares("run g.kgraph --out o --every 2 --frames 5", "would both write", graph)


def test_fit_and_sweep_spare_their_starting_values(spares):
    np.save("slope.npy", 0.5)
    line = "fit g.kgraph --steps 1 --loss loss --wrt slope --set slope=@slope.npy --out ."
    spares(line, "would replace slope.npy, which --set reads", line_fit())
    os.mkdir("0")
    np.save("0/loss.npy", 1.0)
    spares("sweep g.kgraph --vary slope=@0/loss.npy,2 --out . --restart", "loss.npy")


def test_pictures_spare_the_photo_that_they_show(spares):
    graph = graph_of(n={"type": "file.read_image", "values": {"path": "photo.png"}}, y=output("n.rgb"))
    spares("render g.kgraph -o photo.png", "the render would replace photo.png, which node 'n' reads", graph)
    spares("edit g.kgraph --screenshot photo.png", "--screenshot would replace photo.png")


def test_a_run_replaces_its_own_results(tmp_path):
    writer = {"type": "file.write_csv", "values": {"path": "o/t{frame}.txt"}, "links": {"table": "c.time"}}
    shell, line = Shell(tmp_path), "run g.kgraph --out o --every 1 --frames 2 --report o/report"
    shell(line, graph_of({"fps": 2}, c={"type": "time"}, w=writer, t=output("c.time")))
    shell(line, graph_of({"fps": 4}, c={"type": "time"}, w=writer, t=output("c.time")))
    assert np.load(tmp_path / "o/t.npy") == np.loadtxt(tmp_path / "o/t1.txt") == 0.25


def test_a_package_and_a_sweep_do_not_name_the_folders_above_the_graph(tmp_path):
    np.save(tmp_path / "x.npy", [1.0])
    reader = {"type": "file.read_array", "links": {"path": "p.value"}}
    shell = Shell(tmp_path)
    shell("build g.kgraph -o g.kgpack", graph_of(p=typed("path", "x.npy"), n=reader, y=output("n.array")))
    with zipfile.ZipFile(tmp_path / "g.kgpack") as package:
        text = b"".join(map(package.read, package.namelist())).replace(b"\0", b"")
    assert b"x.npy" in text and tmp_path.name.encode() not in text
    shell("sweep g.kgraph --vary p=no.npy,../no.npy --out o --workers 1", status=1)
    assert re.findall(r"'n': (\S+):", (tmp_path / "o/results.csv").read_text()) == ["no.npy", "../no.npy"]


@pytest.fixture
def fit_while(tmp_path, monkeypatch):
    """Fits a graph onto itself, with the real worker, and edits its file before the worker's answer is saved."""
    monkeypatch.chdir(tmp_path)
    line_fit().save(path := tmp_path / "g.kgraph")
    supervise, text, answers = fit.supervise, path.read_text(), []

    def run(edit):
        def edited_meanwhile(*arguments):
            answers.append(answers[0] if answers else supervise(*arguments))
            path.write_text(edit(text))
            return answers[0]

        path.write_text(text)
        monkeypatch.setattr(fit, "supervise", edited_meanwhile)
        cli._app(
            [
                "fit",
                "g.kgraph",
                "--loss",
                "loss",
                "--wrt",
                "slope",
                "--steps",
                "1",
                "--lr",
                "0.25",
                "--save",
                "g.kgraph",
            ],
            standalone_mode=False,
        )

    return run


def test_fit_saves_into_the_file_as_it_then_is_or_else_beside_it(fit_while, tmp_path):
    def slope(name):
        return kg.load(name).nodes["slope"]["values"]["value"]

    start = slope("g.kgraph")
    fit_while(lambda text: f"# mine\n{text}")
    assert (tmp_path / "g.kgraph").read_text().startswith("# mine")
    assert abs((fitted := slope("g.kgraph")) - start) == pytest.approx(0.25, 1e-3)  # Adam's first step
    edits = {"": lambda text: text.replace("slope", "gradient"), "2": lambda text: text + "[half typed"}
    for number, edit in edits.items():
        with pytest.raises(InputError, match=rf"they are in g\.fitted{number}\.kgraph"):
            fit_while(edit)
        assert slope(f"g.fitted{number}.kgraph") == fitted
    assert (tmp_path / "g.kgraph").read_text().endswith("[half typed")


@pytest.mark.parametrize(
    ("line", "kind", "port", "first", "last"),
    [
        ("run g.kgraph --out . --every 1", "array", "array", "x.npy", "y.0000.npy"),
        ("render g.kgraph -o {frame}.png", "image", "rgb", "photo.png", "0.png"),
    ],
)
def test_the_first_frame_spares_a_file_that_the_last_one_reads(spares, line, kind, port, first, last):
    shutil.copy(first, last)
    code = f"def compute(inputs, outputs):\n    outputs.path = {last!r} if inputs.n == 2 else {first!r}"
    path = COMPUTED | {"code": code, "inputs": {"n": "int"}, "links": {"n": "clock.frame"}}
    read = {"type": f"file.read_{kind}", "links": {"path": "p.path"}}
    graph = graph_of({"frames": 3}, clock={"type": "time"}, p=path, n=read, y=output(f"n.{port}"))
    before = os.stat(last)
    spares(line, f"would replace {last}, which node 'n' reads", graph)
    assert os.path.samestat(before, os.stat(last))
