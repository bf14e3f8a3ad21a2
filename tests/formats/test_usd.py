"""USD's instances, shapes and primvars, against closed forms and USD's own bounds."""

from math import pi

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal
from pxr import Usd, UsdGeom
from scipy.spatial.transform import Rotation
from warp.render import UsdRenderer

import kernelgraph as kg
from kernelgraph.formats import usd, usd_geometry

TRIANGLE = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]])
MESH = "point3f[] points = [(0,0,0),(1,0,0),(0,1,0)]; int[] faceVertexCounts = [3]; int[] faceVertexIndices = [0,1,2];"


def moved(x, y, z):
    return f'double3 xformOp:translate = ({x}, {y}, {z}); uniform token[] xformOpOrder = ["xformOp:translate"];'


@pytest.fixture
def read(tmp_path):
    def read(text, *arguments):
        (tmp_path / "a.usda").write_text(text := "#usda 1.0\n" + text.replace(";", "\n"))
        found = usd_geometry.read(tmp_path / "a.usda", *arguments)
        assert (tmp_path / "a.usda").read_text() == text
        return found

    return read


@pytest.mark.parametrize("axis", "XYZ")
@pytest.mark.parametrize(
    ("kind", "sizes", "volume"),
    [
        ("Cube", {"size": 3}, 27),
        ("Sphere", {"radius": 2}, 32 * pi / 3),
        ("Cylinder", {"radius": 2, "height": 3}, 12 * pi),
        ("Cylinder_1", {"radiusBottom": 2, "radiusTop": 1, "height": 3}, 7 * pi),
        ("Cone", {"radius": 2, "height": 3}, 4 * pi),
        ("Capsule", {"radius": 1, "height": 3}, 13 * pi / 3),
        ("Capsule_1", {"radiusBottom": 1, "radiusTop": 1, "height": 3}, 13 * pi / 3),
        ("Plane", {"width": 2, "length": 5}, None),
    ],
)
def test_built_in_shapes(read, kind, sizes, volume, axis):
    body = "".join(f"double {name} = {size};" for name, size in sizes.items())
    found = read(text := f'def {kind} "a" {{ {body} uniform token axis = "{axis}"; }}')
    stage = Usd.Stage.CreateInMemory()
    stage.GetRootLayer().ImportFromString("#usda 1.0\n" + text.replace(";", "\n"))
    mesh = trimesh.Trimesh(found["points"], found["triangles"], process=False)
    assert_allclose(
        mesh.bounds, UsdGeom.Boundable.ComputeExtentFromPlugins(UsdGeom.Boundable(stage.GetPrimAtPath("/a")), 0)
    )
    if volume:
        assert mesh.is_volume and mesh.volume == pytest.approx(volume, rel=0.02)
    else:
        assert_allclose(mesh.face_normals, [np.eye(3)["XYZ".index(axis)]] * 2)
    if kind in ("Cone", "Cylinder_1"):
        assert mesh.center_mass["XYZ".index(axis)] < 0


def test_a_point_instancer(read):
    found = read(f"""
        def PointInstancer "a" {{ {moved(0, 0, 100)}
            rel prototypes = [</Kinds/one>, </Kinds/two>]; int[] protoIndices = [1, 0, 0, 1]; int64[] invisibleIds = [2]
            point3f[] positions = [(10, 0, 0), (20, 0, 0), (30, 0, 0), (40, 0, 0)]
            float3[] scales = [(1, 1, 1), (2, 3, 1), (1, 1, 1), (-1, 1, 1)]
            quath[] orientations = [(1, 0, 0, 0), (0.5, 0.5, 0.5, 0.5), (1, 0, 0, 0), (1, 0, 0, 0)]
            float[] primvars:age = [5, 6, 7, 8] (interpolation = "vertex")
        }}
        over Xform "Kinds" {{ {moved(999, 0, 0)}
            def Mesh "one" {{ {MESH} }}
            def Xform "two" {{ {moved(1, 0, 0)} def Mesh "m" {{ {MESH} {moved(0, 1, 0)} }}; }}
        }}""")
    two, one = TRIANGLE + np.array([1, 1, 0]), Rotation.from_quat([0.5] * 4).apply(TRIANGLE * [2, 3, 1])
    expected = np.vstack([two, one, two * [-1, 1, 1]]) + np.repeat([[10, 0, 100], [20, 0, 100], [40, 0, 100]], 3, 0)
    assert_allclose(found["points"], expected, atol=1e-5)
    assert found["triangles"].tolist() == [[0, 1, 2], [3, 4, 5], [8, 7, 6]]
    assert found["age"].tolist() == [5, 5, 5, 6, 6, 6, 8, 8, 8]


def test_instancers_and_native_instances_inside_each_other(read):
    def instancer(prototype, shift):
        return f"rel prototypes = <{prototype}>; int[] protoIndices = [0, 0]; point3f[] positions = [(0,0,0), {shift}];"

    found = read(f"""
        class "Leaf" {{ def Mesh "m" {{ {MESH} }}; }}
        class "Tree" {{ def PointInstancer "i" {{ {instancer("/Tree/i/leaf", (0, 5, 0))}
            def Xform "leaf" (instanceable = true; references = </Leaf>) {{}}; }}; }}
        def PointInstancer "wood" {{ {instancer("/wood/tree", (9, 0, 0))}
            def Xform "tree" (instanceable = true; references = </Tree>) {{}}; }}""")
    assert found["points"][::3].tolist() == [[0, 0, 0], [0, 5, 0], [9, 0, 0], [9, 5, 0]]
    with pytest.raises(kg.Error, match="/a: it is among its own prototypes"):
        read(f'def PointInstancer "a" {{ {instancer("/a", (1, 1, 1))} }}')
    with pytest.raises(kg.Error, match="protoIndices go from 0 to 3, but it has 1 prototypes"):
        read(f'def PointInstancer "a" {{ {instancer("/b", (1, 1, 1)).replace("[0, 0]", "[0, 3]")} }}')


def test_what_warps_renderer_writes(tmp_path):
    renderer = UsdRenderer(str(path := tmp_path / "a.usdc"), fps=10, scaling=2)
    points, colors = np.random.default_rng(0).random((2, 5, 3), np.float32)
    for frame, count in enumerate([4, 5]):
        renderer.begin_frame(frame / 10)
        renderer.render_points("dust", points[:count] + frame, np.float32([1, 2, 3, 4, 5])[:count], colors[:count])
        renderer.render_box("box", (5, 0, 0), (0, 0, 0, 1), (1, 2, 3), color=(1, 0, 0))
        renderer.render_line_strip("rope", [(0, 0, 0), (0, 0, 4)], (0, 1, 0), 0.5)
        renderer.end_frame()
    renderer.save()
    dust = usd_geometry.read(path, "/root/dust", 1)
    assert_allclose(dust["points"], 2 * (points + 1))
    assert_allclose(dust["radii"], [2, 4, 6, 8, 10])
    assert_array_equal(dust["colors"], colors)
    assert usd_geometry.read(path, "/root/box")["points"].max(axis=0).tolist() == [12, 4, 6]
    assert_allclose(usd_geometry.read(path, "/root/rope")["points"][:, :2].max(), 1)
    whole = usd_geometry.read(path)
    assert len(whole["points"]) - len(np.unique(whole["triangles"])) == 4


@pytest.mark.parametrize(("time", "x"), [(0, 0), (0.5, 2), (1, 10), (7, 10)])
def test_points_follow_their_velocities_between_samples(read, time, x):
    motion = "timeSamples = {0: [(0, 0, 0)], 1: [(10, 0, 0)]};"
    motion += "vector3f[] velocities.timeSamples = {0: [(40, 0, 0)], 1: [(40, 0, 0)]};"
    text = f"""(startTimeCode = 0; endTimeCode = 1; timeCodesPerSecond = 10)
        def Points "a" {{ point3f[] points.{motion} }}
        def PointInstancer "b" {{ point3f[] positions.{motion} int[] protoIndices = [0]; rel prototypes = </b/s>
            def Sphere "s" {{}}; }}"""
    assert read(text, "/", time)["points"].tolist() == [[x, 0, 0]] * 2


@pytest.mark.parametrize("instanceable", ["false", "true"])
def test_a_skinned_mesh_is_posed(read, instanceable):
    identity = "[((1,0,0,0), (0,1,0,0), (0,0,1,0), (0,0,0,1))]"
    text = f"""class "Rig" {{
        def Skeleton "bones" (apiSchemas = ["SkelBindingAPI"]) {{ uniform token[] joints = ["j"]
            uniform matrix4d[] bindTransforms = {identity}; uniform matrix4d[] restTransforms = {identity}
            rel skel:animationSource = </Rig/walk>; }}
        def SkelAnimation "walk" {{ uniform token[] joints = ["j"]; quatf[] rotations = [(1,0,0,0)]
            uniform token[] blendShapes = ["other", "up"]; float[] blendShapeWeights = [1, 0.5]
            half3[] scales = [(1,1,1)]; float3[] translations.timeSamples = {{0: [(0,0,0)], 10: [(0,0,10)]}}; }}
        def Mesh "skin" (apiSchemas = ["SkelBindingAPI"]) {{ {MESH} rel skel:skeleton = </Rig/bones>
            uniform token[] skel:blendShapes = ["up"]; rel skel:blendShapeTargets = </Rig/skin/up>
            def BlendShape "up" {{ uniform vector3f[] offsets = [(0,4,0), (0,4,0), (0,4,0)]; }}
            int[] primvars:skel:jointIndices = [0,0,0] (interpolation = "vertex")
            float[] primvars:skel:jointWeights = [1,1,1] (interpolation = "vertex"); }}; }}
        def SkelRoot "a" (references = </Rig>; instanceable = {instanceable}) {{ {moved(1, 0, 0)} }}"""
    for time in (0, 3.5, 10):
        assert_allclose(read(text, "/a/skin", time)["points"], TRIANGLE + np.array([1, 2, time]), atol=1e-6)


def test_primvars_curves_and_tetrahedra(read, caplog):
    found = read("""
        def Mesh "a" { point3f[] points = [(0,0,0), (1,0,0), (1,1,0), (0,1,0), (2,0,0)]
            int[] faceVertexCounts = [4, 3]; int[] faceVertexIndices = [0,1,2,3, 1,4,2]
            texCoord2f[] primvars:map = [(0,0), (1,1)] (interpolation = "faceVarying")
            int[] primvars:map:indices = [0,0,0,0, 1,1,1]
            double[] primvars:heat = [0.1, 2, 3, 4, 5] (interpolation = "vertex")
            int[] primvars:piece = [7, 8] (interpolation = "uniform")
            string[] primvars:tag = ["a", "b"] (interpolation = "uniform")
            color3f[] primvars:displayColor = [(1,0,0), (0,1,0)] (interpolation = "vertex"); }
        def BasisCurves "b" { uniform token type = "linear"; uniform token wrap = "periodic"
            point3f[] points = [(0,0,0), (1,0,0), (1,1,0)]; int[] curveVertexCounts = [3]; float[] widths = [1]; }
        def TetMesh "c" { point3f[] points = [(0,0,0), (1,0,0), (0,1,0), (0,0,1)]
            int4[] tetVertexIndices = [(0,1,2,3)]; }
        def Volume "d" {}
        def Mesh "e" { int[] faceVertexCounts = [3]; int[] faceVertexIndices = [0, 1, 2]; }""")
    assert found["uvs"][:, 0].tolist() == [0] * 6 + [1] * 3 + [0] * 12
    assert found["heat"][0] == 0.1 and found["piece"].tolist() == [7, 7, 8, 0, 0, 0, 0]
    assert found["lines"].tolist() == [[5, 6], [6, 7], [7, 5]] and found["radii"][5] == 0.5
    assert trimesh.Trimesh(found["points"], found["triangles"][3:]).volume == pytest.approx(1 / 6)
    assert all(f"{name} is left out" in caplog.text for name in ("'tag'", "'colors'", "/d", "/e"))


def test_a_far_translation_gives_doubles(read):
    found = read(f'def Mesh "a" {{ {MESH} {moved(412345.01, 0, 5812345.02)} }}')
    assert_array_equal(found["points"], TRIANGLE + np.array([412345.01, 0, 5812345.02]))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("(subLayers = [@gone.usda@]);", "sublayer @gone.usda@"),
        ("(subLayers = [@damaged.usda@]);", "damaged.usda:2"),
        ('def Xform "b" (references = @gone.usda@) {};', "deactivate /b"),
        ('def "b" (payload = @damaged.usda@) {};', "damaged.usda:2"),
        ('def "b" (references = </nothing>) {};', "/nothing"),
        ('def Material "b" (references = @gone.usda@) {};', None),
        ('def Scope "b" (references = @gone.mtlx@) {};', None),
        ('def "b" (active = false; references = @gone.usda@) {};', None),
        ('def Xform "b" { token visibility = "invisible"; def "c" (references = @gone.usda@) {}; };', None),
    ],
)
def test_a_scene_is_not_read_without_a_part_that_could_change_it(read, tmp_path, text, words):
    (tmp_path / "damaged.usda").write_text("#usda 1.0\ndef {{{")
    text += f'def Mesh "a" {{ {MESH} }}'
    if words:
        with pytest.raises(kg.Error, match=words):
            read(text)
    if "subLayers" in text:
        with pytest.raises(kg.Error, match=words):
            usd.read_transform(tmp_path / "a.usda", "/a", 0)
    else:
        assert_array_equal(read(text, "/a" if words else "/")["points"], TRIANGLE)
