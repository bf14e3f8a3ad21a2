"""Whether a number in a kernel may be negative. It serves only hints, so it may err either way."""

import ast
import functools
from collections.abc import Collection

from kernelgraph.compiler.reading.definitions import Definition, Definitions
from kernelgraph.compiler.reading.flow import walk
from kernelgraph.compiler.reading.names import Function, Names
from kernelgraph.compiler.reading.types import Types

_NOT_NEGATIVE = ("tid", "len", "abs", "randu", "length", "length_sq", "sqrt", "exp", "hash_grid_point_id")
_KEEPING_SIGN = ("min", "floor", "ceil", "round", "rint", "trunc", "float", "int", "int32", "int64")


class Signs:
    def __init__(self, names: Names, types: Types, not_negative: Collection[str]) -> None:
        """`not_negative` names the inputs that are known to be so."""
        self.names, self.types, self.not_negative = names, types, not_negative
        self.definitions = functools.cache(lambda function: Definitions(function, names))
        self.owners = {node: function for function in names.functions for node in walk(function.tree)}
        self.parents = {child: node for node in self.owners for child in ast.iter_child_nodes(node)}
        self._stores: dict[Definition, bool] = {None: False}

    def may_be_negative(self, node: ast.expr, modulus: ast.expr | None = None) -> bool:
        """A sum that includes `modulus`, as `i + n - 1` does, is taken not to be."""
        may_be = functools.partial(self.may_be_negative, modulus=modulus)
        if numbers := self.types.numbers(node):
            return min(numbers) < 0
        match node:
            case ast.BinOp(left, ast.Add() | ast.Sub() as op, right):
                sums = (part for part in walk(node) if isinstance(part, ast.BinOp) and isinstance(part.op, ast.Add))
                if modulus and ast.dump(modulus) in [ast.dump(term) for s in sums for term in (s.left, s.right)]:
                    return False
                return isinstance(op, ast.Sub) or may_be(left) or may_be(right)
            case ast.BinOp(left, ast.BitAnd(), right):
                return may_be(left) and may_be(right)
            case ast.BinOp(left, ast.Mod(), right):
                return self.may_be_negative(left, right)
            case ast.BinOp(left, ast.Mult(), right):
                return ast.dump(left) != ast.dump(right) and (may_be(left) or may_be(right))
            case ast.BinOp(left):
                return may_be(left)
            case ast.Subscript(ast.Attribute(_, "shape")):
                return False
            case ast.Attribute():
                return ast.unparse(node).partition(".")[2] not in self.not_negative
            case ast.Name():
                return any(map(self._may_be_set_negative, self.definitions(self.owners[node]).reaching.get(node, ())))
            case ast.Call(callee, arguments):
                name = self.names.resolve(callee, self.owners[node]).removeprefix("warp.")
                if name in ("max", "clamp"):
                    return all(map(may_be, arguments[:2]))
                if name == "randi" and arguments[1:]:
                    return may_be(arguments[1])
                return any(map(may_be, arguments)) if name in _KEEPING_SIGN else name not in _NOT_NEGATIVE
        return True

    def _may_be_set_negative(self, store: Definition) -> bool:
        if isinstance(store, ast.arg) and self.owners[store].is_kernel:
            return store.arg not in self.not_negative
        if store and store not in self._stores:
            self._stores[store] = False  # for a variable that depends on itself
            self._stores[store] = any(map(self.may_be_negative, self._values(store)))
        return self._stores[store]

    def _values(self, store: ast.Name | ast.arg) -> list[ast.expr]:
        """What decides the sign of a variable where it is set."""
        match self.parents[store]:
            case ast.AugAssign(_, ast.Sub()):
                return [ast.List([])]  # of which nothing is known
            case ast.Assign(_, value) | ast.For(_, ast.Call(_, [value, _, *_])):
                return [value]
            case ast.AugAssign(ast.Name() as target, op, value):
                return [target, value] if isinstance(op, ast.Add | ast.Mult) else [target]
            case ast.Tuple() as targets if isinstance(assignment := self.parents[targets], ast.Assign):
                return [assignment.value]
        return self._arguments(store) if isinstance(store, ast.arg) else []

    def _arguments(self, parameter: ast.arg) -> list[ast.expr]:
        helper, found = self.owners[parameter], list[ast.expr]()
        for call, caller in self.owners.items():
            if isinstance(call, ast.Call) and helper in self._helpers(call, caller):
                found += [value for name, value in helper.arguments_of(call).items() if name == parameter.arg]
        return found

    def _helpers(self, call: ast.Call, caller: Function) -> list[Function]:
        return self.names.definitions.get(self.names.resolve(call.func, caller), [])
