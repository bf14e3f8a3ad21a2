"""Going through statements, in the order of the source."""

import ast
from collections.abc import Iterator


def walk(*nodes: ast.AST) -> Iterator[ast.AST]:
    waiting = list(reversed(nodes))
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(list(ast.iter_child_nodes(node)))


def mentioned(*nodes: ast.AST) -> set[str]:
    return {node.id for node in walk(*nodes) if isinstance(node, ast.Name)}


def always_returns(body: list[ast.stmt]) -> bool:
    match body[-1:]:
        case [ast.If(_, first, second)]:
            return always_returns(first) and always_returns(second)
        case [ast.While(ast.Constant(True), inner)]:
            return not any(isinstance(node, ast.Break) for node in walk(*inner))
    return bool(body) and isinstance(body[-1], ast.Return)
