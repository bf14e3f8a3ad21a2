"""A graph as a differentiable function of DLPack arrays: what the PyTorch and JAX functions have in common."""

import contextlib
import math
import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import warp as wp

from kernelgraph.model.errors import Error, InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.types import ANY, Type, element_named
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.failures import memory_errors_explained
from kernelgraph.runtime.gradients.objective import Objective
from kernelgraph.runtime.gradients.passes import Forward
from kernelgraph.runtime.inputs import about, on_host
from kernelgraph.runtime.options import Options
from kernelgraph.runtime.value import Value, unique_key

Leaf: TypeAlias = tuple[str, str]  # an input or output, and one attribute of it if it is a bundle, else ""
Leaves: TypeAlias = dict[Leaf, Any]

SHARED_BYTES = 1024  # Smaller arrays are copied. That costs nothing, and `loss += penalty` then changes no residual.
_DLPACK_CUDA = 2


class Function:
    """Its arguments and results are flattened to leaves. Any thread may call it, and they take turns."""

    def __init__(
        self, graph: Graph, inputs: Sequence[str], outputs: Sequence[str], frames: int | None, options: Options
    ) -> None:
        if not isinstance(graph, Graph):
            raise InputError(f"expected a graph, not {type(graph).__name__}; use kg.load(path)")
        self.inputs, self.outputs = _names(inputs, "inputs"), _names(outputs, "outputs")
        self._lock, self._arguments = threading.Lock(), (graph, inputs, outputs, frames, options)
        self._evaluator = Evaluator(graph, options)
        self._frames = graph.setting("frames") if frames is None else frames
        self._objectives: dict[tuple[str, ...], Objective] = {}  # by the inputs that need gradients
        wiring = self._evaluator.plan.wiring
        wiring.check_keys()
        for name in self.inputs:
            self._evaluator.port(name)
        if len(set(map(wiring.address, self.inputs))) < len(self.inputs):
            raise InputError(f"name each input only once, not as in {self.inputs}", file=graph.label)
        self._objective(())  # which checks the outputs

    def __reduce__(self) -> tuple[Any, ...]:
        """So that a model that holds it can be copied, saved, or sent to another process."""
        return Function, self._arguments

    def flatten(self, arguments: Sequence[Any]) -> Leaves:
        if len(arguments) != len(self.inputs):
            raise InputError(
                f"the function takes one argument for each input ({', '.join(self.inputs)}), but got {len(arguments)}",
                file=self._evaluator.plan.graph.label,
            )
        return _flattened(dict(zip(self.inputs, arguments, strict=True)))

    def unflatten(self, results: Leaves) -> Any:
        """What the caller gets: one result, or a tuple of several."""
        named = _nested(results)
        ordered = tuple(named.get(name, {}) for name in self.outputs)
        return ordered if ordered[1:] else ordered[0]

    @memory_errors_explained()
    def forward(self, arguments: Leaves, wanted: Collection[Leaf]) -> "Pass":
        """Run the graph once, and keep what the gradients of the `wanted` arguments need."""
        evaluator, named = self._evaluator, _nested(arguments)
        with self._lock:
            for name in self.inputs:
                self._give(name, named.get(name, {}))  # an empty bundle has no leaves
            evaluator.update(evaluator.plan.graph)
            evaluator.retry()
            return Pass(self._objective(wanted).forward(), wanted, self._lock)

    def outputs_like(self, constants: Leaves, arrays: Leaves) -> dict[Leaf, Value]:
        """For their shapes and dtypes, where that is all that is known of `arrays`. It runs the graph on stand-ins."""
        with self._lock:
            current = _flattened({name: self._current(name) for name, _ in arrays})
        invented = {leaf: _stand_in(self._evaluator.port(leaf[0]), like) for leaf, like in arrays.items()}
        known = {
            leaf: np.asarray(value.array, arrays[leaf].dtype)
            for leaf, value in current.items()
            if leaf in arrays and hasattr(value, "dtype") and value.layout == arrays[leaf].shape
        }
        with contextlib.suppress(Error):
            if known:
                return self.forward(constants | invented | known, []).outputs
        try:
            return self.forward(constants | invented, []).outputs
        except Error as error:
            error.add_note(
                "The graph was run on stand-in numbers, to find the shapes of its outputs. If those are at fault, "
                "first call the function on real arrays of the same shapes, outside jit and vmap."
            )
            raise

    def _current(self, name: str) -> Value | None:
        """The value that an input was last given, or else the graph's own."""
        node, port = self._evaluator.plan.wiring.address(name)
        with contextlib.suppress(Error):
            return self._evaluator.inputs.unlinked(self._evaluator.plan.steps[node], port)
        return None

    def _objective(self, wanted: Iterable[Leaf]) -> Objective:
        wrt = tuple(sorted({name for name, _ in wanted}))
        if wrt not in self._objectives:
            self._objectives[wrt] = Objective(self._evaluator, self.outputs, wrt, self._frames, role="return")
        return self._objectives[wrt]

    def _give(self, name: str, data: Any) -> None:
        """What can have a gradient gets a new key, so that no result that depends on it comes from an earlier call."""
        evaluator, port = self._evaluator, self._evaluator.port(name)
        if not (isinstance(data, dict) or _is_float(data)):
            evaluator.set(name, data)
            return
        node, socket = evaluator.plan.wiring.address(name)
        try:
            with about(step := evaluator.plan.steps[node], socket):
                value = _imported_bundle(data, port) if isinstance(data, dict) else _imported(data)
                value = value.cast(port.type) if port.type.is_numeric and not port.any_rank else value
        except InputError as error:
            raise error.at(node, evaluator.plan.graph.label) from None
        evaluator.inputs.put(step, socket, value)


class Pass:
    """One forward pass, from which any number of backward passes can start."""

    def __init__(self, forward: Forward, wanted: Collection[Leaf], lock: threading.Lock) -> None:
        self._forward, self._wanted, self._lock = forward, wanted, lock
        self.outputs: dict[Leaf, Value] = _flattened(forward.outputs)
        for (name, _), value in self.outputs.items():
            if not hasattr(value, "dtype"):
                raise InputError(f"the output '{name}' is text, and the function can return only arrays")

    @property
    def nbytes(self) -> int:
        return self._forward.nbytes

    def is_active(self, leaf: Leaf) -> bool:
        """Whether an output is computed from a wanted argument. Any other may be kept for later passes."""
        return self._forward.is_active(*leaf)

    @memory_errors_explained()
    def backward(self, seeds: Leaves) -> dict[Leaf, Value]:
        """The gradients of the wanted arguments, given those of any of the outputs."""
        values = {leaf: _imported(seed) for leaf, seed in seeds.items()}
        with self._lock:
            gradients = _flattened(self._forward.backward(_nested(values)))
        return {leaf: gradients[leaf] for leaf in self._wanted}


def is_shared(array: Any) -> bool:
    return hasattr(array, "__dlpack__") and getattr(array, "nbytes", 0) > SHARED_BYTES


def exported(value: Value, device: str) -> Any:
    """A DLPack array on a Warp device, in the value's own memory if that is there. It may need to be reshaped."""
    if device == "cpu":
        return value.array
    shape = _for_warp(value.layout)
    return value.viewed(Type(str(element_named(value.dtype)), len(shape)), shape).argument(wp.get_device(device))


def _imported(array: Any) -> Value:
    """A contiguous DLPack array as a value with no element type."""
    if not is_shared(array):
        return Value(ANY, np.array(on_host(array), order="C"), unique_key())
    if array.__dlpack_device__()[0] != _DLPACK_CUDA:
        return Value(ANY, np.require(on_host(array), requirements=["C", "A"]), unique_key())
    held = wp.from_dlpack(array.reshape(_for_warp(layout := tuple(array.shape))))
    element = element_named(np.dtype(wp.dtype_to_numpy(held.dtype)))
    return Value(Type(str(element), held.ndim), held).viewed(ANY, layout)


def _imported_bundle(data: dict[str, Any], port: PortSpec) -> Value:
    arrays: Any = port.accept(on_host(data))
    own = {key: array.copy() for key, array in arrays.items() if not (_is_float(data[key]) and is_shared(data[key]))}
    return Value(port.type_of(arrays), arrays | own, unique_key())


def _is_float(data: Any) -> bool:
    """Whether it is a framework's array of floats.

    Only those are shared. A mesh keeps its triangles to compare with the next, and nothing watches a NumPy array.
    """
    return hasattr(data, "__dlpack__") and not isinstance(data, np.ndarray) and "float" in str(data.dtype)


def _for_warp(layout: tuple[int, ...]) -> tuple[int, ...]:
    """Warp's arrays have one to four axes."""
    return layout if 1 <= len(layout) <= 4 else (math.prod(layout),)


def _stand_in(port: PortSpec, like: Any) -> Any:
    """Ones, within the input's limits. An array of integers may hold indices, so it has zeros."""
    number = 0 if like.shape and like.dtype.kind in "iu" else 1
    return np.full(like.shape, np.clip(number, port.min or 0, port.max), like.dtype)


def _names(names: object, what: str) -> list[str]:
    names = [names] if isinstance(names, str) else names
    if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
        raise InputError(f'give the {what} as a list of names, as in inputs=["x", "scale.b"], outputs=["y"]')
    if what == "outputs" and not names:
        raise InputError("name one output or more")
    return list(names)


def _flattened(named: Mapping[str, Any]) -> Leaves:
    leaves: Leaves = {}
    for name, item in named.items():
        item = item.attributes if isinstance(item, Value) and item.type.is_bundle else item
        leaves |= {(name, key): part for key, part in item.items()} if isinstance(item, Mapping) else {(name, ""): item}
    return leaves


def _nested(leaves: Leaves) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for (name, attribute), item in leaves.items():
        named[name] = named.get(name, {}) | {attribute: item} if attribute else item
    return named
