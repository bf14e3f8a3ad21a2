"""Where a backward pass starts: the outputs, each with the gradient that it is given."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from kernelgraph.model.errors import InputError, prefixed, suggest
from kernelgraph.model.types import ANY
from kernelgraph.model.values import Array, Data, coerce
from kernelgraph.runtime.inputs import on_host
from kernelgraph.runtime.value import Value, is_float

_ONE = np.ones(1)


class Loss:
    """An output of one number, whose seed is 1."""

    role = "be the loss"

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise InputError('name the loss and the values, as in gradients("loss", wrt=["slope", "error.offset"])')
        self.names = [name]

    def seed(self, name: str, value: Value | None) -> Data:
        if value and is_float(value) and math.prod(value.layout) == 1:
            return _ONE
        got = f"is {value.type}" + f" of shape {value.shape}" * bool(value.shape) if value else "has no value"
        advice = "reduce it, as a Mean or a loss node does"
        raise InputError(f"the loss must be one floating-point number, but '{name}' {got}; {advice}")


class Seeds:
    """Outputs of any shape, with the caller's seeds."""

    role = "seed"

    def __init__(self, seeds: Mapping[str, Any]) -> None:
        if not (isinstance(seeds, Mapping) and seeds and all(isinstance(name, str) for name in seeds)):
            raise InputError('give a seed for one output or more, by name, as in vjp({"image": weights}, wrt=["gain"])')
        self.names = list(seeds)
        self._seeds: dict[str, Data] = {}
        for name, seed in seeds.items():
            with prefixed(f"the seed of '{name}'"):
                self._seeds[name] = coerce(on_host(seed), ANY)

    def seed(self, name: str, value: Value | None) -> Data:
        """Flat, and in the output's precision. That of a bundle is a dict of such."""
        seed = self._seeds[name]
        with prefixed(f"the seed of '{name}'"):
            if not value:
                raise InputError("the output has no value")
            if not value.type.is_bundle:
                return _fitted(seed, value)
            if not (isinstance(seed, dict) and seed):
                raise InputError("the output is a bundle; give a dict with a seed for one attribute or more")
            parts = {}
            for key, part in seed.items():
                if key not in value.attributes:
                    raise InputError(f"the output has no attribute '{key}'{suggest(key, value.attributes)}")
                with prefixed(f"attribute '{key}'"):
                    parts[key] = _fitted(part, value.attributes[key])
            return parts


def weighted_sum(value: Value, seed: Data) -> float:
    """The number whose gradient the seed gives. An element whose seed is 0 does not count, even if it is infinite."""
    if isinstance(seed, dict):
        return sum(weighted_sum(value.attributes[name], part) for name, part in seed.items())
    if value.array.size == 1:
        return float(value.array.item() * weight) if (weight := np.asarray(seed).item()) else 0.0
    with np.errstate(all="ignore"):
        total = float(
            np.einsum("i,i", flat := value.array.ravel(), np.asarray(seed), dtype=np.float64)
        )  # with no copies
        return total if math.isfinite(total) else float(np.multiply(flat, seed, dtype=float)[seed != 0].sum())


def _fitted(seed: Data, value: Value) -> Array:
    if not is_float(value):
        kind = value.type if value.type.name != "any" else getattr(value, "dtype", "text")
        raise InputError(f"the output is {kind}, and only floating-point values have gradients")
    if not isinstance(seed, np.ndarray):
        got = "a dict" if isinstance(seed, dict) else "text"
        raise InputError(f"expected an array of the output's shape, {value.layout}, got {got}")
    if seed.shape != value.layout and not seed.size == math.prod(value.layout) == 1:
        raise InputError(f"expected an array of the output's shape, {value.layout}, got shape {seed.shape}")
    with np.errstate(over="ignore"):
        flat = np.asarray(seed, value.dtype).ravel()
    if not np.isfinite(flat).all():
        raise InputError(f"some of its numbers are NaN, infinite or too large for {value.dtype}")
    return flat
