"""The pass that makes a kernel a function of its thread's indices, so that another kernel can call it."""

import ast
from collections.abc import Mapping

from kernelgraph.compiler.kernel_keys import KernelKey
from kernelgraph.compiler.passes.interior.copies import Copies
from kernelgraph.compiler.passes.interior.knowledge import Array, Interior, Known
from kernelgraph.compiler.passes.lowering import Attribute, arguments
from kernelgraph.compiler.reading.bounds import COLUMN, Bounds
from kernelgraph.compiler.reading.calls import ROWS
from kernelgraph.compiler.reading.names import Function, Names
from kernelgraph.compiler.reading.premises import START
from kernelgraph.compiler.reading.sources import NODE_MODULE
from kernelgraph.compiler.reading.syntax import INLINE, PREFIX, expression, statements

ANYWHERE, INSIDE, SPAN = (PREFIX + name for name in ("anywhere", "inside", "span"))
_END = f"{PREFIX}end"


def thread_indices(rank: int) -> list[str]:
    return [f"{PREFIX}i{axis}" for axis in range(rank)]


def make_callable(compute: Function, names: Names, rank: int) -> Function:
    """Renames the kernel to ANYWHERE, and gives it its thread's indices as last arguments."""
    indices = thread_indices(rank)

    def is_tid(node: ast.expr) -> bool:
        return isinstance(node, ast.Call) and names.resolve(node.func, compute) == "warp.tid"

    class Pass(ast.NodeTransformer):
        def visit_Assign(self, node: ast.Assign) -> ast.AST | list[ast.stmt]:
            match node:
                case ast.Assign([ast.Tuple(targets)], value) if is_tid(value) and len(targets) <= 4:
                    pairs = zip(targets, [*indices, *[f"{PREFIX}wp.int32(0)"] * 3], strict=False)
                    return statements("\n".join(f"{ast.unparse(name)} = {index}" for name, index in pairs), node.lineno)
            return self.generic_visit(node)

        def visit_Call(self, node: ast.Call) -> ast.AST:
            return expression(indices[0], node.lineno) if is_tid(node) else self.generic_visit(node)

    tree = Pass().visit(compute.tree)
    tree.args.args += arguments([f"{index}: int" for index in indices], compute).args
    tree.name, tree.decorator_list, tree.returns = ANYWHERE, [expression(INLINE, 0)], None
    return Function(NODE_MODULE, tree, is_kernel=False)


def add_interior(
    stage: Function, names: Names, trees: Mapping[str, ast.Module], kernel_key: KernelKey, may_cut: bool
) -> Interior:
    """Adds INSIDE, for the columns of a row that SPAN gives.

    If the premises cut a flat launch into rows, both also take the row's start, and SPAN brings its end forward.
    """
    known = {attribute.variable: _known(attribute) for attribute in kernel_key.attributes}
    *outer, last = thread_indices(kernel_key.rank)
    interior = Copies(names, trees, known, kernel_key.checked)
    interior.flat = stage if may_cut and not outer else None
    indices = {index: Bounds.exactly(index) for index in outer} | {last: Bounds.exactly(COLUMN)}
    interior.copy_of(stage, known | indices, INSIDE)

    ends = [f"{PREFIX}low", f"{PREFIX}high"]
    parameters = [
        *(f"{end}: {PREFIX}wp.ref[{PREFIX}wp.int64]" for end in ends),
        *map(ast.unparse, stage.parameters[:-1]),
    ]
    if widths := [width.source() for width in interior.premises.widths]:
        parameters += [f"{START}: int", f"{_END}: {PREFIX}wp.ref[int]"]
        (inside,) = names.definitions[f"{NODE_MODULE}.{INSIDE}"]
        inside.tree.args.args += arguments([f"{START}: int"], stage).args
    lines = [f"@{INLINE}", f"def {SPAN}({', '.join(parameters)}):", "    pass"]
    for width in widths:
        length = f"{PREFIX}wp.min({_END} - {START}, {width} - {START} % ({width}))"
        lines.append(f"    if {width} > 0: {_END} = {START} + {length}")
    for conditions, totals in interior.premises.grouped().items():
        calls = (f"{ROWS}.narrow({', '.join(ends)}, {t.slope}, {t.source(f'{PREFIX}wp.int64')})" for t in totals)
        test = " and ".join(f"({condition})" for condition in conditions)
        lines.append(f"    {f'if {test}: ' if test else ''}{'; '.join(calls)}")
    trees[NODE_MODULE].body += statements("\n".join(lines))
    return interior


def _known(attribute: Attribute) -> Known:
    if attribute.rank:
        return Array(attribute.variable, attribute.element, attribute.rank)
    if attribute.element == "int32":
        return Bounds.exactly(attribute.variable)
    return attribute.variable if attribute.element == "bool" else None
