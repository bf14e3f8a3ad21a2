"""Which of a script's top-level names a statement may change, and when it launches a kernel."""

import ast
import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kernelgraph.model.signature.top_level import Definition, bound_names, decorators, in_order

LAUNCH = "?launch"
ANYTHING = "*"  # as `bound_names` has a star import

# By the last word of a callee's name: those that change their first argument, those that change their owner, those
# that leave it alone although they give nothing, and those whose results share memory with either.
_CHANGES_FIRST = re.compile(r"fill_diagonal|copyto|put|place|putmask|shuffle|at|setattr|next|func_grad|func_replay")
_CHANGES_OWNER = re.compile(r"append|extend|insert|update|sort|fill|setdefault|pop\w*|read|readlines?|add_\w+")
_REPORTS = re.compile(r"(save|dump|export|show|plot|print|to_|tofile)\w*")
_VIEWS = re.compile(r"reshape|ravel|view|transpose|values|items|get|asarray|enumerate|zip|reversed|vars|add_\w+")
_NUMERIC = re.compile(r"int|float|len|\w+\.constant|math\.\w+")
_Scope = dict[str, frozenset[str]]  # a function's own names, with the top-level names whose objects each may refer to


class Change(NamedTuple):
    name: str
    place: ast.AST | None = None  # what is assigned to, unless the change is only inferred


class Changes:
    """Give `of` the statements in their order, since it learns from each which names share an object.

    What belongs to the modules beside the script has a colon before its name, and a method has a dot.
    """

    def __init__(self, statements: list[ast.stmt], modules: dict[str, str], beside: Mapping[str, ast.Module]) -> None:
        self._modules, self._beside = modules, beside
        others = [node for tree in beside.values() for node in tree.body]
        self._called = defaultdict[str, list[ast.FunctionDef]](list)
        for prefix, node in (*(("", node) for node in statements), *((":", node) for node in others)):
            if isinstance(node, ast.FunctionDef) and {"kernel", "func"}.isdisjoint(decorators(node)):
                self._called[prefix + node.name].append(node)
            elif isinstance(node, ast.ClassDef):
                for method in (each for each in node.body if isinstance(each, ast.FunctionDef)):
                    name = prefix + node.name if method.name.startswith("__") else f".{method.name}"
                    self._called[name].append(method)
        self._foreign = {part for node in others for part in (node, *getattr(node, "body", ()))}
        variables = (bound_names(node) for node in others if isinstance(node, ast.Assign | ast.AnnAssign))
        self._foreign_scope = {name: frozenset([f":{name}"]) for names in variables for name in names}
        imports = (node for node in statements if isinstance(node, ast.ImportFrom) and node.module in beside)
        self.imported = {alias.asname or alias.name: f":{alias.name}" for node in imports for alias in node.names}
        self._sources = defaultdict[str, frozenset[str]](frozenset)  # the names that each was taken from
        self._sources |= {name: frozenset([source]) for name, source in self.imported.items()}
        self._numbers = set[str]()  # which nothing can change in place
        self._followed, self._own_names = set[object](), functools.cache(_own_names)

    def of(self, statement: ast.stmt) -> list[Change]:
        """In the order in which they happen, through the script's own functions and methods."""
        self._followed.clear()
        changes = [*self._run(statement, None), *map(Change, bound_names(statement))]
        match statement:
            case ast.Assign([ast.Name(name)], value) if self._is_number(value):
                self._numbers.add(name)
            case _:
                self._numbers -= bound_names(statement)
        return changes

    def _run(self, node: ast.AST, scope: _Scope | None) -> Iterator[Change]:
        """`scope` is None at the top level."""
        if isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
            parts = (part for loop in node.generators for part in ast.walk(loop.target))
            scope = (scope or {}) | {part.id: frozenset() for part in parts if isinstance(part, ast.Name)}
        for part in node.decorator_list if isinstance(node, Definition) else in_order(node):
            if not (isinstance(node, ast.Call) and part is node.func and isinstance(part, ast.Name)):
                yield from self._run(part, scope)
            match node:
                case ast.Assign(targets, value) if part is value:
                    self._share(targets, value, scope)
                case ast.For(target, value) if part is value:
                    self._share([target], value, scope)
        match node:
            case ast.Name(name, ast.Store()) if name not in (scope or {}):
                yield Change(name, node)
            case ast.Name(name, ast.Store()) if scope and f":{name}" in scope[name]:
                yield Change(f":{name}", node)
            case ast.Attribute(owner, name, ast.Store()) if self._is_beside(owner):
                yield Change(f":{name}", node)
            case ast.Name(name, ast.Load()) if name not in (scope or {}):  # it may be called, as a callback is
                yield from self._follow(name, scope)
            case ast.Attribute(owner, ctx=ast.Store() | ast.Del()) | ast.Subscript(owner, ctx=ast.Store() | ast.Del()):
                yield from self._mutate(owner, scope, node)
            case ast.AugAssign(ast.Name() as target):
                yield from self._mutate(target, scope)
            case ast.Expr(ast.Call(ast.Attribute(owner, name))):  # a method that gives nothing is there for its effect
                if f".{name}" not in self._called and not _REPORTS.fullmatch(name):
                    yield from map(Change, self._with_sources(self._objects(owner, scope) - self._modules.keys()))
            case ast.Call():
                yield from self._call(node, scope)

    def _call(self, call: ast.Call, scope: _Scope | None) -> Iterator[Change]:
        word = _last_word(call.func)
        places = [keyword.value for keyword in call.keywords if keyword.arg == "out"]
        places += call.args[:1] if _CHANGES_FIRST.fullmatch(word) else []
        if isinstance(call.func, ast.Attribute) and ast.unparse(call.func.value) not in self._modules:
            places += [call.func.value] if _CHANGES_OWNER.fullmatch(word) else []
            yield from self._follow(f".{word}", scope, call)
        elif isinstance(call.func, ast.Attribute) and self._is_beside(call.func.value):
            yield from self._follow(f":{word}", scope, call)
        elif isinstance(call.func, ast.Name):
            yield from self._follow(word, scope, call)
        for place in places:
            yield from self._mutate(place, scope)
        if word in ("launch", "launch_tiled"):
            yield Change(LAUNCH)
        elif isinstance(call.func, ast.Name) and word in ("globals", "exec"):
            yield Change(ANYTHING)

    def _follow(self, name: str, scope: _Scope | None, call: ast.Call | None = None) -> Iterator[Change]:
        for function in self._called.get(name) or self._called.get(self.imported.get(name, f":{name}"), []):
            parameters, own = self._own_names(function)
            is_foreign = function in self._foreign
            inner: _Scope = (self._foreign_scope if is_foreign else {}) | dict.fromkeys(own, frozenset())
            if call:
                given = [self._objects(argument, scope) for argument in call.args]
                if parameters[:1] in (["self"], ["cls"]):
                    given.insert(0, self._objects(call.func, scope) if name.startswith(".") else frozenset())
                inner |= zip(parameters, given, strict=False)
                inner |= {keyword.arg: self._objects(keyword.value, scope) for keyword in call.keywords if keyword.arg}
            if (key := (function, frozenset(inner.items()))) not in self._followed:
                self._followed.add(key)
                for change in (change for statement in function.body for change in self._run(statement, inner)):
                    yield change._replace(place=call) if is_foreign and change.place else change  # a line of the script

    def _is_beside(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and self._modules.get(node.id) in self._beside

    def _mutate(self, owner: ast.expr, scope: _Scope | None, place: ast.AST | None = None) -> Iterator[Change]:
        # `wp.config` is the process's own.
        names = {name for name in self._objects(owner, scope) if self._modules.get(name) != "warp"}
        yield from (Change(name, place) for name in names)
        sources = self._with_sources(frozenset(names))
        yield from map(Change, sources | {name for name, others in self._sources.items() if others & sources})

    def _share(self, targets: list[ast.expr], value: ast.AST, scope: _Scope | None) -> None:
        objects = self._objects(value, scope)
        for target in targets:
            for name in (n.id for n in ast.walk(target) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)):
                if scope and name in scope:
                    scope[name] |= objects
                else:
                    self._sources[name] |= self._with_sources(objects - self._modules.keys())
                    objects |= {name} if len(targets) > 1 and not self._is_number(value) else set()

    def _with_sources(self, names: frozenset[str]) -> frozenset[str]:
        return names.union(*(self._sources[name] for name in names))

    def _objects(self, node: ast.AST, scope: _Scope | None) -> frozenset[str]:
        """The top-level names whose objects a value may be, or hold, or be a part of."""
        parts: list[ast.expr] = []
        match node:
            case ast.Name(name):
                return (scope or {}).get(name, frozenset({name} - self._numbers))
            case ast.Attribute(owner, name) if self._is_beside(owner):
                return frozenset([f":{name}"])
            case ast.Attribute(owner, name) if name not in ("shape", "size", "ndim", "dtype"):
                parts = [owner]
            case ast.Subscript(owner):
                parts = [owner]
            case ast.Tuple(values) | ast.List(values) | ast.Dict(_, values):
                parts = values
            case ast.IfExp(_, first, second):
                parts = [first, second]
            case ast.Call(callee, arguments) if _VIEWS.fullmatch(_last_word(callee)):
                is_method = isinstance(callee, ast.Attribute) and ast.unparse(callee.value) not in self._modules
                parts = [callee] if is_method else arguments
        return frozenset().union(*(self._objects(part, scope) for part in parts))

    def _is_number(self, node: ast.AST) -> bool:
        match node:
            case ast.Call(callee, parts) if _NUMERIC.fullmatch(ast.unparse(callee)):
                return not ast.unparse(callee).endswith("constant") or all(map(self._is_number, parts))
            case ast.BinOp() | ast.UnaryOp():
                return all(self._is_number(part) for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
        return isinstance(node, ast.Constant) or getattr(node, "id", "") in self._numbers


def _own_names(function: ast.FunctionDef) -> tuple[list[str], set[str]]:
    """Its parameters, and all its local names."""
    parameters = [node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)]
    shared = (node.names for node in ast.walk(function) if isinstance(node, ast.Global))
    return parameters, set(parameters).union(*map(bound_names, function.body)).difference(*shared)


def _last_word(callee: ast.expr) -> str:
    return callee.attr if isinstance(callee, ast.Attribute) else getattr(callee, "id", "")
