"""An input's keys, as a graph file holds them, and the curve that they give."""

import contextlib
import itertools
from typing import Any

import numpy as np

from kernelgraph.model.errors import InputError, prefixed, suggest
from kernelgraph.model.interpolation import Curve
from kernelgraph.model.node import Node
from kernelgraph.model.ports import PortSpec, Table, is_number
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.values import Array, plain

EASES = ("smooth", "linear", "hold")
FORM = "[{ frame = 0, value = 0.0 }, { frame = 24, value = 1.0 }]"
_MOST_NUMBERS = 64  # in a value
_FURTHEST = 2**31  # frames


def keys_of(node: Node, port: str) -> list[Table]:
    """In the order of their frames. There are none if they cannot be read."""
    with contextlib.suppress(InputError):
        return in_order(node.input_keys[port]) if port in node.input_keys else []
    return []


def curve_of(keys: Any, spec: NodeSpec, port: PortSpec) -> Curve:
    """Raises if the keys cannot be read, or do not suit the input."""
    if port.static:
        raise InputError("a static input cannot have keys, since each value would be compiled; remove static")
    keys, rows = in_order(keys), []
    for key in keys:
        with prefixed(f"the key on frame {key['frame']}"):
            row = port.accept(key["value"])
            if not (isinstance(row, np.ndarray) and 0 < row.size <= _MOST_NUMBERS and np.isfinite(row).all()):
                raise InputError(f"a key holds from 1 to {_MOST_NUMBERS} finite numbers, not {key['value']!r:.60}")
            rows.append(row)
            if row.shape != rows[0].shape or (row.dtype == bool) != (rows[0].dtype == bool):
                raise InputError(f"{key['value']!r:.60} is not of the same form as the first, {keys[0]['value']!r:.60}")
    values = np.array(rows)
    if values.dtype.kind in "iu" and spec.may_be_float(port):  # so that 0 and 1 have values between them
        values = values.astype(float)
    steps = values.dtype == bool or port.choices
    eases = tuple("hold" if steps else key.get("ease", EASES[0]) for key in keys)
    rotates = port.type.name.startswith(("quat", "transform")) and values.ndim == 2
    return Curve(tuple(key["frame"] for key in keys), values, eases, rotates)


def values_at(node: Node, spec: NodeSpec, frame: float) -> Table:
    """A node's `values`, with what its keys give on this frame in their place."""
    values = dict(node.input_values)
    for port in node.input_keys.keys() & spec.inputs.keys():
        with contextlib.suppress(InputError):
            values[port] = plain(curve_of(node.input_keys[port], spec, spec.inputs[port]).at(frame))
    return values


def rounded(value: Array) -> Any:
    """A value from between two keys, without the digits that nobody would type."""
    if value.dtype.kind == "f":
        value = np.array([float(f"{number:.7g}") for number in value.flat]).reshape(value.shape)
    return value.tolist()


def summary(node: Node, port: str) -> str:
    """Such as "3 keys", or empty."""
    count = len(keys_of(node, port))
    return f"{count} key{'s' * (count > 1)}" if count else ""


def in_order(keys: Any) -> list[Table]:
    """Sorted by frame. Raises if they cannot be read."""
    is_list = isinstance(keys, list) and keys and all(isinstance(key, dict) for key in keys)
    if not (is_list and all("frame" in key and "value" in key for key in keys)):
        raise InputError(f"keys are a list, each with a frame and a value, as in {FORM}")
    for key in keys:
        if not (is_number(frame := key["frame"]) and abs(frame) < _FURTHEST):
            raise InputError(f"a key's frame must be a frame's number, not {frame!r:.60}")
        if (ease := key.get("ease", EASES[0])) not in EASES:
            raise InputError(f"the key on frame {frame} has an unknown ease, {ease!r:.60}{suggest(str(ease), EASES)}")
    ordered = sorted(keys, key=lambda key: key["frame"])
    for first, second in itertools.pairwise(ordered):
        if first["frame"] == second["frame"]:
            raise InputError(f"there are two keys on frame {first['frame']}; remove one")
    return ordered
