"""What a traced function gets in place of an array. NumPy hands each operation on it to a rule, which adds nodes."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from kernelgraph.frontends.jit.recording import UNDER_WAY, GraphTrace, Length, fits, product, refusal
from kernelgraph.model.array_likes import unusual_parts
from kernelgraph.model.digests import fingerprint
from kernelgraph.model.errors import InputError
from kernelgraph.model.types import Type, element_named
from kernelgraph.model.values import Array

DType: TypeAlias = np.dtype[Any]
Rule = TypeVar("Rule", bound=Callable[..., Any])

RULES: dict[object, Callable[..., Any]] = {}  # by NumPy's function, its ufunc, or (ufunc, method)
_VIEWS: set[object] = set()  # those whose result may share memory with their first argument
_NEVER_SCALAR = (np.where, np.copy, np.zeros_like, np.ones_like, np.empty_like, np.full_like, np.broadcast_to)
REPR = "<traced "
_EAGER = "or use kg.jit(f, eager=True)"
# Methods that take what NumPy's function of the same name takes.
_METHODS = (
    "all any argmax argmin argsort astype clip cumsum dot max mean min prod ravel round squeeze std sum swapaxes "
    "take var"
)


def rule(*functions: object, view: bool = False) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, function))
        _VIEWS.update(functions if view else ())
        return function

    return register


class _Viewed(NamedTuple):
    base: "Tracer"
    link: str  # the base's, when the view was made
    key: Any  # the index that made it, if one did


class Same(NamedTuple):
    """What a rule gives where NumPy hands back the very array that it was given."""

    array: "Tracer"


class Shape(Sequence[int]):
    """Notes which lengths are read. C code could read a real tuple unnoticed."""

    def __init__(self, lengths: tuple[Length, ...]) -> None:
        self.lengths = lengths

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return tuple

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Any) -> Any:
        part: Any = self.lengths[index]
        return recording().reveal(part) if isinstance(index, slice) else recording().reveal([part])[0]

    def __eq__(self, other: object) -> bool:
        return bool(self[:] == other)

    def __hash__(self) -> int:
        return hash(self[:])

    def __add__(self, other: Sequence[int]) -> Any:
        return self[:] + tuple(other)

    def __radd__(self, other: Sequence[int]) -> Any:
        return tuple(other) + self[:]

    def __repr__(self) -> str:
        return repr(self[:])


class Tracer(NDArrayOperatorsMixin):
    dtype: DType

    def __init__(self, link: str, dtype: DType, lengths: tuple[Length, ...], is_argument: bool = False) -> None:
        vars(self)["dtype"] = dtype
        self.lengths, self._type = lengths, type_of(dtype, len(lengths))
        self._link, self._is_argument, self._recording = link, is_argument, recording()
        self._viewed: _Viewed | None = None

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """What `isinstance` takes it for. NumPy's C code is not misled, since it reads the real type."""
        return np.ndarray

    @property
    def link(self) -> str:
        """The output that holds its values."""
        if self._recording is not recording():
            raise _leaked()
        if self._viewed and self._viewed.base.link != self._viewed.link:
            raise refusal(f"this is a view of an array that has been changed in place since; copy it first, {_EAGER}")
        return self._link

    @property
    def ndim(self) -> int:
        return len(self.lengths)

    @property
    def shape(self) -> Shape:
        return Shape(self.lengths)

    @property
    def size(self) -> int:
        return recording().reveal([product(self.lengths)])[0]

    @property
    def T(self) -> Any:
        return np.transpose(self)

    @property
    def mT(self) -> Any:
        return np.swapaxes(self, -1, -2)

    def reshape(self, shape: Any, *more: Any, **options: Any) -> Any:
        return np.reshape(self, (shape, *more) if more else shape, **options)

    def transpose(self, axes: Any = None, *more: int) -> Any:
        return np.transpose(self, (axes, *more) if more else axes)

    def flatten(self, order: Any = "C") -> Any:
        return np.ravel(self, order).copy()

    def copy(self, order: Any = "C") -> Any:
        return np.astype(self, self.dtype)  # type: ignore[call-overload]

    def __copy__(self, memo: object = None) -> Any:
        return self.copy()

    __deepcopy__ = __copy__

    def __array_namespace__(self, api_version: object = None) -> Any:
        return np

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(np.ndarray, name):
            raise _unsupported(f"setting ndarray.{name}")
        vars(self)[name] = value

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS.split():
            return lambda *args, **kwargs: _apply(getattr(np, name), f"the method {name}", (self, *args), kwargs)
        if name in ("item", "tolist"):
            self._needs_data(f"the method {name}")
        if name in ("__array_interface__", "__dlpack__"):
            self.__array__()
        if hasattr(self.__class__, name) and not name.startswith("_"):
            raise _unsupported(f"ndarray.{name}")
        raise AttributeError(f"an array has no attribute {name!r}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        key, name = (ufunc, ufunc.__name__) if method == "__call__" else ((ufunc, method), f"{ufunc.__name__}.{method}")
        target, *others = options.pop("out", (None,))
        result = _apply(key, f"np.{name}" if hasattr(np, ufunc.__name__) else name, inputs, options)
        if target is None and not others:
            return result
        if not isinstance(target, Tracer) or others:
            raise refusal(
                f"np.{name} cannot write traced values into an ordinary array; "
                f"write a = a + b in place of a += b, start from np.zeros_like of an argument, {_EAGER}"
            )
        if isinstance(target, Scalar) and target is inputs[0]:  # it never changes, so `a += b` is `a = a + b`
            return result
        if not (np.can_cast(result.dtype, target.dtype, "same_kind") and fits(result.lengths, target.lengths)):
            raise refusal(f"np.{name}: the result does not fit in place, by its type or shape; write a = a + b")
        if any(target is x for x in inputs):
            target._become(traced(result, target.dtype))
        else:
            target[...] = result
        return target

    def __array_function__(self, function: Any, types: object, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return _apply(function, f"{function.__module__.replace('numpy', 'np')}.{function.__name__}", args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        result = _apply(np.ndarray.__getitem__, "indexing", (self, key), {})
        items = key if isinstance(key, tuple) else (key,)
        if any(index is ... for index in items):
            result = Tracer(result.link, result.dtype, result.lengths)
        if not isinstance(result, Scalar) and all(is_basic(index) or isinstance(index, Scalar) for index in items):
            result._viewed = _Viewed(self, self.link, key if key is not None else (None,))
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        seen = value._viewed if isinstance(value, Tracer) else None
        if seen and seen.base is self and seen.key is key and seen.link == self.link:
            return  # the end of `a[key] += b`, which has been written through already
        self._become(_apply(np.ndarray.__setitem__, "assignment", (self, key, value), {}))

    def _become(self, changed: "Tracer") -> None:
        if self._is_argument:
            raise refusal(f"a traced function cannot change its arguments in place; work on a .copy(), {_EAGER}")
        if self._viewed and self._viewed.key is None:
            raise refusal(f"a reshaped or transposed view cannot be changed while tracing; copy it first, {_EAGER}")
        if viewed := self._viewed:
            viewed.base[viewed.key] = changed
            self._viewed = viewed._replace(link=viewed.base.link)
        self._link = changed.link

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a single value has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __round__(self, decimals: int | None = None) -> Any:
        return self._needs_data("round()") if decimals is None else np.round(self, decimals)

    def __repr__(self) -> str:
        return f"{REPR}{self._type}>"

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __bool__(self) -> bool:
        raise refusal(
            "a branch on an array's values (if, while, and, or, not, min, max) cannot be traced; "
            f"write it with np.where, &, | or ~, {_EAGER}"
        )

    def __float__(self) -> float:
        self._needs_data("float() or a function of the math module")

    def __index__(self) -> int:
        self._needs_data("int(), a size or a count")

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        self._needs_data(
            "np.array (write np.stack), np.asarray, indexing an array that is not an argument, or code outside NumPy"
        )

    def _needs_data(self, what: str) -> NoReturn:
        raise refusal(f"{what} needs an array's values, which are not known while tracing; leave it out, {_EAGER}")


class Scalar(Tracer):
    """One of NumPy's scalars, such as a sum. Unlike an array with no axes, it cannot be changed."""

    __len__ = __iter__ = __setitem__ = None  # type: ignore[assignment]

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self.dtype.type

    def __getattribute__(self, name: str) -> Any:
        if name in ("__len__", "__iter__", "__setitem__"):  # so that `hasattr` does not find them
            raise AttributeError(name)
        return object.__getattribute__(self, name)


def recording() -> GraphTrace:
    if not (under_way := UNDER_WAY.get()):
        raise _leaked()
    return under_way


def type_of(dtype: DType, rank: int) -> Type:
    if not (element := element_named(dtype)):
        raise refusal(f"a graph holds bools, integers and floats of up to 64 bits, not {dtype}")
    if rank > 4:
        raise refusal(f"a graph's arrays have 4 axes at most, and this one has {rank}; merge some with reshape")
    return Type(element, rank)


def is_integer(index: object) -> bool:
    """Whether an index is an integer that is known while tracing."""
    return isinstance(index, int | np.integer) and not isinstance(index, bool | Tracer)


def is_basic(index: object) -> bool:
    return is_integer(index) or index is None or index is ... or isinstance(index, slice)


def check_ordinary(value: Any, what: str) -> None:
    """Refuses an array for which NumPy's functions mean something else, as one with a mask or a unit."""
    for item in unusual_parts(value):
        kind = type(item)
        overrides = getattr(kind, "__array_ufunc__", None) not in (None, np.ndarray.__array_ufunc__)
        is_ours = kind.__module__.startswith("kernelgraph.")
        if issubclass(kind, np.ma.MaskedArray | np.matrix) or (overrides and not is_ours):
            advice = ", as .filled(np.nan) gives" if issubclass(kind, np.ma.MaskedArray) else ""
            raise refusal(f"{what} is a {kind.__name__}, which has rules of its own; use a plain array{advice}")


def node(type: str, dtype: Any, lengths: Sequence[Length], output: str = "result", /, **inputs: Any) -> Tracer:
    """Adds a library node. A tracer is linked to its input, and anything else is that input's value."""
    keys = {
        "formula": inputs.pop("formula", None),
        "values": {port: value for port, value in inputs.items() if not isinstance(value, Tracer)},
        "links": {port: value.link for port, value in inputs.items() if isinstance(value, Tracer)},
    }
    table = {"type": type} | {key: value for key, value in keys.items() if value}
    name = recording().add(type.rpartition(".")[2], table, key=repr(table))
    return Tracer(f"{name}.{output}", np.dtype(dtype), tuple(lengths))


def traced(x: Any, dtype: Any = None) -> Tracer:
    """`x` as a tracer, cast to `dtype` if that is given. Anything but a tracer becomes a constant of the graph."""
    if isinstance(x, Tracer):
        if dtype is None or x.dtype == dtype:
            return x
        return node("math.cast", dtype, x.lengths, x=x, type=type_of(np.dtype(dtype), 0).name)
    array = np.array(x, dtype)
    array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    table = {"type": "input", "data": str(type_of(array.dtype, array.ndim))}
    name = recording().add("constant", table, key=(array.dtype, array.shape, fingerprint(array)))
    recording().constants[name] = array
    return Tracer(f"{name}.value", array.dtype, tuple(map(Length, array.shape)))


def _apply(function: object, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if function not in RULES:
        raise _unsupported(name)
    check_ordinary([*args, *kwargs.values()], f"{name}: an operand")
    try:
        with np.errstate(all="ignore"):
            result = RULES[function](*args, **{k: v for k, v in kwargs.items() if k != "out" or v is not None})
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        if option := re.search(r"unexpected keyword argument '(\w+)'", str(error)):
            raise _unsupported(f"{name} with {option[1]}=") from None
        raise refusal(f"{name}: {re.sub(r'^[^ ]+[(][)] ', 'under tracing it ', str(error))}") from None
    if isinstance(result, Same):
        return result.array
    if not isinstance(result, Tracer):
        return result
    first = next((x for x in (*args[:1], *kwargs.values()) if isinstance(x, Tracer)), None)
    keeps_form = (function in _VIEWS or function is np.astype) and not isinstance(first, Scalar)
    kind = Tracer if result.ndim or keeps_form or function in _NEVER_SCALAR else Scalar
    # Another object, so that a change in place reaches only the one that it should.
    result = kind(result.link, result.dtype, result.lengths)
    if function in _VIEWS and first is not None:
        result._viewed = _Viewed(first, first.link, None)
    return result


def _unsupported(name: str) -> InputError:
    return refusal(f"{name} cannot be traced; call it outside the function, {_EAGER}")


def _leaked() -> InputError:
    return refusal("this traced array has outlived its trace; return it from the function, rather than storing it")
