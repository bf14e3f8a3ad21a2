"""`x.shape[-1]`, for which Warp reads the memory before the shape."""

import ast

from kernelgraph.compiler.normalising.context import Context
from kernelgraph.compiler.reading.definitions import run_time_parts
from kernelgraph.compiler.reading.names import Function
from kernelgraph.compiler.reading.syntax import cloned, expression


def count_axes_from_the_end(function: Function, context: Context) -> None:
    for node in list(run_time_parts(function.tree, function, context.names)):
        match node:
            case ast.Subscript(ast.Attribute(array, "shape"), axis) if (context.names.integer(axis, function) or 0) < 0:
                if context.types.families(array) == {"array"}:
                    node.slice = expression("ARRAY.ndim + AXIS", node.lineno, ARRAY=cloned(array), AXIS=axis)
                    context.has_changed = True
