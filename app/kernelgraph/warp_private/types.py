"""Reading the types that Warp's code generator gives to expressions."""

from typing import Any, NamedTuple

from warp._src import codegen, types

_COMPOSITES = {
    "quaternion": types.type_is_quaternion,
    "transformation": types.type_is_transformation,
    "vector": types.type_is_vector,
    "matrix": types.type_is_matrix,
}


class Parts(NamedTuple):
    family: str
    name: str = ""  # of a scalar type or a struct
    shape: tuple[int | None, ...] = ()  # None for a length that the type does not fix
    element: Any = None  # Warp's type for the elements, if there are any


def parts(kind: Any) -> Parts:
    """A reference counts as the type that it refers to, and Python's `int`, `float` and `bool` count as Warp's."""
    kind = types.type_to_warp(codegen.strip_reference(kind))
    if types.is_tile(kind):
        return Parts("tile", shape=tuple(kind.shape), element=kind.dtype)
    if types.is_array(kind):
        return Parts("array", shape=(None,) * kind.ndim, element=kind.dtype)
    if isinstance(kind, codegen.Struct):
        return Parts("struct", kind.cls.__name__)
    if types.is_tuple(kind):
        return Parts("tuple", shape=(len(kind.types),))
    if kind is types.shape_t:
        return Parts("shape")
    if isinstance(kind, type) and kind in types.scalar_and_bool_types:
        return Parts("scalar", kind.__name__)
    for family, holds in _COMPOSITES.items():
        if holds(kind):
            return Parts(family, shape=tuple(kind._shape_), element=kind._wp_scalar_type_)
    return Parts("other")
