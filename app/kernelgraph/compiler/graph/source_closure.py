"""The source of a library node's function, and of all that it uses in its pack, for a kernel's code."""

import ast
import contextlib
import functools
import importlib.util
import inspect
import sys
import textwrap
import typing
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from kernelgraph.model.errors import NodeError

_SUPPLIED = ("wp", "T", "Scalar", "Inputs")
Found: TypeAlias = dict[str, list[tuple[str, str]]]  # for each piece of source, its names and their module


@functools.cache
def split_source(function: Callable[..., Any]) -> tuple[str, str]:
    """The source of the imports, constants and helpers that a function needs, and the source of its body."""
    result = typing.get_type_hints(function).get("return")
    named_tuple = getattr(result, "__name__", "") if hasattr(result, "_fields") else ""
    found: Found = {}
    with _from_source():
        source = textwrap.dedent(inspect.getsource(function))
        (tree,) = ast.parse(source).body
        assert isinstance(tree, ast.FunctionDef)
        own = {*inspect.signature(function).parameters, named_tuple}  # the signature is written afresh
        _collect(function.__module__, _free_names(ast.Module(tree.body, [])) - own, found)
    return _joined(found), body_of(source, result if named_tuple else None)


def definitions(functions: Iterable[Callable[..., Any]]) -> str:
    """The source of these helpers, and of all that they need."""
    found: Found = {}
    with _from_source():
        for function in functions:
            _collect(function.__module__, {function.__name__}, found)
    return _joined(found)


@contextlib.contextmanager
def _from_source() -> Iterator[None]:
    try:
        yield
    except (OSError, TypeError):
        raise NodeError(
            "Warp compiles from source, and this node's pack has none; install it with its .py files"
        ) from None


def _joined(found: Found) -> str:
    owners: dict[str, str] = {}
    for name, module in (pair for defined in found.values() for pair in defined):
        if owners.setdefault(name, module) != module:
            raise NodeError(f"it uses a '{name}' from {owners[name]} and another from {module}; rename one in the pack")
    return "\n\n".join(found)


def split_text(source: str) -> tuple[str, str, str]:
    """All that comes before the last statement, which is a function, and that function's name and body."""
    tree = ast.parse(source).body[-1]
    assert isinstance(tree, ast.FunctionDef)
    return "".join(source.splitlines(keepends=True)[: tree.lineno - 1]).rstrip() + "\n", tree.name, body_of(source)


def body_of(source: str, named_tuple: Any = None) -> str:
    """That of the last function. It keeps its comments and layout, unless it has to be rewritten."""
    tree = ast.parse(source).body[-1]
    assert isinstance(tree, ast.FunctionDef)
    lines, first = source.splitlines(keepends=True), tree.body[0]
    is_as_written = not lines[first.lineno - 1][: first.col_offset].strip()
    for node in ast.walk(tree):
        match node:
            case ast.Return(ast.Call(ast.Name(name), values, keywords)) if named_tuple and name == named_tuple.__name__:
                fields = named_tuple(*values, **{str(keyword.arg): keyword.value for keyword in keywords})
                node.value, is_as_written = ast.Tuple(list(fields)), False  # Warp knows only plain tuples
    if not is_as_written:
        return textwrap.indent(ast.unparse(ast.Module(tree.body[bool(ast.get_docstring(tree)) :], [])), "    ") + "\n"
    return "".join(lines[first.end_lineno if ast.get_docstring(tree) else first.lineno - 1 :]).lstrip("\n")


def _free_names(statement: ast.AST) -> set[str]:
    mentioned = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    return mentioned - _stored(statement) - {node.arg for node in ast.walk(statement) if isinstance(node, ast.arg)}


def _collect(module: str, names: set[str], found: Found, under_way: tuple[ast.stmt, ...] = ()) -> None:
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
            found["@wp.func\n" * (isinstance(statement, ast.FunctionDef) and not decorators) + text] = [
                (name, module) for name in _defines(statement) & names
            ]


def _follow(module: str, statement: ast.Import | ast.ImportFrom, alias: ast.alias, found: Found) -> None:
    """A name from the same pack brings its source along, and any other import stays one."""
    if isinstance(statement, ast.Import):
        found[f"import {ast.unparse(alias)}\n"] = []
        return
    origin = importlib.util.resolve_name(
        "." * statement.level + (statement.module or ""), sys.modules[module].__package__
    )
    is_module = inspect.ismodule(getattr(sys.modules[origin], alias.name))
    if origin.partition(".")[0] != module.partition(".")[0] or is_module:
        found[f"from {origin} import {ast.unparse(alias)}\n"] = []
        return
    _collect(origin, {alias.name}, found)
    if alias.asname:
        found[f"{alias.asname} = {alias.name}\n"] = []


def _defines(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    imported = {
        node.asname or node.name for node in ast.walk(statement) if isinstance(node, ast.alias)
    }  # as in a `try`
    return _stored(statement) | imported


def _stored(statement: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


@functools.cache
def _parsed(module: str) -> tuple[list[str], list[ast.stmt]]:
    source = inspect.getsource(sys.modules[module])
    return source.splitlines(keepends=True), ast.parse(source).body
