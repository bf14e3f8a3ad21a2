"""Views and geometry nodes: their arrays stay on the device, in frame plans and in packages."""

import numpy as np
import pytest
import trimesh
import warp as wp
from numpy.testing import assert_allclose, assert_equal

import kernelgraph as kg
from oracles.geometry import as_geometry, as_trimesh
from packages import build
from pretend_gpu import gpus
from support import graph_of, output, random, typed

CUBE = as_geometry(trimesh.creation.box())


def node(type, values=None, /, **links):
    return {"type": type, "values": values, "links": links}


def chain():
    """Every frame turns the cube, takes its points through each kind of view, and merges the two."""
    return graph_of(
        cube=typed("bundle"),
        clock={"type": "time"},
        angles=node("vector.make3", y="clock.frame"),
        turned=node("geometry.transform", geometry="cube.value", rotation="angles.result"),
        points=node("geometry.get_attribute", geometry="turned.geometry"),
        square=node("array.reshape", {"shape": [2, -1]}, x="points.values"),
        field=node("array.new_axis", x="square.result"),
        volume=node("spatial.volume", field="field.result"),
        voxels=node("geometry.get_attribute", {"name": "values"}, geometry="volume.volume"),
        sizes=node("array.shape", x="points.values"),
        row=node("array.reshape", x="voxels.values", shape="sizes.shape"),
        weights=node("learn.parameter", {"shape": [8], "type": "vec3"}, value="row.result"),
        grid=node("spatial.hash_grid", points="weights.result"),
        again=node("geometry.get_attribute", geometry="grid.grid"),
        dots=node("geometry.points", {"radii": [0.5]}, points="again.values"),
        painted=node("geometry.set_attribute", {"name": "colors"}, geometry="dots.geometry", values="square.result"),
        shaded=node("geometry.normals", geometry="turned.geometry"),
        both=node("geometry.merge", a="shaded.geometry", b="painted.geometry"),
        result=output("both.geometry"),
    )


@pytest.mark.parametrize("optimize", [True, False])
def test_only_the_results_are_downloaded(optimize):
    downloads, numpy = [], wp.array.numpy
    with gpus(1) as (gpu,), pytest.MonkeyPatch.context() as patch:  # which must be undone before the GPU's own patches
        runner = kg.Runner(chain(), device=gpu.alias, optimize=optimize)
        runner.set("cube", CUBE)
        runner.run(30)
        patch.setattr(wp.array, "numpy", lambda self: downloads.append(self.size) or numpy(self))
        both = runner.step()["result"]
    turned = trimesh.transform_points(CUBE["points"], trimesh.transformations.euler_matrix(0, np.radians(30), 0))
    assert_allclose(both["points"], np.vstack([turned, turned]), atol=1e-6)
    assert_equal(both["colors"][8:], both["points"][:8])
    assert_equal(both["radii"], [0] * 8 + [0.5] * 8)
    arrays = [size for size in downloads if size > 4]  # not single values, or the records of faults
    assert 0 < len(arrays) <= len(both) and set(arrays) <= {len(array) for array in both.values()}


def test_a_fit_of_a_network_downloads_no_layer():
    graph = graph_of(
        x=typed("float[,]", random(500, 4).tolist()),
        weight=node("learn.parameter", {"shape": [3, 4]}),
        mix=node("learn.parameter", {"shape": [3, 2], "seed": 1}),
        layer=node("learn.linear", input="x.value", weight="weight.result"),
        mixed=node("array.matmul", a="layer.result", b="mix.result"),
        miss=node("learn.mse_loss", {"target": 1.0}, input="mixed.result"),
        loss=output("miss.result"),
    )
    with gpus(1) as (gpu,):
        fits = [kg.Runner(graph, device).fit("loss", ["weight", "mix"]) for device in ("cpu", gpu.alias)]
        for _ in range(4):
            gpu.counts.clear()
            assert_allclose(*(fit.step() for fit in fits), 1e-5)
        assert gpu.counts["downloaded bytes"] < 500


@pytest.mark.slow
def test_a_package_has_them_all(tmp_path):
    package, runner = kg.load_package(build(tmp_path / "a.kgpack", chain(), {"cube": CUBE})), kg.Runner(chain(), "cpu")
    for cube in (CUBE, CUBE | {"points": random(8, 3)}):
        for each in (package, runner):
            each.set("cube", cube)
        assert_equal(package.run(3), runner.run(3))
    package.set("cube", CUBE | {"triangles": CUBE["triangles"] + 1})
    with pytest.raises(kg.Error, match="8 is above the maximum, 7"):
        package.run()


@pytest.mark.parametrize("points", [np.float32, np.float64])
def test_a_scale_may_become_a_mirror_between_frames(points, tmp_path):
    graph = graph_of(
        mesh=typed("bundle"),
        scale=typed("vec3", [1, 1, 1]),
        k=node("geometry.transform", geometry="mesh.value", scale="scale.value"),
        result=output("k.geometry"),
    )
    mesh = CUBE | {"points": CUBE["points"].astype(points), "uvs": random(36, 2)}
    for runner in (kg.Runner(graph), kg.load_package(build(tmp_path / "a.kgpack", graph, {"mesh": mesh}))):
        runner.set("mesh", mesh)
        for x in (1, 2, -2, -1, 3):
            runner.set("scale", [x, 1, 1])
            result = runner.step()["result"]
            assert result["points"].dtype == points and as_trimesh(result).volume == pytest.approx(abs(x))
            assert_equal(result["uvs"].reshape(12, 3, 2), mesh["uvs"].reshape(12, 3, 2)[:, :: np.sign(x)])
