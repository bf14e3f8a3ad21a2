"""A graph as a function that PyTorch's autograd can differentiate."""

import weakref
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import torch

from kernelgraph.export.function import Function, Leaf, Leaves, Pass, exported, is_shared
from kernelgraph.model.errors import InputError
from kernelgraph.runtime.value import Value


class TorchFunction:
    """Takes a tensor for each input, and gives one for each output."""

    def __init__(self, function: Function) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        leaves = {leaf: _stacked(item) for leaf, item in self._function.flatten(arguments).items()}
        tensors = {leaf: item for leaf, item in leaves.items() if isinstance(item, torch.Tensor)}
        constants = {leaf: item for leaf, item in leaves.items() if leaf not in tensors}
        wanted = [leaf for leaf, tensor in tensors.items() if tensor.requires_grad and torch.is_grad_enabled()]
        devices = [tensor.device for tensor in tensors.values() if tensor.device.type != "cpu"]
        call = _Call(self._function, constants, list(tensors), wanted, next(iter(devices), torch.device("cpu")))
        *results, _ = _Forward.apply(call, *tensors.values())
        return self._function.unflatten(dict(zip(call.outputs, results, strict=True)))


class _Owner(np.ndarray[Any, Any]):
    """The memory of a tensor that keeps a pass alive. Autograd saves that tensor, and so frees the pass in its turn."""

    forward: Pass


@dataclass
class _Call:
    function: Function
    constants: Leaves
    inputs: list[Leaf]  # the arguments that are tensors
    wanted: list[Leaf]
    device: Any  # of the results
    outputs: tuple[Leaf, ...] = ()
    shared: Collection[Leaf] = ()  # the outputs that are not copied, unless they are small
    forward: "weakref.ref[Pass] | None" = None

    def run(self, tensors: Iterable[Any]) -> Pass:
        forward = self.function.forward(self.constants | _readable(zip(self.inputs, tensors, strict=True)), self.wanted)
        self.outputs, self.forward = tuple(forward.outputs), weakref.ref(forward)
        return forward


class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(call: _Call, *tensors: Any) -> tuple[Any, ...]:
        owner = _Owner(1)
        owner.forward = forward = call.run(tensors)
        call.shared = list(filter(forward.is_active, forward.outputs))
        return *_tensors(forward.outputs, call.shared, call.device, tensors).values(), torch.from_numpy(owner)

    @staticmethod
    def setup_context(context: Any, arguments: tuple[Any, ...], results: tuple[Any, ...]) -> None:
        (context.call, *tensors), (*outputs, owner) = arguments, results
        shared = (
            output for leaf, output in zip(context.call.outputs, outputs, strict=True) if leaf in context.call.shared
        )
        # Autograd then refuses to go back if any memory that the pass shares has been changed in place.
        context.save_for_backward(*tensors, *filter(is_shared, shared), owner)
        context.mark_non_differentiable(owner, *(output for output in outputs if not output.is_floating_point()))
        context.set_materialize_grads(False)

    @staticmethod
    def backward(context: Any, *seeds: Any) -> tuple[Any, ...]:
        call, saved = context.call, context.saved_tensors
        found = _Backward.apply(call, *saved[: len(call.inputs)], *seeds[:-1])
        gradients = dict(zip(call.wanted, found, strict=True))
        return None, *map(gradients.get, call.inputs)


class _Backward(torch.autograd.Function):
    """An operation of its own, so that a second derivative is an error rather than zero."""

    @staticmethod
    def forward(call: _Call, *both: Any) -> tuple[Any, ...]:
        tensors, given = both[: len(call.inputs)], both[len(call.inputs) :]
        seeds = _readable((leaf, seed) for leaf, seed in zip(call.outputs, given, strict=True) if seed is not None)
        forward = (call.forward and call.forward()) or call.run(tensors)  # checkpointing drops saved tensors
        gradients = _tensors(forward.backward(seeds), call.wanted, call.device, ())
        like = dict(zip(call.inputs, tensors, strict=True))
        return tuple(gradient.reshape(like[leaf].shape).to(like[leaf]) for leaf, gradient in gradients.items())

    @staticmethod
    def setup_context(*_: Any) -> None:
        pass

    @staticmethod
    def backward(*_: Any) -> NoReturn:
        raise InputError("a graph has first derivatives only; detach its gradient before differentiating again")


def _stacked(item: Any) -> Any:
    """A list that holds tensors, such as `[x, y, 0.0]` for a vector, becomes one, so that it keeps their gradients."""
    parts = list(map(_stacked, item)) if isinstance(item, list | tuple) else []
    if (like := next((part for part in parts if isinstance(part, torch.Tensor)), None)) is None:
        return item
    dtype = like.dtype if like.is_floating_point() else None
    return torch.stack([torch.as_tensor(part, dtype=dtype, device=like.device) for part in parts])


def _readable(tensors: Iterable[tuple[Leaf, Any]]) -> Leaves:
    """The tensors as Warp can read them, which for most is as they are."""
    readable = {}
    for leaf, tensor in tensors:
        tensor = tensor.detach().resolve_neg().contiguous()
        tensor = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
        readable[leaf] = tensor if tensor.is_cuda else tensor.cpu()
    return readable


def _tensors(values: Mapping[Leaf, Value], shared: Collection[Leaf], device: Any, others: Iterable[Any]) -> Leaves:
    """Tensors that overlap neither each other nor `others`, since PyTorch may write to any of them."""
    tensors, taken = {}, list(others)
    for leaf, value in values.items():
        tensor = torch.from_dlpack(exported(value, str(device) if device.type == "cuda" else "cpu"))
        must_copy = leaf not in shared or not is_shared(tensor) or any(_overlap(tensor, other) for other in taken)
        taken.append(tensor)
        tensors[leaf] = tensor.reshape(value.layout).detach().to(device, copy=must_copy)
    return tensors


def _overlap(a: Any, b: Any) -> bool:
    return bool(a.data_ptr() < b.data_ptr() + b.nbytes and b.data_ptr() < a.data_ptr() + a.nbytes)
