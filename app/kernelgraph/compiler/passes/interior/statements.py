"""Statements in the interior of a row: what each variable holds, and the branches that are never taken."""

import ast
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from kernelgraph.compiler.passes.interior.expressions import Expressions, call
from kernelgraph.compiler.passes.interior.knowledge import Interior, Known, chosen, negated
from kernelgraph.compiler.reading.flow import changed, walk
from kernelgraph.compiler.reading.names import Function
from kernelgraph.compiler.reading.syntax import statements


class Statements(Expressions):
    def __init__(self, interior: Interior, function: Function, variables: dict[str, Known]) -> None:
        super().__init__(interior, function, variables)
        self.has_ended = False  # by return, break or continue
        self.returned: list[Known] = []

    def block(self, body: list[ast.stmt]) -> None:
        result: list[ast.stmt] = []
        for position, statement in enumerate(body):
            if self.has_ended:
                result += [] if self.is_needless(body[position:]) else body[position:]
                break
            result += new if isinstance(new := self.visit(statement), list) else [new]
        body[:] = result or [ast.Pass()] * bool(body)

    def is_needless(self, unreachable: list[ast.stmt], instead: Iterable[ast.stmt] = ()) -> bool:
        """Whether Warp can do without code that never runs. It may be what declares a variable."""
        declared = changed(*unreachable) - self.variables.keys() - changed(*instead)
        return not declared or _uses(declared, self.function.tree) == _uses(declared, *unreachable)

    def bind(self, target: ast.expr, value: Known) -> None:
        if isinstance(target, ast.Tuple):
            fits = isinstance(value, tuple) and len(value) == len(target.elts)
            for position, part in enumerate(target.elts):
                self.bind(part, value[position] if fits and isinstance(value, tuple) else None)
        elif isinstance(target, ast.Name):
            self.variables[target.id] = value

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        for target in node.targets:
            self.bind(target, self.known.get(node.value))
        if (kind := self.paired.get(node.targets[0])) and len(node.targets) == 1:
            return ast.copy_location(ast.Expr(call(f"put_{kind}", node, node.targets[0], node.value)), node)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.value = node.value and self.visit(node.value)
        self.bind(node.target, self.known.get(node.value or node))
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        self.bind(node.target, self.arithmetic(node.target, node.op, node.value))
        return node

    def visit_Return(self, node: ast.Return) -> ast.AST:
        self.generic_visit(node)
        self.returned.append(self.known.get(node.value or node))
        self.has_ended = True
        return node

    def visit_Break(self, node: ast.Break | ast.Continue) -> ast.AST:
        self.has_ended = True
        return node

    visit_Continue = visit_Break

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        node.test = self.visit(node.test)
        test, before, ends = self.truth(node.test), self.variables, []
        for body, condition in ((node.body, test), (node.orelse, negated(test))):
            if condition is not False:
                self.variables, self.has_ended = dict(before), False
                with self.given(condition):
                    self.block(body)
                    ends += [] if self.has_ended else [(self.variables, self.premises.conditions)]
        self.has_ended = not ends
        if len(ends) == 1:
            self.variables, self.premises.conditions = ends[0]
        elif ends:
            (first, _), (second, _) = ends
            self.variables = {name: chosen(test, first[name], second.get(name)) for name in first}
        taken, other = (node.body, node.orelse) if test else (node.orelse, node.body)
        if not isinstance(test, bool) or not self.is_needless(other, taken):
            return node
        # After an `if`, Warp does not take a variable for a constant, which no loop could change.
        merged = (changed(*other) | before.keys()) & _given_literals(taken) if not self.has_ended else ()
        copies = statements("\n".join(f"{name} = {name}" for name in sorted(merged)), node.lineno)
        return [ast.copy_location(ast.Expr(node.test), node)] * (not self.is_inert(node.test)) + taken + copies

    def visit_For(self, node: ast.For) -> ast.AST:
        node.iter = self.visit(node.iter)
        with self.looping(node):
            match node.iter:
                case ast.Call(ast.Name("range"), [_, *_] as arguments, []):
                    self.bind(node.target, self.premises.counter(*map(self.number, arguments[:3])))
            self.block(node.body)
        return node

    def visit_While(self, node: ast.While) -> ast.AST:
        with self.looping(node):
            node.test = self.visit(node.test)
            self.block(node.body)
        return node

    @contextmanager
    def looping(self, loop: ast.stmt) -> Iterator[None]:
        stores = (node for node in ast.walk(loop) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        after = self.variables | {node.id: None for node in stores}
        self.variables = dict(after)
        with self.given(None):
            yield
        self.variables, self.has_ended = after, False


def _uses(names: set[str], *nodes: ast.AST) -> int:
    return sum(isinstance(node, ast.Name) and node.id in names for node in walk(*nodes))


def _given_literals(body: list[ast.stmt]) -> set[str]:
    """The variables that these statements, whichever way they go, may leave as constants."""
    assignments = (node for node in body if isinstance(node, ast.Assign | ast.AnnAssign))
    return changed(*(node for node in assignments if not isinstance(node.value, ast.Call | ast.BinOp | ast.Subscript)))
