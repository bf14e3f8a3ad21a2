"""An interior for short last axes, such as the channels of a `float[,,]` picture or the columns of N × 3 points.

Their sizes become constants. An array's last axis then becomes part of its elements, as if they were vectors, and each
thread does the work of the launch's last axis, so that the lanes go along the axis before it.
"""

import functools
import operator
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from kernelgraph.compiler.kernel.analysis.access import accesses, unchecked
from kernelgraph.compiler.kernel.builder import Builder
from kernelgraph.compiler.kernel.environment import Environment
from kernelgraph.compiler.kernel.ir import BOOL, HALF, INT, WIDEST_STRIDE, Access, Kernel, Op, constant, select
from kernelgraph.compiler.kernel.passes.unroll_loops import unroll_loops
from kernelgraph.compiler.kernel.rewriting import Rewriter, simplify

_MOST_OPS = 3000  # of a thread that does several threads' work


class Channels(NamedTuple):
    """The sizes of the short axes of a large launch, and of large arrays."""

    axes: Mapping[int, int] = {}  # of the launch. A long one has 0.
    arrays: Mapping[int, int] = {}  # of their last axes, by position


NO_CHANNELS = Channels()


def usable(kernel: Kernel, channels: Channels) -> Channels | None:
    """What it can be specialised for, if its lanes then go along a long axis."""
    last, sizes = kernel.rank - 1, channels.axes
    if any(parameter.is_reduction for parameter in kernel.parameters):  # how a sum rounds depends on its columns
        return None
    if not sizes.get(last):
        return Channels({}, channels.arrays)
    is_worthwhile = not sizes[last - 1] and sizes[last] * len(kernel.ops()) <= _MOST_OPS
    return Channels({last: sizes[last]}, channels.arrays) if is_worthwhile else None


def specialize_channels(kernel: Kernel, channels: Channels) -> Kernel:
    if channels == NO_CHANNELS:
        return kernel
    kernel = unroll_loops(simplify(_Constants(kernel, channels).run()))
    kernel = _Elements(kernel, sizes := _mergeable(kernel, channels.arrays)).run()
    own = {array: ops[0] for array, ops in accesses(kernel).items() if array in sizes and _is_own(kernel, ops)}
    return simplify(_WholeStores(kernel, own).run())


class _Constants(Rewriter):
    def __init__(self, kernel: Kernel, channels: Channels) -> None:
        super().__init__(kernel, Builder(kernel.parameters, kernel.rank - len(channels.axes)))
        self.channels, self.channel = channels, 0

    def finish(self) -> Iterable[Op]:
        for self.channel in range(1, self.channels.axes.get(self.old.rank - 1, 1)):  # noqa: B020
            self.values.clear()
            self.block(self.old.root.body)
        return ()

    def visit_size(self, op: Op) -> Op | None:
        array, axis = op.data
        is_known = array in self.channels.arrays and axis == self.old.parameters[array].rank - 1
        return constant(self.channels.arrays[array], INT) if is_known else self.copy(op)

    def visit_dim(self, op: Op) -> Op | None:
        return constant(self.channels.axes[op.data], INT) if op.data in self.channels.axes else self.copy(op)

    def visit_tid(self, op: Op) -> Op | None:
        return constant(self.channel, INT) if op.data in self.channels.axes else self.copy(op)


def _mergeable(kernel: Kernel, sizes: Mapping[int, int]) -> dict[int, int]:
    """The arrays whose last index is always a constant."""
    others = {array for op in kernel.ops("call") for array in op.data.arrays}
    for op in kernel.ops("load", "store", "update", "exchange"):
        last = kernel.indices(op)[-1]
        if op.kind == "exchange" or not (last.is_constant and 0 <= last.data < sizes.get(op.data.array, 0)):
            others.add(op.data.array)
    return {k: n for k, n in sizes.items() if k not in others and n * kernel.parameters[k].count <= WIDEST_STRIDE}


class _Elements(Rewriter):
    def __init__(self, kernel: Kernel, sizes: Mapping[int, int]) -> None:
        parameters = [
            replace(old, rank=old.rank - 1, shape=(sizes[k], *old.shape)) if k in sizes else old
            for k, old in enumerate(kernel.parameters)
        ]
        super().__init__(kernel, Builder(parameters, kernel.rank))
        self.sizes = sizes

    def visit_load(self, op: Op) -> None:
        if (array := op.data.array) not in self.sizes:
            self.copy(op)
            return
        *indices, last = self.old.indices(op)
        numbers, first = self.builder.load(array, self.new(indices)), last.data * len(op.results)
        self.values.update(zip(op.results, numbers[first:], strict=False))

    def visit_store(self, op: Op) -> None:
        if (array := op.data.array) not in self.sizes:
            self.copy(op)
            return
        *indices, last = self.old.indices(op)
        components = tuple(last.data * self.old.parameters[array].count + k for k in op.data.components)
        self.builder.add(
            op.kind, "", self.new([*indices, *self.old.values(op)]), op.data._replace(components=components)
        )

    visit_update = visit_store


def _is_own(kernel: Kernel, ops: list[Op]) -> bool:
    """Whether these only load, store and add to the thread's own element, outside loops."""
    place, *others = {tuple(map(unchecked, kernel.indices(op))) for op in ops}
    is_plain = all(op.data.operation in ("", "add") and not op.enclosing_loop() for op in ops)
    is_own = {(index.kind, index.data) for index in place} == {("tid", axis) for axis in range(kernel.rank)}
    return is_plain and is_own and not others and kernel.parameters[ops[0].data.array].type != HALF


class _WholeStores(Rewriter):
    """A thread's own element of each of these arrays is stored once, at the end."""

    def __init__(self, kernel: Kernel, uses: Mapping[int, Op]) -> None:
        super().__init__(kernel)
        self.places = {array: tuple(map(unchecked, kernel.indices(op))) for array, op in uses.items()}
        self.variables = Environment(self.builder)  # for each component, whether it has been stored, and as what
        for array in self.places:
            parameter = kernel.parameters[array]
            for k in range(parameter.count):
                self.variables[array, k] = self.builder.constant(0, parameter.type)
                self.variables[array, k, "is set"] = self.builder.constant(False, BOOL)

    def visit_when(self, op: Op) -> None:
        self.variables.branch(self[op.args[0]], lambda: self.block(op.body))

    def visit_load(self, op: Op) -> None:
        if op.data.array in self.places:
            self.values.update(zip(op.results, self.latest(op.data.array, self.new(op.args)), strict=True))
        else:
            self.copy(op)

    def visit_store(self, op: Op) -> None:
        if (array := op.data.array) not in self.places:
            self.copy(op)
            return
        old = self.latest(array, self.new(self.old.indices(op)))
        for k, value in zip(op.data.components, self.new(self.old.values(op)), strict=True):
            self.variables[array, k] = old[k] + value if op.data.operation else value
            self.variables[array, k, "is set"] = constant(True, BOOL)

    visit_update = visit_store

    def latest(self, array: int, indices: list[Op]) -> list[Op]:
        numbers = enumerate(self.builder.load(array, indices))
        return [select(self.variables[array, k, "is set"], self.variables[array, k], old) for k, old in numbers]

    def finish(self) -> Iterable[Op]:
        builder = self.builder
        for array, place in self.places.items():
            components = tuple(range(self.old.parameters[array].count))
            with builder.when(functools.reduce(operator.or_, (self.variables[array, k, "is set"] for k in components))):
                sizes = (builder.source("size", INT, (array, axis)) for axis in range(len(place)))
                indices = list(map(builder.index, self.new(place), sizes))
                builder.add("store", "", [*indices, *self.latest(array, indices)], Access(array, components))
        return ()
