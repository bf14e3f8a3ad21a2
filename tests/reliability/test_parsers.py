"""Whatever a parser is given, it gives a result or a kg.Error. KERNELGRAPH_TEST_SEEDS=1:30 tries thirty times more."""

import contextlib
import io
import os
import random
import struct
import tomllib
import zlib

import numpy as np
import pytest
from PIL import Image

import kernelgraph as kg
from generators.damage import WORDS, corrupted, misshapen, mistyped
from kernelgraph import formats
from kernelgraph.cli.info import info
from kernelgraph.cli.options import parse_settings
from kernelgraph.compiler.graph.plan import Plan
from kernelgraph.formats import meshes
from kernelgraph.model import formula, variations
from kernelgraph.model.layout import arranging
from kernelgraph.model.library import installed
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.sizes import parse_size
from kernelgraph.model.storage.picture_file import load_any
from kernelgraph.model.storage.toml_values import value_text
from kernelgraph.model.types import ANY, parse_type
from packages import FIXTURE, altered

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")
SEEDS = range(*map(int, os.environ.get("KERNELGRAPH_TEST_SEEDS", "0:1").split(":")))
GRAPH = """
format = 1 # every kind of node

[graph]
title = "All"
frames = 2
fps = 24.0
code = "GAIN = 2.0"

[nodes]
n = { type = "input", data = "int", min = 0, max = 9, choices = [1, 2], values.value = 2, position = [0, 0] }
x = { type = "input", data = "vec2[]", doc = "Points", values = { value = [[0.0, 1.0]] } }
file = { type = "input", data = "path", values.value = "x.npy" }
read = { type = "file.read_csv", values = { path = "x.csv", decimal = "point" } }
clock.type = "time"
state = { type = "feedback", links = { initial = "x.value", next = "k.x" } }
sum = { type = "math.expression", formula = "a * sin(b)", links.a = "clock.time", values.b = 1.0, bypass = true }
add = { type = "math.add", values = { a = [1, 2], b = 1 } }
cast = { type = "math.cast", links.x = "add.result" }
note = { type = "note", text = "Hello", size = [200, 80] }
script = { type = "python", code_file = "script.py", inputs.p = "path", outputs.y = "any", values.p = "x.npy" }
linked = { type = "group", file = "other.kgraph" }
result = { type = "output", name = "y", links.value = "g.x" }

[nodes.k]
type = "kernel"
dim = ["x.shape[0]"]
iterations = "n"
inputs = { x = "vec2[]", n = { type = "int", static = true }, f = { type = "float", min = 0, max = 1 } }
inputs_of_a_later_release = [{ type = "float" }]
outputs.x = { type = "vec2[]", shape = "x", fill = 0 }
outputs.geo = { type = "bundle", attributes = { points = "vec3[]" } }
links = { x = "state.value", n = "n.value" }
code = '''
import helpers
'''

[nodes.g]
type = "group"
repeat = 2
links.x = "k.x"

[nodes.g.nodes.x]
type = "input"
data = "any[]"

[nodes.g.nodes.out]
type = "output"
name = "x"
links.value = "x.value"
"""
KEYS = """
type values links position bypass inputs outputs code code_file dim block_dim iterations iteration_input device data doc
min max soft_min choices optional static shape fill attributes name nodes file repeat until formula text size color fit
"""


def survive(count, make, read):
    """Reads `count` things for each seed. Some must be accepted and some refused, or the test has missed its parser."""
    faults, accepted = {}, set()
    for seed in SEEDS:
        chance = random.Random(seed)
        for _ in range(count):
            case = make(chance)
            try:
                read(case)
                accepted.add(True)
            except kg.Error as error:
                accepted.add(not str(error))
            except Exception as error:
                error.add_note(f"seed {seed}: {case!r:.6000}")
                faults.setdefault(repr(error)[:40], error)
    if faults:
        raise ExceptionGroup("not a kg.Error", list(faults.values()))
    assert accepted == {True, False}


@pytest.fixture
def open_graph(tmp_path):
    """As far as a graph is taken before any of it runs."""
    (tmp_path / "other.kgraph").write_text("format = 1\nnodes.a.type = 'input'")
    (tmp_path / "script.py").write_text("import helpers")
    (tmp_path / "elsewhere").mkdir()

    def open_graph(text):
        (path := tmp_path / "g.kgraph").write_bytes(text.encode())
        graph = kg.load(path)
        arranging.boxes(Plan(graph, installed()).wiring)
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            info(path)
        assert repr(kg.loads(graph.dumps()).data) == repr(graph.data)
        moved = graph.moved_to(tmp_path / "elsewhere/g.kgraph", installed())
        assert kg.loads(moved.dumps()).nodes.keys() == graph.nodes.keys()

    return open_graph


def test_a_mistyped_graph(open_graph):
    survive(300, lambda chance: mistyped(GRAPH, chance), open_graph)


def test_a_graph_with_anything_in_any_key(open_graph):
    whole = tomllib.loads(GRAPH)

    def make(chance):
        data, _ = misshapen(whole, chance, KEYS.split())
        return "".join(f"{key} = {value_text(value)}\n" for key, value in data.items())

    survive(200, make, open_graph)


@pytest.mark.parametrize("junk", ["a." * 3000 + "a = 1", "a = " + "[" * 400 + "]" * 400, "a = 0x" + "f" * 5000])
def test_what_toml_reads_but_python_cannot_print_is_refused(junk):
    with pytest.raises(kg.Error, match=r"too deep|too large"):
        kg.loads(f"format = 1\n{junk}")


def test_a_path_that_no_file_can_have(open_graph):
    open_graph(GRAPH.replace("x.csv", "\\u0000").replace("script.py", "x" * 5000))


def one_of(*samples, words=WORDS):
    return lambda chance: mistyped(chance.choice(samples), chance, words)


def test_type_names():
    def read(text):
        assert parse_type(str(kind := parse_type(text))) == kind

    survive(300, one_of("float", "vec3[]", "color4[,,]", "any[,]", "bundle"), read)


KINDS = ["int", "uint8", "float", "bool", "vec2", "mat22[]", "any", "any[]", "path", "bundle"]
PORTS = {kind: PortSpec(parse_type(kind)) for kind in KINDS}


def given_to_every_port(value):
    for port in PORTS.values():
        with contextlib.suppress(kg.Error):
            port.accept(value)


def test_set():
    def read(text):
        ((_, value),) = parse_settings([text])
        given_to_every_port(value)

    survive(500, one_of("a=2.5", "k.x=[[0, 1], [2, 3]]", "a={ x = [1] }", "a=@x.npy", "a='b'", "a=7"), read)


def test_vary():
    def read(text):
        grid = variations.Grid([variations.parse(text)])
        for case in (0, len(grid) - 1):
            assert grid.labels(case) and grid.columns
            given_to_every_port(*(choice.value for choice in grid[case].values()))

    survive(500, one_of("a=1,2.5,true", "a=0:1:5", "a=-1e308:1e308:3", "a=[0, 1],[1, 0]", "a='x',@y.npy"), read)


PYTHON = [*WORDS, *"%<()", "**", "//", " not ", " if ", "lambda:", "...", "None", "1j", "*x", "x:=", "f'{x}'", "min"]


def test_sizes():
    ports = {"n": PORTS["int"], "f": PORTS["float"], "x": PORTS["mat22[]"], "geo.points": PORTS["any[]"]}
    values = {"n": np.array(3), "x": np.zeros(5), "geo.points": np.zeros(7)}

    def read(text):
        assert 0 <= parse_size(text, ports, "dim")(values) < 2**31

    survive(2000, one_of("max(n, 2) * x.shape[0] - 1", "geo.points.shape[-1] // n", "-n + 9", words=PYTHON), read)


def test_formulas():
    def read(text):
        names, code = formula.translate(text)
        compile(f"def f({', '.join(names)}):\n    return {code}", "formula", "exec")

    survive(2000, one_of("a * sin(b) ** 2", "clamp(x, 0, pi) if 0 < x <= 1 and not y else -1e3", words=PYTHON), read)


def test_a_package_whose_manifest_was_altered(tmp_path):
    path = tmp_path / "p.kgpack"

    def make(chance):
        way = []

        def change(manifest):
            data, way[:] = misshapen(manifest, chance)
            manifest.clear()
            manifest.update(data)

        with contextlib.suppress(TypeError):  # a date, which JSON lacks
            altered(FIXTURE, path, change)
        return way

    def read(way):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(kg.Error):
            info(path)
        package = kg.load_package(path)
        # Machine code believes what it is told of its memory, and a loop may rightly be long.
        if not {"modules", "blocks", "slots", "arguments", "dim", "count", "first"} & {*way}:
            package.set("points", np.eye(3))
            package.set("reach", len(way) % 2)
            package.step()
            package.step()

    try:
        kg.load_package(FIXTURE)
    except kg.Error:
        pytest.skip("the fixture was built for another machine")
    survive(50, make, read)


def test_the_graph_in_a_picture(tmp_path):
    """With the chunk's checksum right, so that the damage reaches the text."""
    Image.new("RGB", (1, 1)).save(file := io.BytesIO(), "PNG")
    picture, text = file.getvalue(), b"format = 1\n# " + b"\xc3\xa9" * 20
    chunks = {b"tEXt": text, b"zTXt": b"\0" + zlib.compress(text), b"iTXt": b"\1\0en\0\0" + zlib.compress(text)}

    def make(chance):
        kind = chance.choice(list(chunks))
        body = kind + b"kernelgraph\0" + corrupted(chunks[kind], chance)
        return picture[:-12] + struct.pack(f">I{len(body)}sI", len(body) - 4, body, zlib.crc32(body)) + picture[-12:]

    def read(data):
        (path := tmp_path / "a.png").write_bytes(data)
        assert load_any(path).data["format"] == 1

    survive(300, make, read)


PLY = """ply
format ascii 1.0
element vertex 4
property float x
property float y
property float z
property uchar red
property uchar green
property uchar blue
element face 2
property list uchar int vertex_indices
end_header
0 0 0 1 2 3
1 0 0 1 2 3
1 1 0 1 2 3
0 1 1 1 2 3
3 0 1 2
4 0 1 2 3
"""
TEXTS = {
    ".csv": 'Title\n\nname;x;"y (m)"\na;1,5;2\n"b";-3;4e2\nc;;1 000\n',
    ".txt": "# x y\n1.5 2\n3 -4\n",
    ".obj": "v 0 0 0 1 0 0\nv 2 0 0\nv 1 1 0\nv 2 2 0\nv 0 2 0\nvn 0 0 1\n"
    "f 2//1 3//1 4//1 5//1 1//1\nf -1//1 1//1 2//1\n",
    ".stl": "solid\nfacet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex 1 0 0\nvertex 0 1 0\n"
    "endloop\nendfacet\nendsolid\n",
    ".ply": PLY,
}


def reader(path):
    def read(data):
        path.write_bytes(data)
        if isinstance(found := formats.read(path, ANY), dict) and "triangles" in found:
            assert found["triangles"].shape[1:] == found["points"].shape[1:] == (3,)
            assert np.isin(found["triangles"], range(len(found["points"]))).all()

    return read


@pytest.mark.parametrize("suffix", TEXTS)
def test_mistyped_data(tmp_path, suffix):
    survive(200, lambda chance: mistyped(TEXTS[suffix], chance).encode(), reader(tmp_path / f"a{suffix}"))


@pytest.mark.parametrize("suffix", [".stl", ".ply", ".glb", ".npy", ".npz", ".png", ".tif"])
def test_corrupted_data(tmp_path, suffix):
    path, points = tmp_path / f"a{suffix}", np.eye(4, 3, dtype=np.float32)
    if suffix in (".png", ".tif"):
        formats.images.write(path, points, 16, 0)
    elif suffix in (".npy", ".npz"):
        formats.arrays.write(path, points if suffix == ".npy" else {"x": points})
    else:
        meshes.write(path, {"points": points, "triangles": np.array([[0, 1, 2], [1, 2, 3]])})
    whole = path.read_bytes()
    survive(100, lambda chance: corrupted(whole, chance), reader(path))
