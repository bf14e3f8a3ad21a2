"""What a call may do to its arguments, as far as its name tells."""

import ast

from kernelgraph.compiler.reading.names import STRUCT, Function, Names
from kernelgraph.model.signature.builtins import DRAW, is_builtin, is_reference, set_in_place


def changes_arguments(call: ast.Call, caller: Function, names: Names) -> bool:
    """Whether a call may set the variables that it is given, as `wp.hash_grid_query_next` does its index."""
    if helpers := names.definitions.get(callee := names.resolve(call.func, caller)):
        return any(is_reference(parameter) for helper in helpers for parameter in helper.parameters)
    return "query" in callee or callee.endswith(("_next", "address_of")) or is_unknown(call, caller, names)


def is_draw(call: ast.Call, caller: Function, names: Names) -> bool:
    """Whether it is a built-in that advances the random state which is its first argument."""
    return bool(DRAW.fullmatch(names.resolve(call.func, caller)))


def changed_arguments(call: ast.Call, caller: Function, names: Names) -> list[ast.expr]:
    """The arguments that a built-in sets in place."""
    return set_in_place(names.resolve(call.func, caller), call)


def is_unknown(call: ast.Call, caller: Function, names: Names) -> bool:
    """Whether it calls code that the compiler does not see, such as a native snippet or a package's function."""
    callee = names.resolve(call.func, caller)
    is_named = callee in names.definitions or is_builtin(callee) or callee == STRUCT
    return not (is_named or is_cast(call.func, caller, names))


def is_cast(callee: ast.expr, caller: Function, names: Names) -> bool:
    """`type(x)(...)` and `x.dtype(...)`."""
    if isinstance(callee, ast.Call):
        return names.resolve(callee.func, caller) == "warp.type"
    return isinstance(callee, ast.Attribute) and callee.attr == "dtype"
