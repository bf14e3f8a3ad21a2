"""Warp's mesh functions, with the adjoints for a mesh's points and velocities that Warp's own lack.

Those add to the `grad` of the mesh's arrays, which is null unless `runtime.gradients.meshes` has set it.
"""

# mypy: disable-error-code="empty-body, valid-type, no-any-return, untyped-decorator"

import warp as wp

from kernelgraph.compiler.device import solids

Hit, RayHit = wp.MeshQueryPoint, wp.MeshQueryRay
_CORNERS = """
    const wp::Mesh& mesh = *(wp::Mesh*)id;
    if (!hit.result || !mesh.points.grad) return;
    const int* corners = &mesh.indices[3 * hit.face];
    const wp::vec3 a = mesh.points[corners[0]], b = mesh.points[corners[1]], c = mesh.points[corners[2]];
    wp::vec3 slopes[3];
"""
_ADD = "for (int k = 0; k < 3; ++k) wp::atomic_add(mesh.points.grad + corners[k], slopes[k]);"


@wp.func_native(
    "const wp::Mesh& mesh = *(wp::Mesh*)id; return (moving ? mesh.velocities : mesh.points)[mesh.indices[corner]];",
    """
    const wp::Mesh& mesh = *(wp::Mesh*)id;
    if (auto slopes = (moving ? mesh.velocities : mesh.points).grad)
        wp::atomic_add(slopes + mesh.indices[corner], adj_ret);
    """,
)
def _at_corner(id: wp.uint64, corner: int, moving: bool) -> wp.vec3: ...


@wp.func
def _on_face(id: wp.uint64, face: int, u: float, v: float, moving: bool) -> wp.vec3:
    a, b, c = (
        _at_corner(id, 3 * face, moving),
        _at_corner(id, 3 * face + 1, moving),
        _at_corner(id, 3 * face + 2, moving),
    )
    return a * u + b * v + c * (1.0 - u - v)


@wp.func
def mesh_get_point(id: wp.uint64, index: int) -> wp.vec3:
    return _at_corner(id, index, False)


@wp.func
def mesh_get_velocity(id: wp.uint64, index: int) -> wp.vec3:
    return _at_corner(id, index, True)


@wp.func
def mesh_eval_position(id: wp.uint64, face: int, bary_u: float, bary_v: float) -> wp.vec3:
    return _on_face(id, face, bary_u, bary_v, False)


@wp.func
def mesh_eval_velocity(id: wp.uint64, face: int, bary_u: float, bary_v: float) -> wp.vec3:
    return _on_face(id, face, bary_u, bary_v, True)


@wp.func
def mesh_eval_face_normal(id: wp.uint64, face: int) -> wp.vec3:
    a = mesh_get_point(id, 3 * face)
    return wp.normalize(wp.cross(mesh_get_point(id, 3 * face + 1) - a, mesh_get_point(id, 3 * face + 2) - a))


@wp.func
def outward_face_normal(id: wp.uint64, face: int) -> wp.vec3:
    normal = mesh_eval_face_normal(id, face)
    return normal * wp.sign(wp.dot(normal, solids.mesh_eval_face_normal(id, face)))


# These two do nothing forwards. Backwards, they pass the gradient of a hit on to the corners of its face.
@wp.func_native(
    ";",
    f"""{_CORNERS}
    wp::vec3 unused;
    wp::vec2 weights(adj_hit.u, adj_hit.v);
    wp::adj_closest_point_to_triangle(a, b, c, point, slopes[0], slopes[1], slopes[2], unused, weights);
    {_ADD}
    """,
)
def _note_nearest(id: wp.uint64, point: wp.vec3, hit: Hit) -> None: ...


@wp.func_native(
    ";",
    f"""{_CORNERS}
    // The derivative of start + t dir = u a + v b + (1 - u - v) c, by Cramer's rule.
    const wp::vec3 p = c - a, q = c - b, area = wp::cross(p, q);
    const wp::vec3 shift =
        (area * adj_hit.t + wp::cross(q, dir) * adj_hit.u + wp::cross(dir, p) * adj_hit.v) / wp::dot(dir, area);
    const wp::vec3 n = hit.normal, turn = (adj_hit.normal - n * wp::dot(n, adj_hit.normal)) / wp::dot(n, area);
    slopes[0] = shift * hit.u + wp::cross(turn, q);
    slopes[1] = shift * hit.v + wp::cross(p, turn);
    slopes[2] = shift - slopes[0] - slopes[1];
    {_ADD}
    """,
)
def _note_ray(id: wp.uint64, dir: wp.vec3, hit: RayHit) -> None: ...


@wp.func
def mesh_query_ray(id: wp.uint64, start: wp.vec3, dir: wp.vec3, max_t: float, root: int = -1) -> RayHit:
    hit = wp.mesh_query_ray(id, start, dir, max_t, root)
    _note_ray(id, dir, hit)
    return hit


@wp.func
def mesh_query_point_no_sign(id: wp.uint64, point: wp.vec3, max_dist: float) -> Hit:
    hit = wp.mesh_query_point_no_sign(id, point, max_dist)
    _note_nearest(id, point, hit)
    return hit


@wp.func
def mesh_query_point(id: wp.uint64, point: wp.vec3, max_dist: float) -> Hit:
    hit = solids.mesh_query_point(id, point, max_dist)
    _note_nearest(id, point, hit)
    return hit


@wp.func
def mesh_query_point_sign_normal(id: wp.uint64, point: wp.vec3, max_dist: float, epsilon: float = 1e-3) -> Hit:
    hit = solids.mesh_query_point_sign_normal(id, point, max_dist, epsilon)
    _note_nearest(id, point, hit)
    return hit


@wp.func
def mesh_query_point_sign_winding_number(
    id: wp.uint64, point: wp.vec3, max_dist: float, accuracy: float = 2.0, threshold: float = 0.5
) -> Hit:
    hit = solids.mesh_query_point_sign_winding_number(id, point, max_dist, accuracy, threshold)
    _note_nearest(id, point, hit)
    return hit
