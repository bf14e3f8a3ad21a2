"""Which top-level statements of a script one of its kernels depends on: a backward slice of the module."""

import ast
import builtins
import contextlib
import functools
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator

from kernelgraph.model.errors import NodeError
from kernelgraph.model.signature.builtins import OPERATORS

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_IN_PLACE = re.compile(r"(.*\.)?(fill_diagonal|copyto|put|place|putmask|shuffle|at|setattr|func_grad|func_replay)")
_NUMERIC = re.compile(r"int|float|\w+\.constant|math\.\w+")
_DRAWS = re.compile(r"\b(random|rng)\b")
_RANDOM = "?random"  # stands for the state of the random generators, which each draw reads and changes
_LAUNCH = "?launch"  # and this is read by whatever launches a kernel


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


def decorators(node: _Definition) -> list[str]:
    """The last word of each one's name."""
    callees = (each.func if isinstance(each, ast.Call) else each for each in node.decorator_list)
    return [ast.unparse(callee).rpartition(".")[2] for callee in callees]


def kernels_in(text: str) -> dict[str, ast.FunctionDef]:
    """Those at the top level. Raises for text that Python cannot read."""
    return {node.name: node for node in parse(text).body if isinstance(node, ast.FunctionDef) and is_kernel(node)}


@functools.lru_cache(maxsize=256)
def needed_by(text: str, kernel: str, shared: str = "") -> str:
    """The text with blank lines in place of all that a kernel does not need. `shared` is code that comes before it."""
    script, own = _Script(parse(text)), kernels_in(text)[kernel]
    candidates = script.before_launch(own)
    bound = set(dir(builtins)).union(["wp", _LAUNCH, _RANDOM], *map(bound_names, candidates))
    # Warp looks up what a function names when it builds the module, so those names are live at the end.
    late = {name.id for name in free_variables(parse(shared), set())}
    while True:
        live, kept = set(late), []
        for statement in reversed(candidates):
            is_star = "*" in script.changes[statement]
            gives = live - bound if is_star else live & script.changes[statement]
            if gives or statement is own or _is_setting(statement):
                kept.append(statement)
                replaced = bound_names(statement) if isinstance(statement, ast.Assign | ast.AnnAssign) else set()
                live = live - replaced | script.reads(statement)
        if late == (late := late.union(*(script.reads(each) for each in kept if isinstance(each, _Definition)))):
            break
    numbers = {number for statement in kept for number in _lines(statement)}
    for statement in script.statements:  # one that shares a line with another cannot be cut from it
        numbers |= set(_lines(statement)) if numbers.intersection(_lines(statement)) else set()
    lines = (line if number in numbers else "" for number, line in enumerate(text.split("\n"), 1))
    return "\n".join(lines).rstrip("\n") + "\n"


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
            sources = [getattr(node, field, None) for field in ("value", "iter")]  # evaluated before the targets
            yield from each(sorted(ast.iter_child_nodes(node), key=lambda part: part not in sources))


class _Script:
    def __init__(self, tree: ast.Module) -> None:
        self.statements = [node for node in tree.body if not _is_main_guard(node)]
        self.definitions = {node.name: node for node in self.statements if isinstance(node, _Definition)}
        imports = (node for node in ast.walk(tree) if isinstance(node, ast.Import))
        self.modules = {alias.asname or alias.name.partition(".")[0]: alias.name for i in imports for alias in i.names}
        self.modules.setdefault("wp", "warp")
        self.reads, self._mentions = functools.cache(self._reads), functools.cache(_mentions)
        self.aliases, self.numbers = defaultdict[str, set[str]](set), set[str]()
        self.changes: dict[ast.stmt, set[str]] = {}
        for statement in self.statements:
            self._note_values(statement)
            self.changes[statement] = self._changes(statement)

    def _note_values(self, statement: ast.stmt) -> None:
        """Which names may share an object with others, and which hold plain numbers, which nothing can change."""
        for node in _run_at_once(statement):
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.For(ast.Name(name), value) if root := _root(value):
                    self.aliases[name] |= {root, *self.aliases[root]}
        match statement:
            case ast.Assign([ast.Name(name)], value) if self._is_number(value):
                self.numbers.add(name)
            case _:
                self.numbers -= bound_names(statement)

    def _is_number(self, node: ast.expr) -> bool:
        match node:
            case ast.Call(callee, parts) if _NUMERIC.fullmatch(ast.unparse(callee)):
                return all(map(self._is_number, parts))
            case ast.BinOp() | ast.UnaryOp():
                return all(self._is_number(part) for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
        return isinstance(node, ast.Constant) or getattr(node, "id", "") in self.numbers

    def before_launch(self, kernel: ast.stmt) -> list[ast.stmt]:
        """Warp builds the kernel at the next launch, so later statements count only if they define something new."""
        candidates, bound, is_built = list[ast.stmt](), set[str](), False
        for statement in self.statements:
            launches = not isinstance(statement, _Definition) and _LAUNCH in self.reads(statement)
            is_built |= launches and statement.lineno > kernel.lineno
            if not is_built or not (launches or bound_names(statement) <= bound or "*" in bound):
                candidates.append(statement)
                bound |= bound_names(statement)
        return candidates

    def _reads(self, statement: ast.stmt) -> set[str]:
        """Its own free names, and those of the script's functions and classes that it names."""
        names = list(self._mentions(statement))
        for name in names:  # which grows
            names += self._mentions(self.definitions[name]) - set(names) if name in self.definitions else ()
        return set(names)

    def _changes(self, statement: ast.stmt) -> set[str]:
        """The names that it binds, and those whose objects it may change."""
        changed = bound_names(statement) | self._mutated(_run_at_once(statement))
        if not isinstance(statement, _Definition):
            changed |= self.reads(statement) & {_RANDOM}
            for callee in (self.definitions[name] for name in self.reads(statement) if name in self.definitions):
                parts = [] if {"kernel", "func"} & set(decorators(callee)) else list(ast.walk(callee))
                mutated = self._mutated(parts)
                changed |= mutated & self._mentions(callee)
                changed |= {name for part in parts if isinstance(part, ast.Global) for name in part.names}
                if any(isinstance(part, ast.arg) and part.arg in mutated - {"self"} for part in parts):
                    given = self._mentions(statement).difference(self.modules, self.definitions, self.numbers)
                    changed |= self._with_aliases(given)
        return changed

    def _mutated(self, nodes: Iterable[ast.AST]) -> set[str]:
        places: list[ast.expr] = []
        for node in nodes:
            match node:
                case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                    places += [node] * (self.modules.get(_root(node)) != "warp")  # `wp.config` is the process's own
                case ast.Expr(ast.Call(ast.Attribute(owner))) if _root(owner) not in self.modules:
                    places.append(owner)
                case ast.Call(callee, arguments, keywords):
                    places += arguments[:1] if _IN_PLACE.fullmatch(ast.unparse(callee)) else []
                    places += [keyword.value for keyword in keywords if keyword.arg == "out"]
        return self._with_aliases(set(map(_root, places)))

    def _with_aliases(self, names: set[str]) -> set[str]:
        return names.union(*(self.aliases[name] - self.modules.keys() for name in names))


def _mentions(statement: ast.stmt) -> set[str]:
    names = {name.id for name in free_variables(statement, set())}
    for callee in (ast.unparse(node.func) for node in ast.walk(statement) if isinstance(node, ast.Call)):
        names |= {_RANDOM} if _DRAWS.search(callee) else set()
        names |= {_LAUNCH} if callee.rpartition(".")[2] in ("launch", "launch_tiled") else set()
    return names


def _run_at_once(node: ast.AST) -> Iterator[ast.AST]:
    """Its parts, apart from the bodies of functions, classes and comprehensions, which have names of their own."""
    yield node
    if not isinstance(node, ast.Lambda | _Comprehension):
        for part in node.decorator_list if isinstance(node, _Definition) else ast.iter_child_nodes(node):
            yield from _run_at_once(part)


def bound_names(statement: ast.stmt) -> set[str]:
    names = set()
    for node in _run_at_once(statement):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, _Definition):
            names.add(node.name)
    return names


def _is_setting(statement: ast.stmt) -> bool:
    """Whether it bears on a kernel that does not name it."""
    if isinstance(statement, ast.FunctionDef):
        return statement.name in OPERATORS and "func" in decorators(statement)
    callees = (ast.unparse(node.func) for node in _run_at_once(statement) if isinstance(node, ast.Call))
    return getattr(statement, "module", "") == "__future__" or any(c.endswith("set_module_options") for c in callees)


def _is_main_guard(statement: ast.stmt) -> bool:
    tests = ("__name__ == '__main__'", "'__main__' == __name__")
    return isinstance(statement, ast.If) and ast.unparse(statement.test) in tests


def _root(node: ast.expr) -> str:
    return _root(node.value) if isinstance(node, ast.Attribute | ast.Subscript) else getattr(node, "id", "")


def _lines(statement: ast.stmt) -> range:
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", [])))
    return range(first, (statement.end_lineno or 0) + 1)
