"""Running each operation as it is reached: as a small graph where it can be traced, and else in NumPy."""

import functools
import logging
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelgraph.frontends.jit.tracer import RULES
from kernelgraph.frontends.jit.trees import mapped
from kernelgraph.frontends.jit.version import Version
from kernelgraph.model.errors import Error
from kernelgraph.runtime.kernels import Kernels
from kernelgraph.runtime.options import Options, Stats

_log = logging.getLogger("kernelgraph.jit")
_lock = threading.Lock()
_kernels = functools.cache(lambda: Kernels(Options(), Stats()))


class Stepped(np.ndarray[Any, np.dtype[Any]]):
    """The array of eager mode. It holds real data, and NumPy handles its views and its changes in place."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if options.get("where") is True:
            del options["where"]
        function, key = (ufunc, ufunc) if method == "__call__" else (getattr(ufunc, method), (ufunc, method))
        result = _run(function, key in RULES and "out" not in options, inputs, options)
        return options["out"][0] if len(options.get("out", ())) == 1 else result

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.where, np.clip, np.sum, np.mean, np.dot):
            return _run(function, "out" not in kwargs, args, kwargs)
        return stepped(super().__array_function__(function, types, args, kwargs))

    def __repr__(self) -> str:
        return repr(ordinary(self))


def stepped(tree: Any) -> Any:
    return mapped(lambda _, leaf: leaf.view(Stepped) if type(leaf) is np.ndarray else leaf, tree)


def ordinary(tree: Any) -> Any:
    return mapped(lambda _, leaf: leaf.view(np.ndarray) if isinstance(leaf, Stepped) else leaf, tree)


def _run(function: Callable[..., Any], is_traceable: bool, args: Any, kwargs: Any) -> Any:
    args, kwargs = ordinary((tuple(args), kwargs))
    if is_traceable and all(type(x) is np.ndarray or not isinstance(x, np.ndarray) for x in args):
        arrays = [(f"x{k}", np.require(x, None, ["C", "A"])) for k, x in enumerate(args) if isinstance(x, np.ndarray)]

        def call(tracers: list[Any]) -> Any:
            return function(*(tracers.pop(0) if isinstance(x, np.ndarray) else x for x in args), **kwargs)

        try:
            with _lock:
                result = Version(function.__name__, call, arrays).run([array for _, array in arrays], _kernels())
            _log.debug("eager: %s ran as nodes", function.__name__)
            return stepped(result)
        except Error as error:  # NumPy can do it, or else has its own error for it
            _log.debug("eager: %s is left to NumPy: %s", function.__name__, error.message)
    return stepped(function(*args, **kwargs))
