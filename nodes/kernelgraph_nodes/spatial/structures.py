"""Hash grids and volumes: making them, and sampling them."""

from pathlib import Path
from typing import Annotated

import warp as wp

from kernelgraph import Port, T, group, node
from kernelgraph.model.declare import view
from kernelgraph.model.values import Array
from kernelgraph.runtime.composites import Composer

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


signed_distance = group(
    "spatial.signed_distance",
    Path(__file__).with_name("signed_distance.kgraph"),
    synonyms=["sdf", "mesh to volume", "voxelize"],
)
