"""Gradients for the points and the velocities of a mesh."""

import numpy as np
import pytest

import kernelgraph as kg
from support import graph_of, kernel, output, typed

# A tetrahedron that is wound inwards, and places that are nearest to a face, an edge and a corner of it.
CORNERS = np.float32([[-4, -4, -1], [8, -4, -0.5], [-4, 8, -1.5], [0, 0, -9]])
MESH = {
    "points": CORNERS,
    "velocities": CORNERS[::-1].copy(),
    "triangles": [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]],
}
PLACES = np.float32([[0.5, -1, 2], [1, -6, 1], [-6, -6, 2]])
HELPER = """
@wp.func
def nearest(mesh: wp.uint64, hit: wp.MeshQueryPoint):
    return wp.mesh_eval_position(mesh, hit.face, hit.u, hit.v)
"""
ROWS = [
    "wp.mesh_get_point(mesh, 4) + wp.cw_mul(wp.mesh_get_velocity(mesh, 2), p)",
    "wp.mesh_eval_position(mesh, 1, 0.2, 0.3) + wp.mesh_eval_velocity(mesh, 2, bary_u=0.1, bary_v=0.6)",
    "9.0 * wp.mesh_eval_face_normal(mesh, 3)",
    "nearest(mesh, wp.mesh_query_point_no_sign(mesh, p, 20.0))",
    "wp.vec3(ray.t, 9.0 * ray.u, 5.0 * ray.v)",
    "9.0 * ray.normal",
]
SIGNED = [
    "nearest(mesh, wp.mesh_query_point(mesh, p, 20.0))",
    "nearest(mesh, wp.mesh_query_point_sign_normal(mesh, p, 20.0))",
    "nearest(mesh, wp.mesh_query_point_sign_winding_number(mesh, p, 20.0))",
    "9.0 * wp.mesh_eval_face_normal(mesh, 3)",
]


@pytest.mark.parametrize("rows", [ROWS, SIGNED], ids=["unsigned", "signed"])
def test_each_function_against_finite_differences(rows, device):
    lines = ["i = wp.tid()", "mesh, p = inputs.mesh, inputs.p[i]"]
    lines += ["ray = wp.mesh_query_ray(mesh, p, wp.vec3(-1.0, -0.5, -1.0) - p, 20.0)"]
    lines += [f"outputs.y[{k}, i] = {row}" for k, row in enumerate(rows)]
    node = kernel(
        "\n".join(lines),
        HELPER,
        inputs={"p": "vec3[]", "mesh": "mesh"},
        outputs={"y": {"type": "vec3[,]", "shape": [len(rows), 3]}},
        links={"mesh": "mesh.value"},
    )
    runner, rng = kg.Runner(graph_of(mesh=typed("bundle"), k=node, y=output("k.y")), device), np.random.default_rng(0)
    step = {name: np.float32(0.01 * rng.normal(size=(4, 3))) for name in ("points", "velocities")}
    move = np.float32(0.01 * rng.normal(size=(3, 3)))

    def moved(by):
        runner.set("mesh", MESH | {name: MESH[name] + by * step[name] for name in step})
        runner.set("k.p", PLACES + by * move)
        return runner.run()["y"]

    change, _ = (moved(1) - moved(-1)) / 2, moved(0)
    for k, row in enumerate(rows):
        (seed := np.zeros_like(change))[k] = rng.normal(size=(3, 3))
        found = runner.vjp({"y": seed}, ["mesh", "k.p"])
        slope = sum(np.sum(found["mesh"][name] * step[name]) for name in step) + np.sum(found["k.p"] * move)
        assert slope == pytest.approx(np.sum(seed * change), rel=2e-3), row


def test_a_fit_moves_a_mesh_onto_points_and_traces_it_once(monkeypatch):
    miss = """
        p = inputs.p[wp.tid()]
        hit = wp.mesh_query_point_no_sign(inputs.mesh, p, 9.0)
        wp.atomic_add(outputs.loss, 0, wp.length_sq(nearest(inputs.mesh, hit) - p))
    """
    graph = graph_of(
        grid={"type": "geometry.grid"},
        moved={"type": "geometry.transform", "links": {"geometry": "grid.geometry"}},
        k=kernel(
            miss,
            HELPER,
            inputs={"p": "vec3[]", "mesh": "mesh"},
            outputs={"loss": {"type": "float[]", "shape": [1]}},
            values={"p": [[0.1, 0.3, 0.1], [-0.1, 0.3, 0.05]]},
            links={"mesh": "moved.geometry"},
        ),
        loss=output("k.loss"),
    )
    fit = kg.Runner(graph, "cpu").fit("loss", ["moved.translation"], optimizer="sgd", lr=0.1)
    monkeypatch.setattr("kernelgraph.runtime.gradients.objective.Programs", lambda *_: pytest.fail("traced again"))
    assert fit.run(30) < 1e-9
    np.testing.assert_allclose(fit.values["moved.translation"], [0, 0.3, 0], atol=1e-5)
