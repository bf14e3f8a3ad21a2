"""Rewrites a kernel's text to valid Warp, one refused expression at a time, by the types that Warp itself finds."""

import ast
import contextlib
import copy
import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from kernelgraph.compiler.frontend import collect_types
from kernelgraph.compiler.kernel_keys import KernelKey
from kernelgraph.compiler.reading.sources import NODE_MODULE, Sources
from kernelgraph.compiler.reading.types import Types
from kernelgraph.compiler.respelling import FOREIGN, HOLES, Change, Code, Rules, called, has_call, spelled
from kernelgraph.model.editing.splicing import spliced
from kernelgraph.model.errors import GRAPH_CODE, NodeError
from kernelgraph.model.signature.top_level import bound_names

_MOST_STEPS = 200
_WIDEST = 72  # of an expression that repeats its operands. A longer one becomes a helper.
_TIGHT = ast.Name | ast.Constant | ast.Attribute | ast.Subscript | ast.Call  # which need no brackets
_OPERATIONS = ast.BinOp | ast.UnaryOp | ast.Compare | ast.Attribute | ast.Subscript


@functools.lru_cache(maxsize=16)  # the editor asks again after an edit to any node
def rewrite(kernel_key: KernelKey, code: str) -> tuple[str, str]:
    """The node's code and the graph's, mended up to the first mistake that no rule knows.

    `code` is the node's whole text. A plain kernel's sources have blank lines for the parts that it does not need.
    """
    sources = kernel_key.sources
    with contextlib.suppress(NodeError, RecursionError):  # Python cannot read it
        for _ in range(_MOST_STEPS):
            if not (step := _next_step(replace(kernel_key.as_written, sources=sources))):
                break
            if step.origin == GRAPH_CODE:
                sources = replace(sources, shared=step.applied(sources.shared, sources.shared))
            elif code.split("\n")[step.rows] == sources.own.split("\n")[step.rows]:
                sources, code = replace(sources, own=step.applied(sources.own, code)), step.applied(code, code)
            else:
                break
    return code, sources.shared


class _Step(NamedTuple):
    """The new text of one function."""

    origin: str | None
    rows: slice
    text: str
    helpers: str  # that it now calls

    def applied(self, code: str, whole: str) -> str:
        """The helpers go above the function, and above any comment that it has in the `whole` text."""
        lines, above = code.split("\n"), reversed(whole.split("\n")[: self.rows.start])
        lines[self.rows] = [self.text]
        top = self.rows.start - len(list(itertools.takewhile(lambda line: line.startswith("#"), above)))
        lines[top] = self.helpers + lines[top]
        return "\n".join(lines)


class _Probe(Sources):
    """Warp stops at a function that it lacks before it reads the arguments, so here each such call is one of `abs`."""

    def parse(self) -> dict[str, ast.Module]:
        trees = super().parse()
        for call in [call for top in trees[NODE_MODULE].body for call in _foreign_calls(top, trees[NODE_MODULE])]:
            call.func = ast.copy_location(ast.Name("abs", ast.Load()), call.func)
        return trees


def _foreign_calls(top: ast.AST, module: ast.Module) -> Iterator[ast.Call]:
    for node in _inner_first(top):
        match node:
            case ast.Call(function, given) if (called(node), len(given)) in FOREIGN:
                if not _may_be_own(function, top, module):
                    yield node


def _may_be_own(function: ast.expr, top: ast.AST, module: ast.Module) -> bool:
    """Whether the user's code gives it a meaning, in the module or in the function around it."""
    stores = (node for node in ast.walk(top) if not isinstance(getattr(node, "ctx", None), ast.Load))
    bound = {getattr(node, field, "") for node in stores for field in ("id", "arg", "name")}
    bound |= {node.name for node in ast.walk(module) if isinstance(node, ast.alias)} & {"*"}
    return isinstance(function, ast.Name) and bool(bound.union(*map(bound_names, module.body)) & {function.id, "*"})


def _inner_first(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield from _inner_first(child)
    yield node


def _next_step(kernel_key: KernelKey) -> _Step | None:
    sources, types, error = kernel_key.sources, Types(), NodeError("")
    try:
        collect_types(replace(kernel_key, sources=_Probe(**vars(sources))), types)
    except NodeError as refusal:
        error = refusal
    module = sources.parse()[NODE_MODULE]
    own = {name: top for top in module.body for name in bound_names(top)}
    for top in (top for top in module.body if isinstance(top, ast.FunctionDef)):
        rules, place = Rules(top, types, own), sources.error("", top.lineno)
        offset, foreign = top.lineno - (place.line or 0), list(_foreign_calls(top, module))
        found = [rules.foreign(call) for call in foreign]
        if error.line and error.origin == place.origin and _holds(top, line := error.line + offset):
            found += [rules.refused(node) for node in _inner_first(top) if _holds(node, line) and node not in foreign]
            found += map(rules.made_variable, re.findall(r"'(\w+)' starts as a constant", error.message))
        if changes := next(filter(None, found), None):
            writer = _Writer(sources.shared if place.origin else sources.own, top, rules, sources)
            return _Step(place.origin, *writer.changed(changes, offset))
    return None


def _holds(node: ast.AST, line: int) -> bool:
    return isinstance(node, ast.expr | ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)


class _Writer:
    """Writes changes into the text of one function."""

    def __init__(self, code: str, function: ast.FunctionDef, rules: Rules, sources: Sources) -> None:
        self.code, self.function, self.rules = code, function, rules
        self.all_code = f"{sources.shared}\n{sources.own}"
        self.parents = {child: node for node in ast.walk(function) for child in ast.iter_child_nodes(node)}

    def changed(self, changes: list[Change], offset: int) -> tuple[slice, str, str]:
        """Its rows, their new text, and any helpers that it now needs."""
        operands = {node: self.rules.type_of(node) for change in changes for node in change.operands}
        ast.increment_lineno(self.function, -offset)  # after which the types cannot be looked up
        texts, helpers = {}, ""
        for change in changes:
            template = change.template
            repeated = [node for hole, node in _holes(change).items() if len(re.findall(rf"\b{hole}\b", template)) > 1]
            is_long = len(self._filled(template, change)) > _WIDEST
            if (
                change.name
                and repeated
                and (is_long or any(has_call(node) or isinstance(node, ast.BinOp) for node in repeated))
            ):
                kinds = [spelled(kind) for node in change.operands if (kind := operands[node])]
                name, helper = self._helper(change, kinds)
                template, helpers = f"{name}({', '.join(_holes(change))})", helpers + helper
            texts[self._with_brackets(change.node)] = self._filled(template, change)
        lines = spliced(self.code, texts).split("\n")
        first = min([self.function.lineno, *(node.lineno for node in self.function.decorator_list)]) - 1
        last, grown = self.function.end_lineno or 0, len(lines) - len(self.code.split("\n"))
        return slice(first, last), "\n".join(lines[first : last + grown]), helpers

    def _with_brackets(self, node: Code) -> Code:
        """An operand's place, with the brackets round it. The new text has its own, if it needs them."""
        lines, wider = self.code.encode().split(b"\n"), copy.copy(node)
        before, after = (
            lines[node.lineno - 1][: node.col_offset],
            lines[(node.end_lineno or 0) - 1][node.end_col_offset :],
        )
        if isinstance(self.parents[node], _OPERATIONS) and before.endswith(b"(") and after.startswith(b")"):
            wider.col_offset, wider.end_col_offset = node.col_offset - 1, (node.end_col_offset or 0) + 1
        return wider

    def _helper(self, change: Change, kinds: list[str]) -> tuple[str, str]:
        """Its name, and its text unless an earlier step has written that."""
        parameters = ", ".join(f"{hole}: {kind}" for hole, kind in zip(HOLES, kinds, strict=False))
        widest = next((kind for kind in kinds if "vec" in kind), kinds[0])
        name = f"{change.name}_{widest.partition('(')[0].rpartition('.')[2]}"
        while f"def {name}({parameters}):" not in self.all_code:
            if not re.search(rf"\b{name}\b", self.all_code):
                return name, f"@wp.func\ndef {name}({parameters}):\n    return {change.template}\n\n\n"
            name += "_"
        return name, ""

    def _filled(self, template: str, change: Change) -> str:
        """The template with the operands as they were typed, and the brackets and comments that they need."""
        tree, holes = ast.parse(template).body[0], _holes(change)
        for parent in ast.walk(tree):
            for name in (child for child in ast.iter_child_nodes(parent) if isinstance(child, ast.Name)):
                if operand := holes.get(name.id):
                    text = ast.get_source_segment(self.code, operand) or ""
                    is_exposed = not isinstance(parent, ast.Call) and "\n" in text
                    is_loose = isinstance(parent, _OPERATIONS) and not isinstance(operand, _TIGHT)
                    name.id = f"({text})" if is_loose or is_exposed else text
        text, old = ast.unparse(tree), ast.get_source_segment(self.code, change.node) or ""
        comments = "".join(f"  {comment}\n" for comment in re.findall("#.*", old) if comment not in text)
        is_loose = not isinstance(getattr(tree, "value", None), _TIGHT)
        if isinstance(change.node, ast.stmt):
            return text + comments.replace("\n", "")
        needs_brackets = comments or (is_loose and isinstance(self.parents[change.node], _OPERATIONS))
        return f"({text}{comments})" if needs_brackets else text


def _holes(change: Change) -> dict[str, ast.expr]:
    return dict(zip(HOLES, change.operands, strict=False))
