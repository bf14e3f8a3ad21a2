"""Edits that rewrite a plain kernel's signature, and a node's keys following a signature that is typed."""

import ast
import importlib.util
import re
from pathlib import Path

import pytest

import kernelgraph as kg
from kernelgraph.model.editing import edits, following, joining, parameters
from kernelgraph.model.editing.attributes import STARTER
from kernelgraph.model.editing.signature_text import SignatureText
from kernelgraph.model.layout.faces import SPARE
from kernelgraph.model.signature.top_level import kernels_in
from kernelgraph.model.types import parse_type
from kernelgraph.model.wiring import Wiring
from support import graph_of

FLOAT = parse_type("float")
TALL = """\
@wp.kernel
def step(  # größe (a, b)
    # what moves
    x: wp.array(dtype=wp.vec3, ndim=1),  # metres
    v: "wp.array(dtype=wp.vec3)",

    dt: float  # seconds, not x
):
    é = wp.tid(); x[é] += v[é] * dt  # x stays in a comment
    v[é].x = 0.0
"""
X, DT, Y = "x: wp.array[float]", "dt: float", "y: wp.array[float]"


def source(*signature, name="step", body="y[wp.tid()] = 1.0"):
    return f"@wp.kernel\ndef {name}({', '.join(signature)}):\n    {body}\n"


def wired(code=None, **keys):
    node = {"type": "kernel", "code": code or source(X, DT, Y), "links": {"x": "a.value"}, "values": {"dt": 0.25}}
    a = {"type": "input", "data": "float[]", "values": {"value": [1.0, 2.0]}}
    return graph_of(a=a, k=node | keys, out={"type": "output", "links": {"value": "k.y"}})


def typed(graph, *versions):
    after = edits.set_keys(graph, "k", code=versions[-1])
    return following.follow(graph, after, "k", [graph.nodes["k"].code, *versions])


def held(graph):
    return graph.nodes["k"].links, graph.nodes["k"].input_values, graph.nodes["out"].links.get("value")


def test_each_rewrite_changes_only_its_own_text():
    text = SignatureText(TALL, "step")
    x, v, dt = (line + "\n" for line in TALL.split("\n") if re.match(r"    \w+: ", line))
    assert text.renamed("x", "pos") == TALL.replace("    x: ", "    pos: ").replace("; x[", "; pos[")
    assert text.retyped("v", parse_type("color3[,]")) == TALL.replace(v, "    v: wp.array2d(dtype=wp.vec3),\n")
    assert text.removed("x") == TALL.replace(x, "") and text.removed("dt") == TALL.replace(dt, "")
    assert text.added("n", parse_type("int")) == TALL.replace(dt, "    dt: float,  # seconds, not x\n    n: int\n")
    swapped = TALL.replace(v, "    dt: float,  # seconds, not x\n").replace(dt, v.replace('",', '"'))
    assert text.swapped("v", "dt") == swapped
    for clash in ("v", "é", "wp", "float", "2x", "for"):
        with pytest.raises(kg.Error):
            text.renamed("x", clash)


def test_rewrites_on_one_line():
    text = SignatureText(source(X, Y, "dt: float = (0.5)"), "step")
    assert text.added("m", parse_type("mesh")) == source(X, Y, "m: wp.uint64", "dt: float = (0.5)")
    assert text.removed("x") == source(Y, "dt: float = (0.5)") and text.removed("dt") == source(X, Y)
    assert text.retyped("dt", parse_type("double")) == source(X, Y, "dt: wp.float64 = (0.5)")
    generic = source("x: wp.array[Any]", Y, "dt: float = (0.5)")
    assert text.retyped("x", parse_type("any[]")) == f"from typing import Any\n\n\n{generic}"
    assert SignatureText(source(), "step").added("dt", FLOAT) == source(DT)
    with pytest.raises(kg.Error, match="defaults must come last"):
        text.swapped("y", "dt")


def test_the_signatures_of_warps_examples_can_be_rewritten():
    folder = Path(importlib.util.find_spec("warp").origin).parent / "examples"
    count = 0
    for file in sorted(folder.glob("core/*.py")):
        whole = file.read_text(encoding="utf-8")
        for name, tree in kernels_in(whole).items():
            code = "\n".join(whole.split("\n")[tree.decorator_list[0].lineno - 1 : tree.end_lineno]) + "\n"
            text, count = SignatureText(code, name), count + 1
            first, *rest = names = [each.arg for each in tree.args.args]
            assert text.names == names
            assert SignatureText(text.renamed(first, "fresh"), name).renamed("fresh", first) == code
            assert SignatureText(text.added("fresh", FLOAT), name).removed("fresh") == code
            assert [each.arg for each in ast.parse(text.removed(first)).body[0].args.args] == rest
            for other in rest[-1:]:
                assert SignatureText(text.swapped(first, other), name).swapped(first, other) == code
    assert count > 30


@pytest.mark.parametrize(
    ("signatures", "names"),
    [
        ([("u: wp.array[float]", "h: float", Y)], "u h"),
        ([(X, "d: float", Y), (X, ": float", Y), (X, "h: float", Y)], "x h"),
        ([(X, "g: wp.vec3", "h: float", Y)], "x h"),  # renamed, with a new one beside it
        ([(X, "gravitydt: float", Y), (X, "gravity: float", DT, Y)], "x dt"),  # typed in front of it
        ([(X, Y), (DT, X, Y)], "x dt"),  # cut, and pasted
        ([(X, "dt: int", Y), (X, "dt: wp.ve", Y), (X, "dt", Y), (X, DT, Y)], "x dt"),
        ([(X, "x: float", Y), (X, "x2: float", Y)], "x x2"),
        ([(X, "t: float", Y), ("dt: wp.array[float]", "t: float", Y), ("dt: wp.array[float]", "x: float", Y)], "dt x"),
    ],
)
def test_links_and_values_follow_what_is_typed(signatures, names):
    graph = typed(wired(), *(source(*signature) for signature in signatures))
    x, dt = names.split()
    assert held(graph) == ({x: "a.value"}, {dt: 0.25}, "k.y") and not Wiring(graph, {}).problems


def test_every_key_follows_a_rename_and_goes_with_a_removal():
    keys = {"dim": "x", "iterations": 2, "carry": {"x": "y"}, "fit": ["dt"]}
    graph = wired(inputs={"dt": {"min": 0}}, outputs={"y": {"shape": "x"}}, **keys)
    code = source("u: wp.array[float]", "h: float", "w: wp.array[float]", body="w[wp.tid()] = 1.0")
    renamed = typed(graph, code)
    assert renamed.nodes["k"] == {
        **{"type": "kernel", "code": code, "links": {"u": "a.value"}, "values": {"h": 0.25}, "iterations": 2},
        **{
            "dim": "u",
            "carry": {"u": "w"},
            "fit": ["h"],
            "inputs": {"h": {"min": 0}},
            "outputs": {"w": {"shape": "u"}},
        },
    }
    assert held(renamed)[2] == "k.w"
    assert typed(graph, source("n: int")).nodes["k"].keys() == {"type", "code", "iterations"}


def test_a_new_type_converts_the_value_and_drops_a_declared_type_that_no_longer_fits():
    graph = wired(source(X, "dt: wp.vec3", Y), inputs={"dt": {"type": "color3", "max": 1}}, values={"dt": [0.5] * 3})
    node = typed(graph, source(X, DT, Y)).nodes["k"]
    assert (node.inputs, node.input_values) == ({"dt": {"max": 1}}, {"dt": 0.5})


def test_the_node_stays_with_its_kernel():
    other = source(Y, name="other")
    assert typed(wired(), other + source(X, DT, Y)).nodes["k"]["kernel"] == "step"
    graph = typed(wired(other + source(X, DT, Y), kernel="step"), other + source(X, DT, Y, name="move"))
    assert graph.nodes["k"]["kernel"] == "move" and held(graph) == held(wired())


def test_a_kernel_takes_over_from_one_that_is_deleted_or_chosen_against():
    both = STARTER["code"] + source(X, DT, Y)
    assert typed(graph_of(k=STARTER), both).nodes["k"] == STARTER | {"code": both}
    assert typed(graph_of(k=STARTER), both, source(X, DT, Y)).nodes["k"].keys() == {"type", "code"}
    graph = parameters.choose_kernel(wired(both, kernel="step", inputs={"dt": {"min": 0}}), "k", "compute")
    assert held(graph) == held(wired()) and not Wiring(graph, {}).problems


def test_pasting_over_a_new_node_runs_and_the_way_back_keeps_the_links():
    code = source("y: wp.array2d[float]", body="i, j = wp.tid()\n    y[i, j] = float(j)")
    node = typed(graph_of(k=STARTER), code).nodes["k"]
    assert node == {"type": "kernel", "code": code, "outputs": {"y": {"shape": [256, 256]}}}
    reading = source("y: wp.array2d[float]", "x: wp.array2d[float]", body="i, j = wp.tid()\n    y[i, j] = x[i, j]")
    assert typed(graph_of(k=node), reading).nodes["k"] == {"type": "kernel", "code": reading}

    table = source("y: wp.array2d[float]", X, body="i, j = wp.tid()\n    y[i, j] = x[0]")
    assert typed(graph_of(k=node), table).nodes["k"] == node | {"code": table, "dim": "y"}

    graph = typed(wired(), source("inputs: Inputs", "outputs: Outputs", name="compute"))
    assert held(graph) == held(wired()) and not Wiring(graph, {}).problems


def test_the_inspectors_edits_keep_the_launch_shape_and_narrow_types():
    graph = wired(source(X, "w: wp.array[float]", DT, Y))
    assert parameters.move_attribute(graph, "k", "inputs", "x", 1).nodes["k"]["dim"] == "x"
    for kind, annotation, declared in [
        ("color3[]", "wp.array[wp.vec3]", {"w": "color3[]"}),
        ("mesh", "wp.uint64", {"w": "mesh"}),
        ("vec9[,]", "wp.array2d[wp.types.vector(9, wp.float32)]", {}),
    ]:
        graph = parameters.change_attribute(graph, "k", "inputs", "w", type=kind)
        assert (graph.nodes["k"].code, graph.nodes["k"].inputs) == (source(X, f"w: {annotation}", DT, Y), declared)
        assert str(graph.spec("k", {}).inputs["w"].type) == kind


def test_spare_sockets_add_parameters():
    graph = joining.link(Wiring(wired(), {}), ("a", "value"), ("k", SPARE))
    graph = joining.link(Wiring(graph, {}), ("k", SPARE), ("out", "value"))
    assert graph.nodes["k"].code == source(X, DT, Y, "a: wp.array[float]", "out: wp.array[float]")
    assert held(graph)[::2] == ({"x": "a.value", "a": "a.value"}, "k.out") and not Wiring(graph, {}).problems


def test_a_code_file_takes_options_and_is_never_rewritten(tmp_path):
    (file := tmp_path / "sim.py").write_text(code := source(X, "dt: wp.vec3", Y))
    graph = edits.set_keys(wired(), "k", code=None, code_file=str(file), values=None)
    narrowed = parameters.change_attribute(graph, "k", "inputs", "dt", type="color3", max=1)
    assert narrowed.nodes["k"].inputs == {"dt": {"type": "color3", "max": 1}}
    for edit in (
        lambda: parameters.change_attribute(graph, "k", "inputs", "dt", type="float"),
        lambda: parameters.rename_attribute(graph, "k", "inputs", "dt", "h"),
        lambda: parameters.remove_attribute(graph, "k", "inputs", "dt"),
        lambda: parameters.add_attribute(graph, "k", "inputs", "h", "float"),
        lambda: parameters.move_attribute(graph, "k", "inputs", "dt", 1),
    ):
        with pytest.raises(kg.Error):
            edit()
    assert file.read_text() == code
