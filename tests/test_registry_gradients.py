"""Every floating-point input of every library node: its gradient agrees with finite differences, or is refused."""

from dataclasses import replace
from typing import Annotated

import numpy as np
import pytest

import clips
import kernelgraph as kg
from kernelgraph.model import instances
from kernelgraph.model.declare import operator_ports
from kernelgraph.model.library import installed
from kernelgraph.model.specs import CORE, EXPRESSION, spec_of
from kernelgraph.model.types import ELEMENTS, element_named
from oracles import Case, Typed
from sampling import is_sampled, slow_unless
from support import graph_of, typed

# The inputs that have no gradient, of nodes that are not declared to have none. Their descriptions say so.
WITHOUT = {
    "file.read_video": {"offset"},
    "spatial.sample_volume": {"volume"},
    "spatial.signed_distance": {"geometry"},
    "geometry.particles_from_mesh": {"geometry", "spacing", "jitter"},
}
FORMULA = "a ** b * sin(a) + (min(a, b) / sqrt(b) if a > 0.5 else clamp(a * b, 0, 1) % 0.3)"
SCENE = '#usda 1.0\ndef Points "dots" {\n point3f[] points.timeSamples = {0: [(0, 0, 0)], 1: [(1, 0, 0)]}\n}\n'
LIBRARY = installed() | {EXPRESSION: spec_of({"type": EXPRESSION, "formula": FORMULA}, CORE)}
# A matrix-free solver needs other nodes around it, and has its test in nodes/test_solvers.py.
NODES = {id: spec for id, spec in LIBRARY.items() if spec.carries_floats and not operator_ports(spec)}


def positive(case, *shape, element=None):
    """Away from the poles and kinks of most nodes. Matrices can be inverted."""
    value = case.sample(*shape or [1], low=0.2, high=0.9, element=element)
    if len(components := ELEMENTS[element := element or case.element].shape) == 2:
        value.array += np.eye(components[0], dtype=value.array.dtype)
    return value if shape else Typed(element, np.asarray(value.array[0]))


def geometry(case, *attributes, shift=0):
    """A tetrahedron."""
    points = np.float32([[0, 0, 0], [1, 0.1, 0], [0.1, 1, 0.1], [0, 0.2, 1]]) + np.float32(shift)
    others = {name: positive(case, 4, element="float" if name == "radii" else "vec3").array for name in attributes}
    triangles = np.int32([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])
    return Typed("bundle", {"points": points, "triangles": triangles} | others)


def copies(case):
    random = np.random.default_rng(0)
    sizes = {"points": 3, "orientations": 4, "scales": 3, "velocities": 3, "colors": 3}
    each = {name: random.random((2, size), np.float32) + np.float32(0.5) for name, size in sizes.items()}
    shape = geometry(replace(case, random=random), "normals", "radii").array
    return Typed(
        "bundle", instances.joined({}, [instances.Copies(shape, each, np.float32(np.eye(4) + np.eye(4, k=1)))])
    )


def usual(case, port):
    """A value for a port, or None for its default."""
    if port.variable == "type":
        return case.element
    if port.type.is_bundle:
        return geometry(case, "normals", "velocities", "colors")
    if not NODES[case.id].may_be_float(port):
        return None
    scalar = element_named(ELEMENTS[case.element].dtype)
    element = {"T": case.element, "Scalar": scalar}.get(port.variable, port.type.name.replace("any", case.element))
    is_flat = NODES[case.id].runs_as == "kernel"
    return positive(case, *((4,) if is_flat else (4, 3)) if port.any_rank else (4,) * port.type.rank, element=element)


def unusual(case):
    """The inputs that have to go together, or that would leave a branch untried."""

    def signed(*shape):
        return case.sample(*shape)

    def volume():
        field = positive(case, 3, 3, 3, element="float").array
        numbers = {"origin": [0, 0, 0], "voxel_size": 1, "background": 0}
        return Typed("volume", {"values": field} | {name: np.float32(number) for name, number in numbers.items()})

    (scene := case.folder / "scene.usda").write_text(SCENE)
    clip = "video" in case.id and clips.write(case.folder / "a.mp4", clips.pictures(1))
    shear = np.float32([[1, 0.2, 0, 1], [0, -1, 0.3, 2], [0.1, 0, 1, 3], [0, 0, 0, 1]])
    images = {"input": signed(2, 2, 4, 5), "stride": [2, 1], "padding": 1}
    source = {"shape": [2, 4, 3]}
    table = {
        "learn.relu learn.leaky_relu learn.elu learn.sigmoid learn.softplus": {"input": signed(3, 4)},
        "array.sum array.mean array.min array.max array.product": {"axes": [-1]},
        "learn.max_pool2d learn.avg_pool2d": images,
        "file.read_video file.read_video_planes": {"path": clip},
        "file.cache": {"path": case.folder / "cache"},
        "file.read_usd file.read_usd_transform": {"path": scene, "prim": "/dots"},
        "file.read_usd_attribute": {"path": scene, "prim": "/dots", "attribute": "points"},
        "learn.linear": {"input": signed(3, 4)},
        "learn.conv2d": images | {"weight": signed(4, 1, 2, 3), "groups": 2},
        "learn.conv_transpose2d": images | {"weight": signed(2, 2, 2, 3), "groups": 2},
        "learn.smooth_l1_loss": {"input": signed(4, 3), "target": signed(3)},
        "learn.cross_entropy": {"input": signed(3, 4), "target": [0, 3, -100]},
        "learn.parameter": {"shape": [4, 3], "value": signed(4, 3)},
        "math.clamp": {"x": signed(9), "low": positive(case), "high": Typed(case.element, np.float64(1.5))},
        "math.smoothstep": {"low": Typed(case.element, np.float64(0.1)), "high": Typed(case.element, np.float64(0.8))},
        "color.map": {  # halfway between stops, where the slope has no kink
            "x": Typed("float[]", np.float32([3.5, 17.5, 30.5, 48.5]) / 51),
            "low": Typed("float", np.float32(0)),
            "high": Typed("float", np.float32(1)),
        },
        "math.select": {"condition": [True, False, False, True]},
        "array.fill array.random_normal": source,
        "array.random": source | {"low": case.sample(3, low=-2, high=0)},
        "array.slice": {"start": 1, "step": 2, "reverse": True},
        "array.scan": {"axis": -1, "inclusive": False},
        "array.concatenate": {"b": signed(4, 2), "axis": -1},
        "array.gather": {"indices": [0, 3, 3, -2]},
        "array.take": {"indices": [[0, 2], [2, -3]], "axis": 1},
        "array.filter": {"mask": [True, False, True, True]},
        "array.histogram": {"low": Typed("double", np.float64(0.1)), "high": Typed("double", np.float64(1))},
        "array.coordinates": {"rows": 2, "columns": 3},
        "array.coordinates_3d": {"size_x": 2, "size_y": 3, "size_z": 2},
        "image.resize": {"rows": 3, "columns": 7},
        "noise.fractal noise.curl": {"lacunarity": Typed("float", np.float32(1.5))},
        "geometry.grid": {"rows": 2, "columns": 3},
        "geometry.sphere": {"subdivisions": 0},
        "geometry.box": {"segments": 1},
        "geometry.points": {"radii": positive(case, 1, element="float")},
        "geometry.set_attribute": {"name": "colors", "values": positive(case, 2, 2, element="vec3")},
        "geometry.transform": {"matrix": Typed("mat44", shear), "rotation": Typed("vec3", np.float32([20, 50, -70]))},
        "geometry.merge": {"b": Typed("bundle", {"points": shear[:2, :3]}), "a": geometry(case, "radii", "normals")},
        "geometry.torus": {"sides": 3, "tube_sides": 3},
        "geometry.circle geometry.cylinder geometry.sweep": {"sides": 3},
        "geometry.delete": {"mask": [False, True, False, False]},
        "geometry.copy_to_points": {"align": True},
        "geometry.realize": {"geometry": copies(case)},
        "image.crop": {"left": -1, "top": 1, "rows": 2, "columns": 4},
        "image.glow": {"size": Typed("float", np.float32(5)), "threshold": Typed("float", np.float32(0.1))},
        "image.levels": {"black": Typed("float", np.float32(0.1)), "white": Typed("float", np.float32(0.95))},
        "image.text": {"size": Typed("float", np.float32(9)), "rows": 9, "columns": 9},
        "geometry.scatter": {"count": 5},
        "geometry.particles_from_mesh": {"spacing": Typed("float", np.float32(0.2))},
        "spatial.sample_volume": {"volume": volume()},
        "spatial.marching_cubes": {"volume": volume()},
        "spatial.signed_distance": {"resolution": 2},
        "solve.poisson": {"guess": signed(4, 3), "tolerance": 1e-13},
        "solve.cg": {
            "rows": [0, 1, 2, 3, 0, 2],
            "columns": [0, 1, 2, 3, 2, 0],
            "values": Typed("double[]", np.array([2, 3, 4, 5, -1.0, -1.0])),
            "tolerance": 1e-13,
        },
        "render.scene": dict.fromkeys(["volume", "camera", "lights", "texture"]) | {"width": 2, "height": 2},
        "render.light": {"lights": None},
        "sim.smoke": {
            "resolution": 4,
            "lower": Typed("vec3", np.float32([-0.1, -0.3, -0.2])),
            "upper": Typed("vec3", np.float32([2, 2, 2])),
        },
        "sim.waves": {
            "size": Typed("vec2", np.float32([3, 2])),
            "rows": 4,
            "columns": 4,
            "speed": Typed("float", np.float32(20)),
        },
        "sim.cloth": {
            "collider": geometry(case, shift=3),
            "substeps": 2,
            "pinned": [0],
            "floor": Typed("float", np.float32(-1)),
        },
        "sim.particles": {
            "collider": geometry(case, shift=3),
            "lower": Typed("vec3", np.float32([-2, -0.5, -2])),
            "upper": Typed("vec3", np.float32([2, 2, 2])),
            "radius": Typed("float", np.float32(0.6)),
            "substeps": 2,
        },
    }
    return next((inputs for ids, inputs in table.items() if case.id in ids.split()), {})


def each_float(data, change):
    if isinstance(data, dict):
        return {name: change(array) for name, array in data.items() if array.dtype.kind == "f"}
    return change(np.asarray(data))


def weights(array):
    return np.cos(np.arange(array.size)).reshape(array.shape)


@kg.node(
    "test.weigh", host=True, backward=lambda g, _, x, rest: {"x": each_float(x, lambda a: g * weights(a)), "rest": g}
)
def weigh(x: np.ndarray, rest: Annotated[float, kg.Port(type="double")]) -> Annotated[float, kg.Port(type="double")]:
    """Adds a weighted sum of all the numbers to the rest of the loss. On the host, it has nothing to compile."""
    sums = each_float(x, lambda array: np.vdot(weights(array), array))
    return rest + (sum(sums.values()) if isinstance(sums, dict) else sums)


def with_a_loss(case, inputs):
    """A runner, and the name of its loss."""
    linked = {name: value for name, value in inputs.items() if isinstance(value, Typed)}
    nodes = {name: typed(value.type) for name, value in linked.items()}
    nodes["k"] = {"type": case.id, "links": {name: f"{name}.value" for name in linked}}
    nodes["k"] |= {"formula": FORMULA} if case.id == EXPRESSION else {}
    rest = {}
    for name in NODES[case.id].outputs:
        nodes[f"with_{name}"] = {"type": "test.weigh", "links": {"x": f"k.{name}"} | rest}
        rest = {"rest": f"with_{name}.result"}
    graph = graph_of(**nodes, loss={"type": "output", "links": {"value": rest["rest"]}})
    runner = kg.Runner(graph, case.device)
    for name, value in inputs.items():
        runner.set(*((name, value.array) if name in linked else (f"k.{name}", value)))
    return runner


def compare(case, runner, name, value, gradient):
    """Along two random directions, for each array of a bundle apart."""
    for attribute in gradient if isinstance(gradient, dict) else [None]:
        array, slopes = (value[attribute], gradient[attribute]) if attribute else (value, gradient)
        assert (slopes.shape, slopes.dtype) == (array.shape, array.dtype)
        is_double = array.dtype == ELEMENTS[case.element].dtype == np.float64
        is_double &= case.id != "geometry.transform"  # its inputs are doubles, but the points that it moves are floats
        step, tolerance = (1e-6, 1e-6) if is_double else (2e-3, 1e-2)
        step *= 30 if case.id == "sim.cloth" else 1  # its stiff springs magnify rounding
        for _ in range(2):
            direction = case.random.uniform(-step, step, array.shape)
            if name == "matrix" and case.id == "geometry.transform":
                direction[3] = 0  # its last row is fixed
            ends, losses = [(array + way).astype(array.dtype) for way in (direction, -direction)], []
            for end in ends:
                runner.set(name, value | {attribute: end} if attribute else end)
                losses.append(runner.run()["loss"])
            expected, found = (losses[0] - losses[1]) / step, np.vdot(slopes, ends[0] - ends[1].astype(float)) / step
            assert found == pytest.approx(expected, rel=tolerance, abs=tolerance / 4), (name, attribute)
    runner.set(name, value)


@pytest.fixture(autouse=True)
def with_weigh(monkeypatch):
    monkeypatch.setitem(installed(), "test.weigh", weigh._node_spec)


def is_usual(id):
    """The compiler differentiates all but the nodes on the host, so a sample of those others stands for the rest."""
    is_chosen = is_sampled(id, one_in=10) and id != "sim.smoke"  # whose adjoints take a minute to compile
    return NODES[id].runs_as in ("host", "view") or id in (EXPRESSION, "sim.waves", "render.scene") or is_chosen


@pytest.mark.parametrize("id", [pytest.param(id, marks=slow_unless(is_usual(id))) for id in NODES])
def test_its_gradients_are_right_or_refused(id, device, tmp_path):
    spec = NODES[id]
    elements = [name for name in spec.dtypes if ELEMENTS[name].dtype == np.float64] or [*spec.dtypes, "float"]
    case = Case(id, elements[0], 4, device, tmp_path)
    inputs = {name: usual(case, port) for name, port in spec.inputs.items()} | unusual(case)
    inputs = {name: value for name, value in inputs.items() if value is not None}
    runner, floats = with_a_loss(case, inputs), [name for name, value in inputs.items() if isinstance(value, Typed)]
    assert floats

    refused = WITHOUT.get(id, ()) if spec.backward else floats
    for name in refused:
        with pytest.raises(kg.Error, match="no gradient") as caught:
            runner.gradients("loss", [name])
        assert caught.value.node.partition(".")[0] == "k"
        assert not spec.backward or "no gradient" in spec.doc
    if wanted := [name for name in floats if name not in refused]:
        for name, gradient in runner.gradients("loss", wanted).items():
            compare(case, runner, name, inputs[name].array, gradient)


@pytest.mark.parametrize(
    ("id", "element", "points"),
    [
        ("math.remap", "double", {"x": 0, "from_low": 0, "from_high": 2, "to_low": 1, "to_high": 5}),
        ("math.power", "double", {"base": [0, -2, 0, 1]}),
        ("array.product", "double", {"x": [0, 2, 3, 4]}),
        ("learn.sigmoid", "double", {"input": [0, -800, 800, 0]}),
        ("learn.softplus", "double", {"input": [0, -800, 800, 0]}),
        ("learn.log_softmax", "double", {"input": [790, 799, 800, 800]}),
        ("noise.perlin", "vec3", {"position": [0, 1, 2]}),
        ("quat.slerp", "quat", {"a": [0, 0, 0, 1], "b": [0, 0, 0, 1]}),
        ("quat.from_euler", "vec3", {"degrees": 0}),
        ("quat.inverse", "quat", {"rotation": [0, 0, 0, 1]}),
        ("quat.to_matrix", "quat", {"rotation": [0, 0, 0, 1]}),
        ("quat.multiply", "quat", {"a": [0, 0, 0, 1], "b": [0, 0, 0, 1]}),
        ("matrix.inverse", "mat44d", {"matrix": np.eye(4)}),
        ("matrix.determinant", "mat44d", {"matrix": np.diag([1, 1, 0, 1])}),
        ("vector.project", "vec3d", {"vector": 0, "onto": [0, 1, 0]}),
        ("vector.reflect", "vec3d", {"vector": [0, 1, 0], "normal": [0, 1, 0]}),
    ],
)
def test_where_a_formula_has_a_special_case(id, element, points, tmp_path):
    case = Case(id, element, 4, "cpu", tmp_path)
    inputs = {name: case.sample(4) for name in points}
    for name, value in inputs.items():
        value.array[...] = points[name]
    runner = with_a_loss(case, inputs)
    for name, gradient in runner.gradients("loss", list(inputs)).items():
        compare(case, runner, name, inputs[name].array, gradient)
