"""What a call may do to its arguments, as far as its name tells."""

import ast
import re

from kernelgraph.compiler.reading.names import STRUCT, Function, Names

_UNDOCUMENTED = ("warp.array_store", "warp.dense_")  # they write to arrays too, and are taken for unknown code
_DRAW = re.compile(r"warp\.(rand[fiun]|sample_\w+|poisson)")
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


def changes_arguments(call: ast.Call, caller: Function, names: Names) -> bool:
    """Whether a call may set the variables that it is given, as `wp.hash_grid_query_next` does its index."""
    if helpers := names.definitions.get(callee := names.resolve(call.func, caller)):
        return any(is_reference(parameter) for helper in helpers for parameter in helper.parameters)
    return "query" in callee or callee.endswith(("_next", "address_of")) or is_unknown(call, caller, names)


def is_draw(call: ast.Call, caller: Function, names: Names) -> bool:
    """Whether it is a built-in that advances the random state which is its first argument."""
    return bool(_DRAW.fullmatch(names.resolve(call.func, caller)))


def changed_arguments(call: ast.Call, caller: Function, names: Names) -> list[ast.expr]:
    """The arguments that a built-in sets in place."""
    name = names.resolve(call.func, caller).removeprefix("warp.")
    first, parameters = (0, ("state",)) if is_draw(call, caller, names) else _OUT_PARAMETERS.get(name, (0, ()))
    given = dict(zip(parameters, call.args[first:], strict=False))
    given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg in parameters}
    return list(given.values()) if len(given) == len(parameters) else []  # else it is a form that returns them


def is_unknown(call: ast.Call, caller: Function, names: Names) -> bool:
    """Whether it calls code that the compiler does not see, such as a native snippet or a package's function."""
    callee = names.resolve(call.func, caller)
    is_named = callee in names.definitions or is_builtin(callee) or callee == STRUCT
    return not (is_named or is_cast(call.func, caller, names))


def is_cast(callee: ast.expr, caller: Function, names: Names) -> bool:
    """`type(x)(...)` and `x.dtype(...)`."""
    if isinstance(callee, ast.Call):
        return names.resolve(callee.func, caller) == "warp.type"
    return isinstance(callee, ast.Attribute) and callee.attr == "dtype"


def is_reference(parameter: ast.arg) -> bool:
    """`wp.ref[...]`, through which a function changes its caller's variable."""
    return (
        isinstance(hint := parameter.annotation, ast.Subscript) and ast.unparse(hint.value).rpartition(".")[2] == "ref"
    )


def is_builtin(callee: str) -> bool:
    return callee.rpartition(".")[0] in ("warp", "warp.types", "math") and not callee.startswith(_UNDOCUMENTED)
