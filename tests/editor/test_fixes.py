"""Alt+Enter: rewrites, corrections, and the attributes and launch shape that it makes."""

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.editor.code import indexing, missing, spelling
from kernelgraph.model.editing import attributes
from support import code, graph_of, kernel, random, typed


def retype(user, lines):
    """Replaces the kernel's body after its first line."""
    user.keys("Ctrl+2", "Ctrl+Home", "Down", "Down", "End", "Ctrl+Shift+End", "Del")
    user.type(f"\n{lines}")
    user.keys("Esc")


def test_an_artists_filter_is_typed_mended_and_right(open_window):
    photo = random(4, 5, 3)
    source = typed("color3[,]", photo.tolist()) | {"position": [0, 0]}
    user = open_window(graph_of(source=source, k=attributes.STARTER | {"position": [300, 0]}))
    panel, editor = user.code, user.code.editor
    user.select("k")

    # One key, pressed at once, makes the attributes and then the Warp, before anything is linked.
    line = "outputs.o[i, j] = clamp(mix(pow(c * inputs.tint * 2, 2.2), c.bgr + 0.1, fit(c.r, 0, 1, 0.2, 0.6)), 0, 1)"
    retype(user, f"c = inputs.photo[i, j]\n{line}")
    user.keys("Alt+Return")
    user.until(lambda: "wp.cw_mul(c, inputs.tint)" in editor.code())
    assert user.nodes["k"]["inputs"] == {"photo": "color3[,]", "tint": "color3"}

    # Undo brings back what was typed. Once it has a picture, the node fails, and the offer is there too.
    user.keys("Ctrl+Z")
    user.wire("source.value", "k.photo")
    user.until(lambda: "no mix" in panel.message.text() and "wp.min(wp.max(" in panel.offer.text())
    assert line in editor.code() and panel.fix_button.text().startswith("Rewrite")
    user.click(panel.fix_button)
    user.settle()
    t = 0.2 + 0.4 * photo[..., :1]
    expected = np.clip((photo * 2) ** 2.2 * (1 - t) + (photo[..., ::-1] + 0.1) * t, 0, 1)
    assert np.allclose(kg.Runner(user.document.root).run()["k.o"], expected, atol=1e-6)
    assert panel.fix_bar.isHidden() and panel.message.isHidden()

    # A slip is corrected, unless the user says that it is new.
    user.keys("Ctrl+2", "Ctrl+End")
    user.type(" + inputs.phtoo[i, j] * inputs.time")
    user.settle()
    assert panel.offer.text().startswith("Did you mean photo for phtoo?") and panel.create_button.isVisible()
    user.keys("Alt+Shift+Return")
    assert "phtoo" in user.nodes["k"]["inputs"]
    user.keys("Ctrl+Z", "Alt+Return")
    assert "inputs.photo[i, j] * " in editor.code() and panel.offer.text() == "New: input time (float)"
    user.keys("Alt+Return")
    assert user.wires() == {"k.photo": "source.value", "k.time": "clock.time"}


def test_a_bundle_gets_its_new_attribute_while_another_input_has_no_link(open_window):
    geometry = typed("bundle", {"points": [[0, 1, 0]], "mass": [2.0]})
    ports = {"inputs": {"geo": "bundle", "x": "float[]"}, "outputs": {"geo": "bundle"}, "links": {"geo": "g.value"}}
    user = open_window(graph_of(g=geometry, k=kernel("i = wp.tid()", dim="geo.points", **ports)))
    retype(user, "outputs.geo.heat[i] = inputs.x[i]\noutputs.geo.mass[i] = 1.0")
    user.keys("Alt+Return")
    user.until(lambda: user.nodes["k"]["outputs"]["geo"] == {"type": "bundle", "attributes": {"heat": "float[]"}})
    user.type(" + inputs.geo.masss[i]")
    user.until(lambda: user.code.offer.text().startswith("Did you mean mass for masss?"))


def test_a_plain_kernel_in_a_repeated_group(open_window):
    plain = "@wp.kernel\ndef move(points: wp.array[wp.vec3]):\n    i = wp.tid()\n"
    group = {"type": "group", "repeat": 2, "nodes": {"k": {"type": "kernel", "code": plain}}}
    user = open_window(graph_of(g=group))
    user.select("g")
    user.keys("Return")
    retype(user, "points[i].xz += pionts[i].yy * dt")
    user.keys("Alt+Return", "Alt+Return")
    user.until(lambda: ".xz" not in user.nodes["k"]["code"])
    assert "def move(points: wp.array[wp.vec3], dt: float)" in user.nodes["k"]["code"]
    assert user.wires() == {"k.dt": "loop.dt"}


def created(body, node=attributes.STARTER):
    graph = graph_of(k=node | {"code": (text := code(body))})
    return missing.create(graph, "k", missing.find(graph.nodes["k"], text), text).nodes["k"]


def test_the_sample_output_goes_whatever_else_is_called_result():
    body = "i = wp.tid()  # outputs.result\nq = wp.mesh_query_point(inputs.m, inputs.p[i], 1.0)\n"
    node = created(body + "if q.result:\n    outputs.hit[i] = 1.0")
    assert (node["outputs"], node["dim"]) == ({"hit": "float[]"}, "p")


@pytest.mark.parametrize(
    ("body", "dim"),
    [
        ("i = wp.tid()\noutputs.y[i] = inputs.table[0] * inputs.x[i]", "x"),
        ("i = wp.tid()\noutputs.y[i] = inputs.table[inputs.at[i]]", "at"),
        ("i = wp.tid()\na = inputs.x\noutputs.y[i] = inputs.table[i % 4] + a[wp.max(i - 1, 0)]", "x"),
        ("i = wp.tid()\nfor k in range(3):\n    outputs.y[i] = inputs.table[k]", [1024]),
        ("i = wp.tid()\noutputs.y[i] = inputs.geo.mass[0] * inputs.geo.points[i].x", "geo.points"),
        ("i, j = wp.tid()\noutputs.y[i, j] = inputs.table[j]", [256, 256]),
        ("i, j = wp.tid()\noutputs.y[i, j] = inputs.weights[0, 1] * inputs.a[i, j]", "a"),
        ("i, j = wp.tid()\noutputs.y[i, j] = inputs.a[i // 2, j // 2]", "a"),
    ],
)
def test_the_launch_shape_is_an_array_that_the_threads_index(body, dim):
    node = created(body)
    assert node["dim"] == dim and isinstance(node["outputs"]["y"], str)
    if "geo" not in body:
        text = code(body.replace("inputs.", "").replace("outputs.", "")).replace("inputs: Inputs, outputs: Outputs", "")
        graph = graph_of(k={"type": "kernel", "code": text})
        graph = missing.create(graph, "k", missing.find_parameters(graph.spec("k", {}), text), text)
        assert indexing.launch_shape(graph, "k") == dim


def test_a_launch_shape_that_the_user_may_have_chosen_stays():
    body, start = "i = wp.tid()\noutputs.y[i] = inputs.new[i]", kernel("")
    assert [created(body, start | {"dim": dim})["dim"] for dim in ("x", [7])] == ["x", [7]]
    resampler = kernel("", dim=[256, 256], inputs={"x": "float[,]"}, outputs={})
    assert created("i, j = wp.tid()\noutputs.y[i, j] = inputs.x[i, j]", resampler)["dim"] == [256, 256]
    assert created(f"{body} * inputs.x[0]", start | {"dim": "x"})["dim"] == "new"


def test_slips_are_told_from_new_names():
    known = ["gain", "color", "velocity", "xmin", "scale_x", "x", "low"]
    slips = {"gian": "gain", "Gain": "gain", "gein": "gain", "colour": "color", "velocty": "velocity"}
    assert {name: spelling.meant(name, known) for name in slips} == slips
    assert not any(spelling.meant(name, known) for name in ("gain2", "ymin", "xmax", "scale_y", "y", "row", "color_b"))
