"""Building syntax trees, and writing them as source whose lines lead back to the user's."""

import ast
from collections.abc import Callable
from typing import TypeAlias, TypeVar

PREFIX = "_kg_"  # of every name that the compiler adds
INLINE = f"{PREFIX}wp.func(inline=True)"
Span: TypeAlias = tuple[int, ...]
_Node = TypeVar("_Node", bound=ast.AST)


def statements(template: str, line: int = 0, **holes: ast.expr) -> list[ast.stmt]:
    """Parse `template` as if it stood on `line`, with the named expressions put in."""

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return holes.get(node.id, node)

    tree = ast.parse(template)
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            vars(node).update(lineno=line, col_offset=-1)  # so that `span` tells it from the user's code
    body: list[ast.stmt] = Fill().visit(tree).body
    return body


def expression(template: str, line: int, **holes: ast.expr) -> ast.expr:
    (statement,) = statements(template, line, **holes)
    assert isinstance(statement, ast.Expr)
    return statement.value


def cloned(node: _Node) -> _Node:
    """Faster than `copy.deepcopy`, and it follows only fields: IPython gives even the shared `ast.Load` a `parent`."""
    copy = type(node).__new__(type(node))
    vars(copy).update(vars(node))
    for name, value in ast.iter_fields(node):
        if isinstance(value, list):
            value = [cloned(item) if isinstance(item, ast.AST) else item for item in value]
        setattr(copy, name, cloned(value) if isinstance(value, ast.AST) else value)
    return copy


def span(node: ast.AST) -> Span:
    """Where a node stands in its source. `ast.copy_location` hands that on to whatever replaces it."""
    return tuple(getattr(node, name, None) or 0 for name in ("lineno", "col_offset", "end_lineno", "end_col_offset"))


def render(tree: ast.Module) -> tuple[str, dict[Span, Span]]:
    """The tree as source, and the span in the tree that each span of that source came from, outer ones first."""
    source = ast.unparse(_KeepLineBreaks().visit(cloned(tree))) + "\n"
    origins: dict[Span, Span] = {}

    def match(before: ast.AST, after: ast.AST) -> None:
        if hasattr(after, "lineno"):
            origins.setdefault(span(after), span(before))
        for pair in zip(ast.iter_child_nodes(before), ast.iter_child_nodes(after), strict=False):
            match(*pair)

    match(tree, ast.parse(source))
    return source, origins


def line_origins(origins: dict[Span, Span]) -> dict[int, int]:
    return {after[0]: before[0] for after, before in reversed(origins.items())}


def header(statement: ast.stmt) -> list[ast.expr]:
    """Its own expressions, without those of the statements in it."""
    return [child for child in ast.iter_child_nodes(statement) if isinstance(child, ast.expr)]


def replace_statements(owner: ast.stmt, replacement: Callable[[ast.stmt], list[ast.stmt] | None]) -> int:
    """Offers each statement in `owner`, inner ones first, and counts those replaced. None leaves one as it is."""
    count = 0
    for body in (getattr(owner, field, []) for field in ("body", "orelse")):
        count += sum(replace_statements(statement, replacement) for statement in body)
        parts = [(statement, replacement(statement)) for statement in body]
        count += sum(new is not None for _, new in parts)
        body[:] = [statement for old, new in parts for statement in new or [old]]
    return count


def root_of(node: ast.expr) -> ast.expr:
    """`a` of `a.b[i].c`."""
    return root_of(node.value) if isinstance(node, ast.Attribute | ast.Subscript) else node


def subscripts(index: ast.expr) -> list[ast.expr]:
    return index.elts if isinstance(index, ast.Tuple) else [index]


def chain(node: ast.expr) -> tuple[ast.expr, list[list[ast.expr]]]:
    """`a[i, j][k]` as `a` and `[[i, j], [k]]`."""
    groups: list[list[ast.expr]] = []
    while isinstance(node, ast.Subscript):
        groups.insert(0, list(subscripts(node.slice)))
        node = node.value
    return node, groups


def is_dotted_name(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and is_dotted_name(node.value))


class _KeepLineBreaks(ast.NodeTransformer):
    """Starts a new line wherever the user did, which `ast.unparse` alone would not. Warp's errors give only lines."""

    line = depth = 0

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.JoinedStr | ast.pattern):
            return node
        outer = self.line, self.depth
        is_operand = isinstance(node, ast.Call | ast.Subscript | ast.BinOp | ast.Attribute | ast.Name)
        line = getattr(node, "lineno", 0)
        breaks = is_operand and line > self.line and not isinstance(getattr(node, "ctx", None), ast.Store)
        if breaks or isinstance(node, ast.stmt):
            self.line, self.depth = line, self.depth + (not breaks)
        self.generic_visit(node)
        self.line, self.depth = outer
        return ast.Name(f"(\n{'    ' * self.depth}{ast.unparse(node)})") if breaks else node
