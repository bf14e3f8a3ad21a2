"""Signed queries of meshes. They go to a copy that is wound outwards, if `runtime.launching.orientation` made one.

The copy has the same faces in the same order, some with their first two corners exchanged. Its id is kept as the
gradient of the mesh's indices, which whole numbers have no other use for.
"""

# mypy: disable-error-code="empty-body, valid-type, no-any-return, untyped-decorator"

import warp as wp

Hit = wp.MeshQueryPoint
_IS_TURNED = (
    "hit.result && id != solid && wp::mesh_get_index(id, 3 * hit.face) != wp::mesh_get_index(solid, 3 * hit.face)"
)


@wp.func_native("auto copy = (wp::uint64*)((wp::Mesh*)id)->indices.grad; return copy && *copy ? *copy : id;")
def _solid(id: wp.uint64) -> wp.uint64: ...


# A native function cannot return a hit, so this one changes it through its address.
@wp.func_native(
    f"auto& own = *(decltype(hit)*)address; own.sign = sign; if ({_IS_TURNED}) own.u = hit.v, own.v = hit.u;",
    f"if ({_IS_TURNED}) {{ float u = adj_hit.u; adj_hit.u = adj_hit.v, adj_hit.v = u; }}",
)
def _amend(address: wp.uint64, hit: Hit, sign: float, id: wp.uint64, solid: wp.uint64) -> None: ...


@wp.func
def _as_given(hit: Hit, sign: float, id: wp.uint64) -> Hit:
    """A hit on the copy, with its barycentric coordinates in the order of the user's own triangle."""
    result = hit
    _amend(wp.address_of(result), result, sign, id, _solid(id))
    return result


@wp.func_native(
    """
    if (!hit.result) return 0.0f;
    typedef wp::vec_t<3, double> Point;
    const wp::Mesh& mesh = *(wp::Mesh*)id;
    auto corner = [&](int face, int k) { return Point(mesh.points[mesh.indices[3 * face + k % 3]]); };

    // The middle of the face, edge or vertex on which the nearest point lies.
    const float weights[3] = {hit.u, hit.v, 1.0f - hit.u - hit.v};
    Point middle;
    int count = 0;
    for (int k = 0; k < 3; ++k)
        if (weights[k] > 4e-7f) middle += corner(hit.face, k), ++count;
    middle = wp::div(middle, double(count));

    Point a = corner(hit.face, 1) - corner(hit.face, 0), b = corner(hit.face, 2) - corner(hit.face, 0);
    Point normal = wp::cross(a, b);
    double reach = 2e-6 * wp::max(wp::max(wp::abs(a), wp::abs(b))) + 2e-7 * wp::max(wp::abs(middle));
    // Sum the normals of the faces that meet there, each times its angle. If they leave a gap, look as far as epsilon.
    for (int attempt = 0; count < 3 && attempt < 2; ++attempt) {
        Point rim;
        normal = Point();
        auto near = wp::mesh_query_aabb(id, wp::vec3(middle - Point(reach)), wp::vec3(middle + Point(reach)));
        for (int face = 0; wp::mesh_query_aabb_next(near, face);) {
            Point p[3] = {corner(face, 0) - middle, corner(face, 1) - middle, corner(face, 2) - middle};
            Point own = wp::cross(p[1] - p[0], p[2] - p[0]), from, to;
            double squares = 0, closest = reach * reach, angle = 0;
            for (int k = 0; k < 3; ++k) {
                Point side = p[(k + 1) % 3] - p[k];
                double along = wp::clamp(-wp::dot(p[k], side) / wp::length_sq(side), 0.0, 1.0);
                double distance = wp::length_sq(p[k] + side * along);
                if (distance <= closest) closest = distance, from = side, to = -side, angle = 3.141592653589793;
                squares += wp::length_sq(side);
            }
            if (angle == 0 || wp::length(own) < 1e-6 * squares) continue;  // Warp's search skips such slivers too
            closest = reach * reach;
            for (int k = 0; k < 3; ++k)
                if (wp::length_sq(p[k]) <= closest) {
                    closest = wp::length_sq(p[k]), from = p[(k + 1) % 3] - p[k], to = p[(k + 2) % 3] - p[k];
                    angle = wp::atan2(wp::length(own), wp::dot(from, to));
                }
            normal += wp::normalize(own) * angle;
            rim += wp::normalize(from) - wp::normalize(to);
        }
        if (wp::length_sq(rim) < 1e-6 || !(epsilon * mesh.average_edge_length > reach)) break;
        reach = epsilon * mesh.average_edge_length;
    }
    return wp::dot(normal, Point(point) - middle) > 0 ? 1.0f : -1.0f;
    """
)
def _sign_by_normal(hit: Hit, id: wp.uint64, point: wp.vec3, epsilon: float) -> float:
    """By the angle-weighted pseudonormal. Warp's also counts faces that are nearly as near, but somewhere else."""


@wp.func_native(
    """
    if (!hit.result) return 0.0f;
    int inside = 0;
    for (int axis = 0; axis < 3 && inside < 2 && axis - inside < 2; ++axis) {
        wp::vec3 direction;
        direction[axis] = 1.0f, direction[(axis + 1) % 3] = 0.0141421f, direction[(axis + 2) % 3] = 0.0086603f;
        float side;
        inside += wp::mesh_query_ray_closest_sign(*(wp::Mesh*)id, point, direction, side) && side < 0.0f;
    }
    return inside < 2 ? 1.0f : -1.0f;
    """
)
def _sign_by_rays(hit: Hit, id: wp.uint64, point: wp.vec3) -> float:
    """By the vote of three rays. Warp's run exactly along the axes, so from a lattice they often graze edges."""


@wp.func
def mesh_query_point(id: wp.uint64, point: wp.vec3, max_dist: float) -> Hit:
    hit = wp.mesh_query_point_no_sign(_solid(id), point, max_dist)
    return _as_given(hit, _sign_by_rays(hit, _solid(id), point), id)


@wp.func
def mesh_query_point_sign_normal(id: wp.uint64, point: wp.vec3, max_dist: float, epsilon: float = 1e-3) -> Hit:
    hit = wp.mesh_query_point_no_sign(_solid(id), point, max_dist)
    return _as_given(hit, _sign_by_normal(hit, _solid(id), point, epsilon), id)


@wp.func
def mesh_query_point_sign_winding_number(
    id: wp.uint64, point: wp.vec3, max_dist: float, accuracy: float = 2.0, threshold: float = 0.5
) -> Hit:
    hit = wp.mesh_query_point_sign_winding_number(_solid(id), point, max_dist, accuracy, threshold)
    return _as_given(hit, hit.sign, id)


@wp.func
def mesh_eval_face_normal(id: wp.uint64, face: int) -> wp.vec3:
    return wp.mesh_eval_face_normal(_solid(id), face)


@wp.func_native(
    "if (hit.result) inside = hit.sign, face = hit.face, bary_u = hit.u, bary_v = hit.v; return hit.result;",
    ";",  # Warp wants an adjoint. These forms are refused where a gradient would pass through them.
)
def unpack(hit: Hit, inside: wp.ref[float], face: wp.ref[int], bary_u: wp.ref[float], bary_v: wp.ref[float]) -> bool:
    """For the forms of the queries that give their results through their arguments."""
