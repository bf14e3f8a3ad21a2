"""The bits of integers, in two's complement."""

from typing import Annotated, TypeAlias

import warp as wp

from kernelgraph import Port, T, node
from kernelgraph_nodes.math.operands import A, B, X

INTEGERS = ("int", "int64")
Bits: TypeAlias = Annotated[T, Port("By how many places. A negative number counts as more than there are.")]


def shifts_out(bits: T) -> bool:
    """The processor would take such a count modulo the width."""
    return bits < T(0) or bits >= T(wp.static(8 * wp.types.type_size_in_bytes(T)))


@node("math.bit_and", title="Bitwise And", dtypes=INTEGERS)
def common_bits(a: A = 0, b: B = 0) -> T:
    """The bits that are set in both, a & b."""
    return a & b


@node("math.bit_or", title="Bitwise Or", dtypes=INTEGERS)
def all_bits(a: A = 0, b: B = 0) -> T:
    """The bits that are set in either, a | b."""
    return a | b


@node("math.bit_xor", title="Bitwise Exclusive Or", dtypes=INTEGERS)
def differing_bits(a: A = 0, b: B = 0) -> T:
    """The bits that are set in just one, a ^ b."""
    return a ^ b


@node("math.shift_left", dtypes=INTEGERS, synonyms=["<<"])
def shift_left(x: X = 0, bits: Bits = 1) -> T:
    """Move the bits up, as x << bits. Those at the top are lost."""
    if shifts_out(bits):
        return T(0)
    return x << bits


@node("math.shift_right", dtypes=INTEGERS, synonyms=[">>"])
def shift_right(x: X = 0, bits: Bits = 1) -> T:
    """Move the bits down and keep the sign, as x >> bits."""
    if shifts_out(bits):
        return -T(x < T(0))
    return x >> bits
