"""A trace is not used again once a setting that it read by a computed name has changed."""

import argparse
import contextvars
import operator
import types

import numpy as np
import pytest

import kernelgraph as kg


@pytest.mark.parametrize(
    "read",
    [
        "getattr(options, 'gain', 1)",
        "vars(space)['gain']",
        "getattr(module, 'gain')",
        "globals()['gain']",
        "eval('gain')",
        "getter(space)",
        "variable.get()",
    ],
)
def test_a_change_is_seen(read):
    owners = {"options": argparse.Namespace(), "space": types.SimpleNamespace(), "module": types.ModuleType("mine")}
    names = owners | {"getter": operator.attrgetter("gain"), "variable": contextvars.ContextVar("gain")}
    function = kg.jit(eval(f"lambda x: (x, {read})", names))
    for gain in (2, 3):
        names["variable"].set(gain)
        for table in (names, *map(vars, owners.values())):
            table["gain"] = gain
        assert function(np.ones(1))[1] == gain
