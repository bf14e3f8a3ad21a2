"""Rewrites a kernel's parameters in its source text. All other characters, comments included, stay as they are."""

import ast
import builtins
import io
import itertools
import re
import tokenize
from dataclasses import dataclass

from kernelgraph.model.errors import InputError
from kernelgraph.model.ports import check_name
from kernelgraph.model.signature.top_level import bound_names, free_variables, kernels_in, parse
from kernelgraph.model.types import ALIASES, ELEMENTS, STRUCTURES, Type

_REST_OF_LINE = re.compile(r"[ \t]*(#.*)?\n")


@dataclass
class _Item:
    """A parameter, or a `*` or `/` among them. The numbers are offsets in the code."""

    name: str
    start: int
    end: int
    annotation_end: int
    has_default: bool = False
    comma_end: int = 0


class SignatureText:
    """Each method that edits returns the whole of the new code."""

    def __init__(self, code: str, kernel: str, shared: str = "") -> None:
        """`shared` is the graph's code."""
        self.code, self.shared, self.tree = code, shared, kernels_in(code)[kernel]
        self._lines = code.split("\n")
        self._starts = list(itertools.accumulate((len(line) + 1 for line in self._lines), initial=0))
        self._items: list[_Item] = []
        self._opening = 0  # just after the bracket
        self._scan()

    @property
    def names(self) -> list[str]:
        return [item.name for item in self._items if item.name.isidentifier()]

    def undefined(self) -> list[ast.Name]:
        """The kernel's uses of names that nothing defines."""
        defined = self._globals() | {name.id for name in self._mentions() if isinstance(name.ctx, ast.Store)}
        free = set(free_variables(self.tree, defined))
        return [name for name in self._mentions() if name in free]

    def taken(self) -> set[str]:
        """The names that a new parameter would clash with, or hide."""
        used = {name.id for name in self._mentions()} | {name.id for name in free_variables(self.tree, set())}
        return used - {name.id for name in self.undefined()} | {*self.names, "wp"}

    def added(self, name: str, kind: Type) -> str:
        """It goes last, but before any that have defaults."""
        self._check_free(name)
        text = f"{name}: {self._annotation(kind)}"
        earlier = list(itertools.takewhile(lambda item: not item.has_default, self._items))
        if not earlier:
            at = self._items[0].start if self._items else self._opening
            return self._with_imports(kind, self._replaced((at, at, text + ", " * bool(self._items))))
        last = earlier[-1]
        if rest := self._own_line(last):
            line, comma = f"{self._margin(last)}{text}{',' * bool(last.comma_end)}\n", "," * (not last.comma_end)
            return self._with_imports(kind, self._replaced((last.end, last.end, comma), (rest.end(), rest.end(), line)))
        return self._with_imports(kind, self._replaced((last.end, last.end, f", {text}")))

    def removed(self, name: str) -> str:
        """A parameter that has a line to itself goes with that line, and so with its comment."""
        item, position = self._find(name)
        margin, end = self._margin(item), item.comma_end or item.end
        if rest := self._own_line(item):
            return self._replaced((item.start - len(margin or ""), rest.end(), ""))
        if self._items[position + 1 :] and not _REST_OF_LINE.match(self.code, end):
            return self._replaced((item.start, self._items[position + 1].start, ""))
        if position and margin is None:
            return self._replaced((self._items[position - 1].end, item.end, ""))
        return self._replaced((item.start, end, ""))

    def swapped(self, name: str, other: str) -> str:
        """Parameters that have lines to themselves take their comments along."""
        a, b = self._find(name)[0], self._find(other)[0]
        if a.has_default != b.has_default:
            raise InputError("parameters that have defaults must come last")
        spans = [((a.start, a.end), (b.start, b.end))]
        if (rest := self._own_line(a)) and (other_rest := self._own_line(b)):
            spans.append((rest.span(), other_rest.span()))
        pairs = [pair for first, second in spans for pair in ((first, second), (second, first))]
        return self._replaced(*((*place, self.code[slice(*source)]) for place, source in pairs))

    def renamed(self, old: str, new: str) -> str:
        """In the kernel's body too."""
        self._check_free(new)
        starts = [self._find(old)[0].start, *(self._offset(name) for name in self._mentions() if name.id == old)]
        return self._replaced(*((start, start + len(old), new) for start in starts if self.code.startswith(old, start)))

    def retyped(self, name: str, kind: Type) -> str:
        item, _ = self._find(name)
        change = item.start + len(name), item.annotation_end, f": {self._annotation(kind)}"
        return self._with_imports(kind, self._replaced(change))

    def _scan(self) -> None:
        above, depth, items = self.tree.lineno - 1, 0, self._items
        for token in tokenize.generate_tokens(io.StringIO(self.code[self._starts[above] :]).readline):
            start, end = (self._starts[above + row - 1] + column for row, column in (token.start, token.end))
            if depth == 1 and token.string == ")":
                return
            if depth == 1 and token.string == ",":
                items[-1].comma_end = end
            elif depth and token.type not in (tokenize.COMMENT, tokenize.NL):
                if not items or items[-1].comma_end:
                    items.append(_Item(token.string, start, end, end))
                item = items[-1]
                item.has_default |= depth == 1 and token.string == "="
                item.end, item.annotation_end = end, item.annotation_end if item.has_default else end
            elif not depth:
                self._opening = end
            depth += (token.string in ("(", "[", "{")) - (token.string in (")", "]", "}"))

    def _find(self, name: str) -> tuple[_Item, int]:
        if name not in self.names:
            raise InputError(f"'{name}' is not one of the kernel's parameters; change it in the code")
        return next((item, position) for position, item in enumerate(self._items) if item.name == name)

    def _margin(self, item: _Item) -> str | None:
        """Its indentation, if it starts a line."""
        before = self.code[: item.start].rpartition("\n")[2]
        return None if before.strip() else before

    def _own_line(self, item: _Item) -> re.Match[str] | None:
        """What follows it and its comma, if no other code shares its line."""
        return None if self._margin(item) is None else _REST_OF_LINE.match(self.code, item.comma_end or item.end)

    def _offset(self, node: ast.expr) -> int:
        before = self._lines[node.lineno - 1].encode()[: node.col_offset]  # Python counts in bytes
        return self._starts[node.lineno - 1] + len(before.decode(errors="ignore"))

    def _mentions(self) -> list[ast.Name]:
        return [node for statement in self.tree.body for node in ast.walk(statement) if isinstance(node, ast.Name)]

    def _globals(self) -> set[str]:
        statements = [*parse(self.shared).body, *parse(self.code).body]
        return {"wp", *dir(builtins)}.union(*map(bound_names, statements))

    def _check_free(self, name: str) -> None:
        check_name(name, "input")
        if name in self.taken():
            raise InputError(f"the kernel uses the name '{name}' already; choose another")

    def _annotation(self, kind: Type) -> str:
        """It is spelt as the kernel's other annotations are."""
        decorator = re.search(r"(\w+)\.kernel\b", " ".join(map(ast.unparse, self.tree.decorator_list)))
        wp = decorator[1] if decorator else "wp"
        if kind.name in STRUCTURES:
            return f"{wp}.Texture2D" if kind.name == "texture" else f"{wp}.uint64"
        if kind.name == "any":
            element = "Any"
        elif not kind.is_numeric:
            raise InputError(f"this kernel takes numbers, arrays and ids, not a {kind}; link an array of it instead")
        else:
            plainest = ALIASES.get(ELEMENTS[kind.name].warp)
            element = plainest if plainest in ("float", "int", "bool") else kind.element.source(wp)
        array = f"{wp}.array{f'{kind.rank}d' * (kind.rank > 1)}"
        is_called = re.search(r"array(\dd)?\(", ast.unparse(self.tree.args))
        return element if not kind.rank else f"{array}(dtype={element})" if is_called else f"{array}[{element}]"

    def _with_imports(self, kind: Type, code: str) -> str:
        """`code` differs from the old only from the kernel's first line on."""
        if kind.name != "any" or "Any" in self._globals():
            return code
        at = self._starts[self.tree.decorator_list[0].lineno - 1]
        return f"{code[:at]}from typing import Any\n\n\n{code[at:]}"

    def _replaced(self, *changes: tuple[int, int, str]) -> str:
        code = self.code
        for start, end, text in sorted(changes, key=lambda change: change[0])[::-1]:
            code = code[:start] + text + code[end:]
        return code
