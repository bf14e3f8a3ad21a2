"""One kernel's modules as top-level statements, and what the names in those refer to."""

import ast
import functools
import importlib
import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kernelgraph.compiler import device
from kernelgraph.compiler.reading.syntax import PREFIX, root_of
from kernelgraph.export.warp_script.listing import Listing
from kernelgraph.export.warp_script.scopes import global_uses, is_binding, name_of
from kernelgraph.model.errors import InputError

SUPPORT = "kernelgraph.export.warp_script.support"
_ALLOWED = {"warp", "numpy", *sys.stdlib_module_names}
_MUTABLE = ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp, ast.GeneratorExp, ast.NamedExpr
_PURE = {"warp", "math", "bool", "int", "float", "len", "min", "max", "abs", "round"}


class Symbol(NamedTuple):
    module: str
    name: str  # empty for the module itself


_WITHOUT_SCIPY = {Symbol("kernelgraph.runtime.launching.orientation", "_components"): Symbol(SUPPORT, "components")}


class Module(NamedTuple):
    tree: ast.Module
    listings: Sequence[Listing]  # the texts that its statements come from, by their offsets


@dataclass(eq=False)
class Block:
    """A top-level statement."""

    module: str
    tree: ast.stmt
    listing: Listing
    binds: list[Symbol] = field(default_factory=list)
    is_state: bool = False  # running it has an effect, or makes something that can change

    @property
    def is_import(self) -> bool:
        return isinstance(self.tree, ast.Import | ast.ImportFrom)

    @property
    def is_ours(self) -> bool:
        return is_ours(self.module)


class Use(NamedTuple):
    node: ast.AST
    symbol: Symbol | None  # None for a name that is left to Python or to Warp
    local_names: frozenset[str]


def is_ours(module: str) -> bool:
    return module.partition(".")[0] == "kernelgraph"


@functools.cache
def _our_listing(module: str) -> Listing:
    return Listing(inspect.getsource(importlib.import_module(module)))


class Modules:
    """Kernelgraph's own modules are read as they are met, since only single definitions are taken from them."""

    def __init__(self, given: Mapping[str, Module]) -> None:
        self._given = given
        self.blocks: list[Block] = []  # in the order in which they run
        self.bindings: dict[Symbol, list[Block]] = {}
        self._aliases = dict(_WITHOUT_SCIPY)
        self._starred: dict[str, list[str]] = {}
        self._uses: dict[Block, list[Use]] = {}

    def load(self, module: str) -> None:
        if module in self._starred:
            return
        self._starred[module] = []
        tree, listings = self._given.get(module) or (_our_listing(module).parse(), [_our_listing(module)])
        supplied = [] if is_ours(module) else ast.parse(f"import warp as {PREFIX}wp").body
        bound = [name_of(node) for statement in tree.body for node, _ in global_uses(statement) if is_binding(node)]
        for statement in (*supplied, *tree.body):
            listing = next((each for each in listings[::-1] if each.offset < statement.lineno), listings[0])
            if ast.unparse(getattr(statement, "test", statement)) == "__name__ == '__main__'":
                parts = getattr(statement, "orelse", [])  # it was not run in the graph
            elif isinstance(statement, ast.Import | ast.ImportFrom):
                parts = [ast.copy_location(ast.Pass(), statement), *self._imports(module, statement, bound)]
            else:
                parts = [statement]
            for part in parts:
                self._add(Block(module, part, listing))

    def _imports(
        self, module: str, statement: ast.Import | ast.ImportFrom, bound: list[str | None]
    ) -> Iterator[ast.stmt]:
        """One statement for each name from outside. A name from another of the modules is an alias."""
        source = "." * statement.level + (statement.module or "") if isinstance(statement, ast.ImportFrom) else None
        for alias in statement.names:
            name, origin = str(name_of(alias)), source or alias.name
            if origin in self._given:
                self.load(origin)
            if alias.name == "*":
                self._starred[module].append(origin)
            elif not (origin in self._given or (source and is_ours(source))):
                whole = f"import {name}\n" * (not source and not alias.asname and name != alias.name)
                yield from ast.parse(f"{whole}{f'from {source} ' * bool(source)}import {ast.unparse(alias)}").body
            elif source and bound.count(name) > 1:  # it is bound again here, which the other module must not see
                self._aliases[Symbol(module, f"{PREFIX}{name}")] = Symbol(source, alias.name)
                yield from ast.parse(f"{name} = {PREFIX}{name}").body
            else:
                self._aliases[Symbol(module, name)] = Symbol(origin, alias.name if source else "")

    def _add(self, block: Block) -> None:
        tree, nodes = block.tree, [node for node, _ in global_uses(block.tree)]
        changed: list[ast.expr] = []
        if isinstance(tree, ast.FunctionDef):  # an adjoint goes with its function
            hooks = (d for d in tree.decorator_list if ast.unparse(d).partition("(")[0].endswith(("_grad", "_replay")))
            changed = [hook.args[0] for hook in hooks if isinstance(hook, ast.Call) and hook.args]
        elif not isinstance(tree, ast.ClassDef):
            places = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute | ast.Subscript))
            changed = [place for place in places if not isinstance(place.ctx, ast.Load)]
        owners = (self._owner(block.module, place) for place in changed)
        is_dotted = isinstance(tree, ast.Import) and "." in tree.names[0].name and not tree.names[0].asname
        block.binds = [Symbol(block.module, str(name_of(node))) for node in nodes if is_binding(node) and not is_dotted]
        block.binds += [owner for owner in owners if owner and not self._imported(owner)]
        self.blocks.append(block)
        for symbol in dict.fromkeys(block.binds):
            self.bindings.setdefault(symbol, []).append(block)
        block.is_state = not block.is_ours and self._is_state(block, nodes)

    def _is_state(self, block: Block, nodes: list[ast.AST]) -> bool:
        def is_pure(callee: ast.expr) -> bool:
            name = str(name_of(root_of(callee)))
            symbol = self.resolve(block.module, name)
            return (self._imported(symbol) if symbol else name) in _PURE

        match block.tree:
            case ast.Import() | ast.ImportFrom() | ast.Pass() | ast.Expr(ast.Constant()):
                return False
            case ast.FunctionDef(decorator_list=decorators) | ast.ClassDef(decorator_list=decorators):
                owners = (self._owner(block.module, getattr(each, "func", each)) for each in decorators)
                has_global = any(isinstance(node, ast.Global) for node in ast.walk(block.tree))
                return has_global or any(owner and not self._imported(owner) for owner in owners)
            case ast.Assign(value=value) | ast.AnnAssign(value=value) if value and block.binds:
                parts = list(ast.walk(value))
                symbols = (self.resolve(block.module, str(name_of(node))) for node in nodes)
                return (
                    any(isinstance(part, _MUTABLE) for part in parts)
                    or not all(is_pure(part.func) for part in parts if isinstance(part, ast.Call))
                    or any(
                        other.is_state for symbol in filter(None, symbols) for other in self.bindings.get(symbol, ())
                    )
                )
        return True

    def _imported(self, symbol: Symbol) -> str | None:
        """The package that a name is imported from, if it is."""
        match self.bindings.get(symbol):
            case [Block(tree=ast.Import([ast.alias(name)]) | ast.ImportFrom(str(name))), *_]:
                return name.partition(".")[0]
        return None

    def _owner(self, module: str, place: ast.expr) -> Symbol | None:
        """The variable that an expression is, or is a part of."""
        if isinstance(place, ast.Attribute | ast.Subscript):
            owner = self._owner(module, place.value)
            is_member = owner and not owner.name and isinstance(place, ast.Attribute)
            return self.resolve(owner.module, getattr(place, "attr", "")) if owner and is_member else owner
        return self.resolve(module, place.id) if isinstance(place, ast.Name) else None

    def resolve(self, module: str, name: str, visited: tuple[str, ...] = ()) -> Symbol | None:
        self.load(module)
        if alias := self._aliases.get(symbol := Symbol(module, name)):
            return self.resolve(*alias) if alias.name else alias
        if symbol in self.bindings:
            return symbol
        if name.startswith(PREFIX):  # as the compiler's passes name the modules of `device`
            return Symbol(f"{device.__name__}.{name.removeprefix(PREFIX)}", "")
        for other in (other for other in reversed(self._starred[module]) if other not in visited):
            if other in self._given:
                if found := self.resolve(other, name, (*visited, module)):
                    return found
            elif other.partition(".")[0] not in _ALLOWED:
                raise _foreign(other)
            elif name in getattr(imported := importlib.import_module(other), "__all__", vars(imported)):
                self._add(Block(module, ast.parse(f"from {other} import {name}").body[0], Listing("")))
                return symbol
        return None

    def uses(self, block: Block) -> list[Use]:
        """The first call writes each `module.name` as `name`, and refuses what a script cannot import."""
        if block not in self._uses:
            for node in ast.walk(block.tree):
                for name in _imported_modules(node):
                    if name.partition(".")[0] not in _ALLOWED or name in self._given:
                        raise _foreign(name)
            found = {
                node: Use(node, self.resolve(block.module, str(name_of(node))), local_names)
                for node, local_names in global_uses(block.tree)
            }
            _Members(self, found).visit(block.tree)
            for use in found.values():
                if use.symbol and not use.symbol.name:
                    name = str(name_of(use.node))
                    raise InputError(f"its code uses the module '{name}' as a value; write {name}.NAME")
            self._uses[block] = list(found.values())
        return self._uses[block]


class _Members(ast.NodeTransformer):
    def __init__(self, modules: Modules, uses: dict[ast.AST, Use]) -> None:
        self.modules, self.uses = modules, uses

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        use = self.uses.get(node.value)
        if not (use and use.symbol and not use.symbol.name):
            return node
        if not (member := self.modules.resolve(use.symbol.module, node.attr)):
            return node
        del self.uses[node.value]
        name = ast.Name(node.attr, node.ctx)
        self.uses[name] = Use(name, member, use.local_names)
        return name


def _imported_modules(node: ast.AST) -> list[str]:
    if isinstance(node, ast.ImportFrom):
        return [node.module or "."]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def _foreign(module: str) -> InputError:
    return InputError(
        f"its code imports '{module}', and a script has only Warp, NumPy and the standard library; put what it needs "
        "in its own code or in one .py file beside the graph, and import that at the top"
    )
