"""Drawing linked boxes in columns, with short, level wires."""

import graphlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kernelgraph.model.cycles import cycles
from kernelgraph.model.layout.boxes import GAP_ACROSS, GAP_DOWN, Box

_SWEEPS = 4


class Edge(NamedTuple):
    source: str
    target: str
    leaves: float  # how far down its source
    arrives: float
    weight: float  # how much it matters that it is level


def layered(sizes: Mapping[str, Box], edges: Sequence[Edge]) -> dict[str, Box]:
    columns = _columns(list(sizes), edges)
    ties: dict[str, list[Edge]] = defaultdict(list)  # each as if it left that box
    for edge in edges:
        ties[edge.source].append(edge)
        ties[edge.target].append(Edge(edge.target, edge.source, edge.arrives, edge.leaves, edge.weight))
    depth = {name: number for number, column in enumerate(columns) for name in column}
    tops: dict[str, float] = {}

    def target(name: str) -> tuple[float, float, float]:
        """The level of the sockets that a box is wired to, its top if its wires were level, and their weight."""
        total = level = top = 0.0
        for _, other, own, theirs, weight in ties[name]:
            if other in tops and (span := abs(depth[other] - depth[name])):
                total += (weight := weight / span**3)
                level += weight * (tops[other] + theirs)
                top += weight * (tops[other] + theirs - own)
        return (level / total, top / total, total) if total else (math.inf, 0, 0)

    for sweep in range(_SWEEPS):
        for column in columns if sweep % 2 else reversed(columns):
            targets = {name: target(name) for name in column}
            if sweep < _SWEEPS - 1:  # the last only straightens
                column.sort(key=targets.__getitem__)
            tops.update(
                zip(column, _stacked([(*targets[name][1:], sizes[name].height) for name in column]), strict=True)
            )

    boxes: dict[str, Box] = {}
    right = 0.0
    for column in columns:
        right += max(sizes[name].width for name in column)
        boxes |= {name: sizes[name]._replace(x=right - sizes[name].width, y=round(tops[name])) for name in column}
        right += GAP_ACROSS
    return boxes


def _columns(names: list[str], edges: Sequence[Edge]) -> list[list[str]]:
    """Each box is just before the first one that it feeds. Those with no wires are spread over a square."""
    needs: dict[str, dict[str, None]] = defaultdict(dict)
    for edge in edges:
        needs[edge.target][edge.source] = None
    while found := cycles(needs):
        for cycle in found:
            del needs[cycle[0]][cycle[-1]]
    order = list(graphlib.TopologicalSorter(needs).static_order())
    depth: dict[str, int] = {}
    for name in order:
        depth[name] = max((depth[source] + 1 for source in needs[name]), default=0)
    latest: dict[str, int] = {}
    for name in reversed(order):
        depth[name] = latest.get(name, depth[name])
        for source in needs[name]:
            latest[source] = min(latest.get(source, len(names)), depth[name] - 1)
    loose = [name for name in names if name not in depth]
    depth |= {name: number % math.isqrt(len(loose)) for number, name in enumerate(loose)}
    columns: dict[int, list[str]] = defaultdict(list)
    for name in names:
        columns[depth[name]].append(name)
    return [columns[number] for number in sorted(columns)]


def _stacked(targets: list[tuple[float, float, float]]) -> list[float]:
    """Tops in this order, from each box's wanted top, weight and height. Boxes that would overlap move as one run."""
    offsets, runs = [0.0], list[tuple[float, float, int]]()  # a run is its shift, its weight and its length
    for top, weight, height in targets:
        shift, length = top - offsets[-1] if weight else runs[-1][0] if runs else 0, 1
        while runs and runs[-1][0] > shift:
            above, heft, count = runs.pop()
            shift, weight, length = (above * heft + shift * weight) / (heft + weight), heft + weight, count + length
        runs.append((shift, weight, length))
        offsets.append(offsets[-1] + height + GAP_DOWN)
    shifts = (shift for shift, _, length in runs for _ in range(length))
    return [offset + shift for offset, shift in zip(offsets, shifts, strict=False)]
