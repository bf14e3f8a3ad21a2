"""What the code editor works out from text alone."""

import subprocess
import sys

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.editor.code import missing, reference, text
from kernelgraph.model.editing import attributes, edits
from kernelgraph.model.editing.starters import STARTERS
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.types import ANY, BUNDLE, FLOAT, PATH, parse_type
from support import code, graph_of, kernel, random, run

HELPER = "@wp.func\ndef bend(q: wp.quat, table: wp.array2d(dtype=wp.vec2)) -> wp.vec4:\n    return wp.vec4()"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("outputs.y[i] = inputs.gain * inputs.x[i]", "gain: float"),
        ("outputs.color[i] = wp.vec3(inputs.x[i])", "color: color3[]"),
        ("outputs.color[i] = inputs.x[i]", "color: float[]"),
        ("outputs.o[i, j] = inputs.photo[i, j] * inputs.gain", "photo: color3[,]; gain: float; o: color3[,]"),
        ("c = inputs.a[i, j]\noutputs.o[i, j] = wp.dot(c, c) + c.w", "a: color4[,]; o: float[,]"),
        (
            "for k in range(inputs.many):\n    outputs.o[k] = inputs.x[inputs.at[k]] > 0",
            "many: int; at: int[]; o: bool[]",
        ),
        ("if inputs.on and i < inputs.limit:\n    outputs.o[i] = i", "on: bool; limit: int; o: int[]"),
        ("outputs.o[i] = inputs.p[i] + inputs.shift * 2.0", "shift: float; o: vec3[]"),
        ("outputs.o[i] = (inputs.p[i] - inputs.shift) * inputs.size", "shift: vec3; size: float; o: vec3[]"),
        ("outputs.o[i] = wp.length(inputs.v[i])", "v: vec3[]; o: float[]"),
        ("outputs.o[i] = wp.lerp(inputs.p[i], inputs.to, inputs.t)", "to: vec3; t: float; o: vec3[]"),
        ("outputs.o[i] = wp.quat_rotate(inputs.q, inputs.p[i])", "q: quat; o: vec3[]"),
        ("outputs.o[i] = wp.noise(wp.rand_init(inputs.s), inputs.p[i])", "s: int; o: float[]"),
        ("hit = wp.mesh_query_point(inputs.m, inputs.at, 1.0)", "m: mesh; at: vec3"),
        ("a = inputs.field\noutputs.y[i] = a[i][j] + float(a.shape[1])", "field: float[,]"),
        ("wp.atomic_add(outputs.bins, i, j, 1)", "bins: int[,]"),
        ("outputs.o[i] = bend(inputs.q, inputs.t)", "q: quat; t: vec2[,]; o: vec4[]"),
        (
            "outputs.geo.colors[i] = inputs.geo.points[i]",
            "geo: bundle; geo.points: vec3[]; geo: bundle; geo.colors: color3[]",
        ),
        ("outputs.o[i, j] = inputs.photo[i, j] * 2 + 0.1", "photo: color3[,]; o: color3[,]"),
        ("outputs.o[i] = inputs.p[i] * inputs.tint * inputs.gain", "tint: color3; gain: float; o: color3[]"),
        ("outputs.o[i] = inputs.at.xy * inputs.c[i].a", "at: vec3; c: color4[]; o: vec2[]"),
        ("outputs.y[i] = inputs.x[inputs.k * 2] + inputs.geo.rgb[i].r", "k: int; geo: bundle; geo.rgb: color3[]"),
        ("outputs.y[i] = clamp(inputs.a[i], 0, 1) + inputs.x[wp.max(inputs.k, 1)]", "a: float[]; k: int"),
        ("outputs.o[i, j] = wp.pow(inputs.photo[i, j], 2.2)", "photo: color3[,]; o: color3[,]"),
        ("a = a + b\nb = a\noutputs.o[i] = a  # inputs.not_this", "o: float[]"),
        ("outputs.o[i] = inputs.", ""),
    ],
)
def test_types_follow_from_use(body, expected):
    node = kernel(f"i, j = wp.tid()\n{body}", inputs={"x": "float[]", "p": "vec3[]"})
    assert "; ".join(f"{item.name}: {item.type}" for item in missing.find(node, node["code"], HELPER)) == expected


def test_what_is_created_for_a_new_node_runs():
    text = code("i = wp.tid()\nwp.atomic_add(outputs.total, 1, inputs.gain * float(i))\noutputs.ids[i] = i")
    graph = graph_of(k=attributes.STARTER | {"code": text})
    outputs = run(missing.create(graph, "k", missing.find(graph.nodes["k"], text), text).nodes["k"])
    assert list(outputs) == ["total", "ids"] and outputs["ids"].tolist() == list(range(1024))
    assert outputs["total"].tolist() == [0, sum(range(1024))]


def test_a_bundle_that_passes_through_is_offered_only_what_it_turns_out_to_lack():
    node = STARTERS["Per point"].node
    node = node | {"code": node["code"] + "    outputs.geo.heat[i] = p.y\n"}
    values = {"geo": {"points": random(3, 3)}}
    assert not missing.find(node, node["code"])
    wanted = missing.find(node, node["code"], bundles={"geo": ["points"]})
    fixed = missing.create(graph_of(k=node), "k", wanted, node["code"]).nodes["k"]
    assert run(fixed, values)["geo"]["heat"].tolist() == values["geo"]["points"][:, 1].tolist()


def test_attributes_match_a_wire_and_are_renamed_whatever_the_code_calls_them():
    own = (
        "@wp.func\ndef f(all: Inputs):\n    return all.x[0]\n@wp.kernel\ndef compute(a, b):\n    b.x[0] = a.x[0] + a.xx"
    )
    graph = graph_of(k=kernel("", code=own, dim="x"))
    assert attributes.rename_attribute(graph, "k", "inputs", "x", "z").nodes["k"]["code"] == own.replace(
        "all.x", "all.z"
    ).replace("a.x[", "a.z[")
    for side, kind, declared in [
        ("inputs", parse_type("vec3[,]"), "vec3[,]"),
        ("inputs", ANY, "any[]"),
        ("outputs", FLOAT, "float[]"),
        ("outputs", parse_type("mesh"), str(BUNDLE)),
    ]:
        added, name = attributes.add_matching(graph, "k", side, "x", PortSpec(kind))
        assert (name, added.nodes["k"][side][name]) == ("x2" if side == "inputs" else "x", declared)
    with pytest.raises(kg.Error, match="Python node"):
        attributes.add_matching(graph, "k", "inputs", "file", PortSpec(PATH))


def test_starters_do_what_they_say():
    points, image, field = random(50, 3), random(4, 5, 3), random(4, 5)
    lift = 0.2 * np.sin(6 * points[:, :1]) * [0, 1, 0]
    moved = run(STARTERS["Per point"].node, {"geo": {"points": points}})["geo"]["points"]
    assert np.allclose(moved, points + lift, atol=1e-6)
    grey = image @ [[0.2126], [0.7152], [0.0722]]
    assert np.allclose(run(STARTERS["Image filter"].node, {"image": image})["image"], 0.2 * image + 0.8 * grey)
    edged = np.pad(field, 1, "edge")
    mean = (edged[:-2, 1:-1] + edged[2:, 1:-1] + edged[1:-1, :-2] + edged[1:-1, 2:]) / 4
    assert np.allclose(run(STARTERS["Stencil"].node, {"field": field})["field"], (field + mean) / 2)
    state = {"points": [[0, 5, 0], [0, -0.5, 0]]}
    for _ in range(2):  # the second hits the floor at a speed of 1, and then of 0.3
        state = run(STARTERS["Particles"].node, {"geo": state, "gravity": [0, -1, 0], "dt": 1.0})["geo"]
    assert np.allclose(state["points"][:, 1], [2, -1]) and np.allclose(state["velocities"][:, 1], [-2, 0.21])
    assert np.allclose(run(STARTERS["Reduction"].node, {"x": field[0]})["total"], field[0].sum())
    values = {"points": points.tolist(), "radius": 0.3}
    graph = graph_of(grid={"type": "spatial.hash_grid"}, k=STARTERS["Neighbours"].node | {"values": values})
    runner = kg.Runner(edits.set_link(graph, ("k", "grid"), ("grid", "grid")))
    runner.set("grid.points", points)
    near = np.linalg.norm(points[:, None] - points, axis=2) < 0.3
    assert runner.run()["k.count"].tolist() == (near.sum(1) - 1).tolist()


def test_warp_is_read_and_never_imported():
    script = (
        "import sys; from kernelgraph.editor.code import reference as r\n"
        "[r.signatures(f'wp.{name}') for name in r.warp_names()]\n"
        "assert 'warp' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert {"tid", "vec3", "pi", "func", "norm_l2", "float64"} <= set(reference.warp_names())
    assert [s.types[1] for s in reference.signatures("wp.noise")] == ["float", "vec2f", "vec3f", "vec4f"]
    for name in ("transform_compose", "transform_from_matrix", "vec3", "constant"):
        assert reference.signatures(f"wp.{name}")[0].doc
    assert reference.signatures("f", "def f(a: int = 1,\n      b=(2, 3)):\n    return (")[0].parameters == (
        "a: int = 1",
        "b = (2, 3)",
    )


def test_brackets_in_strings_and_comments_do_not_count():
    bare = text.bare('f("😀)", x[1, 2],  # ), (\n  g(1), (3, ')
    assert text.call_around(bare, len(bare)) == ("f", 3)
    assert text.brackets_at(bare, 11) == (10, 15) and text.brackets_at(bare, 1) == (1, None)
