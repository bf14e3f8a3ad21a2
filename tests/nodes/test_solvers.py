"""The linear solvers: their answers, their refusals, their gradients, and the programs that they become."""

import subprocess
import sys

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_equal
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

import kernelgraph as kg
from kernelgraph.model.editing import edits
from manual import blocks
from oracles.solvers import laplacian, springs
from support import graph_of, output, typed

slow = pytest.mark.slow
BOUNDARIES = ["dirichlet", "neumann", "periodic"]
# x minus the divergence of k times its gradient, along a rod whose ends are insulated.
ROD = """
@wp.kernel
def rod(x: wp.array[wp.float64], k: wp.array[wp.float64], y: wp.array[wp.float64]):
    i = wp.tid()
    before, after = wp.max(i - 1, 0), wp.min(i + 1, x.shape[0] - 1)
    y[i] = x[i] + k[before] * (x[i] - x[before]) + k[i] * (x[i] - x[after])
"""


@pytest.fixture
def random():
    return np.random.default_rng(5)


def given(runner, values):
    for name, value in values.items():
        runner.set(name, value)
    return runner


def solver(id, options=None, **inputs):
    results = {name: output(f"k.{name}") for name in ("x", "iterations", "residual")}
    runner = kg.Runner(graph_of(k={"type": id}, **results), "cpu", **options or {})
    return given(runner, {f"k.{name}": value for name, value in inputs.items()})


def poisson(**inputs):
    return solver("solve.poisson", **inputs).run()


def triplets(matrix):
    matrix = sparse.coo_array(matrix)
    return {"rows": matrix.row, "columns": matrix.col, "values": matrix.data.astype(float)}


def obstacles(random, shape):
    """Blobs that leave the other cells in one piece."""
    regions, _ = ndimage.label(ndimage.gaussian_filter(random.normal(size=shape), 1.5) < 0.05)
    return regions != np.bincount(regions.ravel())[1:].argmax() + 1


def rod_graph(operator=None):
    operator = operator or {"type": "kernel", "code": ROD}
    links = {"b": "b.value", "guess": "guess.value", "product": "rod.y"}
    return graph_of(
        **{name: typed("double[]") for name in ("b", "guess", "k")},
        rod=operator | {"links": {"x": "guess.value", "k": "k.value"}},
        solve={"type": "solve.cg_operator", "links": links, "values": {"tolerance": 1e-13}},
        x=output("solve.x"),
    )


def rod_answer(k, b):
    difference = np.diff(np.eye(len(b)), axis=0)
    return np.linalg.solve(np.eye(len(b)) + difference.T @ np.diag(k[:-1]) @ difference, b)


def check_gradients(random, runner, values):
    """Against central differences, along a random direction for each value."""
    seed = random.normal(size=given(runner, values).run()["x"].shape)
    for name, gradient in runner.vjp({"x": seed}, list(values)).items():
        step, ends = 1e-5 * random.normal(size=np.shape(values[name])), []
        for sign in (1, -1, 0):
            runner.set(name, values[name] + sign * step)
            ends.append(np.vdot(seed, runner.run()["x"]))
        assert np.vdot(gradient, step) == pytest.approx((ends[0] - ends[1]) / 2, rel=1e-5, abs=1e-11), name


@pytest.mark.parametrize("shapes", [[(2, 1), (3, 50), (37, 22)], pytest.param([(2, 1, 3), (9, 14, 11)], marks=slow)])
def test_poisson_agrees_with_scipy(shapes, random):
    runner = solver("solve.poisson", tolerance=1e-12)
    for shape, boundary in ((shape, boundary) for shape in shapes for boundary in BOUNDARIES):
        solid = obstacles(random, shape) if min(shape) > 3 else np.zeros(shape, bool)
        fluid, rhs = ~solid.ravel(), random.normal(size=shape)
        matrix = laplacian(shape, boundary, solid)[fluid][:, fluid]
        if boundary != "dirichlet":  # tying one cell down changes x only by a constant
            rhs -= rhs[~solid].mean()
            matrix = matrix - sparse.coo_array(([1.0], ([0], [0])), matrix.shape)
        expected = spsolve(matrix.tocsc(), rhs[~solid])
        found = given(runner, {"k.rhs": rhs, "k.boundary": boundary, "k.solid": solid}).run()
        assert_allclose(found["x"][~solid], expected - expected.mean() * (boundary != "dirichlet"), atol=1e-8)
        assert not found["x"][solid].any() and found["iterations"] < 60


def test_a_manufactured_solution_converges_at_second_order_in_as_many_iterations():
    errors, counts, runner = [], [], solver("solve.poisson", tolerance=1e-9)
    for n in (31, 63, 127, 255):
        x, y = np.mgrid[1 : n + 1, 1 : n + 1] / (n + 1)
        exact = x * (1 - x) * np.exp(x) * np.sin(np.pi * y)
        runner.set("k.rhs", (-x * (x + 3) * np.exp(x) * np.sin(np.pi * y) - np.pi**2 * exact) / (n + 1) ** 2)
        errors.append(abs((found := runner.run())["x"] - exact).max())
        counts.append(found["iterations"])
    assert_allclose(np.diff(np.log2(errors)), -2, atol=0.02)
    assert max(counts) <= min(counts) + 2 <= 13


def test_poisson_starts_from_a_guess_and_takes_any_scale(random):
    rhs = random.normal(size=(20, 30))
    first = (runner := solver("solve.poisson", rhs=rhs)).run()
    again = given(runner, {"k.guess": first["x"]}).run()
    assert again["iterations"] == 0 < first["iterations"]
    for scale in (0, 1e-60, 1e60):
        assert_allclose(given(runner, {"k.rhs": scale * rhs}).run()["x"], scale * first["x"], atol=scale * 1e-4)


def test_poisson_refuses_what_has_no_answer(random):
    rhs, ring = random.normal(size=(12, 12)) + 1, np.pad(np.pad(np.zeros((4, 4), bool), 1, constant_values=True), 3)
    runner = solver("solve.poisson", {"checked": False}, rhs=rhs, boundary="neumann", solid=ring)
    for values, message in [
        ({}, r"singular \(relative residual 0\.\d+\).*remove_mean"),
        ({"k.remove_mean": True}, r"singular.*relative residual.*enclose"),
        ({"k.screening": 0.1, "k.max_iterations": 1}, r"did not converge.*relative residual 0\.\d"),
        ({"k.rhs": rhs * np.nan}, "NaN"),
        ({"k.rhs": rhs[1:]}, r"'solid' has shape \(12, 12\)"),
        ({"k.rhs": rhs[0]}, "2 or 3 axes"),
    ]:
        with pytest.raises(kg.Error, match=message):
            given(runner, values).run()


def test_taking_away_the_mean_of_a_constant_leaves_nothing():
    assert not poisson(rhs=np.full((31, 17), 0.1), boundary="periodic", remove_mean=True)["x"].any()


def test_cg_agrees_with_scipy_and_assembles_once(random):
    rows, columns, values = springs(random, n := 500)
    runner = solver("solve.cg", rows=rows, columns=columns, values=values, b=np.zeros(n), tolerance=1e-12)
    assert_equal(runner.run(), {"x": np.zeros(n), "iterations": 0, "residual": 0})
    first = runner.stats.launches
    given(runner, {"k.values": 2 * values, "k.b": -np.zeros(n)}).run()
    assert runner.stats.launches - first == first - 2  # all but the two for the pattern
    b = random.normal(size=n)
    x = given(runner, {"k.b": b}).run()["x"]
    assert_allclose(x, spsolve(sparse.csc_array((2 * values, (rows, columns))), b), atol=1e-10)
    assert given(runner, {"k.guess": x, "k.tolerance": 1e-10}).run()["iterations"] == 0


def test_cg_refuses_what_has_no_answer():
    good, runner = -laplacian((6, 5)), solver("solve.cg", b=np.arange(30.0))
    for inputs, message in [
        (triplets(-laplacian((6, 5), "neumann")), r"singular.*relative residual"),
        (triplets(good - 2 * sparse.eye_array(30)), r"not positive definite \(relative residual"),
        (triplets(-good), "not above 0 in row 29"),
        (triplets(sparse.triu(good)), "not symmetric"),
        (triplets(-laplacian((31, 1))), "triplet 90 lies outside"),
        (triplets(good) | {"values": np.ones(3)}, "give each one"),
        (triplets(good) | {"max_iterations": 2}, r"did not converge.*relative residual 0\.\d"),
    ]:
        with pytest.raises(kg.Error, match=message):
            given(runner, {f"k.{name}": value for name, value in inputs.items()}).run()


@pytest.mark.parametrize("optimize", [True, pytest.param(False, marks=slow)])
@pytest.mark.parametrize("is_group", [False, True])
def test_the_operator_is_a_kernel_or_a_group(is_group, optimize, random):
    inner = {"type": "kernel", "code": ROD, "links": {"x": "x.value", "k": "k.value"}}
    group = {"type": "group", "nodes": {"x": typed("double[]"), "k": typed("double[]"), "a": inner, "y": output("a.y")}}
    runner = kg.Runner(rod_graph(group if is_group else None), "cpu", optimize=optimize)
    given(runner, {"b": (b := random.normal(size=40)), "guess": np.zeros(40)})
    for k in random.uniform(1, 9, (2, 40)):
        assert_allclose(given(runner, {"k": k}).run()["x"], rod_answer(k, b), atol=1e-10)
    with pytest.raises(kg.Error, match="not positive definite"):
        given(runner, {"k": -k}).run()


def test_an_operator_of_vectors_that_changes_with_time():
    graph = graph_of(
        start=typed("vec3[]") | {"values": {"value": [[1, 2, 3], [4, 5, 6]]}},
        state={"type": "feedback", "links": {"initial": "start.value", "next": "solve.x"}},
        clock={"type": "time"},
        factor={"type": "math.add", "links": {"a": "clock.frame"}, "values": {"b": 1.5}},
        scale={"type": "math.multiply", "links": {"a": "state.value", "b": "factor.result"}},
        solve={
            "type": "solve.cg_operator",
            "links": {"b": "state.value", "guess": "state.value", "product": "scale.result"},
        },
        x=output("solve.x"),
    )
    assert_allclose(kg.Runner(graph, "cpu").run(frames=3)["x"] * 1.5 * 2.5 * 3.5, [[1, 2, 3], [4, 5, 6]], rtol=1e-5)


def test_the_product_must_come_from_the_guess():
    runner = kg.Runner(edits.set_link(rod_graph(), ("rod", "x"), ("b", "value")), "cpu")
    with pytest.raises(kg.Error, match="'product' must be computed from"):
        given(runner, dict.fromkeys(("b", "guess", "k"), np.ones(3))).run()


@pytest.mark.parametrize("boundary", ["dirichlet", pytest.param("neumann", marks=slow)])
def test_the_gradients_of_poisson(boundary, random):
    runner = solver("solve.poisson", boundary=boundary, remove_mean=True, tolerance=1e-13)
    check_gradients(random, runner, {"k.rhs": random.normal(size=(9, 12))})
    runner.set("k.solid", obstacles(random, (9, 12)))
    check_gradients(random, runner, {"k.rhs": random.normal(size=(9, 12)), "k.screening": np.float64(0.2)})


def test_the_gradients_of_cg_take_one_more_solve(random):
    rows, columns, values = springs(random, 60)
    runner = solver("solve.cg", rows=rows, columns=columns, tolerance=1e-13)
    check_gradients(random, runner, {"k.values": values, "k.b": random.normal(size=60)})
    before = runner.stats.launches
    count = runner.run()["iterations"]
    runner.vjp({"x": random.normal(size=60)}, ["k.b"])
    assert runner.stats.launches - before < 3 * 8 * (count + 5)


@slow
def test_the_gradients_of_an_operator(random):
    values = {"b": random.normal(size=20), "k": random.uniform(1, 9, 20), "guess": random.normal(size=20)}
    check_gradients(random, kg.Runner(rod_graph(), "cpu"), values)


@slow
@pytest.mark.parametrize("id", ["solve.poisson", "solve.cg", "solve.cg_operator"])
def test_a_package_and_a_script_solve_and_refuse(id, random, tmp_path):
    b, k = random.normal(size=30), random.uniform(1, 9, 30)
    if id == "solve.cg_operator":
        graph = rod_graph()
        for name, value in {"guess": 0 * b, "k": k}.items():
            graph = edits.set_value(graph, name, "value", value.tolist())
    else:
        b = b if id == "solve.cg" else b.reshape(5, 6)
        values = {name: array.tolist() for name, array in triplets(-laplacian((6, 5))).items() if b.ndim == 1}
        node = {"type": id, "values": values, "links": {"b" if b.ndim == 1 else "rhs": "b.value"}}
        graph = graph_of(b=typed("double[]" if b.ndim == 1 else "double[,]"), k=node, x=output("k.x"))
    (graph := edits.set_value(graph, "b", "value", b.tolist())).save(tmp_path / "g.kgraph")
    expected = kg.Runner(graph, "cpu").run()["x"]

    def python(*arguments):
        return subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True)

    for command, file in (("build", "g.kgpack"), ("export", "g.py")):
        assert not (done := python("-m", "kernelgraph", command, "g.kgraph", "-o", file)).returncode, done.stderr
    assert_equal((package := kg.load_package(tmp_path / "g.kgpack")).run()["x"], expected)
    assert not given(package, {"b": 0 * b}).run()["x"].any()
    with pytest.raises(kg.Error, match="NaN"):
        given(package, {"b": b * np.nan}).run()
    for scale in (1, 0, np.nan):
        np.save(tmp_path / "b.npy", scale * b)
        done = python("g.py", "--set", "b=@b.npy", "--out", "out")
        if np.isnan(scale):
            assert done.returncode and "NaN" in done.stderr
        else:
            assert not done.returncode, done.stderr
            assert_allclose(np.load(tmp_path / "out/x.npy"), scale * expected, atol=1e-9)


def test_the_manuals_operator():
    assert_allclose(kg.Runner(kg.loads(blocks("docs/solvers.md", "toml")[0])).run()["result"], [1, 2, 5, 2, 1])


@slow
def test_smoke_rises_and_a_moving_collider_pushes_the_air_aside():
    probes = {"density": "k.density", "velocity": "k.velocity"}
    smoke = {"type": "sim.smoke", "values": {"resolution": 24}}
    runner = kg.Runner(graph_of(k=smoke, **{name: output(link) for name, link in probes.items()}), "cpu")
    first, later = (ndimage.center_of_mass(runner.run(frames=frames)["density"]) for frames in (1, 90))
    assert later[1] > first[1] + 2 and later[::2] == pytest.approx(first[::2], abs=0.05)

    given(runner, {"k.buoyancy": 0, "k.vorticity": 0, "k.radius": 9}).run(frames=1)
    ball = trimesh.creation.icosphere(2, 0.4)
    for frame in range(50):  # until it is in the middle of the box
        points = ball.vertices + np.array([0, 1.5 + (frame - 48) / 120, 0])
        made = given(runner, {"k.collider": {"points": np.float32(points), "triangles": np.int32(ball.faces)}}).step()
    up = made["velocity"][..., 1]
    assert not made["density"][7:9, 11:13, 7:9].any() and made["density"][0].all()
    assert_allclose(up[7:9, 11:13, 7:9], 0.5, atol=1e-3)
    assert up[8, 17, 8] > 0.05 and up[2, 12, 8] < -0.01  # as in potential flow: onwards ahead, and back at the side


@slow
def test_a_gradient_goes_through_frames_of_smoke(random):
    smoke = {"type": "sim.smoke", "values": {"resolution": 10, "radius": 0.5}}
    runner = kg.Runner(graph_of(k=smoke, x=output("k.velocity")), "cpu")
    seed = random.normal(size=given(runner, {"k.pressure.tolerance": 1e-7}).run()["x"].shape)
    ends = [np.vdot(seed, given(runner, {"k.buoyancy": value}).run(frames=4)["x"]) for value in (4.1, 3.9, 4)]
    gradient = runner.vjp({"x": seed}, ["k.buoyancy"], frames=4)["k.buoyancy"]
    assert gradient == pytest.approx((ends[0] - ends[1]) / 0.2, rel=0.01)
