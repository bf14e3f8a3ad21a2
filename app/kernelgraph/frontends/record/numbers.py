"""The node that gives a number which changes: from the clock if it grows evenly, and else from a table."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kernelgraph.model.ports import Table
from kernelgraph.model.types import Type
from kernelgraph.model.values import Array, plain

_CODE = """\
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    {}
"""


class Source(NamedTuple):
    table: Table  # of a Kernel node with the output `value`, and an `int` input for each counter
    is_recorded: bool


def rounded(values: Array, kind: Type) -> Array:
    """As a kernel gets them."""
    with np.errstate(over="ignore"):
        return values.astype(kind.element.dtype)


def varying_axes(values: Array, count: int) -> list[int]:
    """Those of the first `count` axes along which the values change."""
    return [axis for axis in range(count) if not _is_same(values, values.take([0], axis))]


def source(values: Array, counters: Sequence[str], kind: Type) -> Source:
    """`values` has an axis for each counter, and then those of one element."""
    table: Table = {"type": "kernel", "dim": [1], "inputs": dict.fromkeys(counters, "int")}
    table["outputs"] = {"value": f"{kind.name}[]"}
    if terms := _even_growth(values, counters, kind):
        is_float = kind.element.dtype.kind == "f"
        wide = f"{kind.name[:4]}{'d' if is_float else 'l'}" if kind.element.shape else "double" if is_float else "int64"
        scalar = "wp.float64" if is_float else "wp.int64"
        steps = "".join(f" + inputs.per_{name} * {scalar}(inputs.{name})" for name in counters)
        table["inputs"] |= dict.fromkeys(terms, wide)
        code = f"outputs.value[0] = wp.{kind.element.warp}(inputs.start{steps})"
        return Source(table | {"values": terms, "code": _CODE.format(code)}, False)
    counts = values.shape[: len(counters)]
    strides = (math.prod(counts[axis + 1 :]) for axis in range(len(counts)))
    step = " + ".join(f"inputs.{name}" + f" * {n}" * (n > 1) for name, n in zip(counters, strides, strict=True))
    code = f"step = {step}\n    outputs.value[0] = inputs.recorded[wp.min(step, inputs.recorded.shape[0] - 1)]"
    table["inputs"]["recorded"] = f"{kind.name}[]"
    recorded = plain(rounded(values, kind).reshape(-1, *kind.element.shape))
    return Source(table | {"values": {"recorded": recorded}, "code": _CODE.format(code)}, True)


def slider(value: Array) -> Mapping[str, float]:
    """A range with the value near its middle."""
    if value.dtype.kind == "b" or value.ndim > 1 or not np.isfinite(value).all():
        return {}
    is_float = value.dtype.kind == "f"
    limits = np.finfo(value.dtype) if is_float else np.iinfo(value.dtype)
    reach = min(float(f"{2 * float(abs(value.astype(float)).max()):.2g}") or (1 if is_float else 10), float(limits.max))
    low = -reach if value.ndim or value < 0 else 0
    ends = max(low, float(limits.min)), reach if value.ndim or value >= 0 else 0
    if not is_float and reach > 2**53:  # a seed or a mask
        return {}
    return dict(zip(("soft_min", "soft_max"), map(float if is_float else int, ends), strict=True))


def _even_growth(values: Array, counters: Sequence[str], kind: Type) -> Table | None:
    """The first value and the step for each counter, if these give all the values. Two values show nothing."""
    counts = values.shape[: len(counters)]
    is_float = kind.element.dtype.kind == "f"
    is_suited = not kind.element.shape or (kind.name.startswith("vec") and kind.element.shape in ((2,), (3,), (4,)))
    if math.prod(counts) < 3 or not is_suited or kind.name in ("bool", "uint64") or not np.isfinite(values).all():
        return None
    values = values.astype(np.float64 if is_float else np.int64)
    start = values[(0,) * len(counts)]
    terms, expected = {"start": start}, np.broadcast_to(start, values.shape)
    for axis, (name, count) in enumerate(zip(counters, counts, strict=True)):
        change = values[tuple(-1 if other == axis else 0 for other in range(len(counts)))] - start
        terms[f"per_{name}"] = step = change / (count - 1) if is_float else change // (count - 1)
        expected = expected + step * np.arange(count).reshape(-1, *[1] * (values.ndim - axis - 1))
    tolerance = 0.0
    if is_float:  # A sum of many steps drifts, by how much depends on the precision that the script used.
        precision = np.finfo(np.float32 if _is_same(values, rounded(values, Type("float"))) else np.float64).eps
        tolerance = min(precision * (2 + values.size / 4) * abs(values).max(), 1e-3 * np.ptp(values - start))
    return {name: term.tolist() for name, term in terms.items()} if abs(values - expected).max() <= tolerance else None


def _is_same(a: Array, b: Array) -> bool:
    return bool(((a == b) | ((a != a) & (b != b))).all())
