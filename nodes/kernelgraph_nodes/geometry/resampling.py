"""Nodes that carry every attribute over to new points: merging and scattering."""

from collections import defaultdict
from typing import Annotated, Any

import numpy as np

from kernelgraph import Port, node
from kernelgraph.formats.parts import by_triangle, corner_list, domain, plain_value
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array
from kernelgraph_nodes.array.axes import Gradients, check_room
from kernelgraph_nodes.geometry.meshes import (
    PER_POINT,
    Bundle,
    Geometry,
    Made,
    Mesh,
    area_vectors,
    area_vectors_back,
    check_triangles,
    point_normals,
    point_normals_back,
    points_of,
    unit,
    unit_back,
)

_NO_TRIANGLES = np.zeros((0, 3), np.int32)
_GREY = 0.8


def _checked(geometry: Bundle, port: str = "geometry") -> Bundle:
    """Before its attributes are rearranged, which would hide a wrong length."""
    points = points_of(geometry, port)
    check_triangles(points, geometry.get("triangles", _NO_TRIANGLES))
    for name in PER_POINT:
        if name in geometry and len(geometry[name]) != len(points):
            raise InputError(f"there are {len(points)} points but {len(geometry[name])} {name}; set {name} again")
    return geometry | {"points": points}


def _merged_domain(name: str, a: Bundle, b: Bundle) -> str | None:
    """If one part has values at corners, the other's are copied to its corners."""
    domains = [domain(name, part) for part in (a, b) if name in part]
    return "corners" if "corners" in domains and None not in domains else domains[0]


def _shape(part: Bundle, owner: str) -> tuple[int, ...]:
    return part.get("triangles", _NO_TRIANGLES).shape if owner == "corners" else (len(part.get(owner, ())),)


def _corner_rows(name: str, part: Bundle) -> Array:
    """By [triangle, corner], where its value is among those of the points, the triangles or the corners."""
    triangles = part.get("triangles", _NO_TRIANGLES)
    corners = np.arange(triangles.size).reshape(-1, 3)
    return {"points": triangles, "triangles": corners // 3}.get(str(domain(name, part)), corners)


def _listed(name: str, part: Bundle) -> Array:
    """With one row for each value, even if those at corners are kept by triangle."""
    values = part[name]
    is_by_triangle = domain(name, part) == "corners" and len(values) == len(part["triangles"])
    return values.reshape(-1, *values.shape[2:]) if is_by_triangle else values


def _stand_in(name: str, part: Bundle, like: Array, owner: str) -> Array:
    """For an attribute that one part of a merge lacks."""
    if name == "normals":
        return point_normals(part["points"], part.get("triangles", _NO_TRIANGLES))
    is_particles = name == "radii" and like.size and not len(part.get("triangles", ()))
    value = _GREY if name == "colors" else like.mean() if is_particles else plain_value(name, like.dtype)
    return np.full((*_shape(part, owner), *like.shape[1:]), value, like.dtype)


def _merge_back(gradient: Bundle, result: Bundle, /, a: Bundle, b: Bundle) -> Gradients:
    parts, sums = {"a": a, "b": b}, {port: defaultdict[str, Any](float) for port in "ab"}
    for name, whole in gradient.items():
        holder, owner = "a" if name in a else "b", str(_merged_domain(name, a, b))
        whole = by_triangle(whole, result["triangles"]) if owner == "corners" else whole
        for (port, part), piece in zip(parts.items(), np.split(whole, _shape(a, owner)[:1]), strict=True):
            if name in part and owner == "corners":
                np.add.at(total := np.zeros(_listed(name, part).shape), _corner_rows(name, part), piece)
                sums[port][name] += total.reshape(part[name].shape)
            elif name in part:
                sums[port][name] += piece.astype(float)
            elif name == "normals":
                sums[port]["points"] += point_normals_back(piece, part["points"], part.get("triangles", _NO_TRIANGLES))
            elif name == "radii" and not len(part.get("triangles", ())) and (radii := parts[holder][name]).size:
                sums[holder][name] += np.full(radii.shape, piece.sum() / radii.size)
    return {port: dict(attributes) for port, attributes in sums.items()}


@node("geometry.merge", host=True, synonyms=["join", "combine", "append"], backward=_merge_back)
def merge(a: Geometry, b: Geometry) -> Made:
    """Two pieces of geometry as one, with the points of `a` first.

    Where one lacks an attribute, normals are worked out, colours are light grey, particles get the other's mean radius,
    `alpha` is opaque, and the rest is zero. If one has `uvs` at corners, so has the result. An attribute that is not
    one value for each point, triangle or corner is taken from `a`, or else `b`.
    """
    a, b, merged = _checked(a, "a"), _checked(b, "b"), {}
    for name in dict.fromkeys(["points", *a, *b]):
        holder = a if name in a else b
        if not (owner := _merged_domain(name, a, b)):
            merged[name] = holder[name]
            continue
        first, second = (_piece(name, part, owner, _listed(name, holder)) for part in (a, b))
        if second.shape != (*_shape(b, owner), *first.shape[len(_shape(a, owner)) :]):
            raise InputError(
                f"'{name}' has shape {first.shape} in a, one value for each of its {owner}, but {second.shape} in "
                "b; make them alike, or give one another name"
            )
        whole = np.concatenate([first, second + len(a["points"]) if name in ("triangles", "lines") else second])
        merged[name] = corner_list(whole, merged["points"]) if owner == "corners" else whole
    return merged


def _piece(name: str, part: Bundle, owner: str, like: Array) -> Array:
    if name not in part:
        return _stand_in(name, part, like, owner)
    return _listed(name, part)[_corner_rows(name, part)] if owner == "corners" else part[name]


def _places(geometry: Bundle, count: int, seed: int) -> tuple[Array, Array, Array]:
    """For each new point, its triangle, that one's area vector, and the weights of its corners."""
    faces = area_vectors(geometry["points"].astype(float), geometry["triangles"])
    ends = np.linalg.norm(faces, axis=1).cumsum()
    total = ends[-1] if len(ends) else 0
    if not np.isfinite(total):
        raise InputError("some points of the mesh are NaN or infinite; mend the node that gives them")
    along, u, v = np.random.default_rng(seed).random((count if total else 0, 3)).T
    chosen = ends.searchsorted(along * total, side="right")
    weights = np.stack([1 - np.sqrt(u), np.sqrt(u) * (1 - v), np.sqrt(u) * v], axis=1)
    return chosen, faces[chosen], weights


def _blended(weights: Array, at_corners: Array) -> Array:
    weights = weights.astype(np.result_type(at_corners.dtype, np.float32), copy=False)
    return np.asarray(np.einsum("ij,ij...->i...", weights, at_corners))


def _scatter_back(gradient: Bundle, _: Bundle, /, geometry: Bundle, count: int, seed: int) -> Gradients:
    """Each point keeps its place on its triangle."""
    chosen, faces, weights = _places(geometry, count, seed)
    corners, sums = geometry["triangles"][chosen], {"points": np.zeros(geometry["points"].shape)}
    for name, pulls in gradient.items():
        if name not in geometry:
            sums["points"] += area_vectors_back(unit_back(pulls, faces), geometry["points"], corners)
            continue
        if name == "normals":
            pulls = unit_back(pulls, _blended(weights, geometry[name][corners]))
        if domain(name, geometry) == "triangles":
            places = chosen, pulls
        else:
            places = _corner_rows(name, geometry)[chosen], np.einsum("ij,i...->ij...", weights, pulls)
        np.add.at(total := np.zeros(_listed(name, geometry).shape), *places)
        sums[name] = sums.get(name, 0) + total.reshape(geometry[name].shape)
    return {"geometry": sums}


@node("geometry.scatter", host=True, synonyms=["distribute points", "sample surface"], backward=_scatter_back)
def scatter(
    geometry: Mesh,
    count: Annotated[int, Port("How many points.", min=0, max=10_000_000, soft_max=50_000)] = 1000,
    seed: Annotated[int, Port("Each seed gives other points.", min=0, soft_max=100)] = 0,
) -> Made:
    """Random points on a mesh's surface, spread evenly by area.

    They carry its normals, colours and other attributes, blended across each triangle. Integers come from the nearest
    corner. A mesh with no area gives no points.
    """
    geometry = _checked(geometry)
    check_room((count,), 200, "count")
    chosen, faces, weights = _places(geometry, count, seed)
    nearest = np.arange(len(chosen)), weights.argmax(axis=1)

    carried = {}
    for name, values in geometry.items():
        if (owner := domain(name, geometry)) in ("points", "corners"):
            rows = geometry["triangles"] if owner == "points" else _corner_rows(name, geometry)
            at_corners = _listed(name, geometry)[rows[chosen]]
            carried[name] = _blended(weights, at_corners) if values.dtype.kind == "f" else at_corners[nearest]
        elif name not in ("triangles", "lines"):
            carried[name] = values[chosen] if owner else values
    return carried | {"normals": unit(carried.get("normals", faces))}
