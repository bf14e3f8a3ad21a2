"""One trace of a function: its graph, which calls it is valid for, and how it is run."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernelgraph.frontends.jit import indexing, reductions  # noqa: F401 (importing a rule is what registers it)
from kernelgraph.frontends.jit.recording import UNDER_WAY, GraphTrace, Length, refusal
from kernelgraph.frontends.jit.tracer import REPR, Shape, Tracer, check_ordinary, traced, type_of
from kernelgraph.frontends.jit.trees import mapped
from kernelgraph.model.editing import edits
from kernelgraph.model.errors import Error
from kernelgraph.model.graph import Graph, blank
from kernelgraph.model.layout import arranging
from kernelgraph.model.library import installed
from kernelgraph.model.node import Kind, as_node
from kernelgraph.model.values import Array, plain
from kernelgraph.model.wiring import Wiring
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.kernels import Kernels
from kernelgraph.runtime.options import Options

_LARGEST_SAMPLE = 4096  # elements of an argument that its graph keeps


@dataclass(frozen=True)
class _Output:
    name: str
    is_array: bool = False  # even with no axes


class Version:
    def __init__(self, label: str, call: Callable[[list[Tracer]], Any], arrays: list[tuple[str, Array]]) -> None:
        """`call` calls the function with these tracers in place of the named arrays."""
        recording = GraphTrace()
        token = UNDER_WAY.set(recording)
        try:
            tracers = [_argument(recording, name, array) for name, array in arrays]
            self._inputs = list(recording.nodes)
            self._results = mapped(lambda name, leaf: _result(recording, name, leaf), call(tracers))
            if recording.refused:
                raise recording.refused
        finally:
            UNDER_WAY.reset(token)
        nodes = {name: as_node(table) for name, table in recording.nodes.items()}
        used = {*self._inputs, *(name for name, node in nodes.items() if node.kind is Kind.OUTPUT)}
        for name, node in reversed(nodes.items()):
            used.update(link.partition(".")[0] for link in node.links.values() if name in used)
        empty = blank()
        self.graph = replace(empty, data=empty.data | {"nodes": {n: t for n, t in nodes.items() if n in used}})
        self.constants = {name: array for name, array in recording.constants.items() if name in used}
        self._places = recording.places
        read = sorted((self._inputs.index(name), axis) for name, axis in recording.read)
        self._lengths = {(position, axis): arrays[position][1].shape[axis] for position, axis in read}
        lengths = [f"{self._inputs[k]}.shape[{axis}] == {length}" for (k, axis), length in self._lengths.items()]
        self._label = f"{label} where {', '.join(lengths)}" if lengths else label
        self._evaluator: Evaluator | None = None

    def __repr__(self) -> str:
        return self._label

    def serves(self, arrays: list[Array]) -> bool:
        return all(arrays[position].shape[axis] == length for (position, axis), length in self._lengths.items())

    def is_like(self, other: "Version") -> bool:
        """Whether they have the same nodes and the same constants."""
        return self._has_nodes_of(other) and all(
            (array.shape, array.tobytes()) == (other.constants[name].shape, other.constants[name].tobytes())
            for name, array in self.constants.items()
        )

    def take_over(self, older: "Version") -> None:
        """Reuse an older version's evaluator, if both have the same nodes."""
        self._evaluator = older._evaluator if self._has_nodes_of(older) else None

    def _has_nodes_of(self, other: "Version") -> bool:
        return repr(self.graph.nodes) == repr(other.graph.nodes)  # which tells 0.0 from -0.0

    def guarded_graph(self, arrays: list[Array]) -> Graph:
        """Each input node whose lengths were read refuses any others."""
        graph = self.graph
        for position in dict.fromkeys(position for position, _ in self._lengths):
            shape = [self._lengths.get((position, axis), "any") for axis in range(arrays[position].ndim)]
            graph = edits.set_keys(graph, self._inputs[position], shape=shape)
        return graph

    def whole_graph(self, title: str, arrays: list[Array]) -> Graph:
        """The graph with its constants and a layout.

        Small arguments are kept as samples, so that it runs when opened.
        """
        graph = edits.set_settings(self.guarded_graph(arrays), title=title)
        for name, array in self.constants.items():
            graph = edits.set_value(graph, name, "value", _written(array))
        for name, array in zip(self._inputs, arrays, strict=True):
            if 0 < array.size <= _LARGEST_SAMPLE:
                graph = edits.set_keys(graph, name, sample=True, values={"value": _written(array)})
        return edits.move_nodes(graph, arranging.positions(Wiring(graph, installed())))

    def run(self, arrays: list[Array], kernels: Kernels) -> Any:
        """All versions of a function share `kernels`, and so one pool of memory."""
        lent = dict(zip(self._inputs, arrays, strict=True)) | self.constants
        outputs: Mapping[str, Any] = {}
        if any(node.kind is Kind.OUTPUT for node in self.graph.nodes.values()):
            if not self._evaluator:
                self._evaluator = Evaluator(self.graph, Options())
                self._evaluator.kernels, self._evaluator.stats = kernels, kernels.builds.stats
            with self.placing_errors():
                outputs = self._evaluator.call(lent)
        others = list(lent.values())

        def result(name: str, leaf: Any) -> Any:
            if not isinstance(leaf, _Output):
                return leaf
            array = outputs[leaf.name]
            if not (array.ndim or leaf.is_array):
                return array[()]
            if any(np.may_share_memory(array, other) for other in others) or not (array.ndim and array.size):
                array = array.copy()
            array.flags.writeable = True  # the evaluator has let go of it
            others.append(array)
            return array

        return mapped(result, self._results)

    @contextlib.contextmanager
    def placing_errors(self) -> Iterator[None]:
        """A node's error gets the line that made the node."""
        try:
            yield
        except Error as error:
            if error.node not in self._places:
                raise
            placed = self._places[error.node].error(error.message)
            raise type(error)(
                error.message, node=error.node, file=placed.file, line=placed.line, source=placed.source
            ) from None


def _written(array: Array) -> Any:
    """A single float is written in full, since a typed number reaches a double with the digits that it has."""
    return plain(array) if array.ndim else array.item()


def _argument(recording: GraphTrace, wanted: str, array: Array) -> Tracer:
    name = recording.add(wanted, {"type": "input", "data": str(type_of(array.dtype, array.ndim))})
    lengths = tuple(Length(size, frozenset({(name, axis)})) for axis, size in enumerate(array.shape))
    return Tracer(f"{name}.value", array.dtype, lengths, is_argument=True)


def _result(recording: GraphTrace, wanted: str, leaf: Any) -> Any:
    check_ordinary(leaf, "its result")
    if isinstance(leaf, Tracer | np.ndarray | np.generic):
        name = recording.add(wanted, {"type": "output", "links": {"value": traced(leaf).link}})
        return _Output(name, isinstance(leaf, np.ndarray))
    if isinstance(leaf, Shape):
        return leaf[:]
    if isinstance(leaf, str) and REPR in leaf:
        raise refusal("this text needs an array's values, which are not known while tracing; return the array")
    if not isinstance(leaf, int | float | str | np.dtype | None):
        raise refusal(
            f"a traced function cannot return a {type(leaf).__name__}; "
            "return arrays, numbers and text, alone or in tuples, lists and dicts"
        )
    return leaf
