"""Vectors, element by element. The `math.` nodes do their arithmetic."""

from typing import Annotated, TypeAlias

import warp as wp

from kernelgraph import Port, Scalar, T, node

VECTORS = ("vec3", "vec2", "vec4", "vec3d", "vec2d", "vec4d")

Vector: TypeAlias = Annotated[T, Port("The vector.")]
First: TypeAlias = Annotated[T, Port("The first vector.")]
Second: TypeAlias = Annotated[T, Port("The second vector.")]
Kind: TypeAlias = Annotated[type[T], Port("The type of the result.")]
X: TypeAlias = Annotated[Scalar, Port("The first component.", name="x")]
Y: TypeAlias = Annotated[Scalar, Port("The second component.", name="y")]
Z: TypeAlias = Annotated[Scalar, Port("The third component.", name="z")]
W: TypeAlias = Annotated[Scalar, Port("The fourth component.", name="w")]


@node("vector.make2", title="Make Vector 2", dtypes=("vec2", "vec2d", "vec2i"), synonyms=["combine xy", "pack"])
def make2(x: X = 0, y: Y = 0, *, type: Kind) -> T:
    """Combine two numbers into a vector."""
    return T(x, y)


@node(
    "vector.make3",
    title="Make Vector 3",
    dtypes=("vec3", "color3", "vec3d", "vec3i"),
    synonyms=["combine xyz", "combine rgb", "pack"],
)
def make3(x: X = 0, y: Y = 0, z: Z = 0, *, type: Kind) -> T:
    """Combine three numbers into a vector, or red, green and blue into a colour."""
    return T(x, y, z)


@node(
    "vector.make4",
    title="Make Vector 4",
    dtypes=("vec4", "color4", "vec4d", "vec4i", "quat"),
    synonyms=["combine rgba", "pack"],
)
def make4(x: X = 0, y: Y = 0, z: Z = 0, w: W = 0, *, type: Kind) -> T:
    """Combine four numbers into a vector, a colour with alpha or a quaternion."""
    return T(x, y, z, w)


@node("vector.split2", title="Split Vector 2", dtypes=("vec2", "vec2d", "vec2i"), synonyms=["separate xy", "unpack"])
def split2(vector: Vector = 0) -> tuple[X, Y]:
    """Separate a vector into its two components."""
    return vector.x, vector.y


@node(
    "vector.split3",
    title="Split Vector 3",
    dtypes=("vec3", "vec3d", "vec3i"),
    synonyms=["separate xyz", "separate rgb", "channels", "unpack"],
)
def split3(vector: Vector = 0) -> tuple[X, Y, Z]:
    """Separate a vector or a colour into its three components."""
    return vector.x, vector.y, vector.z


@node(
    "vector.split4",
    title="Split Vector 4",
    dtypes=("vec4", "vec4d", "vec4i", "quat"),
    synonyms=["separate rgba", "channels", "unpack"],
)
def split4(vector: Vector = 0) -> tuple[X, Y, Z, W]:
    """Separate a vector, a colour with alpha or a quaternion into its four components."""
    return vector.x, vector.y, vector.z, vector.w


@node("vector.dot", title="Dot Product", dtypes=VECTORS, synonyms=["inner product"])
def dot_product(a: First = 0.0, b: Second = 0.0) -> Scalar:
    """The sum of the products of two vectors' components."""
    return wp.dot(a, b)


@node("vector.cross", title="Cross Product", dtypes=("vec3", "vec3d"))
def cross_product(a: First = 0.0, b: Second = 0.0) -> T:
    """The vector at right angles to two others, by the right-hand rule."""
    return wp.cross(a, b)


@node("vector.length", dtypes=VECTORS, synonyms=["magnitude", "norm", "speed"])
def magnitude(vector: Vector = 0.0) -> Scalar:
    """The Euclidean length of a vector."""
    return wp.length(vector)


@node("vector.distance", dtypes=VECTORS)
def distance(
    a: Annotated[T, Port("The first point.")] = 0.0, b: Annotated[T, Port("The second point.")] = 0.0
) -> Scalar:
    """The distance between two points."""
    return wp.length(a - b)


@node("vector.normalize", dtypes=VECTORS, synonyms=["normalise", "unit", "direction"])
def direction(vector: Vector = 0.0) -> T:
    """A vector scaled to length 1. The zero vector stays as it is."""
    return wp.normalize(vector)


@node("vector.project", dtypes=VECTORS)
def project(vector: Vector = 0.0, onto: Annotated[T, Port("A direction, of any length.")] = 0.0) -> T:
    """The part of a vector that lies along a direction."""
    unit = wp.normalize(onto)
    return wp.dot(vector, unit) * unit


@node("vector.reflect", dtypes=VECTORS, synonyms=["mirror", "bounce"])
def reflect(vector: Vector = 0.0, normal: Annotated[T, Port("The mirror's normal, of any length.")] = 0.0) -> T:
    """A vector after it bounces off a mirror."""
    unit = wp.normalize(normal)
    return vector - Scalar(2.0) * wp.dot(vector, unit) * unit
