"""What Warp's built-in functions do to their arguments."""

import ast
import re

OPERATORS = ("add", "sub", "mul", "div", "floordiv", "neg", "pos", "pow", "mod")  # Warp finds helpers of these names
WRITERS = ("warp.atomic_", "warp.tile_store", "warp.tile_atomic_", "warp.tile_scatter_")  # to their first argument
DRAW = re.compile(r"warp\.(rand[fiun]|sample_\w+|poisson)")  # these advance the state that is their first argument
# These write to arrays too, and are taken for unknown code.
_UNDOCUMENTED = ("warp.array_store", "warp.dense_", "warp.spatial_jacobian", "warp.spatial_mass")
# The built-ins that change their arguments: the position of the first one that they change, and the names from there.
_BARYCENTRIC = ("face", "bary_u", "bary_v")
_OUT_PARAMETERS = {
    **dict.fromkeys(["svd2", "svd3"], (1, ("U", "sigma", "V"))),
    "qr3": (1, ("Q", "R")),
    "eig3": (1, ("Q", "d")),
    "quat_to_axis_angle": (1, ("axis", "angle")),
    **dict.fromkeys(["transform_set_translation", "transform_set_rotation"], (0, ("xform",))),
    **dict.fromkeys(
        [f"{kind}_next" for kind in ("bvh_query", "mesh_query", "mesh_query_aabb", "hash_grid_query")],
        (0, ("query", "index")),
    ),
    **dict.fromkeys(
        [f"mesh_query_point{sign}" for sign in ("", "_sign_parity", "_sign_normal", "_sign_winding_number")],
        (3, ("inside", *_BARYCENTRIC)),
    ),
    **dict.fromkeys(["mesh_query_point_no_sign", "mesh_query_furthest_point_no_sign"], (3, _BARYCENTRIC)),
    "mesh_query_ray": (4, ("t", "bary_u", "bary_v", "sign", "normal", "face")),
    **dict.fromkeys(["volume_sample_grad", "volume_sample_grad_f"], (3, ("grad",))),
    "volume_sample_grad_index": (5, ("grad",)),
}


def is_builtin(callee: str) -> bool:
    return callee.rpartition(".")[0] in ("warp", "warp.types", "math") and not callee.startswith(_UNDOCUMENTED)


def set_in_place(callee: str, call: ast.Call) -> list[ast.expr]:
    """The arguments that a call of a built-in sets. `callee` is its full name."""
    name = callee.removeprefix("warp.")
    first, parameters = (0, ("state",)) if DRAW.fullmatch(callee) else _OUT_PARAMETERS.get(name, (0, ()))
    given = dict(zip(parameters, call.args[first:], strict=False))
    given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg in parameters}
    return list(given.values()) if len(given) == len(parameters) else []  # else it is a form that returns them


def is_reference(parameter: ast.arg) -> bool:
    """`wp.ref[...]`, through which a function changes its caller's variable."""
    return (
        isinstance(hint := parameter.annotation, ast.Subscript) and ast.unparse(hint.value).rpartition(".")[2] == "ref"
    )
