"""Calls that Warp accepts, and that would not do what they say."""

import ast

from kernelgraph.compiler.normalising.context import Context
from kernelgraph.compiler.reading.callees import is_unknown
from kernelgraph.compiler.reading.definitions import run_time_parts
from kernelgraph.compiler.reading.names import Function
from kernelgraph.compiler.reading.syntax import span


def refuse_calls(function: Function, context: Context) -> None:
    for call in run_time_parts(ast.Module(function.tree.body, []), function, context.names):
        if not (isinstance(call, ast.Call) and is_unknown(call, function, context.names)):
            continue
        name = ast.unparse(call.func)
        if any(callee.is_substitute for callee in context.types.callees(call)):
            reason = f"{name} is plain Python, so Warp would call its own function of that name instead"
            raise context.error(f"{reason}; put @wp.func above its def", call)
        if span(call) in context.types.structure_writes:
            raise context.error(f"{name} writes to a mesh or a volume, and inputs are read-only; use an output", call)
