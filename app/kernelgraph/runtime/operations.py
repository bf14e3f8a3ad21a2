"""What each op does, apart from launches and loops. Each reads its inputs from `values`, and adds its outputs."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
import warp as wp

from kernelgraph.compiler.graph import ir
from kernelgraph.compiler.graph.ir import BundleVar, Length, Shape, Tree, Var
from kernelgraph.model import pointer
from kernelgraph.model.errors import prefixed
from kernelgraph.model.interpolation import Curve
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.types import ANY, BUNDLE, Type
from kernelgraph.runtime import host
from kernelgraph.runtime.control import raise_first
from kernelgraph.runtime.engine import Engine
from kernelgraph.runtime.kernels import Kernels
from kernelgraph.runtime.value import Value, leaves, unique_key

Variables: TypeAlias = dict[Var, Any]  # each a Value, or a loop's History


class Context(Protocol):
    """What a program runs in: an engine, or as much of one as a package has."""

    kernels: Kernels
    announce: Callable[[str | None], None]


class GuardError(Exception):
    """The program was traced for other data, and must be traced again."""


class StructureId(Value):
    """It knows what it was built from, since its slot may hold another structure by the time that it is used."""

    slot: ir.Slot
    bundle: Value

    @classmethod
    def built(cls, slot: ir.Slot, bundle: Value, kernels: Kernels) -> "StructureId":
        plain = kernels.structure(slot, bundle, wp.get_device(slot.device))
        identifier = cls(plain.type, plain.array, plain.key + bundle.key)  # a refit keeps the number
        identifier.slot, identifier.bundle = slot, bundle
        return identifier

    def restored(self, kernels: Kernels) -> "StructureId":
        number = kernels.structures.id(self.slot, self.bundle, wp.get_device(self.slot.device))
        return self if number == self.array.item() else self.built(self.slot, self.bundle, kernels)


def var_like(value: Value) -> Var:
    if isinstance(value.form, str):
        return Var(value.type, value.array.dtype, ())
    return Var(value.type, value.dtype, value.layout, value.is_written)


def value_for(var: Var, data: Any, key: str | None = None) -> Value:
    data = str(data) if var.dtype.kind == "U" else np.asarray(data, var.dtype)
    return Value(var.type, data, key, () if var.is_written else None)


def realised(tree: Tree, values: Mapping[Var, Value]) -> Value:
    if isinstance(tree, BundleVar):
        return Value(tree.type, {name: values[var] for name, var in tree.attributes.items()})
    return values[tree]


def sizes(shape: Shape, values: Variables) -> tuple[int, ...]:
    return tuple(int(values[size.var]) if isinstance(size, Length) else size for size in shape)


@functools.singledispatch
def perform(op: ir.Op, values: Variables, context: Context) -> None:
    raise TypeError(f"{type(op).__name__} is not an op that can run")


@perform.register
def _convert(op: ir.Convert, values: Variables, context: Context) -> None:
    source, target = values[op.source], op.target
    if takes_one_number(op):  # there is nothing to check or to hash
        values[target] = Value(target.type, source.array.reshape(target.layout), f"{source.key}[0]")
    elif op.how == "cast" and op.source.is_written and op.source.dtype.kind == "f" and _is_single_float(op):
        with np.errstate(over="ignore"):  # a typed number, which keys may change on each frame
            values[target] = Value(target.type, source.array.astype(target.dtype), f"{source.key}:{target.type.name}")
    elif op.how == "cast":
        with prefixed(op.about):
            values[target] = source.cast(target.type)
    elif op.how == "view":
        values[target] = source.viewed(target.type, sizes(target.layout, values))
    else:
        values[target] = source.loosened(target.is_written) if op.how == "loosen" else source.as_counts()


@functools.lru_cache(maxsize=1024)
def takes_one_number(op: ir.Convert) -> bool:
    """From a kernel's output, as a loop may on each repeat. The result is a view."""
    kind = op.source.type
    return op.how == "cast" and op.source.shape == (1,) and kind.is_numeric and op.target.type == Type(kind.name)


def is_view(op: ir.Op) -> bool:
    """Whether its result is the memory of its source, none of whose numbers it reads."""
    if not isinstance(op, ir.Convert):
        return False
    return op.how == "loosen" or (op.how == "view" and op.target.has_fixed_size) or takes_one_number(op)


def _is_single_float(op: ir.Convert) -> bool:
    kind = op.target.type
    return kind.is_numeric and not kind.rank and op.target.dtype.kind == "f" and op.target.layout == op.source.layout


@perform.register
def _copy(op: ir.Copy, values: Variables, context: Context) -> None:
    if op.device != "cpu" or not op.target.has_fixed_size:  # it reads arrays on the host
        context.kernels.launcher.stream.pause(op.node)
    device, shape = wp.get_device(op.device), sizes(op.target.shape, values)
    values[op.target] = context.kernels.launcher.buffers.allocate(op.target.type, shape, device)
    context.kernels.launcher.start(values[op.target], values[op.source], device)


@perform.register
def _hand_on(op: ir.Tap | ir.Solution, values: Variables, context: Context) -> None:
    values[op.target] = values[op.source]


@perform.register
def _custom_gradient(op: ir.CustomGradient, values: Variables, context: Context) -> None:
    values.update(zip(op.targets, [values[source] for source in op.sources], strict=True))


@perform.register
def _check(op: ir.Check, values: Variables, context: Context) -> None:
    with prefixed(op.about):
        values[op.source].check(PortSpec(ANY, min=op.min, max=op.max, choices=tuple(op.choices)))


@perform.register
def _fail(op: ir.Fail, values: Variables, context: Context) -> None:
    raise_first(values[op.source], op.problems)


@perform.register
def _guard(op: ir.Guard, values: Variables, context: Context) -> None:
    array = values[op.source].array
    if not (op.test(array) if op.test else array.tobytes() == op.data.tobytes()):
        raise GuardError


@perform.register
def _clock(op: ir.Clock, values: Variables, context: Context) -> None:
    values[op.target] = value_for(op.target, (int(values[op.frame]) + int(values[op.index]) / op.count) / op.fps)


@perform.register
def _pointer(op: ir.Pointer, values: Variables, context: Context) -> None:
    outputs = pointer.parse(op.recording).outputs(int(values[op.frame]))
    values |= {var: value_for(var, np.full(var.layout, outputs.get(name, 0))) for name, var in op.targets.items()}


@perform.register
def _keys(op: ir.Keys, values: Variables, context: Context) -> None:
    values[op.target] = value_for(op.target, _curve(op, values[op.source]).at(int(values[op.frame])))


@functools.lru_cache(maxsize=1024)
def _curve(op: ir.Keys, rows: Value) -> Curve:
    return Curve(op.frames, rows.array, op.eases, op.rotates)


@perform.register
def _build(op: ir.Build, values: Variables, context: Context) -> None:
    values[op.target] = StructureId.built(op.slot, realised(BundleVar(BUNDLE, op.parts), values), context.kernels)


@perform.register
def _host(op: ir.Host, values: Variables, context: Context) -> None:
    assert isinstance(context, Engine)
    inputs = {port: realised(tree, values) for port, tree in op.arguments.items()}
    inputs = host.on_frame(inputs, int(values[op.frame]) if op.frame else context.plan.graph.start)
    if (result := context.compute(context.plan.steps[op.node], inputs, unique_key())).error:
        raise result.error
    for port, tree in op.results.items():
        value, names = result.values[port], list(tree.attributes) if isinstance(tree, BundleVar) else []
        if (value.type, list(value.attributes)) != (tree.type, names):
            raise GuardError
        for var, leaf in zip(ir.variables(tree), leaves(value), strict=True):
            is_handed_back = any(leaf is values[given] for given in op.inputs)
            if not (_is_like(leaf, var) and not is_handed_back if var in op.targets else leaf.key == values[var].key):
                raise GuardError
            values[var] = leaf


def _is_like(value: Value, var: Var) -> bool:
    like = var_like(value)
    return (like.type, like.dtype, like.layout, like.is_written) == (var.type, var.dtype, var.layout, var.is_written)
