"""Names, signatures and documentation, read from source text. Nothing is imported or run.

Parsing all of Warp's stub would stall typing, so it is only cut into definitions, and each is parsed when asked for.
"""

import ast
import functools
import importlib.util
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

_DEFINITION = re.compile(r"\n(?:def|class) (\w+)")
_IMPORT = re.compile(r"\nfrom warp\.([\w.]+) import (\w+|\*)")
_EXPORTED = re.compile(r'\n    "(\w+)",')  # in __all__
_FOR_KERNELS = ("func", "func_native", "kernel", "struct", "constant", "static", "array")
# What makes a type in the stub long, and tells the writer of a kernel nothing.
_CLUTTER = re.compile(
    r" \| _builtins\.bool|_builtins\.|\b(float|int)32 \| (?=\1\b)"
    r"| \| \w*FabricArray\[\w+\]|\[(Float|Scalar|Any)(, Any)*\]"
)
_ELEMENT = re.compile(r"bool|u?int\d+|float\d+|vec\d|mat\d\d|quat|transform|spatial_\w+")


@dataclass(frozen=True)
class Signature:
    parameters: tuple[str, ...]  # such as "x: float = 1.0"
    types: tuple[str, ...]  # of the parameters
    returns: str
    doc: str


def parse(code: str) -> ast.Module | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(code)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


@functools.lru_cache(maxsize=16)
def definitions(code: str) -> dict[str, list[str]]:
    """The text of each function and class at the top level, with all its overloads."""
    found: dict[str, list[str]] = {}
    parts = _DEFINITION.split(f"\n{code}")
    for name, rest in zip(parts[1::2], parts[2::2], strict=True):
        found.setdefault(name, []).append(rest)
    return found


def signatures(name: str, own_code: str = "") -> list[Signature]:
    """Returns the signatures of `wp.name`, or of a function that the user's code defines."""
    if not name.startswith("wp."):
        return [signature for rest in definitions(own_code).get(name, []) for signature in _read(rest)]
    name, stub = name.removeprefix("wp."), definitions(_module())
    found = stub.get(name) or stub.get(f"{name}f")  # vec3 is vec3f
    if not found and (module := warp_names().get(name)):
        source = _module(module)  # where a function may be defined inside the one that makes its overloads
        found = definitions(source).get(name) or source.split(f"\n    def {name}")[1:2]
    return list(dict.fromkeys(signature for rest in found or [] for signature in _read(rest)))


@functools.cache
def warp_names() -> dict[str, str]:
    """Maps each name in `wp` to the module that defines it, with those for kernels first."""
    names = dict.fromkeys(definitions(_module()), "")
    others = {}
    for module, name in _IMPORT.findall(_module()):
        if name == "*":
            names |= dict.fromkeys(_EXPORTED.findall(_module(module)), module)
        elif name in _FOR_KERNELS or _ELEMENT.fullmatch(name):
            names.setdefault(name, module)
        elif name not in names:
            others[name] = module
    ordered = [*sorted(names.items(), key=lambda item: (item[0][:1].isupper(), item[0])), *sorted(others.items())]
    return {name: module for name, module in ordered if name[:1].isalpha()}


@functools.cache
def _module(name: str = "") -> str:
    """The text of one of Warp's modules or, by default, of its stub."""
    spec = importlib.util.find_spec("warp")  # which, for a top-level package, imports nothing
    try:
        file = f"{name.replace('.', '/')}.py" if name else "__init__.pyi"
        return (Path(spec.origin).parent / file).read_text(encoding="utf-8") if spec and spec.origin else ""
    except OSError:
        return ""


def _read(rest: str) -> list[Signature]:
    """Parses the text after a definition's name. The body is skipped, so it may be half typed."""
    if "\n    def __init__(" in rest:
        return [_from(head, method=True) for head in map(_head, rest.split("\n    def __init__")[1:]) if head]
    return [_from(head)] if (head := _head(rest)) else []


def _head(rest: str) -> ast.FunctionDef | None:
    head = re.match(r'(?s)(\(.*?\)(?: *->[^:\n]+)?) *:(?=[ \t]*(?:\n|#|\.\.\.|\Z))\s*(r?""".*?""")?', rest)
    tree = head and parse(f"def f{head[1]}:\n {head[2] or 'pass'}")
    return tree.body[0] if tree and isinstance(tree.body[0], ast.FunctionDef) else None


def _from(function: ast.FunctionDef, method: bool = False) -> Signature:
    def text(node: ast.expr | None) -> str:
        return _CLUTTER.sub("", ast.unparse(node)) if node else ""

    given = function.args
    plain = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(plain) - len(given.defaults)) + [*given.defaults]
    arguments = [
        *(("", *pair) for pair in zip(plain, defaults, strict=True)),
        *([("*", given.vararg, None)] if given.vararg else []),
        *(("", *pair) for pair in zip(given.kwonlyargs, given.kw_defaults, strict=True)),
    ][method:]
    parameters = (
        " = ".join(
            filter(None, [": ".join(filter(None, [star + argument.arg, text(argument.annotation)])), text(default)])
        )
        for star, argument, default in arguments
    )
    doc = re.sub(r":\w+:`~?([^`]*)`|``?([^`]*)``?", lambda m: m[1] or m[2] or "", ast.get_docstring(function) or "")
    types = tuple(text(argument.annotation) for _, argument, _ in arguments)
    return Signature(tuple(parameters), types, "" if method else text(function.returns), doc)
