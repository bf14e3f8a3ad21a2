"""Hash grids and volumes: making them, sampling them, and going between volumes and meshes."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import warp as wp

from kernelgraph import Port, T, group, node
from kernelgraph.model.declare import view
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array
from kernelgraph.runtime.composites import Composer
from kernelgraph_nodes.array.axes import check_room
from kernelgraph_nodes.geometry.meshes import Made, point_normals

_SMALLEST = 1e-9


@view("spatial.hash_grid", synonyms=["neighbours", "neighbors", "near points"])
def hash_grid(
    kernels: Composer,
    /,
    points: Annotated[Array, Port("The points to be found.", type="vec3[]")],
    cell_size: Annotated[float, Port("Best near the radius that you search.", min=_SMALLEST, soft_max=1)] = 0.1,
) -> Annotated[wp.HashGrid, Port(name="grid")]:
    """Sort points into cells, so that a kernel finds neighbours quickly.

    Link it to a `hashgrid` input. `for j in wp.hash_grid_query(inputs.grid, position, radius)` then gives the number of
    every point within the radius, and of some beyond it.
    """
    return {"points": points, "cell_size": cell_size}


@view("spatial.volume", dtypes=["float", "vec3"], synonyms=["voxels", "vdb"])
def volume(
    kernels: Composer,
    /,
    field: Annotated[Array, Port("Values at [x, y, z].", type="T[,,]")],
    origin: Annotated[wp.vec3, Port("Where field[0, 0, 0] is.", soft_min=-5, soft_max=5)] = (0.0, 0.0, 0.0),
    voxel_size: Annotated[float, Port("The distance between values.", min=_SMALLEST, soft_max=1)] = 1.0,
    background: Annotated[float, Port("The value everywhere outside the field.")] = 0.0,
) -> Annotated[wp.Volume, Port(name="volume")]:
    """Place a 3-D field in space, for a kernel's `volume` input, Sample Volume or Marching Cubes."""
    return {"values": field, "origin": origin, "voxel_size": voxel_size, "background": background}


@node("spatial.sample_volume", dtypes=["float", "vec3"], synonyms=["lookup", "trilinear"])
def sample_volume(
    volume: Annotated[wp.Volume, Port("The volume to read.")],
    position: Annotated[wp.vec3, Port("Where to read it, in space.")],
    type: Annotated[type[T], Port("What the volume holds.")],
) -> T:
    """A volume's value at each position, blended between the eight nearest voxels. The volume has no gradient."""
    at = wp.volume_world_to_index(volume, position)
    # Warp reads zeros from a volume of the wrong type, so a value of the other type gives the mistake away.
    if wp.static(T is wp.float32):
        other = wp.length(wp.volume_sample(volume, at, wp.Volume.LINEAR, dtype=wp.vec3))
        assert other == 0.0, "this volume holds vectors; set type to vec3"
    else:
        other = wp.volume_sample(volume, at, wp.Volume.LINEAR, dtype=float)
        assert other == 0.0, "this volume holds numbers; set type to float"
    return wp.volume_sample(volume, at, wp.Volume.LINEAR, dtype=T)


def _dense(volume: Any) -> tuple[Array, Array, Array]:
    """A field, the position of its first value, and the step in space along each of its axes."""
    if not isinstance(volume, dict):
        return np.asarray(volume), np.zeros(3), np.eye(3)
    if "nanovdb" in volume:
        from kernelgraph_nodes.spatial import nanovdb

        return nanovdb.dense(volume["nanovdb"].tobytes())
    if not volume.keys() >= {"values", "origin", "voxel_size"}:
        raise InputError("input 'volume' takes a volume or a float[,,]; make one from a mesh with Signed Distance")
    return volume["values"], volume["origin"], np.eye(3) * volume["voxel_size"]


@node("spatial.marching_cubes", host=True, synonyms=["isosurface", "volume to mesh", "polygonize"])
def marching_cubes(
    volume: Annotated[np.ndarray, Port("A volume, or a float[,,] whose value [x, y, z] lies at that position.")],
    level: Annotated[float, Port("The value on the surface.", soft_min=-1, soft_max=1)] = 0.0,
    inside: Annotated[
        str, Port("Which values are inside: below for a distance, above for a density.", choices=["below", "above"])
    ] = "below",
) -> Made:
    """A mesh from a volume: the surface where it has some level.

    The mesh is closed, faces outwards and has normals. Where the inside meets the edge of the volume, it is capped half
    a voxel further out.
    """
    from warp.geometry import IsoSurfaceMarchingCubes

    field, origin, steps = _dense(volume)
    if field.ndim != 3:
        raise InputError(f"input 'volume' must hold one number at each [x, y, z], but it has shape {field.shape}")
    check_room(field.shape, 48, "volume")
    depth = np.subtract(field, level, dtype=np.float32) * (1 if inside == "below" else -1)
    if not np.isfinite(depth).all():
        raise InputError("some values of input 'volume' are NaN or infinite; mend the node that gives them")

    points, triangles = np.zeros((0, 3), np.float32), np.zeros((0, 3), np.int32)
    if (solid := depth < 0).any():
        # Only the box around the inside is marched, with one more layer that is outside and so closes the surface.
        spans = [np.flatnonzero(solid.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        padded = np.abs(np.pad(depth, 1, "edge"))
        padded[1:-1, 1:-1, 1:-1] = depth
        block = wp.array(padded[tuple(slice(span[0], span[-1] + 3) for span in spans)], device="cpu")
        found, corners = IsoSurfaceMarchingCubes.extract(block)
        points = ((found.numpy() + [span[0] - 1 for span in spans]) @ steps + origin).astype(np.float32)
        triangles = corners.numpy().reshape(-1, 3)[:, :: 1 if np.linalg.det(steps) > 0 else -1].copy()
    return {"points": points, "triangles": triangles, "normals": point_normals(points, triangles)}


signed_distance = group(
    "spatial.signed_distance",
    Path(__file__).with_name("signed_distance.kgraph"),
    synonyms=["sdf", "mesh to volume", "voxelize"],
)
