"""The path tracer against closed forms."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import warp as wp
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import kernelgraph as kg
from kernelgraph.model import instances
from kernelgraph.model.editing import edits
from kernelgraph.runtime.compiling import background, binaries, builds
from kernelgraph.runtime.compiling.builds import Target
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from kernelgraph.runtime.rendering import tree
from kernelgraph.worker.playback.live import Live
from kernelgraph.worker.previews import raycast
from kernelgraph.worker.protocol.messages import Evaluate, Job
from kernelgraph.worker.protocol.views import View
from kernelgraph_nodes.geometry import shapes
from kernelgraph_nodes.render import scene
from kernelgraph_nodes.render.camera import camera
from kernelgraph_nodes.render.lights import light
from support import DOUBLE, failure, graph_of, kernel, random, run, runner_for

NODE, NONE, WHITE = {"type": "render.scene"}, np.zeros(0), [1, 1, 1]
SKY = light({}, NONE, "sky")
MATTE = {"color": WHITE, "roughness": 1}
FRONT = camera((0, 0, 5), (0, 0, 0), 36)  # it sees from -2.5 to 2.5 at z = 0


def render(threads=None, **values):
    made = run(NODE, {"width": 32, "height": 32, "samples": 64, "lights": SKY} | values, threads=threads)
    return made["image"], made["depth"]


def ball(center=(0, 0, 0), radius=1.0, **more):
    return {"points": np.float32([center]), "radii": np.float32([radius])} | more


def square(half=1.0, **more):
    """In the plane z = 0."""
    points = half * np.float32([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
    return {"points": points, "triangles": np.int32([[0, 1, 2], [0, 2, 3]])} | more


def fog(values, size):
    """A cube around the origin."""
    origin = np.full(3, -size * (len(values) - 1) / 2)
    return {"values": np.float32(values), "origin": origin, "voxel_size": size, "background": 0.0}


def floor_at(x, **values):
    """The light from one point of a white plane, z = 0."""
    view = camera((x + 3, 0, 0.1), (x, 0, 0), 1e5)
    values = {"samples": 4096, "bounces": 0} | values
    return render(geometry=square(50), camera=view, width=1, height=1, **MATTE, **values)[0][0, 0, 0]


@pytest.mark.parametrize(("roughness", "metal"), [(1, 0), (0.4, 0), (0, 0), (1, 1), (0.3, 1), (0, 1)])
def test_white_things_vanish_in_a_white_furnace(roughness, metal):
    wire = {"points": np.float32([[-2, -2, 1], [2, -1, 0]]), "lines": [[0, 1]], "radii": [0.3, 0.3]}
    things = {"geometry": shapes.sphere(1.0, 1, np.zeros(3)), "geometry2": ball((1.5, 1, 0), 0.8), "geometry3": wire}
    smoke = {"volume": fog(random(6, 6, 6), 0.5), "density": 1, "volume_color": WHITE}
    image, depth = render(**things, **smoke, color=WHITE, roughness=roughness, metal=metal, bounces=200, camera=FRONT)
    assert (depth > 0).mean() > 0.2
    assert_allclose(image[image[..., 3] > 0.01, :3], 1, atol=0.01)


@pytest.mark.parametrize("x", [0, 1, 2.5])
def test_a_sphere_hides_its_share_of_the_sky_from_a_plane(x):
    hidden = 0.8**2 * 1.5 / np.hypot(x, 1.5) ** 3
    assert floor_at(x, geometry2=ball((0, 0, 1.5), 0.8)) == pytest.approx(1 - hidden, abs=0.004)


def test_a_sphere_casts_the_shadow_of_an_eclipse():
    sun, blocker = light({}, NONE, "sun", position=(0, 0, 1), size=40), ball((0, 0, 4), 0.8)
    covered = (0.8 / 4) ** 2 / np.sin(np.radians(20)) ** 2
    assert floor_at(0, geometry2=blocker, lights=sun) == pytest.approx(1 - covered, abs=0.005)
    small = light({}, NONE, "sun", position=(1, 0, 1), size=0.5)
    edge = -4 + 0.8 * np.sqrt(2)
    found = [floor_at(x, geometry2=blocker, lights=small, samples=64) for x in (edge - 0.06, edge + 0.06)]
    assert found == pytest.approx([0, np.sqrt(0.5)], abs=0.002)


def test_an_area_light_and_a_picture_of_the_sky_give_their_integrals():
    lamp = light({}, NONE, "area", position=(0, 0, 2), size=90, intensity=0.5)  # its radius is 2, and its radiance 1
    aside = (1 - (4 + 9 - 4) / np.sqrt((4 + 9 + 4) ** 2 - 4 * 9 * 4)) / 2
    assert [floor_at(x, lights=lamp) for x in (0, 3)] == pytest.approx([0.5, aside], rel=0.005)

    picture = np.full((64, 128), 0.1, np.float32)
    picture[20:22, 10:12] = 2000  # bounced rays would seldom find it
    down, around = (np.indices(picture.shape) + 0.5) * np.pi / 64
    expected = np.sum(picture * (np.sin(down) * np.cos(around)).clip(0) * np.sin(down)) * np.pi / 64**2
    assert floor_at(0, lights=light({}, picture, "sky")) == pytest.approx(expected, rel=0.03)


def test_light_bounces_as_in_a_glowing_box():
    inside = {"geometry": shapes.box(np.full(3, 20.0), 1, np.zeros(3)), "camera": FRONT, "emission": 1, "roughness": 1}
    for bounces in (0, 3):
        image, _ = render(**inside, color=[0.7354] * 3, bounces=bounces, samples=4)  # a half, in linear light
        assert image[..., :3].mean() == pytest.approx(sum(0.5**k for k in range(1, bounces + 3)), rel=2e-3)


@pytest.mark.parametrize("density", [0.1, 0.5, 2])
def test_a_volume_absorbs_by_beer_and_lambert(density):
    values = {"volume": fog(np.ones((10, 10, 10)), 0.2), "density": density, "volume_color": [0, 0, 0], "samples": 512}
    values |= {"camera": camera((0, 0, 50), (0, 0, 0), 4000), "width": 2, "height": 2}
    wall = square(5) | {"points": square(5)["points"] - [0, 0, 3]}
    passed = np.exp(-2 * density)
    assert_allclose(render(**values)[0][..., 3], 1 - passed, atol=0.003)
    assert_allclose(render(**values, background="sky")[0][..., :3], passed, atol=0.003)
    unlit = light({}, NONE, "sky", intensity=0)
    assert_allclose(render(**values, geometry=wall, emission=1, lights=unlit, **MATTE)[0][..., :3], passed, atol=0.006)


@pytest.mark.parametrize("focal_length", [24, 50])
def test_the_field_of_view_is_that_of_a_36_mm_film(focal_length):
    image, depth = render(geometry=square(), camera=camera((0, 0, 5), (0, 0, 0), focal_length), width=48)
    assert image[..., 3].sum() == pytest.approx((48 * 2 / 5 * focal_length / 36) ** 2, rel=0.005)
    assert_allclose(depth[depth > 0], 5, rtol=1e-6)


def test_blur_spreads_coverage_by_the_speed_and_by_the_aperture():
    def spread(geometry, view):
        alpha = render(geometry=geometry, camera=view, width=64, height=64, samples=256)[0][..., 3]
        x = (np.arange(64) - 31.5) * 5 / 64
        return np.array([alpha.sum(axis=axis) @ x**2 / alpha.sum() for axis in (0, 1)])

    sharp, exposed = spread(square(0.5), FRONT), camera((0, 0, 5), (0, 0, 0), 36, shutter=0.1)
    moving = square(0.5, velocities=np.tile(np.float32([20, 0, 0]), (4, 1)))
    copy = instances.Copies(square(0.5), {"points": np.zeros((1, 3)), "velocities": np.float32([[20, 0, 0]])})
    for geometry in (moving, instances.joined({}, [copy])):
        assert_allclose(spread(geometry, exposed) - sharp, [2**2 / 12, 0], atol=0.005)
    for focus, radius in ((5, 0), (2.5, 0.5)):
        lens = camera((0, 0, 5), (0, 0, 0), 36, aperture=1, focus=focus)
        assert_allclose(spread(square(0.5), lens) - sharp, radius**2 / 4, atol=0.003)


def test_copies_look_like_the_same_triangles_and_any_number_of_threads_gives_the_same_bits():
    shape = shapes.sphere(0.4, 0, np.zeros(3))
    del shape["normals"]
    each = {"points": random(40, 3) * 4 - 2, "orientations": random(40, 4)[::-1] - 0.5, "colors": random(40, 3) ** 2}
    each |= {"scales": 3 * random(40, 3)[::-1] - 1, "metal": random(40)}
    matrices, count = instances.matrices(copies := instances.Copies(shape, each)), len(shape["points"])
    real = {name: each[name].repeat(count, axis=0) for name in ("colors", "metal")}
    real["points"] = (shape["points"] @ matrices[:, :3, :3].mT + matrices[:, None, :3, 3]).reshape(-1, 3)
    real["triangles"] = (shape["triangles"] + count * np.arange(40)[:, None, None]).reshape(-1, 3)
    values = {"camera": FRONT, "volume": fog(random(4, 4, 4) / 30, 1.0), "lights": {}, "samples": 11}
    image, depth = render(1, geometry=instances.joined({}, [copies]), **values)
    assert_array_equal(render(5, geometry=instances.joined({}, [copies]), **values)[0], image)
    expected, depths = render(geometry=real, **values)
    assert_allclose(depth, depths, atol=1e-4)
    assert abs(image - expected).mean() < 0.003 and (depth > 0).mean() > 0.1


def test_a_texture_lies_by_its_uvs_with_v_up():
    picture = np.float32([[[1, 0, 0], [0, 1, 0]], [[0, 0, 1], [0.7354] * 3]]).repeat(8, axis=0).repeat(8, axis=1)
    uvs = square(0.5)["points"][:, :2] + 0.5
    for given in (uvs, uvs[[0, 1, 2, 0, 2, 3]]):
        image, _ = render(geometry=square(2.5, uvs=given), texture=picture, camera=FRONT, roughness=1, samples=1)
        assert_allclose(image[8::16, 8::16, :3], [[[1, 0, 0], [0, 1, 0]], [[0, 0, 1], [0.5] * 3]], atol=1e-3)


def test_map_coordinates_look_as_they_would_at_the_origin():
    near = shapes.sphere(1.0, 1, np.zeros(3))
    far = near | {"points": near["points"].astype(float) + np.array([5e5, 0, 4e6])}
    assert_allclose(render(geometry=far, samples=1)[1], render(geometry=near, samples=1)[1], atol=1e-3)
    view = camera((5e5, 0, 4e6 + 5), (5e5, 0, 4e6), 36)
    assert_allclose(render(geometry=far, camera=view)[1], render(geometry=near, camera=FRONT)[1], atol=1e-3)


def test_what_is_not_finite_is_left_out_and_the_rest_is_framed():
    geometry = {"points": np.float32([[7, 7, 7], [np.nan, 0, 0], [0, np.inf, 0]]), "radii": [1, 1, 1]}
    image, _ = render(geometry=geometry, volume=fog(np.full((2, 2, 2), np.nan), 1.0) | {"origin": [7, 7, 7]}, lights={})
    assert np.isfinite(image).all() and image[16, 16, 3] == 1 and not image[[0, -1], :, 3].any()


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"geometry": square() | {"triangles": [[0, 1, 9]]}}, "input 'geometry': a triangle uses point 9"),
        ({"geometry2": square(metal=[1, 0])}, "'metal' has shape (2,); give it a number for each of the 4 points"),
        ({"geometry": {"heat": [1.0]}}, "has no attribute 'points'"),
        ({"camera": square()}, "has no attribute 'position'"),
        ({"volume": fog(np.ones((2, 2, 2, 3)), 1.0)}, "must hold one number at each"),
        ({"texture": [1.0, 2.0]}, "input 'texture' has shape (2,)"),
    ],
)
def test_it_says_what_is_wrong_with_an_input(values, words):
    assert words in str(failure(NODE, values))


def glowing(folder, **nodes):
    """A picture whose linear light is 0.5 all over, which is 188 in sRGB."""
    values = {"geometry": {name: array.tolist() for name, array in square(9).items()}, "width": 200, "height": 150}
    values |= {"samples": 6, "color": [0.7354] * 3, "roughness": 1}
    return graph_of(
        eye={"type": "render.camera", "values": {"position": [0, 0, 5]}},
        sky={"type": "render.light", "values": {"kind": "sky"}},
        k=NODE | {"values": values, "links": {"camera": "eye.camera", "lights": "sky.lights"}},
        graded={"type": "math.multiply", "values": {"b": 1.0}, "links": {"a": "k.image"}},
        encoded={"type": "color.linear_to_srgb", "links": {"color": "graded.result"}},
        **{name: node | {"values": {"path": str(folder / node["values"])}} for name, node in nodes.items()},
    )


def writer(link, file):
    return {"type": "file.write_image", "links": {"image": link}, "values": file}


def test_linear_light_is_encoded_once_for_the_viewer_and_for_a_png_and_not_for_exr(tmp_path):
    files = {"a": writer("graded.result", "a.png"), "b": writer("encoded.result", "b.png")}
    graph = glowing(tmp_path, **files, c=writer("k.image", "c.exr"))
    live = Live(Job(graph), Evaluator(graph, Options()))
    views = tuple((View(node), "") for node in ("k", "graded", "encoded"))
    for preview in live.evaluate(Evaluate(Job(graph), views, write=True)).previews:
        assert_allclose(preview.data, np.broadcast_to([188, 188, 188, 255], (150, 200, 4)), atol=1)
    for name in "ab":
        assert_allclose(np.asarray(Image.open(tmp_path / f"{name}.png"))[..., :3], 188, atol=1)
    assert_allclose(run({"type": "file.read_image"}, {"path": str(tmp_path / "c.exr")})["rgb"], 0.5, atol=1e-3)


def test_the_editor_refines_to_the_bits_of_a_run_and_never_keeps_a_rough_picture(tmp_path):
    graph = edits.set_value(glowing(tmp_path), "k", "roughness", 0.3)
    finished = kg.Runner(edits.add_node(graph, "out", {"type": "output", "links": {"value": "k.image"}})).run()["out"]
    live = Live(Job(graph), evaluator := Evaluator(graph, Options(), 2**28))

    def is_finished(graph=None, **request):
        answer = live.evaluate(Evaluate(graph and Job(graph), **request))
        is_same = np.array_equal(evaluator.results["graded"].values["result"].array, finished)
        assert is_same or answer.is_rough
        return not answer.is_rough and is_same

    assert not is_finished(graph) and not is_finished(refine=True)
    assert not is_finished(edits.set_value(graph, "k", "metal", 1.0))
    assert not is_finished(graph)  # as after an undo
    assert any(is_finished(refine=True) for _ in range(10_000))
    assert is_finished(graph)

    evaluator.invalidate()
    assert not is_finished(graph) and is_finished(write=True)
    cache = {"type": "file.cache", "links": {"value": "graded.result"}, "values": {"path": str(tmp_path / "frames")}}
    for keeper in ({"type": "feedback", "links": {"initial": "graded.result"}}, cache):
        evaluator.invalidate()
        assert not is_finished(graph)
        assert is_finished(edits.add_node(graph, "keeper", keeper))


def hold_back(monkeypatch, source, may_compile):
    """Makes a module of Warp's own slow to compile."""
    module, load = wp.get_module(source.__name__), binaries.load
    module.unload()
    monkeypatch.setattr(background, "_under_way", {})
    monkeypatch.setattr(binaries, "load", lambda *all: (all[0] is not module or may_compile.wait(100)) and load(*all))


def test_a_thumbnail_is_put_off_until_the_ray_tracer_is_compiled(monkeypatch):
    graph, may_compile = graph_of(ball={"type": "geometry.sphere"}), threading.Event()
    (live := Live(Job(graph), Evaluator(graph, Options()))).evaluate(Evaluate(Job(graph)))
    hold_back(monkeypatch, raycast, may_compile)
    answer = live.update_thumbnails(frozenset())
    assert not answer.thumbnails and not answer.is_up_to_date
    may_compile.set()
    while not answer.is_up_to_date:
        answer = live.update_thumbnails(frozenset())
    assert [thumbnail.pixels[80, 112, 3] for thumbnail in answer.thumbnails.values()] == [255]


@pytest.mark.parametrize("part", ["tree", "tracer"])
def test_the_editor_goes_on_while_the_renderer_is_compiled(tmp_path, monkeypatch, part):
    graph, may_compile, translate = glowing(tmp_path), threading.Event(), builds.translate
    graph = edits.add_node(graph, "twice", kernel(DOUBLE, values={"x": [1.0]}))

    def held_back(kernel_key):
        assert "depth_at" not in kernel_key.sources.own or may_compile.wait(100)
        return translate(kernel_key)

    if part == "tree":
        hold_back(monkeypatch, tree, may_compile)
        scene._solids.cache_clear()
    else:
        monkeypatch.setattr(builds, "translate", held_back)
    live = Live(Job(graph), evaluator := Evaluator(graph, Options(), 2**28))
    for x in (2.0, 3.0):
        assert live.evaluate(Evaluate(Job(edits.set_value(graph, "twice", "x", [x])), refine=True)).is_rough
        assert evaluator.results["twice"].values["y"].array == 2 * x
        assert not evaluator.results["k"].values["image"].array.any()
    may_compile.set()
    live.evaluate(Evaluate(None, write=True))
    assert_allclose(evaluator.results["k"].values["image"].array[..., 3], 1)


@pytest.mark.slow
def test_its_kernel_compiles_to_ptx():
    runner = runner_for(NODE, {"width": 2, "height": 2}, device="cpu")
    runner.run()
    own = runner._evaluator.kernels.builds
    (kernel_key,) = {stage for known, _, _ in own._known for stage in getattr(known, "stages", [known])}
    for_cuda = replace(kernel_key, threaded=False, cuda=True, reduces_in_blocks=True, block_dim=256)
    assert b".entry" in own._compile(for_cuda, Target(None)).module.code(None, 256)[1]
