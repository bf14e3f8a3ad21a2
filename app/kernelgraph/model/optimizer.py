"""The choice of optimiser and its options, which are named and limited as PyTorch's are."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from kernelgraph.model.errors import InputError, suggest

# The options that only one of them has.
OWN_OPTIONS = {"adam": ("betas", "eps"), "sgd": ("momentum", "dampening", "nesterov")}


@dataclass(frozen=True)
class Optimizer:
    optimizer: str = "adam"
    lr: float = 0.01
    weight_decay: float = 0.0
    momentum: float = 0.0
    dampening: float = 0.0
    nesterov: bool = False
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8

    def __post_init__(self) -> None:
        for name in ("lr", "weight_decay", "momentum", "dampening", "eps"):
            if not _is_within(value := getattr(self, name), math.inf):
                raise InputError(f"{name} must be a number, 0 or more, not {value!r:.80}")
        betas = self.betas
        if not (isinstance(betas, list | tuple) and len(betas) == 2 and all(_is_within(beta, 1) for beta in betas)):
            raise InputError(f"betas must be two numbers from 0 to below 1, not {betas!r:.80}")
        if not isinstance(self.nesterov, bool):
            raise InputError(f"nesterov must be true or false, not {self.nesterov!r:.80}")
        if self.nesterov and (self.dampening or not self.momentum):
            raise InputError("nesterov needs a momentum above 0, and no dampening")


OPTIONS = tuple(field.name for field in fields(Optimizer))


def choose(saved: Mapping[str, Any], given: Mapping[str, Any]) -> Optimizer:
    """The optimiser for these options. A `given` option that is not None overrides the one that the graph has saved."""
    given = {name: value for name, value in given.items() if value is not None}
    for name in given.keys() - set(OPTIONS):
        raise InputError(f"there is no option '{name}'{suggest(name, OPTIONS)}")
    usual = "sgd" if given.keys() & set(OWN_OPTIONS["sgd"]) else saved.get("optimizer", Optimizer.optimizer)
    kind = given.get("optimizer", usual)
    if not isinstance(kind, str) or kind not in OWN_OPTIONS:
        raise InputError(f"there is no optimizer {kind!r:.80}; choose from {', '.join(OWN_OPTIONS)}")
    foreign = {name: other for other, names in OWN_OPTIONS.items() if other != kind for name in names}
    for name, other in foreign.items():
        if given.get(name):
            raise InputError(f"{name} is an option of {other}, not of {kind}")
    chosen = {**saved, **given, "optimizer": kind}
    return Optimizer(**{name: chosen[name] for name in OPTIONS if name in chosen and name not in foreign})


def _is_within(value: Any, limit: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < limit
