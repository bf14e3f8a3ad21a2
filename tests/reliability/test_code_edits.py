"""Any change to code takes effect, a broken kernel stays broken in the same way, and old code is let go."""

import gc
import linecache
import os
import subprocess
import sys

import pytest
import warp as wp

import kernelgraph as kg
from kernelgraph.model.editing import edits
from kernelgraph.runtime.compiling import builds
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from kernelgraph.worker.playback.live import Live
from kernelgraph.worker.protocol.messages import Evaluate, Job
from kernelgraph.worker.protocol.views import View
from support import code, graph_of, kernel, output

SUM = "CONSTANT + helper() + near.NEAR + near.further() + pack.part.inside() + pack.OUTSIDE"
HEAD = """
import near, pack
CONSTANT = {constant}.0
@wp.func
def helper():
    return {helper}.0
"""
FUNCTION = "import warp as wp\n@wp.func\ndef %s():\n    return {%s}.0\n"
FILES = {
    "kernel.py": code(f"outputs.y[0] = {{body}}.0 + {SUM}", HEAD),
    "script.py": "import near, pack\ndef compute(inputs, outputs):\n outputs.y = near.NEAR + pack.OUTSIDE + {body}\n",
    "near.py": "from far import further\nNEAR = {near}.0\n",
    "far.py": FUNCTION % ("further", "far"),
    "pack/__init__.py": "from . import part\nfrom outside import OUTSIDE\n",
    "pack/part.py": FUNCTION % ("inside", "part"),
    "outside.py": "OUTSIDE = {outside}.0\n",
}
PLACES = ["body", "constant", "helper", "near", "far", "part", "outside"]
RUN = """
import sys, kernelgraph as kg
for path in sys.argv[1:]:
    try:
        print(*[float(value.item()) for value in kg.Runner(kg.load(path), device="cpu").run().values()])
    except kg.Error as error:
        print(error)
"""


def write(folder, numbers):
    """An edit keeps each file's length and, as `cp -p` or a coarse clock would, its time. Gives the results."""
    for name, template in FILES.items():
        (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if not file.exists() or file.read_text() != template.format(**numbers):
            file.write_text(template.format(**numbers))
            os.utime(file, (1e9, 1e9))
    nodes = {
        "k": kernel("", values={"x": [0]}, code_file="kernel.py"),
        "p": {"type": "python", "code_file": "script.py", "outputs": {"y": "float"}},
    }
    del nodes["k"]["code"]
    if not (folder / "g.kgraph").exists():
        graph_of(**nodes, a=output("k.y"), b=output("p.y")).save(folder / "g.kgraph")
    return [sum(numbers.values()), numbers["near"] + numbers["outside"] + numbers["body"]]


def changes():
    """One place at a time, and then back to the start."""
    numbers = dict.fromkeys(PLACES, 100)
    yield dict(numbers)
    for k, place in enumerate(PLACES):
        numbers[place] += 2**k
        yield dict(numbers)
    yield dict.fromkeys(PLACES, 100)


class Editor:
    """Its evaluation, without the window."""

    def __init__(self, graph, *viewed):
        self.evaluator, self.viewed = Evaluator(graph, Options("cpu"), 2**30), viewed
        self.live = Live(Job(graph), self.evaluator)

    def show(self, graph=None, **request):
        self.live.evaluate(Evaluate(graph and Job(graph), tuple((View(node), "") for node in self.viewed), **request))
        return [self.evaluator.results[node] for node in self.viewed]


def restarted(*paths):
    done = subprocess.run([sys.executable, "-P", "-c", RUN, *paths], capture_output=True, text=True, check=True)
    return done.stdout


def test_each_change_takes_effect_in_a_runner_and_in_the_editor(tmp_path):
    write(tmp_path, next(changes()))
    graph = kg.load(tmp_path / "g.kgraph")
    runner, editor = kg.Runner(graph, device="cpu"), Editor(graph, "k", "p")
    editor.show(graph)
    for numbers in changes():
        expected = write(tmp_path, numbers)
        assert [result.values["y"].array.item() for result in editor.show()] == expected, numbers
        assert [value.item() for value in runner.run().values()] == expected, numbers


def test_a_python_node_finds_a_module_beside_the_graph_with_no_import_statement(tmp_path):
    """As `pickle` does for a class, and Python for an extension module."""
    (tmp_path / "plugin.py").write_text("NUMBER = 3.0")
    script = "import importlib\ndef compute(inputs, outputs):\n outputs.y = importlib.import_module('plugin').NUMBER"
    graph = graph_of(p={"type": "python", "code": script, "outputs": {"y": "float"}}, y=output("p.y"))
    graph.save(tmp_path / "g.kgraph")
    (tmp_path / "unrelated.py").write_bytes(b"# caf\xe9")
    runner = kg.Runner(kg.load(tmp_path / "g.kgraph"))
    assert runner.run()["y"] == 3
    (tmp_path / "plugin.py").write_text("NUMBER = 40.0")
    assert runner.run()["y"] == 40


def test_each_change_takes_effect_on_a_warm_cache(tmp_path):
    """Each version has a folder, so that one new process can run them all."""
    folders = [tmp_path / str(k) for k, _ in enumerate(changes())]
    for folder in folders:
        write(folder, next(changes()))
        kg.Runner(kg.load(folder / "g.kgraph"), device="cpu").run()
    expected = [write(folder, numbers) for folder, numbers in zip(folders, changes(), strict=True)]
    printed = restarted(*(folder / "g.kgraph" for folder in folders))
    assert [list(map(float, line.split())) for line in printed.splitlines()] == expected


def test_a_module_that_was_missing_is_found_once_it_is_there(tmp_path):
    source = "import late\ndef compute(inputs, outputs):\n    outputs.y = late.Y\n"
    graph_of(k={"type": "python", "code": source, "outputs": {"y": "int"}}).save(tmp_path / "g.kgraph")
    editor = Editor(graph := kg.load(tmp_path / "g.kgraph"), "k")
    assert "late" in str(editor.show(graph)[0].error)
    (tmp_path / "late").mkdir()
    (tmp_path / "late/__init__.py").write_text("Y = 7")
    assert editor.show()[0].values["y"].array == 7


def test_a_python_node_can_launch_a_kernel_from_a_module(tmp_path):
    source = "import numpy, warp as wp, near\ndef compute(inputs, outputs):\n    y = wp.zeros(1, device='cpu')\n"
    source += "    wp.launch(near.fill, 1, [y], device='cpu')\n    outputs.y = y.numpy()\n"
    graph_of(k={"type": "python", "code": source, "outputs": {"y": "float[]"}}).save(tmp_path / "g.kgraph")
    runner = kg.Runner(kg.load(tmp_path / "g.kgraph"))
    near = "import warp as wp\n@wp.kernel\ndef fill(y: wp.array[float]):\n    y[0] = 3.0\n"
    (tmp_path / "near.py").write_text(near)
    assert runner.run()["k.y"] == [3]


BROKEN = {
    "syntax": kernel("outputs.y[0] = ("),
    "types": kernel("outputs.y[0] = inputs.x[0] * 2"),
    "helper": kernel("outputs.y[0] = f(1.0)", "@wp.func\ndef f(x: float):\n    return wp.sine(x)"),
    "static": kernel("outputs.y[0] = wp.static(1.0 / ZERO)", "ZERO = 0"),
    "python": kernel("outputs.y[0] = 1.0", "@wp.func\ndef f():\n    return 1\nraise ValueError('no')"),
    "import": kernel("outputs.y[0] = 1.0", "import nowhere_at_all"),
    "index": kernel("outputs.y[0] = inputs.x[5]"),
}


def test_a_broken_kernel_fails_the_same_way_each_time(tmp_path):
    messages = []
    for name, node in BROKEN.items():
        graph_of(k=node | {"values": {"x": [1]}}, y=output("k.y")).save(path := tmp_path / f"{name}.kgraph")
        graph, errors = kg.load(path), []
        for runner in [kg.Runner(graph, device="cpu")] * 2 + [kg.Runner(graph, device="cpu")]:
            with pytest.raises(kg.Error) as caught:
                runner.run()
            errors.append(caught.value)
        editor = Editor(graph, "k")
        errors += [editor.show(graph)[0].error, editor.show(retry=True)[0].error]
        assert len({(error.message, error.line, error.columns) for error in errors}) == 1, name
        messages.append(f"{errors[0]}\n")
    assert restarted(*(tmp_path / f"{name}.kgraph" for name in BROKEN)) == "".join(messages)


@pytest.mark.slow
def test_old_code_is_let_go(tmp_path, monkeypatch):
    """With room for few builds. tests/benchmarks/scaling.py measures the memory that 300 edits take."""
    monkeypatch.setattr(builds, "_SPARE", 2)
    (tmp_path / "near.py").write_text((FUNCTION % ("one", "")).format(1))
    second = kernel("outputs.y[wp.tid()] = wp.sin(inputs.x[wp.tid()])", links={"x": "k.y"})
    graph_of(k=kernel("", values={"x": [1, 2]}), second=second, y=output("second.y")).save(tmp_path / "g.kgraph")
    editor, counts = Editor(graph := kg.load(tmp_path / "g.kgraph"), "second"), []
    for edit in range(12):
        body = f"outputs.y[wp.tid()] = inputs.x[wp.tid()] * {edit}.5 + near.{'two' if edit % 3 == 1 else 'one'}()"
        edited = edits.set_keys(graph, "k", code=code(body, "import near"))
        if editor.show(edited)[0].ok:  # as a draft, and then fused
            assert kg.Runner(edited, device="cpu").run()["y"].shape == (2,)
        if edit in (8, 11):
            gc.collect()
            gc.collect()  # what the first one's finalizers let go
            kinds = [type(thing) for thing in gc.get_objects()]
            ours = sum(name.startswith("<kg_") for name in linecache.cache)
            counts.append([ours, *map(kinds.count, (wp.Module, wp.Kernel, wp.Function))])
    assert all(after <= before for before, after in zip(*counts, strict=True)), counts
