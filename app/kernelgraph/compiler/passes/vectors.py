"""The passes that give a kernel an interior and fit that to the CPU's vectors, and what they have to say about it."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass

from kernelgraph.compiler.kernel_keys import KernelKey
from kernelgraph.compiler.passes import components, lanes, stages
from kernelgraph.compiler.passes.inlining import Unsuitable
from kernelgraph.compiler.reading.calls import Calls
from kernelgraph.compiler.reading.facts import Facts
from kernelgraph.compiler.reading.names import Function, Names
from kernelgraph.compiler.reading.sources import NODE_MODULE
from kernelgraph.compiler.reading.syntax import INLINE, expression


@dataclass
class Outcome:
    remarks: list[str]
    slots: int | None = None  # how many variables the lanes keep, if there are lanes
    is_cut: bool = False  # the launch is flat, and is cut into rows


def vectorise(
    stage: Function, names: Names, trees: Mapping[str, ast.Module], kernel_key: KernelKey, facts: Facts, is_alone: bool
) -> Outcome:
    """`is_alone` says that the driver calls this stage and does nothing else."""

    def place(line: int) -> str:
        return kernel_key.sources.error("", line).place or "the kernel"

    calls = Calls(names)
    wants_lanes = bool(calls.has_loop(stage.tree, stage) or facts.reductions)
    interior = stages.add_interior(stage, names, trees, kernel_key, may_cut=not wants_lanes)
    outcome = Outcome(["Each row has an interior, where no neighbour's index is clamped, wrapped or tested."])
    outcome.is_cut = bool(interior.premises.widths)
    if kernel_key.checked:
        places = ", ".join(map(place, sorted(interior.unproven)))
        outcome.remarks += [f"There, indices are checked at {places}." if places else "There, no index needs a check."]
    (inside,) = names.definitions[f"{NODE_MODULE}.{stages.INSIDE}"]
    try:
        if not kernel_key.reshaped:
            raise Unsuitable(0, "did not compile in that form")
        if obstacle := calls.obstacle(inside):
            raise Unsuitable(*obstacle)
        if facts.has_loop and facts.obstacle:
            raise Unsuitable(0, "has a loop, and its threads must run in turn")
        if is_alone and (calls.has_loop(inside.tree, inside) or facts.reductions):
            outcome.slots = lanes.add_lanes(calls, inside, kernel_key, facts)
            outcome.remarks += [f"{lanes.LANES} neighbouring threads go through the kernel together, in vectors."]
    except Unsuitable as refusal:
        outcome.remarks += [f"Not arranged for the processor's vectors: {place(refusal.line)} {refusal.reason}."]
        return outcome
    for function in dict.fromkeys(function for _, function in calls.reach(inside.tree, inside)):
        if [*map(type, function.tree.decorator_list)] != [ast.Call]:  # a loop with a call in it is not vectorised
            function.tree.decorator_list = [expression(INLINE, 0)]
        if function is not inside or outcome.slots is None:
            components.choose_by_component(calls, function)
    return outcome
