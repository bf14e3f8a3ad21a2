"""An input node's `shape`: the lengths for which its graph is right."""

from kernelgraph.model.errors import InputError
from kernelgraph.model.ports import PortSpec


def fixed_lengths(port: PortSpec) -> list[int | None]:
    """By axis, with None where any length will do."""
    if port.shape is None:
        return []
    is_list = isinstance(port.shape, list) and len(port.shape) == port.type.rank
    if not is_list or not all(length == "any" or (type(length) is int and length >= 0) for length in port.shape):
        raise InputError(
            f'shape must have a length or "any" for each axis of {port.type}, as in shape = [5, "any"] for float[,], '
            f"not {port.shape!r:.60}"
        )
    return [None if length == "any" else length for length in port.shape]


def check_lengths(port: PortSpec, shape: tuple[int, ...]) -> None:
    if any(wanted not in (None, length) for wanted, length in zip(fixed_lengths(port), shape, strict=False)):
        raise InputError(
            f"the graph is right only for shape [{', '.join(map(str, port.shape))}], not {list(shape)}; "
            "if it came from kg.jit, trace the function again with an array of that shape"
        )
