"""What becomes of users' code in an exported script."""

import ast
import contextlib
import os
from types import SimpleNamespace

import numpy as np
import pytest

import kernelgraph as kg
from generators import statements
from scripts import export, exported_and_compared, frames_of
from support import DOUBLE, ROOT, graph_of, kernel, output, per_frame, typed

SEEDS = range(*map(int, os.environ.get("KERNELGRAPH_TEST_SEEDS", "0:0").split(":")))  # none by default, for speed
X = {"x": [1.0, 2.0, 3.0]}


def saved(graph, folder):
    graph.save(folder / "g.kgraph")
    return kg.load(folder / "g.kgraph")


def test_the_text_is_kept_but_for_the_ports(tmp_path):
    code = '''# About the node
import math  # for pi

GAIN = 2.0e+0  # größer

@wp.func
def unused(): return 1

@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    """Spreads it."""
    i = wp.tid()
    u = inputs.u
    # é, and then a blank line

    rate = wp.clamp( inputs.rate,0.0,1.0 ); new = "é" if False else 0
    outputs.u[i] = (
        GAIN * u[i]  # the middle
        + rate * inputs.default * math.pi
    )
    # The end
'''.replace('; new = "é" if False else 0', "; größe = inputs.rate")
    inputs = {"u": "float[]", "rate": {"type": "float", "doc": "How\nfast."}, "default": "float", "spare": "int"}
    values = {"u": [1.0, 2.0], "rate": 0.5, "default": 3.0}
    node = kernel("", inputs=inputs, outputs={"u": "float[]"}, values=values) | {"code": code}
    text = exported_and_compared(graph_of(spread=node), tmp_path, changes={"spread.rate": 0.25})
    expected = '''# About the node

GAIN = 2.0e+0  # größer


@wp.kernel
def spread(
    u: wp.array[float],
    rate_in: float,  # How fast.
    default_in: float,
    u_out: wp.array[float],
):
    """Spreads it."""
    i = wp.tid()
    # é, and then a blank line

    rate = wp.clamp( rate_in,0.0,1.0 ); größe = rate_in
    u_out[i] = (
        GAIN * u[i]  # the middle
        + rate * default_in * math.pi
    )
    # The end
'''
    assert expected in text
    assert "unused" not in text


def test_each_node_keeps_its_own_meaning_for_a_name(tmp_path):
    (tmp_path / "util.py").write_text(
        "import warp\nfrom math import *\nSCALE = 10.0 * e\n\n@warp.func\ndef scaled(x: float):\n    return SCALE * x\n"
        "if __name__ == '__main__':\n    raise SystemExit(5)\n"
    )
    shared = """
import numpy as np
rng = np.random.default_rng(1)

@wp.func
def common(x: float):  # written once
    return x + 1.0

@wp.func
def shifted(x: float):
    return x + SHIFT
"""

    def node(expression, before="", **keys):
        return kernel(f"i = wp.tid()\nx = inputs.x[i]\n{expression}", before, values=X) | keys

    whole = "@wp.func\ndef get(inputs: Inputs, i: int):\n    return inputs.x[i] * float(inputs.n)"
    static = {"inputs": {"x": "float[]", "n": {"type": "int", "static": True}}}
    graph = graph_of(
        {"code": shared},
        a=node("outputs.y[i] = shifted(common(x)) + R", "SHIFT = 1.0\nR = rng.random()"),
        b=node("outputs.y[i] = shifted(common(x)) + R", "SHIFT = 2.0\nR = 2.0 * rng.random()"),
        length=node("scaled = 3.0\noutputs.y[i] = util.scaled(x) + scaled + SCALE", "import util\nSCALE = 0.5"),
        c=node("outputs.y[i] = f(x) + SCALE", "from util import scaled as f, SCALE\nSCALE = SCALE / 4"),
        d=node("outputs.y[i] = length(vec2(x, 1.0)) * x"),
        e=node("x *= x\noutputs.y[i] = x * 2.0", "@wp.func\ndef mul(a: float, b: float):\n    return a - b + 7.0"),
        f=node("outputs.y[i] = get(inputs, i)", whole, **static, values=X | {"n": 2}),
        g=node("outputs.y[i] = get(inputs, i)", whole, **static, values=X | {"n": 3}),
        simulate=node("outputs.y[i] = V[0] * x", "V = wp.vec2()\nV[0] = 4.0\nwp.set_module_options({'max_unroll': 2})"),
        main=node("outputs.y[i] = V[0] * x", "V = wp.vec2()\nV[0] = 5.0"),
        twin=node("outputs.y[i] = V[0] * x", "V = wp.vec2()\nV[0] = 5.0"),
    )
    text = exported_and_compared(saved(graph, tmp_path), tmp_path)
    assert [text.count(part) for part in ("# written once", "def shifted", "def scaled", "= 5.0")] == [1, 2, 1, 1]
    assert "import util" not in text and "_kg_" not in text


def test_where_warp_is_not_python_the_corrected_form_is_written(tmp_path):
    body = """
    i = wp.tid()
    a, b = inputs.x[i], float(1.0e0)
    for _ in range(inputs.x.shape[-1]):  # three times
        a, b = b, a  # a swap
    outputs.y[0] = wp.float64(a) + wp.float64(1.0 / 3.0)
    outputs.y[1] = wp.float64(wp.normalize(wp.vec2(3e-30,  4e-30))[1])
    U, s, V = wp.svd3(wp.diag(wp.vec3(3e-9, 2e-9, 1e-9)))
    outputs.y[2] = wp.float64(s[1] * 1e9)
    """
    node = kernel(body, dim=[1], outputs={"y": {"type": "double[]", "shape": [3]}}, values={"x": [5.0, 0.0, 0.0]})
    text = exported_and_compared(graph_of(k=node), tmp_path)
    np.testing.assert_allclose(frames_of(tmp_path / "sim.py", 1)[0]["/k.y"], [1 + 1 / 3, 0.8, 2], 1e-6)
    for kept in ("# three times", "# a swap", "wp.normalize(in_range(wp.vec2(3e-30,  4e-30)))", "s[1] * 1e9"):
        assert kept in text
    assert "def eig3" not in text and "_kg_" not in text


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_functions_do_what_python_does(seed, tmp_path):
    names = [f"f{k}" for k in range(4)]
    source = statements.HELPERS + "".join(statements.function(f"{seed} {name}", name) for name in names)
    source = "\n".join(f"{line}  # line {k}" for k, line in enumerate(source.splitlines()))
    exec(source, python := {"wp": SimpleNamespace(func=lambda function: function, array=lambda dtype: list)})
    cases, expected = [], []
    for k, row in enumerate(np.random.default_rng(seed).integers(0, 256, (200, 4)).tolist()):
        with contextlib.suppress(UnboundLocalError):
            result = python[names[k % 4]](changed := list(row), k // 4 % 4)
            cases.append([*row, k % 4, k // 4 % 4])
            expected.append([*changed, result, k // 4 % 4])
    calls = "".join(f"if which == {k}:\n    row[4] = {name}(row, row[5])\n" for k, name in enumerate(names))
    ports = {"inputs": {"a": "int[,]"}, "outputs": {"a": "int[,]"}, "values": {"a": cases}}
    node = kernel(f"row = outputs.a[wp.tid()]\nwhich = row[4]\n{calls}", source, dim=[len(cases)], **ports)
    text = export(graph_of(k=node), tmp_path / "sim.py")
    assert frames_of(tmp_path / "sim.py", 1)[0]["/k.a"].tolist() == expected
    assert all(f"# line {k}\n" in text for k in range(len(source.splitlines())))


def test_plain_kernels_are_exported_as_they_stand(tmp_path):
    source = (ROOT / "tests/fixtures/plain_kernels.py").read_text().replace("DAMPING =", "# Each step\nDAMPING =")
    (tmp_path / "mine.py").write_text(source := source.replace("compute", "damped"))

    def node(name, **values):
        return {"type": "kernel", "code_file": "mine.py", "kernel": name, "values": values}

    graph = graph_of(
        a=node("integrate", x=[[1, 2, 3]], v=[[0, 1, 0]], gravity=[0, -1, 0], dt=0.1) | {"iterations": 3},
        b=node("energies", system={"x": [1.0, 2.0], "spring_stiffness": 3.0, "rest": 0.25}),
        c=node("axpy", a=0.1),
        d=node("collide", f=[list(range(9))], weights=[2] * 9, m=[[1, 2], [3, 4], [5, 6]]),
    )
    text = exported_and_compared(saved(graph, tmp_path), tmp_path, {"c.x": np.arange(3.0)}, {"a.dt": 0.2})
    for name in ("integrate", "energies", "axpy", "collide"):
        assert next(part for part in source.split("\n\n\n") if f"def {name}(" in part) in text
    assert "# Each step\nDAMPING" in text and "row_sums" not in text
    assert "wp.copy(" not in text.partition("for _ in range(3)")[2].partition("wp.launch")[0]


def test_two_kernels_of_a_script_that_sets_a_constant_again(tmp_path):
    def scaler(name):
        return f"@wp.kernel\ndef {name}(x: wp.array[float]):\n    x[0] = x[0] * wp.static(K) + K + {name.upper()}\n"

    code = f"K = 2.0\nA = K * 5.0\n{scaler('a')}K = 3.0\nB = K * 7.0\n{scaler('b')}K += 1.0"
    graph = graph_of(
        a={"type": "kernel", "code": code, "kernel": "a", "values": {"x": [1.0]}},
        b={"type": "kernel", "code": code, "kernel": "b", "links": {"x": "a.x"}},
        result=output("b.x"),
    )
    assert kg.Runner(graph).run()["result"] == (2 + 4 + 10) * 3 + 4 + 21
    exported_and_compared(graph, tmp_path)


def test_a_users_text_stays_text(tmp_path):
    words = '"""\nprint(6 * 7)\r\\\x00\x0c\u2028# coding: utf-7\n\'\'\'"""" %(prog)s {x} \\N{'
    graph = graph_of(
        {"title": words, "description": words + "\\"},
        note={"type": "note", "text": words},
        gain=typed("float", 2.0) | {"doc": words},
        label=typed("string", words),
        größe=kernel(DOUBLE, inputs={"x": {"type": "float[]", "doc": words}}, values=X),
        result=output("größe.y"),
    )
    tree = ast.parse(exported_and_compared(graph, tmp_path))
    assert "print(6 * 7)" in ast.get_docstring(tree)
    assert not any(isinstance(node, ast.Name) and node.id == "print" for node in ast.walk(tree))


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (per_frame("float[]", "np.ones(2) * frame"), "it runs on the host"),
        (kernel("outputs.y[0] = G", "import scipy.constants\nG = scipy.constants.g", values=X), "imports 'scipy"),
        (kernel("outputs.y[0] = G", "import util\nG = getattr(util, 'G')", values=X), "module 'util' as a value"),
        ({"type": "file.write_array", "values": {"array": [1.0], "path": "a.npy"}}, "writes files"),
    ],
)
def test_a_node_that_cannot_be_written_out_is_named(node, reason, tmp_path):
    (tmp_path / "util.py").write_text("G = 1.0\n")
    with pytest.raises(kg.Error, match=f"g.kgraph: node 'odd': cannot be exported: .*{reason}") as caught:
        export(saved(graph_of(clock={"type": "time"}, odd=node), tmp_path), tmp_path / "sim.py")
    assert caught.value.exit_status == 2
    assert not list(tmp_path.glob("sim*"))
