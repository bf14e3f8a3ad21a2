"""The pass that gives each part of a tuple a variable of its own, since Warp's tuples carry no gradient."""

import ast

from kernelgraph.compiler.adjoint.survey import Survey, refusal
from kernelgraph.compiler.reading.flow import walk
from kernelgraph.compiler.reading.names import Function
from kernelgraph.compiler.reading.syntax import PREFIX, expression, statements


def split_tuples(survey: Survey) -> bool:
    """Gives whether there were any, in which case the survey is out of date."""
    splitters = [_Splitter(survey, function) for function in survey.active]
    for splitter in (splitter for splitter in splitters if splitter.lengths):
        splitter.visit(splitter.function.tree)
        splitter.function.forget_bindings()
    return any(splitter.lengths for splitter in splitters)


def refuse_tuples(survey: Survey) -> None:
    """Only one that is returned, unpacked at once or an index is never built."""
    for function in survey.active:
        for node in walk(*function.tree.body):
            is_unpacked = isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple)
            for part in () if is_unpacked or isinstance(node, ast.Return) else ast.iter_child_nodes(node):
                is_index = part is getattr(node, "slice", None)
                if isinstance(part, ast.Tuple) and not is_index and survey.is_active(part, function):
                    reason = "gradients do not flow through a tuple that is used whole; use its parts, or a vector"
                    raise refusal(survey.unit.kernel_key.sources, reason, part.lineno)


class _Splitter(ast.NodeTransformer):
    def __init__(self, survey: Survey, function: Function) -> None:
        self.function, self.types = function, survey.unit.types
        variables = survey.active[function] - {parameter.arg for parameter in function.parameters}
        self.lengths = {
            node.id: kind.shape[0] or 0
            for node in walk(function.tree)
            if isinstance(node, ast.Name) and node.id in variables
            for kind in self.types.of(node)
            if kind.family == "tuple"
        }

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id not in self.lengths:
            return node
        parts = [ast.Name(f"{PREFIX}{node.id}_{k}", node.ctx) for k in range(self.lengths[node.id])]
        return ast.fix_missing_locations(ast.copy_location(ast.Tuple([*parts], node.ctx), node))

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        is_split, numbers = getattr(node.value, "id", "") in self.lengths, set(self.types.numbers(node.slice))
        self.generic_visit(node)
        if is_split and isinstance(node.value, ast.Tuple) and len(numbers) == 1:
            return node.value.elts[int(numbers.pop())]
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST | list[ast.stmt]:
        """In `a, b = c, d` Warp copies nothing, so each part goes through a variable."""
        is_split = any(getattr(side, "id", "") in self.lengths for side in (*node.targets, node.value))
        self.generic_visit(node)
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if is_split:
                names = [f"{PREFIX}moved_{node.lineno}_{node.col_offset}_{k}" for k in range(len(values))]
                first = [statements(f"{n} = V", node.lineno, V=v)[0] for n, v in zip(names, values, strict=True)]
                pairs = zip(targets, names, strict=True)
                return first + [ast.copy_location(ast.Assign([t], expression(n, node.lineno)), node) for t, n in pairs]
        return node
