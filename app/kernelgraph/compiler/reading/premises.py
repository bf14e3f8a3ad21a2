"""What the interior of a row takes for granted, and the integer arithmetic that follows from it.

Any premise is safe, because the columns where it fails run the kernel as written. A poor one costs only speed.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from kernelgraph.compiler.reading.bounds import COLUMN, Bounds, Linear
from kernelgraph.compiler.reading.syntax import PREFIX
from kernelgraph.model.sizes import LARGEST

_BORDER = 16  # a larger constant is not taken for the width of a border
START = f"{PREFIX}start"  # the first column of a row, in a flat launch that is cut into rows
_SIZE = re.compile(r"\w+\.shape\[\d\]")
_THREAD_INDEX = re.compile(rf"{PREFIX}i\d")


@dataclass
class Premises:
    # That a sum is not negative wherever some conditions hold: by the conditions and the terms, the constant.
    sums: dict[tuple[tuple[str, ...], tuple[tuple[str, int], ...]], int] = field(default_factory=dict)
    conditions: tuple[str, ...] = ()  # on the way to the code in hand, and the same all along a row
    widths: list[Linear] = field(default_factory=list)  # a row ends at each multiple of one of these

    def assume(self, *sums: Linear) -> bool:
        """Takes for granted that none is negative, unless one plainly is."""
        if any(not total.terms and total.constant < 0 for total in sums):
            return False
        for total in (total for total in sums if _least(total) < 0):
            key = self.conditions, total.terms
            self.sums[key] = min(total.constant, self.sums.get(key, total.constant))
        return True

    def grouped(self) -> dict[tuple[str, ...], list[Linear]]:
        """By their conditions, less those that follow from one with fewer."""
        groups = defaultdict(list)
        for (conditions, terms), constant in self.sums.items():
            wider = (self.sums.get((conditions[:count], terms), constant + 1) for count in range(len(conditions)))
            if all(other > constant for other in wider):
                groups[conditions].append(Linear(constant, terms))
        return groups

    def is_inside(self, index: Bounds, size: Linear) -> bool:
        """A constant index into an output is taken to be so whatever the conditions, and may be used outside them."""
        conditions = self.conditions
        if index.constant is not None and any(source.startswith(f"{PREFIX}outputs") for source, _ in size.terms):
            self.conditions = ()
        is_inside = bool(index.low and index.high and self.assume(index.low, size - 1 - index.high))
        self.conditions = conditions
        return is_inside

    def counts_from_end(self, index: Bounds, size: Linear) -> bool:
        """Whether an index such as `j + 1 - width` is taken to be negative, and in range."""
        has_lap = index.low and size.terms and set((size * -1).terms) <= set(index.low.terms)
        return bool(has_lap) and self.is_inside(index + Bounds(size, size), size)

    def is_below(self, a: Bounds, b: Bounds, tie: bool | None, is_min: bool = False) -> bool | None:
        """Whether `a` is below `b`, if one of them is an edge of the row. `tie` is the answer if they may be equal.

        In a `min`, a large constant is taken for the far edge. In a test it may well be in the middle of the row.
        """
        if b.moves and not a.moves:
            answer = self.is_below(b, a, None if tie is None else not tie, is_min)
            return None if answer is None else not answer
        if not (a.moves and a.low and a.high and (edge := b.fixed)):
            return None
        gap = [term for term in (edge - a.high).terms if term[0] != COLUMN]
        if any(_THREAD_INDEX.search(source) for source, _ in gap):
            return None
        if not edge.terms and abs(edge.constant) <= _BORDER:
            self.assume(a.low - edge - (tie is not False), Linear(LARGEST) - a.high)
            return False
        # The far edge is a size, or an input with something taken off it. An input alone may well be a radius.
        is_short_of_one = (edge - a.high).constant < 0 or any(factor < 0 for _, factor in gap)
        is_size = any(factor > 0 and (is_short_of_one or _SIZE.fullmatch(source)) for source, factor in edge.terms)
        is_size |= any(edge.terms == width.terms and START in a.low.source() for width in self.widths)
        if is_size or (is_min and not edge.terms and edge.constant > 0):
            return (self.fit(a, b) and self.assume(edge - a.high - (tie is not True))) or None
        return None

    def least(self, a: Bounds, b: Bounds) -> Bounds:
        """`min(a, b)`, where neither is known to win."""
        a, b = (b, a) if a.fixed and not b.fixed else (a, b)
        if not self.fit(a, b):
            return Bounds()
        if a.low and b.low and not (a.low.slope or b.low.slope) and self.assume(b.low - a.low):
            return Bounds(a.low, b.high or a.high)
        return Bounds(None, b.high or a.high)

    def laps(self, a: Bounds, modulus: Bounds) -> int | None:
        """How often the modulus goes into a neighbour's index, as it goes once into `j - 1 + n`."""
        size = modulus.fixed
        if not (a.moves and a.low and size) or a == Bounds.exactly(COLUMN):
            return None
        if size.terms:
            laps = dict(a.low.terms).get(size.terms[0][0], 0) // size.terms[0][1]
        elif size.constant > _BORDER:
            laps = round(a.low.constant / size.constant)
        else:
            return None
        return laps if laps >= 0 and self.fit(a, modulus) and self.is_inside(a - modulus * laps, size) else None

    def delinearised(self, width: Bounds) -> tuple[Bounds, Bounds] | None:
        """The quotient and the remainder of the column, in a row where the quotient does not change."""
        size = width.fixed
        if not size or (not size.terms and size.constant <= _BORDER):  # LLVM divides vectors by a constant
            return None
        self.assume(size - 1)
        self.fit(width)
        self.widths += [size] * (size not in self.widths)
        quotient = Bounds.exactly(f"{START} // {PREFIX}wp.max({size.source()}, 1)")
        remainder = Bounds.exactly(COLUMN) - self.product(quotient, width)
        return (quotient, remainder) if self.is_inside(remainder, size) else None

    def remainder(self, a: Bounds, modulus: Bounds) -> Bounds:
        if not (a.low and a.high and a.low.slope in (0, 1) and (size := modulus.fixed)):
            return Bounds()
        return Bounds(Linear(0), size - 1) if self.assume(a.low, size - 1) and self.fit(a, modulus) else Bounds()

    def counter(self, start: Bounds, stop: Bounds | None = None, step: Bounds | None = None) -> Bounds:
        """Of a loop over a range."""
        start, stop = (start, stop) if stop else (Bounds.exactly(0), start)
        one, stride = Bounds.exactly(1), step.constant if step else 1
        # With a longer stride, the last value falls short of the stop by an unknown amount.
        if stride not in (1, -1) or not self.fit(start, stop):
            return Bounds()
        return Bounds(start.low, (stop - one).high) if stride == 1 else Bounds((stop + one).low, start.high)

    def product(self, a: Bounds, b: Bounds) -> Bounds:
        for value, factor in ((a, b.constant), (b, a.constant)):
            if factor is not None:
                return value * factor
        return Bounds.exactly(f"({a.fixed.source()}) * ({b.fixed.source()})") if a.fixed and b.fixed else Bounds()

    def fit(self, *values: Bounds) -> bool:
        """Takes for granted that none has overflowed. An index needs no such care: it is right if its bounds are."""
        lows = [value.low + LARGEST + 1 for value in values if value.low]
        return self.assume(*lows, *(Linear(LARGEST) - value.high for value in values if value.high))


def _least(total: Linear) -> int:
    """Whatever the arguments."""
    least = total.constant
    for source, factor in total.terms:
        is_natural = source == COLUMN or _THREAD_INDEX.fullmatch(source) or _SIZE.fullmatch(source)
        highest = LARGEST - bool(is_natural and not _SIZE.fullmatch(source))
        least += factor * (highest if factor < 0 else 0 if is_natural else -LARGEST - 1)
    return least
