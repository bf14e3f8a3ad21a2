"""The passes that a kernel in SSA form goes through for the CPU, in their order, and what they have to say."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from kernelgraph.compiler.kernel import ir
from kernelgraph.compiler.kernel.emit_launch import Versions
from kernelgraph.compiler.kernel.ir import Kernel, Op
from kernelgraph.compiler.kernel.passes.hoist_invariants import hoist_invariants
from kernelgraph.compiler.kernel.passes.interchange_loops import interchange_loops, is_independent
from kernelgraph.compiler.kernel.passes.partition_loops import partition
from kernelgraph.compiler.kernel.passes.privatize import privatize
from kernelgraph.compiler.kernel.passes.sort_threads import sort_threads
from kernelgraph.compiler.kernel.passes.specialize_channels import NO_CHANNELS, Channels, specialize_channels, usable
from kernelgraph.compiler.kernel.passes.vectorize import Vectors, is_costly, vectorize
from kernelgraph.compiler.kernel.printer import listing

_LONGEST_SCALAR_INTERIOR = 1000  # ops


def optimise(
    kernel: Kernel,
    is_parallel: bool,
    is_draft: bool = False,
    in_any_order: bool = False,
    channels: Channels = NO_CHANNELS,
    independence: Kernel | None = None,
) -> Versions:
    """A draft gives the same bits with no interior, and so compiles sooner."""
    general, totals = privatize(sort_threads(kernel) if is_parallel else kernel)
    plain = Versions(general, None, totals, independence=independence)
    if is_draft:
        return plain
    for versions in (*_layouts(plain, is_parallel, channels), plain):
        special = specialize_channels(versions.general, versions.channels)
        if not (vectors := vectorize(hoist_invariants(partition(special)), in_any_order)).obstacle:
            break
    # Without vectors, an interior repays its compile only if it saves checks in a little plain arithmetic.
    is_useless = vectors.obstacle and (general.ops("call", "record") or len(general.ops()) > _LONGEST_SCALAR_INTERIOR)
    return replace(versions, interior=None if is_useless else vectors, obstacle=vectors.obstacle)


def _layouts(plain: Versions, is_parallel: bool, channels: Channels) -> Iterator[Versions]:
    """The ways to go through large arrays that are better than the one written, the best first."""
    kernel = plain.general
    # If an interchanged kernel fails its test of independence it has no vectors, which a long one must not risk.
    if channels.axes and (not kernel.ops("loop") if plain.independence else is_parallel and is_independent(kernel)):
        general, order = interchange_loops(kernel, [axis for axis, size in channels.axes.items() if not size])
        sizes = channels._replace(axes={axis: channels.axes[own] for axis, own in enumerate(order)})
        if order and (chosen := usable(general, sizes)):
            yield replace(plain, general=general, order=order, channels=chosen)
    if (chosen := usable(kernel, channels)) and chosen != NO_CHANNELS:
        yield replace(plain, channels=chosen)


def printed(versions: Versions, place: Callable[[ir.Line], str]) -> str:
    """The version that most threads run."""
    vectors = versions.interior or Vectors(versions.general)
    return listing(replace(vectors.kernel, results=()), place, vectors.strides)


def remarks(versions: Versions, place: Callable[[ir.Line], str]) -> Iterator[str]:
    """`place` names a line."""
    if versions.independence:
        yield "Each launch tests that its threads' flat indices keep apart. If not, they run on one core."
    if versions.order:
        yield f"The launch's axes run in the order {', '.join(map(str, versions.order))}, which is that of its arrays."
    if versions.obstacle:
        yield f"Threads run one at a time, not in vectors: {place(versions.obstacle[0])} {versions.obstacle[1]}."
    if not (vectors := versions.interior):
        return
    kernel, strides = vectors.kernel, vectors.strides

    def at(ops: list[Op]) -> str:
        places = list(dict.fromkeys(place(line) for line in sorted(op.line for op in ops)))
        return ", ".join(places[:6]) + f" and {len(places) - 6} more" * (len(places) > 6)

    if vectors.registers:
        count = vectors.registers if vectors.registers > 1 else "one"
        yield f"Neighbouring threads run together, in the lanes of {count} of the processor's vectors."
    for count in versions.channels.axes.values():
        yield f"The launch's last axis is short, so lanes go along the one before it, and each does {count} threads."
    if kernel.ops("anchor"):
        yield "Rows are cut where an index wraps around or a quotient changes."
    checks = [op for op in kernel.ops("index", "guard") if op.kind == "guard" or op.data.site]
    yield (
        f"Away from the borders, indices are tested at {at(checks)}."
        if checks
        else "Away from the borders, no index needs a test."
    )
    if not strides:
        return
    varying = [op for op in kernel.ops() if strides.get(op, 0) is None]
    if gathers := [op for op in varying if op.kind == "load" and None in map(strides.get, op.args)]:
        advice = "it is quicker if neighbouring threads read neighbouring elements"
        yield f"Elements are gathered lane by lane at {at(gathers)}; {advice}."
    costly = [op for op in varying if op.kind == "call" and is_costly(op)]
    for name in dict.fromkeys(op.data.name for op in costly):
        calls = [op for op in costly if op.data.name == name]
        yield f"{name.rpartition('.')[2]} has no vector form, so it runs once for each thread, at {at(calls)}."
    if loops := [op for op in kernel.ops("loop") if strides[op.data.again] is None]:
        yield f"The loop at {at(loops)} goes on until the last lane leaves it; give threads similar counts if you can."
    if queries := kernel.ops("neighbour"):
        order = ", and run in the grid's order if there is one for each point" * bool(kernel.ops("sorted"))
        yield f"At {at(queries)} the threads of a vector share their candidates{order}."
    if kernel.ops("tape") and not kernel.ops("highest"):
        yield "Each thread's row is loaded once, outside the loops that go over it."
    for array in sorted(vectors.deferred):
        yield f"{kernel.parameters[array].name} is written lane by lane, in the threads' order."
