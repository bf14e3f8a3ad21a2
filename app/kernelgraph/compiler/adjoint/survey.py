"""Which values of a kernel a gradient passes through, and the refusal of code in which it could not."""

import ast
from collections import defaultdict
from collections.abc import Collection

from kernelgraph.compiler.adjoint import calls
from kernelgraph.compiler.pipeline import Unit
from kernelgraph.compiler.reading.names import Function
from kernelgraph.compiler.reading.sources import Sources
from kernelgraph.model.errors import NodeError
from kernelgraph.model.signature.builtins import OPERATORS

NO_GRADIENT = "no gradient: "
_DESCRIPTIONS = ("shape", "ndim", "dtype")
_LOCAL_ARRAYS = ("zeros", "empty", "array")


def refusal(sources: Sources, reason: str, line: int) -> NodeError:
    return sources.error(NO_GRADIENT + reason, line)


class Survey:
    """A name is active if anything that it is ever given depends on one of the `wanted` attributes."""

    def __init__(self, unit: Unit, wanted: Collection[str]) -> None:
        self.unit, self.names, self.wanted = unit, unit.names, wanted
        self.custom = _with_own_gradients(unit.trees)
        self.active: dict[Function, set[str]] = defaultdict(set)  # of each function whose adjoint Warp derives
        self.active[unit.compute] = set()
        for function in self.names.functions:
            if function.tree.name in OPERATORS and function.tree.name not in self.custom:
                self.active[function] = {parameter.arg for parameter in function.parameters}
        before = None
        while before != (before := {function: set(names) for function, names in self.active.items()}):
            for function in before:
                self._spread(function)
        for function in self.active:
            self._check(function)

    def is_active(self, node: ast.AST, function: Function) -> bool:
        if function is self.unit.compute and (path := self._path(node)):
            wanted = (other for other, port in self.unit.arguments.ports.items() if port in self.wanted)
            if any(f"{other}.".startswith(f"{path}.") or path.startswith(f"{other}.") for other in wanted):
                return True
            # A plain kernel may also have given its parameter a value of its own.
            return self.unit.arguments.is_plain and path.partition(".")[0] in self.active[function]
        match node:
            case ast.Name(name):
                return name in self.active[function]
            case ast.Compare() | ast.BoolOp() | ast.BinOp(_, ast.FloorDiv()):
                return False
            case ast.Attribute(_, name) if name in _DESCRIPTIONS:
                return False
            case ast.Subscript(owner):
                return self.is_active(owner, function)
            case ast.Call(_, arguments, keywords) if calls.builtin(node, function, self.names) in calls.OF_MESH:
                return any(self.is_active(mesh, function) for mesh in arguments[:1] or keywords)
            case ast.Call() if calls.is_flat(calls.builtin(node, function, self.names)):
                return False
            case ast.Call(_, arguments, keywords):
                return any(self.is_active(argument, function) for argument in (*arguments, *keywords))
        return any(self.is_active(child, function) for child in ast.iter_child_nodes(node))

    def _path(self, node: ast.AST) -> str:
        """As `Arguments` has it, whatever the kernel calls its parameters. It may be a whole struct, or a component."""
        if isinstance(node, ast.Attribute):
            owner = self._path(node.value)
            return f"{owner}.{node.attr}" if owner and node.attr not in _DESCRIPTIONS else ""
        pairs = zip(self.unit.compute.parameters, self.unit.arguments.parameters, strict=True)
        return next((path for own, path in pairs if isinstance(node, ast.Name) and node.id == own.arg), "")

    def _spread(self, function: Function) -> None:
        for node in ast.walk(function.tree):
            match node:
                case ast.Assign([target], value) | ast.AugAssign(target, _, value) | ast.AnnAssign(target, _, value):
                    if value and self.is_active(value, function):
                        self.active[function] |= {root(part) for part in getattr(target, "elts", [target])}
                case ast.Call(callee):
                    for helper in self.names.definitions.get(self.names.resolve(callee, function), ()):
                        if helper.tree.name not in self.custom:
                            given = helper.arguments_of(node)
                            self.active[helper] |= {name for name in given if self.is_active(given[name], function)}

    def _check(self, function: Function) -> None:
        dropped = {node.value for node in ast.walk(function.tree) if isinstance(node, ast.Expr)}
        for node in (node for statement in function.tree.body for node in ast.walk(statement)):
            if isinstance(node, ast.Call) and (reason := self._objection(node, function, node in dropped)):
                raise refusal(self.unit.kernel_key.sources, reason, node.lineno)

    def _objection(self, call: ast.Call, function: Function, is_statement: bool) -> str | None:
        name, text = calls.builtin(call, function, self.names), ast.unparse(call.func)
        is_helper = self.names.resolve(call.func, function) in self.names.definitions
        if "tile" in name:
            return f"gradients do not flow through tiles, as in {text}; write this kernel with one thread an element"
        if name in _LOCAL_ARRAYS:
            return f"gradients do not flow through an array that {text} makes in a kernel; use a vector or a matrix"
        if name.startswith("atomic_") and not is_statement:
            return f"the result of {text} cannot be had again on the way back; work it out in a node of its own"
        if calls.CHANGING.fullmatch(name) and call.args and isinstance(call.args[0], ast.Attribute):
            return f"{text} changes {ast.unparse(call.args[0])}; copy that to a variable first"
        if not self.is_active(call, function) or text.rpartition(".")[2] in self.custom:
            return None
        changed = calls.changed_by(ast.Expr(call) if is_statement else call, function, self.names)
        if any(argument in changed for argument in (*call.args, *(keyword.value for keyword in call.keywords))):
            return f"{text} changes its arguments here; use a form that returns its results"
        if is_helper or calls.is_smooth(call, function, self.names):
            return None
        if name:
            return f"Warp has no reliable derivative of {text}; write it out, or wrap it and give that a @wp.func_grad"
        return f"the code of {text} is not known; write it as a @wp.func, or give a native function an adj_snippet"


def root(target: ast.expr) -> str:
    """The variable that an assignment changes."""
    while isinstance(target, ast.Attribute | ast.Subscript):
        target = target.value
    return getattr(target, "id", "")


def _with_own_gradients(trees: dict[str, ast.Module]) -> set[str]:
    """The functions whose authors have written their adjoints."""
    found = set()
    for node in (node for tree in trees.values() for node in tree.body if isinstance(node, ast.FunctionDef)):
        for call in (decorator for decorator in node.decorator_list if isinstance(decorator, ast.Call)):
            kind = ast.unparse(call.func).rpartition(".")[2]
            adjoints = [*call.args[1:2], *(keyword.value for keyword in call.keywords if keyword.arg == "adj_snippet")]
            if kind == "func_grad" and call.args:
                found.add(ast.unparse(call.args[0]).rpartition(".")[2])
            elif kind == "func_native" and any(ast.unparse(adjoint) != "None" for adjoint in adjoints):
                found.add(node.name)
    return found
