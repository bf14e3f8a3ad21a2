"""The solvers against SciPy's direct one. More cases are in nodes/test_solvers.py."""

import functools

import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import spsolve

import kernelgraph as kg
from oracles import oracle
from support import graph_of, typed


def laplacian(shape, boundary="dirichlet", solid=None):
    """From the differences across the faces between cells that are not solid."""
    fluid = np.ones(shape, bool) if solid is None else ~solid
    cells, total = np.arange(fluid.size).reshape(shape), sparse.csr_array((fluid.size, fluid.size))
    for axis, size in enumerate(shape):
        along = functools.partial(np.take, axis=axis)
        faces = np.arange(size if boundary == "periodic" else size - 1)
        first, second = along(cells, faces).ravel(), along(cells, (faces + 1) % size).ravel()
        identity, is_open = sparse.eye_array(fluid.size, format="csr"), fluid.flat[first] & fluid.flat[second]
        difference = identity[first[is_open]] - identity[second[is_open]]
        edge = identity[along(cells, [0, size - 1]).ravel()] * (boundary == "dirichlet")
        total = total - difference.T @ difference - edge.T @ edge
    return total


def springs(random, n):
    """The triplets of a random network, as they are assembled: unsorted, and with repeats."""
    (a, b), stiffness, each = random.integers(0, max(n, 1), (2, 3 * n)), random.uniform(0.5, 5, 3 * n), np.arange(n)
    rows, columns = np.concatenate([a, b, a, b, each]), np.concatenate([a, b, b, a, each])
    return rows, columns, np.concatenate([stiffness, stiffness, -stiffness, -stiffness, np.full(n, 0.3)])


def accuracy(array):
    return 1e-9 if array.dtype == np.float64 else 1e-4


@oracle("solve.cg")
def cg(case):
    rows, columns, values = springs(case.random, n := case.size)
    b = case.sample()
    x = case.run(rows=rows, columns=columns, values=values.astype(b.array.dtype), b=b, tolerance=1e-12)["x"]
    assert (x.shape, x.dtype) == (b.array.shape, b.array.dtype)
    assert_allclose(sparse.coo_array((values, (rows, columns)), (n, n)) @ x, b.array, atol=accuracy(x))


@oracle("solve.poisson")
def poisson(case):
    rhs = case.sample(case.size, 2 * case.size + 1)
    x = case.run(rhs=rhs, tolerance=1e-12)["x"]
    assert (x.shape, x.dtype) == (rhs.array.shape, rhs.array.dtype)
    if case.size:
        assert_allclose(x.ravel(), spsolve(laplacian(x.shape).tocsc(), rhs.array.ravel()), atol=accuracy(x))


@oracle("solve.cg_operator")
def cg_operator(case):
    b, weights = case.sample(), case.sample(low=1, high=9)
    scale = {"type": "math.multiply", "links": {"a": "guess.value", "b": "weights.value"}}
    solver = {"type": case.id, "links": {"b": "b.value", "guess": "guess.value", "product": "scale.result"}}
    inputs = {name: typed(b.type) for name in ("b", "guess", "weights")}
    case.runners.append(runner := kg.Runner(graph_of(k=solver, scale=scale, **inputs), case.device))
    for name, value in {"b": b.array, "guess": 0 * b.array, "weights": weights.array, "k.tolerance": 1e-10}.items():
        runner.set(name, value)
    assert_allclose(runner.run()["k.x"], b.array / weights.array, atol=accuracy(b.array))
