"""A launch's kernels in SSA form: their code as Warp reads it, joined into one thread's work."""

import functools
import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import warp as wp

from kernelgraph.compiler import importing
from kernelgraph.compiler.diagnostics import explain
from kernelgraph.compiler.frontend import Modules
from kernelgraph.compiler.kernel import ir, values
from kernelgraph.compiler.kernel.builder import Builder
from kernelgraph.compiler.kernel.environment import Environment
from kernelgraph.compiler.kernel.frontend import Source, read_kernel
from kernelgraph.compiler.kernel.ir import INT, Kernel, Op, Parameter
from kernelgraph.compiler.kernel.memory import CURSOR, Memory, Place
from kernelgraph.compiler.kernel.passes.unroll_loops import unroll_loops
from kernelgraph.compiler.kernel.rewriting import simplify
from kernelgraph.compiler.kernel.values import Axis, View
from kernelgraph.compiler.kernel_keys import Fusion
from kernelgraph.compiler.kernel_keys import Place as Port
from kernelgraph.compiler.passes.stages import STAGE, thread_indices
from kernelgraph.compiler.pipeline import Unit
from kernelgraph.compiler.reading.sources import NODE_MODULE
from kernelgraph.compiler.reading.syntax import PREFIX, statements
from kernelgraph.model.types import parse_type
from kernelgraph.warp_private.statements import Code, Kind

_RUNS = itertools.count()
_COMPILER_OPTIONS = ("cpu_compiler_flags", "extra_build_options", "fast_math", "fuse_fp", "mode", "optimization_level")


class Stages:
    """The units have been lowered to functions of their threads' indices."""

    def __init__(self, fusion: Fusion, units: Sequence[Unit], is_differentiated: bool = False) -> None:
        self.fusion, self.is_differentiated = fusion, is_differentiated
        self.facts, self.rank = [unit.facts for unit in units], fusion.stages[0].rank
        self.codes = [_read(unit, is_differentiated) for unit in units]
        self.positions = {port: k for k, port in enumerate(fusion.parameters)}
        self.links, self.copies = dict(fusion.links), dict(fusion.copies)
        self.passed = [source for port, source in fusion.links if port[0] != source[0]]
        # Each thread keeps its own element of these in a variable, and stores that once.
        self.promoted = dict.fromkeys([*fusion.cells, *self.copies, *fusion.cleared, *self.passed])
        self.refusals: list[ir.UnsupportedError] = []  # why each helper that is a call was not inlined

    def helpers(self, stage: int, names: Iterable[str]) -> str:
        return self.codes[stage][0].definitions(names)

    @property
    def options(self) -> dict[str, Any]:
        """Those that the code has set for its module, and that matter to the compiler."""
        return {name: value for name, value in self.codes[-1][0].options.items() if name in _COMPILER_OPTIONS}

    def joined(self, in_one_thread: bool = False) -> Kernel:
        """With `in_one_thread`, the first thread does the work of all, in loops."""
        with Builder(list(map(self._parameter, self.positions)), self.rank, is_limited=True) as builder:
            self.builder, self.memory = builder, Memory(variables := Environment(builder))
            variables[CURSOR] = ir.constant(0, INT) if self.is_differentiated else None
            own = [builder.source("tid", INT, axis) for axis in range(self.rank)]
            if in_one_thread:
                variables.branch(functools.reduce(operator.and_, (index < 1 for index in own)), self._every_thread)
            else:
                self._thread(tuple(own))
        return unroll_loops(simplify(builder.kernel))

    def _every_thread(self, outer: tuple[Op, ...] = ()) -> None:
        if len(outer) == self.rank:
            self._thread(outer)
            return
        variables, counter = self.memory.variables, ("index", len(outer))

        def iteration() -> Op:
            index: Op = variables[counter]
            variables[counter], is_inside = index + 1, index < self.builder.source("dim", INT, len(outer))
            variables.branch(is_inside, lambda: self._every_thread((*outer, index)))
            return is_inside

        variables[counter] = ir.constant(0, INT)
        variables.loop([CURSOR, counter], iteration)

    def _thread(self, own: tuple[Op, ...]) -> None:
        fusion, memory, variables = self.fusion, self.memory, self.memory.variables
        arrays = list[Any](self.promoted)
        for stage, (code, origins) in enumerate(self.codes):
            ports = [port for port in fusion.attributes if port[0] == stage]
            kinds = (code.kernel.variables[name].kind for name in code.kernel.parameters)
            elements = {
                port: kind.fields[0][1] if kind.fields else kind for port, kind in zip(ports, kinds, strict=True)
            }
            promoted = [port for port in ports if port in self.promoted]
            for port in (port for port in promoted if port not in self.copies):
                holds_input = port in self.copies.values()  # whose memory it has taken
                if port in fusion.cleared or (port[1] in self.facts[stage].overwritten and not holds_input):
                    variables[port] = values.zero(elements[port])
                elif port in fusion.cells:
                    variables[port] = self._single(port, elements[port])
                else:
                    variables[port] = memory.read(Place(View(elements[port], own, self.positions[port])))
            for target, origin in (pair for pair in fusion.copies if pair[0][0] == stage):
                if (value := variables[origin := self.links.get(origin, origin)]) is None:
                    value = memory.read(Place(View(elements[target], own, self.positions[origin])))
                variables[target] = value
            source = Source(code, origins, stage, own, memory, arrays, self.is_differentiated)
            read_kernel(source, [self._argument(self.links.get(port, port), elements[port]) for port in ports])
            self.refusals += source.refusals
            for port in promoted:
                if port not in fusion.cells:
                    memory.write(Place(View(elements[port], own, self.positions[port])), variables[port])
                if port in self.passed:  # fusion must change no bit, so the next stage is compiled as if it loaded this
                    variables[port] = values.mapped(variables[port], lambda x: self.builder.add("passed", x.type, [x]))

    def _argument(self, port: Port, element: Kind) -> Any:
        source, position = self.builder.source, self.positions[port]
        if port in self.promoted:
            axes = tuple(Axis(source("dim", INT, axis)) for axis in range(self.rank))
            return View(element, axes, variable=port, is_cell=True)
        axes = tuple(Axis(source("size", INT, (position, axis))) for axis in range(self.fusion.attributes[port].rank))
        return View(element, axes, position) if axes else self._single(port, element)

    def _single(self, port: Port, kind: Kind) -> Any:
        stored = self.builder.kernel.parameters[position := self.positions[port]].type
        numbers = (self.builder.source("argument", stored, (position, k)) for k in itertools.count())
        return values.filled(kind, lambda type: ir.cast(next(numbers), type))

    def _parameter(self, port: Port) -> Parameter:
        attribute, (stage, name) = self.fusion.attributes[port], port
        element, facts = parse_type(attribute.element).element, self.facts[stage]
        is_reduction = name in facts.reductions
        is_only_read = self.is_differentiated and attribute.side == "inputs"  # no call has effects on the way back
        return Parameter(
            self.fusion.stages[stage].sources.as_written(name),
            "uint8" if element.dtype.kind == "b" else element.dtype.name,
            element.shape,
            0 if port in self.fusion.cells else attribute.rank,
            is_written=(name in facts.written and not is_only_read) or port in self.promoted,
            is_private=name in facts.own or (self.rank == 1 and not facts.obstacle and not is_reduction),
            is_reduction=is_reduction,
        )


def _read(unit: Unit, has_adjoints: bool) -> tuple[Code, dict[str, dict[int, int]]]:
    """Its code, and for each file the user's line that each line came from."""
    key = unit.kernel_key
    parameters = [a for a in key.attributes if not a.constant]
    indices = ", ".join(thread_indices(key.rank))
    unit.trees[NODE_MODULE].body += statements(
        f"@{PREFIX}wp.kernel\n"
        f"def compute({', '.join(f'{a.variable}: {a.annotation}' for a in parameters)}):\n"
        f"    {indices} = {PREFIX}wp.tid()\n"
        f"    {STAGE}({', '.join([*(a.variable for a in parameters), indices])})"
    )
    texts, origins = unit.render()
    importer = importing.Importer(f"kg_read_{next(_RUNS)}", texts, key.sources.folder or key.folder)
    try:
        kernel = importer.run_kernel().compute
        wp.set_module_options({"enable_backward": False}, kernel.module)
        code = Code(kernel, "cuda" if key.cuda else "cpu", has_adjoints)
    except (Exception, SystemExit) as error:
        raise explain(error, Modules(key, importer.name, origins)) from None
    finally:
        importer.forget()
    return code, {importer.files[module]: lines for module, lines in origins.items()}
