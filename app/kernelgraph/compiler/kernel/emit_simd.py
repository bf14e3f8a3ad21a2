"""The ops of a vector of neighbouring threads as C++, with Clang's portable vector types.

A masked-off lane never faults and never changes memory. Code with an access runs only if some lane is live, and the
others then take that lane's address.
"""

import contextlib
from collections.abc import Iterator

from kernelgraph.compiler.kernel import ir
from kernelgraph.compiler.kernel.analysis.loops import leaving
from kernelgraph.compiler.kernel.emit_cpp import Emitter, Functions, is_short, operation, scalar
from kernelgraph.compiler.kernel.ir import BOOL, FLOAT, INT, Op
from kernelgraph.compiler.kernel.passes.vectorize import Vectors

_ALL = "kg::All()"  # the mask of every lane
_WORDS = (FLOAT, INT, "uint32", BOOL)  # whose vectors have the layout of a mask


class VectorEmitter(Emitter):
    """The code goes to `one_by_one` if a guard fails. Lanes below `first` repeat threads that have run."""

    def __init__(self, vectors: Vectors, functions: Functions) -> None:
        super().__init__(vectors.kernel, functions)
        self.vectors, self.strides, self.mask = vectors, vectors.strides, _ALL
        self.gathered: set[int] = set()  # the arrays that are reached by 32-bit offsets
        self._before: list[str] = []
        self._each_lane: list[str] = []  # the deferred writes
        self._logging: list[str] = []  # the same, for a launch with logs
        self._after: list[str] = []
        self._prefetched: set[tuple[int, tuple[Op, ...]]] = set()
        self._offsets: dict[tuple[str, str], str] = {}

    def thread(self) -> list[str]:
        body = super().thread()
        writes = _for_each_lane(self._each_lane)
        if self._logging != self._each_lane:
            writes = ["if (KG_RARELY(A.stride < 0))", *_for_each_lane(self._logging), "else", *writes]
        return [*self._before, *body, *writes, *self._after]

    def is_vector(self, op: Op) -> bool:
        return self.strides[op] is None

    def type(self, op: Op) -> str:
        return _vector(op.type) if self.is_vector(op) else scalar(op.type)

    def vector(self, op: Op) -> str:
        if self.is_vector(op):
            return self.name(op)
        name = self.name(op)
        spread = f"kg::Mask(-int({name}))" if op.type == BOOL else f"{_vector(op.type)}({name})"
        return f"({spread} + kg::LANES * {self.strides[op]})" if self.strides[op] else spread

    def like(self, value: Op, target: Op) -> str:
        return self.vector(value) if self.is_vector(target) else self.name(value)

    def primitive(self, op: Op) -> str:
        if not self.is_vector(op):
            return super().primitive(op)
        operands = [*map(self.vector, op.args)]
        if op.kind == "select" and not self.is_vector(op.args[0]):
            operands[0] = self.name(op.args[0])
        elif op.kind == "select" and op.type not in _WORDS:
            return f"kg::select({', '.join(operands)})"
        elif op.kind == "not":
            return f"~{operands[0]}"
        text = self.formula(op, operands)
        return f"kg::mask({text})" if op.type == BOOL and op.args[-1].type not in _WORDS else text

    @contextlib.contextmanager
    def masked(self, mask: str) -> Iterator[None]:
        outer, self.mask = self.mask, mask
        yield
        self.mask = outer

    def live(self, condition: str) -> str:
        return condition if self.mask == _ALL else f"({self.mask} & {condition})"

    def emit_when(self, op: Op) -> None:
        if not self.is_vector(op.args[0]):
            super().emit_when(op)
            return
        self.line(f"kg::Mask {(mask := self.fresh('mask'))} = {self.live(self.name(op.args[0]))};")
        with self.braces("" if is_short(op) else f"if (kg::any({mask}))"), self.masked(mask):
            self.declare(self.early[op])
            self.block(op.body)

    def emit_loop(self, op: Op) -> None:
        if not self.is_vector(op.data.again):
            super().emit_loop(op)
            return
        self.declare_results(op)
        with self.braces(""):
            self.begin_loop(op)
            self.line(f"kg::Mask {(mask := self.fresh('mask'))} = {self.live('kg::Mask(-1)')};")
            with self.braces("for (;;)"), self.masked(mask):
                self.iteration(op)
                for result, value in zip(op.results, leaving(op), strict=True):
                    self.line(f"{self.name(result)} = kg::select({mask}, {self.vector(value)}, {self.name(result)});")
                self.line(f"if (!kg::any({mask} &= {self.name(op.data.again)})) break;")
                self.advance(op)

    def query(self, op: Op) -> str:
        grid, *place = op.args
        name, given = self.names[op], [*map(self.vector, place), self.live("kg::Mask(-1)")]
        batch = f"kg::SharedQuery::Batch {name}_batch({self.name(grid)})"
        return f"{batch}; kg::SharedQuery {name}({name}_batch, {', '.join(given)})"

    def emit_sorted(self, op: Op) -> None:
        self.define(op, f"kg::sorted_lanes({self.name(op.args[0])}, column, A.dim[0])")

    def emit_highest(self, op: Op) -> None:
        self.define(op, f"__builtin_reduce_max({self.live(self.vector(op.args[0]))})")

    def emit_index(self, op: Op) -> None:
        if not self.is_vector(op):
            super().emit_index(op)
            return
        (index, size), (site, wraps) = map(self.vector, op.args), op.data
        self.line(f"auto {(wide := self.fresh('index'))} = {f'kg::wrap({index}, {size})' if wraps else index};")
        if site:  # the launch is run again, one thread at a time, to find the first fault
            self.line(
                f"if (KG_RARELY(kg::any({self.live(f'kg::outside({wide}, {size})')}))) return kg::fail({site}, 0, 0);"
            )
        self.define(op, f"kg::cast<kg::int32>({wide})")

    def emit_check(self, op: Op) -> None:
        if self.is_vector(op.args[0]):
            failing = self.live(f"~{self.name(op.args[0])}")
            self.line(f"if (KG_RARELY(kg::any({failing}))) return kg::fail({op.data.site}, 0, 0);")
        else:
            super().emit_check(op)

    def emit_guard(self, op: Op) -> None:
        index, size = op.args
        if self.is_vector(index):
            test = f"kg::any({self.live(f'kg::outside({self.name(index)}, {self.vector(size)})')})"
        else:  # its loads take every lane, live or not
            test = f"kg::leaves({self.name(index)}, {self.strides[index]}, {self.name(size)})"
        self.line(f"if (KG_RARELY({test})) goto one_by_one;")

    def lanes(self, op: Op) -> tuple[str, int | str]:
        """A pointer, and either the constant stride of the lanes' elements from it or the vector of their offsets."""
        array, indices = op.data.array, self.kernel.indices(op)
        strides = [self.strides[index] for index in indices]
        step = (strides[-1] or 0) * self.kernel.parameters[array].count
        if all(stride == 0 for stride in strides[:-1]) and strides[-1] is not None and 0 <= step <= ir.WIDEST_STRIDE:
            return self.pointer(op), step
        self.gathered.add(array)
        axes = [(axis, index) for axis, index in enumerate(indices) if self.strides[index] != 0]
        if None not in strides:
            step_terms = (f"{self.strides[index]} * int({self.stride(array, axis)})" for axis, index in axes)
            return self.pointer(op), f"kg::LANES * ({' + '.join(step_terms)})"
        terms = (f"{self.vector(ir.split_constant(i)[0])} * int({self.stride(array, axis)})" for axis, i in axes)
        return self.pointer(op, [index for _, index in axes]), f"kg::from_live({' + '.join(terms)}, {self.mask})"

    def prefetch(self, op: Op, pointer: str, lanes: int | str) -> None:
        """Once for each row that the vectors go along."""
        row = op.data.array, self.kernel.indices(op)[:-1]
        if isinstance(lanes, int) and lanes and not op.enclosing_loop() and row not in self._prefetched:
            self._prefetched.add(row)
            self.line(f"kg::prefetch<kg::W * {lanes} * sizeof *p{op.data.array}>({pointer});")

    def emit_load(self, op: Op) -> None:
        if not self.is_vector(op):
            super().emit_load(op)
            return
        (pointer, lanes), count = self.lanes(op), len(op.results)
        self.prefetch(op, pointer, lanes)
        read = (
            f"kg::load<{count}, {lanes}>({pointer})"
            if isinstance(lanes, int)
            else f"kg::gather<{count}>({pointer}, {lanes})"
        )
        self.line(f"auto {(element := self.fresh('element'))} = {read};")
        for k, result in enumerate(op.results):
            self.define(result, f"{element}.parts[{k}]")

    def emit_store(self, op: Op) -> None:
        vectors, array, components = self.vectors, op.data.array, op.data.components
        (pointer, lanes), values = self.lanes(op), [*map(self.vector, self.kernel.values(op))]
        type, how = scalar(self.kernel.parameters[array].type), f"kg::{operation(op)}"
        first = "first" if vectors.overlaps and array in vectors.updated else "0"
        if self.kernel.parameters[array].is_reduction:
            self.line(f"slots.row_lanes{array}.add({self.vector(op.args[0])}, {self.live('kg::Mask(-1)')});")
        self.prefetch(op, pointer, lanes)
        is_run = components == tuple(range(components[0], components[0] + len(components)))
        for start, run in [(components[0], values)] if is_run else zip(components, ([v] for v in values), strict=True):
            element, at = f"kg::Element<{type}, {len(run)}>{{{{{', '.join(run)}}}}}", f"{pointer} + {start}"
            offsets = f"kg::LANES * {lanes}" if isinstance(lanes, int) else lanes
            if array in vectors.deferred:
                self.defer(op, at, offsets, element, len(run))
            elif lanes == len(run):
                self.line(f"kg::store<{how}>({at}, {element}, {self.mask}, {first});")
            elif lanes == 0 and op.data.operation == "add":
                self.line(f"kg::add_across({at}, {element}, {self.mask}, {first});")
            else:
                self.line(f"kg::scatter<{how}>({at}, {offsets}, {element}, {self.mask}, {first});")

    emit_update = emit_store

    def defer(self, op: Op, pointer: str, offsets: str, element: str, count: int) -> None:
        type, name = scalar(self.kernel.parameters[op.data.array].type), self.fresh("write")
        self._before.append(f"kg::Deferred<{type}, {count}> {name};")
        if (key := (offsets, f"{id(op.parent)}")) not in self._offsets:
            self._offsets[key] = self.fresh("offsets")
            self._before.append(f"kg::Offsets {self._offsets[key]};")
            self.line(f"{self._offsets[key]}.set({offsets}, {self.mask});")
        lanes = self._offsets[key]
        self.line(f"{name}.set({pointer}, {element});")
        test = "" if op.parent is self.kernel.root else f"if ({lanes}.has(lane)) "
        self._each_lane.append(f"{test}{name}.apply<kg::{operation(op)}>({lanes}.values[lane], lane);")
        logging = f"{test}{name}.log(slots.log{op.data.array}, {lanes}.values[lane], lane);"
        self._logging.append(logging if self.kernel.parameters[op.data.array].is_logged else self._each_lane[-1])

    def emit_reduce(self, op: Op) -> None:
        identity = f"{_vector(op.data.type)}(kg::{operation(op)}::identity<{scalar(op.data.type)}>())"
        for k, value in enumerate(op.args):
            term = (
                self.vector(value)
                if self.mask == _ALL
                else f"kg::select({self.mask}, {self.vector(value)}, {identity})"
            )
            slot = f"slots.s{op.data.number}[{k}]"
            if op.enclosing_loop():
                self.line(f"{slot}.add_lanes(column, {term}, first);")
            else:  # until the end, the threads can still start again
                self._before.append(f"auto {(name := self.fresh('term'))} = {identity};")
                self.line(f"{name} = {term};")
                self._after.append(f"{slot}.add_lanes(column, {name}, first);")

    def noise_operands(self, op: Op) -> list[str]:
        """A dead lane may ask for any number of octaves."""
        operands = super().noise_operands(op)
        if op.data[0] == "curlnoise" and self.is_vector(op) and self.mask != _ALL:
            operands[-3] = f"kg::select({self.mask}, {operands[-3]}, {_vector(op.args[-3].type)}(0))"
        return operands

    def emit_call(self, op: Op) -> None:
        if not self.is_vector(op):
            super().emit_call(op)
            return
        self.declare_results(op)
        with self.braces(""):
            operands, results = [], [self.fresh("out") for _ in op.results]
            for arg in op.args:
                operands.append(self.name(arg) if self.strides[arg] == 0 else f"{(name := self.fresh('in'))}[lane]")
                if self.strides[arg] != 0:
                    self.line(f"kg::Spill<{scalar(arg.type)}> {name}({self.vector(arg)});")
            for name, result in zip(results, op.results, strict=True):
                self.line(f"kg::Spill<{scalar(result.type)}> {name};")
            self.line(f"KG_EACH_LANE({self.mask}) {self.call(op, operands, [f'{name}[lane]' for name in results])}")
            for name, result in zip(results, op.results, strict=True):
                self.line(f"{self.name(result)} = {name}.vector();")


def _for_each_lane(lines: list[str]) -> list[str]:
    header = '_Pragma("nounroll") for (int lane = first; lane < kg::W; ++lane) {'
    return [header, *(f"    {line}" for line in lines), "}"] * bool(lines)


def _vector(type: str) -> str:
    return "kg::Mask" if type == BOOL else f"kg::V<{scalar(type)}>"
