"""Each example is checked against its subject, compiles for CUDA, and is laid out tidily."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from scipy import integrate, interpolate, ndimage, optimize
from scipy.spatial import cKDTree

import kernelgraph as kg
from kernelgraph.editor import application
from kernelgraph.editor.canvas.mirror import Mirror
from kernelgraph.editor.canvas.view import View
from kernelgraph.model import examples, fitting, instances, library
from kernelgraph.model.editing import edits
from kernelgraph.model.wiring import Wiring
from kernelgraph.runtime.compiling.builds import Target
from sampling import is_sampled, slow_unless
from support import output

every_example = pytest.mark.parametrize("name", examples.paths())
SLOW = "dahlia", "plume", "heater"  # their nodes have tests of their own


def runner(name, device, values=None, **probes):
    """Each probe is one more output."""
    graph = kg.load(examples.paths()[name])
    for label, link in probes.items():
        graph = edits.add_node(graph, f"probe_{label}", output(link) | {"name": label})
    result = kg.Runner(graph, device=device)
    for port, value in (values or {}).items():
        result.set(port, value)
    return result


def mesh_of(geometry):
    return trimesh.Trimesh(geometry["points"], geometry["triangles"], process=False)


def fitted(name, device, **probes):
    """As the Fit panel does it. Gives the values and the outputs."""
    example = runner(name, device, **probes)
    fit = example.fit()
    fit.run(fitting.steps(kg.load(examples.paths()[name])))
    return fit.values, example.run()


def aim(device):
    """The throw that it finds bounces once, and by the schoolbook's formulas ends in the hoop."""
    x, up, z = fitted("aim", device)[0]["throw"]
    speed = np.sqrt(up**2 + 2 * 9.8 * (1 - 0.12))
    rest = 2 - (up + speed) / 9.8
    np.testing.assert_allclose(
        [2 * x - 2, 0.12 + 0.8 * speed * rest - 4.9 * rest**2, 2 * z], [1.8, 1.5, -0.6], atol=0.03
    )


def arcade(device):
    """Rays down the open aisle end on the floor's tiles, just where they cross its plane."""
    picture = runner("arcade", device).run()["picture"]
    row, column = np.mgrid[220:300, :400]
    x, y = column / 400 - 0.5, 0.375 - row / 400
    reach = -1.5 / (0.08 + y)
    x, z = 0.4 + reach * (0.2 + 0.95 * x), 1.2 + reach * (0.3 * x - 0.65)
    is_green = (np.floor(x + z) + np.floor(x - z)) % 2 == 0
    looks_green = picture[row, column, 1] > picture[row, column, 0]
    assert (is_green == looks_green)[(abs(x) < 1.5) & (z > -6)].mean() > 0.9


def attractor(device):
    """On the attractor, the mean of x squared is 8/3 of the mean height."""
    points = runner("attractor", device).run()["points"]
    assert (points[:, 0] ** 2).mean() == pytest.approx(8 / 3 * points[:, 1].mean(), rel=0.05)


def beads(device):
    """They all land in the tray, and stay out of each other and of the paddle."""
    results = runner("beads", device, start="fill.geometry", beads="pour.geometry").run(frames=91)
    points, radius = results["beads"]["points"], results["beads"]["radii"][0]
    assert len(points) == len(results["start"]["points"]) > 1000
    assert abs(points[:, ::2]).max() < 1.2 and 0 < points[:, 1].min() < points[:, 1].max() < 1
    assert np.percentile(cKDTree(points).query(points, 2)[0][:, 1], 1) > 1.7 * radius
    assert not (abs(points - [0, 0.22, 0]) < [0.08, 0.22, 1]).all(axis=1).any()  # after a quarter turn


def cloth(device):
    """It falls on the ball, but not into it, and its edges keep their lengths."""
    results = runner("cloth", device, rest="sheet.geometry", now="drape.geometry").run(frames=60)
    rest, now = mesh_of(results["rest"]), mesh_of(results["now"])
    stretch = abs(now.edges_unique_length / rest.edges_unique_length - 1)
    assert stretch.mean() < 0.02 and np.percentile(stretch, 99) < 0.15
    assert 0.59 < np.linalg.norm(now.vertices - [0, 0, 0.1], axis=1).min() < 0.65
    assert now.vertices[:, 1].min() < 0
    np.testing.assert_allclose(now.vertices[[0, 44]], rest.vertices[[0, 44]], atol=1e-5)


def coral(device):
    simulation = runner("coral", device, state="state.value")
    state = simulation.run(frames=5)["state"].astype(float)
    for _ in range(16):
        spread = sum(np.roll(state, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * state
        u, v = state[..., 0], state[..., 1]
        state = state + spread * [0.2, 0.1] + np.stack([0.0545 * (1 - u) - u * v * v, u * v * v - 0.1165 * v], -1)
    np.testing.assert_allclose(simulation.step()["state"], state, atol=1e-5)


def crane(device):
    """With the fitted keys, SciPy's pendulum ends at rest over the mark too."""
    values, outputs = fitted("crane", device)
    frames, speeds = np.arange(0, 60, 10), values["speed"]
    slopes = interpolate.PchipInterpolator(frames / 20, speeds).derivative()(frames / 20) * [0, 1, 1, 1, 1, 0]
    speed = interpolate.CubicHermiteSpline(frames / 20, speeds, slopes)

    def swing(time, state):
        push = speed(time, 1) if time < 2.5 else 0
        return state[1], -(push * np.cos(state[0]) + 9.8 * np.sin(state[0])) / 1.5

    angle, turning = integrate.solve_ivp(swing, (0, 3), (0, -speeds[0] / 1.5), max_step=0.01).y[:, -1]
    assert outputs["loss"] < 1e-3 and speed.integrate(0, 2.5) == pytest.approx(3, abs=0.05)
    assert abs(angle) < 0.05 and abs(turning) < 0.1


def dahlia(device):
    """The petals stay instances, a golden angle apart, and open without going through the floor, where they show."""
    values = {"render.width": 32, "render.height": 18, "render.samples": 2}
    flower = runner("dahlia", device, values, petals="petals.geometry")
    reaches = []
    for frames in (1, 96):
        results = flower.run(frames=frames)
        (petals,) = instances.split(results["petals"])[1]
        x, y, z = (instances.matrices(petals)[:, :3] @ np.insert(petals.shape["points"], 3, 1, axis=1).T).swapaxes(0, 1)
        turns = np.diff(np.arctan2(*petals.each["points"].T[::2])) % (2 * np.pi)
        np.testing.assert_allclose(turns, np.pi * (3 - np.sqrt(5)), atol=1e-3)
        middle, corner = results["shot"][7:11, 14:18].mean(axis=(0, 1)), results["shot"][:2, :2].mean(axis=(0, 1))
        assert y.min() > 0 and middle[0] > middle[2] and corner[0] < corner[2]
        reaches.append(np.hypot(x, z).max())
    assert reaches[1] > 1.4 * reaches[0]


def decay(device):
    """It finds what SciPy does."""

    def swing(t, size, damping, rate, phase):
        return size * np.exp(-damping * t) * np.cos(rate * t + phase)

    table = np.loadtxt(examples.FOLDER / "decay.csv", delimiter=",", skiprows=2)
    best, _ = optimize.curve_fit(swing, *table.T, p0=[3.2, 0.22, 2.1, 0.5])
    np.testing.assert_allclose(list(fitted("decay", device)[0].values()), best, rtol=0.01)


def diffusion(device):
    assert fitted("diffusion", device)[0]["rate"] == pytest.approx(0.15, rel=0.04)


def flock(device):
    """Alignment brings neighbours' headings together, and separation keeps them apart."""

    def nearest(**values):
        birds = runner("flock", device, values, birds="steer.birds").run(frames=60)["birds"]
        np.testing.assert_allclose(np.linalg.norm(birds["velocities"], axis=1), 2, rtol=1e-5)
        gaps, others = cKDTree(birds["points"]).query(birds["points"], [2])
        return gaps.mean(), np.linalg.norm(birds["velocities"] - birds["velocities"][others[:, 0]], axis=1).mean()

    gap, disagreement = nearest()
    assert disagreement < 0.6 * nearest(alignment=0)[1]
    assert gap > 1.5 * nearest(separation=0)[0]


def halftone(device):
    """From a distance, the print looks like the photo."""
    results = runner("halftone", device, photo="photo.rgb").run()
    printed, photo = (results[name].reshape(15, 40, 20, 40, 3).mean(axis=(1, 3)) for name in ("picture", "photo"))
    assert np.corrcoef(printed.ravel(), photo.ravel())[0, 1] > 0.98


def harmonics(device):
    spectrum = np.abs(np.fft.rfft(runner("harmonics", device).run()["wave"]))[2:40:2] / 1000
    np.testing.assert_allclose(spectrum, [4 / np.pi / n * (n % 2) * (n < 16) for n in range(1, 20)], atol=1e-4)


def heater(device):
    values = fitted("heater", device)[0]
    np.testing.assert_allclose([*values["heater"], values["power"]], [0.88, 0.42, 1.2], atol=0.01)


def jelly(device):
    """The blocks fall freely at first. They end in the tray, with their volume and about their shape."""
    blocks = runner("jelly", device)
    np.testing.assert_allclose(blocks.run(frames=6)["jelly"]["velocities"].mean(axis=0), [0, -0.98, 0], atol=1e-3)
    end = blocks.run(frames=150)["jelly"]
    assert (abs(end["points"] - [0, 0.5, 0]) < [1.15, 0.56, 0.85]).all()
    assert np.linalg.det(end["stretch"]).mean() == pytest.approx(1, abs=0.1)
    np.testing.assert_allclose(np.linalg.svd(end["stretch"]).S.mean(axis=0), 1, atol=0.25)


def julia(device):
    """The smooth count is within a step of the plain one, except where rounding decides."""
    results = runner("julia", device, z="plane.result", steps="escape.steps").run()
    z, u = results["z"][::4, ::4] @ [1, 1j], 0.515 * np.exp(1j * np.radians(165))
    count = np.zeros(z.shape)
    for _ in range(200):
        is_near = abs(z) <= 16
        z[is_near] = z[is_near] ** 2 + u - u * u
        count += is_near
    assert count.max() > 100 and (abs(results["steps"][::4, ::4] - count) < 1.1).mean() > 0.99


def marbles(device):
    """With no gloss, the middle of the picture has the paint of the big marble."""
    middle = runner("marbles", device, {"gloss": 0}).run()["picture"][180, 280] ** 2
    paint = 1 + np.cos(6.3 + np.array([0, -2.1, 2.1]))
    np.testing.assert_allclose(middle / middle.sum(), paint / paint.sum(), atol=0.01)


def maze(device):
    """The way is as long as the flood took, and no square of it can be spared."""
    results = runner("maze", device, plan="dig.steps", steps="flood.steps", way="retrace.way").run()
    floor, steps, way = results["plan"] > -2, results["steps"], results["way"]
    assert ndimage.label(floor)[1] == ndimage.label(way)[1] == 1
    assert way[1, 1] and way[-2, -2] and floor[way].all()
    assert way.sum() - 1 == steps[-2, -2] == steps.max()
    for square in np.argwhere(way)[1:-1]:
        blocked = floor.copy()
        blocked[tuple(square)] = False
        regions = ndimage.label(blocked)[0]
        assert regions[1, 1] != regions[-2, -2]


def metaballs(device):
    """The mesh is closed, and lies where the balls' influences add up to the level."""
    scene = runner("metaballs", device, centers="drift.centers")
    for frames in (1, 40):
        results = scene.run(frames=frames)
        mesh = mesh_of(results["mesh"])
        assert mesh.is_volume
        distances = np.linalg.norm(mesh.vertices[:, np.newaxis] - results["centers"], axis=2)
        np.testing.assert_allclose((np.maximum(1 - (distances / 0.5) ** 2, 0) ** 3).sum(axis=1), 0.35, atol=0.02)
        assert (results["mesh"]["normals"] * mesh.vertex_normals).sum(axis=1).mean() > 0.99


def network(device):
    results = fitted("network", device, photo="photo.rgb")[1]
    assert (results["picture"] - results["photo"]).std() < 0.3 * results["photo"].std()


def ocean(device):
    """Each wave has the frequency that deep water gives it, and the water gathers under the crests."""
    sea = runner("ocean", device)
    frames = [sea.step()["sea"]["points"].reshape(128, 128, 3) for _ in range(61)]
    before, now, after = (np.fft.fft2(points[..., 1]) / 128**2 for points in frames[::30])
    k = 2 * np.pi * np.fft.fftfreq(128, 100 / 128)
    frequency = np.sqrt(9.81 * np.hypot(k, k[:, np.newaxis]))
    np.testing.assert_allclose(before + after, 2 * np.cos(0.5 * frequency) * now, atol=1e-5)
    x, height, z = frames[0].transpose(2, 0, 1)
    assert abs(height.mean()) < 1e-4 and 0.3 < height.std() < 3
    for spacing in (np.gradient(x, axis=1), np.gradient(z, axis=0)):
        assert np.corrcoef(spacing.ravel(), height.ravel())[0, 1] < -0.2


def plume(device):
    """The smoke rises round the ball and shows in the render."""
    values = {"air.resolution": 32, "shot.width": 32, "shot.height": 18, "shot.samples": 1}
    shot = runner("plume", device, values)
    first, last = shot.run(frames=1), shot.run(frames=75)
    smoke = last["smoke"]
    places = smoke["origin"] + smoke["voxel_size"] * np.argwhere(smoke["values"] > 0.05)
    assert places[:, 1].max() > 1 and np.linalg.norm(places - [0.07, 0.95, 0.12], axis=1).min() > 0.1
    assert last["picture"][6:13, 13:19, 2].mean() > 1.5 * first["picture"][6:13, 13:19, 2].mean()


def pond(device):
    """Drops move water but add none, apart from the few that the edge cuts."""
    height = runner("pond", device, water="waves.water").run(frames=120)["water"][..., 0]
    assert abs(height.mean()) < 0.05 * height.std()


def slits(device):
    """The water is calm where one gap is half a wavelength further off than the other."""
    tank = runner("slits", device, height="waves.height", position="plan.result")
    x, y = tank.run(frames=200)["position"].transpose(2, 0, 1)
    swing = np.ptp([tank.step()["height"] for _ in range(20)], axis=0)
    wavelengths = abs(np.hypot(x - 0.45, y + 1.3) - np.hypot(x + 0.45, y + 1.3)) / (0.8 / 3.2)
    calm, ahead, aside = (swing[(abs(y + 0.2) < 0.1) & (abs(wavelengths - n) < 0.05)].mean() for n in (0.5, 0, 1))
    assert calm < 0.25 * min(ahead, aside)


def smoke(device):
    """The pressure takes the divergence out of the flow, and the smoke rises."""

    def divergence(flow):
        return np.diff(flow[..., 0], axis=1, append=0) + np.diff(flow[..., 1], axis=0, append=0)

    box = runner("smoke", device, before="burn.flow", after="project.flow", smoke="burn.smoke")
    box.run(frames=60)
    for tolerance, share_left in ((0.2, 0.2), (1e-4, 1e-3)):
        box.set("project.tolerance", tolerance)
        results = box.step()
        assert divergence(results["after"]).std() < share_left * divergence(results["before"]).std()
    assert not results["after"][:, 0, 0].any() and not results["after"][0, :, 1].any()
    assert results["smoke"].min() >= 0 and 0.5 < results["smoke"][:190].max() <= 1


def splash(device):
    """In a still tank the water comes to rest, level, with about the volume that it had."""
    water = runner("splash", device, {"rocking": 0, "viscosity": 60}).run(frames=180)["water"]
    x, y, z = water["points"].T
    assert len(x) == 3000 and abs(x).max() < 0.86 and abs(z).max() < 0.46 and y.min() > -0.01
    assert np.linalg.norm(water["velocities"], axis=1).mean() < 0.15
    depth = 3000 * 0.05**3 / ((1.7 + 0.05) * (0.9 + 0.05))  # the outermost have their centres on the walls
    for part in (x < -0.3, abs(x) < 0.3, x > 0.3):
        assert 2 * y[part].mean() + 0.05 == pytest.approx(depth, rel=0.2)


def trails(device):
    """In still air, a trail is the brightest that its pixel has been, less its fading."""
    example = runner("trails", device, {"drift": 0.0, "seconds": 0.04}, lights="key.lights", trails="expose.trails")
    frames = [example.step() for _ in range(4)]
    expected = np.max([frame["lights"] / 2**age for age, frame in enumerate(reversed(frames))], axis=0)
    np.testing.assert_allclose(frames[-1]["trails"], expected, atol=0.002)
    assert 0.001 < (expected > 0.05).mean() < 0.05


def twist(device):
    """Wringing moves the points, but keeps the mesh closed and its volume the same."""
    scene = runner("twist", device, carved="carve.geometry")
    for frames in (1, 150):
        carved, wrung = (mesh_of(scene.run(frames=frames)[name]) for name in ("carved", "mesh"))
        assert wrung.is_volume and wrung.volume == pytest.approx(carved.volume, rel=0.005)
        assert abs(wrung.vertices - carved.vertices).max() > 0.5


@pytest.mark.parametrize("name", [pytest.param(n, marks=slow_unless(n not in SLOW)) for n in examples.paths()])
def test_it_is_true_to_its_subject(name, device):
    globals()[name](device)


@pytest.mark.parametrize("name", [name for name in examples.paths() if is_sampled(name, one_in=4)])
@pytest.mark.sampled(every=4)
def test_every_kernel_that_it_runs_compiles_to_ptx(name):
    """Those in groups and library nodes too. One that several examples share comes from the cache."""
    nodes = kg.load(examples.paths()[name]).nodes
    renders = [label for label, node in nodes.items() if node["type"] == "render.scene"]
    example = runner(name, "cpu", {f"{label}.{side}": 16 for label in renders for side in ("width", "height")})
    example.run(frames=2)
    builds = example._evaluator.kernels.builds
    assert builds._known
    for_cuda = {"threaded": False, "cuda": True, "reduces_in_blocks": True, "block_dim": 256}
    for kernel_key in {stage for known, _, _ in builds._known for stage in getattr(known, "stages", [known])}:
        module = builds._compile(replace(kernel_key, **for_cuda), Target(None)).module
        assert b".entry" in module.code(None, 256)[1]


@pytest.fixture(scope="session")
def qapp():
    return application.start()


def with_its_groups(wiring):
    yield wiring
    for inner in wiring.inner.values():
        yield from with_its_groups(inner)


@every_example
def test_it_is_described_and_listed(name):
    graph = kg.load(examples.paths()[name])
    assert graph.setting("title") and graph.setting("description")
    assert any(node["type"] == "note" and node["text"] for node in graph.nodes.values())
    assert all(node.get("doc") for node in graph.nodes.values() if node["type"] == "input")
    assert f"| `{name}` |" in (Path(__file__).parents[1] / "docs/gallery.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "file",
    [*examples.paths().values(), *(spec.file for spec in library.installed().values() if spec.file)],
    ids=lambda file: file.stem,
)
def test_no_two_of_its_nodes_overlap(file, qtbot):
    qtbot.addWidget(view := View())
    mirror = Mirror(view)
    for wiring in with_its_groups(Wiring(kg.load(file), library.installed())):
        assert all("position" in node for node in wiring.graph.nodes.values())
        mirror.update(wiring, is_editable=True)
        items = [item for item in mirror.nodes.values() if item.spec.type != "backdrop"]
        for a, b in itertools.combinations(items, 2):
            assert not a.sceneBoundingRect().intersects(b.sceneBoundingRect()), (a.name, b.name)
        mirror.clear()
