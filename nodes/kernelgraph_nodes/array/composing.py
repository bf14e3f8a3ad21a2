"""Pieces of kernel code for the composite nodes, and the sums that several of them need."""

import math
import textwrap
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import warp as wp

from kernelgraph.model.types import ELEMENTS, element_named
from kernelgraph.runtime.composites import Argument, Composer, Helpers, Output, Threads
from kernelgraph.runtime.value import Value


def threads_of(shape: tuple[int, ...]) -> dict[str, int]:
    return dict(zip("ijkm", shape, strict=False))


def without(threads: Threads, axes: Collection[int]) -> dict[str, int]:
    return {index: size for axis, (index, size) in enumerate(threads.items()) if axis not in axes}


def at(name: str, indices: Iterable[str]) -> str:
    """An element of an input or, with no indices, the single value that it is."""
    return f"inputs.{name}" + (f"[{listed}]" if (listed := ", ".join(indices)) else "")


def repeated_at(name: str, value: Value, threads: Threads) -> str:
    """A thread's T of an input that broadcasts to the threads, and in which one number may fill a whole vector."""
    last = list(threads.items())[len(threads) - len(value.shape) :]
    element = at(
        name, (index if size == wanted else "0" for size, (index, wanted) in zip(value.shape, last, strict=True))
    )
    return element if value.type.element.shape else f"T({element})"


def filled(kernels: Composer, value: Value, shape: tuple[int, ...]) -> Value:
    threads = threads_of(shape)
    return kernels.map(repeated_at("value", value, threads), threads, value=value)


def components(element: str, code: str) -> list[str]:
    """The code once for each component, whose subscript takes the place of each @."""
    return [code.replace("@", str(list(index)) if index else "") for index in np.ndindex(ELEMENTS[element].shape)]


def each(element: str, code: str) -> str:
    """An element that is made component by component."""
    return f"wp.{ELEMENTS[element].warp}({', '.join(components(element, code))})"


def in_two_parts(x: wp.float64) -> wp.vec2d:
    """Its first 24 bits, millions of which add up in a double with next to no rounding, and the rest."""
    coarse = wp.where(wp.abs(x) < wp.float64(1e38), wp.float64(wp.float32(x)), wp.float64(0.0))
    return wp.vec2d(coarse, x - coarse)


def _wide(element: str) -> tuple[str, str]:
    """The type in which such elements are added up, and `term` in that type."""
    stored = ELEMENTS[element]
    wide = str(element_named(np.dtype(np.float64 if stored.dtype.kind == "f" else np.int64), stored.shape))
    return wide, each(wide, f"wp.{ELEMENTS[wide].dtype}(term@)")


def _must_fit(element: str) -> str:
    """Refuses a `total` that would wrap."""
    fits = " and ".join(components(element, "wp.int64(int(total@)) == total@"))
    check = f"""assert {fits}, "input 'x': its sum is too large for an int; cast it to double first\""""
    return check if ELEMENTS[element].dtype == np.int32 else ""


def total(
    kernels: Composer,
    body: str,
    threads: Threads,
    axes: Collection[int],
    element: str,
    uses: Helpers = (),
    divisor: int | None = None,
    /,
    **inputs: Argument,
) -> Value:
    """The sum along some axes, in 64 bits, of each thread's `term`, which the body sets."""
    stored, kept = ELEMENTS[element], without(threads, axes)
    (wide, term), place, whole = _wide(element), ", ".join(kept) or "0", "total@"
    if element == "double":
        wide, term, whole, uses = "vec2d", "in_two_parts(term)", "(total[0] + total[1])", (*uses, in_two_parts)
    body = f"{textwrap.dedent(body)}\nwp.atomic_add(outputs.sums, {place}, {term})"
    sums = kernels.launch(body, threads, {"sums": Output(wide, tuple(kept.values()))}, uses, **inputs)

    lines = [f"total = inputs.sums[{place}]", _must_fit(element)]
    lines += [each(element, f"wp.{stored.dtype}({whole}{' / inputs.divisor' * (divisor is not None)})")]
    numbers = {} if divisor is None else {"divisor": float(divisor)}
    return kernels.map("\n".join(lines), kept, (), element, **sums, **numbers)


def running_totals(kernels: Composer, x: Value, axis: int, element: str, inclusive: Value | int) -> Value:
    """Added up in 64 bits. Each thread takes a block of the axis, and starts from the sums of the earlier blocks."""
    threads, (wide, term) = threads_of(x.shape), _wide(element)
    index, size = list(threads)[axis], max(256, math.isqrt(x.shape[axis]))
    blocks, along = -(-x.shape[axis] // size), ["n" if name == index else name for name in threads]
    body = f"""
        total = wp.{ELEMENTS[wide].warp}(wp.{ELEMENTS[wide].dtype}(0))
        for n in range({index} * inputs.size, ({index} + 1) * inputs.size):
            term = {at("x", along)}
            total += {term}
        total
    """
    sums = kernels.map(body, threads | {index: max(blocks - 1, 0)}, (), wide, x=x, size=size)
    body = f"""
        before = wp.{ELEMENTS[wide].warp}(wp.{ELEMENTS[wide].dtype}(0))
        for n in range({index}):
            before += {at("sums", along)}
        first = {index} * inputs.size
        for n in range(first, first + wp.min(inputs.size, inputs.x.shape[{axis}] - first)):
            term = {at("x", along)}
            after = before + {term}
            total = wp.where(inputs.inclusive, after, before)
            {_must_fit(element)}
            outputs.result[{", ".join(along)}] = {each(element, f"wp.{ELEMENTS[element].dtype}(total@)")}
            before = after
    """
    threads, outputs = threads | {index: blocks}, {"result": Output(element, x.shape)}
    return kernels.launch(body, threads, outputs, x=x, sums=sums, size=size, inclusive=inclusive)["result"]


def ordered(bits: Any, most: Any) -> Any:
    """A float's bits as an integer that sorts as the float does, or the other way round."""
    return wp.where(bits < type(bits)(0), bits ^ most, bits)


def extreme(kernels: Composer, operation: str, x: Value, axes: Collection[int]) -> Value:
    """The "min" or the "max" along some axes. Floats compete as integers, which is quick and lets a NaN win."""
    stored, threads = ELEMENTS[kernels.element], threads_of(x.shape)
    kept, limits = without(threads, axes), np.iinfo(np.dtype(f"i{stored.dtype.itemsize}"))
    place, integer = ", ".join(kept) or "0", f"wp.{limits.dtype}"
    most, least = f"{integer}({limits.max})", f"~{integer}({limits.max})"
    key, number = "term@", "inputs.best{}[{}]"
    if stored.dtype.kind == "f":
        winner = most if operation == "max" else least
        key = f"wp.where(wp.isnan(term@), {winner}, ordered(wp.cast(term@, {integer}), {most}))"
        number = f"wp.cast(ordered({number}, {most}), Scalar)"
    keys = components(kernels.element, key)
    lines = [f"wp.atomic_{operation}(outputs.best{k}, {place}, {key})" for k, key in enumerate(keys)]
    output = Output(
        str(element_named(limits.dtype)), tuple(kept.values()), limits.min if operation == "max" else limits.max
    )
    outputs = {f"best{k}": output for k in range(len(keys))}
    best = kernels.launch("\n".join([f"term = {at('x', threads)}", *lines]), threads, outputs, [ordered], x=x)
    return kernels.map(f"T({', '.join(number.format(k, place) for k in range(len(keys)))})", kept, [ordered], **best)
