"""Hash grids, BVHs, textures and volumes, which kernels query."""

import math
from pathlib import Path
from typing import Annotated

import numpy as np
import warp as wp

from kernelgraph import Port, T, group, node
from kernelgraph.model.declare import view
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array
from kernelgraph.runtime.composites import Composer
from kernelgraph_nodes.array.composing import at, threads_of
from kernelgraph_nodes.geometry.composing import as_numbers

_SMALLEST = 1e-9


@view("spatial.hash_grid", synonyms=["neighbours", "neighbors", "near points"])
def hash_grid(
    kernels: Composer,
    /,
    points: Annotated[Array, Port("The points to be found.", type="vec3[]")],
    cell_size: Annotated[float, Port("Best near the radius that you search.", min=_SMALLEST, soft_max=1)] = 0.1,
    dimensions: Annotated[
        wp.vec3i, Port("How many cells lie along each axis before the grid wraps around. 0 suits the points.", min=0)
    ] = (0, 0, 0),
) -> Annotated[wp.HashGrid, Port(name="grid")]:
    """Sort points into cells, so that a kernel finds neighbours quickly.

    Link it to a `hashgrid` input. `for j in wp.hash_grid_query(inputs.grid, position, radius)` then gives the number of
    every point within the radius, and of some beyond it. For a periodic domain, make `dimensions` times `cell_size` its
    size: a query at one side then also finds the points at the other.
    """
    return {"points": points, "cell_size": cell_size, "dimensions": dimensions}


@view("spatial.bvh", title="BVH", synonyms=["bounding volume hierarchy", "boxes", "broad phase", "aabb tree"])
def bvh(
    kernels: Composer,
    /,
    lowers: Annotated[Array, Port("The low corner of each box.", type="vec3[]")],
    uppers: Annotated[Array, Port("The high corner of each box.", type="vec3[]")],
    groups: Annotated[
        Array, Port("Each box's group, for `wp.bvh_get_group_root`.", type="int[]", min=0, optional=True)
    ],
) -> Annotated[wp.Bvh, Port(name="bvh")]:
    """Put boxes in a tree, so that a kernel quickly finds those that meet a box or a ray.

    Link it to a `bvh` input. `query = wp.bvh_query_aabb(inputs.bvh, lower, upper)` and then
    `while wp.bvh_query_next(query, j)` give the number of every box that overlaps that one.
    """
    return {"lowers": lowers, "uppers": uppers, "groups": groups}


@view("spatial.texture", dtypes=["float", "vec2", "vec3", "vec4"], synonyms=["sampler", "image lookup"])
def texture(
    kernels: Composer,
    /,
    values: Annotated[T, Port("As [u], [v, u] or [w, v, u]. Colours with three components get an alpha of 1.")],
    filter: Annotated[str, Port("How texels are blended.", choices=["linear", "closest"])] = "linear",
    address: Annotated[
        str, Port("What lies beyond the edges. A border is zero.", choices=["clamp", "wrap", "mirror", "border"])
    ] = "clamp",
    normalized: Annotated[bool, Port("Coordinates go from 0 to 1. If off, they count texels.")] = True,
) -> Annotated[wp.Texture, Port(name="texture")]:
    """An array for a kernel's `texture` input, which is a `wp.Texture1D`, `Texture2D` or `Texture3D` to suit its rank.

    `wp.texture_sample(inputs.texture, wp.vec2(u, v), dtype=wp.vec4)` reads an image. Samples have no gradient.
    """
    if len(values.shape) not in (1, 2, 3):
        raise InputError(f"input 'values' has shape {values.shape}; give it 1 to 3 axes of numbers, vectors or colours")
    if values.type.element.shape == (3,):
        threads = threads_of(values.shape)
        body = f"color = {at('values', threads)}\nwp.vec4(color[0], color[1], color[2], 1.0)"
        values = kernels.map(body, threads, (), "vec4", values=values)
    rank, modes = len(values.shape), (wp.TextureFilterMode[filter.upper()], wp.TextureAddressMode[address.upper()])
    texels = as_numbers(values, *[1] * (3 - rank), *values.shape, math.prod(values.type.element.shape))
    numbers = zip(["rank", "filter", "address"], (rank, *modes), strict=True)
    return {"texels": texels, "normalized": normalized} | {name: np.asarray(n, np.int32) for name, n in numbers}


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
    index = wp.volume_world_to_index(volume, position)
    # Warp reads zeros from a volume of the wrong type, so a value of the other type gives the mistake away.
    if wp.static(T is wp.float32):
        other = wp.length(wp.volume_sample(volume, index, wp.Volume.LINEAR, dtype=wp.vec3))
        assert other == 0.0, "this volume holds vectors; set type to vec3"
    else:
        other = wp.volume_sample(volume, index, wp.Volume.LINEAR, dtype=float)
        assert other == 0.0, "this volume holds numbers; set type to float"
    return wp.volume_sample(volume, index, wp.Volume.LINEAR, dtype=T)


signed_distance = group(
    "spatial.signed_distance",
    Path(__file__).with_name("signed_distance.kgraph"),
    synonyms=["sdf", "mesh to volume", "voxelize"],
)
