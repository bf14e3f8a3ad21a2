"""The code that a call reaches."""

import ast
from collections.abc import Iterator

from kernelgraph.compiler.reading.flow import walk
from kernelgraph.compiler.reading.names import Function, Names
from kernelgraph.compiler.reading.syntax import PREFIX


class Calls:
    def __init__(self, names: Names) -> None:
        self.names = names

    def callee(self, call: ast.Call, caller: Function) -> str:
        """As `Names.resolve` has it, also where a pass has written the call."""
        match call.func:
            case ast.Attribute(ast.Name(module), name) if module == f"{PREFIX}wp":
                return f"warp.{name}"
        return self.names.resolve(call.func, caller)

    def helpers(self, node: ast.AST, caller: Function) -> list[Function]:
        """Those that a call may be to."""
        return self.names.definitions.get(self.callee(node, caller), []) if isinstance(node, ast.Call) else []

    def reach(self, node: ast.AST, function: Function) -> Iterator[tuple[ast.AST, Function]]:
        """Every part of `node` and of the helpers that it calls, each with the function that it is in."""
        waiting, seen = [(node, function)], set()
        while waiting:
            node, function = waiting.pop()
            for part in walk(*node.body) if node is function.tree else walk(node):
                yield part, function
                waiting += [(helper.tree, helper) for helper in self.helpers(part, function) if helper not in seen]
                seen.update(self.helpers(part, function))
