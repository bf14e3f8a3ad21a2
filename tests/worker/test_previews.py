import pickle
from dataclasses import replace

import numpy as np
import pytest
import trimesh

from kernelgraph.model.editing import edits
from kernelgraph.model.types import parse_type
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from kernelgraph.runtime.value import Value
from kernelgraph.worker.playback.timeline import Timeline
from kernelgraph.worker.previews import Previewer
from kernelgraph.worker.previews.pictures import picture
from kernelgraph.worker.previews.subject import Subject
from kernelgraph.worker.protocol.scenes import Camera
from kernelgraph.worker.protocol.views import Region, View
from kernelgraph_nodes.geometry import shapes
from support import graph_of, output, random, typed

TRIANGLE = {"points": np.eye(3), "triangles": np.array([[0, 1, 2]])}
PLACE = {"origin": np.ones(3), "voxel_size": np.array(0.1), "background": np.array(0.0)}


def subject(type, data):
    return Subject(Value(parse_type(type), data))


def preview(type, data, **options):
    return subject(type, data).preview(View("k", **options))


def every_view(type, data):
    """Each kind with each attribute and channel, as a preview and as a picture. Gives the kinds."""
    shown = subject(type, data)
    kinds = [kind for kind in shown.kinds() if kind != "history"]
    for kind in kinds:
        for attribute in shown.preview(View("k", kind=kind)).attributes or [""]:
            view = View("k", kind=kind, attribute=attribute, size=(40, 30), sort=0, region=Region(-3, 1, 900, 2))
            first = shown.preview(view)
            assert (first.kind, first.attribute) == (kind, attribute)
            for channel in first.scale.channels if first.scale else [None]:
                pixels = picture(shown, replace(view, channel=channel))
                assert pixels is None if first.sheet else (pixels.shape[0] == 30 or pixels.shape[1] == 40)
    return kinds


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("type", "shape", "kind"),
    [
        ("float", (), "table"),
        ("mat33", (3, 3), "table"),
        ("float[]", (9,), "curve"),
        ("float[]", (1,), "table"),
        ("float[]", (0,), "table"),
        ("vec3[,]", (4, 0, 3), "table"),
        ("float[,]", (4, 0), "table"),
        ("vec3[]", (9, 3), "points"),
        ("vec2[]", (9, 2), "points"),
        ("mat22[]", (9, 2, 2), "table"),
        ("float[,]", (9, 3), "image"),
        ("vec2[,]", (4, 5, 2), "image"),
        ("color4[,]", (4, 5, 4), "image"),
        ("vec3[,,]", (3, 1, 5, 3), "slice"),
        ("color3[,,]", (3, 1, 5, 3), "image"),
        ("color4[]", (9, 4), "colors"),
        ("float[,,,]", (2, 3, 4, 5), "image"),
        ("any", (9, 3), "points"),
        ("any", (9, 9, 3), "image"),
        ("any", (), "table"),
    ],
)
def test_the_kind_follows_the_type_and_every_offered_view_works(type, shape, kind):
    for fill in (0.5, np.nan, np.inf, random(*shape), (random(*shape) - 0.5) * 3e38 * 2, random(*shape) * 1e-42):
        assert every_view(type, np.full(shape, fill, np.float32))[0] == kind


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int64", "uint64", "float16", "float64"])
def test_every_kind_of_number_can_be_shown(dtype):
    for shape in [(9,), (9, 3), (6, 7), (6, 7, 2), (6, 7, 4)]:
        assert "table" in every_view("any", (random(*shape) * 100).astype(dtype))
    shown = preview("any", np.array([[0, 1, 0, 1, 1]], dtype), colormap="gray")
    assert shown.data[0, :, 0].tolist() == [0, 255, 0, 255, 255]


@pytest.mark.parametrize(
    ("type", "bundle", "first"),
    [
        ("bundle", TRIANGLE, "mesh"),
        ("bundle", TRIANGLE | {"colors": random(3, 4), "radii": random(2), "normals": random(3)}, "mesh"),
        ("bundle", TRIANGLE | {"velocities": np.zeros((3, 3)), "radii": np.array([np.nan, -1, np.inf])}, "mesh"),
        ("bundle", TRIANGLE | {"triangles": np.array([[0, 1, 3]])}, "points"),
        ("bundle", {"points": np.eye(3, dtype=int), "lines": np.array([[0, 2]])}, "lines"),
        ("bundle", {"points": np.full((2, 3), np.nan)}, "points"),
        ("bundle", {"points": np.zeros((0, 3)), "triangles": np.zeros((0, 3), int)}, "table"),
        ("bundle", {"points": np.array(1.0), "colors": np.array(1.0)}, "table"),
        ("bundle", {"heat": random(5, 6), "flow": random(5, 6, 2)}, "image"),
        ("bundle", {}, "attributes"),
        ("volume", {"values": random(4, 5, 3), "voxel_size": np.array(0.1)}, "slice"),
        ("volume", {"values": random(4, 5, 3)} | PLACE, "volume"),
        ("volume", {"values": random(4, 5, 3) - 0.5} | PLACE, "slice"),
        ("volume", {"nanovdb": np.zeros(9, np.uint8)}, "volume"),
        ("string", "some words", "table"),
    ],
)
def test_a_bundle_is_offered_only_the_views_that_it_can_fill(type, bundle, first):
    assert every_view(type, bundle)[0] == first


def test_levels_channels_and_colours_for_what_is_not_finite():
    row = np.array([[-1, 0, 3, np.nan, np.inf]], np.float32)
    shown = preview("float[,]", row, colormap="gray")
    assert shown.data[0].tolist() == [[0] * 3, [64] * 3, [255] * 3, [255, 0, 255], [0, 255, 255]]
    assert (shown.summary, shown.non_finite) == ("float[,]  5 × 1 (w × h)  from -1 to 3", "1 NaN, 1 infinite")
    assert np.flatnonzero(shown.scale.histogram).tolist() == [0, 32, 127]
    assert preview("float[,]", row, colormap="gray", levels=(1, -1)).data[0, :3, 0].tolist() == [255, 128, 0]
    assert preview("float[,]", row).data[0, 0].tobytes().hex() == "440154"  # where viridis starts
    assert preview("double[,]", 1e9 + np.array([[0, 1e-3]]), colormap="gray").data[0, :, 0].tolist() == [0, 255]

    photo = random(5, 6, 4)
    assert np.abs(preview("color4[,]", photo).data - photo * 255).max() <= 0.501
    assert np.abs(preview("color4[,]", photo, channel="g").data - photo[..., 1:2] * 255).max() <= 0.501
    brighter = preview("color4[,]", photo, levels=(0, 0.5)).data
    assert np.abs(brighter - np.minimum(photo * [2, 2, 2, 1], 1) * 255).max() <= 0.501  # alpha is left alone


def test_big_arrays_are_reduced_and_show_their_detail_on_demand():
    (curve := random(1_000_003))[777_777] = 50
    curve[777_778] = np.inf
    shown = preview("float[]", curve)
    assert len(shown.data) <= 2000 and shown.data.max() == 50
    near = preview("float[]", curve, region=Region(500_000, 0, 500_100, 0))
    assert (near.data[near.x == 500_042] == curve[500_042]).all() and 500_042 in near.x

    photo = (random(2000, 1500, 3) * 255).astype(np.uint8)
    whole, part = preview("any", photo, size=(400, 500), region=Region(1900, -20, 2100, 130)).plane.tiles
    assert (whole.pixels == photo[::4, ::4]).all() and (part.pixels == photo[1900:, :130]).all()


def test_a_volume_is_cut_along_any_axis_and_its_arrows_lie_in_the_slice():
    field = np.arange(3 * 4 * 5, dtype=np.float32).reshape(3, 4, 5)
    shown = preview("float[,,]", field, kind="image", axis=1, slices=(99,), colormap="gray")
    assert np.abs(shown.data[..., 0] - field[:, 3] / 59 * 255).max() <= 0.501
    pixel = preview("float[,,]", field, kind="image", as_text=True, axis=2, slices=(4,), region=Region(2, 1, 3, 2))
    assert pixel.text == "[2, 1, 4] = 49.0"

    def direction(type, shape, vector, **options):
        head, tail = preview(type, np.full(shape, vector, np.float32), kind="arrows", **options).plane.strokes[0]
        return pytest.approx((head - tail) / np.linalg.norm(head - tail))

    assert direction("vec2[,]", (4, 5, 2), [3, -4]) == [0.6, -0.8]
    assert direction("vec3[,,]", (3, 4, 5, 3), [3, 99, 4], axis=1) == [0.6, 0.8]  # seen from above
    assert direction("vec3[,,]", (3, 4, 5, 3), [3, 4, 99]) == [0.6, -0.8]
    assert direction("vec3[,,]", (3, 4, 5, 3), [99, 4, 3], axis=0) == [0.6, -0.8]


@pytest.mark.parametrize(("axis", "lit", "shape"), [(None, (0, 2), (4, 3)), (0, (0, 1), (4, 5)), (1, (1, 2), (5, 3))])
def test_a_volumes_slices_have_y_up(axis, lit, shape):
    place, field = (2, 3, 1), np.zeros((3, 4, 5), np.float32)
    field[place] = 1
    cut = {"axis": axis, "slices": (place[2 if axis is None else axis],), "colormap": "gray"}
    pixels = preview("float[,,]", field, **cut).data[..., 0]
    assert pixels.shape == shape and np.argwhere(pixels).tolist() == [list(lit)]
    assert preview("float[,,]", field, **cut, as_text=True, region=Region(*lit, 0, 0)).text == "[2, 3, 1] = 1.0"


def test_a_list_of_colours_is_drawn_as_stripes():
    colors = Value(parse_type("vec3[]"), np.eye(3, dtype=np.float32))
    for shown in (subject("color3[]", colors.array), Subject(colors, {"colors": colors})):
        pixels = picture(shown, View("k", size=(30, 30)))
        assert (pixels[:, 5::10, :3] == 255 * np.eye(3)).all()
    assert preview("color3[]", colors.array, as_text=True, region=Region(1, 700, 2, 701)).text == "[2] = 0.0, 0.0, 1.0"
    assert preview("color3[]", random(2_000_000, 3), size=(180, 90)).data.shape == (90, 180, 3)


def test_a_box_has_sharp_edges_and_a_sphere_none():
    made = shapes.box(np.full(3, 2.0), 8, np.zeros(3))
    shades = preview("bundle", made, ray_cast=True, size=(120, 120), ground=False).data
    assert np.sort(np.bincount(shades[shades[..., 3] > 0, 0]))[-3:].sum() > 0.95 * np.count_nonzero(shades[..., 3])
    made = shapes.sphere(1.0, 2, np.zeros(3))
    assert (preview("bundle", made).scene.normals == made["normals"]).all()


def test_a_table_sorts_all_its_rows_and_sends_few():
    bundle = {"points": random(50_000, 3), "id": np.arange(50_000) + 2**60, "origin": np.zeros(3)}
    bundle["points"][123, 1] = np.nan
    order = sorted(set(range(50_000)) - {123}, key=bundle["points"][:, 1].tolist().__getitem__)
    shown = preview("bundle", bundle, kind="table", sort=1, region=Region(30_000, 0, 50_000, 0))
    assert shown.headers == ("points.x", "points.y", "points.z", "id") and len(pickle.dumps(shown)) < 300_000
    assert shown.sheet.labels[:50] == list(map(str, order[30_000:30_050]))
    copied = preview(
        "bundle", bundle, kind="table", as_text=True, sort=1, descending=True, region=Region(0, 1, 1, 4)
    ).text
    assert copied == f"nan\t{bundle['points'][123, 2]!s}\t{2**60 + 123}"
    assert preview("vec2[,]", random(3, 4, 2), kind="table").sheet.labels[6] == "1, 2"


def traced(mesh, camera, size):
    """Which triangle each pixel sees, or -1, by solving for every ray and triangle."""
    rows, columns = np.indices(size[::-1]).reshape(2, -1) + 0.5
    places = zip((columns - size[0] / 2) / size[1], 0.5 - rows / size[1], strict=True)
    rays = np.array([camera.point_at(x, y) for x, y in places]) - camera.eye
    a, b, c = np.moveaxis(mesh.triangles, 1, 0)
    systems = np.stack(np.broadcast_arrays(a - b, a - c, rays[:, np.newaxis]), axis=-1)
    u, v, t = np.moveaxis(np.linalg.solve(systems, (a - camera.eye)[..., np.newaxis])[..., 0], -1, 0)
    depths = np.where((u >= 0) & (v >= 0) & (u + v <= 1) & (t > 0.01), t, np.inf)
    return np.where(np.isfinite(depths).any(axis=1), depths.argmin(axis=1), -1).reshape(size[::-1])


@pytest.mark.parametrize("distance", [6, 0.4], ids=["outside", "among them"])
def test_the_ray_caster_sees_the_nearest_triangle(distance):
    mesh = trimesh.Trimesh(random(36, 3) * 2 - 1, np.arange(36).reshape(12, 3), process=False)
    colors = np.eye(3)[np.arange(36) // 3 % 3]
    camera = Camera((0.1, 0, 0), distance, turn=0.7, tilt=-0.3)
    bundle = {"points": mesh.vertices, "triangles": mesh.faces, "colors": colors}
    pixels = preview("bundle", bundle, ray_cast=True, camera=camera, size=(64, 48), ground=False).data
    seen = traced(mesh, camera, (64, 48))
    assert len(np.unique(seen)) > 3
    assert (np.where(pixels[..., 3], pixels[..., :3].argmax(axis=2), -1) != np.where(seen < 0, -1, seen % 3)).sum() <= 2


def test_a_picture_frames_everything_and_draws_balls_and_lines_where_they_are():
    sphere = trimesh.creation.icosphere(4, radius=1e-3).apply_translation([0.5, 0, 0])
    view = View("k", size=(90, 120), ground=False)
    solid = picture(subject("bundle", {"points": sphere.vertices, "triangles": sphere.faces}), view)[..., 3] / 255
    ball = picture(subject("bundle", {"points": np.ones((1, 3)), "radii": np.array([7.0])}), view)[..., 3] / 255
    assert solid.shape == (120, 90) and not solid[:, [0, -1]].any() and (solid[35:85, 20:70] == 1).all()  # no cracks
    assert solid.sum() == pytest.approx(ball.sum(), rel=0.1) and ball.sum() > 0.5 * np.pi * 45**2
    rows, columns = np.nonzero(picture(subject("vec2[]", np.array([[0.0, 0], [1, 1]])), replace(view, kind="lines")))[
        :2
    ]
    assert np.abs(rows + columns - 104).max() <= 2 and np.ptp(columns) > 75  # rising to the right


def test_normals_that_a_deformer_has_left_behind_do_not_shade_the_mesh():
    sphere = trimesh.creation.icosphere(0)
    bundle = {"points": sphere.vertices, "triangles": sphere.faces, "normals": sphere.vertices}
    assert np.allclose(preview("bundle", bundle).scene.normals, sphere.vertices)
    squashed = preview("bundle", bundle | {"points": sphere.vertices * [1, 0.3, 1]})
    assert squashed.scene.normals is None and squashed.text == "shaded flat: its normals do not fit"


def python(line, **links):
    code = f"def compute(inputs, outputs):\n    with np.errstate(all='ignore'):\n        outputs.y = {line}"
    inputs = {name: "int" if name == "frame" else "float[]" for name in links}
    return {"type": "python", "inputs": inputs, "outputs": {"y": "float[]"}, "code": code, "links": links}


def test_the_node_that_made_a_nan_stays_marked_and_a_history_follows_the_frames():
    graph = graph_of(
        start=typed("float[]", [5.5, 90]),
        state={"type": "feedback", "links": {"initial": "start.value", "next": "square.y"}},
        fall=python("inputs.x - 1", x="state.value"),
        root=python("np.sqrt(inputs.x)", x="fall.y"),
        square=python("inputs.x ** 2", x="root.y"),
        result=output("square.y"),
    )
    evaluator, previewer, history = Evaluator(graph, Options()), Previewer(), View("result", kind="history")
    timeline = Timeline(evaluator, lambda: previewer.record(evaluator, [history]))

    def marked_at(frame):
        timeline.jump_towards(frame)
        timeline.run_to(frame, frozenset(["result"]), np.inf)
        previewer.nan_sources.trace(timeline)
        timeline.evaluate()
        assert evaluator.frame == frame
        return [name for name in graph.nodes if previewer.thumbnail(evaluator, name, "").is_first_non_finite]

    assert [marked_at(frame) for frame in (2, 9, 12, 5, 4)] == [[], ["root"], ["root"], ["root"], []]
    shown = previewer.preview(evaluator, history, "")
    assert shown.x.tolist() == list(range(13)) and shown.data[:, 1] == pytest.approx(89 - shown.x, rel=1e-5)
    assert np.isnan(shown.data[:, 0]).tolist() == [frame >= 5 for frame in range(13)]
    assert previewer.preview(evaluator, history, shown.key) is None

    timeline.edit(edits.set_value(graph, "start", "value", [np.inf, 1]))
    assert marked_at(0) == ["start"] and previewer.preview(evaluator, history, "").x.tolist() == [0]
    thumbnail = previewer.thumbnail(evaluator, "result", "")
    assert (thumbnail.nans, thumbnail.infinities, str(thumbnail.ports["value"])) == (
        0,
        1,
        "float[]  2  [inf, 0.0], 1 infinite",
    )
    assert previewer.thumbnail(evaluator, "result", thumbnail.key) is None
