"""Poisson's equation on a grid."""

from typing import Annotated, Any, NamedTuple

from kernelgraph import Port, T
from kernelgraph.model.declare import composite
from kernelgraph.model.errors import InputError
from kernelgraph.runtime.composites import Composer
from kernelgraph.runtime.control import Values
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.solve.iteration import (
    GUESS,
    SUM,
    Iterations,
    MaxIterations,
    Residual,
    System,
    Tolerance,
    as_outputs,
    conjugate_gradients,
    launch,
    one,
    optional,
)
from kernelgraph_nodes.solve.multigrid import Multigrid

_SUMS = """
    x = wp.where(inputs.fluid[@] > 0.0, wp.float64(inputs.x[@]), wp.float64(0.0))
    wp.atomic_add(outputs.total, 0, x)
    wp.atomic_add(outputs.squares, 0, x * x)
    wp.atomic_add(outputs.cells, 0, wp.float64(inputs.fluid[@]))
"""
# Taking away a mean leaves its rounding error, which no x can balance. That is the noise.
_MEAN = """
    zero = wp.float64(0.0)
    mean = wp.where(inputs.screening == zero, inputs.total[0] / wp.max(inputs.cells[0], wp.float64(1.0)), zero)
    unbalanced = mean * mean * inputs.cells[0]
    share = wp.sqrt(unbalanced / inputs.squares[0])
    outputs.mean[only] = mean
    outputs.noise[only] = wp.float64(1e-24) * unbalanced
    is_refused = share > wp.max(inputs.tolerance, inputs.rounding) and not inputs.remove_mean
    outputs.problem[only] = wp.where(is_refused, share, wp.float64(-1.0))
"""
_SHIFTED = """
    y = inputs.sign * (wp.float64(inputs.x[@]) - inputs.mean[0])
    outputs.y[@] = wp.{}(wp.where(inputs.fluid[@] > 0.0, y, wp.float64(0.0)))
"""
_RESIDUAL = "outputs.r[@] = inputs.rhs[@] + T(inputs.screening) * inputs.x[@]"
_UNBALANCED = (
    "the system is singular (relative residual {}), since with this boundary rhs must add up to zero; turn on "
    "remove_mean, or use the dirichlet boundary"
)
_ADVICE = "see that rhs adds up to zero in each region that solid cells enclose, or add a little screening"


class Solved(NamedTuple):
    x: T
    iterations: Iterations
    residual: Residual


@composite("solve.poisson", dtypes=["float", "double"], synonyms=["multigrid", "pressure", "laplace", "potential"])
def poisson(
    kernels: Composer,
    /,
    rhs: Annotated[T, Port("The right-hand side, with 2 or 3 axes. For a spacing of h, multiply it by h squared.")],
    solid: Annotated[Value, Port("Cells that nothing flows into. In them x is 0.", type="bool[...]", optional=True)],
    guess: Annotated[T, Port(GUESS, optional=True)],
    boundary: Annotated[
        str,
        Port(
            "Outside the array x is zero, or the same as just inside, or wraps around.",
            choices=["dirichlet", "neumann", "periodic"],
        ),
    ] = "dirichlet",
    remove_mean: Annotated[
        bool, Port("With neumann or periodic, take away the mean of rhs. If off, it is an error to have one.")
    ] = False,
    screening: Annotated[
        Any,
        Port("Take this times x from the Laplacian, as implicit diffusion does.", type="double", min=0, soft_max=1),
    ] = 0.0,
    tolerance: Tolerance = 1e-6,
    max_iterations: MaxIterations = 2000,
) -> Solved:
    """Find the x whose 5- or 7-point Laplacian, at unit spacing, is rhs, by conjugate gradients and multigrid.

    With a neumann or periodic boundary and no screening, x has a mean of zero.
    """
    if len(shape := tuple(map(int, rhs.shape))) not in (2, 3):
        raise InputError(f"input 'rhs' has shape {shape}; give it 2 or 3 axes")
    first, mask = optional(guess, "guess", shape), optional(solid, "solid", shape)
    body = "outputs.fluid[@] = " + ("wp.where(inputs.solid[@], 0.0, 1.0)" if mask else "1.0")
    fluid = launch(kernels, body, shape, {"fluid": "float"}, **({"solid": mask} if mask else {}))["fluid"]
    multigrid, zero = Multigrid(kernels, fluid, boundary, screening), one("double", 0)
    system = System(multigrid.apply, multigrid.precondition, _ADVICE)

    def balance(x: Value) -> Values:
        if boundary == "dirichlet":
            return {"mean": zero, "noise": zero}
        sums = launch(kernels, _SUMS, shape, {"total": SUM, "squares": SUM, "cells": SUM}, x=x, fluid=fluid)
        inputs = {"screening": screening, "remove_mean": remove_mean, "tolerance": tolerance}
        rounding = 1e-5 if kernels.element == "float" else 1e-10
        return launch(
            kernels, _MEAN, (), {"mean": SUM, "noise": SUM, "problem": SUM}, rounding=rounding, **sums, **inputs
        )

    def shifted(x: Value, mean: Value, sign: float, element: str = "double") -> Value:
        body = _SHIFTED.format("float32" if element == "float" else "float64")
        return launch(kernels, body, shape, {"y": element}, x=x, mean=mean, sign=sign, fluid=fluid)["y"]

    def solver(right: Value) -> Values:
        """It always takes away the mean, which a gradient may have."""
        level = own if right is rhs else balance(right)
        b, start = shifted(right, level["mean"], -1.0), first and shifted(first, zero, 1.0)
        results = conjugate_gradients(kernels, system, b, start, tolerance, max_iterations, level["noise"])
        return results | {"x": shifted(results["x"], balance(results["x"])["mean"], 1.0, kernels.element)}

    def residual(x: Value) -> Value:
        """Less the Laplacian, which depends on no input that has a gradient."""
        return launch(kernels, _RESIDUAL, shape, {"r": kernels.element}, rhs=rhs, x=x, screening=screening)["r"]

    if "problem" in (own := balance(rhs)):
        kernels.control.fail(own["problem"], [_UNBALANCED])
    return Solved(*as_outputs(kernels.control.solve(solver, rhs, residual)))
