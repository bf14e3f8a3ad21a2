"""The solvers against PyAMG and SciPy, in doubles and to the same residual. Each time includes the set-up.

python tests/benchmarks/solvers.py [--small]
"""

import sys
import time

import numpy as np
from scipy import sparse
from scipy.sparse import linalg
from targets import Targets, print_row

import kernelgraph as kg

TOLERANCE = 1e-8


def timed(function, *arguments):
    began = time.perf_counter()
    return function(*arguments), time.perf_counter() - began


def ours(id, repeats, **inputs):
    """x, the iterations and the best time. The first run, which compiles, is not counted."""
    runner = kg.Runner(kg.loads(f'format = 1\n[nodes.k]\ntype = "{id}"'), device="cpu")
    for name, value in (inputs | {"tolerance": TOLERANCE}).items():
        runner.set(f"k.{name}", value)
    times = []
    for _ in range(1 + repeats):
        runner.invalidate()
        results, seconds = timed(runner.run)
        times.append(seconds)
    return results["k.x"].ravel(), int(results["k.iterations"]), min(times[1:])


def check(matrix, x, b):
    assert np.linalg.norm(b - matrix @ x) <= 1.1 * TOLERANCE * np.linalg.norm(b)


def poisson(targets, shapes):
    import pyamg

    def with_pyamg(build, matrix, b):
        return build(matrix).solve(b, tol=TOLERANCE, accel="cg")

    counts = []
    for shape in shapes:
        matrix, rhs = pyamg.gallery.poisson(shape, format="csr"), np.random.default_rng(0).normal(size=shape)
        x, iterations, seconds = ours("solve.poisson", 3, rhs=rhs)
        check(matrix, x, b := -rhs.ravel())
        counts.append(iterations)
        best = np.inf
        for build in (pyamg.ruge_stuben_solver, pyamg.smoothed_aggregation_solver):
            x, spent = timed(with_pyamg, build, matrix, b)
            check(matrix, x, b)
            best = min(best, spent)
        name = " x ".join(map(str, shape))
        print_row(f"solve.poisson, {name}", iterations, f"{seconds:.3f}", f"{best:.3f}")
    targets.target(f"solve.poisson at {name}, against the quicker of PyAMG's solvers", best / seconds, least=3)
    targets.target(f"Iterations at {name}, over those at {shapes[0][0]}", counts[-1] / counts[0], most=1.25)


def cg(targets, side):
    """Conduction in a cube of uneven material. Both solvers get triplets, and use Jacobi's preconditioner."""
    random, step, same = np.random.default_rng(0), sparse.diags([1.0, -1.0], [0, -1], (side + 1, side)), sparse.eye
    gradient = sparse.vstack([sparse.kron(sparse.kron(same(side**k), step), same(side ** (2 - k))) for k in range(3)])
    matrix = (gradient.T @ sparse.diags(random.uniform(0.1, 1, gradient.shape[0])) @ gradient).tocoo()
    matrix.eliminate_zeros()
    b = random.normal(size=side**3)

    def with_scipy():
        rows = matrix.tocsr()
        return linalg.cg(rows, b, rtol=TOLERANCE, M=sparse.diags(1 / rows.diagonal()))[0]

    x, iterations, seconds = ours("solve.cg", 2, rows=matrix.row, columns=matrix.col, values=matrix.data, b=b)
    expected, theirs = min((timed(with_scipy) for _ in range(2)), key=lambda pair: pair[1])
    check(matrix, x, b)
    check(matrix, expected, b)
    print_row(f"solve.cg, {side**3:,} unknowns", iterations, f"{seconds:.3f}", f"{theirs:.3f}")
    targets.target("solve.cg against SciPy's", theirs / seconds, least=1.5)


def main():
    shrink, targets = 8 if "--small" in sys.argv else 1, Targets()
    print_row("Problem", "Iterations", "Kernelgraph, s", "PyAMG or SciPy, s", is_heading=True)
    poisson(targets, [(side // shrink,) * 2 for side in (128, 512, 1024)])
    poisson(targets, [(side // shrink,) * 3 for side in (32, 64, 128)])
    cg(targets, 100 // shrink)
    return targets.show()


if __name__ == "__main__":
    sys.exit(main())
