"""`a, b = c, d` as one assignment a name.

Warp copies nothing there: `a` becomes another name for `c`, or for an array's element. So a swap in a loop goes wrong.
"""

import ast
import functools

from kernelgraph.compiler.reading.flow import mentioned
from kernelgraph.compiler.reading.names import Function, Names
from kernelgraph.compiler.reading.syntax import PREFIX, replace_statements, root_of


def split_tuples(names: Names) -> bool:
    """Gives whether there were any."""
    return sum(replace_statements(f.tree, functools.partial(_split, f)) for f in names.functions) > 0


def _split(function: Function, statement: ast.stmt) -> list[ast.stmt] | None:
    def is_shared(value: ast.expr) -> bool:
        root = root_of(value)
        is_global = isinstance(root, ast.Name) and root.id not in function.bindings
        return isinstance(value, ast.Name | ast.Attribute | ast.Subscript | ast.IfExp) and not is_global

    def assignment(target: ast.expr, value: ast.expr) -> ast.stmt:
        return ast.copy_location(ast.Assign([target], value), statement)

    match statement:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            if not any(map(is_shared, values)) and all(isinstance(target, ast.Name) for target in targets):
                return None
        case _:
            return None
    first, then = [], []
    is_apart = all(isinstance(target, ast.Name) for target in targets) and not mentioned(*targets) & mentioned(*values)
    for target, value in zip(targets, values, strict=True):
        if not is_apart and not isinstance(value, ast.Constant):
            name = f"{PREFIX}part_{value.lineno}_{value.col_offset}"
            first.append(assignment(ast.copy_location(ast.Name(name, ast.Store()), value), value))
            value = ast.copy_location(ast.Name(name, ast.Load()), value)
        is_named = isinstance(value, ast.Name | ast.Attribute) and is_apart and not is_shared(value)
        if is_named:  # a module's constant stays one only this way
            target, value = ast.Tuple([target], ast.Store()), ast.Tuple([value], ast.Load())
        then.append(assignment(target, value))
    return first + then
