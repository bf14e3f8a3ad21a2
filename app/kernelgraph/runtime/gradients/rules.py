"""What the adjoint of each op does."""

import contextlib
import functools
from typing import Any

import numpy as np

from kernelgraph.compiler.graph.ir import (
    Adjoint,
    Build,
    BundleVar,
    Call,
    CustomGradient,
    Host,
    Keys,
    Loop,
    Solution,
    Tap,
    Tree,
    variables,
)
from kernelgraph.model.array_likes import as_array
from kernelgraph.model.errors import Error, NodeError, describe
from kernelgraph.runtime import host, typed
from kernelgraph.runtime.executor import Executor, Step, prepare
from kernelgraph.runtime.failures import FOREIGN, explained
from kernelgraph.runtime.gradients import curves, meshes, solves
from kernelgraph.runtime.gradients.adjoints import CallAdjoint
from kernelgraph.runtime.gradients.backward import Backward, NotFiniteError, no_gradient, size
from kernelgraph.runtime.gradients.replay import AdjointReplay
from kernelgraph.runtime.operations import Variables, realised

_NOT_FINITE = (
    "its gradient is NaN or infinite, as that of 1 / x or sqrt(x) is at 0; keep away from such values, or work them "
    "out inside the `if` that rules them out. If it outputs the vectors of a decomposition, or an axis, combine them "
    "with their values in this kernel"
)


@prepare.register
def _adjoint(op: Adjoint, executor: Executor) -> Step:
    rule: Step = functools.partial(_host if isinstance(op.forward, Host | CustomGradient) else _hand_back, op)
    if isinstance(op.forward, Call):
        rule = CallAdjoint(op.forward, op.wanted)
    elif isinstance(op.forward, Build):  # of a mesh, since a kernel refuses a gradient to any other structure
        rule = functools.partial(meshes.split, op)
    elif isinstance(op.forward, Keys):
        rule = functools.partial(curves.pull_back, op)
    elif isinstance(op.forward, Solution):
        rule = functools.partial(solves.pull_back, op)
    elif op.body:
        rule = functools.partial(_loop, op, Executor(op.body, {}))

    def step(values: Variables, backward: Backward) -> None:
        if backward.gradients.keys().isdisjoint(op.forward.outputs):  # it is not on the way to the loss
            return
        try:
            rule(values, backward)
        except FOREIGN as error:
            raise explained(error) from None
        for var in op.wanted & backward.gradients.keys() if backward.is_wary else ():
            if not np.isfinite(backward.gradients[var].total(np.dtype(float))).all():
                raise NotFiniteError(_NOT_FINITE)

    return step


def _hand_back(op: Adjoint, values: Variables, backward: Backward) -> None:
    """Of a conversion, a copy or a tap, whose target has the numbers of its source."""
    forward: Any = op.forward
    if isinstance(forward, Tap) and forward.probe in op.wanted:
        backward.tapped[forward.target] = backward.gradients[forward.target].total(forward.target.dtype).copy()
    backward.move([(forward.target, forward.source)], op.wanted)


def _loop(op: Adjoint, body: Executor, values: Variables, backward: Backward) -> None:
    loop = op.forward
    assert isinstance(loop, Loop) and loop.history
    history, repeat = values[loop.history]
    records = history.reversed(functools.partial(repeat, backward.engine))
    following, replay = [(carry.variable, carry.following) for carry in loop.carried], AdjointReplay(backward)
    for count, record in enumerate(records):
        if replay.replay(record):
            continue
        with replay.recording(record) if count else contextlib.nullcontext():
            if count and not backward.move(following, op.wanted):
                break
            body.values.update(zip(loop.residuals, record, strict=True))
            try:
                body.execute(backward)
            finally:
                body.forget()
    replay.finish()
    backward.move(((carry.variable, carry.initial) for carry in loop.carried), op.wanted)


def _host(op: Adjoint, values: Variables, backward: Backward) -> None:
    """A node whose gradient is a NumPy function of its declaration."""
    call, step = op.forward, backward.engine.plan.steps[op.node]
    assert isinstance(call, Host | CustomGradient)
    if step.script:
        raise no_gradient("Python code cannot be differentiated; write this step as a kernel, or with library nodes")
    if not callable(function := step.spec.backward):
        raise no_gradient(f"{step.spec.title} has none, and lies between a wanted value and the loss")
    own = backward.gradients.keys() & call.targets

    def arriving(tree: Tree) -> Any:
        if isinstance(tree, BundleVar):
            return {name: arriving(var) for name, var in tree.attributes.items() if var in own}
        if tree in own:
            return backward.result(tree).array
        return np.zeros(tree.layout, tree.dtype) if tree.dtype.kind == "f" else None

    def add(tree: Tree, gradient: Any) -> None:
        if isinstance(tree, BundleVar):
            for name in tree.attributes.keys() & (gradient or {}).keys():
                add(tree.attributes[name], gradient[name])
        elif tree in op.wanted:
            backward.gradients[tree].add(np.array(as_array(gradient), tree.dtype, order="C").reshape(size(tree)))

    pairs = [(arriving(tree), realised(tree, values).read_only()) for tree in call.results.values()]
    gradient, result = zip(*pairs, strict=True) if len(pairs) > 1 else pairs[0]
    inputs = {port: realised(tree, values) for port, tree in call.arguments.items()}
    supplied, arguments = host.arguments_of(step, *typed.bind(step, inputs))
    try:
        found = function(gradient, result, *supplied * (step.spec.runs_as != "kernel"), **arguments)
        for port, tree in call.arguments.items():
            if port not in found and not op.wanted.isdisjoint(variables(tree)):
                raise no_gradient(f"{step.spec.title} has none for input '{port}', which a wanted value reaches")
            add(tree, found.get(port))
    except Error:
        raise
    except Exception as error:
        raise NodeError(f"its backward function failed: {describe(error)}") from error
