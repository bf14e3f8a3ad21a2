"""The ports that a plain kernel's text gives its node."""

import math
import subprocess
import sys
import textwrap

import pytest

from kernelgraph.editor.files.code_files import CodeFiles
from kernelgraph.model.editing import edits
from kernelgraph.model.errors import InputError
from kernelgraph.model.signature.slicing import needed_by
from kernelgraph.model.wiring import Wiring
from support import graph_of


def source(parameters, body="pass", before="", after=""):
    kernel = f"@wp.kernel\ndef k({parameters}):\n" + textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return "\n".join([textwrap.dedent(before), kernel, textwrap.dedent(after)])


def spec(code, settings=None, **keys):
    return graph_of(settings, k={"type": "kernel", "code": code, **keys}).spec("k", {})


def types(ports):
    return {name: str(port.type) + "?" * port.optional for name, port in ports.items()}


ALIASES = """
import warp
from typing import Any, Literal
from warp import vec3 as V
Q = wp.constant(3 * 3)
USE_DOUBLE = True
real = wp.float64 if USE_DOUBLE else wp.float32
np_type, wp_type = np.float16, wp.float16
Field = wp.array2d[real]
if Q == 9:
    Cell = wp.types.vector(length=Q, dtype=float)
else:
    Cell = float
class Jacobian(wp.types.matrix((3, 2), real)):
    pass
"""


@pytest.mark.parametrize(
    ("annotation", "expected"),
    {
        "float": "float",
        "wp.bool": "bool",
        "wp.handle": "uint64",
        "warp.quatd": "quatd",
        "wp.array(dtype=V)": "vec3[]",
        "wp.array(dtype=wp.int32, ndim=3)": "int[,,]",
        "wp.array4d(dtype=wp.mat33f)": "mat33[,,,]",
        "wp.array[wp_type]": "float16[]",
        "wp.array[float, Literal[2]]": "float[,]",
        "'wp.array3d[real]'": "double[,,]",
        "Field": "double[,]",
        "wp.array2d[Cell]": "vec9[,]",
        "Jacobian": "mat32d",
        "wp.types.matrix(shape=(10, 12), dtype=int)": "mat10x12i",
        "wp.types.vector(3, wp.float32)": "vec3",
        "wp.types.transformation(dtype=real)": "transformd",
        "Any": "any",
        "wp.array2d[wp.Float]": "any[,]",
        "wp.array[wp.types.vector(Any, float)]": "any[]",
    }.items(),
)
def test_types(annotation, expected):
    assert types(spec(source(f"x: {annotation}", before=ALIASES)).inputs) == {"x": expected}


HELPERS = """
@wp.struct
class Pair:
    a: wp.array2d[wp.vec2]
@wp.func
def put(into: wp.array[wp.vec2], j: int):
    into[j] = wp.vec2()
@wp.func
def first(pair: Pair):
    return pair.a[0]
@wp.func
def bump(value: wp.ref[wp.vec2]):
    value += wp.vec2(1.0)
@wp.func_native("a.data[0] = 1;")
def native(a: wp.array2d[wp.vec2]): ...
"""


@pytest.mark.parametrize(
    ("body", "use"),
    {
        "v = x[0, 0]\nv[0] = 1.0\nv.y = 2.0": "reads",
        "n = x.shape[0] + len(x)": "reads",
        "p = Pair()\np.a = x\nv = first(p)[0]": "reads",
        "t = wp.tile_load(x, shape=(2, 2))": "reads",
        "x[0, 0] = wp.vec2(float(x.shape[1]))": "writes",
        "x[0][1].y = 1.0": "writes",
        "row = x[0]\nrow[1] = wp.vec2()": "writes",
        "put(j=0, into=x[1])": "writes",
        "put(first(Pair(x)), 0)": "writes",
        "n, y = 1, x\ny[0, 0] = wp.vec2()": "writes",
        "wp.atomic_add(x, 0, 0, wp.vec2())": "writes",
        "wp.tile_store(x, t)": "writes",
        "v = wp.atomic_add(x, 0, 0, wp.vec2())": "updates",
        "x[0, 0] += wp.vec2()": "updates",
        "x[0, 0] = x[0, 1]": "updates",
        "bump(x[0, 0])": "updates",
        "native(x)": "updates",
        "for j in range(3):\n    if j > 0:\n        y[0, 0] = y[0, 1]\n    y = x": "updates",
    }.items(),
)
def test_an_array_that_is_written_is_an_output(body, use):
    found = spec(source("x: wp.array2d[wp.vec2]", body, HELPERS))
    assert types(found.inputs) == {"x": "vec2[,]?" if use == "writes" else "vec2[,]"}
    assert types(found.outputs) == ({} if use == "reads" else {"x": "vec2[,]"})


def test_ids_and_structs():
    before = """
    @wp.struct
    class Pose:
        at: wp.vec3
    @wp.struct
    class Body:
        shape: wp.uint64
        pose: Pose
        hits: wp.array[int]
        unused: float
    @wp.func
    def near(id: wp.uint64, p: wp.vec3):
        return wp.hash_grid_query(id, p, 1.0)
    """
    body = "near(g, b.pose.at)\nb.hits[0] += wp.mesh_get_index(b.shape, 0)\nwp.volume_lookup_f(v, 0, 0, 0)"
    found = spec(source("g: wp.uint64, v: wp.handle, b: Body, key: wp.uint64, other: wp.uint64", body, before))
    inputs = {"g": "hashgrid", "v": "volume", "b_shape": "mesh", "b": "bundle", "key": "uint64", "other": "uint64"}
    assert types(found.inputs) == inputs
    assert types(found.inputs["b"].attributes) == {"pose_at": "vec3", "hits": "int[]", "unused": "float?"}
    assert types(found.outputs["b"].attributes) == {"hits": "int[]"}


def test_the_node_adds_options_and_narrows_types():
    code = source("m: wp.uint64, c: wp.vec3, x: wp.array[Any], y: wp.array[T], dt: float = 0.5", "y[0] += 1.0")
    inputs = {"m": "mesh", "c": "color3", "x": "int[]", "dt": {"min": 0.25, "doc": "Step"}}
    found = spec(code, {"code": "T = wp.float64"}, inputs=inputs, outputs={"y": {"shape": [1]}, "x": {}})
    assert types(found.inputs) == {"m": "mesh", "c": "color3", "x": "int[]", "y": "double[]?", "dt": "float"}
    assert types(found.outputs) == {"x": "int[]", "y": "double[]"}
    assert (found.inputs["dt"].min, found.inputs["dt"].doc, found.inputs["dt"].default) == (0.25, "Step", 0.5)


@pytest.mark.parametrize(
    ("code", "keys", "message"),
    [
        (
            source("x: float", after="@wp.kernel\ndef j(): pass"),
            {},
            'several kernels (k, j); choose one, as in kernel = "k"',
        ),
        (source("x: float"), {"kernel": "kk"}, "no @wp.kernel called 'kk'; did you mean 'k'?"),
        (source("x: float"), {"inputs": {"xx": {"min": 0}}}, "input 'xx': the kernel has no such parameter; did you"),
        (source("x: float"), {"outputs": {"x": {}}}, "output 'x': the kernel has no such array"),
        (source("x: float"), {"inputs": {"x": "int"}}, "line 3: the kernel takes 'x' as float, not int"),
        (source("x: T", before="T = choose()"), {}, "the type of 'x' cannot be told without running the code"),
        (source("x: wp.array[Pair]", before=HELPERS), {}, "'x' is an array of structs"),
        (source("x: float", "x = = 1"), {}, "line 4: invalid syntax"),
        (source("x: float", "x = " + "1 + " * 2000 + "1"), {}, "nested too deeply|cannot read"),
        ("", {}, "the code has no kernel"),
        (source("x: wp.array[wp.uint64]", "m = x[0]\nwp.mesh_get(m)"), {}, "no link carries an array of ids"),
        ("def make():\n    @wp.kernel\n    def k(): pass\nj = make()", {"kernel": "j"}, "'j' is made only when"),
        ("def make():\n" + textwrap.indent(source("x: float"), "    "), {}, "'k' is made only when the code runs"),
        (source("x: float, dt: float = step()"), {}, "line 3: the default of 'dt' cannot be told without running"),
    ],
    ids=range(14),
)
def test_problems(code, keys, message):
    found = spec(code, values={"x": 1.0}, **keys)
    assert any(part in found.problem for part in message.split("|"))
    assert list(found.inputs) == ["x"]


@pytest.mark.parametrize(
    ("kept", "dropped"),
    [
        ("import math\nM = 2\nN = math.sqrt(M)", "import matplotlib\nx = 1\nprint(N)\nfor i in range(3):\n    plot(i)"),
        ("import numpy as np\nN = np.zeros(3)\nfor j in range(3):\n    N[j] = j\nN.sort()", "np.save('N', N)"),
        ("N = 1\ndef setup():\n    global N\n    N = 2\nsetup()", "def other():\n    N = 3\nother()"),
        ("def fill(a):\n    a[0] = 1\nN = [0]\nfill(N)", "def show(a):\n    print(a)\nshow(N)"),
        ("import numpy as np\nnp.random.seed(1)\nfirst = np.random.rand()\nN = np.random.rand()", "wp.init()"),
        ("N = 1\nwp.set_module_options({'fast_math': True})", "import warp as wp2\nwp2.config.mode = 'debug'"),
        ("N = 1", "if __name__ == '__main__':\n    M = 2"),
        ("table = load()\nN = table.shape[0] * table.gain", "table.save()\ntable.tofile('t')"),
        ("viewer = make()\nN = viewer.width", "viewer.run()"),
        ("from constants import *", ""),
        ("N = 1\n@wp.func\ndef mul(a: int): pass", "def add(a): pass"),
        ("@wp.func\ndef N(a: float): pass\n@wp.func_grad(N)\ndef adjoint(a: float): pass", "@wp.kernel\ndef j(): N()"),
        ("N = [[0]]\nrows = N\nfor row in rows:\n    row[0] = 1", "copy = list(N)\ncopy.clear()"),
        ("N = wp.constant(2 * 4)", "def label(axes, n):\n    axes.set_title(n)\nlabel(figure, N)"),
        ("N = 1", "y = [N for N in range(3)]"),
    ],
)
def test_only_what_the_kernel_depends_on_is_kept(kept, dropped):
    main = "def main():\n    wp.launch(k, 1)\nmain()\nN = 5\nwhile True:\n    N += 1\n    main()"
    text = source("x: float", "i = wp.tid()\nx = N", f"{kept}\n{dropped}", main)
    blanked = source("x: float", "i = wp.tid()\nx = N", kept + "\n" * (dropped.count("\n") + 1))
    assert needed_by(text, "k") == blanked


def test_defaults_are_worked_out():
    parameters = "a: float = 1 / RATE, v: wp.vec2 = wp.vec2(0.0, -wp.pi), *, d: wp.float64 = wp.float64(2.0**-70)"
    inputs = spec(source(parameters, before="RATE = 4.0")).inputs
    assert [port.default for port in inputs.values()] == [0.25, [0, -math.pi], 2.0**-70]


def test_a_default_that_must_be_run_needs_a_value():
    assert spec(source("dt: float = step()"), values={"dt": 0.5}).problem is None


@pytest.mark.parametrize("guard", ["if __name__ == '__main__' and FAST:", "if FAST:\n  if __name__ == '__main__':"])
def test_a_value_that_only_the_script_would_set_is_refused(guard):
    with pytest.raises(InputError, match="depends on whether the file runs as a script"):
        needed_by(source("x: float", "x = N", f"FAST, N = True, 1\n{guard}\n    N = 2"), "k")


def test_ports_follow_the_code_and_its_files(tmp_path):
    (tmp_path / "kinds.py").write_text("real = float\n")
    (tmp_path / "script.py").write_text(source("x: real", before="from kinds import real"))
    nodes = {"a": {"type": "kernel", "code_file": "script.py"}, "b": {"type": "kernel", "code": source("x: int")}}
    graph = graph_of(**nodes).moved_to(None, {})
    graph = edits.set_keys(graph.moved_to(tmp_path / "g.kgraph", {}), "a", code_file="script.py")
    library = {}
    wiring = Wiring(graph, library)
    assert types(wiring.specs["a"].inputs) == {"x": "float"}
    (tmp_path / "kinds.py").write_text("import warp\nreal = warp.float64\n")
    wiring = wiring.rewired(graph, library)
    assert types(wiring.specs["a"].inputs) == {"x": "double"}
    wiring = wiring.rewired(edits.set_keys(graph, "b", code=source("y: int")), library)
    assert types(wiring.specs["b"].inputs) == {"y": "int"}


def test_reading_runs_nothing_and_imports_no_warp(tmp_path):
    code = source("x: wp.array[T]", "x[0] = N", "import warp as wp\nT = float\nN = open('ran', 'w').write('')")
    script = (
        "import sys, kernelgraph as kg\n"
        f"assert kg.loads({graph_of(k={'type': 'kernel', 'code': code}).dumps()!r}).spec('k', {{}}).outputs\n"
        "assert 'warp' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())


def test_an_approval_covers_the_modules_beside_a_script(tmp_path):
    (tmp_path / "kinds.py").write_text("real = float\n")
    (script := tmp_path / "script.py").write_text(source("x: real", before="from kinds import real"))
    graph = graph_of(k={"type": "kernel", "code_file": script.as_posix()})
    assert list(CodeFiles(graph).hashes) == [str(tmp_path / "kinds.py"), str(script)]


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"dtypes": ["mesh"]}, "dtypes must be"), ({"dim": "q"}, "no input 'q'"), ({"code": "1"}, "ends with a function")],
)
def test_a_function_node_that_was_edited_by_hand(keys, message):
    node = {"type": "function", "inputs": {"x": "T"}, "outputs": {"y": "T"}, "code": "def f(x):\n    return x"}
    assert not graph_of(k=node).spec("k", {}).problem
    assert message in graph_of(k=node | keys).spec("k", {}).problem
