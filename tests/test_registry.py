"""Every node of the library against an oracle. With KERNELGRAPH_TEST_SEEDS set, in each of its types."""

import importlib
import pkgutil

import pytest

import oracles
from kernelgraph.model.library import installed
from kernelgraph.model.specs import CORE
from kernelgraph.model.types import ELEMENTS
from sampling import is_sampled, slow_unless

for module in pkgutil.iter_modules(oracles.__path__):
    importlib.import_module(f"oracles.{module.name}")

LIBRARY = {id: spec for id, spec in (CORE | installed()).items() if spec.runs_as}
# A composite writes the same code for all the types of a kind, and compiles several kernels for each.
ONE_OF_EACH_KIND = ("float", "double", "int", "bool", "vec3", "vec2i", "mat22")


def kind(name):
    return ELEMENTS[name].dtype.kind, bool(ELEMENTS[name].shape)


def elements(spec):
    """The first of each kind (floats, integers, vectors of floats and so on), and a sample of the others."""
    if not any(port.variable for port in (*spec.inputs.values(), *spec.outputs.values())):
        return [None]
    names = [name for name in spec.dtypes if spec.runs_as != "composite" or name in ONE_OF_EACH_KIND]
    firsts = {kind(name): name for name in reversed(names)}.values()
    return [name for name in names if name in firsts or is_sampled(f"{spec.type} {name}", one_in=10)]


def cases():
    """Every node runs by default in its first type, and in a sample of the others."""
    for id, spec in LIBRARY.items():
        for position, name in enumerate(elements(spec)):
            yield pytest.param(id, name, marks=slow_unless(position == 0 or is_sampled(f"{name} {id}", one_in=8)))


@pytest.mark.parametrize(("id", "element"), list(cases()))
def test_it_agrees_with_its_oracle(id, element, device, tmp_path, capfd):
    assert id in oracles.ORACLES, "write an oracle for it, in tests/oracles"
    for size in (7, 1, 0):
        (folder := tmp_path / str(size)).mkdir()
        oracles.ORACLES[id](case := oracles.Case(id, element, size, device, folder))
        assert case.runners, "the oracle did not run the node"
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("id", installed())
def test_it_is_described(id):
    spec = installed()[id]
    assert spec.doc and all(port.doc for port in spec.inputs.values())
