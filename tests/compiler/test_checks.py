"""A checked run checks every index, whatever is indexed, and keeps its inputs as they were."""

import pytest

import kernelgraph as kg
from support import failure, graph_of, kernel, runner_for

TRIANGLE = {"points": [[0, 0, 0], [1, 0, 0], [0, 1, 0]], "triangles": [[0, 1, 2]]}
PORTS = {
    "inputs": {"x": "float[]", "n": "int", "case": "int", "mesh": "mesh", "grid": "hashgrid"},
    "outputs": {"y": "float[]", "p": "vec3[]"},
}
VALUES = {"x": [1.0, 2.0, 3.0], "n": 3, "mesh": TRIANGLE, "grid": {"points": TRIANGLE["points"], "cell_size": 1.0}}
HELPERS = """
from typing import Any
@wp.struct
class Box:
    v: wp.vec3
@wp.func
def both(a: float):
    return a, a
@wp.func
def same(a: Any):
    return a
@wp.func
def box():
    return Box()
@wp.func
def at(a: Any, k: int):
    return a[k]
"""
FAULTS = {
    "outputs.p[0][3] = 1.0": "index 3 is outside outputs.p, which has 3",
    "r = wp.vec2()[-3]": "index -3",
    "r = wp.mat22()[1, 2]": "index 2",
    "r = wp.mat22()[2][0]": "index 2",
    "r = wp.quat_identity()[4] + wp.transform_identity()[6]": "index 4",
    "r = wp.transform_identity().p[inputs.n]": "index 3",
    "r = wp.normalize(outputs.p[0])[inputs.n]": "index 3",
    "r = (outputs.p[0] * 2.0)[inputs.n]": "index 3",
    "r = box().v[inputs.n]": "index 3",
    "r = same(inputs.x)[inputs.n]": "index 3",
    "r = same(inputs.x)[3]": "index 3",
    "r = inputs.x[1:][2]": "index 2",
    "v = outputs.p[0][1:]; r = v[inputs.n - 1]": "index 2",
    "local = wp.zeros(shape=2, dtype=float); r = local[2]": "index 2",
    "r = float(inputs.x.shape[1])": "index 1 is outside inputs.x.shape",
    "r = float(inputs.x.shape[inputs.n])": "index 3 is outside inputs.x.shape",
    "r = wp.mesh_get(inputs.mesh).points[3][0]": "index 3",
    "r = wp.mesh_get(inputs.mesh).velocities[3][0]": "index 3",
    "m = wp.mesh_get(inputs.mesh); r = float(m.indices[3])": "index 3 is outside m.indices",
    "r = wp.mesh_eval_position(inputs.mesh, 1, 0.0, 0.0)[0]": "index 1 is outside the mesh's list of triangles",
    "r = wp.mesh_eval_face_normal(face=-1, id=inputs.mesh)[0]": "index -1",
    "r = wp.mesh_get_point(inputs.mesh, inputs.n)[0]": "corners",
    "r = float(wp.hash_grid_point_id(inputs.grid, inputs.n))": "the grid's list of points",
    "r = float(wp.lower_bound(inputs.x, 0, 4, 1.0))": "index 4",
    "r = float(wp.vec2i(1, 2)[0] // wp.vec2i(1, 0)[1])": "division by zero",
    "r = float(inputs.n % 0)": "division by zero",
}


@pytest.fixture(scope="module")
def faulty():
    """One kernel with every fault, after a line that no check applies to."""
    body = "pair = both(1.0)\nfor k in range(2):\n    r = pair[wp.static(k)]\n"
    body += "r = at(inputs.x, 2) + at(wp.vec4(), 3) + float(wp.lower_bound(inputs.x, 0, 3, 1.0))\n"
    body += "".join(f"if inputs.case == {k}: {line}\n" for k, line in enumerate(FAULTS))
    return runner_for(kernel(body + "outputs.y[0] = r", HELPERS, dim=[1], **PORTS), VALUES)


@pytest.mark.parametrize("line", FAULTS)
def test_each_fault_is_found_at_its_line(faulty, line):
    faulty.set("k.case", list(FAULTS).index(line))
    with pytest.raises(kg.Error, match=FAULTS[line]) as caught:
        faulty.run()
    assert caught.value.source.endswith(line)


def test_faults_that_are_not_reached_do_nothing(faulty):
    faulty.set("k.case", -1)
    assert faulty.run()["k.y"].tolist() == [3.0]


def test_an_index_into_a_tile_is_checked():
    body = "t = wp.tile_load(inputs.x, shape=3)\noutputs.y[0] = t[inputs.n]"
    error = failure(kernel(body, dim=[1], block_dim=1, **PORTS), VALUES)
    assert (error.line, error.message) == (4, "index 3 is outside t, which has 3 elements there")


PUT = "@wp.func\ndef put(a: wp.array(dtype=wp.vec3)):\n    a[0] = wp.vec3()"


@pytest.mark.parametrize(
    ("body", "before", "line"),
    [
        ("wp.mesh_get(inputs.mesh).points[0] = wp.vec3()", "", 3),
        ("m = wp.mesh_get(inputs.mesh)\nm.points[0].x += 1.0", "", 4),
        ("m = wp.mesh_get(inputs.mesh)\nrest = m.indices[1:]\nwp.atomic_add(rest, 0, 1)", "", 5),
        ("put(wp.mesh_get(inputs.mesh).velocities)", PUT, 3),
        ("wp.volume_store_f(inputs.mesh, 0, 0, 0, 5.0)", "", 3),
    ],
)
def test_meshes_and_volumes_are_read_only(body, before, line):
    error = failure(kernel(body, before, **PORTS), VALUES, checked=False)
    assert error.line == line and "read-only" in error.message


@pytest.mark.parametrize("write", ["wp.mesh_get(id).points[0] = wp.vec3()", "wp.volume_store_f(id, 0, 0, 0, 5.0)"])
def test_nor_can_a_package_write_to_them(tmp_path, write):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/__init__.py").write_text(
        f"import warp as wp\n@wp.func\ndef spoil(id: wp.uint64):\n    {write}\n"
    )
    graph_of(k=kernel("tools.spoil(inputs.mesh)", "import tools", values=VALUES, **PORTS)).save(tmp_path / "g.kgraph")
    with pytest.raises(kg.Error, match=r"line 4: tools\.spoil writes to a mesh or a volume"):
        kg.Runner(kg.load(tmp_path / "g.kgraph")).run()
