"""What a function reads besides its arguments' values, so that a trace is not used again once that has changed."""

import argparse
import array
import builtins
import contextvars
import dis
import functools
import inspect
import operator
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

_MISSING = object()
_KNOWN = {"kernelgraph", "numpy", *sys.stdlib_module_names}
_PLAIN = {bool, int, float, complex, str, bytes, type(None)}
_MOST_OBJECTS, _MOST_FUNCTIONS = 5000, 200  # tracing again costs less than watching more
_DESCRIBING = ("__repr__", "__eq__", "__hash__")  # in a dataclass, they read every field
_ADDING = ("append", "extend", "add")
# These give another answer each time, or may, with nothing to show it beforehand.
_UNREPEATABLE_MODULES = (
    "numpy.random",
    "scipy.stats",
    "random",
    "secrets",
    "uuid",
    "time",
    "datetime",
    "os",
    "pathlib",
)
_UNREPEATABLE = (
    *(open, input, np.load, np.loadtxt, np.genfromtxt, np.fromfile),
    *(globals, eval, exec, sys.modules, operator.attrgetter, contextvars.ContextVar),  # which hide what they read
)


class _Reads(NamedTuple):
    variables: frozenset[str]
    attributes: frozenset[str]
    imports: frozenset[str]


@functools.lru_cache(maxsize=1024)
def _reads(code: types.CodeType) -> _Reads:
    """The names in some code. One that is only written to, as in `calls += 1` or `log.append(x)`, is left out."""
    instructions = list(dis.get_instructions(code))

    def start(instruction: dis.Instruction) -> object:
        place = instruction.positions
        return (place.lineno, place.col_offset) if place and place.col_offset is not None else instruction.offset

    def is_attribute(instruction: dis.Instruction) -> bool:
        return instruction.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")

    stores = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR")
    targets = {start(i) for i in instructions if i.opname in stores or (is_attribute(i) and i.argval in _ADDING)}
    # `np.add(x, y)` adds to nothing, so a call counts only if its result is dropped.
    dropped = {start(i) for i in instructions if i.opname == "POP_TOP" or i.opname in stores}
    read = [i for i in instructions if start(i) not in targets & dropped]
    inner = [_reads(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)]
    variables = {i.argval for i in read if i.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_NAME")}
    return _Reads(
        frozenset(variables.union(*(part.variables for part in inner))),
        frozenset({i.argval for i in read if is_attribute(i)}.union(*(part.attributes for part in inner))),
        frozenset({i.argval for i in read if i.opname == "IMPORT_NAME"}.union(*(part.imports for part in inner))),
    )


class Guards:
    """The globals, closures and attributes that a function and its helpers name, as they are now."""

    def __init__(self, function: Callable[..., Any], arguments: Iterable[Any]) -> None:
        self.is_repeatable = True  # it draws no random numbers, and reads no clock, file or iterator
        self.calling_type: list[dict[str, Any]] = []  # the globals of the code that names `type`
        self._package = str(getattr(function, "__module__", "")).partition(".")[0]
        self._checks: list[Callable[[], bool]] = []
        self._attributes: set[str] = set()
        self._functions = 0
        self._waiting = [function, *arguments]
        seen: dict[int, Any] = {}
        owners: list[tuple[Any, set[str]]] = []  # each with the attributes that have been looked up on it
        while self._waiting:
            while self._waiting:
                if type(value := self._waiting.pop()) not in _PLAIN and id(value) not in seen:
                    seen[id(value)] = value
                    owners += [(value, set())] if self._visit(value) else []
                if len(seen) > _MOST_OBJECTS or self._functions > _MOST_FUNCTIONS:
                    self.is_repeatable = False
                    return
            for owner, done in owners:
                for name in self._names_on(owner) - done:
                    done.add(name)
                    self._watch_attribute(owner, name)

    def hold(self) -> bool:
        return self.is_repeatable and all(check() for check in self._checks)

    def _visit(self, value: Any) -> bool:
        """Whether its attributes are to be followed too."""
        kind = type(value)
        if _is_unrepeatable(value):
            self.is_repeatable = False
        elif kind is types.FunctionType:
            self._visit_function(value)
        elif kind is types.MethodType:
            self._waiting += [value.__func__, value.__self__]
        elif kind is functools.partial:
            self._waiting += [value.func, value.args, value.keywords]
        elif kind is property or kind is functools.cached_property:
            self._waiting.append(value.fget if kind is property else value.func)
        elif issubclass(kind, np.ndarray | bytearray | array.array):
            self._watch_bytes(value)
        elif issubclass(kind, tuple | list | set | frozenset | deque | Mapping):
            self._watch_items(value)
            return self._is_users(kind)
        elif self._is_opaque(value):
            self.is_repeatable = False
        else:
            self._waiting += [getattr(value, "__wrapped__", None)] if kind in (staticmethod, classmethod) else []
            self._waiting += [getattr(value, "__self__", None)] if kind is types.BuiltinMethodType else []
            return True
        return False

    def _is_opaque(self, value: Any) -> bool:
        """Whether it is a library's object, such as a data frame, whose contents could change unseen."""
        kind = type(value)
        if isinstance(value, type | np.generic) or inspect.isroutine(value) or self._is_users(kind):
            return False
        return hasattr(kind, "__array__") or kind.__module__.partition(".")[0] not in _KNOWN

    def _visit_function(self, function: types.FunctionType) -> None:
        if not self._is_users(function):
            self._waiting.append(vars(function).get("__wrapped__"))
            return
        code, namespace = function.__code__, function.__globals__
        reads = _reads(code)
        self._functions += 1
        self._attributes |= reads.attributes | (reads.variables & {"getattr", "vars"})
        self._waiting += [function.__defaults__, function.__kwdefaults__, *vars(function).values()]
        self._waiting += [sys.modules.get(name) for name in reads.imports]
        self.is_repeatable &= not any(map(_is_unrepeatable_module, reads.imports))
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for name in reads.variables:
            if name in cells:
                self._watch(functools.partial(_contents, cells[name]))
            elif name in namespace or not hasattr(builtins, name):
                self._watch(functools.partial(namespace.get, name, _MISSING))
            else:
                self.is_repeatable &= not _is_unrepeatable(getattr(builtins, name))
                self.calling_type += [namespace] if name == "type" else []

    def _names_on(self, owner: Any) -> set[str]:
        """Python calls special methods unnamed, and `getattr` may read anything."""
        reads_any = not self._attributes.isdisjoint(("getattr", "vars", "__dict__"))
        if isinstance(owner, types.ModuleType):
            if reads_any and self._is_users(owner):
                return {name for name in vars(owner) if not name.startswith("__")}
            # NumPy imports `random` only when that is first asked for.
            self.is_repeatable &= not (owner is np and "random" in self._attributes)
            return self._attributes & vars(owner).keys()
        classes = [kind for kind in (owner if isinstance(owner, type) else type(owner)).__mro__ if self._is_users(kind)]
        inherited = {name for kind in classes for name in vars(kind)}
        names = inherited.union(getattr(owner, "__dict__", ()))
        if reads_any and (classes or isinstance(owner, types.SimpleNamespace | argparse.Namespace)):
            return names
        methods = {name for kind in classes for name, item in vars(kind).items() if inspect.isfunction(item)}
        unused = _DESCRIBING if isinstance(owner, type) else (*_DESCRIBING, "__init__", "__post_init__")
        special = {name for name in methods if name.startswith("__") and name not in unused}
        return (names & {*self._attributes, "__wrapped__"}) | special

    def _watch_attribute(self, owner: Any, name: str) -> None:
        found = inspect.getattr_static(owner, name, _MISSING)
        if isinstance(owner, types.ModuleType) and not self._is_users(owner):  # which stays as it is
            self.is_repeatable &= not _is_unrepeatable(found)
            self._waiting += [found] if isinstance(found, types.ModuleType) else []
        elif hasattr(type(found), "__get__") and type(found) is not types.MemberDescriptorType:
            self._waiting.append(found)  # a method or a property
        else:
            self._watch(functools.partial(getattr, owner, name, _MISSING))

    def _watch(self, read: Callable[[], Any]) -> None:
        self._waiting.append(before := read())
        self._checks.append(lambda: (now := read()) is before or _is_same_number(now, before))

    def _watch_items(self, container: Any) -> None:
        def items() -> list[Any]:
            return [*container, *container.values()] if isinstance(container, Mapping) else list(container)

        self._waiting += (before := items())
        if not isinstance(container, tuple | frozenset):
            self._checks.append(lambda: len(now := items()) == len(before) and all(map(operator.is_, now, before)))

    def _watch_bytes(self, data: Any) -> None:
        def contents() -> object:
            return np.shape(data), np.asarray(data).tobytes(), np.ma.getmask(data).tobytes()

        if not (isinstance(data, np.memmap) and data.mode == "r"):  # which may be far larger than memory
            before = contents()
            self._checks.append(lambda: contents() == before)

    def _is_users(self, thing: Any) -> bool:
        """Whether a function, a class or a module is not of an installed library, other than the traced one's."""
        if isinstance(thing, types.FunctionType):
            name = thing.__globals__.get("__name__") or ""
        else:
            name = thing.__name__ if isinstance(thing, types.ModuleType) else str(thing.__module__)
        package = name.partition(".")[0]
        if package in _KNOWN:
            return False
        file = str(getattr(sys.modules.get(name), "__file__", ""))
        return package == self._package or not ("site-packages" in file or "dist-packages" in file)


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # it has not been set yet
        return _MISSING


def _is_same_number(a: Any, b: Any) -> bool:
    return type(a) is type(b) and (type(a) in _PLAIN or isinstance(a, np.number)) and repr(a) == repr(b)


def _is_unrepeatable(value: Any) -> bool:
    if isinstance(value, types.ModuleType):
        return False
    if issubclass(type(value), Iterator) or any(value is other or type(value) is other for other in _UNREPEATABLE):
        return True
    if type(value) in (types.MethodType, types.BuiltinMethodType) and _is_unrepeatable(value.__self__):
        return True
    is_definition = isinstance(value, type) or inspect.isroutine(value)
    return _is_unrepeatable_module(str(getattr(value if is_definition else type(value), "__module__", "")))


def _is_unrepeatable_module(name: str) -> bool:
    return any(f"{name}.".startswith(f"{module}.") for module in _UNREPEATABLE_MODULES)
