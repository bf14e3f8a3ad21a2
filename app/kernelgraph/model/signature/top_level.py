"""A script's top-level statements, and the names that they use and bind."""

import ast
import contextlib
import functools
import re
import warnings
from collections.abc import Iterable, Iterator

from kernelgraph.model.errors import NodeError

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_MAIN = re.compile(r"__name__ (==|in) .*'__main__'\W*|'__main__' == __name__")
_SCOPE = re.compile(r"(\w+\.)?Scoped(Device|Stream|Timer)\(.*\)")


@functools.lru_cache(maxsize=256)
def parse(text: str) -> ast.Module:
    """The tree is shared, so it must not be changed. Annotations in quotes are parsed too."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            for node in ast.walk(tree):
                if isinstance(node, ast.arg | ast.AnnAssign) and isinstance(node.annotation, ast.Constant):
                    with contextlib.suppress(SyntaxError):
                        node.annotation = ast.parse(str(node.annotation.value), mode="eval").body
    except SyntaxError as error:
        line = error.lineno or 1
        raise NodeError(error.msg, line=line, source="".join(text.split("\n")[line - 1 : line])) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise NodeError(f"Python cannot read this code: {error}") from None
    return tree


def is_kernel(node: ast.AST) -> bool:
    return isinstance(node, ast.FunctionDef) and "kernel" in decorators(node)


def decorators(node: Definition) -> list[str]:
    """The last word of each one's name."""
    callees = (each.func if isinstance(each, ast.Call) else each for each in node.decorator_list)
    return [ast.unparse(callee).rpartition(".")[2] for callee in callees]


def kernels_in(text: str) -> dict[str, ast.FunctionDef]:
    """Those at the top level. Raises for text that Python cannot read."""
    statements = top_level(parse(text).body)
    return {node.name: node for node in statements if isinstance(node, ast.FunctionDef) and is_kernel(node)}


def top_level(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Those under `if __name__ == "__main__"` count, and so do those in a `wp.ScopedDevice` and the like."""
    for statement in body:
        match statement:
            case ast.If(test, inner) if _MAIN.fullmatch(ast.unparse(test)):
                yield from top_level(inner)
            case ast.With(items, inner) if all(_SCOPE.fullmatch(ast.unparse(item)) for item in items):
                yield from top_level(inner)
            case _:
                yield statement


def free_variables(node: ast.AST, bound: set[str]) -> Iterator[ast.Name]:
    """Each use of a name that the code has not yet set, and that is not `bound`. Its functions count as called."""

    def each(parts: Iterable[ast.AST | None], names: set[str] = bound) -> Iterator[ast.Name]:
        return (name for part in parts if part for name in free_variables(part, names))

    match node:
        case ast.Name(name, ast.Store()):
            bound.add(name)
        case ast.Name(name):
            yield from [node] * (name not in bound)
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
            yield from each([*getattr(node, "decorator_list", []), node.args, getattr(node, "returns", None)])
            parameters = {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}
            yield from each(node.body if isinstance(node.body, list) else [node.body], bound | parameters)
        case ast.ClassDef():
            yield from each([*node.decorator_list, *node.bases, *node.keywords])
            for statement in node.body:
                yield from each([statement], set(bound))
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
            yield from each([*node.generators, *results], set(bound))
        case ast.AugAssign(ast.Name(name) as target, _, value):
            yield from [target] * (name not in bound)
            yield from each([value])
        case ast.If(test, first, second):
            yield from each([test])
            yield from each(second, otherwise := set(bound))
            yield from each(first)
            bound |= otherwise
        case _:
            yield from each(in_order(node))


def in_order(node: ast.AST) -> list[ast.AST]:
    """Its children, with what is assigned before the targets."""
    source = getattr(node, "iter", None) or getattr(node, "value", None)
    return sorted(ast.iter_child_nodes(node), key=lambda part: part is not source)


def run_at_once(node: ast.AST) -> Iterator[ast.AST]:
    """Its parts, apart from the bodies of functions, classes and comprehensions, which have names of their own."""
    yield node
    if not isinstance(node, ast.Lambda | _Comprehension):
        for part in node.decorator_list if isinstance(node, Definition) else ast.iter_child_nodes(node):
            yield from run_at_once(part)


def bound_names(statement: ast.stmt) -> set[str]:
    names = set()
    for node in run_at_once(statement):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, Definition):
            names.add(node.name)
    return names
