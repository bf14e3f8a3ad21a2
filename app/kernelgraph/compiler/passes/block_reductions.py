"""The pass that combines a CUDA block's updates of one element, so that the block needs only one atomic operation.

A thread holds its update back, as an address and a value. When all have finished, the driver merges those with the
same address in shared memory. That is right for any addresses, and pays where neighbouring threads have the same.
"""

import ast
import math
from dataclasses import dataclass

from kernelgraph.compiler.kernel_keys import KernelKey
from kernelgraph.compiler.passes.lowering import Attribute, arguments
from kernelgraph.compiler.reading.analysis import Analysis
from kernelgraph.compiler.reading.facts import Facts
from kernelgraph.compiler.reading.names import Function, Names
from kernelgraph.compiler.reading.syntax import PREFIX, chain, expression, statements
from kernelgraph.model.types import ELEMENTS

_WP = f"{PREFIX}wp"
_ELEMENTS = {element.warp: element for element in ELEMENTS.values() if element.dtype.itemsize >= 4}
_HOLD = """
{scalar}* element = ({scalar}*)&wp::index(array, {indices});
{scalar}* sum = ({scalar}*)&held;
for (int c = 0; c < {count}; ++c) {{
    {scalar} term = (({scalar}*)&value)[c];
    if (address == (wp::uint64)element) term = wp::{operation}(sum[c], term);
    else if (address) wp::atomic_{operation}(({scalar}*)address + c, sum[c]);
    sum[c] = term;
}}
address = (wp::uint64)element;
"""
# On the CPU, where the tests run this, a block's threads are fibers of one thread.
_COMBINE = """
#if defined(__CUDA_ARCH__)
__shared__ {scalar}* places[WP_TILE_BLOCK_DIM]; __shared__ {scalar} terms[WP_TILE_BLOCK_DIM];
#else
static {scalar}* places[WP_TILE_BLOCK_DIM]; static {scalar} terms[WP_TILE_BLOCK_DIM];
#endif
const int own = WP_TILE_THREAD_IDX;
for (int c = 0; c < {count}; ++c) {{
    places[own] = address ? ({scalar}*)address + c : nullptr;
    terms[own] = (({scalar}*)&held)[c];
    WP_TILE_SYNC();
    for (int step = 1; step < WP_TILE_BLOCK_DIM; step *= 2) {{
        const int other = own + step;
        if (own % (2 * step) == 0 && other < WP_TILE_BLOCK_DIM && places[other]
                && (!places[own] || places[own] == places[other])) {{
            terms[own] = places[own] ? wp::{operation}(terms[own], terms[other]) : terms[other];
            places[own] = places[other];
            places[other] = nullptr;
        }}
        WP_TILE_SYNC();
    }}
    if (places[own]) wp::atomic_{operation}(places[own], terms[own]);
}}
"""


@dataclass(frozen=True)
class Update:
    """A statement that accumulates into an output."""

    output: Attribute
    operation: str  # "add", "min" or "max"

    @property
    def combine(self) -> tuple[str, str]:
        """The snippet and the signature of the function that every thread of a block calls at the end."""
        return self._filled(_COMBINE), f"(address: {_WP}.uint64, held: {self.output.dtype})"

    @property
    def zero(self) -> str:
        return f"{self.output.dtype}({'' if _ELEMENTS[self.output.element].shape else 0})"

    def parameters(self, suffix: str = "") -> list[str]:
        return [f"address{suffix}: {_WP}.ref[{_WP}.uint64]", f"held{suffix}: {_WP}.ref[{self.output.dtype}]"]

    def hold(self, name: str) -> str:
        """The source of the function that takes the statement's place."""
        indices = [f"{index}: int" for index in self._indices]
        given = [*self.parameters(), f"array: {self.output.annotation}", *indices, f"value: {self.output.dtype}"]
        return f"@{_WP}.func_native({self._filled(_HOLD)!r})\ndef {name}({', '.join(given)}): ..."

    @property
    def _indices(self) -> str:
        return "ijkm"[: self.output.rank]

    def _filled(self, snippet: str) -> str:
        element, indices = _ELEMENTS[self.output.element], ", ".join(self._indices)
        count = math.prod(element.shape)
        return snippet.format(scalar=f"wp::{element.dtype}", count=count, operation=self.operation, indices=indices)


def contended(kernel_key: KernelKey, analysis: Analysis, facts: Facts) -> list[Attribute]:
    """The outputs that are only accumulated into, at indices that are the same all along the launch's last axis."""
    if not kernel_key.reduces_in_blocks or facts.uses_tiles:
        return []
    spread = {
        access.view.port
        for access in analysis.accesses
        if any(not index or (index.scale and index.axis == kernel_key.rank - 1) for index in access.view.indices)
    }
    return [a for a in kernel_key.attributes if a.port in facts.reductions.keys() - spread and a.element in _ELEMENTS]


def hold_back(stage: Function, names: Names, tree: ast.Module, outputs: list[Attribute]) -> list[Update]:
    """Rewrite a lowered kernel's own updates of `outputs`. It gains an address and a value for each, by reference."""
    by_name, updates = {output.variable: output for output in outputs}, list[Update]()

    def held(node: ast.stmt, operation: str, array: ast.expr, indices: list[ast.expr], value: ast.expr) -> ast.stmt:
        output = by_name.get(ast.unparse(array))
        if not output or operation not in ("add", "min", "max") or len(indices) != output.rank:
            return node
        suffix = f"{PREFIX}{len(updates)}"
        updates.append(update := Update(output, operation))
        tree.body[:0] = statements(update.hold(f"hold{suffix}"))
        stage.tree.args.args += arguments(update.parameters(suffix), stage).args
        state = [expression(name + suffix, node.lineno) for name in ("address", "held")]
        places = [expression(f"{_WP}.int32(INDEX)", node.lineno, INDEX=index) for index in indices]
        call = ast.Call(expression(f"hold{suffix}", node.lineno), [*state, array, *places, value], [])
        return ast.copy_location(ast.Expr(ast.copy_location(call, node)), node)

    class Pass(ast.NodeTransformer):
        def visit_Expr(self, node: ast.Expr) -> ast.stmt:
            match node.value:
                case ast.Call(callee, [array, *indices, value], []):
                    operation = names.resolve(callee, stage).partition("warp.atomic_")[2]
                    return held(node, operation, array, indices, value)
            return node

        def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
            if not (isinstance(node.op, ast.Add) and isinstance(node.target, ast.Subscript)):
                return node
            array, groups = chain(node.target)
            return held(node, "add", array, [index for group in groups for index in group], node.value)

    if outputs:
        Pass().visit(stage.tree)
    return updates
