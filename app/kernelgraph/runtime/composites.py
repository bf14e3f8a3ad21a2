"""Library nodes that write their own kernels, for the ranks and axes that they are given, and launch any number."""

import contextlib
import functools
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kernelgraph.compiler.graph.expansion import preamble, with_unnamed_types
from kernelgraph.compiler.graph.kernel import Kernel
from kernelgraph.compiler.graph.plan import Step
from kernelgraph.compiler.graph.source_closure import definitions
from kernelgraph.compiler.graph.template import Template
from kernelgraph.compiler.reading.sources import Sources
from kernelgraph.model.errors import InputError
from kernelgraph.model.generics import Binding
from kernelgraph.model.sizes import LARGEST, Shape
from kernelgraph.model.specs import spec_of
from kernelgraph.model.types import Type
from kernelgraph.runtime import typed
from kernelgraph.runtime.control import Control, Rehearsal
from kernelgraph.runtime.inputs import about
from kernelgraph.runtime.value import Value

Threads: TypeAlias = Mapping[str, int]  # a launch's shape, by the names that the code gives to its indices
Helpers: TypeAlias = Sequence[Callable[..., Any]]  # functions of the pack that the code calls
Argument: TypeAlias = Value | int | float  # a plain float becomes a double
Launch: TypeAlias = Callable[[Kernel, dict[str, Value]], dict[str, Value]]

_ONE = {"only": 1}  # the threads of a single value


class Output(NamedTuple):
    element: str
    shape: tuple[int, ...]  # () is an array of one
    fill: float | None = None


class Composer:
    """What a composite node's function launches with. Sizes go in as arguments, so that a new one compiles nothing."""

    def __init__(self, element: str, launch: Launch, control: Control) -> None:
        self.element, self._launch, self.control = element, launch, control

    def launch(
        self, body: str, threads: Threads, outputs: Mapping[str, Output], uses: Helpers = (), /, **inputs: Argument
    ) -> dict[str, Value]:
        """`body` is that of a Kernel node's `compute`, after its call of `wp.tid`. It may name `T` and `Scalar`."""
        values = {name: _as_value(argument) for name, argument in inputs.items()}
        types = tuple((name, value.type) for name, value in values.items())
        forms = tuple((name, output._replace(shape=(1,) * len(output.shape))) for name, output in outputs.items())
        kernel = _kernel(self.element, body, tuple(threads), forms, tuple(uses), types)
        sized = {name: replace(kernel.outputs[name], shape=_sizes(output.shape)) for name, output in outputs.items()}
        return self._launch(replace(kernel, dim=_sizes(tuple(threads.values())), outputs=sized), values)

    def map(
        self, body: str, threads: Threads, uses: Helpers = (), element: str | None = None, /, **inputs: Argument
    ) -> Value:
        """An array with an element for each thread, by default a T. The body's last line is that element."""
        *before, last = textwrap.dedent(body).strip().splitlines()
        body = "\n".join([*before, f"outputs.result[{', '.join(threads or _ONE)}] = {last}"])
        output = Output(element or self.element, tuple(threads.values()))
        result = self.launch(body, threads, {"result": output}, uses, **inputs)["result"]
        return result if threads else result.cast(Type(output.element))


def compose(
    step: Step, inputs: Mapping[str, Value], launch: Launch, control: Control
) -> tuple[Binding, dict[str, Value]]:
    """Calls the node's function. Numbers stay Values, since a frame plan depends on those that are read.

    A bundle comes and goes as a dict of Values.
    """
    spec, (binding, inputs) = step.spec, typed.bind(step, inputs)
    assert spec.function
    arguments: dict[str, object] = dict(inputs)
    for name, port in spec.inputs.items():
        if port.type.is_text:
            arguments[name] = str(inputs[name].host)
        elif port.type.is_bundle:
            with about(step, name):
                arguments[name] = typed.with_declared_types(inputs[name], port)
    returned, results = spec.function(Composer(binding.element, launch, control), **arguments), {}
    for (name, port), result in zip(
        spec.outputs.items(), returned if len(spec.outputs) > 1 else [returned], strict=True
    ):
        value = Value(port.type, result) if port.type.is_bundle else result
        results[name] = value.loosened(binding.written) if binding.loosens(port) else value
    return binding, results


def rehearse(step: Step, inputs: Mapping[str, Value], build: Callable[[Kernel, dict[str, Value]], None]) -> None:
    """Builds the node's kernels and launches none."""

    def pretend(kernel: Kernel, arguments: dict[str, Value]) -> dict[str, Value]:
        build(kernel, arguments)
        results = {}
        for name, output in kernel.outputs.items():
            element, shape = output.type.element, tuple(size(arguments) for size in output.shape)
            nothing = np.broadcast_to(np.zeros((), element.dtype), shape + element.shape)
            results[name] = Value(output.type, nothing, "blank")
        return results

    with contextlib.suppress(InputError):  # the shapes of stand-ins need not go together
        compose(step, inputs, pretend, Rehearsal())


def _sizes(shape: tuple[int, ...]) -> Shape:
    """Any of them may be a `Length`."""
    if any(isinstance(size, int) and size > LARGEST for size in shape):
        raise InputError(f"shape {shape} is too large, since a size must be from 0 to {LARGEST}")
    return tuple(functools.partial(lambda size, _: size, size) for size in shape or (1,))


def _as_value(argument: Argument) -> Value:
    if isinstance(argument, Value):
        return argument
    kind = Type("double" if isinstance(argument, float) else "int")
    return Value(kind, np.asarray(argument, kind.element.dtype))


@functools.lru_cache(maxsize=512)
def _kernel(
    element: str,
    body: str,
    threads: tuple[str, ...],
    outputs: tuple[tuple[str, Output], ...],
    uses: Helpers,
    types: tuple[tuple[str, Type], ...],
) -> Kernel:
    sizes = dict.fromkeys(threads, 1) or _ONE
    lines = [f"{', '.join(sizes)} = wp.tid()", textwrap.dedent(body).strip(), ""]
    compute = "@wp.kernel\ndef compute(inputs: Inputs, outputs: Outputs):\n" + textwrap.indent("\n".join(lines), "    ")
    parts = [definitions(uses), compute]
    code = with_unnamed_types("\n\n".join(filter(None, [preamble(element, {}, "".join(parts)), *parts])))
    node = {
        "type": "kernel",
        "dim": list(sizes.values()),
        "inputs": {name: str(kind) for name, kind in types},
        "outputs": {name: _declaration(output) for name, output in outputs},
    }
    # A folder of its own keeps it off the graph's, from which a Python node may be importing while it is compiled.
    return Template(node, spec_of(node, {}), Sources(code, folder=Path(__file__).parent)).kernel(dict(types))


def _declaration(output: Output) -> dict[str, Any]:
    shape = list(output.shape) or [1]
    return {"type": str(Type(output.element, len(shape))), "shape": shape, "fill": output.fill}
