"""A generated kernel, and the data that it is given."""

import re
import tempfile
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import warp as wp

# `$index$size$` marks an index that may be out of range, and `$number$-1$` a number that must not be zero.
FAULT = re.compile(r"\$(.+?)\$(.+?)\$")
RECORD_FAULT = """
@wp.func
def record_fault(first: wp.array(dtype=int), line: int, number: int, size: int):
    if (size < 0 and number != 0) or (-size <= number and number < size):
        return number
    if first[0] == 0:
        first[0] = line
        first[1] = number
        first[2] = size
    return wp.where(size < 0, 1, 0)
"""
_SPECIAL = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, -2.5, 1e-7, 6e4, np.inf, -np.inf, np.nan]
_LARGEST = {"int32": 5000, "int64": 2**28}  # so that no row of the table overflows


def _mesh(rng):
    corners = np.float32([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]] + rng.random((4, 3)) / 3)
    triangles = np.int32([[0, 1, 2], [0, 3, 1], [0, 2, 3], [1, 3, 2]])
    return {"points": corners, "triangles": triangles, "velocities": rng.random((4, 3), np.float32)}


def _bvh(rng):
    lowers = np.float32(rng.uniform(-2, 1, (9, 3)))
    return {"lowers": lowers, "uppers": lowers + 1, "groups": np.arange(9, dtype=np.int32) // 5}


def _volume(rng, *element):
    settings = {"origin": np.zeros(3, np.float32), "voxel_size": np.float32(0.5), "background": np.float32(0.25)}
    return {"values": rng.random((4, 5, 3, *element), np.float32)} | settings


def _counts(rng):
    volume = wp.Volume.load_from_numpy(rng.integers(9, size=(4, 5, 3), dtype=np.int32), bg_value=0, device="cpu")
    with tempfile.TemporaryDirectory() as folder:
        volume.save_to_nvdb(path := f"{folder}/counts.nvdb")
        return {"nanovdb": np.fromfile(path, np.uint8)}


def _texture(rng):
    settings = {"rank": np.int32(2), "filter": np.int32(1), "address": np.int32(0), "normalized": np.bool_(True)}
    return {"texels": rng.random((1, 3, 5, 4), np.float32)} | settings


_STRUCTURES = {"mesh": _mesh, "bvh": _bvh, "volume": _volume, "counts": _counts, "texture": _texture}
_STRUCTURES["vectors"] = lambda rng: _volume(rng, 3)


class Element(NamedTuple):
    scalar: str
    shape: tuple = ()
    family: str = ""  # "quat" or "transform"

    @property
    def name(self):
        if not self.shape:
            return self.scalar
        return f"{self.family or ('vec', 'mat')[len(self.shape) - 1] + 'x'.join(map(str, self.shape))}_{self.scalar}"

    @property
    def source(self):
        if self.family:
            return f"wp.{self.family}{dict(float16='h', float32='f', float64='d')[self.scalar]}"  # noqa: C408
        return self.name if self.shape else f"wp.{self.scalar}"

    @property
    def definition(self):
        if self.family or not self.shape:
            return ""
        maker, size = ("matrix", self.shape) if self.shape[1:] else ("vector", self.shape[0])
        return f"{self.name} = wp.types.{maker}({size}, wp.{self.scalar})"


class Parameter(NamedTuple):
    element: Element
    sizes: tuple = ()  # expressions of `x.shape` and `count`
    data: str | range = "ordinary"  # or "special", "rising", "absent" (an output of zeros), "radius", or a structure

    def annotation(self):
        source = self.element.source
        return f"wp.array(dtype={source}, ndim={len(self.sizes)})" if self.sizes else source

    def random(self, rng, shape):
        scalar, shape = self.element.scalar, (*shape, *self.element.shape)
        if self.data == "absent":
            return np.zeros(shape, scalar)
        if isinstance(self.data, range):
            return rng.integers(self.data.start, self.data.stop, shape, scalar)
        if self.data == "rising":
            return np.linspace(0.1, 1, *shape, dtype=scalar)
        if scalar == "bool":
            return rng.random(shape) < 0.5
        if "int" in scalar:
            limits = np.iinfo(scalar)
            low, high = (-_LARGEST[scalar], _LARGEST[scalar]) if scalar in _LARGEST else (limits.min, limits.max)
            small = rng.integers(max(low, -4), 5, shape, scalar)
            return np.where(rng.random(shape) < 0.4, small, rng.integers(low, high, shape, scalar, endpoint=True))
        values = rng.uniform(0.01, 2, shape) * rng.choice([-1, 1], shape)
        if self.element.family:
            values[..., -4:] /= np.linalg.norm(values[..., -4:], axis=-1, keepdims=True)
        if self.data == "special":
            values = np.where(rng.random(shape) < 0.15, rng.choice(_SPECIAL, shape), values)
        return np.asarray(values, scalar)


@dataclass
class Case:
    name: str
    text: str
    parameters: dict[str, Parameter]
    dim: list[str]
    shapes: list[tuple]  # of `x`, one for each launch
    tolerances: dict[str, float]  # of the outputs that need not have Warp's bits

    @property
    def source(self):
        return FAULT.sub(r"(\1)", self.text)

    @property
    def may_fault(self):
        return "$" in self.text

    @property
    def source_for_warp(self):
        """The same text, unless it may fault. Then it records its first fault in a last argument."""
        if not self.may_fault:
            return self.text
        lines = [
            FAULT.sub(rf"record_fault(first, {number}, \1, \2)", line)
            for number, line in enumerate(self.text.splitlines(), 1)
        ]
        return re.sub(rf"(def {self.name}\(.*)\):", r"\1, first: wp.array(dtype=int)):", "\n".join(lines))

    def node(self):
        outputs = {name: {"shape": list(p.sizes)} for name, p in self.parameters.items() if p.data == "absent"}
        return {"type": "kernel", "code": self.source, "dim": self.dim, "outputs": outputs}

    def arguments(self, rng, shape):
        """The launch shape, and a value for each parameter."""
        known = {"x": np.empty(shape), "count": int(rng.integers(4))}
        cell = np.float32(4 / max(shape[0] / 3, 1) ** (1 / 3))  # about three points in each
        values = {}
        for name, parameter in self.parameters.items():
            if name == "count":
                values[name] = np.int32(known[name])
            elif parameter.data == "radius":
                values[name] = np.float32(cell * rng.choice([0.6, 1, 1.3]))
            elif parameter.data == "grid":
                dimensions = rng.choice([2, 5, 16, 16], 3).astype(np.int32)
                values[name] = {"points": values["points"], "cell_size": cell, "dimensions": dimensions}
            elif parameter.data in _STRUCTURES:
                values[name] = _STRUCTURES[parameter.data](rng)
            else:
                values[name] = parameter.random(rng, [eval(size, known) for size in parameter.sizes])
        return [eval(size, known) for size in self.dim], values
