"""A call of each of Warp's operators and built-in functions, for each scalar type that it takes.

A row reads `kind: expression`, and statements may come before the expression, each ended by `;`. In a name, `#` stands
for a number that no other row has. `Writer.operand` fills in the fields:

    s  any scalar         x  an ordinary one    p  a positive one     u  one from -1 to 1    d  a divisor   h  a shift
    v, w  vectors of n and m numbers            m, r, c  matrices of n by n, n by m and m by n
    v2, v3, v4, v6, m2, m3, m4, m6  those of a fixed size             q  a quaternion        t  a transform
    i, j  indices below n and m                 b  a condition        T, V, M, Q  the types of s, v, m and q
    state  a seed         rising, square, voxels  arrays of fixed sizes         spare  an output of four
    mesh, bvh, texture    volume, vectors, counts  volumes of floats, of vectors and of integers
"""

from typing import NamedTuple

FLOATS = ("float32", "float64", "float16")
INTEGERS = ("int32", "int64", "uint32", "uint64", "int16", "uint16", "int8", "uint8")
SCALARS = (*FLOATS, *INTEGERS)


class Row(NamedTuple):
    kind: str
    text: str
    scalar: str
    tolerance: float | None  # None takes any operands, infinite ones too. A number takes only ordinary ones.


def _each(form, names):
    return "\n".join(form.replace("NAME", name) for name in names.split())


def _rows(scalars, *tables, tolerance=None):
    lines = [line.strip() for table in tables for line in table.splitlines() if line.strip()]
    return [Row(*line.split(": ", 1), scalar, tolerance) for line in lines for scalar in scalars]


_ANY_SCALAR = _rows(
    SCALARS,
    _each("s: {s} NAME {s}", "+ - *"),
    _each("s: {s} NAME {d}", "/ // %"),
    _each("bool: {s} NAME {s}", "< <= == != > >="),
    _each("s: wp.NAME({s})", "abs sign step nonzero"),
    _each("s: wp.NAME({s}, {s})", "min max add sub mul"),
    _each("v: wp.NAME({v}, {v})", "min max cw_mul"),
    _each("s: wp.NAME({v})", "min max"),
    _each("uint32: wp.NAME({v})", "argmin argmax"),
    _each("NAME: wp.NAME({s})", "float32 float64"),
    """
    s: -{s} + (+{s})
    s: wp.clamp({s}, {s}, {s})
    s: wp.where({b}, {s}, {s})
    s: {s} if {b} else {s}
    s: wp.dot({v}, {v})
    s: wp.ddot({r}, {r})
    s: wp.trace({m})
    s: {v}[{i}] + {v}[-1] + {r}[{i}, {j}] + {r}[1][{j}]
    v: {v} + {v} - (-{v})
    v: {v} * {s} + {s} * {v}
    v: {v} / {d}
    v: wp.cw_div({v}, {V}({d}))
    v: wp.abs({v})
    v: wp.sign({v})
    v: wp.where({b}, {v}, {v})
    v: wp.get_diag({m})
    v: {r} * {w}
    v: {w} @ {c}
    v: a# = {v}; a#[{i}] = {s}; a#[0] += {s}; a#[{i}] -= {s}; a#
    v: a# = {v} + {v}; wp.assign_copy(a#, {i}, {s} + {s})
    v2: {v4}[1:3]
    v3: wp.cross({v3}, {v3})
    v3: wp.vector({s}, {s}, {s})
    w: {r}[{i}]
    r: wp.outer({v}, {w})
    r: {r} + {r} * {s} - (-{r})
    r: wp.cw_mul({r}, {r})
    r: wp.transpose({c})
    r: a# = {r}; a#[{i}, {j}] = {s}; a#[{i}] = {w}; a#[0, {j}] += {s}; a#
    m: {r} * {c}
    m: wp.diag({v}) + {M}({s})
    m2: wp.matrix_from_rows({v2}, {v2}) - wp.matrix_from_cols({v2}, {v2})
    m3: wp.skew({v3}) + wp.identity(3, dtype={T})
    bool: {v} == {v}
    int32: len({v}) + len({r})
    """,
)
_INTEGER = _rows(
    INTEGERS,
    _each("s: {s} NAME {s}", "& | ^"),
    _each("v: {v} NAME {v}", "& | ^"),
    _each("NAME: wp.NAME({s})", " ".join(INTEGERS)),
    """
    s: ({s} & {T}(1)) << {h}
    s: {s} >> {h}
    s: ~{s}
    v: a# = {v}; a#[{i}] &= {s}; a#[0] |= {s}; a#[{i}] ^= {s}; a#
    s: {s} // {T}(7) + {s} % {T}(8) + {s} / {T}(4)
    int32: wp.bit_count({s})
    s: wp.where({s}, {s}, {s})
    bool: not {s}
    bool: wp.bool({s})
    """,
)
_FLOAT = _rows(
    FLOATS,
    _each("s: wp.NAME({s})", "round rint trunc floor ceil frac degrees radians value"),
    _each("s: wp.NAME({p})", "sqrt cbrt"),
    _each("s: wp.NAME({u})", "sinh cosh erf erfc erfinv"),
    _each("bool: wp.NAME({s})", "isnan isinf isfinite"),
    _each("bool: wp.NAME({v})", "isnan isinf isfinite"),
    _each("s: wp.NAME({v})", "length length_sq"),
    _each("s: wp.determinant({NAME})", "m2 m3 m4"),
    _each("NAME: wp.NAME({x} * {T}(50.0))", "int8 int16 int32 int64"),
    _each("NAME: wp.NAME({p} * {T}(100.0))", "uint8 uint16 uint32 uint64"),
    _each("v3: wp.NAME({q}, {v3})", "quat_rotate quat_rotate_inv"),
    _each("v3: wp.NAME({t}, {v3})", "transform_point transform_vector"),
    _each("v3: wp.NAME({m4}, {v3})", "transform_point transform_vector"),
    _each("v3: wp.NAME({v6})", "spatial_top spatial_bottom"),
    _each("v6: wp.NAME({v6}, {v6})", "spatial_cross spatial_cross_dual"),
    """
    float16: wp.float16({s})
    s: wp.erfcinv({p} * {T}(0.5))
    s: wp.copysign({s}, {x})
    s: wp.lerp({s}, {s}, {s})
    s: wp.smoothstep({T}(-1.0), {p}, {s})
    s: wp.dot({q}, {q}) + wp.length({q}) + wp.length_sq({q}) + {q}[2] + {q}.w + {t}[5]
    s: wp.spatial_dot({v6}, {v6})
    v: wp.lerp({v}, {v}, {s})
    v: {s} / {V}({p})
    r: wp.lerp({r}, {r}, {s}) / {p}
    q: {q} * {q} + {q} * {s} - {q} / {p}
    q: wp.quat_inverse({q}) + wp.quat_identity(dtype={T})
    q: {Q}({s}, {s}, {s}, {s}) + wp.quaternion({v3}, {s})
    m3: wp.quat_to_matrix({q})
    m6: wp.spatial_adjoint({m3}, {m3})
    t: wp.transformation({v3}, {q}) * wp.transform_identity(dtype={T})
    t: wp.transform_multiply({t}, wp.transform_inverse({t}))
    t: a# = {t}; wp.transform_set_translation(a#, {v3}); wp.transform_set_rotation(a#, {q}); a#
    t: a# = {t}; wp.transform_add_inplace(a#, {v3}); wp.transform_sub_inplace(a#, {v3}); a#
    v3: wp.transform_get_translation({t}) + {t}.p
    q: wp.transform_get_rotation({t}) + {t}.q
    """,
)
_ORDINARY = _rows(
    FLOATS[:2],
    _each("NAME: wp.normalize({NAME})", "v q"),
    """
    m2: wp.inverse({m2} + wp.identity(2, dtype={T}) * {T}(5.0))
    m3: wp.inverse({m3} + wp.identity(3, dtype={T}) * {T}(7.0))
    m4: wp.inverse({m4} + wp.identity(4, dtype={T}) * {T}(9.0))
    m2: wp.inverse_approx({m2} + wp.identity(2, dtype={T}) * {T}(5.0))
    s: wp.div_approx({s}, {p})
    q: wp.quat_from_matrix(wp.quat_to_matrix({q}))
    q: wp.quat_rpy({s}, {s}, {s})
    q: wp.quat_slerp({q}, {q}, {u})
    v3: a#, b# = wp.quat_to_axis_angle({q}); a# * b#
    """,
    tolerance=0,
)
_ELEMENTARY = (
    _each("s: wp.NAME({s})", "sin cos atan tanh exp"),
    _each("s: wp.NAME({u})", "tan asin acos"),
    _each("s: wp.NAME({p})", "log log2 log10"),
    """
    s: wp.atan2({s}, {s})
    s: wp.pow({p}, {s})
    s: {s} ** {T}(3.0)
    """,
)
# Ours are more accurate than Warp's. Their factors are multiplied together again, since near ties those are arbitrary.
_DECOMPOSITIONS = """
    m2: a#, b#, c# = wp.svd2({m2}); a# * wp.diag(b#) * wp.transpose(c#)
    m3: a#, b#, c# = wp.svd3({m3}); a# * wp.diag(b#) * wp.transpose(c#)
    m3: a#, b# = wp.qr3({m3}); a# * b#
    m3: c# = {m3}; a#, b# = wp.eig3(c# + wp.transpose(c#)); a# * wp.diag(b#) * wp.transpose(a#)
"""
_ONLY_FLOAT32 = _rows(
    ["float32"],
    _each("s: wp.NAME({v})", "norm_l1 norm_l2 norm_huber norm_pseudo_huber"),
    _each("v6: wp.NAME({t}, {v6})", "transform_twist transform_wrench"),
    _each("v2: wp.sample_NAME({state})", "triangle unit_square"),
    _each("s: wp.noise({state}, {NAME})", "s v2 v3 v4"),
    """
    v: wp.smooth_normalize({v})
    q: wp.quat_twist({v3}, {q})
    v3: wp.velocity_at_point({v6}, {v3})
    t: wp.transform_from_matrix(wp.transform_to_matrix({t}))
    v3: a#, b#, c# = wp.transform_decompose(wp.transform_compose({v3}, {q}, wp.vec3({p}))); a# + c#
    v6: wp.spatial_vector({v3}, {v3})
    v3: wp.closest_point_edge_edge({v3}, {v3}, {v3}, {v3}, 0.001)
    uint32: wp.cast({s}, wp.uint32)
    bool: wp.bool({s})
    uint32: wp.rand_init({i})
    uint32: wp.randu({state})
    uint32: wp.randu({state}, wp.uint32(3), wp.uint32(40 + {i}))
    uint32: wp.poisson({state}, {p} * 8.0)
    int32: wp.randi({state})
    int32: wp.randi({state}, -3, 5 + {i})
    int32: wp.sample_cdf({state}, {rising})
    int32: wp.lower_bound({rising}, {s})
    s: wp.randf({state})
    s: wp.randf({state}, {s}, {s})
    v3: wp.sample_unit_cube({state})
    s: wp.pnoise({state}, {v2}, 3, 2 + {i})
    s: wp.pnoise({state}, {s}, 5) + wp.pnoise({state}, {v3}, 2, 3, 4) + wp.pnoise({state}, {v4} * 3.0, 2, 2, 3, 1 + {i})
    v2: wp.curlnoise({state}, {v2})
    v3: wp.curlnoise({state}, {v4}, wp.uint32({i} % 3), {p}, {u})
    v3: wp.curlnoise({state}, {v3}, wp.uint32(2))
    bool: wp.mesh_query_ray_anyhit({mesh}, {v3}, {v3}, 2.0)
    int32: wp.mesh_query_ray_count_intersections({mesh}, {v3}, {v3})
    s: {square}[{i} % 2][{j} % 2]
    s: a# = {v}; wp.index(a#, {i})
    s: a# = wp.empty(shape=3, dtype=float); a#[0] = {s}; a#[1] = {s}; a#[{i} % 2]
    s: a# = float(0.0); for b# in reversed(range({i}, 9, 2)): a# = a# * 0.5 + float(b#); a#
    s: wp.static(0.25 + 0.5) * float(wp.block_dim())
    s: float(wp.bfloat16({s}))
    """,
    tolerance=0,
)
_EVERY_BOX = "int32: a# = wp.bvh_query_NAME; b# = int(0); c# = int(0); while wp.bvh_query_next(a#, b#): c# += b#; c#"
_BOXES = """aabb({bvh},{v3},wp.vec3(2.0)) aabb(wp.mesh_get_bvh({mesh}),{v3},wp.vec3(2.0)) ray({bvh},{v3},{v3})
sphere({bvh},{v3},{p}) capsule({bvh},{v3},{v3},{p})"""
_STRUCTURES = _rows(
    ["float32"],
    _each("v3: wp.mesh_eval_NAME({mesh}, {i} % 4, {p}, {p})", "position velocity"),
    _each("v3: wp.mesh_get_NAME({mesh}, {i})", "point velocity"),
    _each("v3: wp.volume_NAME({volume}, {v3})", "index_to_world index_to_world_dir world_to_index world_to_index_dir"),
    _each(_EVERY_BOX, _BOXES),
    """
    v3: wp.mesh_eval_face_normal({mesh}, {i} % 4)
    v3: wp.mesh_get({mesh}).points[{i} % 4]
    int32: wp.mesh_get_index({mesh}, {i})
    int32: wp.mesh_get_group_root({mesh}, 0) + wp.bvh_get_group_root({bvh}, {i} % 2)
    int32: wp.mesh_query_furthest_point_no_sign({mesh}, {v3}, 0.0).face
    int32: a# = int(0); for b# in wp.mesh_query_aabb({mesh}, -{v3}, {v3}): a# = a# * 3 + b# + 1; a#
    int32: a# = wp.mesh_query_sphere({mesh}, {v3}, {p}); b# = int(-1); wp.mesh_query_next(a#, b#); b#
    int32: a# = wp.mesh_query_aabb({mesh}, {v3}, wp.vec3(2.0)); b# = int(-1); wp.mesh_query_aabb_next(a#, b#); b#
    s: wp.volume_sample_f({volume}, {v3}, wp.Volume.LINEAR) + wp.volume_sample({volume}, {v3}, {i} % 2, dtype=float)
    s: wp.volume_lookup_f({volume}, {i}, {j}, 1) + wp.volume_lookup({volume}, 0, {i}, {j}, dtype=float)
    v3: wp.volume_sample_v({vectors}, {v3}, wp.Volume.LINEAR) + wp.volume_lookup_v({vectors}, {i}, {j}, 2)
    int32: wp.volume_sample_i({counts}, wp.abs({v3})) + wp.volume_lookup_i({counts}, {i}, 1, {j})
    int32: wp.volume_lookup_index({volume}, {i}, {j}, 1) + int(wp.volume_voxel_count({volume}))
    v3: a# = wp.vec3(); b# = wp.volume_sample_grad_f({volume}, {v3}, wp.Volume.LINEAR, a#); a# * b#
    v3: a# = wp.vec3(); b# = wp.volume_sample_grad({volume}, {v3}, wp.Volume.LINEAR, a#, dtype=float); a# * b#
    s: wp.volume_sample_index({volume}, {v3}, wp.Volume.LINEAR, {voxels}, 0.5)
    v3: a# = wp.vec3(); b# = wp.volume_sample_grad_index({volume}, {v3}, wp.Volume.LINEAR, {voxels}, 0.5, a#); a# * b#
    v4: wp.texture_sample({texture}, {v2}, dtype=wp.vec4)
    """,
    tolerance=0,
)
# These make their threads run in turn. Those that would print or stop are in a branch that no thread takes.
_EFFECTS = _rows(
    ["float32"],
    _each("s: if {x} > 9.0: wp.NAME; {s}", 'print({v3}) printf("%f",{s}) breakpoint()'),
    """
    s: a# = {s}; wp.expect_eq(a#, a#); wp.expect_neq(a#, 9.0); wp.expect_near(a#, 0.0, 9.0); a#
    s: wp.array(ptr={rising}.ptr, shape=(7,), dtype=float)[{i} % 7]
    s: a# = {spare}; wp.dense_gemm(2, 2, 2, 0, {i} % 2, {rising}, {rising}, a#); a#[{j} % 4]
    s: a# = {spare}; wp.dense_chol(2, {rising}, {p}, a#); a#[0]
    s: a# = {spare}; wp.dense_subs(2, {rising}, {rising}, a#); a#[{i} % 2]
    s: a# = {spare}; wp.dense_solve(2, {rising}, {rising}, {rising}, a#); a#[{i} % 2]
    """,
    tolerance=0,
)
_FROM_ELEMENTARY = _rows(
    ["float32"],
    _each("v2: wp.sample_unit_NAME({state})", "ring disk"),
    _each("v3: wp.sample_unit_NAME({state})", "sphere sphere_surface hemisphere hemisphere_surface"),
    """
    s: wp.randn({state})
    q: wp.quat_from_axis_angle({v3}, {s})
    q: wp.quat_from_euler({v3}, 2, 1, 0)
    v3: wp.quat_to_euler({q}, 2, 1, 0)
    """,
    _each("s: wp.NAME({v3}, {q})", "quat_twist_angle quat_twist_angle_signed"),
    tolerance=1e-6,
)
_NEAR_FLOAT32 = _rows(
    ["float32"],
    """
    v3: wp.quat_to_rpy({q})
    s: a# = wp.mesh_query_ray({mesh}, {v3}, {v3}, 9.0); wp.where(a#.result, a#.t, -1.0)
    v3: a# = wp.mesh_query_point_no_sign({mesh}, {v3}, 9.0); wp.mesh_eval_position({mesh}, a#.face, a#.u, a#.v)
    """,
    # No two corners are the same point, since rounding would then decide.
    "int32: wp.intersect_tri_tri({v3}, wp.vec3(-1.1, -2.2, 0.3), wp.vec3(2.0, -1.0, 0.7),"
    " {v3} + wp.vec3(0.1, 0.2, 0.3), wp.vec3(0.2, 0.1, -1.5), wp.vec3(-0.3, 0.4, 1.9))",
    _each("s: wp.mesh_query_pointNAME({mesh}, {v3}, 9.0).sign", "_sign_parity _sign_normal _sign_winding_number"),
    "s: wp.mesh_query_point({mesh}, {v3}, 9.0).sign",
    tolerance=5e-3,
)

ROWS = [
    *_ANY_SCALAR,
    *_INTEGER,
    *_FLOAT,
    *_ORDINARY,
    *_rows(["float32"], *_ELEMENTARY, tolerance=3e-7),
    *_rows(["float64"], *_ELEMENTARY, tolerance=0),
    *_rows(["float16"], *_ELEMENTARY, tolerance=1e-3),
    *_rows(FLOATS[:2], _DECOMPOSITIONS, tolerance=5e-2),
    *_ONLY_FLOAT32,
    *_FROM_ELEMENTARY,
    *_rows(["float16", "float64"], "q: wp.quat_from_axis_angle({v3}, {s})", tolerance=0),
    *_NEAR_FLOAT32,
    *_STRUCTURES,
    *_EFFECTS,
]
# Those whose gradients can be compared with differences of Warp's results.
SMOOTH_ROWS = [row for row in ROWS if row.scalar == "float64" and not row.tolerance and len(row.kind) < 3]
SMOOTH_ROWS = [row for row in SMOOTH_ROWS if "_approx" not in row.text and "spatial_adjoint" not in row.text]
