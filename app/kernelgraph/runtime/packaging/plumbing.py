"""Host nodes that only regroup their numbers. A package needs no more of them than where each array ends up."""

from collections.abc import Mapping

import numpy as np

from kernelgraph.compiler.graph.plan import Step
from kernelgraph.model.types import BUNDLE
from kernelgraph.runtime import host
from kernelgraph.runtime.packaging.recording import PackageTrace, UnknownError, Values, each_number, placeholders
from kernelgraph.runtime.replay.symbols import leaves
from kernelgraph.runtime.value import Value, unique_key

# The inputs whose numbers decide nothing, and stay in their order.
HANDED_ON = {
    "array.new_axis": ("x",),
    "array.reshape": ("x",),
    "array.shape": ("x",),
    "geometry.get_attribute": ("geometry",),
    "geometry.points": ("points", "normals", "colors", "velocities", "radii"),
    "geometry.set_attribute": ("geometry", "values"),
    "learn.parameter": ("value",),
    "spatial.hash_grid": ("points", "cell_size"),
    "spatial.volume": ("field", "origin", "voxel_size", "background"),
}


def follow(trace: PackageTrace, step: Step, inputs: Mapping[str, Value]) -> Values:
    """Runs the node on ones, and again with each array as zeros, to see which outputs that changes."""
    for unknown in placeholders(value for port, value in inputs.items() if port not in HANDED_ON[step.spec.type]):
        raise UnknownError(unknown.var)
    unknowns = {symbol.key: symbol for symbol in placeholders(inputs.values())}

    def probe(zeroed: str | None) -> Value:
        def stand_in(leaf: Value) -> Value:
            if not (symbol := unknowns.get(leaf.key)):
                return leaf
            numbers = np.full(symbol.like.array.shape, leaf.key != zeroed, leaf.dtype)
            return Value(leaf.type, numbers, written=() if getattr(leaf.form, "written", False) else None)

        given = {port: each_number(value, stand_in) for port, value in inputs.items()}
        return Value(BUNDLE, host.call(step, given, unique_key()).values)

    usual, sources = probe(None), {}
    for key, symbol in unknowns.items():
        for output, other in zip(leaves(usual), leaves(probe(key)), strict=True):
            if output.array.tobytes() != other.array.tobytes():
                sources[id(output)] = symbol

    def traced(output: Value) -> Value:
        if not (source := sources.get(id(output))):
            return output
        if source.like.array.size == output.array.size:
            return trace.converted(source, output)
        one = Value(output.type, output.array[:1])  # that is given to every point
        return trace.copied(trace.converted(source, one).var, output)

    return each_number(usual, traced).attributes
