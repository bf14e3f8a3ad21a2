"""Which of a kernel's expressions may have a gradient, for the passes that choose between forms of a built-in."""

import ast
from collections import defaultdict
from collections.abc import Collection

from kernelgraph.compiler.adjoint.meshes import OF_MESH
from kernelgraph.compiler.kernel.builtins import BUILTINS
from kernelgraph.compiler.passes.builtins import called
from kernelgraph.compiler.pipeline import Unit
from kernelgraph.compiler.reading.names import Function
from kernelgraph.compiler.reading.sources import Sources
from kernelgraph.compiler.reading.syntax import root_of
from kernelgraph.model.errors import NodeError
from kernelgraph.model.signature.builtins import OPERATORS

NO_GRADIENT = "no gradient: "
_DESCRIPTIONS = ("shape", "ndim", "dtype")


def refusal(sources: Sources, reason: str, line: int) -> NodeError:
    return sources.error(NO_GRADIENT + reason, line)


class Survey:
    """A name is active if anything that it is ever given depends on one of the `wanted` attributes."""

    def __init__(self, unit: Unit, wanted: Collection[str]) -> None:
        self.unit, self.names, self.wanted = unit, unit.names, wanted
        self.custom = _with_own_gradients(unit.trees)
        self.active: dict[Function, set[str]] = defaultdict(set)  # of each function that is differentiated
        self.active[unit.compute] = set()
        for function in self.names.functions:
            if function.tree.name in OPERATORS and function.tree.name not in self.custom:
                self.active[function] = {parameter.arg for parameter in function.parameters}
        before = None
        while before != (before := {function: set(names) for function, names in self.active.items()}):
            for function in before:
                self._spread(function)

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
            case ast.Call(_, arguments, keywords) if called(node, function, self.names) in OF_MESH:
                return any(self.is_active(mesh, function) for mesh in arguments[:1] or keywords)
            case ast.Call() if (row := BUILTINS.get(called(node, function, self.names))) and row.derivative == "zero":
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
                        self.active[function] |= {
                            getattr(root_of(part), "id", "") for part in getattr(target, "elts", [target])
                        }
                case ast.Call(callee):
                    for helper in self.names.definitions.get(self.names.resolve(callee, function), ()):
                        if helper.tree.name not in self.custom:
                            given = helper.arguments_of(node)
                            self.active[helper] |= {name for name in given if self.is_active(given[name], function)}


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
