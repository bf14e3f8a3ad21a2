"""Copies stay instances until a node needs their points, and go out to files as what each format can hold."""

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose
from pxr import Usd, UsdGeom
from scipy.spatial.transform import Rotation

import kernelgraph as kg
from kernelgraph.formats import meshes, usd_animation
from kernelgraph.model import instances
from support import failure, graph_of, kernel, output, random, run, typed

BOX = trimesh.creation.box()
SHAPE = {"points": np.float32(BOX.vertices), "triangles": np.int32(BOX.faces)}
FLOOR = {"points": np.eye(3, dtype=np.float32), "triangles": np.int32([[0, 1, 2]])}
EACH = {"points": 9 * random(5, 3), "orientations": random(5, 4) - 0.5, "scales": random(5) + 1, "colors": random(5, 3)}
TURN = Rotation.from_euler("y", 30, degrees=True).as_matrix() * [1, 2, 1]


def expected(each=EACH, lift=1):
    """By [copy, point]."""
    turned = np.array([Rotation.from_quat(q).apply(BOX.vertices.copy()) for q in each["orientations"]])
    return (turned * each["scales"][:, None, None] + each["points"][:, None]) @ TURN.T + [0, lift, 0]


def scene(**more):
    """A floor, and copies that are transformed and rise by 1 on each frame."""
    rise = [{"frame": frame, "value": [0.0, frame + 1.0, 0.0], "ease": "linear"} for frame in (0, 9)]
    graph = graph_of(
        shape=typed("bundle"),
        each=typed("bundle"),
        floor=typed("bundle"),
        copies={"type": "geometry.copy_to_points", "links": {"shape": "shape.value", "points": "each.value"}},
        moved={
            "type": "geometry.transform",
            "links": {"geometry": "copies.geometry"},
            "values": {"rotation": [0, 30, 0], "scale": [1, 2, 1]},
            "keys": {"translation": rise},
        },
        all={"type": "geometry.merge", "links": {"a": "moved.geometry", "b": "floor.value"}},
        **more,
    )
    runner = kg.Runner(graph)
    for name, value in {"shape": SHAPE, "each": EACH, "floor": FLOOR}.items():
        runner.set(name, value)
    return runner


def test_kernels_and_python_nodes_see_real_points_and_an_output_keeps_instances():
    body = "i = wp.tid()\noutputs.y[i] = inputs.g.points[inputs.g.triangles[i][0]]"
    links = {"inputs": {"g": "bundle"}, "links": {"g": "all.geometry"}}
    source = "def compute(inputs, outputs):\n    outputs.y = inputs.g['colors']\n"
    runner = scene(
        k=kernel(body, dim="g.triangles", outputs={"y": "vec3[]"}, **links),
        script={"type": "python", "code": source, "outputs": {"y": "vec3[]"}} | links,
        corners=output("k.y"),
        colors=output("script.y"),
        kept=output("all.geometry"),
    )
    for frame in range(3):
        made = runner.step()
        assert_allclose(made["corners"][1:], expected(lift=frame + 1)[:, BOX.faces[:, 0]].reshape(-1, 3), atol=1e-5)
        assert_allclose(made["colors"][3:], EACH["colors"].repeat(8, axis=0))
        assert (len(made["kept"]["points"]), len(made["kept"]["shape0_points"])) == (3, 8)


def test_a_gradient_reaches_the_points_through_the_copies():
    body = "wp.atomic_add(outputs.y, 0, wp.pow(inputs.g.points[wp.tid()][1], 4.0))"
    keys = {"inputs": {"g": "bundle"}, "outputs": {"y": {"type": "float[]", "shape": [1]}}}
    runner = scene(k=kernel(body, dim="g.points", links={"g": "all.geometry"}, **keys), loss=output("k.y"))
    gradient = runner.gradients("loss", ["each"])["each"]
    for name in instances.PLACING:
        step = 1e-6 * np.cos(np.arange(EACH[name].size)).reshape(EACH[name].shape)
        more, less = ((expected(EACH | {name: EACH[name] + way})[..., 1] ** 4).sum() for way in (step, -step))
        assert np.vdot(gradient[name], step) == pytest.approx((more - less) / 2, rel=1e-3)


def test_usd_reads_back_instances_on_each_frame(tmp_path):
    runner = scene(kept=output("all.geometry"))
    path = tmp_path / "a.usdc"
    assert not usd_animation.write(path, ((k, runner.step()["kept"]) for k in range(3)), 24, "a")
    stage = Usd.Stage.Open(str(path))
    instancer = UsdGeom.PointInstancer(stage.GetPrimAtPath("/a/copies"))
    (prototype,) = instancer.GetPrototypesRel().GetTargets()
    shape = UsdGeom.Mesh(stage.GetPrimAtPath(prototype.AppendChild("mesh"))).GetPointsAttr()
    assert not shape.GetNumTimeSamples()
    for frame in range(3):
        own = np.array(instancer.ComputeInstanceTransformsAtTime(frame, frame))
        points = np.c_[shape.Get(), np.ones(8)] @ own
        whole = points @ np.array(instancer.ComputeLocalToWorldTransform(frame))
        assert_allclose(whole[..., :3], expected(lift=frame + 1), atol=1e-5)
        low, high = np.array(instancer.GetExtentAttr().Get(frame))
        assert (low <= points[..., :3]).all() and (points[..., :3] <= high).all()
    assert_allclose(UsdGeom.PrimvarsAPI(instancer).GetPrimvar("displayColor").Get(0), EACH["colors"])


@pytest.mark.parametrize("suffix", [".obj", ".usda"])
def test_write_geometry(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    save = {"type": "file.write_geometry", "links": {"geometry": "moved.geometry"}, "values": {"path": str(path)}}
    scene(save=save).run()
    assert ("PointInstancer" in path.read_text()) == (suffix == ".usda")
    found = meshes.read(path)
    assert_allclose(found["points"], expected().reshape(-1, 3), atol=1e-5)
    assert_allclose(found["colors"], EACH["colors"].repeat(8, axis=0))


def test_points_keep_their_meaning_through_transform_and_merge():
    turned = run({"type": "geometry.transform"}, {"geometry": EACH, "rotation": [10, 20, 30], "scale": [2, 3, 4]})
    wanted = Rotation.from_euler("xyz", [10, 20, 30], degrees=True) * Rotation.from_quat(EACH["orientations"])
    assert_allclose(Rotation.from_quat(turned["geometry"]["orientations"]).as_matrix(), wanted.as_matrix(), atol=1e-5)
    both = run({"type": "geometry.merge"}, {"a": EACH, "b": {"points": random(1, 3)}})["geometry"]
    assert_allclose(instances.matrices(instances.Copies({}, both))[-1, :3, :3], np.eye(3))


def test_bad_input_is_named():
    node = {"type": "geometry.copy_to_points"}
    for given, words in [
        ({"points": EACH | {"scales": random(4)}}, "input 'points': there are 5 points, but 'scales' has shape (4,)"),
        ({"shape": SHAPE | {"points": random(3, 3)}}, "input 'shape': a triangle uses point"),
        ({"align": True}, "needs a normal for each point"),
    ]:
        assert words in failure(node, {"shape": SHAPE, "points": EACH} | given).message
    many = instances.Copies({"points": random(100_000, 3)}, {"points": random(100_000, 3)})
    error = failure({"type": "geometry.get_attribute"}, {"geometry": instances.joined({}, [many])})
    assert "100,000 copies of 100,000 points" in error.message
