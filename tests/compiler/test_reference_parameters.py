"""A built-in that sets its argument, given a `wp.ref` parameter or a part of one."""

import numpy as np
import pytest

from support import kernel, run

STRUCTS = """
@wp.struct
class Box:
    state: wp.uint32
    pose: wp.transform
@wp.struct
class Crate:
    box: Box
@wp.func
def draw(state: wp.ref[wp.uint32]):
    return wp.randf(state)
"""
SEED, TURN = "wp.rand_init(7)", "wp.quat(0.0, 0.6, 0.0, 0.8)"
MATRIX = "wp.mat33(4.0, 1.0, 0.0, 1.0, 3.0, 0.5, 0.0, 0.5, 2.0)"
# A type, a first value, lines that change `v` and give `r`, and a number that shows what `v` has become.
CASES = [
    ("wp.uint32", SEED, "r = wp.randf(v) - 2.0 * wp.randf(v)", "wp.randf(v)"),
    ("wp.uint32", SEED, "r = float(wp.randi(state=v, low=0, high=999)) + wp.sample_unit_disk(v).x", "wp.randf(v)"),
    ("wp.uint32", SEED, "r = draw(v) + 2.0 * wp.randn(v) + 4.0 * draw(v)", "wp.randf(v)"),
    ("wp.uint32", SEED, "r = float(0.0)\nwhile wp.randf(v) < 0.9 and r < 50.0:\n    r += 1.0", "wp.randf(v)"),
    ("wp.uint32", SEED, "r = float(0.0)\nfor k in range(3):\n    r += wp.randf(v) if k != 1 else 0.0", "wp.randf(v)"),
    ("wp.vec2ui", f"wp.vec2ui({SEED})", "r = wp.randf(v[1]) - 2.0 * wp.randf(v.y)", "wp.randf(v[1])"),
    ("Box", "Box()", "r = wp.randf(v.state) - 2.0 * wp.randf(v.state)", "wp.randf(v.state)"),
    ("Crate", "Crate()", "r = wp.randf(v.box.state) - 2.0 * wp.randf(v.box.state)", "wp.randf(v.box.state)"),
    ("Box", "Box()", "wp.transform_set_translation(v.pose, wp.vec3(3.0))\nr = v.pose[0]", "v.pose[1]"),
    ("wp.transform", "wp.transform()", f"wp.transform_set_rotation(v, {TURN})\nr = v[4]", "v[6]"),
    ("float", "float(0.0)", f"axis = wp.vec3()\nwp.quat_to_axis_angle({TURN}, axis, v)\nr = v", "v"),
    ("wp.vec3", "wp.vec3()", f"axis = wp.vec3()\nwp.quat_to_axis_angle({TURN}, axis, v[2])\nr = v.z", "v.z"),
    ("wp.vec3", "wp.vec3()", f"U = wp.mat33()\nV = wp.mat33()\nwp.svd3({MATRIX}, U, v, V)\nr = v.x", "v.y"),
    ("wp.mat33", "wp.mat33()", f"Q = wp.mat33()\nwp.eig3({MATRIX}, Q, v[1])\nr = v[1, 0]", "v[1, 2]"),
]


@pytest.mark.parametrize("options", [{}, {"optimize": False, "checked": False}])
def test_it_does_what_the_same_lines_do_to_a_variable(options):
    helpers, body = [STRUCTS], []
    for n, (type, first, lines, after) in enumerate(CASES):
        indented = lines.replace("\n", "\n    ")
        helpers.append(f"@wp.func\ndef by_reference{n}(v: wp.ref[{type}]):\n    {indented}\n    return r")
        for name, code in (("called", f"r = by_reference{n}(v)"), ("in_place", indented)):
            helpers.append(f"@wp.func\ndef {name}{n}():\n    v = {first}\n    {code}\n    return wp.vec2(r, {after})")
            body.append(f"outputs.{name}[{n}] = {name}{n}()")
    outputs = {name: {"type": "vec2[]", "shape": [len(CASES)]} for name in ("called", "in_place")}
    found = run(kernel("\n".join(body), "\n".join(helpers), inputs={}, outputs=outputs, dim=[1]), **options)
    assert found["in_place"].all()
    np.testing.assert_allclose(found["called"], found["in_place"], rtol=1e-6)


def test_the_reference_may_be_spelled_in_other_ways():
    hints = ["State", "Ref[wp.uint32]", "'wp.ref[wp.uint32]'"]
    helpers = "from warp import ref as Ref\nState = wp.ref[wp.uint32]\n"
    body = f"v = {SEED}\nw = {SEED}\n"
    for n, hint in enumerate(hints):
        helpers += f"@wp.func\ndef draw{n}(state: {hint}):\n    return wp.randf(state)\n"
        body += f"outputs.y[{n}] = wp.vec2(draw{n}(v), wp.randf(w))\n"
    outputs = {"y": {"type": "vec2[]", "shape": [len(hints)]}}
    body += "assert v == w"
    through_helpers, direct = run(kernel(body, helpers, inputs={}, outputs=outputs, dim=[1]))["y"].T
    assert list(through_helpers) == list(direct)


def test_a_state_in_an_array_advances_through_a_helper():
    body = f"outputs.s[0] = {SEED}\nv = {SEED}\n"
    body += "for k in range(3):\n    outputs.y[k] = wp.vec2(draw(outputs.s[0]), wp.randf(v))"
    outputs = {"s": {"type": "uint32[]", "shape": [1]}, "y": {"type": "vec2[]", "shape": [3]}}
    through_helper, direct = run(kernel(body, STRUCTS, inputs={}, outputs=outputs, dim=[1]))["y"].T
    assert len(set(direct)) == 3 and list(through_helper) == list(direct)
