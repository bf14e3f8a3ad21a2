import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernelgraph as kg
from kernelgraph.model.ports import parse_port
from kernelgraph.model.sizes import parse_size
from kernelgraph.model.types import can_link, parse_type
from kernelgraph.model.values import coerce


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("point3f[]", "vec3[]"),
        ("color4f[,]", "color4[,]"),
        ("matrix4d", "mat44d"),
        ("timecode", "double"),
        ("uchar[, ,]", "uint8[,,]"),
        ("float32", "float"),
        ("quatf", "quat"),
        ("texCoord2f", "vec2"),
        ("uint", "uint32"),
    ],
)
def test_aliases(written, read):
    assert str(parse_type(written)) == read


@pytest.mark.parametrize("written", ["flaot", "float[,,,,]", "float[3]", "string[]", "", 3])
def test_bad_types(written):
    with pytest.raises(kg.Error, match=r"type|arrays"):
        parse_type(written)


@pytest.mark.parametrize(
    ("source", "target", "fits"),
    [
        ("int", "float", True),
        ("double", "float", True),
        ("float", "double", True),
        ("int", "int64", True),
        ("float[]", "float", True),
        ("int[,]", "float", True),
        ("color3[]", "vec3[]", True),
        ("any", "vec3[]", True),
        ("float", "int", False),
        ("int64", "int", False),
        ("bool", "int", False),
        ("float", "float[]", False),
        ("int[]", "float[]", False),
        ("double[]", "float[]", False),
        ("vec4", "quat", False),
        ("path", "float", False),
    ],
)
def test_links(source, target, fits):
    assert can_link(parse_type(source), parse_type(target)) is fits


@pytest.mark.parametrize(
    ("value", "target", "words"),
    [
        (np.zeros((10, 2)), "vec3[]", r"shape \(n, 3\)\), got shape \(10, 2\)"),
        (np.zeros(3), "int[]", "float64"),
        (np.array([1, 300]), "uint8[]", "0 to 255.*300"),
        (np.zeros(3, complex), "float[]", "complex128"),
        (2.5, "int", "2.5"),
        (True, "float", "True"),
        ([[1], [1, 2]], "float[,]", "different lengths"),
        ("abc", "float", "abc"),
    ],
)
def test_mismatches_name_both_sides(value, target, words):
    with pytest.raises(kg.Error, match=words):
        coerce(value, parse_type(target))


def test_outside_arrays_become_native_and_contiguous():
    array = coerce(np.arange(12, dtype=">i8").reshape(3, 4).T, parse_type("vec3[]"))
    assert array.dtype == np.float32 and array.flags.c_contiguous
    assert array[1].tolist() == [1, 5, 9]


def test_limits_hold_in_the_ports_own_precision():
    port = parse_port({"type": "float", "min": 0.1, "max": 0.3})
    assert port.accept(0.3) == np.float32(0.3) and port.fallback() == np.float32(0.1)
    for value in (0.31, 0.0, float("nan")):
        with pytest.raises(kg.Error, match="imum"):
            port.accept(value)


PORTS = {"n": parse_port("int"), "x": parse_port("float[,]"), "f": parse_port("float")}
VALUES = {"n": 7, "x": np.zeros((4, 9))}
SIZES = st.recursive(
    st.sampled_from(["n", "3", "0", "x.shape[0]", "x.shape[-1]"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["({} + {})", "{} - {}", "{} * {}", "{} // {}", "min({}, {})", "max({}, -{}, 2)"]),
        inner,
        inner,
    ),
    max_leaves=6,
)


@given(SIZES)
def test_sizes_agree_with_python(text):
    try:
        expected = eval(text, dict(VALUES))
    except ZeroDivisionError:
        expected = -1
    if expected >= 0:
        assert parse_size(text, PORTS, "dim")(VALUES) == expected
    else:
        with pytest.raises(kg.Error, match="dim: "):
            parse_size(text, PORTS, "dim")(VALUES)


@pytest.mark.parametrize(
    "text", ["__import__('os')", "n ** 2", "n / 2", "f", "x", "x.shape[2]", "m", "1.5", True, "(" * 250, "x.shape[n]"]
)
def test_sizes_are_never_executed(text):
    with pytest.raises(kg.Error, match="dim: "):
        parse_size(text, PORTS, "dim")
