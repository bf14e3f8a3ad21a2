"""Without PyTorch or JAX."""

import sys

import pytest

import kernelgraph as kg
from support import line_fit


@pytest.mark.parametrize("extra", ["torch", "jax"])
def test_a_missing_extra_is_named(extra, monkeypatch):
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(kg.Error, match=rf"pip install 'kernelgraph\[{extra}\]'"):
        getattr(kg, f"{extra}_function")(line_fit(), ["slope"], ["loss"])
