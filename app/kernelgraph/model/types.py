"""Port types: their names, their NumPy form, and which may be linked to which."""

import functools
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelgraph.model.errors import InputError, suggest


@dataclass(frozen=True)
class Element:
    """How one element is stored."""

    warp: str  # Warp's name for it, or ours where Warp has none
    dtype: np.dtype[Any]
    shape: tuple[int, ...] = ()

    @property
    def is_named(self) -> bool:
        """By Warp."""
        return not self.shape or self.warp in ELEMENTS

    def source(self, wp: str = "wp") -> str:
        """Warp's type for it, in code that imports Warp as `wp`."""
        if self.is_named:
            return f"{wp}.{self.warp}"
        maker, size = ("matrix", self.shape) if self.shape[1:] else ("vector", self.shape[0])
        return f"{wp}.types.{maker}({size}, {wp}.{self.dtype})"


_FLOATS = {"": "float32", "h": "float16", "d": "float64"}
_INTEGERS = {"b": "int8", "s": "int16", "i": "int32", "l": "int64"}
_INTEGERS |= {f"u{suffix}": f"u{name}" for suffix, name in _INTEGERS.items()}
_SUFFIXES = _FLOATS | _INTEGERS
_COMPOSITE = re.compile(rf"(?:vec(\d{{1,4}})|mat(\d)(\d)|mat(\d{{1,4}})x(\d{{1,4}}))({'|'.join(_SUFFIXES)}|f)")
_MOST_COMPONENTS = 4096


class _Elements(dict[str, Element]):
    """It lists those that Warp has names for, and also gives a vector or a matrix of any other size."""

    def __missing__(self, name: str) -> Element:
        if not (element := _composite(name)):
            raise KeyError(name)
        return element


def composite_named(dtype: np.dtype[Any], shape: tuple[int, ...]) -> str | None:
    """The name of a vector or a matrix, such as `vec9`, `mat32d` or `mat10x12`."""
    suffix = next((suffix for suffix, name in _SUFFIXES.items() if name == dtype.name), None)
    if suffix is None or len(shape) not in (1, 2) or min(shape) < 1 or math.prod(shape) > _MOST_COMPONENTS:
        return None
    return f"{'mat' if shape[1:] else 'vec'}{('x' if max(shape) > 9 else '').join(map(str, shape))}{suffix}"


@functools.lru_cache(maxsize=1024)
def _composite(name: str) -> Element | None:
    if not (match := _COMPOSITE.fullmatch(name)):
        return None
    *sizes, suffix = match.groups()
    dtype, shape = np.dtype(_SUFFIXES.get(suffix, "float32")), tuple(int(size) for size in sizes if size)
    return Element(spelling, dtype, shape) if (spelling := composite_named(dtype, shape)) else None


def _elements() -> dict[str, Element]:
    everyday = {"float32": "float", "float64": "double", "int32": "int"}
    scalars = ["bool", *_SUFFIXES.values()]
    table = {everyday.get(name, name): Element(name, np.dtype(name)) for name in scalars}
    vectors = {f"vec{n}": (n,) for n in (2, 3, 4)}
    others = {"quat": (4,), "transform": (7,), "spatial_vector": (6,), "spatial_matrix": (6, 6)}
    others |= {f"mat{n}{n}": (n, n) for n in (2, 3, 4)}
    for shapes, suffixes in ((vectors, _SUFFIXES), (others, _FLOATS)):
        for suffix, dtype in suffixes.items():
            table |= {name + suffix: Element(name + suffix, np.dtype(dtype), shape) for name, shape in shapes.items()}
    return table | {"color3": table["vec3"], "color4": table["vec4"]}


ELEMENTS: dict[str, Element] = _Elements(_elements())
ALIASES = {
    **{element.warp: name for name, element in ELEMENTS.items() if not element.shape},
    **{f"{name}f": name for name, element in ELEMENTS.items() if element.shape and element.dtype == np.float32},
    # USD's names
    **{f"float{n}": f"vec{n}" for n in (2, 3, 4)},
    **{f"double{n}": f"vec{n}d" for n in (2, 3, 4)},
    **{f"int{n}": f"vec{n}i" for n in (2, 3, 4)},
    **{f"matrix{n}d": f"mat{n}{n}d" for n in (2, 3, 4)},
    **dict.fromkeys(["point3f", "vector3f", "normal3f", "texCoord3f"], "vec3"),
    **{"texCoord2f": "vec2", "uchar": "uint8", "uint": "uint32", "half": "float16", "timecode": "double"},
}
TEXT = ("string", "path")
STRUCTURES = ("mesh", "hashgrid", "volume", "bvh", "texture")  # bundles, but a kernel gets what Warp builds from them
BUNDLES = ("bundle", *STRUCTURES)
_BY_LAYOUT = {(element.dtype, element.shape): name for name, element in reversed(ELEMENTS.items())}


@dataclass(frozen=True)
class Type:
    """A single value (rank 0) or an array. Plain `any` leaves the rank open too."""

    name: str
    rank: int = 0

    def __str__(self) -> str:
        return self.name + (f"[{',' * (self.rank - 1)}]" if self.rank else "")

    @functools.cached_property
    def element(self) -> Element:
        return ELEMENTS[self.name]

    @functools.cached_property
    def is_numeric(self) -> bool:
        return self.name in ELEMENTS or bool(_composite(self.name))

    @functools.cached_property
    def is_text(self) -> bool:
        return self.name in TEXT

    @functools.cached_property
    def is_bundle(self) -> bool:
        return self.name in BUNDLES

    def stored_like(self, other: "Type") -> bool:
        return self.rank == other.rank and ELEMENTS.get(self.name, self.name) == ELEMENTS.get(other.name, other.name)


ANY = Type("any")
BOOL = Type("bool")
INT = Type("int")
FLOAT = Type("float")
DOUBLE = Type("double")
PATH = Type("path")
BUNDLE = Type("bundle")
GEOMETRY = {
    **dict.fromkeys(["points", "normals", "velocities"], Type("vec3", 1)),
    **{"triangles": Type("vec3i", 1), "colors": Type("color3", 1), "radii": Type("float", 1)},
    "uvs": Type("vec2", 1),  # for each point, or for each corner of each triangle
}


def element_named(dtype: np.dtype[Any], shape: tuple[int, ...] = ()) -> str | None:
    """The plainest element type with this layout: `vec4` rather than `quat`."""
    return _BY_LAYOUT.get((dtype.newbyteorder("="), shape)) or composite_named(dtype, shape)


def parse_type(text: object) -> Type:
    """Read a type such as `float`, `vec3[]` or `color4[,]`."""
    match = re.fullmatch(r"(\w+)(\[,{0,3}\])?", "".join(text.split())) if isinstance(text, str) else None
    if not match:
        raise InputError(f'{text!r} is not a type; write one such as "float", "vec3[]" or "color4[,]" (ranks 1 to 4)')
    name, rank = ALIASES.get(match[1], match[1]), len(match[2]) - 1 if match[2] else 0
    if composite := _composite(name):
        name = composite.warp
    elif name not in (*ELEMENTS, *TEXT, *BUNDLES, "any"):
        raise InputError(f"unknown type '{name}'{suggest(name, [*ELEMENTS, *TEXT, *BUNDLES])}")
    if name in (*TEXT, *BUNDLES) and rank:
        raise InputError(f"there are no arrays of '{name}'; remove the brackets")
    return Type(name, rank)


def rounds_to(source: Type, target: Type) -> bool:
    """Whether one is the other in doubles. A file decides that, so no link was refused for it beforehand."""
    if not (source.is_numeric and target.is_numeric and source.rank == target.rank):
        return False
    have, want = source.element, target.element
    return (have.dtype.name, want.dtype.name, have.shape) == ("float64", "float32", want.shape)


def can_link(source: Type, target: Type) -> bool:
    """Whether a link can work. Where that depends on the data, it is checked again when the data arrives."""
    if ANY in (source, target) or source.stored_like(target):
        return True
    if source.is_text or target.is_text:
        return source.is_text and target.is_text
    if source.is_bundle or target.is_bundle:
        return source.is_bundle and (target == BUNDLE or (source, target.name) == (BUNDLE, "mesh"))
    if "any" in (source.name, target.name):
        return target.rank in (0, source.rank)
    if target.rank:
        return False
    have, want = source.element, target.element
    if have.shape or want.shape or "b" in (have.dtype.kind, want.dtype.kind):
        return have == want or f"{have.warp.removesuffix('f')}d" == want.warp  # as from vec3 to vec3d
    return want.warp in ("float32", "float64") or bool(np.can_cast(have.dtype, want.dtype))
