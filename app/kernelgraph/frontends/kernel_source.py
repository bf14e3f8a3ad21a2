"""Source for a function of this process, with all that it uses, so that a graph can hold it.

Names are looked up in the function's closure and globals, and written as the values that they have now. So it does not
matter whether they came from a module, a factory's arguments or a notebook's cell.
"""

import ast
import contextlib
import enum
import inspect
import itertools
import math
import sys
import textwrap
import typing
from collections.abc import Collection, Mapping
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import warp as wp

from kernelgraph.compiler.graph.source_closure import body_of
from kernelgraph.compiler.reading.syntax import root_of
from kernelgraph.model import declare
from kernelgraph.model.errors import InputError, prefixed
from kernelgraph.model.imports import NEVER_LOCAL
from kernelgraph.model.ports import Table
from kernelgraph.model.signature.builtins import OPERATORS
from kernelgraph.model.signature.top_level import free_variables
from kernelgraph.warp_private import definitions, types
from kernelgraph.warp_private.definitions import Definition

_MODULE_OPTIONS = {"fast_math": False, "fuse_fp": True, "max_unroll": 16}  # those that bear on results, as by default
_Edits = dict[ast.AST, str]  # the text that takes the place of each node


def kernel_table(kernel: wp.Kernel) -> Table:
    """A Kernel node that holds the kernel's source."""
    found = definitions.definition(kernel)
    writer = Writer(name := found.function.__name__)
    options = definitions.module_options(kernel)
    if changed := {key: options[key] for key, usual in _MODULE_OPTIONS.items() if options[key] != usual}:
        writer.parts.append(f"wp.set_module_options({changed})")
    keywords = ", ".join(f"{key}={value!r}" for key, value in kernel.options.items())
    writer.define(found, name, f"wp.kernel({keywords})" if keywords else "wp.kernel")
    return {"type": "kernel", "code": writer.text()}


def definition_of(function: Any) -> Definition:
    """Of a Python function."""
    try:
        return Definition(function, textwrap.dedent(inspect.getsource(function)), {}, {})
    except (OSError, TypeError):
        raise InputError(f"Python has no source for {function.__name__}; define it in a file or a notebook") from None


class Writer:
    """Each statement comes after those that it needs. Two things of one name are told apart by a number."""

    def __init__(self, *reserved: str, plain_decorator: str = "") -> None:
        """`plain_decorator` is for the helpers that have none."""
        self.parts: list[str] = []
        self._plain_decorator = plain_decorator
        self._imports: dict[str, None] = {}
        self._taken: dict[str, object] = dict.fromkeys(reserved, object()) | {"wp": "import warp"}
        self._defined: dict[int, tuple[str, Any]] = {}  # the names of functions and structs, which this keeps alive

    def text(self) -> str:
        text = "\n".join(self._imports) + "\n"
        for before, part in itertools.pairwise(["\n", *self.parts]):
            text += "\n\n" * ("\n" in before + part) + part + "\n"
        return text.lstrip("\n")

    def define(self, found: Definition, name: str, decorator: str = "", parameters: str | None = None) -> None:
        """Adds a function. `parameters` replaces its own, and all its annotations."""
        match ast.parse(found.source).body:
            case [ast.FunctionDef() as tree, *_]:
                pass
            case _:
                raise InputError("a lambda cannot be written out; define it with def")
        scope, edits = _scope(found.function), _Edits()
        own = {node.arg for node in ast.walk(tree.args) if isinstance(node, ast.arg)}
        code: list[ast.AST] = [*tree.body]
        if parameters is None:
            code += [*tree.args.defaults, *filter(None, tree.args.kw_defaults)]
            edits |= self._annotations(tree, found.types, scope, code)
        edits |= self._statics(tree, found.statics, scope)
        replaced = {part for node in edits for part in ast.walk(node)}
        owners = {n.value: n for n in ast.walk(tree) if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Load)}
        local = own | {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        for node in [use for part in code for use in free_variables(part, own if part in tree.body else set())]:
            if node.id in scope and node not in replaced:
                whole: ast.expr = node
                value = scope[node.id]
                while _is_namespace(value) and whole in owners and hasattr(value, owners[whole].attr):
                    value = getattr(value, (whole := owners[whole]).attr)
                self._import_submodules(value, whole, owners)
                with prefixed(f"{found.function.__name__} uses '{ast.unparse(whole)}'"):
                    edits[whole] = self._name(ast.unparse(whole).replace(".", "_"), value, local - {node.id})
        for operator in (scope[name] for name in OPERATORS if isinstance(scope.get(name), wp.Function)):
            self._expression(operator)
        text = f"def {name}{_edited(found.source, tree, edits).partition(f' {tree.name}')[2]}"
        if parameters is not None:
            text = f"def {name}({parameters}):\n{body_of(text)}"
        self.parts.append(f"@{decorator}\n" * bool(decorator) + text.rstrip())

    def _annotations(
        self, tree: ast.FunctionDef, actual: Mapping[str, Any], scope: Mapping[str, Any], code: list[ast.AST]
    ) -> _Edits:
        """One that still gives the type that Warp saw is kept, and added to `code`. A closure lacks many of them."""
        hints = {node.arg: node.annotation for node in ast.walk(tree.args) if isinstance(node, ast.arg)}
        edits = _Edits()
        for name, hint in (hints | {"return": tree.returns}).items():
            if hint and name not in actual and not self._plain_decorator:
                edits[hint] = "None" if name == "return" and actual else repr(ast.unparse(hint))  # never evaluated
            elif hint and _is_written_plainly(hint, scope) and _gives(hint, scope, actual.get(name, hint)):
                code.append(hint)
            elif hint:
                with prefixed(f"the type of '{name}' in {tree.name}"):
                    edits[hint] = self._expression(actual[name] if name in actual else _evaluated(hint, scope))
        return edits

    def _statics(self, tree: ast.FunctionDef, statics: Mapping[str, Any], scope: Mapping[str, Any]) -> _Edits:
        """Warp evaluates `wp.static` when the function is defined, and its variables may have changed since."""
        values, edits = {ast.unparse(ast.parse(f"({text})")): value for text, value in statics.items()}, _Edits()
        for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call) and len(node.args) == 1):
            if ast.unparse(call.func).endswith("static") and (text := ast.unparse(given := call.args[0])) in values:
                used = [scope.get(name.id) for name in free_variables(given, set())]
                if isinstance(value := values[text], wp.Function):
                    edits[call] = self._expression(value)
                elif not (all(isinstance(each, int | float | str) for each in used) and _gives(given, scope, value)):
                    edits[given] = self._expression(value)
        return edits

    def _name(self, wanted: str, value: Any, local: set[str]) -> str:
        """A top-level name for a value, which is none of the `local` ones."""
        if isinstance(value, ModuleType):
            return self._import(value, wanted)
        text = self._expression(value)
        if text in (wanted, "T", "Scalar") or (id(value) in self._defined and text not in local):
            return text
        name, is_new = self._take(wanted, text, local)
        self.parts += [f"{name} = {text}"] * is_new
        return name

    def _take(self, wanted: str, meaning: object, local: Collection[str] = ()) -> tuple[str, bool]:
        candidates = (f"{wanted}_{number}" if number > 1 else wanted for number in itertools.count(1))
        name = next(name for name in candidates if name not in local and self._taken.get(name, meaning) == meaning)
        is_new, self._taken[name] = name not in self._taken, meaning
        return name, is_new

    def _import(self, module: ModuleType, wanted: str, member: str = "") -> str:
        if not _is_installed(module.__name__):
            raise InputError(f"the module {module.__name__} is not installed; import what is needed from it by name")
        statement = f"from {module.__name__} import {member}" if member else f"import {module.__name__}"
        name, _ = self._take(wanted, statement)
        self._imports[statement + f" as {name}" * (name != (member or module.__name__))] = None
        return name

    def _import_submodules(self, value: Any, node: ast.expr, owners: Mapping[ast.expr, ast.Attribute]) -> None:
        """Importing `scipy` does not import `scipy.ndimage`."""
        while isinstance(value, ModuleType) and node in owners:
            name = f"{value.__name__}.{(node := owners[node]).attr}"
            if value := sys.modules.get(name):
                self._import(value, name.replace(".", "_"))

    def _expression(self, value: Any) -> str:
        if id(value) in self._defined:
            return self._defined[id(value)][0]
        match value:
            case enum.Enum():
                return self._expression(value.value)
            case float():
                return repr(float(value)) if math.isfinite(value) else f"float('{value}')"
            case None | int() | str() | bytes() | range():
                return repr(value)
            case tuple() | list():
                items = ", ".join(map(self._expression, value))
                return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
            case dict():
                return "{" + ", ".join(f"{self._expression(k)}: {self._expression(v)}" for k, v in value.items()) + "}"
            case np.ndarray() | np.generic() if value.dtype.kind in "biuf":
                maker = (
                    f"array({{}}, '{value.dtype}')"
                    if isinstance(value, np.ndarray)
                    else f"{type(value).__name__}({{}})"
                )
                return f"{self._import(np, 'np')}.{maker.format(self._expression(value.tolist()))}"
        if wp.types.type_is_composite(type(value)):
            return f"{self._expression(type(value))}({', '.join(map(self._expression, np.ravel(value).tolist()))})"
        if types.parts(type(value)).family == "scalar":
            return f"{self._expression(type(value))}({self._expression(value.value)})"
        return self._type(value) or self._function(value)

    def _type(self, value: Any) -> str | None:
        if any(value is own for own in (declare.T, declare.Scalar, bool, int, float)):
            return str(value.__name__)
        if getattr(wp, name := str(getattr(value, "__name__", None) or getattr(value, "key", "")), None) is value:
            return f"wp.{name}"
        if array := definitions.array_parts(value):
            return f"wp.array{f'{array[1]}d' * (array[1] != 1)}[{self._expression(array[0])}]"
        if tile := definitions.tile_parts(value):
            return f"wp.tile({', '.join(map(self._expression, tile))})"
        if referent := definitions.referent(value):
            return f"wp.ref[{self._expression(referent)}]"
        if typing.get_origin(value) is tuple:
            return f"tuple[{', '.join(map(self._expression, typing.get_args(value)))}]"
        if (members := definitions.members(value)) is not None:
            fields = [f"\n    {member}: {self._expression(kind)}" for member, kind in members.items()]
            self.parts.append(f"@wp.struct\nclass {(name := self._declare(value))}:{''.join(fields) or ' pass'}")
            return name
        if isinstance(value, type) and wp.types.type_is_composite(value):
            family, _, shape, scalar = types.parts(value)
            size = {"vector": f"{shape[0]}, ", "matrix": f"{shape}, "}.get(family, "")
            return f"wp.types.{family}({size}{self._expression(scalar)})"
        if isinstance(value, type) and hasattr(value, "_fields"):
            return f"{self._import(sys.modules['collections'], 'collections')}.namedtuple({name!r}, {value._fields})"
        return None

    def _function(self, value: Any) -> str:
        if isinstance(value, wp.Function) and value.func:
            name = self._declare(value)
            for overload in definitions.overloads(value):
                native = ", ".join(map(repr, definitions.snippets(overload)))
                self.define(
                    definitions.definition(overload), name, f"wp.func_native({native})" if native else "wp.func"
                )
                for decorator, other in definitions.companions(overload).items():
                    found = definitions.definition(other)
                    self.define(found, self._declare(found.function), f"wp.{decorator}({name})")
            return name
        name = getattr(value, "__name__", "")
        home = sys.modules.get(getattr(value, "__module__", None) or "numpy")  # a ufunc has none
        if home and _is_installed(home.__name__) and getattr(home, name, None) is value:
            return self._import(home, name, name)
        if isinstance(value, FunctionType):
            self.define(definition_of(value), name := self._declare(value), self._plain_decorator)
            return name
        raise InputError(f"a graph cannot hold a {type(value).__name__} as code; pass what is needed as an argument")

    def _declare(self, value: Any) -> str:
        name, _ = self._take(value.__name__, id(value))
        self._defined[id(value)] = name, value
        return name


def _scope(function: Any) -> dict[str, Any]:
    scope = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it has no value yet
            scope[name] = cell.cell_contents
    return scope


def _is_installed(module: str) -> bool:
    """Whether another process can import it."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module != "__main__" and (module.partition(".")[0] in NEVER_LOCAL or "-packages" in file)


def _is_namespace(value: Any) -> bool:
    """Whether it is only a holder of other values, such as `self`, an enum or a module of the user's own."""
    if isinstance(value, ModuleType):
        return not _is_installed(value.__name__) or value.__name__ == "kernelgraph"
    is_value = isinstance(value, int | float | str | list | dict | np.ndarray | np.generic | wp.Function | FunctionType)
    return not (is_value or type(value) is tuple or wp.types.is_value(value))


def _is_written_plainly(hint: ast.expr, scope: Mapping[str, Any]) -> bool:
    """Whether it calls and indexes only what is Warp's, so that it can be read without being run."""
    applied = (node for node in ast.walk(hint) if isinstance(node, ast.Call | ast.Subscript))
    owners = (node.func if isinstance(node, ast.Call) else node.value for node in applied)
    return not isinstance(hint, ast.Constant) and all(scope.get(ast.unparse(root_of(o))) is wp for o in owners)


def _evaluated(node: ast.expr, scope: Mapping[str, Any]) -> Any:
    try:
        return eval(ast.unparse(node), dict(scope))
    except Exception:
        return node


def _gives(node: ast.expr, scope: Mapping[str, Any], expected: Any) -> bool:
    value = _evaluated(node, scope)
    is_alike = type(value) is type(expected) and repr(value) == repr(expected) and not isinstance(value, type)
    return value is not node and (value is expected or is_alike)


def _edited(source: str, tree: ast.FunctionDef, edits: _Edits) -> str:
    """From `def` on. Python counts columns in bytes."""
    lines = source.encode().splitlines(keepends=True)
    starts = [0, *itertools.accumulate(map(len, lines))]

    def extent(node: Any) -> tuple[int, int]:
        return starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset

    data = b"".join(lines[: tree.end_lineno])
    for node in sorted(edits, key=extent, reverse=True):
        data = data[: extent(node)[0]] + edits[node].encode() + data[extent(node)[1] :]
    return data[extent(tree)[0] :].decode()
