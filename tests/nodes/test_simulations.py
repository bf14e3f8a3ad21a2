"""The simulations over many frames, against their physics."""

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_equal
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import cKDTree

import kernelgraph as kg
from oracles.geometry import as_geometry, as_trimesh
from packages import build
from support import graph_of, output, random, run, runner_for, typed

BALL = as_geometry(trimesh.creation.icosphere(3, 0.5))
SLAB = as_geometry(trimesh.creation.box(bounds=[[-5, -2, -5], [5, -1, 5]]))


def simulate(id, frames, options=None, **inputs):
    return runner_for({"type": id}, inputs, **options or {}).run(frames)


def sheet(side=16, **inputs):
    return run({"type": "geometry.grid"}, {"rows": side, "columns": side} | inputs)["geometry"]


def stretch(cloth, rest):
    return as_trimesh(cloth).edges_unique_length / as_trimesh(rest).edges_unique_length


def test_a_standing_wave_has_the_period_that_its_speed_gives():
    mode = np.tile(np.cos(np.pi * (np.arange(41) + 0.5) / 41), (5, 1))  # half a wave, in 41 cells of 0.1
    pond = {"size": [4, 1], "rows": 5, "columns": 41, "initial": mode, "speed": 8.2, "damping": 0, "rain": 0}
    assert_allclose(simulate("sim.waves", 30, **pond)["k.height"], -mode, atol=2e-3)


def test_rain_keeps_the_level_and_a_wall_shelters_what_is_behind_it():
    rained = simulate("sim.waves", 60, rain=20, damping=0)["k.height"]
    assert 0.01 < abs(rained).max() < 0.3 and abs(rained.mean()) < 1e-5
    column = np.indices((9, 9))[1]
    initial = random(9, 9) * (column < 4)
    height = simulate("sim.waves", 60, rows=9, columns=9, rain=0, initial=initial, walls=column == 4)["k.height"]
    assert not height[:, 4:].any() and not np.allclose(height, initial)
    assert height.sum() == pytest.approx(initial.sum(), rel=1e-5)


@pytest.mark.parametrize("surface", [{"lower": [-5, -1, -5]}, {"collider": SLAB}])
def test_a_particle_bounces_and_slides_as_it_is_told(surface):
    def after(frames, point, velocity, **inputs):
        given = {"points": [point], "velocities": [velocity]}
        return simulate("sim.particles", frames, geometry=given, radius=0.1, **surface, **inputs)["k.geometry"]

    bounced = after(20, [0, -0.5, 0], [1, -3, 0], gravity=[0, 0, 0], bounce=0.5, friction=0)
    assert_allclose(bounced["velocities"], [[1, 1.5, 0]], atol=1e-4)
    stopped = after(30, [0, -0.9, 0], [2, 0, 0], bounce=0, friction=0.5)
    assert_allclose(stopped["points"], [[2**2 / (2 * 0.5 * 9.8), -0.9, 0]], atol=5e-3)


def test_a_crowded_start_settles_into_a_pile():
    points = np.vstack([random(300, 3) * 0.6 - 0.3, np.zeros((10, 3))])
    box = {"lower": [-0.4, -0.4, -0.4], "upper": [0.4, 2, 0.4]}
    pile = simulate("sim.particles", 120, geometry={"points": points}, **box)["k.geometry"]
    assert not cKDTree(pile["points"]).query_pairs(0.09)
    assert abs(pile["points"]).max() <= 0.35 + 1e-6
    assert np.linalg.norm(pile["velocities"], axis=1).mean() < 0.05


def test_particles_that_are_added_join_in():
    runner = runner_for({"type": "sim.particles"}, {"geometry": {"points": [[0.0, 0, 0]]}})
    runner.run(9)
    runner.set("k.geometry", {"points": [[0.0, 0, 0], [1, 0, 0]]})
    assert_allclose(runner.step()["k.geometry"]["velocities"][:, 1], [-9.8 * 10 / 60, -9.8 / 60], rtol=1e-4)


@pytest.mark.parametrize(("id", "gap"), [("sim.particles", 0.05), ("sim.cloth", 0.02)])
def test_a_moving_collider_carries_what_lies_on_it(id, gap):
    runner = runner_for({"type": id}, {"geometry": sheet(4, center=[0, gap - 1, 0]), "friction": 2})
    if id == "sim.particles":
        runner.set("k.bounce", 0)
    for frame in range(20):
        runner.set("k.collider", SLAB | {"points": SLAB["points"] + np.array([1, 6, 0]) * frame / 60})
        carried = runner.step()["k.geometry"]
    assert_allclose(carried["points"][:, 1], gap - 1 + 6 * 19 / 60, atol=1e-3)
    assert_allclose(carried["velocities"], [[1, 6, 0]] * 16, atol=0.05)


def test_hanging_cloth_keeps_its_lengths_and_streams_in_the_wind():
    rest = sheet(size=[1, 1])
    hung = simulate("sim.cloth", 100, geometry=rest, pinned=[0, 15])["k.geometry"]
    assert_equal(hung["points"][[0, 15]], rest["points"][[0, 15]])
    assert_allclose(stretch(hung, rest), 1, atol=0.02)
    assert hung["points"][:, 1].min() < -0.9
    blown = simulate("sim.cloth", 100, geometry=rest, pinned=[0, 15], wind=[0, 0, -20])["k.geometry"]
    assert blown["points"][:, 2].mean() < -0.75
    assert_allclose(stretch(blown, rest), 1, atol=0.05)


def test_cloth_drapes_over_a_ball_and_reaches_the_floor():
    rest = sheet(21, center=[0, 0.6, 0])
    draped = simulate("sim.cloth", 60, geometry=rest, collider=BALL, floor=-0.3)["k.geometry"]
    assert np.linalg.norm(draped["points"], axis=1).min() > 0.51
    assert_allclose([draped["points"][:, 1].min(), draped["points"][:, 1].max()], [-0.28, 0.52], atol=0.01)
    assert_allclose(stretch(draped, rest), 1, atol=0.05)


@pytest.mark.slow
def test_springs_and_tethers_are_those_of_the_mesh():
    mesh = trimesh.creation.torus(1, 0.4, 40, 5)
    mesh.vertices += np.random.default_rng(1).uniform(-0.02, 0.02, mesh.vertices.shape)
    geometry, count = as_geometry(mesh), len(mesh.vertices)
    points = geometry["points"] = np.vstack([geometry["points"], np.float32([[9, 9, 9]])])  # one that no pin reaches
    runner = runner_for(
        {"type": "sim.cloth"}, {"geometry": geometry, "pinned": [3, -101], "bending": 0.25}, optimize=False
    )
    runner.run()
    springs = runner._evaluator.results["k.tethers"].values["springs"].host

    stiffness = np.zeros((count + 1, count + 1))
    for pairs, value in ((mesh.face_adjacency_unshared, 0.25), (mesh.edges, 1)):
        stiffness[tuple(pairs.T)] = stiffness[tuple(pairs.T[::-1])] = value
    (own, other), totals = stiffness.nonzero(), stiffness.sum(axis=1)
    assert_equal(springs["other"], other)
    assert_equal(springs["first"], np.searchsorted(own, np.arange(count + 2)))
    assert_allclose(springs["weight"], stiffness[own, other] / np.maximum(totals[own], totals[other]), 1e-6)
    lengths = (stiffness > 0) * np.linalg.norm(points[:, None] - points, axis=2)
    reach, _, pin = dijkstra(lengths, indices=[3, 100], min_only=True, return_predecessors=True)
    assert_equal(springs["pin"], [*pin[:count], -1])
    assert_allclose(springs["reach"][:count], reach[:count], 1e-6)


@pytest.mark.slow
def test_a_package_of_cloth_takes_another_mesh_and_other_pins(tmp_path):
    links = {"geometry": "mesh.value", "pinned": "pins.value"}
    graph = graph_of(
        mesh=typed("bundle"), pins=typed("int[]"), k={"type": "sim.cloth", "links": links}, out=output("k.geometry")
    )
    mesh = sheet(12)
    package = kg.load_package(build(tmp_path / "a.kgpack", graph, {"mesh": mesh, "pins": [0]}))
    torn = mesh | {"triangles": np.vstack([mesh["triangles"][:-30], mesh["triangles"][:30]])}
    for runner in (runners := (package, kg.Runner(graph, "cpu"))):
        runner.set("mesh", torn)
        runner.set("pins", [11])
    assert_equal(*(runner.run(3) for runner in runners))


def test_pins_follow_the_input_and_any_mesh_is_stable():
    fan = as_geometry(trimesh.creation.cone(0.5, 1, 60))  # two of its points have 60 neighbours
    runner = runner_for({"type": "sim.cloth"}, {"pinned": [0], "bending": 1})
    for frame in range(40):
        runner.set("k.geometry", fan | {"points": (moved := fan["points"] + [frame / 60, 0, 0])})
        carried = runner.step()["k.geometry"]
    assert_allclose(carried["points"][0], moved[0], atol=1e-5)
    assert_allclose(stretch(carried, fan), 1, atol=0.05)


@pytest.mark.parametrize(
    ("id", "change"), [("sim.waves", {"rows": 50}), ("sim.cloth", {"geometry": BALL})], ids=["waves", "cloth"]
)
def test_another_size_starts_afresh(id, change):
    inputs = {"rain": 60} if id == "sim.waves" else {"geometry": sheet()}
    runner = runner_for({"type": id}, inputs)
    runner.run(5)
    for name, value in change.items():
        runner.set(f"k.{name}", value)
    now, fresh = runner.step()["k.geometry"]["points"], simulate(id, 1, **inputs | change)["k.geometry"]["points"]
    assert now.shape == fresh.shape
    assert np.linalg.norm(now[:, 1]) == pytest.approx(np.linalg.norm(fresh[:, 1]), rel=0.05)


@pytest.mark.parametrize("id", ["sim.waves", "sim.particles", "sim.cloth"])
@pytest.mark.sampled(every=3)
def test_it_uses_every_core_and_gives_the_same_on_one(id):
    inputs = {} if id == "sim.waves" else {"geometry": sheet(40, center=[0, 0.5, 0]), "collider": BALL}
    runner = runner_for({"type": id}, inputs, device="cpu", threads=3)
    assert_equal(runner.run(4), simulate(id, 4, {"device": "cpu", "threads": 1}, **inputs))
    serial = {name for name, result in runner._evaluator.results.items() if "one core" in (result.note or "")}
    # Scatters, and reductions too small to share.
    assert serial <= {"k.shade", "k.unique", "k.tethers.relax", "k.compare", "k.track", "k.largest"}


@pytest.mark.parametrize(
    ("id", "inputs", "expected"),
    [
        ("sim.waves", {"force": np.ones((3, 4))}, r"force must have shape \[rows, columns\]"),
        ("sim.waves", {"speed": 1e6}, "lower speed"),
        ("sim.particles", {"geometry": BALL, "upper": [2, -3, 2]}, "lower must be below upper"),
        ("sim.particles", {"geometry": {"points": [[0.0, 0, 0]], "radii": [0.0]}}, "above 0"),
        ("sim.cloth", {"geometry": SLAB, "pinned": [8]}, "the numbers of points that the mesh has"),
        ("sim.cloth", {"geometry": SLAB, "pinned": [0.5]}, "the numbers of points that the mesh has"),
        ("sim.cloth", {"geometry": SLAB, "pinned": [True, False]}, "a bool for each point"),
        ("sim.cloth", {"geometry": SLAB | {"triangles": [[0, 1, 9]]}}, "a point that the mesh lacks"),
        ("sim.cloth", {"geometry": SLAB | {"triangles": [[0, 1, -1]]}}, "a negative point"),
        ("sim.cloth", {"geometry": SLAB | {"points": SLAB["points"] * np.nan}}, "NaN"),
        ("sim.cloth", {"geometry": {"points": SLAB["points"]}}, "no attribute 'triangles'"),
    ],
)
def test_bad_input_is_refused(id, inputs, expected):
    with pytest.raises(kg.Error, match=expected):
        simulate(id, 1, **inputs)
