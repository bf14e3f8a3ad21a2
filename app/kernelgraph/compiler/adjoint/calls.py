"""What the adjoints of Warp's built-in functions can be trusted with."""

import ast
import re

from kernelgraph.compiler.reading.callees import changes_arguments, is_cast
from kernelgraph.compiler.reading.names import STRUCT, Function, Names

# Their results are whole numbers, or move in steps, so zero is the right gradient.
_FLAT = re.compile(
    r"u?int\d*|bool|vec\du?[bsil]|floor|ceil|round|rint|trunc|sign|step|nonzero|floordiv|is(nan|inf|finite)|arg(min|max)"
    r"|len|type|static|tid|range|reversed|lower_bound|rand_init|rand[iu]|poisson|sample_cdf|intersect_tri_tri|printf?"
    r"|hash_grid_\w+|bvh_\w+|volume_lookup\w*|volume_sample_i"
    r"|mesh_(get_\w+|eval_face_normal|query_(aabb\w*|sphere|ray_(anyhit|count)\w*))"
)
OF_MESH = ("mesh_get_point", "mesh_get_velocity", "mesh_eval_face_normal")  # flat in all but their mesh
# Each of these is held to finite differences by a test. Any other is refused where a gradient would pass through it.
SMOOTH = frozenset(
    """
    abs acos add asin atan atan2 cbrt clamp copysign cos cosh cross cw_div cw_mul ddot degrees determinant diag div dot
    erf erfc erfcinv erfinv exp frac get_diag inverse length length_sq lerp log log10 log2 matrix_from_cols
    matrix_from_rows max min mod mul neg norm_huber norm_l1 norm_l2 norm_pseudo_huber normalize outer pow radians sin
    sinh skew smooth_normalize smoothstep sqrt sub tan tanh trace transpose where
    quat_from_axis_angle quat_from_matrix quat_inverse quat_rotate quat_rotate_inv quat_rpy quat_slerp
    quat_to_axis_angle quat_to_matrix quat_to_rpy quat_from_euler quat_to_euler
    transform_from_matrix transform_get_rotation transform_get_translation transform_inverse transform_multiply
    transform_point transform_to_matrix transform_vector transform_compose
    spatial_bottom spatial_cross spatial_cross_dual spatial_dot spatial_top svd2 svd3 qr3 eig3
    noise pnoise closest_point_edge_edge mesh_eval_position mesh_eval_velocity mesh_query_point mesh_query_point_no_sign
    mesh_query_point_sign_normal mesh_query_point_sign_winding_number mesh_query_ray
    volume_index_to_world volume_index_to_world_dir volume_world_to_index volume_world_to_index_dir volume_sample
    volume_sample_f volume_sample_v
    """.split()  # noqa: SIM905
)
_CONSTRUCTOR = re.compile(
    r"float(16|32|64)?|vector|matrix|quaternion|transformation|(vec\d|mat\d\d|quat|transform|spatial_(vector|matrix))[hfd]?"
)
CHANGING = re.compile(r"rand[fiun]|sample_\w+|poisson|\w+_next")
MOST_QUERY_INPUTS = 5  # a mesh query with more arguments gives its results through them


def builtin(call: ast.Call, function: Function, names: Names) -> str:
    """The name of the built-in function that is called, or nothing."""
    owner, _, name = names.resolve(call.func, function).rpartition(".")
    return name if owner in ("warp", "warp.types", "math") else ""


def is_flat(name: str) -> bool:
    return bool(_FLAT.fullmatch(name))


def is_smooth(call: ast.Call, function: Function, names: Names) -> bool:
    if name := builtin(call, function, names):
        return name in (*SMOOTH, *OF_MESH, "atomic_add", "atomic_sub") or bool(_CONSTRUCTOR.fullmatch(name))
    return names.resolve(call.func, function) == STRUCT or is_cast(call.func, function, names)


def changed_by(code: ast.AST, function: Function, names: Names) -> list[ast.Name]:
    """The arguments that calls in an expression or a simple statement may set, as `wp.randf` does its state."""
    changed = []
    for call in (node for node in ast.walk(code) if isinstance(node, ast.Call)):
        arguments, name = [*call.args, *(keyword.value for keyword in call.keywords)], builtin(call, function, names)
        if CHANGING.fullmatch(name):
            arguments = arguments if name.endswith("_next") else arguments[:1]
        elif name.startswith("mesh_query") and len(arguments) > MOST_QUERY_INPUTS:
            arguments = arguments[3:]
        elif name and isinstance(code, ast.Expr) and code.value is call:
            arguments = [] if name.startswith(("atomic_", "print")) else arguments
        elif not (names.resolve(call.func, function) in names.definitions and changes_arguments(call, function, names)):
            continue
        changed += [node for node in arguments if isinstance(node, ast.Name) and node.id in function.bindings]
    return changed
