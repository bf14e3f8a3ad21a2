"""Small matrices, element by element. They act on column vectors, so a translation is in the last column."""

from typing import Annotated, TypeAlias

import warp as wp

from kernelgraph import Port, Scalar, T, node

MATRICES = ("mat44", "mat33", "mat22", "mat44d", "mat33d", "mat22d")

Matrix: TypeAlias = Annotated[T, Port("The matrix.")]
Transform: TypeAlias = Annotated[wp.mat44, Port("The transform, with its translation in the last column.")]


@node("matrix.multiply", title="Multiply Matrices", dtypes=MATRICES)
def product(a: Annotated[T, Port("The left matrix.")], b: Annotated[T, Port("The right matrix.")]) -> T:
    """The product a @ b of small matrices: the transform that does b, and then a."""
    return a @ b


@node("matrix.transpose", title="Transpose Matrix", dtypes=MATRICES)
def transposed(matrix: Matrix) -> T:
    """A small matrix with its rows as columns."""
    return wp.transpose(matrix)


@node("matrix.inverse", title="Invert Matrix", dtypes=MATRICES, synonyms=["invert"])
def inverted(matrix: Matrix) -> T:
    """The matrix that undoes this one. One whose determinant is 0 is an error."""
    undone = wp.inverse(matrix)
    is_singular = undone == T()  # the determinant of a small matrix may round to 0
    assert not is_singular, "a matrix has no inverse, as its determinant is 0; is a scale 0?"
    return undone


@node("matrix.determinant", title="Determinant", dtypes=MATRICES)
def volume_factor(matrix: Matrix) -> Scalar:
    """The factor by which a matrix scales volumes, negative if it mirrors them."""
    return wp.determinant(matrix)


@node("matrix.apply2", title="Apply Matrix 2")
def apply2(
    matrix: Annotated[wp.mat22, Port("The matrix.")], vector: Annotated[wp.vec2, Port("The vector.")]
) -> wp.vec2:
    """The product matrix @ vector, in two dimensions."""
    return matrix @ vector


@node("matrix.apply3", title="Apply Matrix 3")
def apply3(
    matrix: Annotated[wp.mat33, Port("The matrix.")], vector: Annotated[wp.vec3, Port("The vector.")]
) -> wp.vec3:
    """The product matrix @ vector, in three dimensions."""
    return matrix @ vector


@node("matrix.apply4", title="Apply Matrix 4")
def apply4(
    matrix: Annotated[wp.mat44, Port("The matrix.")], vector: Annotated[wp.vec4, Port("The vector.")]
) -> wp.vec4:
    """The product matrix @ vector, in four dimensions."""
    return matrix @ vector


@node("matrix.compose", title="Compose Transform", synonyms=["trs", "combine transform"])
def compose(
    translation: Annotated[wp.vec3, Port("How far to move.")],
    rotation: Annotated[wp.quat, Port("How to turn, about the origin.")],
    scale: Annotated[wp.vec3, Port("The factor along each axis.")] = (1.0, 1.0, 1.0),
) -> wp.mat44:
    """The matrix that scales, then rotates, then translates."""
    return wp.transform_compose(translation, wp.normalize(rotation), scale)


@node("matrix.transform_point")
def moved_point(matrix: Transform, point: Annotated[wp.vec3, Port("The position.")]) -> wp.vec3:
    """Move a point by a 4 × 4 matrix. The result is divided by its w, so a perspective projection works too."""
    moved = matrix @ wp.vec4(point.x, point.y, point.z, 1.0)
    return wp.vec3(moved.x, moved.y, moved.z) / moved.w


@node("matrix.transform_direction")
def turned_direction(matrix: Transform, direction: Annotated[wp.vec3, Port("A direction or a velocity.")]) -> wp.vec3:
    """Turn and scale a vector by a 4 × 4 matrix, without its translation.

    For a surface's normal, give the transpose of the matrix's inverse, and normalize the result.
    """
    return wp.transform_vector(matrix, direction)
