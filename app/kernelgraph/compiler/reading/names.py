"""What the names in a kernel's code refer to, found without running it."""

import ast
import operator
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from kernelgraph.compiler.reading.sources import NODE_MODULE, Sources
from kernelgraph.compiler.reading.syntax import PREFIX
from kernelgraph.model.errors import NodeError
from kernelgraph.model.sizes import LARGEST

_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_SIGNATURE = "def compute(inputs: Inputs, outputs: Outputs)"
UNKNOWN = "?"
STRUCT = "?struct"
REFERENCE = "?reference"  # another name for some `wp.ref[...]`


@dataclass(frozen=True)
class Function:
    """A `@wp.func` or `@wp.kernel`."""

    module: str
    tree: ast.FunctionDef
    is_kernel: bool

    @cached_property
    def parameters(self) -> list[ast.arg]:
        return [*self.tree.args.posonlyargs, *self.tree.args.args, *self.tree.args.kwonlyargs]

    @cached_property
    def bindings(self) -> Counter[str]:
        """In how many places each local name is given a value."""
        stores = (
            node for node in ast.walk(self.tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        )
        return Counter([*(parameter.arg for parameter in self.parameters), *(node.id for node in stores)])

    def arguments_of(self, call: ast.Call) -> dict[str, ast.expr]:
        """By the parameters' names."""
        positional = zip((parameter.arg for parameter in self.parameters), call.args, strict=False)
        return dict(positional) | {str(keyword.arg): keyword.value for keyword in call.keywords}

    def forget_bindings(self) -> None:
        """After a change to the tree."""
        vars(self).pop("bindings", None)


class Names:
    def __init__(self, trees: dict[str, ast.Module]) -> None:
        self._meanings: dict[str, dict[str, str]] = {module: {} for module in trees}
        self._starred: dict[str, list[str]] = defaultdict(list)
        self._meanings[NODE_MODULE]["wp"] = "warp"
        for module, tree in trees.items():
            self._meanings[module][f"{PREFIX}wp"] = "warp"
            for statement in tree.body:
                for name, meaning in self._bindings(module, statement):
                    known = self._meanings[module].setdefault(name, meaning)
                    self._meanings[module][name] = meaning if known == meaning else UNKNOWN

        self._trees = trees
        self.functions: list[Function] = []
        self.definitions: dict[str, list[Function]] = defaultdict(list)  # top-level ones, with their overloads
        for module, tree in trees.items():
            for node in ast.walk(tree):
                if isinstance(node, ast.FunctionDef) and (kind := self._decorator(module, node)):
                    self.functions.append(function := Function(module, node, kind == "warp.kernel"))
                    if node in tree.body:
                        self.definitions[f"{module}.{node.name}"].append(function)

    def compute(self, sources: Sources) -> Function:
        """The node's kernel."""
        tree = self._trees[NODE_MODULE]
        found = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == sources.kernel]
        if not found:
            raise NodeError(f"the code must define a kernel: @wp.kernel, then {_SIGNATURE}")
        compute = next((f for f in self.functions if f.tree is found[-1] and f.is_kernel), None)
        if not compute:
            raise sources.error(f"put @wp.kernel on the line above {sources.kernel}", found[-1].lineno)
        if sources.arguments is None and len(compute.parameters) != 2:
            raise sources.error(f"write {_SIGNATURE}, and add any other argument as an attribute", found[-1].lineno)
        for node in ast.walk(compute.tree):
            if isinstance(node, ast.Return) and node.value and ast.unparse(node.value) != "None":
                raise sources.error("a kernel cannot return a value; write it to an output", node.lineno)
        return compute

    def resolve(self, node: ast.expr, function: Function) -> str:
        """The dotted name of what an expression in a function refers to, such as `warp.tid`; else UNKNOWN."""
        root = node
        while isinstance(root, ast.Attribute):
            root = root.value
        if isinstance(root, ast.Name) and root.id in function.bindings:
            return UNKNOWN
        return self._resolve(function.module, node)

    def integer(self, node: ast.expr, function: Function) -> int | None:
        """The value of a 32-bit expression of literals and of the constants of the function's module."""
        is_local = any(isinstance(part, ast.Name) and part.id in function.bindings for part in ast.walk(node))
        number = None if is_local else self._integer(function.module, node, self._constants[function.module])
        return number if number is not None and abs(number) <= LARGEST else None

    @cached_property
    def _constants(self) -> dict[str, dict[str, int | None]]:
        found: dict[str, dict[str, int | None]] = {module: {} for module in self._trees}
        for module, tree in self._trees.items():
            bindings = Counter(name for statement in tree.body for name, _ in self._bindings(module, statement))
            bindings.update(name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names)
            for statement in tree.body:
                match statement:
                    case ast.Assign([ast.Name(name)], value) if bindings[name] == 1 and not self._starred[module]:
                        found[module][name] = self._integer(module, value, found[module])
        return found

    def _integer(self, module: str, node: ast.expr, constants: dict[str, int | None]) -> int | None:
        match node:
            case ast.Constant(int(number)) if not isinstance(number, bool):
                return number
            case ast.Name(name):
                return constants.get(name)
            case ast.Call(callee, [value], []) if self._resolve(module, callee) in ("warp.constant", "warp.static"):
                return self._integer(module, value, constants)
            case ast.UnaryOp(ast.USub(), operand):
                return self._integer(module, ast.BinOp(ast.Constant(0), ast.Sub(), operand), constants)
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                a, b = self._integer(module, left, constants), self._integer(module, right, constants)
                return None if a is None or b is None else int(_ARITHMETIC[type(op)](a, b))
        return None

    def _resolve(self, module: str, node: ast.expr) -> str:
        match node:
            case ast.Name(name):
                return self._look_up(module, name)
            case ast.Attribute(owner, name):
                base = self._resolve(module, owner)
                if base in self._meanings:
                    return self._look_up(base, name)
                return UNKNOWN if base.startswith(UNKNOWN) else f"{base}.{name}"
        return UNKNOWN

    def _look_up(self, module: str, name: str, visited: tuple[str, ...] = ()) -> str:
        if module in visited or module not in self._meanings:
            return UNKNOWN
        if meaning := self._meanings[module].get(name):
            owner, _, member = meaning.partition(".")
            imported = member and owner in self._meanings and owner != module
            return self._look_up(owner, member, (*visited, module)) if imported else meaning
        # Warp takes a name that nothing defines as one of its own, as it does `float` and `range`.
        starred = (self._look_up(other, name, (*visited, module)) for other in self._starred[module])
        return next((meaning for meaning in starred if meaning != f"warp.{name}"), f"warp.{name}")

    def _bindings(self, module: str, statement: ast.AST) -> Iterator[tuple[str, str]]:
        match statement:
            case ast.Import(aliases):
                for alias in aliases:
                    package = alias.name.partition(".")[0]
                    yield (alias.asname, alias.name) if alias.asname else (package, package)
            case ast.ImportFrom(source, [ast.alias("*")]):
                self._starred[module] += [] if source in ("warp", "math") else [source or UNKNOWN]
            case ast.ImportFrom(source, aliases):
                yield from ((alias.asname or alias.name, f"{source}.{alias.name}") for alias in aliases)
            case ast.FunctionDef(name):
                yield name, f"{module}.{name}" if self._decorator(module, statement) else UNKNOWN
            case ast.ClassDef(name):
                yield name, STRUCT
            case ast.Assign([ast.Name(name)], ast.Call(callee)):
                maker = self._resolve(module, callee)
                yield name, maker if maker.startswith("warp.types.") else UNKNOWN
            case ast.Assign([ast.Name(name)], ast.Subscript(owner)) if self._resolve(module, owner) == "warp.ref":
                yield name, REFERENCE
            case ast.Assign([ast.Name(name)], value):
                yield name, self._resolve(module, value)
            case ast.Name(name, ast.Store()):
                yield name, UNKNOWN
            case _:  # what a loop or a condition binds is known only when it runs
                for child in ast.iter_child_nodes(statement):
                    for name, meaning in self._bindings(module, child):
                        yield name, meaning if isinstance(child, ast.Import | ast.ImportFrom) else UNKNOWN

    def _decorator(self, module: str, node: ast.FunctionDef) -> str | None:
        for decorator in node.decorator_list:
            name = self._resolve(module, decorator.func if isinstance(decorator, ast.Call) else decorator)
            if name in ("warp.func", "warp.kernel"):
                return name
        return None
