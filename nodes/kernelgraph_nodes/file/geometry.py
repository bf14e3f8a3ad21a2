"""Nodes that read and write meshes and scenes."""

from pathlib import Path
from typing import Annotated

from kernelgraph import Port, node
from kernelgraph.formats import meshes, usd, usd_geometry
from kernelgraph.model.instances import has_copies
from kernelgraph.model.values import Array, Bundle
from kernelgraph_nodes.geometry import meshes as ports

Geometry = Annotated[Bundle, Port("Points, triangles and whatever else the file has.", type="bundle", name="geometry")]
Scene = Annotated[Path, Port("A .usd, .usda, .usdc or .usdz file.")]
Prim = Annotated[str, Port("The path of a prim, such as /World/Sheet.")]
TimeCode = Annotated[
    float,
    Port(
        "Where in the scene's animation. Link a Time node's frame to play it.", type="double", soft_min=0, soft_max=240
    ),
]


@node(
    "file.read_geometry", host=True, synonyms=["load", "open", "import", "mesh", "model", "obj", "ply", "stl", "gltf"]
)
def read_geometry(
    path: Annotated[
        Path, Port("An OBJ, PLY, STL, glTF, GLB or USD file, or a sequence.", sequence=tuple(meshes.PARSERS))
    ],
) -> Geometry:
    """A mesh or point cloud, with its normals, colours, `uvs` and the other properties of its points.

    Polygons become triangles, and the parts of a scene are merged where its transforms put them. Units and axes are the
    file's own. Points keep their order, except that STL's repeated ones are joined. They are doubles where the file
    needs that.
    """
    return meshes.read(path)


@node(
    "file.write_geometry",
    host=True,
    writes=True,
    synonyms=["save", "export", "mesh", "model", "obj", "ply", "stl", "gltf"],
)
def write_geometry(
    geometry: Annotated[Bundle, ports.geometry_port("A mesh, a point cloud or copies.", instances=True)],
    path: Annotated[Path, Port("An .obj, .ply, .stl, .gltf, .glb, .usd, .usda or .usdc file.")],
) -> None:
    """Save a mesh or point cloud with its attributes.

    A warning names any that the format cannot hold. PLY holds the most, and STL only triangles. Write Bundle keeps
    everything. OBJ, PLY and USD get back the quads and other polygons that were read, and USD keeps instances.
    """
    meshes.write(path, geometry if has_copies(geometry) else geometry | {"points": ports.points_of(geometry)})


@node("file.read_usd", host=True, title="Read USD", synonyms=["load", "open", "import", "scene"])
def read_usd(path: Scene, prim: Prim = "/", time_code: TimeCode = 0.0) -> Geometry:
    """The visible geometry at or below a prim of a USD scene, merged in world space.

    Meshes and shapes become triangles, curves become lines, and instances become copies. Instanced spheres become
    points with radii. Normals, display colours, velocities, widths, `uvs` and other primvars come too. Units and axes
    are the scene's own. Needs the extra `usd`.
    """
    return usd_geometry.read(path, prim, time_code)


@node("file.read_usd_attribute", host=True, title="Read USD Attribute")
def read_usd_attribute(
    path: Scene,
    prim: Prim,
    attribute: Annotated[str, Port("Its name, such as points or primvars:st.")] = "points",
    time_code: TimeCode = 0.0,
) -> Annotated[Array, Port("Takes the type of the input that it is linked to.", type="any", name="value")]:
    """One attribute of a prim in a USD scene, as it is stored. Needs the extra `usd`."""
    return usd.read_attribute(path, prim, attribute, time_code)


@node("file.read_usd_transform", host=True, title="Read USD Transform")
def read_usd_transform(
    path: Scene, prim: Prim, time_code: TimeCode = 0.0
) -> Annotated[Array, Port("From the prim's space to the world's.", type="mat44d", name="value")]:
    """The world transform of a prim in a USD scene. Needs the extra `usd`.

    As in USD, the translation is in the last row. Transpose it for Warp's functions.
    """
    return usd.read_transform(path, prim, time_code)
