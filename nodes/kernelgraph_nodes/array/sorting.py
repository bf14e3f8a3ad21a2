"""A stable merge sort, with one launch for each doubling of the sorted runs."""

import math
from typing import Annotated, NamedTuple

from kernelgraph import Port, T
from kernelgraph.model.declare import composite
from kernelgraph.runtime.composites import Composer, Output
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.axes import Axis, Values, check_room, checked_axis, reshaped
from kernelgraph_nodes.array.composing import at, ordered, threads_of, without
from kernelgraph_nodes.array.extras import SCALARS

_BLOCK = 64  # elements that one thread merges
_MOST = f"wp.int64({2**63 - 1})"
# By the kind of `value`, an int64 that sorts as it does. Adding zero makes -0.0 equal to 0.0.
_KEYS = {
    "f": f"wp.where(wp.isnan(value), {_MOST}, ordered(wp.cast(wp.float64(value) + wp.float64(0), wp.int64), {_MOST}))",
    "u": f"wp.int64(value) ^ ~{_MOST}",
}
_MERGE = f"""
    first = {_BLOCK} * block
    place, last = int(first), wp.min(first + {_BLOCK}, inputs.count)
    while place < last:
        # The two runs that are merged into this place, neither of which leaves its row.
        row = place - place % inputs.length
        start = place - (place - row) % (2 * inputs.width)
        middle = wp.min(start + inputs.width, row + inputs.length)
        stop = wp.min(middle + inputs.width, row + inputs.length)

        # A binary search (the merge path) finds how far the earlier places have used up each run.
        left, high = wp.max(start, place - (stop - middle)), wp.min(place, middle)
        while left < high:
            trial = left + (high - left) // 2
            if inputs.keys[trial] <= inputs.keys[middle + (place - trial) - 1]:
                left = trial + 1
            else:
                high = trial
        right = middle + (place - left)

        for k in range(place - first, wp.min(last, stop) - first):
            is_before = int(inputs.keys[wp.min(left, stop - 1)] <= inputs.keys[wp.min(right, stop - 1)])
            from_left = int(right == stop) | (int(left < middle) & is_before)
            source = right + from_left * (left - right)
            outputs.merged_keys[block, k] = inputs.keys[source]
            outputs.merged_order[block, k] = inputs.order[source]
            left += from_left
            right += 1 - from_left
        place = stop
"""


class Sorted(NamedTuple):
    result: T
    order: Annotated[Value, Port("The index that each value had, for array.gather or array.take.", type="int[...]")]


def _flat(x: Value) -> Value:
    return reshaped(x, x.type.name, (math.prod(x.shape),))


@composite("array.sort", dtypes=SCALARS, synonyms=["order", "argsort"])
def sort(
    kernels: Composer,
    /,
    x: Values,
    axis: Axis = -1,
    descending: Annotated[bool, Port("Put the largest first.")] = False,
) -> Sorted:
    """Sort numbers along an axis. Equal ones keep their order, and NaN counts as the largest."""
    axis, threads = checked_axis(int(axis), x.shape), threads_of(x.shape)
    check_room(x.shape, 28 + x.dtype.itemsize, "x")
    index, length, count = list(threads)[axis], x.shape[axis], math.prod(x.shape)
    rows = without(threads, [axis]) | {index: length}  # with the sorted axis last
    body = f"""
        value = {at("x", threads)}
        key = {_KEYS.get(x.dtype.kind, "wp.int64(value)")}
        outputs.keys[{", ".join(rows)}] = wp.where(inputs.descending, ~key, key)
        outputs.order[{", ".join(rows)}] = {index}
    """
    outputs = {"keys": Output("int64", shape := tuple(rows.values())), "order": Output("int", shape)}
    keys, order = map(_flat, kernels.launch(body, rows, outputs, [ordered], x=x, descending=descending).values())

    blocks = -(-count // _BLOCK)
    outputs = {"merged_keys": Output("int64", (blocks, _BLOCK)), "merged_order": Output("int", (blocks, _BLOCK))}
    for doublings in range(max(length - 1, 0).bit_length()):
        sizes = {"count": count, "length": length, "width": 1 << doublings}
        merged = kernels.launch(_MERGE, {"block": blocks}, outputs, keys=keys, order=order, **sizes)
        keys, order = map(_flat, merged.values())

    place, *later = rows
    for name in later:
        place = f"({place}) * inputs.x.shape[{list(threads).index(name)}] + {name}"
    body = f"""
        source = inputs.sources[{place}]
        outputs.result[{", ".join(threads)}] = {at("x", ("source" if name == index else name for name in threads))}
        outputs.order[{", ".join(threads)}] = source
    """
    outputs = {"result": Output(kernels.element, x.shape), "order": Output("int", x.shape)}
    return Sorted(*kernels.launch(body, threads, outputs, x=x, sources=order).values())
