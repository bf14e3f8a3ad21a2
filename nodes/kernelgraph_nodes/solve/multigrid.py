"""A geometric multigrid V-cycle for the negative Laplacian, on cells of which some may be solid.

It is a finite-volume scheme. Each level halves every axis, so the last cell of an odd one is narrower. A face conducts
in proportion to its open area over the distance between the centres on its two sides, which keeps the coarse levels
true to any size, boundary and mask. Indices always wrap around, and a boundary that is not periodic does not conduct.

Each level has these arrays, of which the first two have one for each axis, such as `link_i`:
    link       the conductance to the previous cell
    leak       the conductance to the zero beyond a Dirichlet boundary
    mass       the screening times the volume that is not solid
    grounding  the sum of the leaks
    inverse    1 over the diagonal, or 0 for a cell that has none
"""

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import warp as wp

from kernelgraph.runtime.composites import Composer, Output
from kernelgraph.runtime.control import Values
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.composing import threads_of
from kernelgraph_nodes.solve.iteration import PRODUCTS, launch


class Grid(NamedTuple):
    shape: tuple[int, ...]
    arrays: Values

    @property
    def links(self) -> Values:
        return {name: array for name, array in self.arrays.items() if name.startswith("link")}


def _axes(shape: tuple[int, ...]) -> str:
    return "".join(threads_of(shape))


def _moved(axes: str, axis: str, index: str) -> str:
    return ", ".join(index if name == axis else name for name in axes)


def _code(*parts: str | Iterable[str]) -> str:
    return "\n".join(line for part in parts for line in ([part] if isinstance(part, str) else part))


def _wrapping(axes: str, array: str) -> list[str]:
    """Defines `size_i`, `before_i` and `after_i` for each axis."""
    return [
        f"size_{a} = {array}.shape[{k}]\nbefore_{a}, after_{a} = ({a} + size_{a} - 1) % size_{a}, ({a} + 1) % size_{a}"
        for k, a in enumerate(axes)
    ]


def _outflow(axes: str, scalar: str) -> str:
    """Defines `x` and its `outflow`. It adds up differences, since those of a smooth field are exact."""
    terms = (
        f"{scalar}(inputs.link_{a}[{face}]) * (x - inputs.x[{_moved(axes, a, f'{side}_{a}')}])"
        for a in axes
        for side, face in (("before", "@"), ("after", _moved(axes, a, f"after_{a}")))
    )
    return _code(_wrapping(axes, "inputs.x"), "x = inputs.x[@]", f"outflow = {' + '.join(terms)}")


def _level_outputs(axes: str) -> dict[str, str]:
    names = [f"{name}_{a}" for name in ("link", "leak") for a in axes]
    return dict.fromkeys([*names, "mass", "grounding", "inverse"], "float")


def _stored(axes: str) -> str:
    """From `low_i`, `high_i` and `leak_i` for each axis, and `mass`."""
    return _code(
        (f"outputs.link_{a}[@] = low_{a}\noutputs.leak_{a}[@] = leak_{a}" for a in axes),
        f"grounding = {' + '.join(f'leak_{a}' for a in axes)}",
        f"diagonal = mass + grounding + {' + '.join(f'low_{a} + high_{a}' for a in axes)}",
        "outputs.mass[@] = mass",
        "outputs.grounding[@] = grounding",
        "outputs.inverse[@] = wp.where(diagonal > 0.0, 1.0 / diagonal, 0.0)",
    )


def _finest(kernels: Composer, fluid: Value, boundary: str, screening: Value) -> Grid:
    axes = _axes(fluid.shape)
    faces = (
        f"""
wraps_{a} = inputs.periodic * int(size_{a} > 1)
low_{a} = here * inputs.fluid[{_moved(axes, a, f"before_{a}")}] * float(wp.max(int({a} > 0), wraps_{a}))
high_{a} = here * inputs.fluid[{_moved(axes, a, f"after_{a}")}] * float(wp.max(int({a} < size_{a} - 1), wraps_{a}))
leak_{a} = here * float(inputs.dirichlet * (int({a} == 0) + int({a} == size_{a} - 1)))"""
        for a in axes
    )
    start = "here = inputs.fluid[@]\nmass = here * float(inputs.screening)"
    body = _code(_wrapping(axes, "inputs.fluid"), start, faces, _stored(axes))
    flags = {name: int(boundary == name) for name in ("periodic", "dirichlet")}
    arrays = launch(kernels, body, fluid.shape, _level_outputs(axes), fluid=fluid, screening=screening, **flags)
    return Grid(fluid.shape, arrays)


def width(cell: int, spacing: int, length: int) -> float:
    """In the finest cells, of which the axis has `length`."""
    return float(wp.min(spacing, length - cell * spacing))


def span(cell: int, spacing: int, length: int) -> float:
    """Twice the distance from the centre of the previous cell."""
    return width(cell, spacing, length) + width(wp.where(cell > 0, cell - 1, (length - 1) // spacing), spacing, length)


def _children(axes: str, array: str, fixed: dict[str, str] | None = None) -> str:
    """The sum of a finer array over a coarse cell or, with one index fixed, over one layer of that."""
    terms, free = [], [a for a in axes if a not in (fixed or {})]
    for sides in itertools.product(("first", "second"), repeat=len(free)):
        indices = {a: f"{side}_{a}" for a, side in zip(free, sides, strict=True)} | (fixed or {})
        factors = "".join(f"has_two_{a} * " for a, side in zip(free, sides, strict=True) if side == "second")
        terms.append(f"{factors}inputs.{array}[{', '.join(indices[a] for a in axes)}]")
    return f"({' + '.join(terms)})"


def _halving(axes: str, array: str) -> list[str]:
    """Defines the indices of a coarse cell's two children along each axis."""
    return [
        f"first_{a}, second_{a} = 2 * {a}, wp.min(2 * {a} + 1, inputs.{array}.shape[{k}] - 1)\n"
        f"has_two_{a} = float(second_{a} - first_{a})"
        for k, a in enumerate(axes)
    ]


def _coarser(kernels: Composer, fine: Grid, spacing: int, lengths: tuple[int, ...]) -> Grid:
    """`spacing` is that of the fine level, and `lengths` the shape of the finest."""
    axes, shape = _axes(fine.shape), tuple((size + 1) // 2 for size in fine.shape)
    lines = [*_wrapping(axes, "outputs.mass"), *_halving(axes, "fine_mass"), f"mass = {_children(axes, 'fine_mass')}"]
    for a in axes:
        old, new = f"inputs.spacing, inputs.length_{a}", f"2 * inputs.spacing, inputs.length_{a}"
        for name, cell in (("low", a), ("high", f"after_{a}")):
            area = f"{_children(axes, f'fine_link_{a}', {a: f'2 * {cell}'})} * span(2 * {cell}, {old})"
            lines.append(f"{name}_{a} = float(int(size_{a} > 1)) * {area} / span({cell}, {new})")
        first, second = (
            f"{_children(axes, f'fine_leak_{a}', {a: child})} * (width({child}, {old}) + 1.0)"
            for child in (f"first_{a}", f"second_{a}")
        )
        lines.append(f"leak_{a} = ({first} + has_two_{a} * {second}) / (width({a}, {new}) + 1.0)")
    inputs = {f"fine_{name}": array for name, array in fine.arrays.items() if name not in ("grounding", "inverse")}
    sizes = {f"length_{a}": length for a, length in zip(axes, lengths, strict=True)}
    body = _code(lines, _stored(axes)).replace("@", ", ".join(axes))
    outputs = {name: Output(kind, shape) for name, kind in _level_outputs(axes).items()}
    return Grid(shape, kernels.launch(body, threads_of(shape), outputs, [span], spacing=spacing, **inputs, **sizes))


class Multigrid:
    def __init__(self, kernels: Composer, fluid: Value, boundary: str, screening: Value) -> None:
        """`fluid` is 1.0 in each cell that is not solid, and otherwise 0.0."""
        self.kernels, self.screening, self.axes = kernels, screening, _axes(fluid.shape)
        self.grids = [_finest(kernels, fluid, boundary, screening)]
        while max(self.grids[-1].shape) > (1 if boundary == "dirichlet" else 2):
            self.grids.append(_coarser(kernels, self.grids[-1], 2 ** (len(self.grids) - 1), fluid.shape))
        # Two Jacobi sweeps with these weights are Chebyshev's polynomial for the modes that a coarser level lacks.
        lowest = 1 / len(self.axes)
        self.weights = [2 / (2 + lowest + sign * (2 - lowest) * math.sqrt(0.5)) for sign in (1, -1)]

    def apply(self, x: Value) -> Values:
        """In doubles, for an x that is zero in solid cells."""
        body = _code(
            _outflow(self.axes, "wp.float64"),
            "q = outflow + (wp.float64(inputs.grounding[@]) + inputs.screening) * x",
            "outputs.q[@] = q",
            "wp.atomic_add(outputs.pq, 0, x * q)",
        )
        grid = self.grids[0]
        inputs = grid.links | {"grounding": grid.arrays["grounding"], "screening": self.screening}
        return launch(self.kernels, body, x.shape, PRODUCTS, x=x, **inputs)

    def precondition(self, r: Value, rr: Value) -> Value:
        """Floats are enough for this. The residual is scaled so that it fits in them."""
        scaled = "b = float(inputs.r[@] * (wp.float64(1.0) / wp.sqrt(wp.max(inputs.rr[0], wp.float64(1e-300)))))"
        return self._cycle(0, scaled, r=r, rr=rr)

    def _cycle(self, level: int, right: str, **inputs: Value) -> Value:
        """`right` is code that defines the right-hand side, `b`. The first sweep, from zero, is part of its kernel."""
        kernels, grid, axes, (small, large) = self.kernels, self.grids[level], self.axes, self.weights
        body = _code(right, "outputs.b[@] = b", "outputs.x[@] = float(inputs.weight) * inputs.inverse[@] * b")
        inputs |= {"inverse": grid.arrays["inverse"]}
        b, x = launch(kernels, body, grid.shape, {"b": "float", "x": "float"}, weight=small, **inputs).values()
        x = self._sweep(grid, b, x, large)
        if level + 1 == len(self.grids):
            return x
        restricted = _code(_halving(axes, "r"), f"b = {_children(axes, 'r')}")
        coarse = self._cycle(level + 1, restricted, r=self._sweep(grid, b, x, 0.0))
        body = f"outputs.sum[@] = inputs.x[@] + inputs.coarse[{', '.join(f'{a} >> 1' for a in axes)}]"
        x = launch(kernels, body, grid.shape, {"sum": "float"}, x=x, coarse=coarse)["sum"]
        return self._sweep(grid, b, self._sweep(grid, b, x, large), small)

    def _sweep(self, grid: Grid, b: Value, x: Value, weight: float) -> Value:
        """x after one sweep or, for a weight of 0, its residual."""
        body = _code(
            _outflow(self.axes, "float"),
            "weight, inverse = float(inputs.weight), inputs.inverse[@]",
            "r = inputs.b[@] - outflow - (inputs.grounding[@] + inputs.mass[@]) * x",
            "outputs.y[@] = wp.where(inverse > 0.0, wp.where(weight > 0.0, x + weight * inverse * r, r), 0.0)",
        )
        inputs = grid.links | {name: grid.arrays[name] for name in ("grounding", "mass", "inverse")}
        return launch(self.kernels, body, grid.shape, {"y": "float"}, b=b, x=x, weight=weight, **inputs)["y"]
