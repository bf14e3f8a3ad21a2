"""The pass that makes a kernel a function of its thread's indices, so that another kernel can call it."""

import ast

from kernelgraph.compiler.passes.lowering import arguments
from kernelgraph.compiler.reading.names import Function, Names
from kernelgraph.compiler.reading.syntax import INLINE, PREFIX, expression, statements

STAGE = f"{PREFIX}stage"


def thread_indices(rank: int) -> list[str]:
    return [f"{PREFIX}i{axis}" for axis in range(rank)]


def make_callable(compute: Function, names: Names, rank: int) -> None:
    """Renames the kernel to STAGE, and gives it its thread's indices as last arguments."""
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
    tree.name, tree.decorator_list, tree.returns = STAGE, [expression(INLINE, 0)], None
