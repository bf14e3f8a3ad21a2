import numpy as np
import pytest

import kernelgraph as kg
from support import graph_of, output, typed

SOURCES = {
    "number": typed("float", 2),
    "array": typed("float[]", [3, 1, 2]),
    "image": typed("float[,]", [[1, 5]]),
    "indices": typed("int[]", [0]),
    "loose": typed("any", [7, 8]),
    "missing": {"type": "file.read_array", "values": {"path": "missing.npy"}},
}
SCALE = {"gain": typed("float"), "x": typed("float[]"), "result": output("m.result")}
SCALE |= {"m": {"type": "math.multiply", "links": {"a": "gain.value", "b": "x.value"}}}


def bypassed(node, port, **links):
    links = {name: f"{source}.{'array' if source == 'missing' else 'value'}" for name, source in links.items()}
    graph = graph_of(**SOURCES, k=node | {"bypass": True, "links": links}, out=output(f"k.{port}"))
    return kg.Runner(graph).run(frames=2)["out"]


@pytest.mark.parametrize(
    ("node", "port", "links", "expected"),
    [
        ({"type": "math.multiply"}, "result", {"a": "number", "b": "array"}, "array"),
        ({"type": "math.multiply"}, "result", {"a": "number", "b": "loose"}, "loose"),
        ({"type": "math.add"}, "result", {"a": "array", "b": "missing"}, "array"),
        ({"type": "math.cast", "values": {"type": "int"}}, "result", {"x": "array"}, "array"),
        ({"type": "array.gather"}, "result", {"indices": "indices", "x": "array"}, "array"),
        ({"type": "image.laplacian"}, "result", {"spacing": "number", "image": "image"}, "image"),
        ({"type": "group", "nodes": SCALE}, "result", {"gain": "number", "x": "array"}, "array"),
        ({"type": "feedback"}, "value", {"initial": "array", "next": "loose"}, "array"),
    ],
)
def test_it_passes_on_the_input_that_the_output_was_made_from(node, port, links, expected):
    np.testing.assert_array_equal(bypassed(node, port, **links), SOURCES[expected]["values"]["value"])


@pytest.mark.parametrize(
    ("type", "port", "links"), [("array.sort", "order", {"x": "array"}), ("sim.waves", "geometry", {"speed": "number"})]
)
def test_an_output_like_none_of_the_inputs_is_an_error(type, port, links):
    with pytest.raises(kg.Error, match="bypassed"):
        bypassed({"type": type}, port, **links)
