"""Nodes whose gradient is a NumPy function of their declaration, or which have none."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kernelgraph.compiler.graph.plan import Step
from kernelgraph.model.array_likes import as_array
from kernelgraph.model.errors import Error, NodeError, describe
from kernelgraph.runtime import host, typed
from kernelgraph.runtime.gradients.tape import (
    Tape,
    Tracked,
    changed,
    gradient_of,
    is_float,
    no_gradient,
    tracked_in,
)
from kernelgraph.runtime.replay.symbols import leaves
from kernelgraph.runtime.value import Value


def record(tape: Tape, step: Step, inputs: Mapping[str, Value], outputs: Mapping[str, Value]) -> dict[str, Value]:
    """Gives the outputs, tracked. What the node handed back as it came has its gradient already."""
    given, made = {id(leaf) for value in inputs.values() for leaf in leaves(value)}, list[Tracked]()

    def track(leaf: Value) -> Value:
        if isinstance(leaf, Tracked) or id(leaf) in given or not is_float(leaf):
            return leaf
        made.append(tape.track(leaf))
        return made[-1]

    results = {name: changed(value, track) for name, value in outputs.items()}
    held = (leaf for value in (*inputs.values(), *made) for leaf in leaves(value))
    tape.record(tracked_in(inputs.values()), made, lambda: _backward(step, inputs, results, made), held)
    return results


def _backward(step: Step, inputs: Mapping[str, Value], results: Mapping[str, Value], made: list[Tracked]) -> None:
    if step.script:
        raise no_gradient("Python code cannot be differentiated; write this step as a kernel, or with library nodes")
    if not callable(backward := step.spec.backward):
        raise no_gradient(f"{step.spec.title} has none, and lies between a wanted value and the loss")

    def arriving(value: Value) -> Any:
        if value.type.is_bundle:
            return {n: arriving(item) for n, item in value.attributes.items() if item in made and item.gradient.parts}
        if isinstance(value, Tracked) and value in made:
            return gradient_of(value)
        return np.zeros(value.layout, value.dtype) if is_float(value) else None

    pairs = [(arriving(value), value.read_only()) for value in results.values()]
    gradient, result = zip(*pairs, strict=True) if len(pairs) > 1 else pairs[0]
    supplied, arguments = host.arguments_of(step, *typed.bind(step, inputs))
    try:
        with np.errstate(all="ignore"):
            found = backward(gradient, result, *supplied * (step.spec.runs_as != "kernel"), **arguments)
        for name, value in inputs.items():
            if tracked_in([value]) and name not in found:
                raise no_gradient(f"{step.spec.title} has none for input '{name}', which a wanted value reaches")
            _add(value, found.get(name))
    except Error:
        raise
    except Exception as error:
        raise NodeError(f"its backward function failed: {describe(error)}") from error


def _add(value: Value, gradient: Any) -> None:
    if value.type.is_bundle and gradient is not None:
        for name in value.attributes.keys() & gradient.keys():
            _add(value.attributes[name], gradient[name])
    elif isinstance(value, Tracked):
        value.gradient.add(np.array(as_array(gradient), value.dtype, order="C").reshape(value.gradient.size))
