"""A graph that was made for 32-bit points also runs on a file that has more digits."""

import numpy as np
import pytest

import kernelgraph as kg
from support import graph_of, kernel, output

POINTS = np.array([[0.52573111, 0.85065081, 0.1], [1.00000001, 0, 0], [0, 1, 1 / 3]])


@pytest.mark.parametrize("optimize", [False, True])
def test_what_is_computed_from_them_suits_32_bit_inputs(tmp_path, optimize):
    (path := tmp_path / "a.obj").write_text("".join(f"v {x} {y} {z}\n" for x, y, z in POINTS) + "f 1 2 3\n")
    ports = {"x": "vec3[]", "size": "float[]", "geo": {"type": "bundle", "attributes": {"points": "vec3[]"}}}
    graph = graph_of(
        read={"type": "file.read_geometry", "values": {"path": str(path)}},
        get={"type": "geometry.get_attribute", "links": {"geometry": "read.geometry"}, "values": {"name": "points"}},
        twice={"type": "math.multiply", "links": {"a": "get.values"}, "values": {"b": 2.0}},
        size={"type": "vector.length", "links": {"vector": "get.values"}},
        put={
            "type": "geometry.set_attribute",
            "links": {"geometry": "read.geometry", "values": "twice.result"},
            "values": {"name": "points"},
        },
        k=kernel(
            "i = wp.tid()\noutputs.y[i] = inputs.x[i] * inputs.size[i] + inputs.geo.points[i]",
            inputs=ports,
            outputs={"y": "vec3[]"},
            links={"x": "twice.result", "size": "size.result", "geo": "put.geometry"},
        ),
        y=output("k.y"),
        exact=output("twice.result"),
    )
    results = kg.Runner(graph, optimize=optimize).run()
    np.testing.assert_allclose(results["y"], 2 * POINTS * (np.linalg.norm(POINTS, axis=1)[:, None] + 1), 1e-6)
    np.testing.assert_array_equal(results["exact"], 2 * POINTS)
