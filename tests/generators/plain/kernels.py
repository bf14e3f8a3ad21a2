"""Whole kernels. Consecutive seeds take the statements and the rows of the table in turn, so a run meets them all."""

import random

from generators.plain import statements
from generators.plain.statements import COMPOUND, SIMPLE, SMOOTH
from generators.plain.table import ROWS, SMOOTH_ROWS
from generators.plain.writer import Writer, indented

_ROWS = random.Random(0).sample(ROWS, len(ROWS))
_COMMON_ROWS = [row for row in reversed(_ROWS) if row.scalar in ("float32", "int32")]


def _in_turn(choices, number):
    return choices[number % len(choices)]


def _nested(w, parts, depth):
    """The statements `parts` in order, inside and between branches, loops and helpers."""
    if not depth:
        return [line for part in parts for line in part(w)]
    start = w.rng.randrange(len(parts))
    stop = w.rng.randint(start + 1, len(parts))
    can_fault = statements.fault in parts[start:stop]  # only the kernel itself can record a fault
    compound = w.choose(*(each for each in COMPOUND if not (can_fault and each is statements.helper)))
    before = _nested(w, parts[:start], 0)
    inside = compound(w, lambda: _nested(w, parts[start:stop], depth - 1))
    return before + inside + _nested(w, parts[stop:], 0)


def _launch(w):
    """Mostly the shape of `x`. Gives the lines that a larger launch needs."""
    match w.choose(*["same"] * 8, "flat", "flat", "transposed", "smaller", "larger"):
        case "flat" if w.rank > 1:
            w.dim, w.start = [" * ".join(w.sizes)], ["tid = wp.tid()"]
            for position, (axis, size) in enumerate(zip(w.axes, w.sizes, strict=True)):
                later = " * ".join(w.sizes[position + 1 :])
                w.start += [f"{axis} = tid{f' // ({later})' * bool(later)}{f' % {size}' * bool(position)}"]
        case "transposed":
            w.dim, w.start = w.dim[::-1], [f"{', '.join(w.axes[::-1])} = wp.tid()"]
        case "smaller":
            w.dim = [f"max({size} - count, 0)" for size in w.sizes]
        case "larger":
            w.dim = [f"({size} + 3) // 4 * 4" for size in w.sizes]
            w.start += [f"if {' or '.join(map('{} >= {}'.format, w.axes, w.sizes))}:", "    return"]


def _ending(w, lines):
    """Stores `value`. It may leave out the border, or overwrite `x`."""
    if w.chance(0.15):
        border = " or ".join(map("{0} == 0 or {0} == {1} - 1".format, w.axes, w.sizes))
        w.start += [f"if {border}:", "    return"]
        lines.append(w.mix(f"x[{w.moved('{i} - 1')}] - x[{w.moved('{i} + 1')}]"))
    if w.chance(0.25):
        # Where the kernel also reads the neighbours of `x`, its threads depend on each other.
        in_place = w.parameter("y", w.real, w.sizes) if w.smooth or w.chance(0.6) else "x"
        return [w.choose("{0} += value", "{0} = {0} * {1} + value").format(f"{in_place}[{w.here}]", w.constant(0.5))]
    return [f"{w.output(w.real)}[{w.here}] = value"]


def _kernel(seed, name, smooth, simple, rows):
    rng = random.Random(name)
    has_grid = seed % 10 == 3
    w = Writer(rng, name, 1 if has_grid else rng.choice([1, 1, 1, 2, 2, 2, 2, 3, 3, 4]), smooth)
    parts = [_in_turn(simple, seed), *(lambda w, row=row: w.call(row) for row in rows)]
    parts += [rng.choice(simple if w.chance(0.3) else statements.READS)] * w.chance(0.7)
    parts += [statements.fault] * rng.randint(1, 3) * (seed % 10 == 7 and not smooth)
    rng.shuffle(parts)
    if has_grid:
        inner, *parts = parts
        lines = statements.neighbours(w, lambda: inner(w) if w.chance(0.5) else [])
        lines = [f"if {w.condition()}:", *indented(lines)] if w.chance(0.2) else lines
        lines, w.is_large = lines + _nested(w, parts, 0), False
        w.start = ["i = wp.hash_grid_point_id(grid, wp.tid())"] if w.chance(0.5) else w.start
    else:
        _launch(w)
        lines = _nested(w, parts, rng.choice([0, 1, 1, 2, 2, 3]))
    return w.case(lines, _ending(w, lines))


def kernel(seed):
    """One in ten has a hash grid, and one in ten may fault."""
    return _kernel(seed, f"kernel{seed}", False, SIMPLE, [_in_turn(_COMMON_ROWS if seed % 2 else _ROWS, seed // 2)])


def smooth_kernel(seed):
    return _kernel(seed, f"smooth{seed}", True, SMOOTH, [_in_turn(SMOOTH_ROWS, seed // 2)] * (seed % 2))


def table_kernel(name, rows):
    """Many rows of the table under one mask, which is the quickest way to meet them all."""
    w = Writer(random.Random(name), name, 1)
    w.in_helper = True  # so that each row has an output of its own
    lines = [line for row in rows for line in w.call(row)]
    return w.case(["if n[i] % 5 != 0:", *indented(lines)], [])
