"""The pass that replaces the built-in functions whose adjoints are wrong at rest with those of `device.derivatives`."""

import ast
from collections.abc import Callable

from kernelgraph.compiler.passes.builtins import called, rewrite
from kernelgraph.compiler.reading.names import Function, Names
from kernelgraph.compiler.reading.syntax import PREFIX, cloned, expression, root_of

_MODULE = f"{PREFIX}derivatives"
# For each, which of its results are vectors or axes, and so are undetermined at rest.
_VECTORS = {"svd2": (0, 2), "svd3": (0, 2), "eig3": (0,), "quat_to_axis_angle": (0,)}


def supply(function: Function, names: Names, has_gradient: Callable[[ast.expr, Function], bool] | None) -> None:
    """`has_gradient` says that of an expression. It is None where the function's values count too, and must stay."""
    body = _Body(function, names)
    stores = (each for each in body.assignments if isinstance(each.targets[0], ast.Subscript))
    stored = {each.value for each in stores if has_gradient and has_gradient(each.targets[0], function)}
    uses = {node.value: body.use_of(node, stored) for node in body.assignments}
    vectors = {node: vector for node in body.nodes if (vector := body.rotation_vector(node))}

    def change(node: ast.AST, function: Function, names: Names) -> ast.AST:
        name = called(node, function, names)
        if not isinstance(node, ast.Call):
            return node
        if name in _VECTORS:
            equals = uses.get(node, "APART")
            if equals != "JOINTLY" and not (has_gradient and has_gradient(node, function)):
                equals = "AS_THEY_ARE"
            node.args.insert(0, expression(f"{_MODULE}.{equals}", node.lineno))
        if name in (*_VECTORS, "qr3", "quat_slerp"):
            node.func = expression(f"{_MODULE}.{name}", node.lineno)
        if node in vectors:
            return expression(f"{_MODULE}.of_rotation_vector(Q, V)", node.lineno, Q=node, V=vectors[node])
        return node

    rewrite(function, names, change)


def supply_for_grad(names: Names) -> None:
    """`wp.grad` takes adjoints in the middle of an ordinary run."""
    if any(called(node, f, names) == "grad" for f in names.functions for node in ast.walk(f.tree)):
        for function in names.functions:
            supply(function, names, None)


class _Body:
    def __init__(self, function: Function, names: Names) -> None:
        self.function, self.names = function, names
        self.nodes = list(ast.walk(function.tree))
        self.assignments = [node for node in self.nodes if isinstance(node, ast.Assign)]
        self.arrays = {parameter.arg for parameter in function.parameters}  # or `inputs` and `outputs`

    def use_of(self, assignment: ast.Assign, stored: set[ast.expr]) -> str:
        """What the decomposition that it unpacks must do about equal values, as `device.derivatives` names it."""
        places, targets = _VECTORS.get(self._called(assignment.value)), getattr(assignment.targets[0], "elts", [])
        if not places or len(targets) <= max(places):
            return "APART"
        variables = [ast.unparse(targets[place]) for place in places]
        reads = [node for node in self.nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
        uses = {node for node in reads if node.id in variables}
        for node in self.nodes:
            match node:
                case ast.BinOp(ast.Name() as a, ast.Mult() | ast.MatMult(), ast.Call(_, [ast.Name() as b]) as call):
                    if self._called(call) == "transpose" and sorted([a.id, b.id]) == sorted(variables):
                        uses -= {a, b}
        values = {node for node in reads if node.id == ast.unparse(targets[1])}
        if values and any((sources := self._sources(value)) & uses and not sources & values for value in stored):
            return "REFUSED"  # the vectors would meet their values in another kernel
        return "APART" if uses else "JOINTLY"

    def _sources(self, value: ast.expr) -> set[ast.AST]:
        """All the code that may go into a value, through the variables that it reads."""
        found, seen = set(ast.walk(value)), set[str]()
        while names := {node.id for node in found if isinstance(node, ast.Name)} - seen:
            seen |= names
            for node in self.nodes:
                match node:
                    case ast.Assign([target], given) | ast.AugAssign(target, _, given):
                        found.update(
                            ast.walk(given) if getattr(root_of(target), "id", "") in names - self.arrays else ()
                        )
        return found

    def rotation_vector(self, node: ast.AST) -> ast.expr | None:
        """`w * dt`, for `wp.quat_from_axis_angle(wp.normalize(w), wp.length(w) * dt)`."""
        if not (isinstance(node, ast.Call) and self._called(node) == "quat_from_axis_angle" and len(node.args) == 2):
            return None
        axis = self._value(node.args[0], node.lineno)
        if not (isinstance(axis, ast.Call) and self._called(axis) == "normalize" and axis.args):
            return None

        def without_length(angle: ast.expr) -> ast.expr | None:
            match self._value(angle, node.lineno):
                case ast.Call(_, [vector]) as call if self._called(call) in ("length", "norm_l2"):
                    return cloned(vector) if ast.dump(vector) == ast.dump(axis.args[0]) else None
                case ast.BinOp(a, ast.Mult() | ast.Div() as operator, b) if left := without_length(a):
                    return ast.copy_location(ast.BinOp(left, operator, cloned(b)), node)
                case ast.BinOp(a, ast.Mult() as operator, b) if right := without_length(b):
                    return ast.copy_location(ast.BinOp(right, operator, cloned(a)), node)
            return None

        return without_length(node.args[1])

    def _value(self, node: ast.expr, line: int) -> ast.expr:
        """What a variable was set to, if that would still give the same on `line`."""
        if not isinstance(node, ast.Name) or self.function.bindings[node.id] != 1:
            return node
        setting = next((each for each in self.assignments if ast.unparse(each.targets[0]) == node.id), None)
        if not setting:
            return node
        stores = (n for n in self.nodes if isinstance(getattr(n, "ctx", None), ast.Store) and isinstance(n, ast.expr))
        changed = {name for n in stores if setting.lineno < n.lineno < line for name in _variables(n)}
        return node if changed & _variables(setting) else setting.value

    def _called(self, node: ast.AST) -> str:
        return called(node, self.function, self.names)


def _variables(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
