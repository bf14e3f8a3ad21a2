"""A thread's ops as C++: for one thread, or for a vector of neighbouring threads under a mask.

A uniform value is a plain number, and so is a value with a stride, which holds its first lane. Any other is a vector.
The names in `kg` are those of `include`.
"""

import contextlib
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from kernelgraph.compiler.kernel import ir
from kernelgraph.compiler.kernel.analysis.loops import continuing, counter, leaving
from kernelgraph.compiler.kernel.ir import BITS, BOOL, DOUBLE, FLOAT, FLOATS, INT, NUMBERS, Kernel, Op
from kernelgraph.compiler.kernel.primitives import PRIMITIVES

_SHORTEST_BRANCH = 12  # instructions. A shorter branch runs for every vector, which is quicker than testing its mask.


class Functions:
    """The calls of a module, each written once."""

    def __init__(self, qualifier: str) -> None:
        self.qualifier = qualifier
        self.names: dict[str, str] = {}  # by their definitions
        self.helpers = defaultdict[int, set[str]](set)  # that each stage needs

    def name(self, op: Op) -> str:
        call = op.data
        parameters = [f"{scalar(arg.type)} in{k}" for k, arg in enumerate(op.args)]
        parameters += [f"kg::Array array{k}" for k in dict.fromkeys(call.arrays)]
        parameters += [f"{scalar(result.type)}& out{k}" for k, result in enumerate(op.results)]
        # A string's text stays as it is.
        code = re.sub(
            r'"(?:\\.|[^"\\])*"|([$@])(\d+)',
            lambda m: {"$": "in", "@": "array"}[m[1]] + m[2] if m[1] else m[0],
            call.code,
        )
        results = "".join(f" out{k} = {place};" for k, place in enumerate(call.outputs))
        self.helpers[call.stage].update(filter(None, [call.function]))
        text = f"({', '.join(parameters)}) {{\n    using namespace stage{call.stage};\n    {code}{results}\n}}"
        return self.names.setdefault(text, f"call{len(self.names)}")

    def definitions(self) -> list[str]:
        return [f"{self.qualifier} void {name}{text}" for text, name in self.names.items()]


def scalar(type: str) -> str:
    return f"kg::{type}" if type in NUMBERS and type != BOOL else type


def literal(value: float, type: str) -> str:
    if type == BOOL:
        return str(value).lower()
    if type in BITS:
        value = 2**63 if value == -(2**63) else value
        return (
            f"({value})" if type == INT and abs(value) < 2**31 else f"kg::{type}({value}{'ull' if value > 0 else 'll'})"
        )
    if not math.isfinite(value):
        return f"kg::{type}({'NAN' if math.isnan(value) else '-INFINITY' if value < 0 else 'INFINITY'})"
    return f"({value!r})" if type == DOUBLE else f"kg::{type}({np.float32(value)!s}f)"


class Emitter:
    """For one thread. The code returns false once a fault has been recorded."""

    def __init__(self, kernel: Kernel, functions: Functions, is_cuda: bool = False) -> None:
        self.kernel, self.functions, self.is_cuda = kernel, functions, is_cuda
        self.lines: list[str] = []
        self.names: dict[Op, str] = {}
        self.depth = self.count = 0
        self.early = _declared_early(kernel)
        self._entered: set[Op] = set()  # the regions whose conditions a loop has just tested
        self._is_declared = {op for ops in self.early.values() for op in ops}

    def invariants(self) -> list[str]:
        return self.emitted(op for op in self.kernel.root.body if self.kernel.is_invariant(op))

    def thread(self) -> list[str]:
        if self.kernel.ops("record"):
            self.line("kg::Log log;")
        self.declare(self.early[self.kernel.root])
        return self.emitted(op for op in self.kernel.root.body if not self.kernel.is_invariant(op))

    def emitted(self, ops: Iterable[Op]) -> list[str]:
        self.block(ops)
        lines, self.lines = self.lines, []
        return lines

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    @contextlib.contextmanager
    def braces(self, header: str) -> Iterator[None]:
        self.line(f"{header} {{".lstrip())
        self.depth += 1
        yield
        self.depth -= 1
        self.line("}")

    def fresh(self, prefix: str) -> str:
        self.count += 1
        return f"{prefix}{self.count}"

    def name(self, op: Op) -> str:
        if op not in self.names:
            self.names[op] = literal(op.data, op.type) if op.is_constant else self.fresh("v")
        return self.names[op]

    def type(self, op: Op) -> str:
        return scalar(op.type)

    def like(self, value: Op, target: Op) -> str:
        """A value in the form that another has."""
        return self.name(value)

    def declare(self, ops: Iterable[Op]) -> None:
        for op in ops:
            self.line(f"{self.type(op)} {self.name(op)}{{}};")

    def declare_results(self, op: Op) -> None:
        self.declare(result for result in op.results if result not in self._is_declared)

    def define(self, op: Op, value: str) -> None:
        self.line(f"{'' if op in self._is_declared else self.type(op) + ' '}{self.name(op)} = {value};")

    def block(self, ops: Iterable[Op]) -> None:
        for op in (op for op in ops if not op.is_constant):
            if op.kind in PRIMITIVES:
                self.define(op, self.primitive(op))
            else:
                getattr(self, f"emit_{op.kind}")(op)

    def primitive(self, op: Op) -> str:
        operands = [*map(self.name, op.args)]
        if op.type in BITS and op.kind in ("add", "sub", "mul", "shl"):  # which wrap around, as vectors do
            operands[0] = f"kg::uint{max(BITS[op.type], 32)}({operands[0]})"
        return self.formula(op, operands)

    def formula(self, op: Op, operands: list[str]) -> str:
        if op.kind == "pow" and (power := op.args[1]).is_constant and op.type == FLOAT:
            if power.data == 0.5:
                return f"kg::root_power({operands[0]})"
            if abs(power.data) < 32 and power.data.is_integer():
                return f"kg::whole_power<{int(power.data)}>({operands[0]})"
        if op.kind == "cast" and op.args[0].type not in FLOATS and self.type(op) == scalar(op.type):
            return f"{scalar(op.type)}({operands[0]})"
        return PRIMITIVES[op.kind].cpp.format(*operands, all=", ".join(operands), type=scalar(op.type))

    def emit_argument(self, op: Op) -> None:
        self.define(op, "A.a{}[{}]".format(*op.data))

    def emit_size(self, op: Op) -> None:
        self.define(op, "A.a{}.shape.dims[{}]".format(*op.data))

    def emit_dim(self, op: Op) -> None:
        self.define(op, f"A.dim[{op.data}]")

    def emit_tid(self, op: Op) -> None:
        self.names[op] = "column" if op.data == self.kernel.rank - 1 else f"t{op.data}"

    def emit_anchor(self, op: Op) -> None:
        self.names[op] = "anchor"

    def emit_undefined(self, op: Op) -> None:
        self.define(op, "{}")

    def emit_sorted(self, op: Op) -> None:
        self.define(op, "kg::sorted({}, {}, A.dim[0], A.has_interior)".format(*map(self.name, op.args)))

    def emit_passed(self, op: Op) -> None:
        self.define(op, self.like(op.args[0], op))

    def emit_highest(self, op: Op) -> None:
        self.define(op, self.name(op.args[0]))

    def emit_when(self, op: Op) -> None:
        with self.braces("" if op in self._entered else f"if ({self.name(op.args[0])})"):
            self.declare(self.early[op])
            self.block(op.body)

    def emit_loop(self, op: Op) -> None:
        self.declare_results(op)
        with self.braces(""):
            self.begin_loop(op)
            if not self.is_cuda:  # or Clang's own vectors would be longer than most such loops are
                self.line('_Pragma("clang loop interleave_count(1)")')
            with self.braces("for (;;)"):
                results = (f"{self.name(a)} = {self.like(b, a)};" for a, b in zip(op.results, leaving(op), strict=True))
                self.iteration(op, lambda: f"if (!{self.name(op.data.again)}) {{ {' '.join(results)} break; }}")
                self.advance(op)

    def begin_loop(self, loop: Op) -> None:
        for own, first in zip(loop.data.carried, loop.args, strict=True):
            self.define(own, self.like(first, own))
        for op in (op for op in loop.body if op.kind == "neighbour"):
            self.names[op] = self.fresh("query")
            self.line(f"{self.query(op)};")

    def query(self, op: Op) -> str:
        return f"kg::Query {self.names[op]}({', '.join(map(self.name, op.args))})"

    def iteration(self, loop: Op, leave: Callable[[], str] | None = None) -> None:
        """The test to `leave` comes as early as it can, which gives Clang the loops that it knows."""
        self.declare(self.early[loop])
        needed = {loop.data.again, *leaving(loop)}
        last = [k for k, op in enumerate(loop.body) if _must_precede_exit(op, loop, needed)]
        self.block(loop.body[: (position := max(last, default=-1) + 1)])
        if leave:
            self.line(leave())
            self._entered.update(op for op in loop.body[position:] if op.kind == "when")
        self.block(loop.body[position:])
        # After another core's fault the values may be wrong. C++ would also take a loop with no such read to end.
        if not (self.is_cuda or counter(loop) or any(op.kind == "neighbour" for op in loop.body)):
            self.line("if (kg::has_fault()) return false;")

    def advance(self, loop: Op) -> None:
        pairs = [
            (own, self.fresh("next"), value) for own, value in zip(loop.data.carried, continuing(loop), strict=True)
        ]
        self.line(" ".join(f"{self.type(own)} {name} = {self.like(value, own)};" for own, name, value in pairs))
        self.line(" ".join(f"{self.name(own)} = {name};" for own, name, _ in pairs))

    def emit_neighbour(self, op: Op) -> None:
        self.declare_results(op)
        more, index, is_mine = map(self.name, op.results)
        self.line(f"{more} = {self.names[op]}.next({index}, {is_mine});")

    def emit_index(self, op: Op) -> None:
        (index, size), (site, wraps) = map(self.name, op.args), op.data
        self.define(op, index)
        if site:
            outside = f"KG_RARELY(kg::u{op.args[0].type}({index}) >= kg::uint32({size}))"
            wrapped = f"{self.name(op)} = kg::from_end({index}, {size}, {site}, {literal(wraps, BOOL)})"
            self.line(f"if ({outside} && ({wrapped}) < 0) return false;")
        elif wraps:
            self.line(f"if (KG_RARELY({self.name(op)} < 0)) {self.name(op)} += {size};")

    def emit_check(self, op: Op) -> None:
        self.line(f"if (KG_RARELY(!{self.name(op.args[0])})) return kg::fail({op.data.site}, 0, 0);")

    def stride(self, array: int, axis: int) -> str:
        """In numbers."""
        parameter = self.kernel.parameters[array]
        return str(parameter.count) if axis == parameter.rank - 1 else f"s{array}_{axis}"

    def pointer(self, op: Op, skipped: Iterable[Op] = ()) -> str:
        """To the element's first number. Of the `skipped` indices, only the constant terms count."""
        terms = [f"p{op.data.array}"]
        for axis, index in enumerate(self.kernel.indices(op)):
            base, offset = ir.split_constant(index)
            start = "kg::int64(0)" if index in skipped else f"kg::int64({self.name(base)})"
            terms.append(f"({start} + {offset}) * {self.stride(op.data.array, axis)}".replace(" + 0)", ")"))
        return f"({' + '.join(terms)})"

    def emit_load(self, op: Op) -> None:
        self.line(f"auto {(pointer := self.fresh('at'))} = {self.pointer(op)};")
        for k, result in enumerate(op.results):
            self.define(result, f"{pointer}[{k}]")

    def emit_store(self, op: Op) -> None:
        self.line(f"auto {(pointer := self.fresh('at'))} = {self.pointer(op)};")
        parameter = self.kernel.parameters[array := op.data.array]
        if parameter.is_reduction and not self.is_cuda:
            self.line(f"slots.rows{array}.add({self.name(op.args[0])});")
        for k, value in zip(op.data.components, self.kernel.values(op), strict=True):
            if parameter.is_logged:
                self.line(f"kg::update<kg::{operation(op)}>(slots.log{array}, {pointer} + {k}, {self.name(value)});")
            elif self.is_cuda and op.data.operation:
                self.line(f"wp::atomic_{op.data.operation}({pointer} + {k}, {self.name(value)});")
            elif not op.data.operation:
                self.line(f"{pointer}[{k}] = {self.name(value)};")
            else:
                self.line(f"kg::{operation(op)}::apply({pointer}[{k}], {self.name(value)});")

    emit_update = emit_store

    def emit_exchange(self, op: Op) -> None:
        self.define(op, f"wp::atomic_exch({self.pointer(op)} + {op.data.components[0]}, {self.name(op.args[-1])})")

    def emit_reduce(self, op: Op) -> None:
        for k, value in enumerate(op.args):
            self.line(f"slots.s{op.data.number}[{k}].add(column, {self.name(value)});")

    def emit_total(self, op: Op) -> None:
        for k, result in enumerate(op.results):
            self.define(result, f"slots.s{op.data.number}[{k}].total()")

    def emit_tape(self, op: Op) -> None:
        self.line(f"{self.type(op)} {self.name(op)}[{op.data}];")

    def emit_push(self, op: Op) -> None:
        tape, position, value = op.args
        self.line(f"{self.name(tape)}[{self.name(position)}] = {self.like(value, tape)};")

    def emit_recall(self, op: Op) -> None:
        self.define(op, "{}[{}]".format(*map(self.name, op.args)))

    def emit_record(self, op: Op) -> None:
        self.define(op, "log.put({}, {})".format(*map(self.name, op.args)))

    def emit_replay(self, op: Op) -> None:
        self.define(op, f"log.get<{self.type(op)}>({self.name(op.args[0])})")

    def emit_noise(self, op: Op) -> None:
        self.declare_results(op)
        operands = [*map(self.name, op.results), *self.noise_operands(op)]
        self.line("kg::{}<{}>({});".format(*op.data, ", ".join(operands)))

    def noise_operands(self, op: Op) -> list[str]:
        return [self.like(arg, op) for arg in op.args]

    def emit_call(self, op: Op) -> None:
        self.declare_results(op)
        self.line(self.call(op, [*map(self.name, op.args)], [*map(self.name, op.results)]))

    def call(self, op: Op, operands: list[str], results: list[str]) -> str:
        arrays = [f"kg::at(A.a{k}, p{k})" for k in dict.fromkeys(op.data.arrays)]
        return f"{self.functions.name(op)}({', '.join([*operands, *arrays, *results])});"


def operation(op: Op) -> str:
    return str(op.data.operation or "set").capitalize()


def is_short(region: Op) -> bool:
    """Whether it is only a little arithmetic, which does no harm in lanes that are masked off."""
    ops = list(ir.walk(region.body))
    return (
        sum(PRIMITIVES[op.kind].cost if op.kind in PRIMITIVES else 99 * (op.kind != "when") for op in ops)
        < _SHORTEST_BRANCH
    )


def _must_precede_exit(op: Op, loop: Op, needed: set[Op]) -> bool:
    is_idle = op.kind in PRIMITIVES or (op.kind == "when" and op.args[0] is loop.data.again)
    return not is_idle or any(value in needed for inner in ir.walk([op]) for value in (inner, *inner.results))


def _declared_early(kernel: Kernel) -> defaultdict[Op, list[Op]]:
    """The values that are used outside their regions, by the innermost region that holds every use."""
    homes: dict[Op, Op] = {}
    for op in kernel.ops():
        at_end = [*continuing(op), *leaving(op), op.data.again] if op.kind == "loop" else []
        indices = kernel.indices(op) if isinstance(op.data, ir.Access) else ()
        bases = [ir.split_constant(index)[0] for index in indices]  # from which its pointer is written
        for region, used in ((op.parent, (*op.args, *bases)), (op, at_end)):
            for value in (value for value in used if value.parent is not region):
                home = homes.get(value, value.parent)
                while not region.is_in(home):
                    home = home.parent
                homes[value] = home
    early = defaultdict[Op, list[Op]](list)
    for value, home in homes.items():
        early[home] += [value] * (home is not value.parent)
    return early
