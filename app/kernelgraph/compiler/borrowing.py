"""The source of a library node's function, and of all that it uses in its pack, for a kernel's code."""

import ast
import functools
import importlib.util
import inspect
import sys
import textwrap
import typing
from collections.abc import Callable
from typing import Any

from kernelgraph.model.errors import NodeError

_SUPPLIED = ("wp", "T", "Scalar")


@functools.cache
def borrow(function: Callable[..., Any]) -> tuple[str, str]:
    """The imports, constants and helpers that the function needs, and its own body."""
    result = typing.get_type_hints(function).get("return")
    named_tuple = getattr(result, "__name__", "") if hasattr(result, "_fields") else ""
    found: dict[str, None] = {}
    try:
        source = textwrap.dedent(inspect.getsource(function))
        (tree,) = ast.parse(source).body
        assert isinstance(tree, ast.FunctionDef)
        own = {*inspect.signature(function).parameters, named_tuple}  # the signature is written afresh
        _collect(function.__module__, _free_names(ast.Module(tree.body, [])) - own, found)
    except (OSError, TypeError):
        raise NodeError(
            "Warp compiles from source, and this node's pack has none; install it with its .py files"
        ) from None
    first = tree.body[0].end_lineno if ast.get_docstring(tree) else tree.body[0].lineno - 1
    body = "".join(source.splitlines(keepends=True)[first:]).lstrip("\n")
    return "\n\n".join(found), body.replace(f"return {named_tuple}(", "return (")  # Warp knows only plain tuples


def _free_names(statement: ast.AST) -> set[str]:
    mentioned = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    return mentioned - _stored(statement) - {node.arg for node in ast.walk(statement) if isinstance(node, ast.arg)}


def _collect(module: str, names: set[str], found: dict[str, None], under_way: tuple[ast.stmt, ...] = ()) -> None:
    """Add the statements that define these names, each after those that it needs."""
    lines, statements = _parsed(module)
    for statement in statements:
        if statement in under_way:
            continue
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for alias in statement.names:
                if (name := alias.asname or alias.name.partition(".")[0]) in names and name not in _SUPPLIED:
                    _follow(module, statement, alias, found)
        elif _defines(statement) & names:
            _collect(module, _free_names(statement), found, (*under_way, statement))
            decorators = getattr(statement, "decorator_list", [])
            text = "".join(lines[min(node.lineno for node in (statement, *decorators)) - 1 : statement.end_lineno])
            found["@wp.func\n" * (isinstance(statement, ast.FunctionDef) and not decorators) + text] = None


def _follow(module: str, statement: ast.Import | ast.ImportFrom, alias: ast.alias, found: dict[str, None]) -> None:
    """A name from the same pack brings its source along, and any other import stays one."""
    if isinstance(statement, ast.Import):
        found[f"import {ast.unparse(alias)}\n"] = None
        return
    origin = importlib.util.resolve_name(
        "." * statement.level + (statement.module or ""), sys.modules[module].__package__
    )
    is_module = inspect.ismodule(getattr(sys.modules[origin], alias.name))
    if origin.partition(".")[0] != module.partition(".")[0] or is_module:
        found[f"from {origin} import {ast.unparse(alias)}\n"] = None
        return
    _collect(origin, {alias.name}, found)
    if alias.asname:
        found[f"{alias.asname} = {alias.name}\n"] = None


def _defines(statement: ast.stmt) -> set[str]:
    return {statement.name} if isinstance(statement, ast.FunctionDef | ast.ClassDef) else _stored(statement)


def _stored(statement: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


@functools.cache
def _parsed(module: str) -> tuple[list[str], list[ast.stmt]]:
    source = inspect.getsource(sys.modules[module])
    return source.splitlines(keepends=True), ast.parse(source).body
