"""Reverse-mode differentiation. A backward thread works out its forward values again, and then goes through the ops
in reverse.

A loop that only adds to its values is run forwards once more, with each iteration's adjoint after it. Any other loop
keeps what its last iterations began with on a tape, and is run again from its start to reach earlier ones.
"""

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from kernelgraph.compiler.kernel import ir
from kernelgraph.compiler.kernel.analysis.activity import active_values, is_sum
from kernelgraph.compiler.kernel.analysis.loops import steps
from kernelgraph.compiler.kernel.builder import Builder
from kernelgraph.compiler.kernel.ir import (
    BOOL,
    DOUBLE,
    FLOATS,
    INT,
    NUMBERS,
    Access,
    Kernel,
    Op,
    Parameter,
    apply,
    cast,
    constant,
    select,
)
from kernelgraph.compiler.kernel.primitives import PRIMITIVES, Only
from kernelgraph.compiler.kernel.rewriting import Rewriter, simplify

_TAPE_WORDS = 1024  # for each loop of each thread
_OBJECT_WORDS = 32  # what a query counts as


@dataclass(frozen=True)
class Request:
    """All are by the forward kernel's parameters, and give positions among `parameters`, which begin with those."""

    parameters: Sequence[Parameter]
    gradients: Mapping[int, int]  # That of an output is left as the gradient of what it started as.
    finals: Mapping[int, int]  # the outputs of atomic minima and maxima, as the forward pass left them
    meshes: Collection[int]  # whose own arrays have gradients
    stored_once: Collection[int]  # the outputs whose gradients need not be cleared where they are stored to
    launch_sized: Collection[int]  # the arrays that have the launch's shape
    is_reversed: bool  # the threads go from the last to the first


def differentiate(forward: Kernel, request: Request) -> Kernel:
    return simplify(_Reverse(forward, request).run())


def _refusal(op: Op, reason: str) -> ir.UnsupportedError:
    return ir.UnsupportedError(reason, op.line, is_sentence=True)


class _Reverse(Rewriter):
    def __init__(self, forward: Kernel, request: Request) -> None:
        super().__init__(forward, Builder(request.parameters, forward.rank))
        self.request, self.gradients = request, request.gradients
        self.active = active_values(forward, {*request.gradients, *request.meshes})
        self.read_back = {op.args[1].args[0].data.array for op in forward.ops("record")}
        self.is_repeat = False  # the forward code has run once, so its writes have been made and its reads logged
        self.counts: dict[Op, Op] = {}  # of each loop's iterations
        self.terms = defaultdict[Op, list[Only]](list)  # of each forward value's adjoint, so far
        self.recalled: set[Op] = set()  # the ops whose results come from a tape

    def finish(self) -> Iterable[Op]:
        self.is_repeat = True
        self.sweep(self.old.root.body)
        return ()

    # The forward values

    def visit_tid(self, op: Op) -> Op:
        index = self.builder.source("tid", INT, op.data)
        return self.builder.source("dim", INT, op.data) - 1 - index if self.request.is_reversed else index

    def visit_size(self, op: Op) -> Op:
        array, axis = op.data
        if array in self.request.launch_sized:
            return self.builder.source("dim", INT, axis)
        return self.builder.source("size", INT, (self.gradients.get(array, array), axis))

    def visit_store(self, op: Op) -> None:
        if op.data.array in self.read_back and not self.is_repeat:
            self.copy(op)

    visit_update = visit_store

    def visit_record(self, op: Op) -> Op | None:
        return self.builder.add("replay", op.type, [self[op.args[0]]]) if self.is_repeat else self.copy(op)

    def visit_call(self, op: Op) -> None:
        if written := [k for k in op.data.arrays if k in self.read_back]:
            raise _refusal(
                op, f"{self.old.parameters[written[0]].name} is read back, and is also handed to {op.data.name}"
            )
        call, types = op.data._replace(has_effects=False, adjoint=None), [result.type for result in op.results]
        self.values.update(
            zip(op.results, self.builder.add("call", "", self.new(op.args), call, types).results, strict=True)
        )

    def visit_neighbour(self, op: Op) -> None:
        if op not in self.recalled:
            self.copy(op)

    def visit_loop(self, op: Op) -> None:
        self.counts[op], *results = self.repeat(op, [], lambda *_: (constant(True, BOOL), []))
        self.values.update(zip(op.results, results, strict=True))

    def repeat(
        self, loop: Op, firsts: Sequence[Op], after: Callable[[Op, list[Op]], tuple[Op, Sequence[Op]]]
    ) -> list[Op]:
        """A copy of a loop that also counts its iterations, and carries more values.

        `after` ends each iteration. It takes its number and those values, and gives whether to go on and the next ones.
        The results are the count, the loop's own, and those values.
        """
        count = len(loop.args)

        def body(carried: list[Op]) -> tuple[Op, list[Op]]:
            self.values.update(zip(loop.data.carried, carried[1:], strict=False))
            self.block(loop.body)
            again, nexts = self[loop.data.again], self.new(loop.data.nexts)
            goes_on, more = after(carried[0], carried[1 + count :])
            return again & goes_on, [carried[0] + 1, *nexts, *more]

        return self.builder.loop([constant(0, INT), *self.new(loop.args), *firsts], body)

    # The adjoints

    def give(self, value: Op, term: Op | Only | None, condition: Op | None = None) -> None:
        if term and value in self.active and value.type in FLOATS:
            own, term = term if isinstance(term, Only) else (constant(True, BOOL), term)
            self.terms[value].append(Only(condition & own if condition else own, term))

    def take(self, value: Op) -> Only | None:
        """The sum of an adjoint's terms."""
        groups: dict[Op, Op] = {}
        for condition, term in self.terms.pop(value, ()):
            if (condition := self.builder.resolve(condition)).data is not False:
                groups[condition] = groups[condition] + term if condition in groups else term
        if len(groups) < 2:
            return next((Only(*group) for group in groups.items()), None)
        terms = [select(condition, term, 0) for condition, term in groups.items()]
        return Only(functools.reduce(operator.or_, groups), functools.reduce(operator.add, terms))

    def adjoint(self, value: Op) -> Op:
        return select(*found, 0) if (found := self.take(value)) else constant(0, value.type)

    def sweep(self, ops: Sequence[Op]) -> None:
        for op in reversed(ops):
            self.builder.line = op.line
            if reverse := getattr(self, f"reverse_{op.kind}", None):
                reverse(op)
            elif op.kind in PRIMITIVES and (found := self.take(op)):
                derivative = PRIMITIVES[op.kind].derivative
                assert derivative
                for arg, term in zip(op.args, derivative(found.term, self[op], *self.new(op.args)), strict=True):
                    self.give(arg, term, found.condition)

    def reverse_bits(self, op: Op) -> None:
        if op in self.active:
            raise _refusal(op, "Warp has no reliable derivative of wp.cast; wrap it, and give that a @wp.func_grad")

    def reverse_cast(self, op: Op) -> None:
        if found := self.take(op):
            self.give(op.args[-1], cast(found.term, op.args[-1].type), found.condition)

    reverse_record = reverse_cast

    def reverse_argument(self, op: Op) -> None:
        if found := self.take(op):
            position, component = op.data
            term = cast(select(*found, 0), DOUBLE)
            self.builder.add(
                "update", "", [constant(component, INT), term], Access(self.gradients[position], (0,), "add")
            )

    def reverse_when(self, op: Op) -> None:
        outer, self.terms = self.terms, defaultdict(list)
        for value in (value for inner in ir.walk(op.body) for value in (inner, *inner.results) if value in outer):
            self.terms[value] = outer.pop(value)
        with self.builder.when(condition := self[op.args[0]]):
            self.sweep(op.body)
            left = {value: self.take(value) for value in list(self.terms)}
        self.terms = outer
        for value, term in left.items():
            self.give(value, term, condition)

    def reverse_load(self, op: Op) -> None:
        if found := {k: term for k, result in enumerate(op.results) if (term := self.take(result))}:
            with self.builder.when(functools.reduce(operator.or_, (term.condition for term in found.values()))):
                terms = [select(*term, 0) for term in found.values()]
                access = Access(self.gradients[op.data.array], tuple(found), "add")
                self.builder.add("update", "", [*self.new(op.args), *terms], access)

    def reverse_store(self, op: Op) -> None:
        if (gradient := self.gradients.get(array := op.data.array)) is None:
            return
        indices, components = self.new(self.old.indices(op)), op.data.components
        if op.data.operation in ("min", "max"):  # the first thread to find that it gave the result takes the gradient
            final = self.builder.load(self.request.finals[array], indices)
            for k, value in zip(components, self.old.values(op), strict=True):
                with self.builder.when(has_won := apply("eq", self[value], final[k])):
                    term = self.builder.add(
                        "exchange", value.type, [*indices, constant(0, value.type)], Access(gradient, (k,))
                    )
                self.give(value, term, has_won)
            return
        adjoints = self.builder.load(gradient, indices)
        for k, value in zip(components, self.old.values(op), strict=True):
            self.give(value, adjoints[k])
        if op.kind == "store" and array not in self.request.stored_once:
            zeros = [constant(0, adjoints[0].type)] * len(components)
            self.builder.add("store", "", [*indices, *zeros], Access(gradient, components))

    reverse_update = reverse_store

    def reverse_call(self, op: Op) -> None:
        seeds = {result: self.take(result) for result in op.results if result.type in FLOATS}
        is_writer = any(self.old.parameters[k].is_written and k in self.gradients for k in op.data.arrays)
        if not (op in self.active and (is_writer or any(seeds.values()))):
            return
        if isinstance(adjoint := op.data.adjoint, str):
            raise _refusal(op, adjoint)
        for array in (array for array in dict.fromkeys(adjoint.arrays) if array in self.gradients):
            code = adjoint.code.replace(f"(@{array})", f"(kg::with_gradient(@{array}, @{self.gradients[array]}))")
            adjoint = adjoint._replace(code=code, arrays=(*adjoint.arrays, self.gradients[array]), has_effects=True)
        has_effects = adjoint.has_effects or any(arg in self.active and arg.type not in FLOATS for arg in op.args)
        conditions = [seed.condition for seed in seeds.values() if seed] + [constant(is_writer, BOOL)]
        given = [select(*seed, 0) if seed else constant(0, result.type) for result, seed in seeds.items()]
        floats = [arg for arg in op.args if arg.type in FLOATS]
        with self.builder.when(condition := functools.reduce(operator.or_, conditions)):
            call = adjoint._replace(has_effects=has_effects)
            terms = self.builder.add(
                "call", "", [*self.new(op.args), *given], call, [arg.type for arg in floats]
            ).results
        for arg, term in zip(floats, terms, strict=True):
            self.give(arg, term, condition)

    def reverse_loop(self, loop: Op) -> None:
        inner = list(ir.walk(loop.body))
        writes = [op for op in inner if op.kind in ir.EFFECTS and op.data.array in self.gradients]
        if not (
            writes
            or any(result in self.terms for result in loop.results)
            or any(op.kind == "call" and op.data.arrays for op in inner)
        ):
            return
        used = dict.fromkeys(
            value for op in (*inner, loop) for value in (ir.uses(op) if op is not loop else loop.data.nexts)
        )
        outer = [value for value in used if value in self.active and value.type in FLOATS and not value.is_in(loop)]
        own = [k for k, value in enumerate(loop.data.carried) if value in self.active and value.type in FLOATS]
        adjoints, zeros = [self.adjoint(loop.results[k]) for k in own], [constant(0, value.type) for value in outer]

        def iteration(following: Sequence[Op], sums: Sequence[Op]) -> list[Op]:
            """From the adjoints of the next values to those of the carried ones, and the outer values' sums."""
            terms, self.terms = self.terms, defaultdict(list)
            for k, adjoint in zip(own, following, strict=True):
                self.give(loop.data.nexts[k], adjoint)
            self.sweep(loop.body)
            earlier = [self.adjoint(loop.data.carried[k]) for k in own]
            sums = [
                select(t.condition, s + t.term, s) if (t := self.take(v)) else s
                for v, s in zip(outer, sums, strict=True)
            ]
            self.terms = terms
            return earlier + sums

        is_ordered = any(
            op.kind in ("store", "record") or (op in writes and op.data.operation != "add") for op in inner
        )
        if not is_ordered and all(is_sum(loop, k) for k in own):
            results = self.repeat(
                loop, zeros, lambda _, sums: (constant(True, BOOL), iteration(adjoints, sums)[len(own) :])
            )
            totals = adjoints + results[1 + len(loop.args) :]
        else:
            totals = self.backwards(
                loop, adjoints + zeros, lambda given: iteration(given[: len(own)], given[len(own) :])
            )
        for value, total in zip([*(loop.args[k] for k in own), *outer], totals, strict=True):
            self.give(value, total)

    def backwards(self, loop: Op, firsts: list[Op], iteration: Callable[[list[Op]], list[Op]]) -> list[Op]:
        """Goes through a loop's iterations from the last. All lanes are at the same one, if they have that many."""
        builder, count, counters = self.builder, self.counts[loop], steps(loop)
        queries = [op for op in loop.body if op.kind == "neighbour"]
        kept = [value for k, value in enumerate(loop.data.carried) if k not in counters]
        kept += [result for op in queries for result in op.results]
        words = sum(1 if value.type in NUMBERS else _OBJECT_WORDS for value in kept)
        capacity = 1 << max(_TAPE_WORDS // max(words, 1), 2).bit_length() - 1
        tapes = [builder.add("tape", value.type, data=capacity) for value in kept]
        last = builder.add("highest", INT, [count]) - 1

        def body(carried: list[Op]) -> tuple[Op, list[Op]]:
            number, *given = carried
            position = number & capacity - 1

            def record(at: Op, _: list[Op]) -> tuple[Op, list[Op]]:
                for tape, value in zip(tapes, kept, strict=True):
                    builder.add("push", "", [tape, at & capacity - 1, self[value]])
                return at < number, []

            with builder.when(apply("eq", number, last) | apply("eq", position, capacity - 1)):
                self.repeat(loop, [], record)
            with builder.when(is_mine := number < count):
                for k, step in counters.items():
                    self.values[loop.data.carried[k]] = self[loop.args[k]] + number * step
                for tape, value in zip(tapes, kept, strict=True):
                    self.values[value] = builder.add("recall", value.type, [tape, position])
                self.recalled.update(queries)
                self.block(loop.body)
                self.recalled.difference_update(queries)
                earlier = iteration(given)
            return number > 0, [number - 1, *(select(is_mine, a, b) for a, b in zip(earlier, given, strict=True))]

        return builder.loop([last, *firsts], body)[1:]
