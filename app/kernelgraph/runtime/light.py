"""Which pictures hold linear light, and so must be encoded as sRGB for a screen or an 8-bit file."""

from pathlib import Path

import numpy as np

from kernelgraph.compiler.graph.plan import Plan, Step
from kernelgraph.model.node import Kind
from kernelgraph.model.storage.sequences import matches
from kernelgraph.model.types import PATH
from kernelgraph.model.values import Array
from kernelgraph.runtime.value import Value


def is_linear(plan: Plan, node: str, port: str) -> bool:
    """Whether an output is declared to be linear, or is computed from one that is with nothing encoding it between."""
    waiting, seen = [(node, port)], set()
    while waiting:
        if (socket := waiting.pop()) in seen or not (step := plan.steps.get(socket[0])):
            continue
        seen.add(socket)
        declared, (group, _, name) = step.spec.outputs.get(socket[1]), step.node.rpartition(".")
        if step.passes is None and declared and declared.encoding:
            if declared.encoding == "linear":
                return True
        elif step.spec.runs_as == "host" and _reads_exr(step):
            return True
        elif step.group:
            waiting.append((step.group.outputs.get(socket[1], ""), "value"))
        elif group and step.spec.kind is Kind.INPUT and name in plan.steps[group].links:
            waiting.append(plan.steps[group].links[name])
        else:
            waiting += step.links.values()
    return False


def _reads_exr(step: Step) -> bool:
    paths = (value for port, value in step.values.items() if step.spec.inputs[port].type == PATH)
    return any(str(path).lower().endswith(".exr") or matches(Path(str(path), "*.exr")) for path in paths)


def for_writer(plan: Plan, step: Step, inputs: dict[str, Value]) -> dict[str, Value]:
    """A writer's `colors` input turns from "auto" to "linear" if what it writes is."""
    menu = inputs.get("colors")
    is_open = menu and menu.type.is_text and menu.host == "auto" and "linear" in step.spec.inputs["colors"].choices
    if menu and is_open and any(is_linear(plan, *link) for link in step.links.values()):
        return inputs | {"colors": Value(menu.type, "linear")}
    return inputs


def encoded(linear: Array) -> Array:
    """As sRGB."""
    curve = 1.055 * (np.maximum(linear, 0.0031308) ** (1 / 2.4) - 1) + 1
    return np.where(linear <= 0.0031308, 12.92 * linear, curve)


def decoded(srgb: Array) -> Array:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((np.maximum(srgb, 0.04045) + 0.055) / 1.055) ** 2.4)
