"""The hooks on Warp's code generator, its types, and its errors."""

import ast
import itertools
import linecache
import sys
import types as python_types
from collections import defaultdict

import pytest
import warp as wp

import kernelgraph as kg
from kernelgraph.runtime.devices import start_warp
from kernelgraph.warp_private import codegen, errors, modules, types
from support import graph_of, kernel, output

SOURCE = """
import math
from typing import Any
import warp as wp

def sqrt(x):
    return math.sqrt(x)

@wp.struct
class Pair:
    a: float

@wp.func
def add(p: Pair, q: Pair):
    return p

@wp.func
def unused(x: float):
    return x

@wp.kernel
def other(a: Any):
    x = a.z

if True:
    @wp.func
    def indented(x: float):
        return x + 0.25

@wp.kernel(enable_backward=False)
def compute(xs: wp.array2d[wp.vec3], pair: Pair, mesh: wp.uint64, volume: wp.uint64, n: int):
    v = xs[0, 1]
    both = pair + pair
    s = sqrt(indented(v[0]))
    dims = xs.shape
    two = (n, 7)
    t = wp.tile_zeros(shape=(2, 4), dtype=wp.float64)
    q, m, pose = wp.quat_identity(), wp.mat22h(), wp.transform_identity()
    for i in range(2):
        s += 1.0
    for j in range(n):
        s += 2.0
    wp.volume_store_f(volume, 0, 0, 0, s)
    own = wp.mesh_get(mesh)
    own.points[0] = v
"""
_names = itertools.count()


class Notes(defaultdict):
    """An observer that keeps what it is told, by the method and the text of the code."""

    def __init__(self, texts):
        super().__init__(list)
        self.texts = texts

    def __getattr__(self, method):
        return lambda span, *told, **named: self[method, self.texts[span]].append((*told, *named.values()))


def observe(source):
    start_warp()
    module = python_types.ModuleType(name := f"observed_{next(_names)}")
    file, lines = f"<{name}>", source.split("\n")
    nodes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.expr | ast.stmt)]
    texts = {(n.lineno, n.col_offset, n.end_lineno, n.end_col_offset): ast.get_source_segment(source, n) for n in nodes}
    notes = Notes({span: text.split("\n")[0] for span, text in texts.items()})
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, name, module)
        patch.setitem(linecache.cache, file, (len(source), None, [f"{line}\n" for line in lines], file))
        exec(compile(source, file, "exec"), vars(module))
        try:
            codegen.observe(module.compute, 1, {file: (lines, {span: span for span in texts})}, notes)
        finally:
            modules.forget(module.compute.module)
    return dict(notes)


def refusal(body):
    """The error for a kernel whose body starts on line 7, and the kernel's statements."""
    source = "import warp as wp\n@wp.func\ndef bad(x: float):\n    return x * 2\n"
    source += "@wp.kernel\ndef compute(x: float):\n" + "".join(f"    {line}\n" for line in body.split("\n"))
    with pytest.raises(Exception, match="Error while parsing function") as caught:
        observe(source)
    return caught.value, ast.parse(source).body[-1].body


@pytest.fixture(scope="module")
def seen():
    return observe(SOURCE)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("n", ("scalar", "int32", (), None)),
        ("xs", ("array", "", (None, None), wp.vec3)),
        ("xs[0, 1]", ("vector", "", (3,), wp.float32)),
        ("pair", ("struct", "Pair", (), None)),
        ("xs.shape", ("shape", "", (), None)),
        ("(n, 7)", ("tuple", "", (2,), None)),
        ("wp.tile_zeros(shape=(2, 4), dtype=wp.float64)", ("tile", "", (2, 4), wp.float64)),
        ("wp.quat_identity()", ("quaternion", "", (4,), wp.float32)),
        ("wp.mat22h()", ("matrix", "", (2, 2), wp.float16)),
        ("wp.transform_identity()", ("transformation", "", (7,), wp.float32)),
        ("wp.mesh_get(mesh)", ("other", "", (), None)),
    ],
)
def test_eval_gives_each_expression_a_type(seen, code, expected):
    assert {types.parts(kind) for kind, _ in seen["value", code]} == {expected}


def test_a_variable_tells_its_constant_even_in_an_indented_function(seen):
    assert {constant for _, constant in seen["value", "0.25"]} == {0.25}
    assert {constant for _, constant in seen["value", "x + 0.25"]} == {None}


def test_resolve_call_names_built_ins_helpers_operators_and_substitutes(seen):
    assert set(seen["call", "wp.mesh_get(mesh)"]) == {("mesh_get", True, False)}
    assert set(seen["call", "indented(v[0])"]) == {("indented", False, False)}
    assert set(seen["call", "sqrt(indented(v[0]))"]) == {("sqrt", True, True)}
    assert [name for name, *_ in seen["call", "pair + pair"]] == ["add"]


def test_only_the_functions_that_a_kernel_reaches_are_visited(seen):
    assert {code.split("(")[0] for method, code in seen if method == "function"} == {
        "def compute",
        "def add",
        "def indented",
    }


def test_a_node_runs_whatever_other_kernels_its_code_has():
    node = kernel("outputs.y[wp.tid()] = 2.0 * inputs.x[wp.tid()]", values={"x": [1, 2]})
    node["code"] = "from typing import Any\n@wp.kernel\ndef other(a: Any):\n    x = a.z\n" + node["code"]
    assert kg.Runner(graph_of(k=node, y=output("k.y")), device="cpu").run()["y"].tolist() == [2, 4]


def test_get_unroll_range_tells_which_loops_are_unrolled(seen):
    assert seen["loop", "for i in range(2):"] == [(True,)] and seen["loop", "for j in range(n):"] == [(False,)]
    assert len(seen["value", "1.0"]) == 2


def test_emit_call_and_emit_attribute_show_writes_to_volumes_and_meshes(seen):
    writes = {code for method, code in seen if method == "structure_write"}
    assert writes == {"wp.volume_store_f(volume, 0, 0, 0, s)", "own.points[0] = v"}


def test_contains_loop_control_finds_a_break_and_the_hooks_are_then_removed():
    before = dict(vars(wp._src.codegen.Adjoint))
    error, _ = refusal("for i in range(wp.static(2)):\n    if x > float(wp.static(i)):\n        break")
    assert "break cannot leave" in str(error) and dict(vars(wp._src.codegen.Adjoint)) == before


def test_an_error_lists_the_line_in_each_function_and_then_its_cause():
    places, cause = errors.parse(refusal("y = bad(x)")[0])
    assert [line for _, line in places] == [7, 4] and cause.startswith("Input types must be the same")
    assert errors.parse(ValueError("plain")) == ([], "plain")


def test_a_traceback_has_a_frame_for_each_expression_on_the_way():
    error, (statement,) = refusal("y = (x + 1.0) / (x * 2)")
    assert ast.unparse(errors.culprit(error, statement)) == "x * 2"


def test_types_are_named_by_a_private_module():
    assert errors.without_private_modules(repr(wp.float32)) == "<class 'float32'>"
