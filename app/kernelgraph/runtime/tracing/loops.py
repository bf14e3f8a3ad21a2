"""Tracing a kernel's iterations or a group's repeats."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from kernelgraph.compiler.graph.ir import Carry, Loop, NeedsDataError
from kernelgraph.model.errors import Error, InputError, NodeError
from kernelgraph.model.types import BOOL, INT
from kernelgraph.runtime.evaluation import is_true
from kernelgraph.runtime.tracing.symbols import Symbol, Trace
from kernelgraph.runtime.value import Value, int_value, leaves, signature

Values: TypeAlias = dict[str, Value]
ZERO = Value(INT, np.zeros((), np.int32))


class RefusedError(InputError):
    """No program can do what this node does. The message is the reason."""


class Repetition(NamedTuple):
    """`body` takes what changes and the repeat's number. It gives its outputs, and what the next repeat takes."""

    body: Callable[[Values, Value], tuple[Values, Values]]
    most: int  # repeats: at least 1
    until: str | None = None  # an output that ends the loop
    endless: str = ""  # the error for reaching that many, if that is one

    def traced(self, trace: Trace, values: Values, most_peeled: float, shortest: float = 2) -> Values:
        """Repeats are peeled off until their forms settle and they need no data.

        The rest become a loop, if there are at least `shortest` of them.
        """
        node, until = trace.node, self.until
        for done in range(self.most):
            try:
                trace.node = node
                if self.most - done >= shortest and (outputs := self._rolled(trace, values, done)) is not None:
                    return outputs
            except (Error, NeedsDataError):  # on its own, the repeat fails too or has what it needs
                if until and not trace.is_eager:
                    raise
            if until and not trace.is_eager:
                raise RefusedError(
                    "with until, what a repeat hands to the next must keep the type and shape that it had"
                )
            if done >= most_peeled:
                raise RefusedError(f"its shapes or its code still differ between repeats after {done} of them")
            trace.node = node
            outputs, values = self.body(values, int_value(done))
            if until and is_true(outputs[until], until):
                return outputs
        if self.endless:
            raise NodeError(self.endless)
        assert outputs is not None
        return outputs

    def _rolled(self, trace: Trace, values: Values, start: int) -> Values | None:
        """None if a repeat hands on other forms than it took."""
        node, depth = trace.node, len(trace.blocks)
        with trace.block() as ops:
            index = trace.variables(ZERO, depth)
            state = {name: trace.variables(value, depth) for name, value in values.items()}
            outputs, following = self.body(state, index)
            if signatures(following) != signatures(state):
                return None
            trace.node, trace.about = node, f"until: output '{self.until}'"
            until = trace.var(outputs[self.until].converted(BOOL)) if self.until else None
        carried = carries(trace, state, values, following)
        targets = (trace.var(index), *(carry.variable for carry in carried), *(var for op in ops for var in op.outputs))
        trace.add(Loop(node, targets, tuple(ops), targets[0], carried, start, self.most, until, self.endless))
        return outputs


def signatures(values: Values) -> dict[str, object]:
    return {name: signature(value) for name, value in values.items()}


def carries(trace: Trace, state: Values, initial: Values, following: Values) -> tuple[Carry, ...]:
    return tuple(
        Carry(*map(trace.var, three))
        for name in state
        for three in zip(leaves(state[name]), leaves(initial[name]), leaves(following[name]), strict=True)
        if isinstance(three[0], Symbol)
    )
