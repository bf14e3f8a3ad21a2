"""Conjugate gradients for a matrix that is given as triplets."""

from typing import Annotated, NamedTuple

import warp as wp

from kernelgraph import Port, T
from kernelgraph.model.declare import composite
from kernelgraph.model.errors import InputError
from kernelgraph.runtime.composites import Composer, Output
from kernelgraph.runtime.control import Values
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.solve.iteration import (
    GUESS,
    PRODUCTS,
    SUM,
    Iterations,
    MaxIterations,
    Residual,
    System,
    Tolerance,
    as_outputs,
    conjugate_gradients,
    converted,
    launch,
    optional,
)

# Each row's triplets become a linked list.
_LINK = """
    row, column, n = inputs.rows[i], inputs.columns[i], outputs.last.shape[0]
    if wp.min(row, column) < 0 or wp.max(row, column) >= n:
        wp.atomic_max(outputs.outside, 0, wp.float64(i))
    else:
        outputs.earlier[i] = wp.atomic_exch(outputs.last, row, i)
        wp.atomic_add(outputs.counts, row, 1)
"""
# Each row takes a run of slots. Repeats of its first 64 columns share one, so a dense row does not take quadratic time.
_COMPRESS = """
    start = wp.atomic_add(outputs.used, 0, inputs.counts[i])
    stop, triplet = int(start), int(inputs.last[i])
    while triplet >= 0:
        column, slot = inputs.columns[triplet], int(stop)
        for k in range(start, wp.min(stop, start + 64)):
            if outputs.indices[k] == column:
                slot = k
        outputs.indices[slot] = column
        outputs.slots[triplet] = slot
        stop = wp.max(stop, slot + 1)
        triplet = inputs.earlier[triplet]
    outputs.starts[i] = start
    outputs.stops[i] = stop
"""
# An entry and its mirror image get one weight, with opposite signs.
_FILL = """
    row, column, value = inputs.rows[i], inputs.columns[i], wp.float64(inputs.values[i])
    wp.atomic_add(outputs.entries, inputs.slots[i], value)
    if row == column:
        wp.atomic_add(outputs.diagonal, row, value)
    weighted = value * wp.float64(1 + (row ^ column) % 7)
    wp.atomic_add(outputs.skew, 0, weighted * wp.float64(wp.clamp(column - row, -1, 1)))
    wp.atomic_add(outputs.size, 0, wp.abs(weighted))
"""
_INSPECT = """
    if inputs.diagonal[i] <= wp.float64(0.0):
        wp.atomic_max(outputs.problems, 0, wp.float64(i))
    if i == 0 and wp.abs(inputs.skew[0]) > wp.float64(0.01) * inputs.size[0]:
        wp.atomic_max(outputs.problems, 1, wp.float64(1.0))
"""
_PRODUCT = """
    total = wp.float64(0.0)
    for k in range(inputs.starts[i], inputs.stops[i]):
        total += inputs.entries[k] * inputs.x[inputs.indices[k]]
    outputs.q[i] = total
    wp.atomic_add(outputs.pq, 0, inputs.x[i] * total)
"""
_JACOBI = "outputs.z[i] = inputs.r[i] / inputs.diagonal[i]"
_RESIDUAL = "wp.atomic_sub(outputs.b, inputs.rows[i], inputs.values[i] * inputs.x[inputs.columns[i]])"


class Solved(NamedTuple):
    x: wp.array[T]
    iterations: Iterations
    residual: Residual


def _assembled(kernels: Composer, rows: Value, columns: Value, values: Value, n: int) -> System:
    """As compressed rows. The first two launches read no values, so a program repeats them only for a new pattern."""
    triplets, of_rows, of_triplets = rows.shape, Output("int", (n,)), Output("int", rows.shape)
    outputs = {"last": Output("int", (n,), -1), "counts": of_rows, "earlier": of_triplets}
    lists = launch(
        kernels, _LINK, triplets, outputs | {"outside": Output("double", (), -1)}, rows=rows, columns=columns
    )
    outside = f"triplet {{}} lies outside the matrix; rows and columns count from 0, and b has {n} elements"
    kernels.control.fail(lists.pop("outside"), [outside])
    outputs = {"starts": of_rows, "stops": of_rows, "indices": of_triplets, "slots": of_triplets}
    pattern = launch(kernels, _COMPRESS, (n,), outputs | {"used": Output("int", ())}, columns=columns, **lists)

    outputs = {"entries": Output("double", triplets), "diagonal": Output("double", (n,)), "skew": SUM, "size": SUM}
    filled = launch(
        kernels, _FILL, triplets, outputs, rows=rows, columns=columns, values=values, slots=pattern["slots"]
    )
    matrix = {name: pattern[name] for name in ("starts", "stops", "indices")} | {"entries": filled.pop("entries")}
    kernels.control.fail(
        launch(kernels, _INSPECT, (n,), {"problems": Output("double", (2,), -1)}, **filled)["problems"],
        [
            "the matrix is singular or not positive definite (relative residual 1), since its diagonal is not above 0 "
            "in row {}; look at that row or, if the whole diagonal is negative, negate values and b",
            "the matrix is not symmetric (relative residual 1); give the entries on both sides of its diagonal",
        ],
    )
    return System(
        lambda x: launch(kernels, _PRODUCT, (n,), PRODUCTS, x=x, **matrix),
        lambda r, _: launch(kernels, _JACOBI, (n,), {"z": "double"}, r=r, diagonal=filled["diagonal"])["z"],
        "see that the matrix is symmetric, and that something holds every unknown in place",
    )


@composite(
    "solve.cg", title="Sparse Solve", dtypes=["float", "double"], synonyms=["conjugate gradients", "linear system"]
)
def cg(
    kernels: Composer,
    /,
    rows: Annotated[Value, Port("The row of each entry, from 0.", type="int[]")],
    columns: Annotated[Value, Port("The column of each entry.", type="int[]")],
    values: Annotated[wp.array[T], Port("The entries, on both sides of the diagonal. Repeated ones add up.")],
    b: Annotated[wp.array[T], Port("The right-hand side.")],
    guess: Annotated[wp.array[T], Port(GUESS, optional=True)],
    tolerance: Tolerance = 1e-6,
    max_iterations: MaxIterations = 10_000,
) -> Solved:
    """Solve A x = b for a sparse symmetric positive-definite A, by Jacobi-preconditioned conjugate gradients."""
    if not rows.shape == columns.shape == values.shape:
        lengths = f"{rows.shape[0]}, {columns.shape[0]} and {values.shape[0]}"
        raise InputError(f"rows, columns and values have {lengths} elements; give each one for every entry")
    system, first = _assembled(kernels, rows, columns, values, int(b.shape[0])), optional(guess, "guess", b.shape)

    def solver(right: Value) -> Values:
        right, start = converted(kernels, right, "double"), first and converted(kernels, first, "double")
        results = conjugate_gradients(kernels, system, right, start, tolerance, max_iterations)
        return results | {"x": converted(kernels, results["x"], kernels.element)}

    def residual(x: Value) -> Value:
        outputs = {"b": Output(kernels.element, b.shape)}
        return launch(kernels, _RESIDUAL, rows.shape, outputs, rows=rows, columns=columns, values=values, x=x, b=b)["b"]

    return Solved(*as_outputs(kernels.control.solve(solver, b, residual)))
