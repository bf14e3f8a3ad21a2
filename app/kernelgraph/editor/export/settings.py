"""The Export dialog's settings, which a graph keeps in its `[export]` table."""

from dataclasses import replace
from typing import Any

from kernelgraph.model.graph import Graph

_KINDS = {"file": str, "source": str, "transparent": bool} | dict.fromkeys(
    ["first", "last", "every", "width", "height"], int
)


def saved(graph: Graph) -> dict[str, Any]:
    """Any that the dialog could not show is left out."""
    table = graph.data.get("export")
    found = (
        {key: value for key, value in table.items() if type(value) is _KINDS.get(key)}
        if isinstance(table, dict)
        else {}
    )
    return {key: value for key, value in found.items() if not isinstance(value, int) or 0 <= value < 2**31}


def remembered(graph: Graph, **settings: Any) -> Graph:
    """None removes one. A user's own keys in the table stay."""
    if not isinstance(before := graph.data.get("export", {}), dict):
        return graph
    table = {key: value for key, value in (before | settings).items() if value is not None}
    return graph if table == before else replace(graph, data=graph.data | {"export": table})


def forgotten(graph: Graph) -> Graph:
    """For a graph that goes into a picture, which should not tell where its author keeps their files."""
    return remembered(graph, file=None) if "file" in saved(graph) else graph
