"""Making SSA form. Constants are folded, common subexpressions shared and invariants hoisted as each op is added."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from kernelgraph.compiler.kernel import ir
from kernelgraph.compiler.kernel.folding import fold, rounded
from kernelgraph.compiler.kernel.ir import BITS, BOOL, DATA, INT, Access, Check, Kernel, Loop, Op, Parameter

_MOST_OPS, _DEEPEST = 20_000, 64
_CHEAP = ("lt", "le", "eq", "not", "and", "or", "add", "sub")


class Builder:
    """Within `with`, the operators of values add to it."""

    def __init__(self, parameters: Sequence[Parameter], rank: int, is_limited: bool = False) -> None:
        """One that `is_limited` refuses code that Clang would refuse, or would take too long over."""
        self.is_limited = is_limited
        self.line: ir.Line = 0, 0
        self.region = Op("kernel", "", (), None, None, self.line)
        self.region.is_open = True
        self.kernel = Kernel(tuple(parameters), rank, self.region)
        self.known: dict[Op, bool] = {}  # the conditions that hold here, or do not
        self.least: dict[Op, int] = {}  # what those say of the threads' indices
        self.count = 0
        self._depths = {self.region: 0}
        self._made: dict[tuple[Any, ...], Op] = {}

    def __enter__(self) -> Self:
        self._token = ir.building.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        ir.building.reset(self._token)

    def add(self, kind: str, type: str, args: Sequence[Op] = (), data: Any = None, types: Sequence[str] = ()) -> Op:
        """An op that stays where it is. `types` are those of its results, if it has several."""
        return self._append(kind, type, tuple(map(self.resolve, args)), data, self.region, types)

    def shared(self, kind: str, type: str, args: Sequence[Op], data: Any, types: Sequence[str] = ()) -> Op:
        """The same, unless an equal one is sure to have run."""
        key = kind, type, (args := tuple(map(self.resolve, args))), data
        if not ((op := self._made.get(key)) and op.parent.is_open):
            op = self._made[key] = self._append(kind, type, args, data, self.region, types)
        return op

    def source(self, kind: str, type: str, data: Any = None) -> Op:
        """A value that comes from the launch."""
        if (key := (kind, type, repr(data))) not in self._made:
            op = self._made[key] = self._append(kind, type, (), data, self.kernel.root)
            op.depends = 1 << data if kind == "tid" else ir.ROW * (kind == "anchor")
        return self._made[key]

    def constant(self, value: float, type: str) -> Op:
        return self.source("constant", type, rounded(value, type))

    def pure(self, kind: str, type: str, args: tuple[Op, ...]) -> Op:
        key = kind, type, (args := tuple(map(self.resolve, args)))
        if folded := fold(self, kind, type, args):
            return self.resolve(folded)
        if not ((op := self._made.get(key)) and op.parent.is_open):
            depends, region = 0, self.region
            for arg in args:
                depends |= arg.depends
            if not depends & (self.kernel.column | DATA):
                region = self.kernel.root
            elif kind in _CHEAP and (type == BOOL or type in BITS):  # so that conditions and indices compare equal
                region = max(map(self._open_around, args), key=self._depths.__getitem__)
            op = self._made[key] = self._append(kind, type, args, None, region)
            op.depends = depends
        return self.resolve(op)

    def resolve(self, value: Op) -> Op:
        if not self.known:
            return value
        value = ir.given(value, self.known)
        return self.constant(self.known[value], BOOL) if value in self.known else value

    def index(self, index: Op, size: Op, check: Check = Check()) -> Op:  # noqa: B008
        index = self.resolve(index)
        if index.is_constant and size.is_constant and -size.data * check.wraps <= index.data < size.data:
            return self.constant(index.data % size.data, INT)
        is_own = (index.kind, size.kind, index.data) == ("tid", "dim", size.data)
        if is_own or (index.kind == "index" and index.args[1] is size and (index.data.site or not check.site)):
            return index
        # Of two checks of one index, the first finds the fault.
        earlier = self._made.get(key := ("checked", index, size, check.wraps))
        if earlier and earlier.parent.is_open:
            return earlier
        op = self.shared("index", INT, (index, size), check)
        if check.site:
            self._made[key] = op
        return op

    def check(self, condition: Op, site: int) -> None:
        if (condition := self.resolve(condition)).data is not True:
            self.shared("check", "", [condition], Check(site))

    def load(self, array: int, indices: Sequence[Op]) -> list[Op]:
        parameter = self.kernel.parameters[array]
        make = self.add if parameter.is_written else self.shared
        access = Access(array, tuple(range(parameter.count)))
        return make("load", "", indices, access, [parameter.type] * parameter.count).results

    @contextlib.contextmanager
    def when(self, condition: Op) -> Iterator[None]:
        if (condition := self.resolve(condition)).data is True:
            yield
            return
        outer = self.known, self.least
        region = Op("when", "", (condition,), None, self.region, self.line)
        self.known, self.least = self.known | dict(ir.conjuncts(condition)), dict(self.least)
        for part, holds in ir.conjuncts(condition):
            self._learn(part, holds)
        try:
            with self._inside(region):
                yield
        finally:
            self.known, self.least = outer
        if region.body:
            self.region.body.append(region)

    def loop(self, firsts: Sequence[Op], body: Callable[[list[Op]], tuple[Op, Sequence[Op]]]) -> list[Op]:
        """`body` takes what is carried, and gives whether to go round again and the next values."""
        loop = Op("loop", "", tuple(map(self.resolve, firsts)), None, self.region, self.line)
        carried = [Op("carried", first.type, (), k, loop, self.line) for k, first in enumerate(loop.args)]
        with self._inside(loop):
            again, nexts = body(list(carried))
            loop.data = Loop(carried, list(map(self.resolve, nexts)), self.resolve(again))
        loop.results = [Op("result", op.type, (loop,), k, self.region, self.line) for k, op in enumerate(carried)]
        self.region.body.append(loop)
        return [
            first if following is own else result
            for first, own, following, result in zip(loop.args, carried, loop.data.nexts, loop.results, strict=True)
        ]

    def checkpoint(self) -> Callable[[], None]:
        """Gives a function that takes back the ops which are added from now on."""
        regions = [self.region]
        while regions[-1].parent:
            regions.append(regions[-1].parent)
        lengths, count = [len(region.body) for region in regions], self.count

        def undo() -> None:
            for region, length in zip(regions, lengths, strict=True):
                dropped, region.body[length:] = set(region.body[length:]), []
                self._made = {key: op for key, op in self._made.items() if op not in dropped}
            self.count = count

        return undo

    @contextlib.contextmanager
    def _inside(self, region: Op) -> Iterator[None]:
        if (depth := self._depths[self.region] + 1) > _DEEPEST and self.is_limited:
            raise ir.UnsupportedError("is nested too deeply")
        self._depths[region], self.region, region.is_open = depth, region, True
        try:
            yield
        finally:
            self.region, region.is_open = region.parent, False

    def _learn(self, condition: Op, holds: bool) -> None:
        if condition.kind in ("lt", "eq"):
            is_above = holds and condition.kind == "lt"
            value, limit = condition.args[:: -1 if is_above else 1]
            value, offset = ir.split_constant(value)
            if value.kind == "tid" and limit.is_constant:
                least, bound = self.least.get(value, 0), limit.data - offset
                if condition.kind == "lt":
                    self.least[value] = max(least, bound + is_above)
                elif not holds:
                    self.least[value] = least + (bound == least)

    def _open_around(self, op: Op) -> Op:
        region = op.parent
        while not region.is_open:
            region = region.parent
        return region

    def _append(self, kind: str, type: str, args: tuple[Op, ...], data: Any, region: Op, types: Any = ()) -> Op:
        self.count += 1
        if self.count == _MOST_OPS and self.is_limited:
            raise ir.UnsupportedError("is too long once its loops are unrolled and its functions inlined")
        region.body.append(op := Op(kind, type, args, data, region, self.line))
        op.results = [Op("result", result, (op,), k, region, self.line) for k, result in enumerate(types)]
        return op
