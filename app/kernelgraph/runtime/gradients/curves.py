"""The gradient for the values of an input's keys."""

import bisect

import numpy as np

from kernelgraph.compiler.graph.ir import Adjoint, Keys
from kernelgraph.model.interpolation import Curve
from kernelgraph.runtime.gradients.backward import Backward
from kernelgraph.runtime.operations import Variables

_STEP = 1e-30


def pull_back(adjoint: Adjoint, values: Variables, backward: Backward) -> None:
    """By complex steps, which are exact to rounding. A frame depends on at most four keys."""
    op = adjoint.forward
    assert isinstance(op, Keys)
    frame, rows, arriving = int(values[op.frame]), values[op.source].array, backward.result(op.target).array
    after = bisect.bisect_right(op.frames, frame)
    near, gradient = slice(max(after - 2, 0), after + 2), np.zeros_like(rows)
    # Only a rotation's components affect each other, so those of any other value take their steps together.
    for index in np.ndindex(rows[near].shape[: 1 + op.rotates]):
        moved = rows[near].astype(complex)
        moved[index] += 1j * _STEP
        parts = Curve(op.frames[near], moved, op.eases[near], op.rotates).at(frame).imag / _STEP * arriving
        gradient[near][index] = parts.sum() if op.rotates else parts
    backward.gradients[op.source].add(gradient.ravel())
