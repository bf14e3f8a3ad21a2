"""A graph as a function that JAX can differentiate and compile around.

Concrete arrays go to the graph at once. Traced ones, as under `jit` or `vmap`, reach it through a callback.
"""

import itertools
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from kernelgraph.export.function import Function, Leaf, Leaves, Pass, exported
from kernelgraph.model.errors import InputError
from kernelgraph.runtime.value import Value

# Compiled code does not say when it will never go back through a pass, as under `jax.checkpoint`.
_WAITING_BYTES = 2**30
_PASS_BYTES = 2**16  # what each is charged on top of its arrays, which bounds their number
_ZERO = jax.custom_derivatives.SymbolicZero
_TOKEN = jax.ShapeDtypeStruct((), np.uint32)


class JaxFunction:
    """Takes an array for each input, and gives one for each output."""

    def __init__(self, function: Function) -> None:
        self._function, self._passes = function, _Passes()

    def __reduce__(self) -> tuple[Any, ...]:
        return JaxFunction, (self._function,)

    def __call__(self, *arguments: Any) -> Any:
        leaves = self._function.flatten(arguments)
        arrays = {
            leaf: jax.numpy.asarray(item)  # which may be a list, such as `[x, y, 0.0]` for a vector
            for leaf, item in leaves.items()
            if any(isinstance(part, jax.Array) for part in jax.tree.leaves(item))
        }
        call = _Call(self._function, self._passes, {leaf: item for leaf, item in leaves.items() if leaf not in arrays})
        differentiable = jax.custom_vjp(lambda arrays: call.forward(arrays, [])[0])
        differentiable.defvjp(call.forward_rule, lambda pullback, seeds: (pullback(seeds),), symbolic_zeros=True)
        return self._function.unflatten(differentiable(arrays))


class _Passes:
    """Forward passes by token, since compiled code can hand only arrays to its backward pass."""

    def __init__(self) -> None:
        self._tokens, self._lock = itertools.count(), threading.Lock()
        self._alive: weakref.WeakValueDictionary[int, Pass] = weakref.WeakValueDictionary()
        self._waiting: OrderedDict[int, tuple[Pass, int]] = OrderedDict()  # that nothing else holds, with their sizes
        self._bytes = 0
        self._latest: Pass | None = None  # a Jacobian goes back through it once for each row

    def add(self, forward: Pass, keep: bool) -> Any:
        with self._lock:
            self._alive[token := next(self._tokens) % 2**32], self._latest = forward, None
            if keep:
                self._bytes += (size := _PASS_BYTES + forward.nbytes)
                while self._waiting and self._bytes > _WAITING_BYTES:
                    self._bytes -= self._waiting.popitem(last=False)[1][1]
                self._waiting[token] = forward, size
        return np.uint32(token)

    def take(self, token: int, again: Callable[[], Pass]) -> Pass:
        with self._lock:
            self._latest = self._alive[token] = forward = self._alive.get(token) or again()
            self._bytes -= self._waiting.pop(token, (None, 0))[1]
        return forward


class _Call:
    def __init__(self, function: Function, passes: _Passes, constants: Leaves) -> None:
        self._function, self._passes, self._constants = function, passes, constants
        self._shapes: Leaves = {}  # of the outputs

    def forward_rule(self, primals: Leaves) -> tuple[Leaves, Any]:
        arrays = {leaf: jax.numpy.asarray(primal.value) for leaf, primal in primals.items()}
        wanted = [leaf for leaf, primal in primals.items() if primal.perturbed and _is_float(arrays[leaf])]
        outputs, token, owner = self.forward(arrays, wanted)

        # A `Partial` is a tree whose leaves are its arguments. The pass lives for as long as JAX keeps that.
        def pullback(token: Any, arrays: Leaves, seeds: Leaves, owner: Pass | None = owner) -> Leaves:
            seeds = {leaf: seed for leaf, seed in seeds.items() if _is_float(seed) and not isinstance(seed, _ZERO)}
            arrays, seeds = jax.tree.map(jax.numpy.asarray, (arrays, seeds))
            return dict.fromkeys(arrays) | self._backward(token, arrays, wanted, seeds)

        return outputs, jax.tree_util.Partial(pullback, token, arrays)

    def forward(self, arrays: Leaves, wanted: list[Leaf]) -> tuple[Leaves, Any, Pass | None]:
        """The outputs, the pass's token and, unless it is yet to be run by compiled code, the pass."""
        if not _is_traced(arrays):
            forward = self._run(arrays, wanted)
            return _arrays(forward.outputs, arrays), self._passes.add(forward, keep=False), forward
        shapes = self._shapes = self._shapes or self._output_shapes(arrays)

        def callback(arrays: Leaves) -> tuple[Leaves, Any]:
            forward = self._run(arrays, wanted)
            for leaf, value in forward.outputs.items():
                if value.layout != shapes[leaf].shape:
                    raise InputError(
                        f"the shape of '{leaf[0]}' depends on the numbers in the arguments, which JAX cannot trace; "
                        "pass those as Python or NumPy values, or call the function outside jit and vmap"
                    )
            return _like(forward.outputs, shapes), self._passes.add(forward, keep=bool(wanted))

        outputs, token = _on_host(callback, (shapes, _TOKEN), arrays)
        return outputs, token, None

    def _backward(self, token: Any, arrays: Leaves, wanted: list[Leaf], seeds: Leaves) -> Leaves:
        shapes = {leaf: jax.ShapeDtypeStruct(arrays[leaf].shape, arrays[leaf].dtype) for leaf in wanted}

        def gradients(token: Any, arrays: Leaves, seeds: Leaves) -> dict[Leaf, Value]:
            forward = self._passes.take(int(token), lambda: self._run(arrays, wanted))
            return forward.backward(_readable(seeds))

        if _is_traced((token, arrays, seeds)):
            return dict(_on_host(lambda *given: _like(gradients(*given), shapes), shapes, token, arrays, seeds))
        found = _arrays(gradients(token, arrays, seeds), arrays)
        return {leaf: found[leaf].reshape(like.shape).astype(like.dtype) for leaf, like in shapes.items()}

    def _output_shapes(self, arrays: Leaves) -> Leaves:
        """Unless `jax_enable_x64` is set, JAX has no 64-bit types."""
        like = {leaf: jax.ShapeDtypeStruct(array.shape, _readable_dtype(array)) for leaf, array in arrays.items()}
        outputs = self._function.outputs_like(self._constants, like)
        return {
            leaf: jax.ShapeDtypeStruct(value.layout, jax.dtypes.canonicalize_dtype(value.dtype))
            for leaf, value in outputs.items()
        }

    def _run(self, arrays: Leaves, wanted: list[Leaf]) -> Pass:
        return self._function.forward(self._constants | _readable(arrays), wanted)


def _is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def _is_float(array: Any) -> bool:
    return bool(jax.dtypes.issubdtype(array.dtype, np.floating))


def _readable_dtype(array: Any) -> Any:
    return np.dtype(np.float32) if array.dtype == jax.dtypes.bfloat16 else array.dtype


def _readable(arrays: Leaves) -> Leaves:
    """The arrays as Warp can read them, which for most is as they are."""
    readable = {}
    for leaf, array in arrays.items():
        array = array if array.dtype == (dtype := _readable_dtype(array)) else array.astype(dtype)
        is_whole = isinstance(array, jax.Array) and len(array.devices()) == 1 and array.device.platform != "tpu"
        readable[leaf] = array if is_whole else np.asarray(array)
    return readable


def _on_host(function: Callable[..., Any], shapes: Any, *arguments: Any) -> Any:
    """Has compiled code call `function` with NumPy arrays, which the graph copies since they last only for the call.

    64-bit numbers cross as pairs of words, since a callback's thread is outside the caller's `jax.enable_x64()`.
    """

    def as_words(array: Any) -> Any:
        return jax.lax.bitcast_convert_type(array, np.uint32) if array.dtype.itemsize == 8 else array

    def from_words(words: Any, like: Any) -> Any:
        return jax.lax.bitcast_convert_type(words, like.dtype) if like.dtype.itemsize == 8 else words

    def viewed(array: Any, like: Any) -> Any:
        return np.ascontiguousarray(array).view(like.dtype).reshape(like.shape)

    given, results = jax.eval_shape(lambda *trees: (trees[0], jax.tree.map(as_words, trees[1])), arguments, shapes)

    def callback(*words: Any) -> Any:
        return jax.tree.map(viewed, function(*jax.tree.map(viewed, words, given)), results)

    words = jax.pure_callback(callback, results, *jax.tree.map(as_words, arguments), vmap_method="sequential")
    return jax.tree.map(from_words, words, shapes)


def _arrays(values: Mapping[Leaf, Value], arguments: Leaves) -> Leaves:
    """On the first argument's GPU, if it has one."""
    gpus = (device for array in arguments.values() for device in array.devices() if device.platform == "gpu")
    device = f"cuda:{gpu.local_hardware_id}" if (gpu := next(gpus, None)) else "cpu"
    return {
        leaf: jax.dlpack.from_dlpack(exported(value, device)).reshape(value.layout) for leaf, value in values.items()
    }


def _like(values: Mapping[Leaf, Value], shapes: Leaves) -> Leaves:
    return {leaf: np.asarray(values[leaf].array, like.dtype).reshape(like.shape) for leaf, like in shapes.items()}
