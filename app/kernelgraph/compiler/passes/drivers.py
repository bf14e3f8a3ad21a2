"""The kernel that Warp launches in place of the user's: it calls one or more stages for each thread index.

On the CPU, each core launches it once. It takes chunks of the first axis until none is left, and loops over their
rows, as LLVM needs for vectors. On CUDA it is an ordinary kernel, in whole blocks if those combine their updates.
"""

import itertools
import textwrap

from kernelgraph.compiler.kernel_keys import Fusion, Place
from kernelgraph.compiler.passes.block_reductions import Update
from kernelgraph.compiler.passes.checks import CHECKS
from kernelgraph.compiler.passes.components import WORDS
from kernelgraph.compiler.passes.interior.expressions import PAIRED
from kernelgraph.compiler.passes.lanes import LANES, MOST_WORDS
from kernelgraph.compiler.passes.lowering import Attribute
from kernelgraph.compiler.passes.stages import ANYWHERE, INSIDE, SPAN, thread_indices
from kernelgraph.compiler.passes.vectors import Outcome
from kernelgraph.compiler.reading.calls import ROWS
from kernelgraph.compiler.reading.facts import Facts
from kernelgraph.compiler.reading.sources import NODE_MODULE
from kernelgraph.compiler.reading.syntax import PREFIX

_WP = f"{PREFIX}wp"
_LINE = 16  # floats in a cache line


def module_prefix(stage: int, fusion: Fusion) -> str:
    """Each stage has its own modules, so that two may have helpers of one name. The driver is in the last one's."""
    return "" if stage == len(fusion.stages) - 1 else f"{PREFIX}{stage}_"


class Driver:
    """Its last arguments are the launch shape and, on the CPU, those of `runtime.launching.launches`."""

    def __init__(
        self,
        fusion: Fusion,
        facts: list[Facts],
        decorator: str,
        has_sites: bool,
        outcomes: list[Outcome],
        updates: list[list[Update]],
    ) -> None:
        """Each stage has its facts, the outcome of its passes, and the updates that it holds back."""
        self.slots, self.updates = outcomes[-1].slots, updates
        self.is_cut = [outcome.is_cut for outcome in outcomes]
        self.fusion, self.facts, self.decorator, self.has_sites = fusion, facts, decorator, has_sites
        self.attributes, self.indices = fusion.attributes, thread_indices(fusion.stages[0].rank)
        self.is_checked, self.is_draft = fusion.stages[0].checked, fusion.stages[0].draft
        self.natives: dict[str, str] = {}

    def source(self) -> str:
        fusion = self.fusion
        types = {place: a.dtype if place in fusion.cells else a.annotation for place, a in self.attributes.items()}
        parameters = [f"{self.given(place)}: {types[place]}" for place in fusion.parameters]
        parameters.append(f"dim: {_WP}.vec4i")
        if fusion.stages[0].threaded:
            parameters += [
                "chunks: int",
                "rows: int",
                "has_interior: bool",
                f"counter: {_WP}.uint64",
                f"stride: {_WP}.int64",
            ]
            body = self.chunks()
        elif any(self.updates):
            body = self.whole_blocks()
        else:
            body = [f"{', '.join(self.indices)} = {_WP}.tid()", *self.thread(ANYWHERE)]
        imports = [f"import {module_prefix(k, fusion)}{NODE_MODULE}" for k in range(len(fusion.stages) - 1)]
        kernel = [f"@{self.decorator}", *_nested(f"def compute({', '.join(parameters)}):", body)]
        return "\n".join([*imports, *self.natives.values(), *kernel])

    def whole_blocks(self) -> list[str]:
        """Threads beyond the launch shape do nothing, but they reach the barriers."""
        before, after = [f"block, lane = {_WP}.tid()"], []
        for stage, updates in enumerate(self.updates):
            for k, update in enumerate(updates):
                before += [f"address{stage}_{k} = {_WP}.uint64(0)", f"held{stage}_{k} = {update.zero}"]
                after.append(f"{self.native(*update.combine)}(address{stage}_{k}, held{stage}_{k})")
        before.append(f"rest = {_WP}.int64(block) * {_WP}.int64({self.fusion.stages[0].block_dim}) + {_WP}.int64(lane)")
        for axis in reversed(range(1, len(self.indices))):
            size = f"{_WP}.int64(dim[{axis}])"
            before += [f"{self.indices[axis]} = {_WP}.int32(rest % {size})", f"rest = rest // {size}"]
        thread = [f"{self.indices[0]} = {_WP}.int32(rest)", *self.thread(ANYWHERE)]
        return [*before, *_nested(f"if rest < {_WP}.int64(dim[0]):", thread), *after]

    def chunks(self) -> list[str]:
        *outer, column = self.indices
        first, last = ("0", f"dim[{len(outer)}]") if outer else ("begin", "end")
        first, last = ("start", "finish") if any(self.is_cut) else (first, last)
        row, step = ([], []) if self.is_draft else (self.span(first, last), self.interior(column, last))
        # One loop serves both borders, so that the kernel as written is compiled only once.
        step += [*self.thread(ANYWHERE), f"{column} += 1"]
        row += [f"{column} = {_WP}.int32({first})", *_nested(f"while {column} < {last}:", step)]
        if any(self.is_cut):
            row = ["finish = int(end)", *row, "start = int(finish)"]
            row = ["start = int(begin)", *_nested("while start < end:", row)]
        for axis, index in reversed(list(enumerate(outer))):
            row = _nested(f"for {index} in range({f'dim[{axis}]' if axis else 'begin, end'}):", row)
        take = f"chunk = {ROWS}.take(counter)"
        chunk = ["begin = chunk * rows", f"end = begin + {_WP}.min(rows, dim[0] - begin)", *self.arrays(), *row, take]
        report = _nested("if flag != 0:", [f"{CHECKS}.fail(-1)"]) if self.has_sites and not self.is_draft else []
        return [f"flag = {_WP}.int32(0)", *self.room(), take, *_nested("while chunk < chunks:", chunk), *report]

    def span(self, first: str, last: str) -> list[str]:
        """Finds the interior of a row, from `low` up to `high`."""
        cells = [line for place in self.fusion.cells for line in self.cell(place)]  # for their shapes
        row = [f"left = {_WP}.int64({first})", f"right = {_WP}.int64({last})", *cells]
        for stage, is_cut in enumerate(self.is_cut):
            row.append(self.call(stage, SPAN, ["left", "right"], [first, last] if is_cut else self.indices[:-1]))
        row += [f"right = {_WP}.min(right, {_WP}.int64({last}))"] * any(self.is_cut)
        row += [
            f"low = {_WP}.int32({_WP}.min(left, right))",
            f"high = {_WP}.where(has_interior, {_WP}.int32(right), low)",
        ]
        return row

    def interior(self, column: str, last: str) -> list[str]:
        stop = f"stop = {_WP}.where({column} == low, high, {column})"
        if self.slots is None:
            # A vector that straddles two cache lines costs double, so a long row is resumed where one begins.
            is_askew = f"({column} & {_LINE - 1}) != 0 and high - {column} > {16 * _LINE}"
            end = f"{_WP}.where({is_askew}, {column} | {_LINE - 1}, high)"
            stop = f"stop = {_WP}.where({column} >= low and {column} < high, {end}, {column})"
        return [stop, *self.blocks(column), *_nested(f"if {column} >= {last}:", ["break"])]

    def blocks(self, column: str) -> list[str]:
        if self.slots is None:
            return _nested(f"while {column} < stop:", [*self.thread(INSIDE), f"{column} += 1"])
        block = [*self.thread(INSIDE), f"{column} += {LANES}"]
        if not self.facts[0].written <= self.facts[0].overwritten:
            return _nested(f"while stop - {column} >= {LANES}:", block)
        # It does no harm to run a thread twice, so the last block overlaps the one before it.
        back = f"{column} = {_WP}.min({column}, stop - {LANES})"
        return _nested(f"while {column} < stop and stop - low >= {LANES}:", [back, *block])

    def room(self) -> list[str]:
        if self.slots is None:
            return []
        return [
            f"memory = {_WP}.vector(length={(self.slots * MOST_WORDS + 1) * LANES}, dtype=float)",
            f"room = {WORDS}.aligned({_WP}.address_of(memory))",
        ]

    def arrays(self) -> list[str]:
        """Tells LLVM that each array is contiguous and apart from the rest, and finds a chunk's accumulators."""
        lines, used = [], []
        for place in filter(self.is_dense, self.fusion.parameters):
            attribute, (stage, port) = self.attributes[place], place
            dense = self.native(
                f"a.data = (decltype(a.data))((char*)a.data + offset); "
                f"a.strides[{attribute.rank - 1}] = sizeof(*a.data); return a;",
                f"(a: {attribute.annotation}, offset: {_WP}.int64) -> {attribute.annotation}",
            )
            offset = f"{_WP}.int64(chunk) * stride" if port in self.facts[stage].reductions else f"{_WP}.int64(0)"
            lines.append(f"{self.name(place)} = {dense}({self.given(place)}, {offset})")
            used += [place] if port in self.facts[stage].touched or place in dict(self.fusion.copies) else []
        pairs = [
            f"__builtin_assume_separate_storage({self.name(a)}.data, {self.name(b)}.data);"
            for a, b in itertools.combinations(used, 2)
            if any(port in self.facts[k].written for k, port in (a, b))
            and not all(port in self.facts[k].reductions for k, port in (a, b))  # those share a block
        ]
        types = {self.name(place): self.attributes[place].annotation for place in used}
        if self.slots is not None:
            pairs += [f"__builtin_assume_separate_storage({name}.data, (void*)room);" for name in types]
            types["room"] = f"{_WP}.uint64"
        if pairs and not self.is_draft:
            signature = ", ".join(f"{name}: {annotation}" for name, annotation in types.items())
            lines.append(f"{self.native(' '.join(pairs), f'({signature})')}({', '.join(types)})")
        return lines

    def thread(self, function: str) -> list[str]:
        lines, index = (
            [],
            ", ".join(f"{ROWS}.natural({i})" if self.fusion.stages[0].threaded else i for i in self.indices),
        )
        for stage in range(len(self.facts)):
            lines += [line for place in self.fusion.cells if place[0] == stage for line in self.cell(place)]
            for pair in (pair for pair in self.fusion.copies if pair[0][0] == stage):
                target, source = (f"{self.name(place)}[{index}]" for place in pair)
                kind = function == INSIDE and (element := self.attributes[pair[0]].element) in PAIRED and element
                lines.append(
                    f"{ROWS}.put_{kind}({target}, {ROWS}.get_{kind}({source}))" if kind else f"{target} = {source}"
                )
            extras = self.is_checked, self.is_cut[stage], self.slots is not None
            flag, start, room = (function == INSIDE and has for has in extras)
            held = [f"{name}{stage}_{k}" for k in range(len(self.updates[stage])) for name in ("address", "held")]
            lines.append(
                self.call(stage, function, ["flag"] * flag, self.indices + ["start"] * start + ["room"] * room + held)
            )
        return lines

    def cell(self, place: Place) -> list[str]:
        """An array of the launch's shape whose every element is one variable, which LLVM keeps in a register."""
        attribute, axes = self.attributes[place], range(len(self.indices))
        around = self.native(
            f"wp::array_t a(&element, {', '.join(f'dim[{k}]' for k in axes)}); "
            f"{''.join(f'a.strides[{k}] = ' for k in axes)}0; return a;",
            f"(element: {_WP}.ref[{attribute.dtype}], dim: {_WP}.vec4i) -> {attribute.annotation}",
        )
        name = self.name(place)
        return [f"element_{name} = {self.given(place)}", f"{name} = {around}(element_{name}, dim)"]

    def call(self, stage: int, function: str, before: list[str], after: list[str]) -> str:
        module = module_prefix(stage, self.fusion)
        names = [self.name(place) for place in self.attributes if place[0] == stage]
        return f"{f'{module}{NODE_MODULE}.' if module else ''}{function}({', '.join([*before, *names, *after])})"

    def native(self, snippet: str, signature: str) -> str:
        name = f"{PREFIX}native_{[*self.natives, snippet + signature].index(snippet + signature)}"
        self.natives[snippet + signature] = f"@{_WP}.func_native({snippet!r})\ndef {name}{signature}: ..."
        return name

    def is_dense(self, place: Place) -> bool:
        return self.fusion.stages[0].threaded and self.attributes[place].rank > 0 and place not in self.fusion.cells

    def given(self, place: Place) -> str:
        is_replaced = self.is_dense(place) or place in self.fusion.cells
        return "given_" * is_replaced + self.name(place)

    def name(self, place: Place) -> str:
        place = dict(self.fusion.links).get(place, place)
        attribute: Attribute = self.attributes[place]
        return f"{attribute.side}{place[0]}_{list(self.attributes).index(place)}"


def _nested(header: str, body: list[str]) -> list[str]:
    return [header, *(textwrap.indent(line, "    ") for line in body)]
