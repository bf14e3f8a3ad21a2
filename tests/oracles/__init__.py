"""An independent check for each node type of the library. `test_registry.py` finds and runs them all."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import kernelgraph as kg
from kernelgraph.model.types import ELEMENTS, Type
from support import graph_of, typed

ORACLES = {}


def oracle(*ids):
    """Registers `check(case)`, which must run the node and compare what it gives with NumPy, SciPy or trimesh."""

    def register(check):
        ORACLES.update(dict.fromkeys(ids, check))
        return check

    return register


@dataclass
class Typed:
    """An array that reaches the node with an element type, as from another node. A plain array has none."""

    type: str
    array: np.ndarray


@dataclass
class Case:
    id: str
    element: str | None  # what T is, in a generic node
    size: int  # 0, 1 or several
    device: str
    folder: Path
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(3))
    runners: list = field(default_factory=list)

    def sample(self, *shape, low=-2.0, high=2.0, element=None):
        """Random elements of type T, by default `size` of them."""
        element = element or self.element or "float"
        stored, shape = ELEMENTS[element], shape or (self.size,)
        numbers = self.random.uniform(max(low, 0) if stored.dtype.kind == "u" else low, high, shape + stored.shape)
        array = numbers > (low + high) / 2 if stored.dtype.kind == "b" else numbers.astype(stored.dtype)
        return Typed(str(Type(element, len(shape))), array)

    def run(self, keys=None, /, **inputs):
        """The node's outputs by name or, if it has just one, that one. `keys` are more keys of the node."""
        linked = {name: value for name, value in inputs.items() if isinstance(value, Typed)}
        node = {"type": self.id, "links": {name: f"in_{name}.value" for name in linked}} | (keys or {})
        runner = kg.Runner(graph_of(k=node, **{f"in_{n}": typed(v.type) for n, v in linked.items()}), self.device)
        for name, value in inputs.items():
            runner.set(*((f"in_{name}", value.array) if name in linked else (f"k.{name}", value)))
        self.runners.append(runner)
        outputs = {name.removeprefix("k."): array for name, array in runner.run().items()}
        return next(iter(outputs.values())) if len(outputs) == 1 else outputs
