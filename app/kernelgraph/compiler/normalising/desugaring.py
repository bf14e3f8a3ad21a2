"""The rewrites that need no types. They come before Warp's front end, which would misread the code without them."""

import ast
import builtins
import contextlib
import functools

from kernelgraph.compiler.normalising.context import WARP
from kernelgraph.compiler.passes.builtins import assign_results
from kernelgraph.compiler.reading.definitions import Loop
from kernelgraph.compiler.reading.flow import mentioned
from kernelgraph.compiler.reading.names import REFERENCE, Function, Names
from kernelgraph.compiler.reading.sources import NODE_MODULE, Sources
from kernelgraph.compiler.reading.syntax import PREFIX, expression, replace_statements, root_of, statements
from kernelgraph.model.signature.top_level import bound_names, free_variables


def desugar(trees: dict[str, ast.Module], sources: Sources) -> Names:
    """Changes the trees in place, and gives their names as they then are."""
    if sources.kernel != "compute":
        _free_the_name_compute(trees[NODE_MODULE])
    assign_results(names := Names(trees))
    for function in names.functions:
        _spell_out_references(function, names)
        replace_statements(function.tree, functools.partial(_refuse_misread, sources))
        replace_statements(function.tree, _without_else)
        replace_statements(function.tree, functools.partial(_one_at_a_time, function))
        function.forget_bindings()
        _evaluate_statics_first(function, trees[function.module], names)
    return names


def _free_the_name_compute(tree: ast.Module) -> None:
    """The kernel will be given it, so a helper that has it needs another."""
    helpers = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == "compute"]
    for helper in helpers:
        helper.name = "compute_"
    for use in free_variables(tree, set()) if helpers else ():
        use.id = "compute_" if use.id == "compute" else use.id


def _spell_out_references(function: Function, names: Names) -> None:
    """The analysis knows a parameter that is passed by reference by `wp.ref[...]`, not by an alias or in quotes."""
    for parameter in function.parameters:
        hint, line = parameter.annotation, parameter.lineno
        if isinstance(hint, ast.Constant) and isinstance(hint.value, str):
            with contextlib.suppress(SyntaxError):  # which Warp reports
                hint = ast.increment_lineno(ast.parse(hint.value, mode="eval").body, line - 1)
        if isinstance(hint, ast.Subscript) and names.resolve(hint.value, function) == "warp.ref":
            parameter.annotation = expression(f"{WARP}.ref[TYPE]", line, TYPE=hint.slice)
        elif hint and names.resolve(hint, function) == REFERENCE:
            parameter.annotation = expression(f"{WARP}.ref[ALIAS.dtype]", line, ALIAS=hint)


def _evaluate_statics_first(function: Function, tree: ast.Module, names: Names) -> None:
    """Warp evaluates `wp.static` where a function is defined, and the passes put copies of it at the module's end."""
    position = tree.body.index(function.tree) if function.tree in tree.body else len(tree.body)
    later = [node for node in tree.body[position:] if not isinstance(node, ast.FunctionDef)]
    if not later:
        return
    changing = mentioned(*later).union(*(node.names for node in ast.walk(tree) if isinstance(node, ast.Global)))
    defined = set(dir(builtins)).union(["wp"], *map(bound_names, tree.body[:position])) - function.bindings.keys()
    for call in (node for node in ast.walk(function.tree) if isinstance(node, ast.Call) and len(node.args) == 1):
        if names.resolve(call.func, function) == "warp.static" and names.integer(call, function) is None:
            value = call.args[0]
            used = {name.id for name in free_variables(value, set())}
            if used <= defined and used & changing:
                name = f"{PREFIX}static_{value.lineno}_{value.col_offset}"
                tree.body[position:position] = statements(f"{name} = VALUE", value.lineno, VALUE=value)
                call.args[0] = ast.copy_location(ast.Name(name, ast.Load()), value)


def _refuse_misread(sources: Sources, statement: ast.stmt) -> None:
    match statement:
        case ast.For(_, ast.Call(ast.Name("range"), _, [_, *_])):  # Warp drops them
            raise sources.error("range takes no keywords; write range(start, stop, step)", statement.lineno)
        case ast.FunctionDef(name):  # Warp runs its body there and then
            message = f"a function cannot be defined inside another; move {name} to the top, with @wp.func above it"
            raise sources.error(message, statement.lineno)


def _without_else(loop: ast.stmt) -> list[ast.stmt] | None:
    """Warp drops a loop's `else`."""
    if not (isinstance(loop, Loop) and loop.orelse):
        return None
    otherwise, loop.orelse, breaks = loop.orelse, [], _breaks(loop.body)
    if not breaks:
        return [loop, *otherwise]
    finished = f"{PREFIX}finished_{loop.lineno}"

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


def _one_at_a_time(function: Function, statement: ast.stmt) -> list[ast.stmt] | None:
    """Warp copies nothing in `a, b = c, d`: `a` becomes another name for `c`, so a swap in a loop goes wrong."""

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
