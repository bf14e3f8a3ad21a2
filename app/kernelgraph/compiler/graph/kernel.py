"""One version of a Kernel node, validated and ready for launching."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kernelgraph.compiler.graph.carry import has_effect, nothing_carried, read_carry
from kernelgraph.compiler.graph.launch_shape import check_thread_indices
from kernelgraph.compiler.reading.facts import Facts
from kernelgraph.compiler.reading.sources import Sources
from kernelgraph.model.errors import InputError, prefixed, suggest
from kernelgraph.model.ports import PortSpec, Table, int_inputs, is_number, repeats
from kernelgraph.model.sizes import Measurable, Shape, Size, parse_shape, parse_size
from kernelgraph.model.types import Type
from kernelgraph.model.values import Array, to_array

LAUNCH_KEYS = ("dim", "block_dim", "iterations", "iteration_input", "carry")


@dataclass(frozen=True)
class Output:
    type: Type
    shape: Shape
    fill: Array | None


@dataclass(frozen=True)
class Kernel:
    sources: Sources
    inputs: dict[str, PortSpec]
    outputs: dict[str, Output]
    bundles: tuple[str, ...]  # such as "inputs.geo". Their attributes are among the ports, as "geo.points".
    dim: Shape
    block_dim: Size | None
    iterations: Size
    iteration_input: str | None
    carry: dict[str, str]  # for each input that changes between iterations, the output that it becomes
    default_dim: str | None  # the array that gives the launch shape, if the node does not say
    repeats: bool  # whether `iterations` can be above 1

    def check_iterations(self, facts: Facts, values: Mapping[str, Measurable]) -> None:
        if not self.repeats or self.iteration_input:
            return
        copied = [name for name, output in self.outputs.items() if output.fill is None]
        if not has_effect(self.carry, facts, copied) and self.iterations(values) > 1:
            written = {name: port.type for name, port in self.outputs.items() if f"outputs.{name}" in facts.written}
            raise nothing_carried({name: port.type for name, port in self.inputs.items()}, written)


def read_kernel(
    node: Table,
    inputs: dict[str, PortSpec],
    declared: dict[str, PortSpec],
    bundles: tuple[str, ...],
    sources: Sources,
    unlinked: tuple[str, ...],
) -> Kernel:
    """Every port has its element type here. `declared` holds the outputs, of which the `unlinked` may lack inputs."""
    arrays = sorted((name for name, port in inputs.items() if port.type.rank), key=lambda name: name in unlinked)
    written = node.get("dim", next(iter(arrays), None))
    if written is None:
        raise InputError("it has no launch shape; add an array input, or set dim, as in dim = [256, 256]")
    dim = parse_shape(written, inputs, "dim")
    if written in unlinked:
        dim = _array_shape(written, declared[written], inputs, None)
    block_dim = parse_size(node["block_dim"], inputs, "block_dim") if "block_dim" in node else None
    if block_dim and len(dim) > 3:
        raise InputError("with block_dim, the launch shape can have at most 3 sizes")

    counter = node.get("iteration_input")
    counters = int_inputs(inputs)
    if counter is not None and counter not in counters:
        raise InputError(f"iteration_input: '{counter}' is not an int input{suggest(counter, counters)}")
    if counter in node.get("links", {}):
        raise InputError(f"iteration_input: '{counter}' receives the iteration's number; remove its link")

    outputs = {}
    for name, port in declared.items():
        if sources.arguments is None:
            shape = _output_shape(name, port, inputs, dim)
        else:
            shape = _array_shape(name, port, inputs, dim) if name in unlinked else parse_shape(name, inputs, "shape")
        outputs[name] = Output(port.type, shape, _fill(name, port))
    iterations = parse_size(node.get("iterations", 1), inputs, "iterations")
    if isinstance(written, str):
        check_thread_indices(sources, written, len(dim), "dim" in node, bool(block_dim))
    default_dim = None if "dim" in node or block_dim or written in unlinked else written
    carry = read_carry(node, inputs, declared, bundles)
    return Kernel(
        sources, inputs, outputs, bundles, dim, block_dim, iterations, counter, carry, default_dim, repeats(node)
    )


def _output_shape(name: str, port: PortSpec, inputs: dict[str, PortSpec], dim: Shape) -> Shape:
    written = port.shape
    if written is None and name in inputs and inputs[name].type.rank == port.type.rank:
        shape = parse_shape(name, inputs, "shape")
    else:
        shape = dim if written in (None, "kernel") else parse_shape(written, inputs, f"shape of output '{name}'")
    if len(shape) != port.type.rank:
        raise InputError(
            f"output '{name}' is {port.type}, of rank {port.type.rank}, but "
            f"{'the launch shape' if shape is dim else 'its shape'} has rank {len(shape)}; "
            f"make it {Type(port.type.name, len(shape))}, or give it another shape"
        )
    return shape


def _array_shape(name: str, port: PortSpec, inputs: dict[str, PortSpec], dim: Shape | None) -> Shape:
    """Of an array that a plain kernel only writes: its input's or, if that has nothing, its own or the launch's."""
    otherwise = dim if dim and len(dim) == port.type.rank else None
    if port.shape not in (None, "kernel"):
        otherwise = _output_shape(name, port, inputs, ())

    def size(axis: int, values: Mapping[str, Measurable]) -> int:
        if any(shape := values[name].shape):
            return shape[axis]
        if not otherwise and dim and any(extent(values) == 0 for extent in dim):  # so an empty array will do
            return 0
        if not otherwise:
            example = f"outputs = {{ {name} = {{ shape = {[64] * port.type.rank} }} }}"
            advice = f"give it a shape, as in {example}" if dim else f"set dim, as in dim = {[64] * port.type.rank}"
            raise InputError(f"nothing says how large '{name}' is; link an array to it, or {advice}")
        return otherwise[axis](values)

    return tuple(functools.partial(size, axis) for axis in range(port.type.rank))


def _fill(name: str, port: PortSpec) -> Array | None:
    if port.fill is None:
        return None
    fill = (
        np.full(port.type.element.shape, port.fill)
        if is_number(port.fill) or isinstance(port.fill, float)
        else port.fill
    )
    with prefixed(f"fill of output '{name}'"):
        return to_array(fill, Type(port.type.name))
