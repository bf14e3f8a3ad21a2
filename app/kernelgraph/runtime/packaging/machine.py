"""Carrying out a function's operations, in memory that is allocated once."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np
import warp as wp

from kernelgraph.model import pointer
from kernelgraph.model.errors import Error, NodeError, prefixed
from kernelgraph.model.ports import PortSpec, Table
from kernelgraph.model.storage.package_file import PackageFile
from kernelgraph.model.types import ANY, BUNDLE, Type, element_named, parse_type
from kernelgraph.model.values import Array, to_array
from kernelgraph.runtime.compiling.builds import Build, Target
from kernelgraph.runtime.launching.buffers import Buffers, size_of, start
from kernelgraph.runtime.launching.launches import RecordedLaunch
from kernelgraph.runtime.launching.structures import Slot, Structures
from kernelgraph.runtime.options import Stats
from kernelgraph.runtime.packaging import code
from kernelgraph.runtime.value import Value

Action: TypeAlias = Callable[[], None]
_BYTES = Type("uint8", 1)


class Machine:
    def __init__(self, file: PackageFile, function: Table, threads: int, announce: Callable[[str], None]) -> None:
        self.file, self.threads, self.device = file, threads, wp.get_device("cpu")
        self.stats, self.announce = Stats(), announce
        self._buffers, self._structures = Buffers(self.stats), Structures(self.stats)
        self._builds: dict[str, Build] = {}
        size_of(_BYTES, (sum(function["blocks"]),), self.device)
        self._blocks = [self._buffers.empty((size,), _BYTES.element.dtype) for size in function["blocks"]]
        self._slots: list[Table] = function["slots"]
        self._views: dict[tuple[int, int], Value] = {}  # by slot, and by the memory that its block had
        self._singles: dict[int, tuple[bytes, Value]] = {}
        self._stored: dict[int, Value] = {}
        for number, slot in enumerate(self._slots):
            if "data" in slot:
                if "block" in slot:
                    self.array(number)[...] = file.array(slot)
                else:
                    self._stored[number] = Value(parse_type(slot["type"]), file.array(slot), slot["data"])

    def value(self, number: int) -> Value:
        if stored := self._stored.get(number):
            return stored
        slot = self._slots[number]
        memory = self._blocks[slot["block"]]
        if (key := (number, id(memory))) not in self._views:
            self._views[key] = Value(
                parse_type(slot["type"]), memory.view(slot["dtype"]).reshape(slot["shape"]), "slot"
            )
        return self._views[key]

    def array(self, number: int) -> Array:
        return self.value(number).array

    def exchange(self, pairs: Iterable[Sequence[int]]) -> None:
        """Hands each source's contents to its target, without copying."""
        for pair in pairs:
            a, b = (self._slots[number]["block"] for number in pair)
            self._blocks[a], self._blocks[b] = self._blocks[b], self._blocks[a]

    def prepared(self, operations: list[Table]) -> Action:
        """Loads the code that they launch."""
        makers = {"launch": self._launch, "repeat": self._repeat}
        functions = self._check, self._clock, self._convert, self._copy, self._pointer, self._structure
        simple = {function.__name__[1:]: function for function in functions}
        actions = [
            (o["node"], makers[o["kind"]](o) if o["kind"] in makers else functools.partial(simple[o["kind"]], o))
            for o in operations
        ]

        def run() -> None:
            for node, action in actions:
                self.announce(node)
                try:
                    action()
                except Error as error:
                    raise error.at(error.node or node) from None

        return run

    def _argument(self, number: int) -> Value:
        """A launch keeps a copy of a single value until it is given another Value."""
        value = self.value(number)
        if value.type.rank or number in self._stored:
            return value
        if (content := value.array.tobytes()) != self._singles.get(number, (None,))[0]:
            self._singles[number] = content, Value(value.type, value.array, "slot")
        return self._singles[number][1]

    def _launch(self, operation: Table) -> Action:
        manifest, name, block_dim = self.file.manifest, operation["module"], operation["block_dim"]
        if name not in self._builds:
            data = self.file.member(f"code/{name}.o")
            self._builds[name] = code.load(manifest["modules"][name], data, manifest["target"]["flags"])
        build, dim, slots = self._builds[name], tuple(operation["dim"]), operation["arguments"]
        target = Target(self.device, block_dim, is_tiled=True) if block_dim else Target(self.device)

        def recorded() -> RecordedLaunch:
            return RecordedLaunch(build, target, dim, list(map(self.value, slots)), self._buffers, self.threads)

        def attempt(launch: RecordedLaunch) -> list[int] | None:
            for array, content in operation["starts"]:
                start(self.value(array), self.value(content), self.device)
            return launch.run(list(map(self._argument, slots)))

        def run() -> None:
            self.stats.launches += 1
            if (fault := attempt(usual)) and build.translation.has_rows:
                (exact := recorded()).make_exact()
                fault = attempt(exact)
            if fault:
                raise _fault(operation["checks"][fault[0] - 1], *fault[1:])

        usual = recorded()
        return run

    def _repeat(self, operation: Table) -> Action:
        body, slots = self.prepared(operation["body"]), operation["slots"]

        def run() -> None:
            for target, source in operation["enter"]:
                self.array(target)[...] = self.array(source)
            for index in range(operation["first"], operation["count"]):
                if index > operation["first"]:
                    self.exchange(operation["carry"])
                self.array(slots["index"])[...] = index
                body()
                if "until" in slots and self.array(slots["until"]):
                    return
            if operation["endless"]:
                raise NodeError(operation["endless"])

        return run

    def _arrays(self, operation: Table, *names: str) -> list[Array]:
        return [self.array(operation["slots"][name]) for name in names]

    def _copy(self, operation: Table) -> None:
        target, source = self._arrays(operation, "target", "source")
        target[...] = source

    def _convert(self, operation: Table) -> None:
        target, source = self._arrays(operation, "target", "source")
        with prefixed(operation["about"]), np.errstate(over="ignore"):
            source = source.reshape(target.shape)
            target[...] = source if target.dtype.kind == "f" else in_dtype(source, target)

    def _check(self, operation: Table) -> None:
        port = PortSpec(ANY, min=operation["min"], max=operation["max"], choices=tuple(operation["choices"]))
        with prefixed(operation["about"]):
            port.check(*self._arrays(operation, "source"))

    def _clock(self, operation: Table) -> None:
        time, frame, index = self._arrays(operation, "target", "frame", "index")
        time[...] = (int(frame) + int(index) / operation["count"]) / operation["fps"]

    def _pointer(self, operation: Table) -> None:
        slots = dict(operation["slots"])
        outputs = pointer.parse(operation["recording"]).outputs(int(self.array(slots.pop("frame"))))
        for name, number in slots.items():
            self.array(number)[...] = outputs.get(name, 0)

    def _structure(self, operation: Table) -> None:
        """Its attributes are the slots whose names start with a dot."""
        slots, parts = operation["slots"], {}
        for name, number in slots.items():
            if name.startswith("."):
                value = self.value(number)
                data = value.array.copy() if name == ".triangles" else value.array  # the next build compares with them
                parts[name[1:]] = self._stored.get(number) or Value(value.type, data)
        slot = Slot(str(slots["target"]), "", operation["type"], self.device.alias, operation["winding"])
        self.array(slots["target"])[...] = self._structures.id(slot, Value(BUNDLE, parts), self.device)


def in_dtype(data: Array, like: Array) -> Array:
    """By the rules for arrays from outside."""
    if data.dtype == like.dtype or not (name := element_named(like.dtype)):
        return data
    return to_array(data, Type(name, data.ndim))


def _fault(check: Table, index: int, size: int) -> Error:
    message = check["message"]
    if "by_size" in check:
        message = check["by_size"].get(str(size), message).replace("{index}", str(index)).replace("{size}", str(size))
    return NodeError(message, node=check["node"], line=check.get("line"), origin=check.get("origin"))
