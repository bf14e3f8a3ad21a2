"""Python's scope rules: which names a statement binds, and which of those in it are its module's."""

import ast
from collections.abc import Iterable, Iterator

_FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda
_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_NAMED = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.ExceptHandler


def name_of(node: ast.AST) -> str | None:
    """The variable that a node reads or binds."""
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    return node.id if isinstance(node, ast.Name) else node.name if isinstance(node, _NAMED) else None


def rename(node: ast.AST, name: str) -> None:
    if name != name_of(node):
        setattr(node, "id" if isinstance(node, ast.Name) else "asname" if isinstance(node, ast.alias) else "name", name)


def is_binding(node: ast.AST) -> bool:
    return name_of(node) is not None and not isinstance(getattr(node, "ctx", None), ast.Load)


def identifiers(tree: ast.AST) -> set[str]:
    """Every variable in it, of whatever scope."""
    names = (node.arg if isinstance(node, ast.arg) else name_of(node) for node in ast.walk(tree))
    return set(filter(None, names))


def global_uses(statement: ast.stmt) -> Iterator[tuple[ast.AST, frozenset[str]]]:
    """Each node that names one of the module's variables, with the local names that are in scope there."""
    return _uses([statement], frozenset(), frozenset())


def _uses(
    nodes: Iterable[ast.AST], enclosing: frozenset[str], own: frozenset[str]
) -> Iterator[tuple[ast.AST, frozenset[str]]]:
    """`own` are the names of a class whose body this is, which its methods do not see."""
    for node in _in_scope(nodes):
        if (name := name_of(node)) and name not in enclosing | own:
            yield node, enclosing | own
        if inner := _parts(node)[1]:
            parts = list(_in_scope(inner))
            declared = {name for part in parts if isinstance(part, ast.Global) for name in part.names}
            bound = {str(name_of(part)) for part in parts if is_binding(part)} - declared
            if isinstance(node, _FUNCTIONS):
                bound |= {part.arg for part in ast.iter_child_nodes(node.args) if isinstance(part, ast.arg)}
            is_class = isinstance(node, ast.ClassDef)
            yield from _uses(inner, enclosing if is_class else enclosing | bound, frozenset(bound if is_class else ()))


def _in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield node
        yield from _in_scope(_parts(node)[0])


def _parts(node: ast.AST) -> tuple[list[ast.AST], list[ast.AST]]:
    """Its children that are evaluated in the scope around it, and those in a scope of its own."""
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, _COMPREHENSIONS):
        first = node.generators[0]
        return [first.iter], [first.target, *first.ifs, *(child for child in children if child is not first)]
    if not isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        return children, []
    inner: list[ast.AST] = [node.body] if isinstance(node, ast.Lambda) else [*node.body]
    return [child for child in children if child not in inner], inner
