"""Gradients through arrays in structs, and through tuples, against closed forms."""

import numpy as np

from support import runner_for

HELPERS = """
from typing import Any

@wp.struct
class Field:
    values: wp.array[float]
    gain: float

@wp.func
def energy(field: Field, i: int):
    return field.gain * field.values[i] * field.values[i]

@wp.func
def step(a: float, b: float):
    return b, a * b

@wp.func
def product(pair: Any):
    return pair[0] * pair[1]
"""


def node(body):
    head = "@wp.kernel\ndef k(x: wp.array[float], given: Field, n: int, y: wp.array[float]):\n"
    values = {"x": [2.0, 3.0], "given": {"values": [1.0, 2.0], "gain": 3.0}, "n": 2, "y": [0.0] * 5}
    code = HELPERS + head + "".join(f"    {line}\n" for line in body.strip().split("\n"))
    return {"type": "kernel", "code": code, "dim": [1], "values": values}


BODY = """
y[0] = energy(Field(x, 2.0), 1) + energy(given, 1)
a, b = x[0], x[1]
for j in range(n):
    a, b = b, a * b
y[1] = b
c, d = x[0], x[1]
for j in range(n):
    pair = step(c, d)
    c = pair[0]
    d = pair[1]
y[2] = d
e, f = x[0], x[1]
for j in range(n):
    both = (f, e * f)
    e, f = both
y[3] = f
"""


def test_they_flow():
    runner, of_two_steps = runner_for(node(BODY)), [9, 12]  # x0 * x1 ** 2
    for row, expected in zip(np.eye(5), [[0, 12], *[of_two_steps] * 3], strict=False):
        assert runner.vjp({"k.y": row}, ["k.x"])["k.x"].tolist() == expected
    given = runner.vjp({"k.y": np.ones(5)}, ["k.given"])["k.given"]
    np.testing.assert_equal(given, {"values": [0, 12], "gain": 4})


def test_a_tuple_that_is_handed_on_whole_has_its_gradient():
    runner = runner_for(node("y[0] = product((x[0], x[1]))"))
    assert runner.vjp({"k.y": np.ones(5)}, ["k.x"])["k.x"].tolist() == [3, 2]
