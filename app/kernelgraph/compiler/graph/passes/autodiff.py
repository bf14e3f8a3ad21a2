"""Reverse-mode differentiation of a program."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kernelgraph.compiler.graph.ir import (
    Adjoint,
    Build,
    Call,
    CustomGradient,
    Host,
    Keys,
    Loop,
    Op,
    Program,
    Solution,
    Solve,
    Var,
    variables,
)
from kernelgraph.model.types import ANY

# A hash grid or a BVH only chooses among points or boxes, so there is no gradient to lose in one.
_READ_BY_QUERIES = {"mesh": ("points", "velocities"), "hashgrid": (), "bvh": ()}


class Differentiated(NamedTuple):
    forward: Program  # whose outputs include the residuals
    backward: Program  # whose inputs are the residuals
    active: set[Var]  # the variables that have a gradient


def differentiate(program: Program, wanted: Iterable[Var]) -> Differentiated:
    """`wanted` are the inputs whose gradients are asked for."""
    _mark(program.ops, active := set(wanted))
    ops, backward = _reversed(program.ops, active)
    outputs = tuple(dict.fromkeys((*program.outputs, *backward.inputs)))
    return Differentiated(Program(program.inputs, ops, outputs), backward, active)


def _mark(ops: Iterable[Op], active: set[Var]) -> None:
    """Activity analysis: adds what is computed from an active variable."""
    for op in ops:
        if isinstance(op, Loop):
            count = -1
            while count < (count := len(active)):
                active.update(carry.variable for carry in op.carried if {carry.initial, carry.following} & active)
                _mark(op.ops, active)
        elif not active.isdisjoint(_differentiable(op)):
            active.update(var for var in op.outputs if var.dtype.kind == "f" or isinstance(op, Build))


def _differentiable(op: Op) -> Iterator[Var]:
    """The inputs that its outputs can have a derivative for."""
    if isinstance(op, Call):
        used = op.facts.touched | {attribute.port for attribute in op.kernel_key.attributes if attribute.constant}
        yield from (var for port, var in op.arguments.items() if port in used)
        yield from op.starts.values()
    elif isinstance(op, Build):
        yield from (op.parts[name] for name in _READ_BY_QUERIES.get(op.slot.kind, op.parts) if name in op.parts)
    elif isinstance(op, Solution):
        yield op.residual
    elif not isinstance(op, Solve):
        yield from variables(op.arguments) if isinstance(op, CustomGradient) else op.inputs


def _reversed(ops: Iterable[Op], active: set[Var]) -> tuple[tuple[Op, ...], Program]:
    """The ops, with a history for each loop that needs one, and their adjoints."""
    forward, backward = [], []
    for op in ops:
        if active.isdisjoint(op.outputs):
            pass
        elif isinstance(op, Loop):
            inner, body = _reversed(op.ops, active)
            op = replace(op, ops=inner, history=(history := Var(ANY, np.dtype(object), ())), residuals=body.inputs)
            ends = (var for carry in op.carried for var in carry)
            backward.append(Adjoint(op.node, op, frozenset(active.intersection(ends)), (history,), body))
        else:
            residuals = op.inputs if isinstance(op, Call | Keys) else op.arguments if isinstance(op, Solution) else ()
            if isinstance(op, Call):  # the thread that gave a minimum or a maximum is found by its value
                residuals += tuple(var for port, var in op.targets.items() if port in op.facts.extremes)
            residuals += op.inputs + op.outputs if isinstance(op, Host | CustomGradient) else ()
            backward.append(Adjoint(op.node, op, frozenset(active.intersection(_differentiable(op))), residuals))
        forward.append(op)
    return tuple(forward), Program.of(reversed(backward), ())
