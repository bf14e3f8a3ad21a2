"""Rotations as quaternions (x, y, z, w). One that is used as a rotation is normalised first, as it may be typed in."""

from typing import Annotated, TypeAlias

import warp as wp

from kernelgraph import Port, node

Rotation: TypeAlias = Annotated[wp.quat, Port("The rotation.")]


@node("quat.from_axis_angle", title="Rotation from Axis and Angle")
def from_axis_angle(
    axis: Annotated[wp.vec3, Port("Of any length. The zero vector gives no rotation.")] = (0.0, 1.0, 0.0),
    degrees: Annotated[float, Port("Anticlockwise, seen from the axis's tip.", soft_min=-180, soft_max=180)] = 0.0,
) -> wp.quat:
    """The quaternion that turns about an axis."""
    angle = wp.where(wp.length_sq(wp.normalize(axis)) == 0.0, 0.0, wp.radians(degrees))
    return wp.quat_from_axis_angle(wp.normalize(axis), angle)


@node("quat.from_euler", title="Rotation from Euler Angles")
def from_euler(
    degrees: Annotated[wp.vec3, Port("The angles about X, Y and Z.", soft_min=-180, soft_max=180)],
) -> wp.quat:
    """The quaternion that turns about the fixed axes X, then Y, then Z."""
    return wp.quat_rpy(wp.radians(degrees.x), wp.radians(degrees.y), wp.radians(degrees.z))


@node("quat.multiply", title="Multiply Rotations")
def combined(
    a: Annotated[wp.quat, Port("The later rotation.")], b: Annotated[wp.quat, Port("The earlier rotation.")]
) -> wp.quat:
    """The quaternion product a × b: the rotation that does b, and then a."""
    return a * b


@node("quat.inverse", title="Invert Rotation", synonyms=["conjugate"])
def undone(rotation: Rotation) -> wp.quat:
    """The quaternion that undoes this one."""
    return wp.quat_inverse(rotation) / wp.length_sq(rotation)  # Warp's is only the conjugate


@node("quat.rotate", title="Rotate Vector")
def rotated(rotation: Rotation, vector: Annotated[wp.vec3, Port("A point or a direction.")]) -> wp.vec3:
    """Turn a vector about the origin, by a quaternion."""
    return wp.quat_rotate(wp.normalize(rotation), vector)


@node("quat.slerp", title="Blend Rotations", synonyms=["interpolate", "blend"])
def slerp(
    a: Annotated[wp.quat, Port("The rotation at t = 0.")],
    b: Annotated[wp.quat, Port("The rotation at t = 1.")],
    t: Annotated[float, Port("How far from a to b.", soft_min=0, soft_max=1)] = 0.5,
) -> wp.quat:
    """Turn from one quaternion to another at a steady rate, by the shorter way (slerp)."""
    return wp.quat_slerp(wp.normalize(a), wp.normalize(b), t)


@node("quat.to_matrix", title="Rotation to Matrix")
def to_matrix(rotation: Rotation) -> wp.mat33:
    """The 3 × 3 matrix that turns vectors as a quaternion does."""
    return wp.quat_to_matrix(wp.normalize(rotation))
