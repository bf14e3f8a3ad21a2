"""How a kernel touches each of its arrays. The passes on its text read this, or the `Facts` drawn from it.

The code is run on symbols in place of numbers, through local aliases and into helper functions. A name that is given
a value in a branch or a loop stands for everything that it is ever given.
"""

import ast
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from kernelgraph.compiler.reading.arguments import Arguments
from kernelgraph.compiler.reading.callees import changed_arguments, changes_arguments, is_cast
from kernelgraph.compiler.reading.names import STRUCT, Function, Names
from kernelgraph.compiler.reading.sources import Sources
from kernelgraph.compiler.reading.symbols import (
    NOTHING,
    Attributes,
    Index,
    MeshPart,
    Symbol,
    Symbols,
    View,
    arithmetic,
    index_in,
    references_in,
    views_in,
)
from kernelgraph.compiler.reading.syntax import subscripts
from kernelgraph.model.errors import suggest
from kernelgraph.model.signature.builtins import WRITERS, is_builtin, is_reference

UNROLLED = 16  # the longest loop that Warp unrolls
_OPERATIONS = {ast.Add: "add", ast.Sub: "sub", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"}


@dataclass(frozen=True)
class Access:
    view: View
    verb: str  # "reads", "writes", "updates" (atomically) or "hands on"
    line: int
    operation: str = ""  # of an update whose result is not used, such as "add"


@dataclass
class Analysis:
    accesses: set[Access] = field(default_factory=set)
    views: dict[ast.expr, set[View]] = field(default_factory=lambda: defaultdict(set))  # what each name can be
    stores: dict[ast.expr, list[View]] = field(default_factory=dict)  # the targets that are whole elements
    hazards: dict[int, str] = field(default_factory=dict)  # by line: whatever rules out threads, besides indices
    uses_tiles: bool = False
    loop: int | None = None  # the line of one that Warp does not unroll


def analyse(
    compute: Function, names: Names, ranks: Mapping[str, int], arguments: Arguments, sources: Sources
) -> Analysis:
    """`ranks` holds every attribute. Raises for one that does not exist, and for a write to an input."""
    interpreter = _Interpreter(names, ranks, arguments, sources)
    given = [interpreter.at(path) for path in arguments.parameters]
    for parameter, symbol in zip(compute.parameters, given, strict=True):
        if isinstance(symbol, View) and not symbol.rank:
            interpreter.single_values[compute, parameter.arg] = frozenset([symbol])
    interpreter.run(compute, tuple(frozenset([symbol]) for symbol in given))
    return interpreter.result


class _Interpreter:
    def __init__(self, names: Names, ranks: Mapping[str, int], arguments: Arguments, sources: Sources) -> None:
        self.names, self.ranks, self.arguments, self.sources = names, ranks, arguments, sources
        self.result = Analysis()
        self.returns: dict[tuple[Function, tuple[Symbols, ...]], Symbols] = {}
        self.single_values: dict[tuple[Function, str], Symbols] = {}  # among the kernel's parameters

    def at(self, path: str) -> View | Attributes:
        port = self.arguments.ports.get(path)
        return View(port, self.ranks[port]) if port else Attributes(path)

    def run(self, function: Function, arguments: tuple[Symbols, ...]) -> Symbols:
        if (function, arguments) not in self.returns:
            self.returns[function, arguments] = NOTHING  # stops a recursion, which Warp then reports
            self.returns[function, arguments] = _Call(self, function).run(arguments)
        return self.returns[function, arguments]


class _Call:
    """One function, for one set of arguments."""

    def __init__(self, interpreter: _Interpreter, function: Function) -> None:
        self.interpreter, self.function = interpreter, function
        self.result = interpreter.result
        self.locals: dict[str, Symbols] = {}
        self.overwritten: set[str] = set()  # names that a call may set, as `wp.hash_grid_query_next` does its index
        self.returned = NOTHING
        self.unused: set[ast.expr] = set()  # calls whose results are dropped
        self.nested = {
            node.id
            for statement in function.tree.body
            for node in (ast.walk(statement) if hasattr(statement, "body") else ())
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and function.bindings[node.id] > 1
        }

    def run(self, arguments: tuple[Symbols, ...]) -> Symbols:
        before = None
        while before != (self.locals, self.overwritten):  # in a loop, a later statement can affect an earlier one
            before = dict(self.locals), set(self.overwritten)
            for parameter, argument in zip(self.function.parameters, arguments, strict=True):
                self.bind(parameter.arg, argument)
            for statement in self.function.tree.body:
                self.execute(statement)
        return self.returned

    def bind(self, name: str, value: Symbols) -> None:
        index = None if name in self.nested or name in self.overwritten else index_in(value)
        self.locals[name] = references_in(self.locals.get(name, NOTHING) | value) | frozenset([index] if index else [])

    def execute(self, statement: ast.AST) -> None:
        match statement:
            case ast.Assign([ast.Tuple(targets)], ast.Call(callee)) if self.resolve(callee) == "warp.tid":
                for axis, target in enumerate(targets):
                    self.assign(target, frozenset([Index(axis, 1, 0)]))
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                for target, symbols in zip(targets, [self.evaluate(value) for value in values], strict=False):
                    self.assign(target, symbols)
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.evaluate(value))
            case ast.AugAssign(target, op, value):
                self.evaluate(value)
                self.assign(target, NOTHING, "updates", _OPERATIONS.get(type(op), ""))
            case ast.Return(ast.expr() as value):
                self.returned |= references_in(self.evaluate(value))
            case ast.expr():
                self.evaluate(statement)
            case ast.Expr(value):
                self.unused.add(value)
                self.evaluate(value)
            case _:
                if isinstance(statement, ast.While) or (isinstance(statement, ast.For) and not self.unrolls(statement)):
                    self.result.loop = self.result.loop or statement.lineno
                for child in ast.iter_child_nodes(statement):
                    self.execute(child)

    def unrolls(self, loop: ast.For) -> bool:
        arguments = (
            loop.iter.args if isinstance(loop.iter, ast.Call) and self.resolve(loop.iter.func) == "warp.range" else []
        )
        numbers = [
            number for part in arguments if (number := self.interpreter.names.integer(part, self.function)) is not None
        ]
        return 0 < len(numbers) == len(arguments) <= 3 and numbers[2:] != [0] and len(range(*numbers)) <= UNROLLED

    def assign(self, target: ast.expr, value: Symbols, verb: str = "writes", operation: str = "") -> None:
        if isinstance(target, ast.Name):
            self.touch(self.interpreter.single_values.get((self.function, target.id), ()), "reads", target)
            self.bind(target.id, value)
            return
        if isinstance(target, ast.Tuple):  # of a call's results
            for part in target.elts:
                self.assign(part, NOTHING)
            return
        self.hand_on(value, target)
        destination = self.locate(target)
        self.touch(destination, verb, target, operation)
        if isinstance(target, ast.Subscript) and verb == "writes":
            arrays = self.result.views.get(target.value, ())
            is_whole = [array.rank for array in arrays] == [len(subscripts(target.slice))]
            self.result.stores[target] = views_in(destination) if is_whole else []
        for bundle in (symbol for symbol in destination if isinstance(symbol, Attributes)):
            raise self.error(f"{bundle.path} is a bundle; write to its attributes, and the rest passes through", target)
        for view in views_in(destination):
            if view.rank and isinstance(target, ast.Attribute):
                raise self.error(f"{view.port} is an array; write its elements, as in {view.port}[i] = ...", target)

    def evaluate(self, node: ast.expr) -> Symbols:
        """What an expression can be. An element that it names is read."""
        value = self.locate(node)
        self.touch([view for view in views_in(value) if not view.rank], "reads", node)
        return value

    def locate(self, node: ast.expr) -> Symbols:
        match node:
            case ast.Constant(int(number)):
                return frozenset([Index(0, 0, number)])
            case ast.BinOp(left, op, right):
                return arithmetic(index_in(self.evaluate(left)), op, index_in(self.evaluate(right)))
            case ast.Name(name) if name in self.function.bindings:
                value = self.interpreter.single_values.get((self.function, name))
                return value or self.remember(node, self.locals.get(name, NOTHING))
            case ast.Name() | ast.Attribute() if not (meaning := self.resolve(node)).startswith("?"):
                if meaning in self.interpreter.names.definitions:  # passed as an argument, to be called elsewhere
                    self.call_helper(meaning, [], {})
            case ast.Attribute(owner, name):
                members = (self.member(symbol, name, node) for symbol in self.locate(owner))
                return self.remember(node, frozenset(filter(None, members)))
            case ast.Subscript(owner, index):
                return frozenset(self.indexed(self.locate(owner), subscripts(index)))
            case ast.IfExp(test, body, other):
                self.evaluate(test)
                return references_in(self.evaluate(body) | self.evaluate(other))
            case ast.Call():
                return self.call(node)
            case _:
                for child in ast.iter_child_nodes(node):
                    if isinstance(child, ast.expr):
                        self.hand_on(self.evaluate(child), node)
        return NOTHING

    def remember(self, node: ast.expr, value: Symbols) -> Symbols:
        self.result.views[node].update(view for view in views_in(value) if view.rank)
        return value

    def member(self, owner: Symbol, name: str, node: ast.expr) -> Symbol | None:
        if isinstance(owner, Attributes):
            known = [*self.interpreter.arguments.ports, *sorted(self.interpreter.arguments.structs)]
            if f"{owner.path}.{name}" in known:
                return self.interpreter.at(f"{owner.path}.{name}")
            paths = (other.rpartition(".") for other in known)
            hint = suggest(name, (member for path, _, member in paths if path == owner.path))
            other = "or " * bool(hint)
            if self.interpreter.arguments.is_plain:
                raise self.error(f"{owner.path} has no member '{name}'{hint}", node)
            if "." not in owner.path:
                raise self.error(
                    f"the node has no {owner.path[:-1]} '{name}'{hint} ({other}add it as an attribute)", node
                )
            advice = (
                "add it upstream, as a Set Attribute node does"
                if owner.path.startswith("inputs")
                else "add it to the port's attributes"
            )
            raise self.error(f"{owner.path} has no attribute '{name}'{hint} ({other}{advice})", node)
        if isinstance(owner, MeshPart) and owner.rank != 1:
            return MeshPart(owner.rank // 2)
        if isinstance(owner, View) and not owner.rank:  # a component, such as `.x`
            return owner
        if isinstance(owner, View) and name not in ("shape", "ndim", "dtype"):
            self.hand_on([owner], node)
        return None

    def indexed(self, owners: Symbols, indices: list[ast.expr]) -> list[Symbol]:
        values = [index_in(self.evaluate(index)) for index in indices]
        is_slice = bool(indices) and isinstance(indices[0], ast.Slice)
        results: list[Symbol] = [MeshPart(part.rank * is_slice) for part in owners if isinstance(part, MeshPart)]
        for view in views_in(owners):
            for index, value in zip(indices[: view.rank], values, strict=False):
                if isinstance(index, ast.Slice):
                    view = replace(view, sliced=True)
                else:
                    view = replace(view, rank=view.rank - 1, indices=view.indices + (() if view.sliced else (value,)))
            results.append(view)
        return results

    def call(self, node: ast.Call) -> Symbols:
        callee = self.resolve(node.func)
        if callee == "warp.tid":
            return frozenset([Index(0, 1, 0)])
        if callee in ("warp.static", "warp.len", "warp.type"):
            for argument in node.args if callee != "warp.static" else ():
                self.locate(argument)
            return NOTHING
        positional = [self.evaluate(argument) for argument in node.args]
        named = {keyword.arg: self.evaluate(keyword.value) for keyword in node.keywords}
        helpers = self.interpreter.names.definitions.get(callee, [])
        if changes_arguments(node, self.function, self.interpreter.names):
            for argument in (*node.args, *(keyword.value for keyword in node.keywords)):
                if isinstance(argument, ast.Name) and index_in(self.locals.get(argument.id, NOTHING)):
                    self.overwritten.add(argument.id)
                    self.locals[argument.id] = NOTHING
        if helpers:
            return self.call_helper(callee, positional, named, node)
        everything = NOTHING.union(*positional, *named.values())
        if callee == "warp.hash_grid_point_id" and len(positional) == 2 and index_in(positional[1]) == Index(0, 1, 0):
            grids = [view.port for view in views_in(positional[0]) if not view.indices]
            return frozenset(Index(0, 1, 0, grid) for grid in grids)
        if callee == "warp.mesh_get":
            self.touch(everything, "reads", node)
            return frozenset([MeshPart(2)])
        if callee in ("warp.where", "warp.select"):
            return references_in(everything)
        if not is_builtin(callee) and not is_cast(node.func, self.function, self.interpreter.names):
            self.hand_on(everything, node)
            if callee != STRUCT:
                self.hazard(f"calls {ast.unparse(node.func)}, whose code is not known", node)
            return NOTHING

        if "tile" in callee or callee == "warp.block_dim":
            self.result.uses_tiles = True
            self.hazard("uses tiles, whose memory all threads would share", node)
        elif callee in ("warp.print", "warp.printf"):
            self.hazard("prints, and the lines should come in order", node)
        elif callee == "warp.address_of":
            self.hand_on(everything, node)
            self.hazard(f"calls {ast.unparse(node.func)}", node)
        elif callee.startswith("warp.volume_store"):
            raise self.error("a volume is an input, and inputs are read-only; write its values to an output", node)
        for argument in changed_arguments(node, self.function, self.interpreter.names):
            for view in filter(self.is_read_only, views_in(self.locate(argument))):
                reason = f"{ast.unparse(node.func)} changes {ast.unparse(argument)}, but {view.port} is read-only"
                raise self.error(f"{reason}; copy it to a variable first, or use an output", node)
        if callee.startswith(WRITERS):
            written = positional.pop(0) if positional else named.pop("arr" if "arr" in named else "a", NOTHING)
            if callee.startswith("warp.atomic_"):
                written = frozenset(self.indexed(written, node.args[1:]))
            operation = callee.removeprefix("warp.atomic_") if node in self.unused else ""
            self.touch(written, "updates" if "atomic" in callee else "writes", node, operation)
        self.touch(views_in(NOTHING.union(*positional, *named.values())), "reads", node)
        return NOTHING

    def call_helper(
        self, callee: str, positional: list[Symbols], named: dict[str | None, Symbols], node: ast.expr | None = None
    ) -> Symbols:
        returned = NOTHING
        for helper in self.interpreter.names.definitions[callee]:
            given = dict(zip((parameter.arg for parameter in helper.parameters), positional, strict=False))
            arguments = tuple(given.get(name.arg) or named.get(name.arg, NOTHING) for name in helper.parameters)
            for parameter, argument in zip(helper.parameters, arguments, strict=True):
                if node and is_reference(parameter):
                    self.touch(argument, "writes", node)
            returned |= self.interpreter.run(helper, arguments)
        return returned

    def touch(self, symbols: Collection[Symbol], verb: str, node: ast.expr, operation: str = "") -> None:
        if verb in ("writes", "updates") and any(isinstance(symbol, MeshPart) for symbol in symbols):
            raise self.error("a mesh is an input, and inputs are read-only; write its points to an output", node)
        for view in views_in(symbols):
            if verb in ("writes", "updates") and self.is_read_only(view):
                raise self.error(f"{view.port} is an input, and inputs are read-only; write to an output", node)
            is_copy = verb != "hands on" and not self.interpreter.ranks[view.port]
            self.result.accesses.add(Access(view, "reads" if is_copy else verb, node.lineno, operation))

    def is_read_only(self, view: View) -> bool:
        """Each thread of a plain kernel has its own copy of a single value, which it may change."""
        is_copy = self.interpreter.arguments.is_plain and not self.interpreter.ranks[view.port]
        return view.port.startswith("inputs.") and not is_copy

    def hand_on(self, symbols: Iterable[Symbol], node: ast.expr) -> None:
        """Arrays go where they cannot be followed: into a struct, a tuple or unknown code."""
        for symbol in references_in(symbols):
            if isinstance(symbol, MeshPart):
                advice = "pass the mesh's id on, and call wp.mesh_get where it is needed"
                raise self.error(f"a mesh is read-only, and here its arrays might be written to; {advice}", node)
            views = [symbol]
            if isinstance(symbol, Attributes):
                views = [
                    self.interpreter.at(symbol.path + part) for part in self.interpreter.arguments.within(symbol.path)
                ]
            self.touch(views, "hands on", node)
            self.hazard("puts an array where its uses cannot be followed", node)

    def hazard(self, reason: str, node: ast.expr) -> None:
        self.result.hazards[node.lineno] = reason

    def resolve(self, node: ast.expr) -> str:
        return self.interpreter.names.resolve(node, self.function)

    def error(self, message: str, node: ast.expr) -> Exception:
        return self.interpreter.sources.error(message, node.lineno)
