"""`kg.jit`: a NumPy function that runs as a graph."""

import functools
import inspect
import logging
import reprlib
import threading
import types
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from kernelgraph.export import onnx
from kernelgraph.frontends.jit import eager as eagerly
from kernelgraph.frontends.jit import exact_types
from kernelgraph.frontends.jit.guards import Guards
from kernelgraph.frontends.jit.recording import UNDER_WAY, refusal
from kernelgraph.frontends.jit.tracer import check_ordinary
from kernelgraph.frontends.jit.trees import mapped, outline, writing_back
from kernelgraph.frontends.jit.version import Version
from kernelgraph.model.errors import Error, InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.values import Array
from kernelgraph.runtime.inputs import on_host
from kernelgraph.runtime.kernels import Kernels
from kernelgraph.runtime.options import Options, Stats

if TYPE_CHECKING:
    from onnx import ModelProto

_log = logging.getLogger("kernelgraph.jit")
_MANY_VERSIONS = 32


class Function:
    """What `kg.jit` makes of a function."""

    def __init__(self, function: Callable[..., Any], eager: bool) -> None:
        if not callable(function):
            raise InputError(f"jit takes a function, not {type(function).__name__}; write @kg.jit(eager=True)")
        functools.update_wrapper(self, function, updated=())
        self._function, self._is_eager = function, eager
        self._name: str = getattr(function, "__name__", type(function).__name__)
        try:
            self._signature = inspect.signature(function)
        except ValueError:  # one that is written in C
            self._signature = inspect.signature(lambda *x, **options: None)
        self._versions: dict[Hashable, dict[Version, Guards]] = {}
        self._kernels = Kernels(Options(), Stats())
        self._lock = threading.RLock()

    @property
    def versions(self) -> tuple[str, ...]:
        """A line about each trace that is kept."""
        return tuple(repr(version) for versions in self._versions.values() for version in versions)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if UNDER_WAY.get():  # it becomes part of the function that calls it
            return self._function(*args, **kwargs)
        if self._is_eager:
            return self._run_eagerly(args, kwargs)
        with self._lock:
            version, arrays = self._version(args, kwargs)
            return version.run(arrays, self._kernels)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        """By name if it has taken its function's place, as a decorator does."""
        module = inspect.getmodule(self._function)
        return self._name if getattr(module, self._name, None) is self else (Function, (self._function, self._is_eager))

    def graph(self, /, *args: Any, **kwargs: Any) -> Graph:
        """The graph that a call with these arguments runs."""
        version, arrays = self._lasting_version(args, kwargs)
        return version.whole_graph(self._name, arrays)

    def to_onnx(self, /, *args: Any, opset: int = onnx.OPSET, **kwargs: Any) -> "ModelProto":
        """That graph as an ONNX model, whose inputs are the array arguments."""
        version, arrays = self._lasting_version(args, kwargs)
        with version.placing_errors():
            return onnx.model(version.guarded_graph(arrays), opset, self._name, version.constants)

    def _run_eagerly(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        passed = [_for_eager(str(position), value) for position, value in enumerate(args, 1)]
        named = {name: _for_eager(name, value) for name, value in kwargs.items()}
        with writing_back((args, kwargs), (passed, named), eagerly.ordinary):
            return eagerly.ordinary(self._function(*passed, **named))

    def _lasting_version(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Version, list[Array]]:
        with self._lock:
            version, arrays = self._version(args, kwargs)
            again, _ = self._version(args, kwargs)
        if again is not version and not again.is_like(version):
            raise refusal(
                f"{self._name} uses other numbers on each call, such as random ones, and a graph would keep one "
                "call's for good; pass those numbers as an argument"
            )
        return version, arrays

    def _version(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Version, list[Array]]:
        bound = self._signature.bind(*args, **kwargs)
        if inspect.isfunction(self._function):  # the defaults that NumPy's own functions show cannot all be passed
            bound.apply_defaults()
        arguments = mapped(_as_array, dict(bound.arguments))
        named: list[tuple[str, Array]] = []
        words: list[str] = []
        constants: list[object] = []
        objects: list[object] = []

        def note(name: str, leaf: Any) -> None:
            if isinstance(leaf, np.ndarray):
                named.append((name, np.require(leaf, leaf.dtype.newbyteorder("="), ["C", "A", "E"])))
                constants.append((named[-1][1].dtype, leaf.ndim))
                words.append(f"{name}: {leaf.dtype.name}" + f"[{', '.join(':' * leaf.ndim)}]" * bool(leaf.ndim))
            else:
                constants.append(_key_of(name, leaf))
                objects.append(leaf)
                words.append(f"{name}={reprlib.repr(leaf)}")

        def call(tracers: list[Any]) -> Any:
            rest = iter(tracers)
            bound.arguments |= mapped(lambda _, leaf: next(rest) if isinstance(leaf, np.ndarray) else leaf, arguments)
            before = {name: outline(value) for name, value in bound.arguments.items()}
            with exact_types.seen_by(guards.calling_type):
                results = self._function(*bound.args, **bound.kwargs)
            for name, value in bound.arguments.items():
                if outline(value) != before[name]:
                    raise refusal(f"a traced function cannot change its argument '{name}'; return the new values")
            return results

        key = repr(mapped(note, arguments)), *constants
        arrays = [array for _, array in named]
        known = self._versions.get(key, {})
        older = next((version for version in known if version.serves(arrays)), None)
        if older and known[older].hold():
            _log.debug("cache hit: %r", older)
            return older, arrays
        # Before the trace, so that a change that the function makes counts too.
        guards = known[older] if older and not known[older].is_repeatable else Guards(self._function, objects)
        version = Version(f"{self._name}({', '.join(words)})", call, named)
        self._versions.setdefault(key, known)[version] = guards
        if older:
            version.take_over(older)
            del known[older]
        _log.info("tracing %r gave %d nodes", version, len(version.graph.nodes))
        if not older and sum(map(len, self._versions.values())) == _MANY_VERSIONS:
            advice = "pass a number that keeps changing as np.asarray(number), and avoid reading lengths"
            _log.warning("%s has been traced %d times; %s", self._name, _MANY_VERSIONS, advice)
        return version, arrays


@overload
def jit(function: Callable[..., Any], *, eager: bool = False) -> Function: ...
@overload
def jit(*, eager: bool = False) -> Callable[[Callable[..., Any]], Function]: ...
def jit(function: Callable[..., Any] | None = None, *, eager: bool = False) -> Any:
    """Trace a NumPy function into library nodes, and run those through the compiler.

    With `eager`, each operation runs as the function reaches it, so that `if` and `print` see real values.
    """
    return functools.partial(Function, eager=eager) if function is None else Function(function, eager)


def _as_array(name: str, leaf: Any) -> Any:
    """Any kind of array as NumPy's, and anything else as it is."""
    if type(leaf) is np.ndarray:
        return leaf
    if isinstance(leaf, np.ndarray):
        check_ordinary(leaf, f"argument '{name}'")
    try:
        return on_host(leaf) if hasattr(leaf, "__dlpack__") else leaf
    except Error as error:
        raise refusal(f"argument '{name}': {error.message}") from None


def _for_eager(name: str, argument: Any) -> Any:
    """A list with no arrays in it stays the same list, which the function may be meant to fill."""
    leaves: list[Any] = []
    mapped(lambda _, leaf: leaves.append(leaf), argument)
    has_arrays = any(hasattr(leaf, "__dlpack__") for leaf in leaves)
    return eagerly.stepped(mapped(_as_array, argument, name)) if has_arrays else argument


def _key_of(name: str, value: Any) -> object:
    """Tells 1 from 1.0 and True, and 0.0 from -0.0, and finds NaN again."""
    if isinstance(value, float | np.floating | slice):
        return type(value), repr(value)
    try:
        hash(value)
    except TypeError:
        raise refusal(
            f"argument '{name}' is a {type(value).__name__}, which is neither an array nor hashable; "
            "pass the arrays and numbers in it, or use kg.jit(f, eager=True)"
        ) from None
    return type(value), value
