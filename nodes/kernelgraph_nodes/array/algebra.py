"""Matrix products of whole arrays."""

from typing import Annotated, TypeAlias

import warp as wp

from kernelgraph import Port, T, node
from kernelgraph.model.cpu_backward import CpuBackward
from kernelgraph.model.values import Array
from kernelgraph_nodes.array.axes import Gradients

Matrix: TypeAlias = Annotated[wp.array2d[T], Port("A 2-D array, as [row, column].")]


@CpuBackward
def _matmul_back(gradient: Array, _: Array, /, a: Array, b: Array) -> Gradients:
    """NumPy's matrix products are many times quicker than the kernel run backwards."""
    return {"a": gradient @ b.T, "b": a.T @ gradient}


@node(
    "array.matmul",
    title="Matrix Product",
    dtypes=["float", "double", "int", "int64"],
    dim=["a.shape[0]", "b.shape[1]"],
    synonyms=["matrix product", "gemm"],
    backward=_matmul_back,
)
def matmul(row: int, column: int, /, a: Matrix, b: Matrix) -> T:
    """The product a @ b of two 2-D arrays."""
    assert a.shape[1] == b.shape[0], "'a' must have as many columns as 'b' has rows; transpose or swap them"
    total = T(0)
    for k in range(a.shape[1]):
        total += a[row, k] * b[k, column]
    return total


@node("array.matvec", title="Matrix-Vector Product", dtypes=["float", "double", "int", "int64"], dim=["a.shape[0]"])
def matvec(row: int, /, a: Matrix, b: Annotated[wp.array[T], Port("A 1-D array.")]) -> T:
    """The product a @ b of a 2-D and a 1-D array."""
    assert a.shape[1] == b.shape[0], "'a' must have as many columns as 'b' has elements; transpose it"
    total = T(0)
    for k in range(a.shape[1]):
        total += a[row, k] * b[k]
    return total
