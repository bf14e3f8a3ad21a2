import numpy as np
import pytest
import trimesh
import warp as wp
from PIL import Image
from pxr import Gf, Usd, UsdGeom

import kernelgraph as kg
from kernelgraph.runtime.devices import start_warp
from oracles import oracle
from support import graph_of, kernel


def soup(case):
    """Separate triangles."""
    points = case.sample(3 * case.size, element="vec3").array
    return points, np.arange(len(points), dtype=np.int32).reshape(-1, 3)


def scene(case, points, triangles):
    stage = Usd.Stage.CreateNew(str(path := case.folder / "scene.usdc"))
    UsdGeom.Xform.Define(stage, "/Top").AddTranslateOp().Set(Gf.Vec3d(case.size, 2, 3))
    mesh = UsdGeom.Mesh.Define(stage, "/Top/Mesh")
    mesh.GetPointsAttr().Set(0 * points, 0)
    mesh.GetPointsAttr().Set(points, 10)
    mesh.GetFaceVertexCountsAttr().Set([3] * len(triangles))
    mesh.GetFaceVertexIndicesAttr().Set(triangles.ravel())
    stage.Save()
    return path


@oracle("file.read_image")
def read_image(case):
    pixels = case.sample(case.size, 1, low=0, high=256, element="vec4ub").array
    if not case.size:
        (case.folder / "a.png").touch()
        with pytest.raises(kg.Error, match="not a picture"):
            case.run(path=case.folder / "a.png")
        return
    Image.fromarray(pixels).save(case.folder / "a.png")
    np.testing.assert_allclose(case.run(path=case.folder / "a.png")["rgba"], pixels / 255, atol=1e-7)


@oracle("file.write_image")
def write_image(case):
    image = case.sample(case.size, 1, low=-0.2, high=1.2, element="color3")
    if not case.size:
        with pytest.raises(kg.Error, match="not a picture"):
            case.run(image=image, path=case.folder / "a.png")
        return
    case.run(image=image, path=case.folder / "a.png")
    np.testing.assert_array_equal(Image.open(case.folder / "a.png"), np.rint(image.array.clip(0, 1) * 255))


@oracle("file.read_array")
def read_array(case):
    np.save(case.folder / "a.npy", x := case.sample(element="vec3d").array)
    np.testing.assert_array_equal(case.run(path=case.folder / "a.npy"), x, strict=True)


@oracle("file.write_array")
def write_array(case):
    case.run(array=(x := case.sample(element="vec3")), path=case.folder / "a.npy")
    np.testing.assert_array_equal(np.load(case.folder / "a.npy"), x.array, strict=True)


@oracle("file.read_bundle")
def read_bundle(case):
    arrays = {"a": case.sample().array, "b": case.sample(element="vec2i").array}
    np.savez_compressed(case.folder / "a.npz", **arrays)
    np.testing.assert_equal(case.run(path=case.folder / "a.npz"), arrays)


@oracle("file.write_bundle")
def write_bundle(case):
    arrays = {"file": case.sample().array, "b": case.sample(element="vec2i").array}
    case.run(bundle=arrays, path=case.folder / "a.npz")
    np.testing.assert_equal(dict(np.load(case.folder / "a.npz")), arrays)


@oracle("file.read_csv")
def read_csv(case):
    x = case.sample(element="vec2d").array
    np.savetxt(case.folder / "a.csv", x, delimiter=",", header="u,v", comments="")
    np.testing.assert_equal(case.run(path=case.folder / "a.csv"), {"columns": {"u": x[:, 0], "v": x[:, 1]}, "array": x})


@oracle("file.write_csv")
def write_csv(case):
    p, n = case.sample(element="vec2").array, case.sample(element="int").array
    case.run(table={"p": p, "n": n}, path=case.folder / "a.csv")
    header, *rows = (case.folder / "a.csv").read_text().splitlines()
    assert header == "p_x,p_y,n"
    found = np.array([row.split(",") for row in rows], np.float32).reshape(-1, 3)
    np.testing.assert_array_equal(found, np.column_stack([p, n]))


@oracle("file.read_geometry")
def read_geometry(case):
    points, triangles = soup(case)
    for suffix in ("ply", "stl"):
        trimesh.Trimesh(points, triangles, process=False).export(path := case.folder / f"a.{suffix}")
        np.testing.assert_equal(case.run(path=path), {"points": points, "triangles": triangles})


@oracle("file.write_geometry")
def write_geometry(case):
    points, triangles = soup(case)
    for suffix in ("obj", "ply", "stl", "gltf", "glb"):
        case.run(geometry={"points": points, "triangles": triangles}, path=(path := case.folder / f"a.{suffix}"))
        found = trimesh.load_mesh(path, process=False).triangles
        np.testing.assert_allclose(found.reshape(-1, 3), points, atol=1e-8)


@oracle("file.read_usd")
def read_usd(case):
    points, triangles = soup(case)
    found = case.run(path=scene(case, points, triangles), time_code=5)
    np.testing.assert_allclose(found["points"], points / 2 + [case.size, 2, 3], atol=1e-6)
    np.testing.assert_array_equal(found["triangles"], triangles)


@oracle("file.read_usd_attribute")
def read_usd_attribute(case):
    points = case.sample(element="vec3").array
    found = case.run(path=scene(case, points, np.zeros(0, np.int32)), prim="/Top/Mesh", time_code=10)
    np.testing.assert_array_equal(found, points, strict=True)


@oracle("file.read_usd_transform")
def read_usd_transform(case):
    found = case.run(path=scene(case, *soup(case)), prim="/Top/Mesh")
    np.testing.assert_array_equal(found.T, trimesh.transformations.translation_matrix([case.size, 2, 3]))


@oracle("file.read_volume")
def read_volume(case):
    start_warp()
    values = case.sample(case.size, 1, 1).array
    volume = wp.Volume.load_from_numpy(values if case.size else np.full((1, 1, 1), 9.0), bg_value=9.0, device="cpu")
    volume.save_to_nvdb(path := case.folder / "a.nvdb", "zip")
    look_up = kernel(
        "i = wp.tid()\noutputs.y[i] = wp.volume_lookup_f(inputs.v, i, 0, 0)",
        inputs={"v": "volume"},
        links={"v": "r.volume"},
        dim=[9],
    )
    runner = kg.Runner(graph_of(r={"type": case.id, "values": {"path": str(path)}}, k=look_up), case.device)
    case.runners.append(runner)
    np.testing.assert_array_equal(runner.run()["k.y"], [*values.ravel(), *[9] * (9 - case.size)])
