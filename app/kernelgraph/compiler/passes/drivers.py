"""The kernel that CUDA launches in place of the user's: it calls one or more stages for each thread index.

It is launched in whole blocks if those combine their updates.
"""

import textwrap

from kernelgraph.compiler.kernel_keys import Fusion, Place
from kernelgraph.compiler.passes.block_reductions import Update
from kernelgraph.compiler.passes.lowering import Attribute
from kernelgraph.compiler.passes.stages import STAGE, thread_indices
from kernelgraph.compiler.reading.sources import NODE_MODULE
from kernelgraph.compiler.reading.syntax import PREFIX

_WP = f"{PREFIX}wp"


def module_prefix(stage: int, fusion: Fusion) -> str:
    """Each stage has its own modules, so that two may have helpers of one name. The driver is in the last one's."""
    return "" if stage == len(fusion.stages) - 1 else f"{PREFIX}{stage}_"


class Driver:
    """Its last argument is the launch shape."""

    def __init__(self, fusion: Fusion, decorator: str, updates: list[list[Update]]) -> None:
        """`updates` are those that each stage holds back."""
        self.fusion, self.decorator, self.updates = fusion, decorator, updates
        self.attributes, self.indices = fusion.attributes, thread_indices(fusion.stages[0].rank)
        self.natives: dict[str, str] = {}

    def source(self) -> str:
        fusion = self.fusion
        types = {place: a.dtype if place in fusion.cells else a.annotation for place, a in self.attributes.items()}
        parameters = [f"{self.given(place)}: {types[place]}" for place in fusion.parameters]
        parameters.append(f"dim: {_WP}.vec4i")
        if any(self.updates):
            body = self.whole_blocks()
        else:
            body = [f"{', '.join(self.indices)} = {_WP}.tid()", *self.thread()]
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
        thread = [f"{self.indices[0]} = {_WP}.int32(rest)", *self.thread()]
        return [*before, *_nested(f"if rest < {_WP}.int64(dim[0]):", thread), *after]

    def thread(self) -> list[str]:
        lines, index = [], ", ".join(self.indices)
        for stage, updates in enumerate(self.updates):
            lines += [line for place in self.fusion.cells if place[0] == stage for line in self.cell(place)]
            for pair in (pair for pair in self.fusion.copies if pair[0][0] == stage):
                lines.append(" = ".join(f"{self.name(place)}[{index}]" for place in pair))
            names = [self.name(place) for place in self.attributes if place[0] == stage]
            held = [f"{name}{stage}_{k}" for k in range(len(updates)) for name in ("address", "held")]
            module = module_prefix(stage, self.fusion)
            lines.append(f"{f'{module}{NODE_MODULE}.' * bool(module)}{STAGE}({', '.join(names + self.indices + held)})")
        return lines

    def cell(self, place: Place) -> list[str]:
        """An array of the launch's shape whose every element is one variable, which can stay in a register."""
        attribute, axes = self.attributes[place], range(len(self.indices))
        around = self.native(
            f"wp::array_t a(&element, {', '.join(f'dim[{k}]' for k in axes)}); "
            f"{''.join(f'a.strides[{k}] = ' for k in axes)}0; return a;",
            f"(element: {_WP}.ref[{attribute.dtype}], dim: {_WP}.vec4i) -> {attribute.annotation}",
        )
        name = self.name(place)
        return [f"element_{name} = {self.given(place)}", f"{name} = {around}(element_{name}, dim)"]

    def native(self, snippet: str, signature: str) -> str:
        name = f"{PREFIX}native_{[*self.natives, snippet + signature].index(snippet + signature)}"
        self.natives[snippet + signature] = f"@{_WP}.func_native({snippet!r})\ndef {name}{signature}: ..."
        return name

    def given(self, place: Place) -> str:
        return "given_" * (place in self.fusion.cells) + self.name(place)

    def name(self, place: Place) -> str:
        place = dict(self.fusion.links).get(place, place)
        attribute: Attribute = self.attributes[place]
        return f"{attribute.side}{place[0]}_{list(self.attributes).index(place)}"


def _nested(header: str, body: list[str]) -> list[str]:
    return [header, *(textwrap.indent(line, "    ") for line in body)]
