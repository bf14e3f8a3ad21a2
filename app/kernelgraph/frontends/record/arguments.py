"""A launch's arguments as values: arrays, numbers, structs, and the ids of Warp's structures."""

import gc
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import warp as wp

from kernelgraph.frontends.record.kernels import Definition, element_name
from kernelgraph.frontends.record.memory import Memory, View, view_of
from kernelgraph.frontends.record.trace import Constant, Derived, Number, Value
from kernelgraph.model.errors import InputError, prefixed
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.types import BUNDLE, STRUCTURES, Type

_KINDS = (wp.Mesh, wp.Bvh, wp.HashGrid, wp.Volume)
_ID = Type("uint64")
_ADDRESSES = range(2**16, 2**57)  # what an id can be


class Structure(NamedTuple):
    """One of Warp's objects, and the arrays that it looks into, by the ports of the node that stands for it."""

    object: Any
    views: dict[str, View]


Argument: TypeAlias = View | Structure | Value


def views_in(arguments: Iterable[Argument]) -> Iterator[View]:
    for argument in arguments:
        if isinstance(argument, View | Structure):
            yield from [argument] if isinstance(argument, View) else argument.views.values()


class Arguments:
    """A captured launch takes its numbers when it is captured, and the contents of its arrays when it is replayed."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self.grids: weakref.WeakKeyDictionary[Any, Value] = weakref.WeakKeyDictionary()  # as they were last built
        self._structures: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._constants: weakref.WeakKeyDictionary[Any, Constant] = weakref.WeakKeyDictionary()
        self._borrowed: dict[object, Any] = {}

    def bind(self, definition: Definition, given: list[Any]) -> dict[str, Argument]:
        """By port, which is `bundle.attribute` for the member of a struct."""
        parameters = dict.fromkeys(path.partition(".")[0] for path, _ in definition.arguments)
        by_name, bound = dict(zip(parameters, given, strict=True)), dict[str, Argument]()
        for path, target in definition.arguments:
            name, *members = path.split(".")
            value = by_name[name]
            for member in members:
                value = getattr(value, member)
            _, name, *attribute = target.split(".")
            port = definition.spec.inputs[name]
            with prefixed(f"argument '{path}'"):
                argument = self._argument(
                    value, port.attributes[attribute[0]] if attribute and port.attributes else port
                )
            bound |= {target.partition(".")[2]: argument} if argument else {}
        return bound

    def value(self, argument: Argument) -> Value:
        if isinstance(argument, View):
            value = self._memory.read(argument)
            if (
                isinstance(value, Constant)
                and value.type.name == _ID.name
                and self._find(value.data.ravel()[:8].tolist())
            ):
                raise InputError("an array of ids cannot be recorded; pass each mesh, grid or volume as an argument")
            return value
        if not isinstance(argument, Structure):
            return argument
        structure, parts = argument.object, {port: self.value(view) for port, view in argument.views.items()}
        if isinstance(structure, wp.HashGrid):
            if structure not in self.grids:
                raise InputError("its hash grid has not been built since the recording began; build it after that")
            return self.grids[structure]
        if isinstance(structure, wp.Bvh):
            return Derived(Type("bvh"), "spatial.bvh", "bvh", tuple(parts.items()))
        if isinstance(structure, wp.Mesh):
            parts["triangles"] = self._triangles(parts["triangles"])
            return Derived(BUNDLE, "geometry.points", "geometry", tuple(parts.items()))
        if structure not in self._constants:
            with tempfile.TemporaryDirectory() as folder:
                structure.save_to_nvdb(str(file := Path(folder, "volume.nvdb")), codec="zip")
                self._constants[structure] = Constant(Type("volume"), np.fromfile(file, np.uint8))
        return self._constants[structure]

    def _argument(self, value: Any, port: PortSpec) -> Argument | None:
        kind = port.type
        if kind.rank or isinstance(value, wp.array):
            if value is None:
                element = Type("float" if kind.name == "any" else kind.name, kind.rank)
                return Constant(element, np.zeros((0,) * kind.rank + element.element.shape, element.element.dtype))
            return view_of(self._borrow(value, kind) if isinstance(value, np.ndarray) else value)
        if kind.name not in STRUCTURES:
            given = number(value, kind)
            if given.type == _ID and self._find(given.components):
                raise InputError("it is the id of a mesh, grid, BVH or volume, but no query in the kernel takes it")
            return given
        if value is None or not (isinstance(value, wp.Texture) or int(value)):
            raise InputError(f"it is no {kind}; pass an empty one")
        if isinstance(value, wp.Texture):
            return self._texture(value)
        if not (structure := self._find([int(value)])):
            raise InputError(f"{int(value)} is not the id of any {kind} that the script holds")
        if isinstance(structure, wp.Mesh):
            arrays = {"points": structure.points, "triangles": structure.indices, "velocities": structure.velocities}
        else:
            arrays = {port: getattr(structure, port) for port in ("lowers", "uppers", "groups") if kind.name == "bvh"}
        return Structure(structure, {port: view_of(array) for port, array in arrays.items() if array is not None})

    def _borrow(self, array: Any, kind: Type) -> Any:
        """Warp's view of a NumPy array, which is kept so that the next launch finds the same one."""
        if (key := str(array.__array_interface__)) not in self._borrowed:
            scalar, shape = wp.dtype_from_numpy(array.dtype), array.shape[kind.rank :]
            makers: Any = (lambda *_: scalar, wp.types.vector, lambda *sizes: wp.types.matrix(sizes[:2], scalar))
            dtype = getattr(wp, kind.element.warp, None) if kind.is_numeric else None
            self._borrowed[key] = wp.array(array, dtype or makers[len(shape)](*shape, scalar), copy=False, device="cpu")
        return self._borrowed[key]

    def _find(self, ids: Iterable[float]) -> Any:
        """Warp keeps no table of its structures, and a script may have made them before the recording began."""
        wanted = [int(id) for id in ids if int(id) in _ADDRESSES]
        if any(id not in self._structures for id in wanted):
            self._structures.update({each.id: each for each in gc.get_objects() if issubclass(type(each), _KINDS)})
        return next((self._structures[id] for id in wanted if id in self._structures), None)

    def _texture(self, texture: Any) -> Derived:
        """With the texels that it has now, as the floats that a kernel samples."""
        dtype = np.dtype(wp.dtype_to_numpy(texture.dtype))
        if texture.is_mipmapped or dtype.kind == "i":
            raise InputError("a texture with mipmaps or signed integers cannot be recorded")
        if len(set([texture.address_mode_u, texture.address_mode_v, texture.address_mode_w][: texture.ndim])) > 1:
            raise InputError("a texture with an address mode for each axis cannot be recorded")
        shape, channels = (texture.depth, texture.height, texture.width)[-texture.ndim :], texture.num_channels
        texture.copy_to(texels := np.empty(shape + (channels,) * (channels > 1), dtype))
        floats = (texels / (np.iinfo(dtype).max if dtype.kind == "u" else 1)).astype(np.float32)
        values = Constant(Type(f"vec{channels}" if channels > 1 else "float", texture.ndim), floats)
        if not values.equals(self._constants.get(texture)):
            self._constants[texture] = values
        settings = {
            "filter": wp.TextureFilterMode(texture.filter_mode).name.lower(),
            "address": wp.TextureAddressMode(texture.address_mode_u).name.lower(),
            "normalized": texture.normalized_coords,
        }
        inputs = (("values", self._constants[texture]),)
        return Derived(Type("texture"), "spatial.texture", "texture", inputs, tuple(settings.items()))

    def _triangles(self, indices: Value) -> Value:
        if not isinstance(indices, Constant):
            return Derived(Type("vec3i", 1), "triangles", "triangles", (("indices", indices),))
        if indices not in self._constants:
            self._constants[indices] = Constant(Type("vec3i", 1), indices.data.reshape(-1, 3), change=indices.change)
        return self._constants[indices]


def number(value: Any, kind: Type) -> Number:
    """`kind` may be `any`."""
    if kind.name == "any":
        dtype: Any = wp.dtype_from_numpy(value.dtype) if isinstance(value, np.generic) else type(value)
        kind = Type(element_name(dtype))
    dtype, components = kind.element.dtype, list(_components(value))
    components *= int(np.prod(kind.element.shape)) if len(components) == 1 else 1
    if dtype.kind == "f":
        return Number(kind, tuple(map(float, components)))
    wrapped = np.array([int(each) % 2**64 for each in components], np.uint64).astype(dtype)  # as C does
    return Number(kind, tuple(wrapped.tolist()))


def _components(value: Any) -> Iterator[Any]:
    if hasattr(value, "__len__") and getattr(value, "shape", None) != ():
        for part in value:
            yield from _components(part)
    else:
        yield getattr(value, "value", value)
