"""What a module's top-level names stand for, as far as its text tells: constants, types, structs and functions."""

import ast
import contextlib
import functools
import math
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kernelgraph.model.errors import NodeError
from kernelgraph.model.signature.top_level import bound_names, decorators, parse
from kernelgraph.model.sizes import LARGEST
from kernelgraph.model.types import ALIASES, ANY, ELEMENTS, Type, composite_named

_ARRAY = re.compile(r"(?:indexed)?array(?:([1-4])d)?")
_GENERIC = ("Any", "Scalar", "Float", "Int")
_SPECIAL = {"handle": "uint64", **{f"Texture{rank}D": "texture" for rank in (1, 2, 3)}}
_MAKERS = {
    **dict.fromkeys(["vector", "vec"], ("length", "dtype")),
    **dict.fromkeys(["matrix", "mat"], ("shape", "dtype")),
    **dict.fromkeys(["quaternion", "transformation"], ("dtype",)),
}
_OPERATORS: dict[type, Any] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv},
    **{
        ast.Div: operator.truediv,
        ast.Pow: lambda a, b: a ** (min(b, 64) if type(a) is int else b),
        ast.Eq: operator.eq,
        ast.NotEq: operator.ne,
    },
}


@dataclass(frozen=True)
class Imported:
    name: str  # in full, such as "warp.vec3"

    @property
    def in_warp(self) -> str:
        owner, _, name = self.name.rpartition(".")
        return name if owner in ("warp", "warp.types") else ""


@dataclass(frozen=True, eq=False)
class Struct:
    members: "dict[str, Type | Struct | None]"


@dataclass(frozen=True, eq=False)
class Function:
    """A `@wp.func` or a `@wp.kernel`."""

    module: "Module"
    tree: ast.FunctionDef
    parameters: dict[str, Type | Struct | None]  # None for a type that cannot be told
    overloaded: "Function | None"  # the previous one of its name


STRUCTS = Type("struct")  # the elements of an array of them


class Module:
    """Its statements are followed in order. A name whose value cannot be told means None."""

    def __init__(self, texts: list[str], others: Mapping[str, str], loaded: "dict[str, Module]") -> None:
        """`others` has the text of each module beside it, and `loaded` those that have been followed."""
        self.names: dict[str, Any] = {"wp": Imported("warp")}
        self._others, self._loaded = others, loaded
        self._is_open = False  # to names from a star import that cannot be read
        self._texts = [*texts, *others.values()]
        for text in texts:
            self._follow(parse(text).body)

    @functools.cached_property
    def has_references(self) -> bool:
        """Whether any function here, or in a module beside it, may take a `wp.ref`."""
        return any(re.search(r"\bref\[", text) for text in self._texts)

    def meaning(self, node: ast.expr | None) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Tuple(parts) | ast.List(parts):
                return tuple(map(self.meaning, parts))
            case ast.Name(name):  # Warp takes a name that nothing defines as one of its own, as it does `float`
                is_own = not self._is_open or name in ("float", "int", "bool", "len", "range", "type")
                return self.names.get(name, Imported(f"warp.{name}") if is_own else None)
            case ast.Attribute(owner, name):
                return _member(self.meaning(owner), name)
            case ast.UnaryOp(ast.USub(), operand) if isinstance(number := self.meaning(operand), int | float):
                return -number
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                a, b = self.meaning(left), self.meaning(right)
                if {type(a), type(b)} <= {int, float} or (isinstance(node, ast.Compare) and type(a) is type(b) is str):
                    with contextlib.suppress(ArithmeticError):
                        result = _OPERATORS[type(op)](a, b)
                        return result if isinstance(result, float) or abs(result) <= LARGEST else None
            case ast.IfExp(test, first, second) if isinstance(truth := self.meaning(test), int):
                return self.meaning(first if truth else second)
            case ast.Subscript(owner, index) if isinstance(generic := self.meaning(owner), Imported):
                given = self.meaning(index)
                return _made(generic, given if isinstance(index, ast.Tuple) else (given,), {})
            case ast.Call(callee, arguments, keywords) if isinstance(maker := self.meaning(callee), Imported):
                named = {str(keyword.arg): self.meaning(keyword.value) for keyword in keywords}
                return _made(maker, tuple(map(self.meaning, arguments)), named)
        return None

    def numbers(self, node: ast.expr) -> float | list[float] | None:
        """The value of a number, or of a vector whose components are written out."""
        if isinstance(node, ast.Call) and isinstance(kind := type_of(self.meaning(node.func)), Type):
            parts = [part for part in map(self.meaning, node.args) if isinstance(part, int | float)]
            is_whole = kind.is_numeric and len(parts) == len(node.args) == math.prod(kind.element.shape)
            return (parts if parts[1:] else parts[0]) if is_whole and len(kind.element.shape) < 2 else None
        return value if isinstance(value := self.meaning(node), int | float) else None

    def _follow(self, body: list[ast.stmt]) -> None:
        for statement in body:
            match statement:
                case ast.Import(aliases):
                    for alias in aliases:
                        name = alias.name if alias.asname else alias.name.partition(".")[0]
                        self.names[alias.asname or name] = self._imported(name)
                case ast.ImportFrom(str(source), [ast.alias("*")]):
                    module = self._imported(source)
                    self.names |= module.names if isinstance(module, Module) else {}
                    self._is_open |= module._is_open if isinstance(module, Module) else source not in ("warp", "math")
                case ast.ImportFrom(str(source), aliases, 0):
                    self.names |= {a.asname or a.name: _member(self._imported(source), a.name) for a in aliases}
                case ast.Assign(targets, value):
                    for target in targets:
                        self._assign(target, self.meaning(value))
                case ast.AnnAssign(target, _, value):
                    self._assign(target, self.meaning(value))
                case ast.If(test, first, second) if isinstance(truth := self.meaning(test), int):
                    self._follow(first if truth else second)
                case ast.Try(attempt) if all(isinstance(each, ast.Import | ast.ImportFrom) for each in attempt):
                    self.names |= dict.fromkeys(bound_names(statement))
                    self._follow(attempt)
                case ast.FunctionDef(name, arguments) if {"func", "kernel"} & set(decorators(statement)):
                    parameters = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
                    types = {each.arg: type_of(self.meaning(each.annotation)) for each in parameters}
                    before = self.names.get(name)
                    self.names[name] = Function(self, statement, types, before if type(before) is Function else None)
                case ast.ClassDef(name) if "struct" in decorators(statement):
                    fields = (field for field in statement.body if isinstance(field, ast.AnnAssign))
                    types = {ast.unparse(field.target): type_of(self.meaning(field.annotation)) for field in fields}
                    self.names[name] = Struct(types)
                case ast.ClassDef(name, [base]) if isinstance(kind := type_of(self.meaning(base)), Type):
                    self.names[name] = kind
                case _:
                    self.names |= dict.fromkeys(bound_names(statement))

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.names[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            is_known = isinstance(value, tuple) and len(value) == len(target.elts)
            for position, part in enumerate(target.elts):
                self._assign(part, value[position] if is_known else None)

    def _imported(self, name: str) -> "Module | Imported":
        if name in self._others and name not in self._loaded:
            self._loaded[name] = module = Module([], self._others, self._loaded)
            with contextlib.suppress(NodeError):  # the compiler names the file and the line
                module._follow(parse(self._others[name]).body)
        return self._loaded.get(name) or Imported(name)


def type_of(meaning: Any) -> Type | Struct | None:
    """What an annotation with this meaning stands for."""
    if not isinstance(meaning, Imported):
        return meaning if isinstance(meaning, Type | Struct) else None
    name = _SPECIAL.get(meaning.in_warp) or ALIASES.get(meaning.in_warp, meaning.in_warp)
    if name in _GENERIC or meaning.name == "typing.Any":
        return ANY
    if array := _ARRAY.fullmatch(name):
        return Type("any", int(array[1] or 1))
    return Type(name) if name in ELEMENTS or name in _SPECIAL.values() else None


def _member(owner: Any, name: str) -> Any:
    if isinstance(owner, Imported) and owner.name in ("math", "numpy", "warp") and name == "pi":
        return math.pi
    if isinstance(owner, Imported):
        return Imported(f"{owner.name}.{name}")
    return owner.names.get(name) if isinstance(owner, Module) else None


def _made(maker: Imported, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """What a call gives, or a subscript."""
    name = maker.in_warp
    if name in ("constant", "static") or maker.name in ("typing.Literal", "typing.Annotated", "typing.Final"):
        return next(iter(positional), None)
    if maker.name == "typing.TypeVar":
        return ANY
    given = dict(zip(_MAKERS.get(name, ("dtype", "ndim")), positional, strict=False)) | named
    element = type_of(given.get("dtype", ANY))
    if array := _ARRAY.fullmatch(name):
        element, rank = STRUCTS if isinstance(element, Struct) else element, int(array[1] or 0) or given.get("ndim", 1)
        return Type(element.name, rank) if element and type(rank) is int and 1 <= rank <= 4 else None
    if name not in _MAKERS or not isinstance(element, Type):
        return None
    shape = given.get("shape", (given.get("length", 4),))
    if not isinstance(shape, tuple):
        return None
    if element == ANY or any(size == 0 or type_of(size) == ANY for size in shape):
        return ANY
    if not (element.is_numeric and all(type(size) is int for size in shape)):
        return None
    found = composite_named(element.element.dtype, shape)
    if found and name in ("quaternion", "transformation"):
        return type_of(Imported("warp." + found.replace("vec4", "quat" if name == "quaternion" else "transform")))
    return found and Type(found)
