"""Random points on a mesh, which carry its attributes."""

from typing import Annotated

import numpy as np

from kernelgraph import Port, node
from kernelgraph.formats.parts import domain
from kernelgraph.formats.polygons import SAME_FACE
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array
from kernelgraph_nodes.array.axes import Gradients, check_room
from kernelgraph_nodes.geometry.meshes import (
    Bundle,
    Made,
    Mesh,
    area_vectors,
    area_vectors_back,
    check_counts,
    check_triangles,
    listed,
    points_of,
    unit,
    unit_back,
)


def _corner_rows(name: str, mesh: Bundle) -> Array:
    """By [triangle, corner], where its value is among those of the points or the corners."""
    triangles: Array = mesh["triangles"]
    return triangles if domain(name, mesh) == "points" else np.arange(triangles.size).reshape(-1, 3)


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
        np.add.at(total := np.zeros(listed(name, geometry).shape), *places)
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
    geometry = geometry | {"points": points_of(geometry)}
    check_triangles(geometry["points"], geometry["triangles"])
    check_counts(geometry)
    check_room((count,), 200, "count")
    chosen, faces, weights = _places(geometry, count, seed)
    nearest = np.arange(len(chosen)), weights.argmax(axis=1)

    carried = {}
    for name, values in geometry.items():
        if (owner := domain(name, geometry)) in ("points", "corners"):
            at_corners = listed(name, geometry)[_corner_rows(name, geometry)[chosen]]
            carried[name] = _blended(weights, at_corners) if values.dtype.kind == "f" else at_corners[nearest]
        elif name not in ("triangles", "lines", SAME_FACE):
            carried[name] = values[chosen] if owner else values
    return carried | {"normals": unit(carried.get("normals", faces))}
