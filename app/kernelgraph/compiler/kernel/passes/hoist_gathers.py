"""Loading each lane's row once, where an inner loop goes along it on every iteration of an outer one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from kernelgraph.compiler.kernel.analysis.loops import counter
from kernelgraph.compiler.kernel.analysis.uniformity import Strides
from kernelgraph.compiler.kernel.ir import BOOL, Access, Kernel, Op, apply, cast, constant, select
from kernelgraph.compiler.kernel.rewriting import Rewriter

_GROUP = 4
_LONGEST_ROW = 1024  # numbers. With a longer one the launch has no interior.


def hoist_gathers(kernel: Kernel, strides: Strides) -> Kernel:
    """For an interior, as `partition` gives it."""
    found = defaultdict[Op, list[Op]](list)
    for load in kernel.ops("load"):
        inner = _loop_of(load)
        outer = inner and _loop_of(inner)
        if not (inner and outer and (own := counter(inner))) or kernel.parameters[load.data.array].is_written:
            continue
        *leading, last = load.args
        is_plain = own.step == 1 and own.slack == -1 and last is inner.data.carried[own.position]
        is_fixed = all(map(kernel.is_invariant, (inner.args[own.position], own.limit)))
        if is_plain and is_fixed and strides[load] != 0 and not any(index.is_in(outer) for index in leading):
            found[outer].append(load)
    return _Hoisting(kernel, found).run() if found else kernel


def _loop_of(op: Op) -> Op | None:
    """The loop on each of whose iterations it runs."""
    region = op.parent
    is_body = region.kind == "when" and region.parent.kind == "loop" and region.args[0] is region.parent.data.again
    return region.parent if is_body else None


class _Hoisting(Rewriter):
    def __init__(self, kernel: Kernel, loads: dict[Op, list[Op]]) -> None:
        super().__init__(kernel)
        self.loads = loads
        self.rows: dict[Op, tuple[Op, list[Op]]] = {}  # for each load, its row's first index and its tapes
        self.fits: list[Op] = []

    def finish(self) -> Iterable[Op]:
        low, high, is_busy = super().finish()
        for fits in self.fits:
            high = select(fits, high, 0)
        return low, high, is_busy

    def visit_loop(self, op: Op) -> None:
        for load in self.loads.get(op, ()):
            self._fill(load)
        super().visit_loop(op)

    def _fill(self, load: Op) -> None:
        builder, inner = self.builder, load.parent.parent
        own = counter(inner)
        assert own
        first, limit, capacity = self[inner.args[own.position]], self[own.limit], _LONGEST_ROW // len(load.results)
        tapes = [builder.add("tape", result.type, data=capacity) for result in load.results]
        self.fits.append(cast(limit, "int64") - cast(first, "int64") <= capacity)
        self.rows[load] = first, tapes

        # A row of single numbers is loaded four at a time, and its last four may overlap those before.
        def fill(step: int) -> None:
            def body(carried: list[Op]) -> tuple[Op, Sequence[Op]]:
                with builder.when(is_inside := carried[0] < limit):
                    at, count = apply("min", carried[0], limit - step), step * len(tapes)
                    indices, types = [*self.new(load.args[:-1]), at], [load.results[0].type] * count
                    read = builder.add("load", "", indices, Access(load.data.array, tuple(range(count))), types)
                    for k, value in enumerate(read.results):
                        builder.add("push", "", [tapes[k % len(tapes)], at - first + k // len(tapes), value])
                return is_inside, [carried[0] + step]

            builder.loop([first], body)

        is_long = limit - first >= _GROUP if len(tapes) == 1 else constant(False, BOOL)
        for size, condition in ((_GROUP, is_long), (1, ~is_long)):
            if builder.resolve(condition).data is not False:
                with builder.when(condition):
                    fill(size)

    def visit_load(self, op: Op) -> None:
        if op not in self.rows:
            self.copy(op)
            return
        first, tapes = self.rows[op]
        for result, tape in zip(op.results, tapes, strict=True):
            self.values[result] = self.builder.add("recall", result.type, [tape, self[op.args[-1]] - first])
