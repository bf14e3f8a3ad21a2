"""The table of Warp's built-in functions. A test fails for any of the installed Warp's that has no row."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kernelgraph.compiler.kernel import formulas, ir
from kernelgraph.compiler.kernel.formulas import Draws, each, primitive, promoted
from kernelgraph.compiler.kernel.ir import BITS, FLOATS, NUMBERS, Op, apply, cast, constant
from kernelgraph.compiler.kernel.values import leaves, mapped, vector
from kernelgraph.warp_private.statements import Kind, builtins


class Signature(NamedTuple):
    result: Kind
    arguments: list[Kind]


class Builtin(NamedTuple):
    """`form` is one of these.

    - `formula`: its vector form, in primitives, from which its derivative follows. Where that gives NotImplemented,
      or for 16-bit floats unless it `takes_halves`, it is a call.
    - `call`: Warp's own C++, once for each live lane.
    - `noise`: it has a vector form in include/noise.h. In a backward pass it is a call.
    - `structure`: the front end deals with it, since it works on variables, arrays or loops.
    - `source`: it is written in Warp, and so is inlined like any helper.
    - `as written`: the function that uses it is one call.
    """

    form: str
    formula: Callable[..., Any] | None = None  # takes a `Signature` first. It gives what it `changes` after its result.
    changes: tuple[int, ...] = ()  # the arguments that it sets, if it is given them
    has_effects: bool = False  # beyond its results and its arguments
    derivative: str = "none"  # of a call: "warp" to use Warp's adjoint, "zero" if it moves in steps, or "none"
    takes_halves: bool = False


def _formula(function: Callable[..., Any], **row: Any) -> Builtin:
    return _typed(lambda _, *values: function(*values), **row)


def _typed(function: Callable[..., Any], derivative: str = "warp", **row: Any) -> Builtin:
    return Builtin("formula", function, derivative=derivative, **row)


def _exact(function: Callable[..., Any], **row: Any) -> Builtin:
    """One that rounds at most once."""
    return _formula(function, takes_halves=True, **row)


def _draw(method: Callable[..., Any], *settings: Any) -> Builtin:
    def drawn(state: Op, *limits: Op) -> tuple[Any, Op]:
        return method(draws := Draws(state), *settings, *limits), draws.state

    return _formula(drawn, changes=(0,))


def _rows(names: str, row: Builtin) -> dict[str, Builtin]:
    return dict.fromkeys(names.split(), row)


def _construct(signature: Signature, *parts: Any) -> Any:
    kind = signature.result
    numbers = [cast(number, kind.scalar) for part in parts for number in leaves(part)]
    if kind.family == "matrix" and parts[1:] and not isinstance(parts[0], Op):
        return vector(numbers).reshape(kind.shape[::-1]).T
    is_repeated = len(numbers) == 1 and kind.family != "quaternion"
    padding = numbers if is_repeated else [constant(0, kind.scalar)]
    return vector(numbers + padding * (math.prod(kind.shape) - len(numbers))).reshape(kind.shape)


def _identity(signature: Signature) -> Any:
    kind = signature.result
    if kind.family == "matrix":
        return formulas.diagonal([constant(1, kind.scalar)] * kind.shape[0])
    return vector(constant(k == kind.shape[0] - 1, kind.scalar) for k in range(kind.shape[0]))


def _multiply(signature: Signature, a: Any, b: Any) -> Any:
    families = {kind.family for kind in signature.arguments}
    if signature.result.scalar == ir.HALF and "scalar" not in families:
        return NotImplemented
    special = {"quaternion": formulas.quaternion_product, "transformation": formulas.transform_product}
    return special.get(families.pop() if len(families) == 1 else "", formulas.product)(a, b)


def _dot(signature: Signature, a: Any, b: Any = None) -> Op:
    from_zero = signature.arguments[0].family == "vector" and len(a) not in (2, 3)
    return formulas.dot(a, a if b is None else b, from_zero)


def _normalize(signature: Signature, x: Any) -> Any:
    return formulas.normalize_quaternion(x) if signature.result.family == "quaternion" else formulas.normalize(x)


def _reinterpret(signature: Signature, value: Any) -> Any:
    if (
        not isinstance(value, Op)
        or signature.result.shape
        or not {value.type, signature.result.scalar} <= {*BITS, *FLOATS}
    ):
        return NotImplemented
    return ir.building.get().pure("bits", signature.result.scalar, (value,))


def _convert(signature: Signature, value: Any) -> Any:
    return mapped(value, lambda number: cast(number, signature.result.scalar))


def _floor_divide(a: Op, b: Op) -> Any:
    return apply("floor", a / b) if a.type in FLOATS else promoted("floordiv")(a, b)


_ELEMENTARY = """
    copysign floor ceil trunc rint round sqrt cbrt sin cos tan asin acos atan atan2 sinh cosh tanh exp log log2 log10
    pow erf erfc
"""
_QUERIES = "point point_no_sign point_sign_normal point_sign_winding_number"
_VOLUME_SPACES = "index_to_world index_to_world_dir world_to_index world_to_index_dir"

BUILTINS: dict[str, Builtin] = {
    **{name: _typed(_convert, takes_halves=True) for name in (*NUMBERS, "int", "float")},
    **{name: _formula(primitive(name)) for name in _ELEMENTARY.split()},
    **_rows("vector matrix quaternion transformation spatial_vector", _typed(_construct, takes_halves=True)),
    **_rows("identity quat_identity transform_identity", _typed(_identity, takes_halves=True)),
    **_rows("pos value", _exact(lambda x: x)),
    "cast": _typed(_reinterpret, derivative="none"),
    "add": _exact(operator.add),
    "sub": _exact(operator.sub),
    "mul": _typed(_multiply, takes_halves=True),
    "cw_mul": _exact(operator.mul),
    **_rows("div cw_div", _exact(promoted("div"))),
    "floordiv": _formula(each(_floor_divide), derivative="zero"),
    "mod": _exact(promoted("mod")),
    "neg": _exact(formulas.negative),
    "bit_and": _exact(operator.and_),
    "bit_or": _exact(operator.or_),
    "bit_xor": _exact(operator.xor),
    "invert": _exact(operator.invert),
    "lshift": _exact(promoted("shl")),
    "rshift": _exact(promoted("shr")),
    "abs": _exact(formulas.absolute),
    "sign": _exact(formulas.indicator(lambda x: x < 0, -1, 1)),
    "step": _exact(formulas.indicator(lambda x: x < 0, 1, 0)),
    "nonzero": _exact(formulas.indicator(lambda x: apply("eq", x, 0), 0, 1)),
    "min": _formula(formulas.extreme("min")),
    "max": _formula(formulas.extreme("max")),
    "argmin": _formula(formulas.position_of(operator.lt)),
    "argmax": _formula(formulas.position_of(operator.gt)),
    "clamp": _formula(formulas.clamp),
    "frac": _exact(lambda x: x - apply("trunc", x)),
    "degrees": _formula(formulas.scaled(180 / math.pi)),
    "radians": _formula(formulas.scaled(math.pi / 180)),
    "isnan": _exact(formulas.is_nan),
    "isinf": _exact(formulas.is_infinite),
    "isfinite": _exact(formulas.is_finite),
    "lerp": _formula(lambda a, b, t: a * (1 - t) + b * t),
    "smoothstep": _formula(formulas.smoothstep),
    **_rows("dot length_sq spatial_dot", _typed(_dot)),
    "ddot": _formula(formulas.fused_dot),
    "length": _formula(formulas.length),
    "normalize": _typed(_normalize),
    "cross": _formula(formulas.cross),
    "outer": _exact(np.multiply.outer),
    "skew": _exact(formulas.skew),
    "transpose": _exact(np.transpose),
    "trace": _formula(lambda m: formulas.total(m.diagonal())),
    "diag": _exact(formulas.diagonal),
    "get_diag": _exact(np.diagonal),
    "matrix_from_rows": _exact(lambda *rows: np.array(rows)),
    "matrix_from_cols": _exact(lambda *columns: np.array(columns).T),
    "determinant": _formula(formulas.determinant),
    "inverse": _formula(formulas.inverse),
    "quat_inverse": _exact(formulas.conjugate),
    "quat_rotate": _formula(formulas.rotate),
    "quat_rotate_inv": _formula(functools.partial(formulas.rotate, join=operator.sub)),
    "quat_to_matrix": _formula(formulas.rotation_matrix),
    "quat_from_axis_angle": _formula(formulas.from_axis_angle),
    **_rows("transform_get_translation spatial_top", _exact(lambda x: x[:3])),
    **_rows("transform_get_rotation spatial_bottom", _exact(lambda x: x[3:])),
    "transform_set_translation": _exact(lambda t, p: (None, np.append(p, t[3:])), changes=(0,)),
    "transform_set_rotation": _exact(lambda t, q: (None, np.append(t[:3], q)), changes=(0,)),
    "transform_set_translation_copy": _exact(lambda t, p: np.append(p, t[3:])),
    "transform_set_rotation_copy": _exact(lambda t, q: np.append(t[:3], q)),
    "transform_add_inplace": _exact(lambda t, p: (None, np.append(t[:3] + p, t[3:])), changes=(0,)),
    "transform_sub_inplace": _exact(lambda t, p: (None, np.append(t[:3] - p, t[3:])), changes=(0,)),
    "transform_point": _formula(formulas.transformed(1)),
    "transform_vector": _formula(formulas.transformed(0)),
    "transform_multiply": _formula(formulas.transform_product),
    "transform_inverse": _formula(formulas.transform_inverse),
    "spatial_cross": _formula(formulas.spatial_cross),
    "spatial_cross_dual": _formula(formulas.spatial_cross_dual),
    "block_dim": _exact(lambda: constant(1, ir.INT)),
    "rand_init": _exact(formulas.seeded),
    "randi": _draw(Draws.whole, ir.INT),
    "randu": _draw(Draws.whole, formulas.UINT),
    "randf": _draw(Draws.uniform),
    "randn": _draw(Draws.normal),
    "sample_triangle": _draw(Draws.triangle),
    "sample_unit_ring": _draw(Draws.ring),
    "sample_unit_disk": _draw(Draws.disk),
    "sample_unit_sphere": _draw(Draws.sphere, 2, True),
    "sample_unit_sphere_surface": _draw(Draws.sphere, 2, False),
    "sample_unit_hemisphere": _draw(Draws.sphere, 1, True),
    "sample_unit_hemisphere_surface": _draw(Draws.sphere, 1, False),
    "sample_unit_square": _draw(Draws.box, 2),
    "sample_unit_cube": _draw(Draws.box, 3),
    **_rows("noise pnoise", Builtin("noise", derivative="warp")),
    "curlnoise": Builtin("noise"),
    **_rows("poisson sample_cdf", Builtin("call", changes=(0,), derivative="zero")),
    **_rows(
        """erfinv erfcinv quat_rpy quat_from_matrix quat_slerp closest_point_edge_edge volume_sample volume_sample_f
        volume_sample_v""",
        Builtin("call", derivative="warp"),
    ),
    **{f"volume_{name}": Builtin("call", derivative="warp") for name in _VOLUME_SPACES.split()},
    **_rows("svd2 svd3 qr3 eig3 quat_to_axis_angle", Builtin("call", changes=(1, 2, 3), derivative="warp")),
    **_rows("mesh_eval_position mesh_eval_velocity", Builtin("call", derivative="warp")),
    **{f"mesh_query_{name}": Builtin("call", changes=(3, 4, 5, 6), derivative="warp") for name in _QUERIES.split()},
    "mesh_query_ray": Builtin("call", changes=(4, 5, 6, 7, 8, 9), derivative="warp"),
    **_rows("mesh_query_point_sign_parity mesh_query_furthest_point_no_sign", Builtin("call", changes=(3, 4, 5, 6))),
    **_rows("volume_sample_grad volume_sample_grad_f", Builtin("call", changes=(3,))),
    "volume_sample_grad_index": Builtin("call", changes=(5,)),
    **_rows("div_approx inverse_approx spatial_adjoint texture_sample volume_sample_index", Builtin("call")),
    **_rows(
        "hash_grid_point_id lower_bound mesh_eval_face_normal mesh_get_index mesh_get_point mesh_get_velocity",
        Builtin("call", derivative="zero"),
    ),
    **_rows(
        """bit_count intersect_tri_tri bvh_get_group_root bvh_query_aabb bvh_query_capsule bvh_query_ray
        bvh_query_sphere mesh_get_bvh mesh_get_group_root mesh_query_aabb mesh_query_sphere mesh_query_ray_anyhit
        mesh_query_ray_count_intersections volume_lookup volume_lookup_f volume_lookup_i volume_lookup_index
        volume_lookup_v volume_sample_i volume_voxel_count""",
        Builtin("call", derivative="zero"),
    ),
    **_rows("bvh_query_next mesh_query_next mesh_query_aabb_next", Builtin("call", changes=(0, 1), derivative="zero")),
    **_rows("hash_grid_query iter_next", Builtin("structure", derivative="zero")),
    "hash_grid_query_next": Builtin("structure", changes=(0, 1), derivative="zero"),
    **_rows(
        "print printf expect_eq expect_neq expect_near breakpoint", Builtin("call", has_effects=True, derivative="zero")
    ),
    **_rows(
        """volume_store volume_store_f volume_store_i volume_store_v dense_chol dense_chol_batched dense_gemm
        dense_gemm_batched dense_solve dense_solve_batched dense_subs""",
        Builtin("call", has_effects=True),
    ),
    **_rows(
        """address array_store assign_inplace assign_copy extract index indexref view add_inplace sub_inplace
        bit_and_inplace bit_or_inplace bit_xor_inplace atomic_add atomic_sub atomic_min atomic_max atomic_and atomic_or
        atomic_xor atomic_exch atomic_cas""",
        Builtin("structure"),
    ),
    **_rows(
        "assign copy load store len range reversed slice static tid tuple unot where select zeros empty",
        Builtin("structure"),
    ),
    **_rows(
        """norm_l1 norm_l2 norm_huber norm_pseudo_huber smooth_normalize quat_from_euler quat_to_euler quat_to_rpy
        quat_twist quat_twist_angle quat_twist_angle_signed velocity_at_point transform_from_matrix transform_to_matrix
        transform_compose transform_decompose transform_twist transform_wrench""",
        Builtin("source"),
    ),
    **_rows("array bfloat16 mesh_get", Builtin("as written")),
}
AS_WRITTEN = Builtin("as written")


def row_of(name: str) -> Builtin | None:
    """A kernel with tiles is launched in blocks, and never comes here."""
    return AS_WRITTEN if "tile" in name else BUILTINS.get(name)


@functools.cache
def names_in_warp() -> dict[str, str]:
    """The name of each built-in, by its name in C++."""
    pairs = ((native, name) for name, natives in builtins().items() for native in natives)
    return {native: native if native in BUILTINS else name for native, name in pairs if "tile_" not in native}
