"""Variables that outlive the branch or loop which sets them.

Warp gives such a variable whatever its last assignment in the source left, whether or not that ran.
"""

import ast

from kernelgraph.compiler.normalising.context import WARP, Context
from kernelgraph.compiler.passes.checks import requirement
from kernelgraph.compiler.reading.definitions import Definitions, Loop
from kernelgraph.compiler.reading.flow import always_returns, walk
from kernelgraph.compiler.reading.names import STRUCT, Function
from kernelgraph.compiler.reading.syntax import header, statements
from kernelgraph.compiler.reading.types import WarpType


def normalise_variables(function: Function, context: Context, checked: bool) -> None:
    definitions = Definitions(function, context.names)
    declarations, counters = _carried_out_of_loops(function, context, definitions)
    doubtful = set(definitions.doubtful if checked else ())
    flags = {name: context.fresh(f"has_{name}") for name in sorted({use.id for use in doubtful})}

    def rewritten(node: ast.stmt) -> list[ast.stmt] | None:
        variables = [part for part in walk(*header(node)) if isinstance(part, ast.Name)]
        before: list[ast.stmt] = []
        for use in {use.id: use for use in variables if use in doubtful}.values():
            name = context.originals.get(use.id, use.id)
            message = f"'{name}' is read here, but nothing has set it; give it a value before the if or the loop"
            before += requirement(flags[use.id], message, use.lineno)
        stored = [flags[name.id] for name in variables if name.id in flags and isinstance(name.ctx, ast.Store)]
        after = statements("\n".join(f"{flag} = {WARP}.bool(True)" for flag in stored), node.lineno)
        if isinstance(node, ast.For):
            node.body[:0], after = after, []
        if node in counters and isinstance(node, ast.For) and isinstance(node.target, ast.Name):
            counter, node.target.id = node.target.id, context.fresh(node.target.id)
            before += statements(f"{counter} = {counter}", node.lineno)  # which makes a constant a variable
            node.body[:0] = statements(f"{counter} = {node.target.id}", node.lineno)
        return [*before, node, *after] if before or after or stored else None

    starts = declarations | dict.fromkeys(flags.values(), f"{WARP}.bool(False)")
    if starts or counters:
        context.rewrite(function, rewritten)
        function.tree.body[:0] = statements("\n".join(f"{n} = {v}" for n, v in starts.items()), function.tree.lineno)
        function.forget_bindings()
        context.has_changed = True
    if checked:
        _require_result(function, context)


def _require_result(function: Function, context: Context) -> None:
    """Warp makes a function that runs off its end give zero."""
    body = function.tree.body
    returns = [node for node in walk(*body) if isinstance(node, ast.Return) and node.value]
    if returns and not function.is_kernel and not always_returns(body):
        message = f"{function.tree.name} reached its end without returning a value; add a return after this"
        body += requirement("False", message, body[-1].lineno)
        context.has_changed = True


def _carried_out_of_loops(
    function: Function, context: Context, definitions: Definitions
) -> tuple[dict[str, str], set[Loop]]:
    """The variables that have to exist before their loops, each with a first value, and the loops whose counters do.

    Warp carries only those from turn to turn. One with a single assignment needs nothing, since that has one place.
    """
    loops = {loop: set(walk(loop)) for loop in definitions.at_entry}
    declarations, counters = {}, set()
    for use, reaching in definitions.reaching.items():
        for loop, inside in loops.items():
            is_counter = isinstance(loop, ast.For) and getattr(loop.target, "id", "") == use.id
            is_new = None in definitions.at_entry[loop][use.id]
            is_carried = reaching & inside and (use not in inside or None in reaching)
            if not (is_carried and (is_new or is_counter)) or (use.id in declarations and not is_counter):
                continue
            inner = (other for other in loops if other is not loop and other in inside and reaching & loops[other])
            is_repeated = any(True in context.types.unrolled(other) for other in inner)
            if (function.bindings[use.id] > 1 or is_repeated) and False in context.types.unrolled(loop):
                counters |= {loop} if is_counter else set()
                if is_new and context.types.of(use):
                    declarations[use.id] = _zero(use, function, context)
    return declarations, counters


def _zero(use: ast.Name, function: Function, context: Context) -> str:
    match list(context.types.of(use)):
        case [WarpType("scalar", name)]:
            return f"{WARP}.{name}(0)"
        case [WarpType("vector", name, (length,))]:
            return f"{WARP}.vector(length={length}, dtype={WARP}.{name})"
        case [WarpType("matrix", name, shape)]:
            return f"{WARP}.matrix(shape={shape}, dtype={WARP}.{name})"
        case [WarpType("quaternion" | "transformation" as family, name)]:
            return f"{WARP}.{family}(dtype={WARP}.{name})"
        case [WarpType("struct", name)] if context.names.resolve(ast.Name(name), function) == STRUCT:
            return f"{name}()"
    raise context.error(f"'{use.id}' is first set in a loop, where Warp would lose it; set it before the loop", use)
