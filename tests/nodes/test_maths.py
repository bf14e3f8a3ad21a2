"""What the oracles of the maths, vector and noise nodes leave out: defaults, mixed types and refusals."""

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.model.library import installed
from support import failure, graph_of, run, typed


def linked(id, values=None, **sources):
    """Each source is a type and a value."""
    return {name: typed(*source) for name, source in sources.items()} | {
        "k": {"type": id, "links": {name: f"{name}.value" for name in sources}, "values": values or {}}
    }


@pytest.mark.parametrize(
    ("nodes", "kind", "expected"),
    [
        (linked("math.clamp", x=("int[]", [-4, 4])), "int[]", [0, 1]),
        (linked("math.divide", {"b": 2}, a=("int[]", [3])), "float[]", [1.5]),
        (linked("math.multiply", a=("bool[]", [True, False]), b=("float", 2.5)), "float[]", [2.5, 0]),
        (linked("math.remainder", {"b": 3}, a=("vec2i", [-1, 4])), "vec2i", [2, 1]),
        (linked("math.mix", {"b": [0.0, 0.0, 1.0]}, a=("color3", [1, 0, 0])), "color3", [0.5, 0, 0.5]),
        (linked("math.cast", {"type": "int"}, x=("vec2[]", [[1.5, -2.5]])), "vec2i[]", [[1, -2]]),
        (linked("vector.make3", {"type": "color3"}, y=("int[]", [1, 2])), "color3[]", [[0, 1, 0], [0, 2, 0]]),
        (linked("vector.cross", {"b": [0.0, 1.0, 0.0]}, a=("vec3", [1, 0, 0])), "vec3", [0, 0, 1]),
        (linked("matrix.transform_point", {"point": [1, 2, 3]}, matrix=("mat44d", None)), "vec3", [1, 2, 3]),
    ],
)
def test_the_types_of_mixed_inputs(nodes, kind, expected):
    runner = kg.Runner(graph_of(**nodes))
    assert runner.run()["k.result"].tolist() == expected
    assert str(runner._evaluator.results["k"].values["result"].type) == kind


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (linked("math.sin", x=("mat33", None)), "input 'x' takes float, double or vectors of them, not mat33"),
        (linked("math.add", a=("vec3", None), b=("vec2", None)), "input 'b' takes a number or a vec3 .* not vec2"),
        (linked("vector.split3", vector=("vec2", None)), "input 'vector' takes vec3.* not vec2"),
        (linked("matrix.multiply", a=("mat44", None), b=("mat33", None)), "input 'b' takes .*mat44.* not mat33"),
    ],
)
def test_a_wrong_link_is_explained(nodes, message):
    with pytest.raises(kg.Error, match=message):
        kg.Runner(graph_of(**nodes)).run()


def test_what_numpy_refuses_is_refused():
    assert "no negative power" in failure({"type": "math.power"}, {"base": 2, "exponent": -1}).message
    assert "no inverse" in failure({"type": "matrix.inverse"}, {"matrix": [[1, 2], [2, 4]]}).message


def test_a_quarter_turn_about_y_takes_z_to_x():
    turn = run({"type": "quat.from_axis_angle"}, {"degrees": 90})["result"]
    matrix = run({"type": "matrix.compose"}, {"rotation": turn, "translation": [0, 5, 0]})["result"]
    point = run({"type": "matrix.transform_point"}, {"matrix": matrix, "point": [0, 0, 1]})["result"]
    np.testing.assert_allclose(point, [1, 5, 0], atol=1e-6)


@pytest.mark.parametrize("id", ["math.floor_divide", "math.smoothstep", "noise.curl", "vector.split3"])
def test_converted_to_a_kernel_it_gives_the_same(id):
    nodes = linked(id, **{next(iter(installed()[id].inputs)): ("vec3[]", [[0.3, -1.2, 2.6]])})
    outputs = (runner := kg.Runner(graph_of(**nodes))).run()
    nodes["k"] = runner._evaluator.results["k"].as_kernel | {"links": nodes["k"]["links"]}
    np.testing.assert_equal(kg.Runner(graph_of(**nodes)).run(), outputs)
