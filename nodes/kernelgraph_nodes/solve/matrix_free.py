"""Conjugate gradients for a matrix that the user's own nodes apply."""

import math
from typing import Annotated, NamedTuple

from kernelgraph import Port, T
from kernelgraph.model.declare import composite, matrix_free
from kernelgraph.model.errors import InputError, prefixed
from kernelgraph.model.types import Type, element_named
from kernelgraph.runtime.composites import Composer
from kernelgraph.runtime.control import Values
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.array.axes import reshaped
from kernelgraph_nodes.solve.iteration import (
    Iterations,
    MaxIterations,
    Residual,
    System,
    Tolerance,
    as_outputs,
    conjugate_gradients,
    converted,
    dot,
    launch,
    optional,
)

_JACOBI = "outputs.z[i] = inputs.r[i] / wp.abs(wp.float64(inputs.diagonal[i]))"
_DIFFERENCE = "outputs.difference[i] = inputs.a[i] - inputs.b[i]"
_ADVICE = "see that the operator is linear and symmetric, and that x times its result adds up to more than 0"


class Solved(NamedTuple):
    x: T
    iterations: Iterations
    residual: Residual


@matrix_free("guess", "product")
@composite(
    "solve.cg_operator",
    title="Matrix-Free Solve",
    dtypes=["float", "double", "vec2", "vec3", "vec2d", "vec3d"],
    synonyms=["conjugate gradients", "linear operator", "implicit"],
)
def cg_operator(
    kernels: Composer,
    /,
    b: Annotated[T, Port("The right-hand side: an array of any rank.")],
    guess: Annotated[T, Port("Where to start. Link the same array to your operator.")],
    product: Annotated[T, Port("What your operator makes of the guess.")],
    diagonal: Annotated[T, Port("The operator's diagonal, as an array, for a Jacobi preconditioner.")] = 1.0,
    tolerance: Tolerance = 1e-6,
    max_iterations: MaxIterations = 10_000,
) -> Solved:
    """Solve A x = b by conjugate gradients, where A is your own kernel, group or chain of nodes.

    The operator is whatever lies between the array that is linked to `guess` and the link to `product`. It is evaluated
    once for each iteration, and must be linear, symmetric and positive definite.
    """
    if not (b.shape and b.shape == guess.shape == product.shape):
        shapes = f"{b.shape}, {guess.shape} and {product.shape}"
        raise InputError(f"b, guess and product have shapes {shapes}; make them arrays of one shape")
    scalar, flat = str(element_named(b.dtype)), (math.prod(b.layout),)
    weights = optional(diagonal, "diagonal", b.shape)

    def apply(x: Value) -> Value:
        result = kernels.control.apply(reshaped(x, kernels.element, b.shape))
        with prefixed("input 'product'"):
            return reshaped(result.cast(Type(kernels.element, len(b.shape))), scalar, flat)

    def precondition(r: Value, _: Value) -> Value:
        if not weights:
            return r
        return launch(kernels, _JACOBI, flat, {"z": "double"}, r=r, diagonal=reshaped(weights, scalar, flat))["z"]

    def products(p: Value) -> Values:
        q = converted(kernels, apply(converted(kernels, p, scalar)), "double")
        return {"q": q, "pq": dot(kernels, p, q)}

    system = System(products, precondition, _ADVICE)
    if scalar == "float":
        system = system._replace(advice=f"{_ADVICE}, or use doubles", rounding=1e-2)

    def solver(right: Value) -> Values:
        right, start = (converted(kernels, reshaped(x, scalar, flat), "double") for x in (right, guess))
        results = conjugate_gradients(kernels, system, right, start, tolerance, max_iterations)
        return results | {"x": converted(kernels, results["x"], scalar)}

    def residual(x: Value) -> Value:
        return launch(kernels, _DIFFERENCE, flat, {"difference": scalar}, a=numbers, b=apply(x))["difference"]

    numbers = reshaped(b, scalar, flat)
    x, iterations, left = as_outputs(kernels.control.solve(solver, numbers, residual))
    return Solved(reshaped(x, kernels.element, b.shape), iterations, left)
