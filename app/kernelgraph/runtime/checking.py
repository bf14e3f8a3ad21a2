"""Compiling a graph's kernels without running anything, on stand-ins for the values that they would get."""

import contextlib
import logging
import re

import numpy as np

from kernelgraph.compiler.graph.kernel import LAUNCH_KEYS
from kernelgraph.compiler.graph.plan import Step
from kernelgraph.compiler.hints import find_hints
from kernelgraph.model.errors import Error, InputError, NodeError
from kernelgraph.model.generics import is_generic
from kernelgraph.model.node import Kind
from kernelgraph.model.types import BUNDLE, GEOMETRY, Type
from kernelgraph.runtime.engine import Engine
from kernelgraph.runtime.inputs import received
from kernelgraph.runtime.value import Value

_LENGTH = 32  # of each axis, so that a block_dim worked out from it is likely to be legal


def compile_ahead(engine: Engine, step: Step, for_cuda: bool) -> None:
    """Compile a step without running it. A static input that another node computes is given the value 1."""
    if step.script:
        step.script.parse()
    if not step.is_kernel or step.bad_values:
        return
    inputs = assumed_inputs(engine, step)
    if unknown := [port for port in step.spec.inputs if port not in inputs]:
        if step.template and not _is_built_in(engine, step):
            message = "node '%s' was not compiled: the type of input '%s' is known only when the graph runs"
            logging.getLogger("kernelgraph").warning(message, step.node, unknown[0])
        return
    engine.announce(step.node)
    try:
        engine.kernels.compile(step, inputs, None if for_cuda else engine.devices.choose(step.device))
    except NodeError as error:
        if "type" in error.message and any(p.type == BUNDLE and not p.attributes for p in step.spec.inputs.values()):
            error.message += "; this is with geometry's usual types, so list any attribute that has another"
        raise
    for hint in hints(engine, step):
        logging.getLogger("kernelgraph").warning("%s", hint.at(step.node))


def assumed_inputs(engine: Engine, step: Step) -> dict[str, Value]:
    """The saved value of each input, or else a stand-in. One whose type is not known yet is left out."""
    values = {port: _saved(engine, step, port) or _stand_in(engine, step, port) for port in step.spec.inputs}
    return {port: value for port, value in values.items() if value}


def _is_built_in(engine: Engine, step: Step) -> bool:
    group = engine.plan.steps.get(step.node.rpartition(".")[0])
    return bool(group and group.spec.runs_as == "group")


def hints(engine: Engine, step: Step) -> list[Error]:
    """The lines of a compiled Kernel node that may surprise its author. The library's own nodes have none."""
    steps = engine.plan.steps
    if _is_built_in(engine, step) or not (kernel_key := step.template and engine.kernels.builds.latest(step.template)):
        return []
    counting = {port for port, (node, _) in step.links.items() if steps[node].spec.kind.is_clock}
    limited = {name for name, port in step.spec.inputs.items() if port.min is not None and port.min >= 0}
    return find_hints(kernel_key, frozenset({*counting, *limited, step.template.node.get("iteration_input", "")}))


def fill_inputs(engine: Engine) -> None:
    """Gives a stand-in to each of the graph's array inputs that has no value."""
    for step in engine.plan.outermost.values():
        is_unset = step.spec.kind is Kind.INPUT and not (step.error or step.bad_values or _saved(engine, step, "value"))
        if is_unset and (stand_in := _ones(step.spec.inputs["value"].type)):
            engine.inputs.give(step, "value", stand_in.array)
            message = "input '%s' has no value, so it is taken to be ones, of shape %s; --set gives it another"
            logging.getLogger("kernelgraph").warning(message, step.node, stand_in.shape)


def _saved(engine: Engine, step: Step, port: str) -> Value | None:
    """The input's value, if no node has to compute it."""
    steps, source, inlet = engine.plan.steps, step, port
    while inlet in source.links:
        if (source := steps[source.links[inlet][0]]).spec.kind is not Kind.INPUT:
            return None
        group = source.node.rpartition(".")[0]
        source, inlet = (steps[group], source.name) if group else (source, "value")
    with contextlib.suppress(InputError):  # reported as a fault, or to be given later
        return received(step, port, engine.inputs.unlinked(source, inlet))
    return None


def _stand_in(engine: Engine, step: Step, port: str) -> Value | None:
    declared = step.spec.inputs[port]
    if (kind := declared.type).name == "texture":  # its rank is part of its type
        return None
    if kind.name == "any" or is_generic(step.spec, declared):
        source, output = step.links.get(port, (None, ""))
        linked = engine.plan.steps[source].spec.outputs.get(output) if source else None
        kind = linked.known if linked else kind
    if kind != BUNDLE or not step.template:
        return Value(kind, {}) if declared.type.is_bundle else _ones(kind)
    twin = step.spec.outputs.get(port)
    listed = ((twin and twin.attributes) or {}) | (declared.attributes or {})
    types = GEOMETRY | {name: attribute.type for name, attribute in listed.items()}
    node, sources = step.template.node, step.template.sources
    texts = [sources.own, sources.shared, *(str(node.get(key)) for key in (*LAUNCH_KEYS, "outputs"))]
    used = re.findall(rf"\b{port}\.(\w+)", "\n".join(texts))
    attributes = {name: value for name, kind in types.items() if (value := _ones(kind))}
    return Value(BUNDLE, attributes) if attributes.keys() >= {*used, *listed} else None


def _ones(kind: Type) -> Value | None:
    if not kind.is_numeric:
        return None
    return Value(kind, np.broadcast_to(np.ones((), kind.element.dtype), (_LENGTH,) * kind.rank + kind.element.shape))
