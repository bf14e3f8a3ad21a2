import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelgraph.model.errors import InputError
from kernelgraph.model.variations import MOST_CASES, Grid, parse
from sampling import LONG_RUN


def values(text):
    return [choice.value for choice in parse(f"x={text}").choices]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1, 2.5,.5,true", [1, 2.5, 0.5, True]),
        ("0:1:11", [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]),
        ("10:-10:3, 64", [10, 0, -10, 64]),
        ("3:9:1", [3]),
        ("-1e308:1e308:3", [-1e308, 0.0, 1e308]),
        ("[0, 1, 0],[[1, 0], [0, 1]]", [[0, 1, 0], [[1, 0], [0, 1]]]),
        ("""wrap,it's,"a,b",'12:30',"",C:\\d.png""", ["wrap", "it's", "a,b", "12:30", "", "C:\\d.png"]),
        ("@a.npy,@b.npy", [Path("a.npy"), Path("b.npy")]),
    ],
)
def test_values(text, expected):
    assert repr(values(text)) == repr(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gain", "NAME=A,B,C"),
        ("x=1,,2", "missing"),
        ("x=0:1", "START:STOP:COUNT"),
        ("x=:1:2", "START:STOP:COUNT"),
        ("x=0:inf:3", "START:STOP:COUNT"),
        ("x=0:1:0.1", "COUNT is how many"),
        ("x=0:1:0", "COUNT is how many"),
        ("x=[1,2", "brackets"),
        ('x="a,b', "not closed"),
        ("x=0:1:1000000000000", "too many"),
        ("x=" + "0:1:60000," * 1000 + "1", "too many"),
    ],
    ids=range(11),
)
def test_mistakes(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


PIECES = [*"019.,:=[]{}\"'\\@-e_ \n\0#é", "nan", "inf", "true", "1e999", "9" * 5000, "2024-01-01", "0:1:", "[" * 3000]


@settings(max_examples=300 if LONG_RUN else 100)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join) | st.text())
def test_any_text_gives_cases_or_an_error_that_names_the_option(text):
    try:
        grid = Grid([parse(f"x={text}")])
    except InputError as error:
        assert str(error).startswith("--vary x=")
    else:
        assert 1 <= len(grid) <= MOST_CASES and grid.labels(len(grid) - 1)[0].startswith("x = ")


NUMBERS = st.integers(-(10**6), 10**6) | st.floats(-1e6, 1e6)


@given(st.lists(NUMBERS | st.booleans() | st.lists(NUMBERS) | st.text("ab,:[]'\"\\ @"), min_size=1))
def test_written_values_come_back(wanted):
    assert values(",".join(map(json.dumps, wanted))) == wanted


@given(NUMBERS, NUMBERS, st.integers(1, 50))
def test_a_range_is_numpys(start, stop, count):
    np.testing.assert_allclose(values(f"{start}:{stop}:{count}"), np.linspace(start, stop, count), atol=1e-9)


def test_a_grid_has_every_combination_and_a_limit():
    grid = Grid([parse("a=1,2"), parse("b=x"), parse("c=3:5:3")])
    assert [tuple(choice.value for choice in case.values()) for case in grid] == [
        *itertools.product([1, 2], "x", [3, 4, 5])
    ]
    with pytest.raises(InputError, match="1,000 × 1,000 is too many"):
        Grid([parse("a=0:1:1000"), parse("b=0:1:1000")])
