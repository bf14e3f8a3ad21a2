"""The value of each input: set by the caller, saved in the graph, or arriving on a link."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import warp as wp

from kernelgraph.compiler.graph.plan import Step
from kernelgraph.model import precision
from kernelgraph.model.array_likes import check_plain
from kernelgraph.model.digests import fingerprint
from kernelgraph.model.errors import InputError, UnsetError, describe, prefixed
from kernelgraph.model.generics import is_generic, is_weak
from kernelgraph.model.lengths import check_lengths
from kernelgraph.model.node import Kind
from kernelgraph.model.storage.sequences import as_listing
from kernelgraph.model.types import ANY, DOUBLE, FLOAT, PATH, Type
from kernelgraph.runtime.keyed import Keyed
from kernelgraph.runtime.value import Value


class Inputs:
    def __init__(self) -> None:
        # By the nodes' identities, so that they outlast a rename.
        self._given: dict[tuple[str, str], Value] = {}
        self._constants: dict[tuple[str, str], Value] = {}
        self._doubles: set[tuple[str, str]] = set()
        self.changes = 0  # how often a value has been given

    def keep_constants(self, nodes: Collection[str]) -> None:
        self._constants = {socket: value for socket, value in self._constants.items() if socket[0] in nodes}

    def give(self, step: Step, port: str, value: Any) -> None:
        """The value is copied, so the caller's array is never shared."""
        declared = step.spec.inputs[port]
        with about(step, port):
            data = declared.accept(value := on_host(value))
        if isinstance(data, str):
            data = str(Path(data).absolute()) if declared.type == PATH else data
        elif isinstance(data, dict):
            data = {name: array.copy() for name, array in data.items()}
        elif not isinstance(value, np.ndarray) or np.may_share_memory(data, value):
            data = data.copy()
        given = Value(_type_of(step, port, data), data, written=value)
        _check_shape(step, given)
        if precision.holds_float(step.spec, declared) and isinstance(value, int | float):
            given.unrounded = Value(ANY, np.asarray(value, float), written=value)
        self.put(step, port, given)

    def put(self, step: Step, port: str, value: Value) -> None:
        """One that is known to suit the input."""
        self._given[step.identity, port] = value
        self.changes += 1
        if _brings_doubles(value) != ((step.identity, port) in self._doubles):
            self._doubles ^= {(step.identity, port)}

    @property
    def doubles(self) -> frozenset[str]:
        """The identities of the nodes that have been given doubles for an untyped input."""
        return frozenset(identity for identity, _ in self._doubles)

    @contextmanager
    def borrowing(self, values: Iterable[tuple[Step, Value]]) -> Iterator[None]:
        """For a while, input nodes give these values. Each must be contiguous, and of its node's type.

        That counts as no change, since only links carry an input node's value into a region.
        """
        kept = self._given
        self._given = kept | {(step.identity, "value"): value for step, value in values}
        try:
            yield
        finally:
            self._given = kept

    def snapshot(self) -> dict[tuple[str, str], Value]:
        return dict(self._given)

    def restore(self, snapshot: Mapping[tuple[str, str], Value]) -> None:
        """Take back whatever has been given since."""
        self._given = dict(snapshot)
        self._doubles = {socket for socket, value in snapshot.items() if _brings_doubles(value)}
        self.changes += 1

    def given_inside(self, group: Step) -> list[tuple[tuple[str, str], str]]:
        return [(at, value.key) for at, value in self._given.items() if at[0].startswith(f"{group.identity}.")]

    def unlinked(self, step: Step, port: str) -> Value:
        """It is `Keyed` if the input has keys, unless a value has been given in their place."""
        socket, declared = (step.identity, port), step.spec.inputs[port]
        if given := self._given.get(socket):
            return given if isinstance(given, Keyed) else received(step, port, given)
        if port in step.bad_values:
            with about(step, port):
                raise InputError(step.bad_values[port])
        if port not in step.values and port not in step.curves:
            if step.spec.kind is Kind.INPUT:
                raise UnsetError(
                    f"this {declared.type} input has no value; give it one, as with --set {step.node}=@FILE",
                    "needs a value",
                )
            advice = "choose a file" if declared.type == PATH else "link it to another node's output"
            brief = "needs a file" if declared.type == PATH else f"needs a link to {port}"
            optional = ", or make it optional" if step.template else ""
            raise UnsetError(f"input '{port}' has nothing yet; {advice}{optional}", brief)
        if declared.sequence:  # its file may have become a folder
            return received(step, port, Value(PATH, step.values[port]))
        if socket not in self._constants:
            curve = step.curves.get(port)
            data = curve.values[0, ...] if curve else step.values[port]
            written = dict.fromkeys(data, ()) if isinstance(data, dict) else ()  # a graph file has only plain numbers
            kind = ANY if step.exact and precision.holds_float(step.spec, declared) else _type_of(step, port, data)
            _check_shape(step, value := Value(kind, data, fingerprint(data), written))
            self._constants[socket] = Keyed(curve, kind) if curve else value
        return self._constants[socket]


def received(step: Step, port: str, value: Value) -> Value:
    """A value in the input's type, and within its limits."""
    declared = step.spec.inputs[port]
    if not is_generic(step.spec, declared):  # those are converted together, once all of them are known
        value = in_type_of(step, port, value)
    if declared.shape is not None:
        _check_shape(step, value)
    if declared.min is not None or declared.max is not None or declared.choices:
        value.check(declared)
    if not (declared.type == PATH and value.host):
        return value
    path = step.graph.locate(str(value.host))
    return Value(PATH, as_listing(path, declared.sequence, declared.start) if declared.sequence else str(path))


def in_type_of(step: Step, port: str, value: Value) -> Value:
    """Converted for an input. A typed number that is on its way to a double passes a `float` port unrounded."""
    declared = step.spec.inputs[port]
    if step.exact and precision.is_result(step.node, step.spec):
        return value.converted(FLOAT) if is_weak(value.form) and not value.shape else value
    if step.exact and precision.holds_float(step.spec, declared):
        value = value.unrounded or value
        if is_weak(value.form) and value.dtype.kind == "f" and not value.shape:
            return value
        if is_weak(value.form) or (value.type.is_numeric and value.dtype.kind in "iu"):
            return value.converted(DOUBLE).loosened(written=True)
    return value.converted(declared.type)


def reading(step: Step, number: float) -> Value:
    """A time, as a Time or a Loop node gives it."""
    if step.exact:
        return Value(ANY, np.asarray(number, np.float64), written=number)
    return Value(FLOAT, np.asarray(number, np.float32))


def about(step: Step, port: str) -> AbstractContextManager[None]:
    """Names the input in an error about its value."""
    return prefixed("" if step.spec.kind is Kind.INPUT else f"input '{port}'")


def _type_of(step: Step, port: str, data: Any) -> Type:
    """On a library node's generic port the numbers stay loose, so that they can take the type of the other inputs."""
    declared = step.spec.inputs[port]
    kind = declared.type_of(data)
    return ANY if kind.name == "any" and is_generic(step.spec, declared) else kind


def _check_shape(step: Step, value: Value) -> None:
    if step.spec.kind is Kind.INPUT:
        check_lengths(step.spec.inputs["value"], value.shape)


def _brings_doubles(value: Value) -> bool:
    """Whether it has doubles that its input's type does not show, or chooses them from a menu of types."""
    if value.type.is_bundle:
        return any(map(_brings_doubles, value.attributes.values()))
    if isinstance(value, Keyed):
        return False
    if value.type.is_text:
        return precision.is_double_element(str(value.host))
    return value.type.name == "any" and getattr(value, "dtype", None) == np.float64 and not is_weak(value.form)


def on_host(value: Any) -> Any:
    """Warp and DLPack arrays as NumPy arrays; anything else as it is."""
    if isinstance(value, Mapping):
        return {name: on_host(item) for name, item in value.items()}
    if type(value) is not np.ndarray and hasattr(value, "__dlpack__"):
        check_plain(value)  # DLPack carries only the numbers
    try:
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray | wp.array):
            value = value.detach() if hasattr(value, "detach") else value
            value = np.from_dlpack(value) if value.__dlpack_device__()[0] == 1 else wp.from_dlpack(value)
        if not isinstance(value, wp.array | wp.indexedarray):
            return value
        wp.synchronize_device(value.device)  # Warp's copy would not wait for a side stream of PyTorch's or CuPy's
        return value.numpy()
    except Exception as error:
        raise InputError(f"cannot read this array: {describe(error)}") from None
