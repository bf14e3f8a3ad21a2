"""Deciding how neighbouring threads run together in the lanes of vectors, or why they cannot."""

from dataclasses import dataclass, field

from kernelgraph.compiler.kernel import ir
from kernelgraph.compiler.kernel.analysis.access import accesses, lanes_keep_apart
from kernelgraph.compiler.kernel.analysis.loops import counter
from kernelgraph.compiler.kernel.analysis.uniformity import Strides, find_strides
from kernelgraph.compiler.kernel.ir import FLOATS, NUMBERS, Kernel, Op
from kernelgraph.compiler.kernel.passes.bounds_checks import speculate
from kernelgraph.compiler.kernel.passes.combine_stores import combine_stores
from kernelgraph.compiler.kernel.passes.hoist_gathers import hoist_gathers
from kernelgraph.compiler.kernel.primitives import PRIMITIVES

_MOST_GATHERED = 32  # numbers, in an iteration of a loop such as a tree's traversal
_GATHER = 8  # the instructions that take as long as one gather does for each lane


@dataclass(frozen=True)
class Vectors:
    kernel: Kernel
    strides: Strides = field(default_factory=dict)  # empty if the threads run one by one
    registers: int = 0  # to a vector. Several hide the latency of a loop's arithmetic.
    deferred: frozenset[int] = frozenset()  # the arrays that are written last, lane by lane, in the threads' order
    shared: frozenset[int] = frozenset()  # the arrays in which lanes may meet
    updated: frozenset[int] = frozenset()  # the arrays whose writes must not be repeated
    overlaps: bool = False  # a row's last vector may go back over threads that have run
    obstacle: tuple[ir.Line, str] | None = None


def vectorize(interior: Kernel, in_any_order: bool) -> Vectors:
    """With `in_any_order`, sums may round differently than they do thread by thread."""
    strides, written = find_strides(interior), accesses(interior)
    shared = {array: ops for array, ops in written.items() if not lanes_keep_apart(interior, ops, strides)}
    if obstacle := _obstacle(interior, strides, shared, in_any_order):
        return Vectors(interior, obstacle=obstacle)
    deferred = frozenset(array for array, ops in shared.items() if not any(op.enclosing_loop() for op in ops))
    deferred |= {array for array in written if interior.parameters[array].is_logged}
    updated = frozenset(array for array, ops in written.items() if any(op.kind != "store" for op in ops))
    irreversible = {op for array in updated - deferred for op in written[array] if op.kind != "load"}
    irreversible |= {op for op in interior.ops("reduce") if op.enclosing_loop()}
    kernel = speculate(interior, strides, irreversible)
    kernel = hoist_gathers(kernel, strides if kernel is interior else find_strides(kernel))
    # A thread that runs again would read what it has updated, and might then fault or never end.
    is_reread = any(op.data.array in written for op in kernel.ops("load"))
    updated = frozenset(written) if is_reread else updated  # any store may depend on what was read
    overlaps = not (is_reread and kernel.ops("loop", "call", "index", "check"))
    strides = strides if kernel is interior else find_strides(kernel)
    if (combined := combine_stores(kernel, strides, shared)) is not kernel:
        kernel, strides = combined, find_strides(combined)
    return Vectors(kernel, strides, _registers(kernel, strides), deferred, frozenset(shared), updated, overlaps)


def is_costly(call: Op) -> bool:
    """The others are one load, or are seldom reached."""
    return not call.data.name.endswith(("hash_grid_point_id", "scaling.inverse"))


def _obstacle(
    kernel: Kernel, strides: Strides, shared: dict[int, list[Op]], in_any_order: bool
) -> tuple[ir.Line, str] | None:
    for op in kernel.ops():
        if op.kind == "call" and (op.data.has_effects or any(kernel.parameters[k].is_written for k in op.data.arrays)):
            return op.line, f"calls {op.data.name}, which must see the threads in turn"
        if op.kind in ("record", "exchange"):
            return op.line, "reads an output back"
        if any(value.type not in ("", *NUMBERS) and strides[value] != 0 for value in (op, *op.results)):
            return op.line, "keeps a query for each thread"
        if op.kind == "neighbour" and strides[op.args[0]] != 0:
            return op.line, "chooses a hash grid for each thread"
    for loop in (loop for loop in kernel.ops("loop") if strides[loop.data.again] is None and not counter(loop)):
        gathers = (op for op in ir.walk(loop.body) if op.kind == "load" and None in map(strides.get, op.args))
        if sum(len(op.results) for op in gathers if op.enclosing_loop() is loop) > _MOST_GATHERED:
            return loop.line, "has a loop that leads each thread through data of its own, for which vectors are slower"
    if along := _loop_along_rows(kernel, strides):
        return along.line, "has each thread go along a row of its own, which lanes could only gather and scatter"
    for array, ops in shared.items():
        name = kernel.parameters[array].name
        if read := next((op for op in ops if op.kind == "load"), None):
            return read.line, f"reads {name} where a neighbouring thread may write; read it from an input"
        operations = {op.data.operation for op in ops}
        is_exact = kernel.parameters[array].type not in FLOATS or "add" not in operations
        commutes = len(operations) == 1 and "" not in operations and (is_exact or in_any_order)
        if not commutes and (repeated := next((op for op in ops if op.enclosing_loop()), None)):
            return (
                repeated.line,
                f"scatters to {name} in a loop; with a constant range of at most 16 it would be unrolled",
            )
    return None


def _loop_along_rows(kernel: Kernel, strides: Strides) -> Op | None:
    """One that is most of the kernel, and whose lanes would do little but gather and scatter."""
    counters = {loop.data.carried[own.position] for loop in kernel.ops("loop") if (own := counter(loop))}
    places = {op: kernel.indices(op) for op in kernel.ops("load", "store", "update")}
    along = [
        op for op, at in places.items() if ir.split_constant(at[-1])[0] in counters and {*map(strides.get, at)} != {0}
    ]
    stored = [loop for op in along if op.kind != "load" and (loop := op.enclosing_loop())]
    if not stored or not all(any(loop.is_in(other) for loop in stored) for other in kernel.ops("loop")):
        return None
    arithmetic = (op for op in kernel.ops(*PRIMITIVES) if strides[op] is None)
    is_light = sum(PRIMITIVES[op.kind].cost for op in arithmetic) < _GATHER * len(along)
    return stored[0] if is_light and not kernel.ops("call", "noise") else None


def _registers(kernel: Kernel, strides: Strides) -> int:
    """A short loop waits for its own last iteration, unless it has more lanes to work on."""
    inner = [loop for loop in kernel.ops("loop") if not any(op.kind == "loop" for op in ir.walk(loop.body))]
    if not inner or kernel.ops("neighbour", "call", "noise", "highest"):
        return 1
    bodies = [[op for op in ir.walk(loop.body) if strides.get(op, 0) != 0] for loop in inner]
    if any(op.kind == "load" and None in map(strides.get, op.args) for loop in inner for op in ir.walk(loop.body)):
        return 1  # gathers are work enough
    longest = max(sum(PRIMITIVES[op.kind].cost if op.kind in PRIMITIVES else 1 for op in body) for body in bodies)
    is_short = longest <= 6 and all(strides[loop.data.again] == 0 for loop in inner)
    return 4 if is_short and kernel.rank == 1 else 2  # the rows of other launches may be too short for more
