"""Putting the modules of many kernels into one namespace.

A definition is all the statements that bind a name. One that several kernels have, and that refers to the same things
in each, is written once. Two that differ get different names.
"""

import ast
import functools
import itertools
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from kernelgraph.compiler import device
from kernelgraph.compiler.reading.sources import NODE_MODULE
from kernelgraph.compiler.reading.syntax import PREFIX
from kernelgraph.export.warp_script.modules import SUPPORT, Block, Module, Modules, Symbol
from kernelgraph.export.warp_script.scopes import name_of, rename
from kernelgraph.export.warp_script.text import Namespace, heading
from kernelgraph.model.digests import digest

# Warp calls any function with one of these names in place of that operator, in every kernel of its file.
OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.MatMult: "mul", ast.Div: "div", ast.FloorDiv: "floordiv",
    ast.Pow: "pow", ast.Mod: "mod", ast.BitAnd: "bit_and", ast.BitOr: "bit_or", ast.BitXor: "bit_xor",
    ast.LShift: "lshift", ast.RShift: "rshift",
}  # fmt: skip


@dataclass(eq=False)
class _Definition:
    blocks: list[Block]
    symbols: list[Symbol]  # that it binds
    needs: list["_Definition"] = field(default_factory=list)
    text: list[str] = field(default_factory=list)  # before anything is renamed

    @functools.cached_property
    def closure(self) -> list["_Definition"]:
        found = [self]
        for definition in found:
            found += [other for other in definition.needs if other not in found]
        return found

    @functools.cached_property
    def identity(self) -> str:
        return digest([(each.text, list(map(self.closure.index, each.needs))) for each in self.closure])


@dataclass(eq=False)
class Variable:
    """One of the script's globals."""

    wishes: tuple[str, ...]
    avoiding: set[str] = field(default_factory=set)  # the local names in the places where it is used
    nodes: list[ast.AST] = field(default_factory=list)
    name: str = ""


class Linker:
    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace
        namespace.taken |= {*OPERATORS.values()}
        self._variables: dict[tuple[str, int], Variable] = {}  # by a definition's identity, and a symbol's place in it
        self._entries: list[Variable] = []
        self._written: set[str] = set()  # identities
        self._imports: list[Block] = []
        self._shared: dict[str, list[Block]] = {}  # by the text that they are in
        self._titles: dict[str, str] = {}  # of those texts
        self._kernels: dict[Variable, list[Block]] = {}
        self._helpers: list[Block] = []
        self._support = _Definitions(Modules({}))

    def add_kernel(self, modules: Mapping[str, Module], kernel: str, wishes: tuple[str, ...]) -> Variable:
        """`kernel` is its name in its own module. It gets another, from the wishes, at `choose_names`."""
        (loaded := Modules(modules)).load(NODE_MODULE)
        definitions, own = _Definitions(loaded), modules[NODE_MODULE].listings[0]
        symbol = loaded.resolve(NODE_MODULE, kernel)
        assert symbol
        kept = [block for block in loaded.blocks if not block.is_ours and (block.is_state or not block.binds)]
        added = self._add(definitions, [*kept, *loaded.bindings[symbol]])
        entry = self._variable(definitions, symbol)
        if entry not in self._kernels:
            entry.wishes, self._kernels[entry] = wishes, []
            self._entries.append(entry)
        users = [block for block in loaded.blocks if not block.is_ours]
        for block in users:
            if block.listing is not own and not block.is_import and block.tree.lineno > block.listing.offset:
                self._shared.setdefault(block.listing.text, [])
                title = "The graph's code" if block.module == NODE_MODULE else f"{block.module}.py"
                self._titles.setdefault(block.listing.text, title)
        for block in (*(b for b in added if b.is_ours), *(b for b in users if b in added)):
            parts = [b for each in definitions.of(block).closure for b in each.blocks if not _can_go_anywhere(b)]
            if block.module.startswith(device.__name__):
                self._helpers.append(block)
            elif not any(part.listing is own or part.is_ours for part in parts):
                self._shared.setdefault(block.listing.text, []).append(block)
            else:
                self._kernels[entry].append(block)
        return entry

    def support(self, name: str) -> str:
        """What the script calls a definition of the support module, which it then includes."""
        modules = self._support.modules
        symbol = modules.resolve(SUPPORT, name)
        assert symbol
        self._helpers += self._add(self._support, modules.bindings[symbol])
        self.choose_names()
        return self._variable(self._support, symbol).name

    def choose_names(self) -> None:
        """The names in users' code come before those of the nodes."""
        for variable in sorted(self._variables.values(), key=self._entries.__contains__):
            variable.name = variable.name or self.namespace.claim(*variable.wishes, avoiding=variable.avoiding)
            for node in variable.nodes:
                rename(node, variable.name)

    def _add(self, definitions: "_Definitions", roots: list[Block]) -> list[Block]:
        """Gives the blocks that the script lacked, each after those that it needs. Imports are kept apart."""
        added: list[Block] = []
        for definition in definitions.reached(roots):
            is_new = definition.identity not in self._written
            self._written.add(definition.identity)
            if is_new:
                (self._imports if all(b.is_import for b in definition.blocks) else added).extend(definition.blocks)
            for block in definition.blocks:
                for node, symbol, local_names in definitions.modules.uses(block):
                    if not symbol:
                        self.namespace.taken.add(str(name_of(node)))
                    elif block.binds or not block.is_import:
                        (variable := self._variable(definitions, symbol)).nodes.append(node)
                        variable.avoiding |= local_names
        return added

    def _variable(self, definitions: "_Definitions", symbol: Symbol) -> Variable:
        definition = definitions.of(definitions.modules.bindings[symbol][0])
        name = symbol.name.removeprefix(PREFIX)
        wishes = (name, f"{name}_") if name in OPERATORS.values() else (name,)
        return self._variables.setdefault((definition.identity, definition.symbols.index(symbol)), Variable(wishes))

    def imports(self) -> str:
        """In the usual groups and order."""
        groups: dict[tuple[bool, bool], list[str]] = {}
        lines = sorted({ast.unparse(block.tree) for block in self._imports}, key=lambda s: (s.startswith("from"), s))
        for start, alike in itertools.groupby(lines, key=lambda line: line.partition(" import ")[0]):
            package, names = start.split()[1].partition(".")[0], (line.partition(" import ")[2] for line in alike)
            line = f"{start} import {', '.join(names)}" if start.startswith("from") else start
            groups.setdefault((package != "__future__", package not in sys.stdlib_module_names), []).append(line)
        return "\n\n".join("\n".join(groups[key]) for key in sorted(groups))

    def shared_code(self) -> list[str]:
        ordered = {text: sorted(blocks, key=lambda block: block.tree.lineno) for text, blocks in self._shared.items()}
        return [f"{heading(self._titles[t])}\n\n{code}" for t, blocks in ordered.items() if (code := _joined(blocks))]

    def kernel_code(self, kernel: Variable) -> str:
        return _joined(self._kernels[kernel])

    def helper_code(self) -> str:
        return _joined(self._helpers)


class _Definitions:
    """Those of one kernel. All statements with state are one, since each may depend on any that ran before it."""

    def __init__(self, modules: Modules) -> None:
        self.modules = modules
        self._of: dict[Block, _Definition] = {}
        # A statement between two that set a name may read its earlier value, and so has to stay between them.
        plain = [b for b in modules.blocks if not (b.is_import or isinstance(b.tree, ast.FunctionDef | ast.Pass))]
        places = ([plain.index(b) for b in blocks if b in plain] for blocks in modules.bindings.values())
        self._spans = [plain[each[0] : each[-1] + 1] for each in places if each[1:]]

    def of(self, block: Block) -> _Definition:
        if block not in self._of:
            modules, group = self.modules, [block]
            for member in group:
                others = [other for symbol in member.binds for other in modules.bindings[symbol]]
                others += [other for other in modules.blocks if other.is_state and member.is_state]
                others += [other for span in self._spans if member in span for other in span]
                group += [other for other in dict.fromkeys(others) if other not in group]
            group.sort(key=modules.blocks.index)
            definition = _Definition(group, list(dict.fromkeys(symbol for each in group for symbol in each.binds)))
            self._of |= dict.fromkeys(group, definition)
            symbols = [use.symbol for member in group for use in modules.uses(member) if use.symbol]
            texts = list(map(_identifying_text, group))
            definition.text = sorted(set(texts)) if all(member.is_import for member in group) else texts
            definition.needs = list(dict.fromkeys(self.of(modules.bindings[symbol][0]) for symbol in symbols))
        return self._of[block]

    def reached(self, roots: Iterable[Block]) -> list[_Definition]:
        """Each after those that it needs."""
        seen, order = set(), []

        def visit(definition: _Definition) -> None:
            if definition not in seen:
                seen.add(definition)
                for other in definition.needs:
                    visit(other)
                order.append(definition)

        for root in roots:
            visit(self.of(root))
        return order


def _can_go_anywhere(block: Block) -> bool:
    """Warp looks up a function that a kernel calls only when it compiles that."""
    return block.is_import or block.module.startswith(device.__name__)


def _identifying_text(block: Block) -> str:
    return ast.unparse(block.tree).replace(PREFIX, "") if block.is_import else _text(block)


def _text(block: Block) -> str:
    """With any blank line that was above it. A `pass` stands for an import, and keeps the comments above that."""
    if block.is_import:
        return ast.unparse(block.tree)
    above = re.sub(r"\n\s*\n", "\n\n", "\n" + block.listing.above(block.tree))[1:]
    return (above + ("" if isinstance(block.tree, ast.Pass) else block.listing.printed(block.tree))).rstrip()


def _joined(blocks: list[Block]) -> str:
    code, last = "", None
    for block in blocks:
        if text := _text(block):
            if last and any(isinstance(each.tree, ast.FunctionDef | ast.ClassDef) for each in (last, block)):
                text = "\n\n" + text.lstrip("\n")
            code, last = f"{code}\n{text}", block
    return code.lstrip("\n")
