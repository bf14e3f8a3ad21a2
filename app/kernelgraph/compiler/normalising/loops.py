"""A loop's `else`, which Warp drops, and the loops that it misreads."""

import ast
import functools

from kernelgraph.compiler.normalising.context import WARP, Context
from kernelgraph.compiler.reading.definitions import Loop
from kernelgraph.compiler.reading.names import Function
from kernelgraph.compiler.reading.syntax import replace_statements, statements


def normalise_loops(function: Function, context: Context) -> None:
    context.rewrite(function, functools.partial(_normalised, function, context))


def _normalised(function: Function, context: Context, loop: ast.stmt) -> list[ast.stmt] | None:
    if not isinstance(loop, Loop):
        return None
    breaks = _breaks(loop.body)
    match loop:
        case ast.For(_, ast.Call(ast.Name("range"), _, [_, *_])):
            raise context.error("range takes no keywords; write range(start, stop, step)", loop)
        case ast.For() if breaks and "'static'" in ast.dump(loop) and True in context.types.unrolled(loop):
            message = "break cannot leave a loop that wp.static unrolls; set a flag, and test that instead"
            raise context.error(message, breaks[0])
    if not loop.orelse:
        return None
    otherwise, loop.orelse = loop.orelse, []
    if not breaks:
        return [loop, *otherwise]
    finished = context.fresh("finished")

    def noted(node: ast.stmt) -> list[ast.stmt] | None:
        return [*statements(f"{finished} = {WARP}.bool(False)", node.lineno), node] if node in breaks else None

    replace_statements(loop, noted)
    start, test = statements(f"{finished} = {WARP}.bool(True)\nif {finished}: pass", loop.lineno)
    assert isinstance(test, ast.If)
    test.body = otherwise
    return [start, loop, test]


def _breaks(body: list[ast.stmt]) -> list[ast.stmt]:
    """Those that leave the loop whose body this is."""
    branches = (node.body + node.orelse for node in body if isinstance(node, ast.If))
    return [node for node in body if isinstance(node, ast.Break)] + [b for part in branches for b in _breaks(part)]
