"""An array whose numbers mean more than they say is refused, wherever it comes in."""

import numpy as np
import pytest

import kernelgraph as kg
from packages import build
from support import graph_of, output, typed

MASKED = np.ma.masked_equal([[1.0, -9999.0]], -9999)


class Quantity(np.ndarray):
    unit = property(lambda self: np.dtype("m8[s]"))  # any object but text, as in Astropy

    def __array_ufunc__(self, *args, **options):
        return NotImplemented


class Variable:
    """As netCDF4's, which reads its data when asked."""

    def __array__(self, dtype=None, copy=None):
        return MASKED


class Wrapped:
    """As Pint's quantities, which hand other attributes on to their numbers."""

    units = Quantity.unit

    def __getattr__(self, name):
        return getattr(np.ones((1, 2)), name)


REFUSED = [
    (MASKED, "mask over 1 of its 2"),
    ([MASKED[0]], "mask"),
    ([(1.0, np.ma.masked)], "mask"),
    (Variable(), "mask"),
    (np.ones((1, 2)).view(Quantity), "unit"),
    (Wrapped(), "unit"),
    (np.ones((1, 2), complex), "complex"),
    (np.ones((1, 2), "M8[D]"), "datetime"),
    (np.ones((1, 2), "m8[s]"), "timedelta"),
    ([[1.0, None]], "None"),
]


def passing(kind, value=None):
    return graph_of(x=typed(kind, value), y=output("x.value"))


@pytest.mark.parametrize(("value", "words"), REFUSED)
def test_it_is_refused_everywhere(value, words, tmp_path, monkeypatch):
    monkeypatch.setattr(np, "given", value, raising=False)
    code = "def compute(inputs, outputs):\n    outputs.y = {}\n"
    package = kg.load_package(build(tmp_path / "a.kgpack", passing("float[,]", [[0, 0]])))
    attempts = [
        *(lambda kind=kind: kg.Runner(passing(kind)).set("x", value) for kind in ("float[,]", "vec2[]", "any")),
        lambda: kg.Runner(passing("bundle")).set("x", {"height": value}),
        lambda: kg.Runner(graph_of(k={"type": "math.sin"})).set("k.x", value),
        lambda: package.set("x", value),
        *(
            kg.Runner(graph_of(k={"type": "python", "outputs": {"y": kind}, "code": code.format(result)})).run
            for kind, result in [("float[,]", "np.given"), ("any", "np.given"), ("bundle", "{'height': np.given}")]
        ),
    ]
    for attempt in attempts:
        with pytest.raises(kg.Error, match=words):
            attempt()
    with pytest.raises(kg.Error, match=f"{words}|cannot hold"):
        kg.Builder().add("x", "input", values={"value": value})
    for eager in (False, True) if isinstance(value, Quantity | np.ma.MaskedArray) else ():
        with pytest.raises(kg.Error):
            kg.jit(lambda x: x, eager=eager)(value)


def test_a_mask_that_hides_nothing_is_no_obstacle():
    runner = kg.Runner(passing("float[]"))
    runner.set("x", np.ma.masked_equal([1.0, 2.0], -9999))
    result = runner.run()["y"]
    assert type(result) is np.ndarray and result.tolist() == [1, 2]
