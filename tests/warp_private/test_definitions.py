from typing import Any

import warp as wp

from kernelgraph.warp_private import definitions


@wp.struct
class Pair:
    a: wp.array2d[float]
    b: wp.array(dtype=int)


@wp.func
def twice(x: float):
    return wp.static(1.0 + 1.0) * x


@wp.func_grad(twice)
def twice_back(x: float, adj: float):
    wp.adjoint[x] += adj


@wp.func
def twice(x: wp.ref[int], y: Any):
    x += x


@wp.func_native("return 1;")
def one() -> int: ...


def test_a_function_keeps_what_it_was_made_from():
    first, second = definitions.overloads(twice)
    found = definitions.definition(first)
    assert found.source.startswith("@wp.func\ndef twice(x: float):")
    assert (found.types, found.statics, found.function.__name__) == ({"x": float}, {"1.0 + 1.0": 2.0}, "twice")
    assert definitions.definition(definitions.companions(first)["func_grad"]).function is twice_back
    assert definitions.referent(definitions.definition(second).types["x"]) is int
    assert (definitions.snippets(first), definitions.snippets(one)) == ([], ["return 1;", None, None])


def test_types_come_apart():
    a, b = map(definitions.array_parts, definitions.members(Pair).values())
    assert (a, b) == ((wp.float32, 2), (wp.int32, 1))
    assert definitions.members(float) is definitions.array_parts(float) is definitions.referent(float) is None
