"""Which arrays a kernel may read and write, and what its ids are ids of.

It follows aliases, structs, tuples and helpers, and ignores the order of statements. An array that goes to code which
cannot be read counts as both read and written.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from kernelgraph.model.signature.builtins import WRITERS, is_builtin, is_reference, set_in_place
from kernelgraph.model.signature.meanings import Function, Imported, Struct

_STRUCTURE = re.compile(r"warp\.(?:tile_)?(mesh|hash_grid|volume|bvh)_\w+")
_DEEPEST = 8  # structs and tuples within each other, which a loop could otherwise nest for ever


class _Part(NamedTuple):
    """Something in a value that came from an argument."""

    path: str  # a parameter, or a member of one, such as "camera.position"
    rank: int  # what is left of it after any indices
    members: tuple[str, ...] = ()  # that lead to it, if the value is a struct or a tuple


_Parts: TypeAlias = frozenset[_Part]
_NOTHING: _Parts = frozenset()


@dataclass
class Effects:
    """All are by path."""

    used: set[str] = field(default_factory=set)  # in any way, if only for its shape
    read: set[str] = field(default_factory=set)  # an atomic operation whose result is dropped does not count
    written: set[str] = field(default_factory=set)
    structures: dict[str, str] = field(default_factory=dict)  # such as "mesh"
    stray_id: str = ""  # a built-in that is given an id which is not one of the kernel's single values


def effects_of(kernel: Function, ranks: Mapping[str, int]) -> Effects:
    """`ranks` has the rank of each path."""
    arguments: dict[str, _Parts] = defaultdict(frozenset)
    for path, rank in ranks.items():
        parameter, *members = path.split(".")
        arguments[parameter] |= {_Part(path, rank, tuple(members))}
    reader = _Reader(ranks)
    reader.run(kernel, arguments)
    return reader.effects


class _Reader:
    def __init__(self, ranks: Mapping[str, int]) -> None:
        self.ranks, self.effects = ranks, Effects()
        self._returned: dict[tuple[Function, tuple[_Parts, ...]], _Parts] = {}

    def run(self, function: Function, arguments: Mapping[str, _Parts]) -> _Parts:
        given = {name: arguments.get(name, _NOTHING) for name in function.parameters}
        if (key := (function, tuple(given.values()))) not in self._returned:
            self._returned[key] = _NOTHING  # stops a recursion, which Warp then reports
            self._returned[key] = _Call(self, function, given).run()
        return self._returned[key]

    def note(self, parts: Iterable[_Part], *effects: set[str]) -> None:
        for paths in effects:
            paths.update(part.path for part in parts if self.ranks[part.path])


class _Call:
    """One function, for one set of arguments."""

    def __init__(self, reader: _Reader, function: Function, arguments: dict[str, _Parts]) -> None:
        self.reader, self.effects, self.function = reader, reader.effects, function
        stores = (n.id for n in ast.walk(function.tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
        self.locals = dict.fromkeys(stores, _NOTHING) | arguments
        self.returned = _NOTHING

    def run(self) -> _Parts:
        before = None
        while before != (before := dict(self.locals)):  # in a loop, a later statement can affect an earlier one
            for statement in self.function.tree.body:
                self.execute(statement)
        return self.returned

    def execute(self, node: ast.AST) -> None:
        match node:
            case ast.Assign(targets, value):
                for target in targets:
                    self.assign(target, self.evaluate(value))
            case ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.evaluate(value))
            case ast.AugAssign(target, _, value):
                self.evaluate(value)
                self.reader.note(self.locate(target), self.effects.read, self.effects.written)
            case ast.Return(ast.expr() as value):
                self.returned |= self.evaluate(value)
            case ast.Expr(ast.Call() as call):
                self.call(call, is_dropped=True)
            case ast.expr():
                self.evaluate(node)
            case _:
                for child in ast.iter_child_nodes(node):
                    self.execute(child)

    def assign(self, target: ast.expr, value: _Parts) -> None:
        match target:
            case ast.Name(name):
                self.locals[name] |= value
            case ast.Tuple(targets) | ast.List(targets):
                for position, part in enumerate(targets):
                    self.assign(part, _member(value, str(position)))
            case ast.Attribute(owner, name) if not any(map(self.is_element, self.locate(owner))):
                self.assign(owner, _inside(value, name))
            case _:
                self.reader.note(filter(self.is_element, self.locate(target)), self.effects.written)
                self.escape(value)

    def is_element(self, part: _Part) -> bool:
        """Or a row, or a whole array: anything that is in an array's memory."""
        return not part.members and self.reader.ranks[part.path] > 0

    def evaluate(self, node: ast.expr) -> _Parts:
        """An element that an expression names is read, and what is left is a copy of it."""
        parts = self.locate(node)
        elements = {part for part in parts if self.is_element(part) and not part.rank}
        self.reader.note(elements, self.effects.read)
        return parts - elements

    def locate(self, node: ast.expr) -> _Parts:
        parts = self._locate(node)
        self.effects.used.update(part.path for part in parts if not part.members)
        return parts

    def _locate(self, node: ast.expr) -> _Parts:
        match node:
            case ast.Name(name):
                return self.locals.get(name, _NOTHING)
            case ast.Attribute(owner, name):
                parts = self.locate(owner)
                self.escape(part for part in parts if not part.members and name not in ("shape", "ndim", "dtype"))
                return _member(parts, name) | {part for part in parts if self.is_element(part) and not part.rank}
            case ast.Subscript(owner, index):
                self.evaluate(index)
                count = sum(not isinstance(each, ast.Slice) for each in getattr(index, "elts", [index]))
                return frozenset(
                    part._replace(members=part.members[1:])
                    if part.members
                    else _Part(part.path, max(part.rank - count, 0))
                    for part in self.locate(owner)
                )
            case ast.Tuple(values):
                return _NOTHING.union(*(_inside(self.evaluate(value), str(k)) for k, value in enumerate(values)))
            case ast.IfExp(test, first, second):
                self.evaluate(test)
                return self.evaluate(first) | self.evaluate(second)
            case ast.Call():
                return self.call(node)
        for child in ast.iter_child_nodes(node):  # an operator on a struct is a helper's
            self.escape(self.evaluate(child) if isinstance(child, ast.expr) else ())
        return _NOTHING

    def meaning(self, callee: ast.expr) -> Any:
        is_local = any(isinstance(part, ast.Name) and part.id in self.locals for part in ast.walk(callee))
        return None if is_local else self.function.module.meaning(callee)

    def call(self, node: ast.Call, is_dropped: bool = False) -> _Parts:
        callee = self.meaning(node.func)
        name = callee.name if isinstance(callee, Imported) else ""
        expressions = {str(k): value for k, value in enumerate(node.args)} | {
            str(k.arg): k.value for k in node.keywords
        }
        if name in ("warp.static", "warp.len", "warp.type"):
            for expression in expressions.values():
                self.locate(expression)
            return _NOTHING
        given = {key: self.evaluate(expression) for key, expression in expressions.items()}
        if isinstance(callee, Function):
            return self.call_helper(callee, expressions, given)
        if isinstance(callee, Struct):
            members = {str(position): member for position, member in enumerate(callee.members)}
            return _NOTHING.union(*(_inside(parts, members.get(key, key)) for key, parts in given.items()))
        if name in ("warp.where", "warp.select", "warp.uint64", "warp.handle"):
            return _NOTHING.union(*given.values())
        if name == "warp.address_of" or (not is_builtin(name) and self.function.module.has_references):
            for expression in expressions.values():
                self.reader.note(filter(self.is_element, self.locate(expression)), self.effects.written)
        if not is_builtin(name):
            self.escape(_NOTHING.union(*given.values()))
            return _NOTHING

        if structure := _STRUCTURE.fullmatch(name):
            if not (ids := given.get("0") or given.get("id", _NOTHING)) and given and "_next" not in name:
                self.effects.stray_id = ast.unparse(node.func)
            for part in ids:
                self.effects.structures.setdefault(part.path, structure[1].replace("_", ""))
        for expression in set_in_place(name, node):
            self.reader.note(self.locate(expression), self.effects.written)
        if name.startswith(WRITERS):
            target = next((key for key in ("0", "arr", "a") if key in given), "")
            self.reader.note(given.get(target, _NOTHING), self.effects.written)
            given |= {target: _NOTHING} if is_dropped else {}
        self.reader.note(_NOTHING.union(*given.values()), self.effects.read)
        return _NOTHING

    def call_helper(self, helper: Function, expressions: dict[str, ast.expr], given: dict[str, _Parts]) -> _Parts:
        names = {str(position): name for position, name in enumerate(helper.parameters)}
        references = [
            each.arg for each in ast.walk(helper.tree.args) if isinstance(each, ast.arg) and is_reference(each)
        ]
        for key in (key for key in given if names.get(key, key) in references):
            self.reader.note(filter(self.is_element, self.locate(expressions[key])), self.effects.written)
        returned = self.reader.run(helper, {names.get(key, key): parts for key, parts in given.items()})
        return returned | (self.call_helper(helper.overloaded, expressions, given) if helper.overloaded else _NOTHING)

    def escape(self, parts: Iterable[_Part]) -> None:
        parts = list(parts)
        self.effects.used.update(part.path for part in parts)
        self.reader.note([part for part in parts if part.rank], self.effects.read, self.effects.written)


def _member(parts: _Parts, name: str) -> _Parts:
    return frozenset(part._replace(members=part.members[1:]) for part in parts if part.members[:1] == (name,))


def _inside(parts: _Parts, name: str) -> _Parts:
    return frozenset(part._replace(members=(name, *part.members)[:_DEEPEST]) for part in parts)
