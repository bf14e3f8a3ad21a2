"""Printing a changed syntax tree by patching the text that it came from, so that comments and layout are kept."""

import ast
import contextlib
import difflib
import io
import itertools
import re
import textwrap
import tokenize
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from kernelgraph.compiler.reading.syntax import span
from kernelgraph.export.warp_script.text import INDENT, WIDTH, bracketed
from kernelgraph.model.storage.disk import normalised

_REST_OF_LINE = re.compile(rb"[ \t;]*(#.*)?\n")
_INDENTED_COMMENTS = re.compile(rb"(\n*[ \t]+#.*\n)*")
_NAME = re.compile(rb"(?m)^[ \t]*(?:async\s+)?(?:def|class)\s+([^\s(:\[]+)")
_END_OF_PARAMETERS = re.compile(rb"(?:[\s,/]|#.*)*\)")
_ATOMS = ast.Name, ast.Call, ast.Attribute, ast.Subscript, ast.Constant


class _Edit(NamedTuple):
    start: int  # in bytes, as Python counts columns
    end: int
    text: str


class _UnpatchableError(Exception):
    """What is around this node has to be written afresh."""


class Listing:
    """A module's text. The line numbers in its trees start after `offset`."""

    def __init__(self, text: str, offset: int = 0) -> None:
        self.text, self.offset = normalised(text).rstrip() + "\n", offset
        self._bytes = self.text.encode()
        self._lines = [0, *itertools.accumulate(map(len, self._bytes.splitlines(keepends=True)))]
        tokens = tokenize.generate_tokens(io.StringIO(self.text).readline)
        self._comments = {self._lines[t.start[0]] - 1: t.string for t in tokens if t.type == tokenize.COMMENT}
        tree = self.parse()
        self._statements = {span(node): node for node in tree.body}
        self._expressions = {span(node): node for node in ast.walk(tree) if isinstance(node, ast.expr)}
        ends = [0, *(self._end_with_comments(node) for node in tree.body[:-1]), len(self._bytes)]
        self._extents = dict(zip(tree.body, itertools.pairwise(ends), strict=False))

    def parse(self) -> ast.Module:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.increment_lineno(ast.parse(self.text), self.offset)

    def above(self, statement: ast.stmt) -> str:
        """The comments and blank lines between a top-level statement and the one before it."""
        if not (old := self._statements.get(span(statement))):
            return ""
        gap = self._bytes[self._extents[old][0] : self._start(old)].decode()
        return gap[: gap.rfind("\n") + 1]

    def printed(self, statement: ast.stmt) -> str:
        """A top-level statement, with the comments in it and after it."""
        if not (old := self._statements.get(span(statement))):
            return ast.unparse(statement)
        start, end = self._start(old), self._extents[old][1]
        try:
            return self._patched(start, end, self._edits(old, statement)).rstrip()
        except _UnpatchableError:
            return "\n".join([*self._comments_in(start, end), ast.unparse(statement)])

    # Places in the text

    def _start(self, node: Any) -> int:
        if decorators := getattr(node, "decorator_list", None):
            return self._bytes.rfind(b"@", 0, self._start(decorators[0]))
        return int(self._lines[node.lineno - self.offset - 1] + node.col_offset)

    def _end(self, node: Any) -> int:
        return int(self._lines[node.end_lineno - self.offset - 1] + node.end_col_offset)

    def _end_with_comments(self, node: ast.stmt) -> int:
        rest = _REST_OF_LINE.match(self._bytes, self._end(node))
        below = rest and _INDENTED_COMMENTS.match(self._bytes, rest.end())
        return below.end() if below else self._end(node)

    def _whole_lines(self, node: ast.stmt) -> tuple[int, int]:
        """Where its lines start and end. It must share them with no other statement."""
        start, rest = self._start(node), _REST_OF_LINE.match(self._bytes, self._end(node))
        line = self._bytes.rfind(b"\n", 0, start) + 1
        is_elif = isinstance(node, ast.If) and self._bytes.startswith(b"elif", start)
        if self._bytes[line:start].strip() or is_elif or not rest:
            raise _UnpatchableError
        return line, rest.end()

    def _comments_in(self, start: int, end: int) -> list[str]:
        return [comment for place, comment in self._comments.items() if start <= place < end]

    def _patched(self, start: int, end: int, edits: list[_Edit]) -> str:
        parts = []
        for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
            parts += [self._bytes[start : edit.start].decode(), edit.text]
            start = edit.end
        return "".join([*parts, self._bytes[start:end].decode()])

    # Comparing the trees

    def _edits(self, old: Any, new: Any) -> list[_Edit]:
        """Those inside `old` that make it `new`."""
        if type(old) is not type(new):
            raise _UnpatchableError
        if isinstance(old, list):
            if old and new and isinstance(old[0], ast.stmt):
                return self._body_edits(old, new)
            if len(old) != len(new):
                raise _UnpatchableError
            return [edit for pair in zip(old, new, strict=True) for edit in self._child_edits(*pair)]
        if not isinstance(old, ast.AST) or isinstance(old, ast.JoinedStr):  # whose parts have no sure positions
            if (ast.dump(old) != ast.dump(new)) if isinstance(old, ast.AST) else old != new:
                raise _UnpatchableError
            return []
        edits = []
        for field, before in ast.iter_fields(old):
            after = getattr(new, field, None)
            if isinstance(old, ast.FunctionDef | ast.ClassDef) and field == "name":
                edits.append(_Edit(*self._name_of(old), str(after)))
            elif isinstance(old, ast.FunctionDef) and field == "args":
                edits += self._parameter_edits(old, new)
            else:
                edits += self._child_edits(before, after)
        return edits

    def _child_edits(self, old: Any, new: Any) -> list[_Edit]:
        if not (isinstance(old, ast.expr) and isinstance(new, ast.expr)):
            return self._edits(old, new)
        if span(old) == span(new):
            with contextlib.suppress(_UnpatchableError):
                return self._edits(old, new)
        start, end, text = self._start(old), self._end(old), self._expression(new)
        loses_comment = any(comment not in text for comment in self._comments_in(start, end))
        if loses_comment or isinstance(new, ast.Slice | ast.Tuple | ast.Starred):  # which cannot go in brackets
            raise _UnpatchableError
        return [_Edit(start, end, text if isinstance(new, _ATOMS) else f"({text})")]

    def _expression(self, node: ast.expr) -> str:
        """A correction wraps a call or renames it, and the call's arguments keep their text."""
        if old := self._expressions.get(span(node)):
            with contextlib.suppress(_UnpatchableError):
                return self._patched(self._start(old), self._end(old), self._edits(old, node))
        if isinstance(node, ast.Call):
            node = ast.Call(node.func, [ast.Name(self._expression(value)) for value in node.args], node.keywords)
        return ast.unparse(node)

    def _body_edits(self, olds: list[ast.stmt], news: list[ast.stmt]) -> list[_Edit]:
        places = {span(node): k for k, node in enumerate(news)}  # a statement that is added may borrow the next's span
        keys = [span(node) if places[span(node)] == k else () for k, node in enumerate(news)]
        edits = []
        matcher = difflib.SequenceMatcher(None, list(map(span, olds)), keys, autojunk=False)
        for kind, i, j, k, m in matcher.get_opcodes():
            if kind != "equal":
                edits.append(self._replacement(olds, i, j, news[k:m]))
                continue
            for position, new in enumerate(news[k:m], i):
                try:
                    edits += self._edits(olds[position], new)
                except _UnpatchableError:
                    edits.append(self._replacement(olds, position, position + 1, [new]))
        return edits

    def _replacement(self, olds: list[ast.stmt], first: int, stop: int, news: Sequence[ast.stmt]) -> _Edit:
        """Puts statements in place of `olds[first:stop]`, below the comments that were among those."""
        start = self._whole_lines(olds[first])[0] if first < len(olds) else self._whole_lines(olds[-1])[1]
        end = self._whole_lines(olds[stop - 1])[1] if stop > first else start
        indent = self._bytes[self._whole_lines(olds[0])[0] : self._start(olds[0])].decode()
        lines = "".join(f"{line}\n" for line in (*self._comments_in(start, end), *map(ast.unparse, news)))
        return _Edit(start, end, textwrap.indent(lines, indent))

    def _name_of(self, node: ast.FunctionDef | ast.ClassDef) -> tuple[int, int]:
        found = _NAME.search(self._bytes, self._lines[node.lineno - self.offset - 1])
        assert found
        return found.span(1)

    def _parameter_edits(self, old: ast.FunctionDef, new: ast.FunctionDef) -> list[_Edit]:
        """New parameters are plain ones. The `type_comment` of each is written beside it."""
        if [span(a) for a in old.args.args] == [span(a) for a in new.args.args]:
            return self._edits(old.args, new.args)
        start = self._name_of(old)[1]
        last = max(self._end(node) for node in ast.walk(old.args) if isinstance(node, ast.arg | ast.expr))
        closing = _END_OF_PARAMETERS.match(self._bytes, last)
        assert closing
        comments, parameters = self._comments_in(start, closing.end()), new.args.args
        if not (comments or any(a.type_comment for a in parameters)):
            text = bracketed(f"def {new.name}(", list(map(ast.unparse, parameters)), "):", WIDTH)
            return [_Edit(start, closing.end(), text.removeprefix(f"def {new.name}").removesuffix(":"))]
        lines = [f"{ast.unparse(a)},{f'  # {a.type_comment}' if a.type_comment else ''}" for a in parameters]
        return [_Edit(start, closing.end(), "(\n" + "".join(f"{INDENT}{line}\n" for line in comments + lines) + ")")]
