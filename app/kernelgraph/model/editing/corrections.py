"""Moving mistyped and misplaced keys to where they were meant to be."""

from dataclasses import replace
from typing import Any

from kernelgraph.model.editing import inside
from kernelgraph.model.editing.edits import merged
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.keys import BadKey, Place
from kernelgraph.model.ports import Table
from kernelgraph.model.storage import schema
from kernelgraph.model.wiring import Wiring


def correctable(wiring: Wiring) -> list[tuple[str, BadKey]]:
    """The errors that are in the graph's own file, each with the path of the group that it is in."""
    found = (
        (path.rpartition(".")[0] if key.place[0] == "nodes" else path, key)
        for path, key in wiring.bad_keys()
        if key.is_error
    )
    return [(group, key) for group, key in found if not inside.read_only_group(wiring.graph, group)]


def corrected(wiring: Wiring) -> Graph:
    """The graph with each bad key moved to where it was meant to be or, if that is unknown or taken, to `meta`."""
    data = wiring.graph.data
    for group, key in correctable(wiring):
        around = tuple(part for name in group.split(".") if name for part in ("nodes", name))
        place, meant = (place and (around if place[0] == "nodes" else ()) + place for place in (key.place, key.meant))
        assert place
        value = _get(data, place) if key.value is None else key.value
        if value is None:  # it has moved with its table
            continue
        without, owner = _without(data, place), (*around, *key.place[:2]) if key.place[0] == "nodes" else ()
        aside = (*owner, "meta", ".".join(place[len(owner) :]))
        for destination in filter(None, [meant, aside]):
            try:
                schema.check(moved := _with(without, destination, value))
            except InputError:
                continue
            data = moved
            break
    return replace(wiring.graph, data=data)


def _get(data: Any, place: Place) -> Any:
    for key in place:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _without(table: Table, place: Place) -> Table:
    key, *rest = place
    return merged(table, {key: _without(table[key], tuple(rest)) if rest else None})


def _with(table: Any, place: Place, value: Any) -> Any:
    """A copy of `table` with `value` at `place`. Tables are merged, and it raises rather than replace a value."""
    value = {place[0]: _with(None, place[1:], value)} if place else value
    if table is None:
        return value
    if not (isinstance(table, dict) and isinstance(value, dict)):
        raise InputError("that place is taken")
    return table | {key: _with(table.get(key), (), item) for key, item in value.items()}
