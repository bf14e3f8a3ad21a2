"""Every kind of view. The viewer's menu, thumbnails, renders and contact sheets all follow from this one table."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeAlias

from kernelgraph.worker.previews import curves, planes, sheets
from kernelgraph.worker.previews.contents import Contents
from kernelgraph.worker.previews.fields import Field
from kernelgraph.worker.protocol.views import View

Parts: TypeAlias = dict[str, Any]
Family: TypeAlias = Literal["plane", "scene", "curve", "sheet"]


class Kind(NamedTuple):
    family: Family  # a preview's `plane`, `bounds`, `x` or `sheet` is filled in, which tells the editor how to draw it
    attributes: Callable[[Contents], list[str]]  # those that it can show, the best first. With none, it does not suit.
    parts: Callable[[Contents, View], Parts]  # of the `Preview`
    leads: Callable[[Contents], object] = lambda contents: False  # whether it goes before the others of its family


def _of_field(family: Family, suits: Callable[[Field], bool], parts: Callable[[Field, View], Parts]) -> Kind:
    """A kind of view that shows a single array."""
    return Kind(family, _suiting(suits), lambda contents, view: parts(contents.fields[str(view.attribute)], view))


def _is_volume(contents: Contents) -> bool:
    """Colours of rank 3, and a file's array that has no type yet, are more likely to be a stack of pictures."""
    kind = contents.value.type
    return kind.name == "volume" or (kind.rank == 3 and not kind.name.startswith("color"))


def _suiting(suits: Callable[[Field], bool]) -> Callable[[Contents], list[str]]:
    return lambda contents: [name for name, field in contents.by_importance if field.is_drawable and suits(field)]


def _of_geometry(name: str, leads_with: str = "") -> Kind:
    def parts(contents: Contents, view: View) -> Parts:
        assert contents.geometry
        return contents.geometry.shown(view)

    return Kind(
        "scene",
        lambda contents: contents.geometry.attributes(name) if contents.geometry else [],
        parts,
        lambda contents: len(getattr(contents.geometry, leads_with, ())),
    )


def _volumes(contents: Contents) -> list[str]:
    fields, is_placed = contents.fields, contents.value.type.name == "volume"
    if is_placed and "nanovdb" in fields:
        return ["nanovdb"]
    name = "values" if is_placed and "origin" in fields else ""
    field = fields.get(name)
    return [name] if field and field.rank == 3 and field.has_numbers and not field.element else []


def _is_smoke(contents: Contents) -> bool:
    """A distance, or any other field that goes below zero, is better seen in slices."""
    field = contents.fields.get("values")
    low, high = (field and field.facts.range) or (0, 0)
    return contents.value.type.name == "volume" and low >= -1e-3 * high


def _volume(contents: Contents, view: View) -> Parts:
    from kernelgraph.worker.previews import volumes  # Warp takes a while to read its kernels

    return volumes.shown({name: field.array for name, field in contents.fields.items()}, view)


def _curve(contents: Contents, view: View) -> Parts:
    field = contents.fields[str(view.attribute)]
    every = len(field.array) // 2**15 + 1 if contents.is_sketch else 1
    return curves.curve(replace(field, array=field.array[::every]), view)


def _one_for_each_shape(contents: Contents) -> list[str]:
    """Fields of one shape share a table."""
    names: dict[tuple[int, ...], str] = {}
    for name, field in contents.by_importance:
        names.setdefault(field.shape, name)
    return list(names.values())


def _table(contents: Contents, view: View) -> Parts:
    shape = contents.fields[str(view.attribute)].shape
    return sheets.table({name: field for name, field in contents.fields.items() if field.shape == shape}, view)


def _recordable(contents: Contents) -> list[str]:
    return [""] if not contents.value.type.is_bundle and contents.fields[""].has_numbers else []


def _one_frame(contents: Contents, view: View) -> Parts:
    """A history of only this frame, for when no earlier ones were recorded."""
    (history := curves.History()).record(0, contents.fields[""])
    return history.curve(view)


KINDS: dict[str, Kind] = {
    "image": _of_field("plane", lambda field: field.rank > 1, planes.image),
    "slice": _of_field("plane", lambda field: field.rank > 2, planes.image)._replace(leads=_is_volume),
    "colors": _of_field("plane", lambda field: field.rank == 1 and field.is_color, planes.image),
    "arrows": _of_field("plane", lambda field: field.rank > 1 and field.is_spatial, planes.image),
    "mesh": _of_geometry("mesh", leads_with="triangles"),
    "points": _of_geometry("points"),
    "lines": _of_geometry("lines", leads_with="lines"),
    "vectors": _of_geometry("vectors"),
    "volume": Kind("scene", _volumes, _volume, _is_smoke),
    "curve": Kind("curve", _suiting(lambda field: field.rank == 1), _curve),
    "history": Kind("curve", _recordable, _one_frame),
    "table": Kind("sheet", _one_for_each_shape, _table),
    "attributes": Kind(
        "sheet",
        lambda contents: [""] if contents.value.type.is_bundle else [],
        lambda contents, view: sheets.listing(contents.fields, view),
        lambda contents: contents.value.type.name == "volume",
    ),
}
PLANES, SCENES, CURVES = (
    tuple(name for name, kind in KINDS.items() if kind.family == family) for family in ("plane", "scene", "curve")
)
PICTURED = (*PLANES, *SCENES, *CURVES)  # those that can be rendered
