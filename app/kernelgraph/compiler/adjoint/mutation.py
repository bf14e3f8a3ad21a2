"""The pass after which no value is changed in place once it has been used, as Warp's adjoints assume."""

import ast
import copy
import itertools

from kernelgraph.compiler.adjoint import calls
from kernelgraph.compiler.adjoint.survey import Survey, refusal, root
from kernelgraph.compiler.pipeline import Unit
from kernelgraph.compiler.reading.names import Function
from kernelgraph.compiler.reading.symbols import Index, View
from kernelgraph.compiler.reading.syntax import PREFIX, cloned, expression, statements, subscripts

DEVICE = f"{PREFIX}adjoint"
THREAD = f"{PREFIX}thread"  # with an axis after it: the variable that stands for that part of `wp.tid()`
_COMPONENTS = ("x", "y", "z", "w", "p", "q")
# Of `device`, where Warp's adjoint is missing, makes NaN or overflows.
_OWN_VERSIONS = ("sqrt", "cbrt", "log", "log2", "log10", "pow", "mod", "frac", "atan2", "smoothstep")


def read_outputs(unit: Unit) -> dict[str, int]:
    """The outputs whose contents the code depends on, each with the first line that does."""
    accesses = sorted(unit.analysis.accesses, key=lambda access: -access.line)
    return {
        access.view.port: access.line
        for access in accesses
        if access.view.port.startswith("outputs.") and access.verb == "reads"
    } | {
        view.port: node.lineno
        for function in unit.names.functions
        for node in ast.walk(function.tree)
        if isinstance(node, ast.AugAssign) and not isinstance(node.op, ast.Add | ast.Sub)
        for part in _chain(node.target)
        for view in unit.analysis.views.get(part, ())
    }


def keep_in_variables(unit: Unit, ports: dict[str, int], is_alone: bool) -> set[str]:
    """An adjoint skips every store, so an output that is read back is given a variable that shadows it. Gives those."""
    compute, ranks = unit.compute.tree, {attribute.port: attribute.rank for attribute in unit.kernel_key.attributes}
    for number, (port, line) in enumerate(sorted(ports.items())):
        parameter, dot, member = unit.arguments.paths[port].partition(".")
        array = unit.compute.parameters[unit.arguments.parameters.index(parameter)].arg + dot + member
        accesses, rank = [access for access in unit.analysis.accesses if access.view.port == port], ranks[port]
        is_first = is_alone and all(access.view == View(port, 0, (Index(0, 0, 0),) * rank) for access in accesses)
        indices = ["0" if is_first else f"{THREAD}{axis}" for axis in range(rank)]
        shadow = _Shadow(array, f"{PREFIX}own{number}", f"{array}[{', '.join(indices)}]", rank)
        shadow.visit(compute)
        unit.analysis.views |= {part: {View(port, rank)} for part in shadow.stores}
        is_direct = not shadow.is_used_otherwise and all(access.line in shadow.lines for access in accesses)
        if not (is_direct and (is_first or port in unit.facts.own)):
            advice = "keep the value in a variable and store it once, or use two nodes"
            raise refusal(unit.kernel_key.sources, f"{port} is read back after it may have changed; {advice}", line)
        # A thread beyond the array's end does not use its element, but must not read outside either.
        inside = (f"{PREFIX}wp.max({PREFIX}wp.min({i}, {array}.shape[{k}] - 1), 0)" for k, i in enumerate(indices))
        compute.body[:0] = statements(f"{shadow.variable} = {array}[{', '.join(inside)}]", compute.lineno)
    return {f"{PREFIX}own{number}" for number in range(len(ports))}


class _Shadow(ast.NodeTransformer):
    def __init__(self, array: str, variable: str, element: str, rank: int) -> None:
        self.array, self.variable, self.element, self.rank = array, variable, element, rank
        self.lines: set[int] = set()
        self.is_used_otherwise = False
        self.stores: list[ast.expr] = []  # those that it adds, which the analysis has not seen

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        if ast.unparse(node.value) != self.array or len(subscripts(node.slice)) != self.rank:
            return self.generic_visit(node)
        self.lines.add(node.lineno)
        return ast.copy_location(ast.Name(self.variable, node.ctx), node)

    def visit_Attribute(self, node: ast.Attribute | ast.Name) -> ast.AST:
        text = ast.unparse(node)
        self.is_used_otherwise |= f"{self.array}.".startswith(f"{text}.")
        is_plain = all(isinstance(part, ast.Attribute | ast.Name) for part in _chain(node))
        return node if is_plain else self.generic_visit(node)

    visit_Name = visit_Attribute

    def visit_Assign(self, node: ast.Assign | ast.AugAssign) -> list[ast.stmt]:
        self.generic_visit(node)
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        is_changed = self.variable in map(root, getattr(target, "elts", [target]))
        stores = statements(f"{self.element} = {self.variable}" * is_changed, node.lineno)
        self.stores += [store.targets[0] for store in stores if isinstance(store, ast.Assign)]
        return [node, *stores]

    visit_AugAssign = visit_Assign


class Rewriter(ast.NodeTransformer):
    """Of one function. It also takes out `wp.tid()` and prints, and spells out the ranges that are constant."""

    def __init__(self, survey: Survey, function: Function) -> None:
        self.survey, self.function, self.names = survey, function, survey.names
        self.unit, self.numbers = survey.unit, itertools.count()

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = calls.builtin(node, self.function, self.names)
        if name == "static":
            return node
        if name == "tid":
            return expression(f"{THREAD}0", node.lineno)
        is_active, is_pure = self._is_active(node), not self._changed(node)
        self.generic_visit(node)
        if name == "where" and len(node.args) == 3 and is_pure:  # the branch that is not taken may be NaN
            return ast.copy_location(ast.IfExp(*node.args), node)
        if name in _OWN_VERSIONS and is_active and not node.keywords:
            node.func = expression(f"{DEVICE}.own_{name}", node.lineno)
        if name == "range":
            numbers = [self.names.integer(argument, self.function) for argument in node.args]
            node.args = node.args if None in numbers else [expression(str(n), node.lineno) for n in numbers]
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        name = {ast.Mod: "mod", ast.Pow: "pow"}.get(type(node.op))
        is_ours = name and self._is_active(node) and all(other.tree.name != name for other in self.names.functions)
        self.generic_visit(node)
        return expression(f"{DEVICE}.own_{name}(A, B)", node.lineno, A=node.left, B=node.right) if is_ours else node

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        if self._is_stored(node.target):
            return self._with_copies(node, node)
        operation = ast.copy_location(ast.BinOp(_as(node.target, ast.Load()), node.op, node.value), node)
        return self.visit_Assign(ast.copy_location(ast.Assign([node.target], operation), node))

    def visit_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        target, line = node.targets[0], node.lineno
        callee = calls.builtin(node.value, self.function, self.names) if isinstance(node.value, ast.Call) else ""
        if isinstance(target, ast.Tuple) and callee == "tid":
            indices = [f"{THREAD}{axis}" if axis < self.unit.kernel_key.rank else "int(0)" for axis in range(4)]
            pairs = zip(target.elts, indices, strict=False)
            return statements("\n".join(f"{ast.unparse(part)} = {index}" for part, index in pairs), line)
        if self._changed(target) and not self._is_stored(target):
            raise refusal(self.unit.kernel_key.sources, "this index is random; give it a variable of its own", line)
        *copies, _ = self._with_copies(node, node)
        return [*copies, *self._set(node.targets[0], node.value)]

    def visit_Expr(self, node: ast.Expr) -> list[ast.stmt]:
        if isinstance(node.value, ast.Call) and "print" in calls.builtin(node.value, self.function, self.names):
            return statements("pass", node.lineno)
        return self._with_copies(node, node)

    def visit_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        return statements("pass", node.lineno)

    def visit_AnnAssign(self, node: ast.AnnAssign | ast.Return) -> list[ast.stmt]:
        return self._with_copies(node, node)

    visit_Return = visit_AnnAssign

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        return self._with_copies(node, node.test)

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        return self._with_copies(node, node.iter)

    def _with_copies(self, statement: ast.stmt, code: ast.AST) -> list[ast.stmt]:
        """A variable that a call in `code` sets is copied first, and so is each other use of it there."""
        changed = self._changed(code)
        variables = sorted({node.id for node in changed})
        others = {
            node
            for node in ast.walk(code)
            if isinstance(node, ast.Name) and node.id in variables and isinstance(node.ctx, ast.Load)
        }.difference(changed)

        class Copy(ast.NodeTransformer):
            def visit_Name(self, node: ast.Name) -> ast.expr:
                return expression(f"{DEVICE}.fresh({node.id})", node.lineno) if node in others else node

        self.generic_visit(statement)
        if others:
            Copy().visit(statement)
        copies = "\n".join(f"{name} = {DEVICE}.fresh({name})" for name in variables)
        return [*statements(copies, statement.lineno), statement]

    def _set(self, target: ast.expr, value: ast.expr) -> list[ast.stmt]:
        """A part of a variable is set in a copy of the whole, from the innermost outwards."""
        line = target.lineno
        if not isinstance(target, ast.Attribute | ast.Subscript) or self._is_stored(target):
            return [ast.copy_location(ast.Assign([target], value), target)]
        whole, name = target.value, self._temporary()
        part = copy.copy(target)
        part.value = expression(name, line)
        stores = [value]
        if isinstance(target, ast.Subscript) or target.attr in _COMPONENTS:  # Warp leaves these their old gradient
            stores.insert(0, expression(f"{DEVICE}.cancelling(PART)", line, PART=_as(part, ast.Load())))
        return [
            *statements(f"{name} = {DEVICE}.fresh(WHOLE)", line, WHOLE=whole),
            *(ast.copy_location(ast.Assign([_as(part, ast.Store())], item), target) for item in stores),
            *self._set(_as(whole, ast.Store()), expression(name, line)),
        ]

    def _is_stored(self, target: ast.expr) -> bool:
        """Whether it is in an array."""
        is_indexed = isinstance(target, ast.Attribute | ast.Subscript)
        return is_indexed and any(self.unit.analysis.views.get(part) for part in _chain(target))

    def _is_active(self, node: ast.expr) -> bool:
        return self.survey.is_active(node, self.function)

    def _changed(self, code: ast.AST) -> list[ast.Name]:
        return calls.changed_by(code, self.function, self.names)

    def _temporary(self) -> str:
        return f"{PREFIX}part{next(self.numbers)}"


def _chain(node: ast.expr) -> list[ast.expr]:
    """`a.b[i]`, `a.b` and `a`."""
    return [node, *(_chain(node.value) if isinstance(node, ast.Attribute | ast.Subscript) else ())]


def _as(target: ast.expr, context: ast.expr_context) -> ast.expr:
    result = cloned(target)
    vars(result)["ctx"] = context
    return result
