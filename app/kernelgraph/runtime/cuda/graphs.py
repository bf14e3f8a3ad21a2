"""A run of launches on one GPU, as a CUDA graph.

A graph freezes its kernels' arguments. So single values lie in a table on the device, which is uploaded when one
changes, and the arrays between launches have fixed places. Those that come and go belong to the pool, and are never
copied: there is a graph for each combination of their addresses that recurs, which is two or three for a simulation.
"""

import logging
import time
from collections import OrderedDict, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from kernelgraph.compiler.graph.ir import Copy, Launch, Program, Var
from kernelgraph.compiler.warp_types import warp_type
from kernelgraph.model.errors import describe
from kernelgraph.model.types import Type
from kernelgraph.runtime.compiling.builds import Build
from kernelgraph.runtime.cuda import kernels
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.failures import capturing
from kernelgraph.runtime.launching.launcher import Launcher
from kernelgraph.runtime.launching.launches import record
from kernelgraph.runtime.lowering import target_of
from kernelgraph.runtime.operations import Context, StructureId
from kernelgraph.runtime.value import Value

_MOST_GRAPHS = 32
_MOST_VIEWS = 2**14
_ALIGNMENT = 8  # of a value in the table


class _Start(NamedTuple):
    """A copy or a fill."""

    target: Var
    source: Var


class CudaGraphs:
    def __init__(
        self,
        program: Program,
        roots: Mapping[Var, Var],
        constants: Mapping[Var, Value],
        builds: Mapping[Launch, Build],
        device: Device,
        seconds: dict[str, float],
    ) -> None:
        """The ops are launches and copies. `roots` has the array behind each that is only another form of one."""
        self.program, self.roots, self.builds, self.device, self.seconds = program, roots, builds, device, seconds
        self._commands: list[Launch | _Start] = []
        self._homes: dict[Var, Var] = {}  # for each array that is made here, the first to have had its memory
        self._plan_memory()
        self._nodes = list({call.node: None for op in program.ops for call in getattr(op, "calls", ())})
        self._launch_count = sum(isinstance(command, Launch) for command in self._commands)

        self._offsets, size = dict[Var, int](), 0
        for var in (var for var in (*constants, *program.inputs) if not var.type.rank):
            self._offsets[var], size = size, size + var.nbytes + -var.nbytes % _ALIGNMENT
        self._numbers = np.zeros(size or 1, np.uint8)
        self._staged = wp.array(self._numbers, dtype=wp.uint8, device="cpu", copy=False)
        self._table = wp.empty_like(self._staged, device=device)
        for var, value in constants.items():
            self._write(var, value)
        self._serials: list[int] | None = None  # of the single values, as last uploaded

        self._private: dict[Var, Value] | None = None
        self._recorded: dict[int, Any] = {}  # by the commands' positions
        self._views: dict[tuple[Type, tuple[int, ...], int], Value] = {}  # a launch binds only those that are new to it
        self._graphs: OrderedDict[tuple[int, ...], Any] = OrderedDict()  # None for addresses that were seen once
        self._can_capture = True

    def run(self, context: Context, given: Sequence[Value]) -> list[Value]:
        launcher, device, began = context.kernels.launcher, self.device, time.perf_counter()
        singles, arrays = {}, {}
        for var, value in zip(self.program.inputs, given, strict=True):
            if var.type.rank:
                arrays[var] = value
            else:
                singles[var] = value.restored(context.kernels) if isinstance(value, StructureId) else value
        self._upload(singles)
        outputs = [launcher.buffers.allocate(var.type, var.shape, device) for var in self.program.outputs]
        arrays |= {self._homes[var]: value for var, value in zip(self.program.outputs, outputs, strict=True)}
        addresses = {var: value.argument(device).ptr for var, value in arrays.items() if var.nbytes}

        launcher.buffers.faults.expect(device)
        if not self._replayed(addresses, launcher):
            for launch in self._bound(addresses, launcher):
                launch.launch()
        launcher.stats.launches += self._launch_count
        launcher.stats.evaluated += len(self._nodes)
        share = (time.perf_counter() - began) / (len(self._nodes) or 1)
        for node in self._nodes:
            self.seconds[node] = self.seconds.get(node, 0.0) + share
        return outputs

    def _replayed(self, addresses: dict[Var, int], launcher: Launcher) -> bool:
        """False if these addresses are new, since a capture costs more than the launches do, or if CUDA refuses."""
        if not (self._can_capture and self._commands):
            return False
        if (key := tuple(addresses.values())) not in self._graphs:
            self._graphs[key] = None
            if len(self._graphs) > _MOST_GRAPHS:
                self._graphs.popitem(last=False)
            return False
        self._graphs.move_to_end(key)
        launches = [] if self._graphs[key] else self._bound(addresses, launcher)
        try:
            self._graphs[key] = self._graphs[key] or _captured(launches, self.device)
            wp.capture_launch(self._graphs[key])
        except RuntimeError as error:
            logging.getLogger("kernelgraph").info("launching without a CUDA graph: %s", describe(error))
            self._can_capture = False
        return self._can_capture

    def _upload(self, singles: dict[Var, Value]) -> None:
        serials, before, self._serials = [value.serial for value in singles.values()], self._serials, None
        if serials != before:
            for k, (var, value) in enumerate(singles.items()):
                if not before or serials[k] != before[k]:
                    self._write(var, value)
            wp.copy(self._table, self._staged)
        self._serials = serials

    def _write(self, var: Var, value: Value) -> None:
        self._numbers.data[self._offsets[var] : self._offsets[var] + var.nbytes] = value.array.tobytes()

    def _plan_memory(self) -> None:
        """An array takes the memory of one that has had its last use, and so its contents if it starts as a copy."""
        ops, homes, free = self.program.ops, self._homes, defaultdict[int, list[Var]](list)
        last_uses = {self._root(var): op for op in ops for var in (*op.inputs, *op.outputs)}
        for var in self.program.outputs:
            del last_uses[var]
        for op in ops:
            assert isinstance(op, Launch | Copy)
            starts = dict(op.starts + op.reuses) if isinstance(op, Launch) else {op.target: op.source}
            reuses, arguments = (dict(op.reuses), op.arguments) if isinstance(op, Launch) else ({}, ())
            used, sources = list(map(self._root, arguments)), list(map(self._root, starts.values()))
            ending = dict.fromkeys(map(self._root, (*op.inputs, *op.outputs)))
            for var in op.outputs:
                source = self._root(starts.get(var, var))
                is_spare = source in homes and last_uses.get(source) is op and sources.count(source) == 1
                if is_spare and source.nbytes == var.nbytes and used.count(source) <= (var in reuses):
                    homes[var] = homes[source]
                    del ending[source]
                else:
                    homes[var] = free[var.nbytes].pop() if free[var.nbytes] else var
                    self._commands += [_Start(var, starts[var])] if var in starts and var.nbytes else []
            if isinstance(op, Launch) and all(op.dim):
                self._commands.append(op)
            for var in (var for var in ending if var in homes and last_uses.get(var) is op):
                free[var.nbytes].append(homes[var])

    def _bound(self, addresses: dict[Var, int], launcher: Launcher) -> list[Any]:
        """Warp's launches, with these addresses for the arrays that come and go."""
        device = self.device
        if self._private is None:
            homes = dict.fromkeys(home for home in self._homes.values() if home.nbytes and home not in addresses)
            self._private = {home: launcher.buffers.allocate(home.type, home.shape, device) for home in homes}
        places = addresses | {home: value.argument(device).ptr for home, value in self._private.items()}
        places |= {var: self._table.ptr + offset for var, offset in self._offsets.items()}

        def address(var: Var) -> int:
            root = self._root(var)
            return places.get(self._homes.get(root, root), 0)

        launches = []
        for position, command in enumerate(self._commands):
            if isinstance(command, _Start):
                size, period = command.target.nbytes, command.source.nbytes
                width = 1 if period % 4 else 4
                given = [address(command.target), address(command.source), period // width, width]
                if position not in self._recorded:
                    self._recorded[position] = kernels.recorded(kernels.repeat, size // width, given, device)
                self._recorded[position].set_params(given[:2])
                launches.append(self._recorded[position])
                continue
            arguments = [self._view(var.type, var.shape, address(var)) for var in command.arguments]
            if position not in self._recorded:
                build, target = self.builds[command], target_of(command)
                self._recorded[position] = record(build, target, command.dim, arguments, launcher.buffers)
            launches.append(self._recorded[position].bound(arguments))
        return launches

    def _view(self, type: Type, shape: tuple[int, ...], address: int) -> Value:
        """An array that does not own its memory. A single value is an array of one."""
        if len(self._views) > _MOST_VIEWS:
            self._views.clear()
        if (key := (type, shape, address)) not in self._views:
            element = type.element
            if address:
                data = wp.array(ptr=address, dtype=warp_type(element), shape=shape or 1, device=self.device)
            else:
                data = np.empty(shape + element.shape, element.dtype)
            self._views[key] = Value(Type(type.name, type.rank or 1), data)
        return self._views[key]

    def _root(self, var: Var) -> Var:
        return self.roots.get(var, var)


def _captured(launches: list[Any], device: Device) -> Any:
    """On a stream of its own, so that other threads' work stays out of it. Nothing but launches is captured."""
    stream = wp.Stream(device)
    with capturing:
        wp.capture_begin(device, stream, force_module_load=False)
        try:
            for launch in launches:
                launch.launch(stream)
        finally:
            graph = wp.capture_end(device, stream)
    return graph
