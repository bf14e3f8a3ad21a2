"""The handles that an input can ask for, with which its value is dragged in the viewer."""

from kernelgraph.model.types import Type

# The types that each suits. Any precision of them will do.
HANDLES = {
    "point": ("vec2", "vec3"),
    "pixel": ("vec2",),
    "radius": ("float",),
    "direction": ("vec2", "vec3"),
    "rotation": ("float", "vec3", "quat"),
    "scale": ("float", "vec2", "vec3"),
    "matrix": ("mat44",),
}
_FORMS: dict[tuple[int, ...], str] = {(): "float", (2,): "vec2", (3,): "vec3", (4, 4): "mat44"}


def suits(handle: str, type: Type) -> bool:
    if type.rank or not type.is_numeric or type.element.dtype.kind == "b":
        return False
    form = "quat" if type.name.startswith("quat") else _FORMS.get(type.element.shape)
    return form in HANDLES.get(handle, ())
