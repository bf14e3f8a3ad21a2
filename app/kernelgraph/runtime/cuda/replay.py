"""A region's program on a GPU. Once the same ops have changed twice running, their launches become CUDA graphs.

The program is then run in parts. The first has all that the change does not reach, and whatever else can be done
before any launch, such as working out the time. After it, graphs alternate with the ops that they cannot hold.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import warp as wp

from kernelgraph.compiler.graph import ir
from kernelgraph.compiler.graph.ir import Constant, Convert, Copy, Launch, Op, Program, Var, walk
from kernelgraph.compiler.graph.passes.unroll import unrolled
from kernelgraph.model.sizes import LARGEST
from kernelgraph.runtime.compiling.builds import Build
from kernelgraph.runtime.cuda.graphs import CudaGraphs
from kernelgraph.runtime.devices import is_cuda
from kernelgraph.runtime.executor import Executor
from kernelgraph.runtime.launching.steps import Report
from kernelgraph.runtime.operations import Context, value_for
from kernelgraph.runtime.value import Value

_MOST_CHANGES = 256  # combinations of inputs whose reach is remembered


class Replay:
    """Runs like an `Executor`, but leaves its faults for `Faults.settle`."""

    def __init__(self, program: Program, builds: Mapping[Launch, Build]) -> None:
        self.program, self.builds, self.report = program, builds, Report({}, {})
        used = {*(var for op in program.ops for var in op.inputs), *program.outputs}
        self._used = [k for k, var in enumerate(program.inputs) if var in used]
        self._reaches: dict[tuple[Var, ...], frozenset[Op]] = {}
        self._whole = Executor(program, builds, report=self.report)
        self.forget()

    def forget(self) -> None:
        self._whole.forget()
        self._parts: list[tuple[Executor | CudaGraphs, list[Var]]] = []  # each with what is dead after it
        self._planned = self._reached = frozenset[Op]()
        self._keys: list[str] | None = None
        self._outputs: list[Value] = []

    def run(self, context: Context, given: Sequence[Value]) -> list[Value]:
        keys, before, self._keys = [given[k].key for k in self._used], self._keys, None  # until it has succeeded
        if keys != before:
            if before:
                self._notice(
                    tuple(self.program.inputs[k] for k, a, b in zip(self._used, keys, before, strict=True) if a != b)
                )
            self._outputs = []  # so that their memory may serve again
            with context.kernels.launcher.buffers.faults.deferred():
                self._outputs = self._in_parts(context, given) if self._parts else self._whole.run(context, given)
        self._keys = keys
        return self._outputs

    def _notice(self, changed: tuple[Var, ...]) -> None:
        """The parts give the right results whatever has changed. They are only quickest for what they were made for."""
        if changed not in self._reaches:
            if len(self._reaches) > _MOST_CHANGES:
                self._reaches.clear()
            launching = {op for op in self.program.ops if any(isinstance(inner, Launch) for inner in walk([op]))}
            self._reaches[changed] = frozenset(launching.intersection(_reached(self.program.ops, changed)))
        reached, earlier, self._reached = self._reaches[changed], self._reached, self._reaches[changed]
        if reached and reached == earlier and reached != self._planned:
            self._whole.forget()
            self._parts = []
            self._parts, self._planned = self._plan(changed), reached

    def _in_parts(self, context: Context, given: Sequence[Value]) -> list[Value]:
        values = dict(zip(self.program.inputs, given, strict=True))
        for position, (part, dead) in enumerate(self._parts):
            outputs = part.run(context, [values[var] for var in part.program.inputs])
            values.update(zip(part.program.outputs, outputs, strict=True))
            if position and isinstance(part, Executor):  # a structure can change while its id stays the same
                part.forget()
            for var in dead:
                del values[var]
        return [values[var] for var in self.program.outputs]

    def _plan(self, changed: tuple[Var, ...]) -> list[tuple[Executor | CudaGraphs, list[Var]]]:
        reached = set(_reached(self.program.ops, changed))
        ops = [inner for op in self.program.ops for inner in (unrolled(op) if op in reached else [op])]
        by_code = {id(op.code): build for op, build in self.builds.items()}  # a loop's repeats share their code
        builds = {op: by_code[id(op.code)] for op in walk(ops) if isinstance(op, Launch)}
        runs, roots = _partition(ops, self.program.outputs, set(_reached(ops, changed)), builds)
        constants = {op.target: op for op in ops if isinstance(op, Constant) and not op.target.type.rank}

        parts: list[tuple[Executor | CudaGraphs, list[Var]]] = []
        needed = dict.fromkeys(self.program.outputs)
        for device, run in reversed(runs):
            program = Program.of(run, (var for op in run for var in op.outputs if var in needed))
            part: Executor | CudaGraphs
            if device:
                taken = dict.fromkeys(roots.get(var, var) for var in program.inputs)
                made = {var for op in run for var in op.outputs}
                fixed = {var: value_for(var, constants[var].data) for var in taken if var in constants}
                program = replace(program, inputs=tuple(var for var in taken if not (var in made or var in fixed)))
                part = CudaGraphs(program, roots, fixed, builds, wp.get_device(device), self.report.seconds)
            else:
                part = Executor(program, builds, report=self.report)
            parts.append((part, [var for var in program.inputs if var not in needed]))
            for var in program.outputs:  # a conversion may be repeated in several parts
                del needed[var]
            needed |= dict.fromkeys(program.inputs)
        return parts[::-1]


def _reached(ops: Iterable[Op], changed: Iterable[Var]) -> Iterator[Op]:
    varying = set(changed)
    for op in ops:
        if not varying.isdisjoint(op.inputs):
            varying.update(op.outputs)
            yield op


def _partition(
    ops: list[Op], outputs: Iterable[Var], reached: set[Op], builds: Mapping[Launch, Build]
) -> tuple[list[tuple[str | None, list[Op]]], dict[Var, Var]]:
    """Runs of ops, each with the device of its graph if it can be one.

    A conversion that only gives a graph's array another form is left out, unless the host needs its result. The
    second result has the array behind each of those.
    """
    runs: list[tuple[str | None, list[Op]]] = [(None, [])]
    late, roots, conversions = set[Var](), dict[Var, Var](), dict[Var, Convert]()
    slots = {op.target: op.slot[:4] for op in ops if isinstance(op, ir.Build)}
    in_use: dict[tuple[str, str, str, str], Var] = {}  # by the last graph: one id in each slot

    def on_host(inputs: Iterable[Var], *others: Op) -> None:
        for op in (*(step for var in inputs for step in _chain(var, conversions)), *others):
            if runs[-1][0] or len(runs) == 1:
                runs.append((None, []))
            runs[-1][1].extend([] if op in runs[-1][1] else [op])

    for op in ops:
        device = _device_of(op, builds) if op in reached else None
        if not device and late.isdisjoint(op.inputs):
            runs[0][1].append(op)
            continue
        late.update(op.outputs)
        if isinstance(op, Convert) and op.source in roots and _keeps_bytes(op):
            roots[op.target], conversions[op.target] = roots[op.source], op
        elif device:
            ids = {slots[var]: var for var in op.inputs if var in slots}
            if runs[-1][0] != device or any(in_use.get(slot, var) is not var for slot, var in ids.items()):
                runs.append((device, []))
                in_use.clear()
            runs[-1][1].append(op)
            in_use |= ids
            roots |= {var: var for var in op.outputs}
        else:
            on_host(op.inputs, op)
    on_host(outputs)
    return runs, roots


def _chain(var: Var, conversions: Mapping[Var, Convert]) -> list[Op]:
    return [*_chain(conversions[var].source, conversions), conversions[var]] if var in conversions else []


def _device_of(op: Op, builds: Mapping[Launch, Build]) -> str | None:
    """If the op can be in a graph."""
    if not (isinstance(op, Launch | Copy) and is_cuda(op.device)):
        return None
    if isinstance(op, Launch) and (
        op.copied or any(ir.variables(op.dim)) or not builds[op].translation.kernel_key.cuda
    ):
        return None
    used = (*op.inputs, *op.outputs)
    return op.device if all(v.type.is_numeric and v.has_fixed_size and v.nbytes <= LARGEST for v in used) else None


def _keeps_bytes(op: Convert) -> bool:
    return op.source.dtype == op.target.dtype and op.target.has_fixed_size
