"""Circular and hyperbolic functions."""

from typing import Annotated, TypeAlias

import warp as wp

from kernelgraph import Port, T, node
from kernelgraph_nodes.math.operands import FLOATS, X

Angle: TypeAlias = Annotated[T, Port("The angle, in radians.")]


@node("math.sin", title="Sine", dtypes=FLOATS, synonyms=["sine"])
def sine(x: Angle = 0.0) -> T:
    """The sine of an angle."""
    return wp.sin(x)


@node("math.cos", title="Cosine", dtypes=FLOATS, synonyms=["cosine"])
def cosine(x: Angle = 0.0) -> T:
    """The cosine of an angle."""
    return wp.cos(x)


@node("math.tan", title="Tangent", dtypes=FLOATS, synonyms=["tangent"])
def tangent(x: Angle = 0.0) -> T:
    """The tangent of an angle."""
    return wp.tan(x)


@node("math.asin", title="Arcsine", dtypes=FLOATS, synonyms=["arcsine"])
def arcsine(x: Annotated[T, Port("The sine. Outside -1 to 1 it gives NaN.")] = 0.0) -> T:
    """The angle with this sine, from -π/2 to π/2."""
    return wp.where(wp.abs(x) <= T(1.0), wp.asin(x), T(wp.nan))  # wp.asin alone would clamp x


@node("math.acos", title="Arccosine", dtypes=FLOATS, synonyms=["arccosine"])
def arccosine(x: Annotated[T, Port("The cosine. Outside -1 to 1 it gives NaN.")] = 0.0) -> T:
    """The angle with this cosine, from 0 to π."""
    return wp.where(wp.abs(x) <= T(1.0), wp.acos(x), T(wp.nan))  # wp.acos alone would clamp x


@node("math.atan", title="Arctangent", dtypes=FLOATS, synonyms=["arctangent"])
def arctangent(x: Annotated[T, Port("The tangent.")] = 0.0) -> T:
    """The angle with this tangent, from -π/2 to π/2."""
    return wp.atan(x)


@node("math.atan2", title="Arctangent 2", dtypes=FLOATS, synonyms=["arctan2", "angle"])
def arctangent2(y: Annotated[T, Port("The point's y.")] = 0.0, x: Annotated[T, Port("The point's x.")] = 1.0) -> T:
    """The angle from the x axis to the point (x, y), from -π to π."""
    return wp.atan2(y, x)


@node("math.sinh", title="Hyperbolic Sine", dtypes=FLOATS)
def hyperbolic_sine(x: X = 0.0) -> T:
    """The hyperbolic sine."""
    return wp.sinh(x)


@node("math.cosh", title="Hyperbolic Cosine", dtypes=FLOATS)
def hyperbolic_cosine(x: X = 0.0) -> T:
    """The hyperbolic cosine."""
    return wp.cosh(x)


@node("math.tanh", title="Hyperbolic Tangent", dtypes=FLOATS)
def hyperbolic_tangent(x: X = 0.0) -> T:
    """The hyperbolic tangent, which squashes any value smoothly into -1 to 1."""
    return wp.tanh(x)
