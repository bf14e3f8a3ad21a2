"""The Render Scene node."""

import functools
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import numpy as np
import warp as wp

from kernelgraph import Port
from kernelgraph.formats.nanovdb import to_grid
from kernelgraph.model.cameras import FILM_WIDTH, axes_towards
from kernelgraph.model.declare import composite
from kernelgraph.model.errors import InputError, prefixed
from kernelgraph.model.limits import check_memory
from kernelgraph.model.types import BUNDLE, Type, parse_type
from kernelgraph.model.values import Array, Bundle
from kernelgraph.runtime.composites import Composer
from kernelgraph.runtime.light import decoded
from kernelgraph.runtime.rendering.fog import Fog, box_around
from kernelgraph.runtime.value import Value
from kernelgraph_nodes.render.camera import framing
from kernelgraph_nodes.render.lights import LIGHTS, daylight, picture_of, sky_cells

_CAMERA = {"position": "vec3", "target": "vec3"} | dict.fromkeys(
    ["focal_length", "aperture", "focus", "shutter"], "float"
)
_BYTES_A_PIXEL = 100
_LONGEST_SIDE = 16384


def _geometry(doc: str) -> Port:
    return Port(doc, type="bundle", optional=True, instances=True)


class Rendered(NamedTuple):
    image: Annotated[Array, Port("Linear light. Alpha is coverage.", type="color4[,]", encoding="linear")]
    depth: Annotated[
        Array,
        Port("Of the surface, along the camera's axis, or 0 where there is none.", type="float[,]", encoding="data"),
    ]


@composite(
    "render.scene", title="Render Scene", backward=False, synonyms=["ray trace", "path trace", "shadows", "shade"]
)
def scene(
    kernels: Composer,
    /,
    geometry: Annotated[Any, _geometry("Meshes, copies, lines, and points as spheres.")],
    geometry2: Annotated[Any, _geometry("More geometry, with attributes of its own.")],
    geometry3: Annotated[Any, _geometry("More geometry.")],
    volume: Annotated[wp.Volume, Port("Smoke or cloud.", optional=True)],
    camera: Annotated[
        Any,
        Port(
            "From a Camera. Without one, the whole scene is framed.", type="bundle", optional=True, attributes=_CAMERA
        ),
    ],
    lights: Annotated[
        Any, Port("From a Light. Without any, there is daylight.", type="bundle", optional=True, attributes=LIGHTS)
    ],
    texture: Annotated[
        Array, Port("An sRGB picture, which colours geometry that has `uvs`.", type="any[...]", optional=True)
    ],
    width: Annotated[int, Port("In pixels.", min=1, max=_LONGEST_SIDE, soft_max=3840)] = 960,
    height: Annotated[int, Port("In pixels.", min=1, max=_LONGEST_SIDE, soft_max=2160)] = 540,
    samples: Annotated[
        int, Port("For each pixel. Four times as many halve the noise.", min=1, max=2**20, soft_max=256)
    ] = 32,
    bounces: Annotated[
        int, Port("How often light may bounce. At 0, there is only direct light.", min=0, max=256, soft_max=12)
    ] = 4,
    background: Annotated[str, Port("What lies behind the scene.", choices=["clear", "sky"])] = "clear",
    floor: Annotated[
        bool, Port("Stand the scene on an endless floor, at its lowest point or at y = 0 if that is lower.")
    ] = False,
    floor_color: Annotated[wp.vec3, Port("The floor's colour.", type="color3")] = (0.6, 0.6, 0.62),
    color: Annotated[wp.vec3, Port("Of geometry with no `colors` and no texture.", type="color3")] = (0.78, 0.76, 0.72),
    roughness: Annotated[float, Port("From polished to matte, for geometry with no `roughness`.", min=0, max=1)] = 0.45,
    metal: Annotated[float, Port("1 for metal, for geometry with no `metal`.", min=0, max=1)] = 0.0,
    emission: Annotated[
        float, Port("How brightly geometry with no `emission` glows in its colour.", min=0, soft_max=10)
    ] = 0.0,
    density: Annotated[
        float, Port("The volume's extinction per unit of length, where its value is 1.", min=0, soft_max=100)
    ] = 10.0,
    volume_color: Annotated[wp.vec3, Port("The share of the light that the volume scatters.", type="color3")] = (
        0.95,
        0.95,
        0.95,
    ),
) -> Rendered:
    """A picture of geometry and a volume, by path tracing, with soft shadows, bounced light and motion blur.

    The attributes `colors`, `roughness`, `metal` and `emission`, on points or on copies, win over the inputs. In the
    editor the picture starts rough and is refined. The viewer and the writers encode its linear light as sRGB.
    """
    # Warp takes a while to read the kernels of these.
    from kernelgraph.runtime.rendering.passes import rendered
    from kernelgraph_nodes.render.surfaces import Look

    size = int(width), int(height)
    check_memory(size[0] * size[1] * _BYTES_A_PIXEL, f"a render of {size[0]} × {size[1]}")

    def assemble() -> dict[str, Value]:
        view, lamps = ({name: part.array for name, part in bundle.items()} for bundle in (camera, lights))
        has_texture = bool(_read(texture).size)
        finish = tuple(float(_read(number)) for number in (roughness, metal, emission))
        shutter = float((view or framing(np.eye(2, 3), 1))["shutter"])
        objects = {"geometry": geometry, "geometry2": geometry2, "geometry3": geometry3}
        look = Look(tuple(_read(color).tolist()), finish, has_texture, shutter)
        keyed = tuple((port, _Keyed(Value(BUNDLE, parts))) for port, parts in objects.items())
        solids, box, origin = _solids(keyed, look)
        fog, fog_box = _fog(_Keyed(Value(Type("volume"), volume)), float(_read(density)), tuple(origin))

        boxes = np.concatenate([one for one in (box, fog_box) if one is not None] or [np.zeros((1, 3))])
        box = np.array([boxes.min(axis=0), boxes.max(axis=0)])
        view, lamps = _moved(view, ["position", "target"], origin), _moved(lamps, ["lamp_positions"], origin)
        view, lamps = view or framing(box, size[0] / size[1]), lamps or daylight()
        cells, totals = sky_cells(lamps["sky"])
        lowest = min(box[0, 1], -origin[1]) - 1e-4 * np.ptp(box, axis=0).max()  # just under a sheet that lies on it
        reach = np.linalg.norm(view["position"] - box.mean(axis=0)) + np.linalg.norm(box[1] - box[0])
        texels = decoded(picture_of(_read(texture), "texture")) if has_texture else np.ones((1, 1, 3))
        inputs = {
            "eye": ("vec3", view["position"]),
            "axes": ("mat33", axes_towards(view["target"].astype(float) - view["position"])),
            "focal": ("float", view["focal_length"] / FILM_WIDTH),
            "lens_radius": ("float", view["aperture"] / 2),
            "focus": ("float", view["focus"]),
            "floor": ("float", lowest if _read(floor) else np.inf),
            "haze": ("float", reach if background == "sky" else 1e29),  # beyond it, the floor fades into the sky
            "floor_color": ("vec3", decoded(_read(floor_color)).clip(0, 1)),
            "fog_color": ("vec3", decoded(_read(volume_color)).clip(0, 1)),
            "texture": ("vec3[,]", texels),
            "shows_sky": ("bool", background == "sky"),
            "sky_cells": ("vec2i", cells),
            "sky_totals": ("float[]", totals),
            "bounces": ("int", _read(bounces)),
        } | {name: (kind, lamps[name]) for name, kind in LIGHTS.items()}
        return solids | fog | _values(inputs)

    images: Any = rendered(kernels, assemble, *size, int(samples))
    return Rendered(*images)


def _moved(bundle: Bundle, names: list[str], origin: Array) -> Bundle:
    return {name: array - origin if name in names else array for name, array in bundle.items()}


def _read(value: Any) -> Array:
    """A composite's inputs are Values, whatever their annotations say."""
    return value.array


@dataclass(frozen=True)
class _Keyed:
    """A value that is compared by its key."""

    value: Value = field(compare=False)
    key: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", self.value.key)

    @property
    def arrays(self) -> Bundle:
        return {name: part.array for name, part in self.value.attributes.items()}


@functools.lru_cache(maxsize=1)  # so that moving a camera or a light builds no tree
def _solids(objects: tuple[tuple[str, _Keyed], ...], look: Any) -> tuple[dict[str, Value], Array | None, Array]:
    from kernelgraph_nodes.render.surfaces import TYPES, surfaces

    arrays, box, origin = surfaces({port: bundle.arrays for port, bundle in objects}, look)
    inputs = {name: (f"{element}[]", arrays[name]) for name, element in TYPES.items()}
    return (
        _values(inputs | {"is_moving": ("bool", arrays["moves"].any() or arrays["placements"][:, 3].any())}),
        box,
        origin,
    )


@functools.lru_cache(maxsize=1)
def _fog(volume: _Keyed, density: float, shift: tuple[float, ...]) -> tuple[dict[str, Value], Array | None]:
    """With the box of all its voxels, so that a camera which frames it stays still as smoke spreads."""
    fog, box = Fog.of(np.zeros((0, 0, 0)), np.zeros(3), np.eye(3)), None
    if volume.value.attributes:
        with prefixed("input 'volume'"):
            values, origin, axes, _ = to_grid(volume.arrays)
        origin = origin - shift
        if values.ndim != 3:
            raise InputError(f"input 'volume' must hold one number at each [x, y, z], but it has shape {values.shape}")
        if not (np.isfinite(origin).all() and 0 < abs(np.linalg.det(axes)) < np.inf):
            raise InputError("input 'volume' has no place in space; give it a finite origin and a voxel size above 0")
        fog, box = Fog.of(values * np.float32(density), origin, axes), box_around(values.shape, origin, axes)
    inputs = {"fog": ("float[,,]", fog.densities), "fog_origin": ("vec3", fog.origin)}
    return _values(inputs | {"fog_axes": ("mat33", np.linalg.inv(fog.axes))}), box


def _values(inputs: dict[str, tuple[str, Any]]) -> dict[str, Value]:
    kinds = {name: parse_type(kind) for name, (kind, _) in inputs.items()}
    return {name: Value(kind, np.asarray(inputs[name][1], kind.element.dtype, "C")) for name, kind in kinds.items()}
