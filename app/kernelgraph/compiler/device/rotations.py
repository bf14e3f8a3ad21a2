"""Angles from a quaternion at gimbal lock, where Warp's are made of rounding errors and give another rotation."""

# mypy: disable-error-code="no-any-return, untyped-decorator"

import warp as wp


@wp.func
def _wrapped(angle: float) -> float:
    return angle - wp.tau * wp.round(angle / wp.tau)


@wp.func
def quat_to_rpy(q: wp.quat) -> wp.vec3:
    if wp.abs(q.w * q.y - q.z * q.x) < 0.49:
        return wp.quat_to_rpy(q)
    # As complex numbers, these have the arguments (yaw - roll) / 2 and (yaw + roll) / 2. One vanishes at each lock.
    up, down = wp.vec2(q.w + q.y, q.z - q.x), wp.vec2(q.w - q.y, q.z + q.x)
    difference, total = wp.atan2(up.y, up.x), wp.atan2(down.y, down.x)
    pitch = 2.0 * wp.atan2(wp.length(up), wp.length(down)) - wp.half_pi
    return wp.vec3(_wrapped(total - difference), pitch, _wrapped(total + difference))
