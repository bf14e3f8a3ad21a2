"""A function's memory plan: a slot for each variable, and blocks that data with separate lifetimes share."""

import contextlib
import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath

from kernelgraph.compiler.graph.fusion import Var
from kernelgraph.model.ports import Table
from kernelgraph.model.types import PATH
from kernelgraph.runtime.packaging.recording import PackageTrace
from kernelgraph.runtime.value import Value


class MemoryPlan:
    """It learns the lifetimes from the order in which slots are asked for."""

    def __init__(self, trace: PackageTrace, members: dict[str, bytes]) -> None:
        self.trace, self.members = trace, members
        self.now = 0  # the operation being written
        self._section = 0  # the time at which the present one began
        self._slots: dict[Var, int] = {}
        self._spans: dict[Var, tuple[float, float]] = {}
        self._defaults: dict[Var, Value] = {}

    def slot(self, var: Var) -> int:
        if (root := self.trace.root(var)) not in self.trace.constants:
            first = self._spans.get(root, (self.now,))[0]
            # What one section leaves for another must outlast any number of frames.
            self._spans[root] = (first, self.now) if first >= self._section else (-1, math.inf)
        return self._slots.setdefault(var, len(self._slots))

    def input(self, var: Var, default: Value) -> int:
        if default.type == PATH and var not in self._slots:  # its folders may name the user, and nothing reads them
            return self.slot(self.trace.var(Value(PATH, PurePath(str(default.host)).name)))
        if var not in self.trace.constants:
            self._spans[var], self._defaults[var] = (-1, math.inf), default
        return self.slot(var)

    def begin_section(self) -> None:
        self._section = self.now = self.now + 1

    @contextlib.contextmanager
    def loop(self) -> Iterator[None]:
        """What a loop uses from before its body must last to its end."""
        began = self.now
        yield
        for root, (first, last) in self._spans.items():
            if first <= began < last:
                self._spans[root] = first, max(last, self.now)

    def tables(self) -> Table:
        """Only data of one size share a block, so that any two can exchange their memory."""
        sizes: list[int] = []
        blocks: dict[Var, int] = {}
        busy_until: dict[int, dict[int, float]] = defaultdict(dict)  # by size, and then by block
        for root, (first, last) in sorted(self._spans.items(), key=lambda item: item[1]):
            alike = busy_until[root.nbytes]
            blocks[root] = next((block for block, end in alike.items() if end < first), len(sizes))
            sizes += [root.nbytes] * (blocks[root] == len(sizes))
            alike[blocks[root]] = last
        return {"blocks": sizes, "slots": [self._described(var, blocks) for var in self._slots]}

    def _described(self, var: Var, blocks: dict[Var, int]) -> Table:
        form, root = self.trace.forms[var].array, self.trace.root(var)
        slot: Table = {"type": str(var.type), "dtype": form.dtype.str, "shape": form.shape}
        if root in blocks:
            slot["block"] = blocks[root]
        if stored := self.trace.constants.get(root) or self._defaults.get(var):
            data = stored.array.tobytes()
            slot["data"] = f"data/{hashlib.sha256(data).hexdigest()[:32]}"
            self.members[slot["data"]] = data
        return slot
