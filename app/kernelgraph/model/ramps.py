"""The stops of a colour ramp, which a node holds as its `positions` and `colors` inputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kernelgraph.model.editing.edits import set_value
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.types import Type
from kernelgraph.model.values import plain

PORTS = {"positions": Type("float", 1), "colors": Type("color3", 1)}


def has_ramp(spec: NodeSpec) -> bool:
    return all(name in spec.inputs and spec.inputs[name].type == kind for name, kind in PORTS.items())


@dataclass(frozen=True)
class Ramp:
    """Its stops are in order of position."""

    stops: tuple[tuple[float, tuple[float, ...]], ...]

    @classmethod
    def of(cls, graph: Graph, name: str, spec: NodeSpec) -> Self:
        """The ramp that a node's values describe. With no valid stops, it runs from black to white."""
        values = graph.nodes[name].input_values
        try:
            positions, colors = (
                plain(spec.inputs[port].accept(values.get(port, spec.inputs[port].default or []))) for port in PORTS
            )
        except InputError:
            positions = colors = []
        stops = [(at, tuple(color)) for at, color in zip(positions, colors, strict=False) if np.isfinite(at)]
        return cls(tuple(sorted(stops, key=lambda stop: stop[0])) or ((0.0, (0.0,) * 3), (1.0, (1.0,) * 3)))

    def color_at(self, position: float) -> tuple[float, ...]:
        positions, colors = zip(*self.stops, strict=True)
        return tuple(round(float(np.interp(position, positions, part)), 3) for part in zip(*colors, strict=True))

    def with_stop(self, position: float, color: tuple[float, ...], replacing: int | None = None) -> tuple[Self, int]:
        """The ramp with a new or a changed stop, and that stop's index."""
        if isinstance(position, bool) or not isinstance(position, int | float) or not abs(position) < 1e38:
            raise InputError("a stop's position must be one number")
        stops = list(self.stops)
        index = len(stops) if replacing is None else replacing
        stops[index : index + 1] = [(float(position), color)]
        order = sorted(range(len(stops)), key=lambda other: stops[other][0])
        return type(self)(tuple(stops[other] for other in order)), order.index(index)

    def without(self, index: int) -> Self:
        if len(self.stops) == 1:
            raise InputError("a ramp needs at least one stop")
        return type(self)(self.stops[:index] + self.stops[index + 1 :])

    def store(self, graph: Graph, name: str) -> Graph:
        graph = set_value(graph, name, "positions", [position for position, _ in self.stops])
        return set_value(graph, name, "colors", [list(color) for _, color in self.stops])
