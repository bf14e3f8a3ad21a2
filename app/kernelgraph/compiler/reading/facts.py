"""What the analysis of a kernel allows: threads, private accumulators, fusion and buffers that need no clearing."""

import ast
from collections import defaultdict
from dataclasses import dataclass

from kernelgraph.compiler.reading.analysis import Access, Analysis
from kernelgraph.compiler.reading.names import Function
from kernelgraph.compiler.reading.sources import Sources
from kernelgraph.compiler.reading.symbols import Index, View

_MERGED = {"add": "add", "sub": "add", "min": "min", "max": "max", "and": "and", "or": "or", "xor": "xor"}


@dataclass(frozen=True)
class Facts:
    """Attributes are named as in `outputs.y`."""

    touched: frozenset[str]  # those whose elements are used
    written: frozenset[str]  # those that the code may write to, the escaped ones included
    escaped: frozenset[str]  # those that code we cannot see might write to
    own: frozenset[str]  # arrays of which each thread uses only the element at its own index
    overwritten: frozenset[str]  # outputs whose own element each thread sets, and never reads
    reductions: dict[str, str]  # outputs that threads only accumulate into, and how their parts are merged
    obstacle: str | None  # why the launch cannot be split
    solitary: str | None  # why it cannot be fused
    has_loop: bool
    uses_tiles: bool
    updated: frozenset[str] = frozenset()  # outputs that get atomic operations, as `+=` is one
    extremes: frozenset[str] = frozenset()  # those that get atomic minima or maxima


def gather_facts(analysis: Analysis, compute: Function, ranks: dict[str, int], rank: int, sources: Sources) -> Facts:
    """`rank` is that of the launch."""
    by_port: dict[str, list[Access]] = defaultdict(list)
    for access in sorted(analysis.accesses, key=lambda access: (access.line, access.verb == "reads", access.verb)):
        by_port[access.view.port].append(access)
    verbs = {port: {access.verb for access in accesses} for port, accesses in by_port.items()}
    indices = tuple(Index(axis, 1, 0) for axis in range(rank))
    own = {port for port in ranks if all(access.view == View(port, 0, indices) for access in by_port.get(port, ()))}

    obstacles, reductions = list(analysis.hazards.items()), {}
    for port, accesses in by_port.items():
        if port.startswith("outputs.") and (clash := _first_clash(accesses)):
            operations = {_MERGED.get(access.operation) for access in accesses}
            if len(operations) == 1 and (operation := operations.pop()):
                reductions[port] = operation
            else:
                obstacles.append((clash.line, f"{clash.verb} {port} at an index that another thread may use"))

    solitary = [*obstacles, *([(analysis.loop, "has a loop")] if analysis.loop else [])]
    options = {keyword.arg for each in compute.tree.decorator_list for keyword in getattr(each, "keywords", ())}
    if options - {"enable_backward", "module", "name"} or sources.packages or "set_module_options" in sources.members:
        solitary.append((compute.tree.lineno, "has compiler options or packages of its own"))

    def first(reasons: list[tuple[int, str]]) -> str | None:
        return f"{sources.error('', min(reasons)[0]).place} {sources.as_written(min(reasons)[1])}" if reasons else None

    surely_stored = _Stores(analysis).by_the_end(compute.tree.body)
    return Facts(
        touched=frozenset(by_port),
        written=frozenset(port for port in by_port if verbs[port] != {"reads"}),
        escaped=frozenset(port for port in by_port if "hands on" in verbs[port]),
        own=frozenset(port for port in own if ranks[port] == rank),
        overwritten=frozenset(port for port in own & surely_stored if verbs[port] == {"writes"}),
        reductions={} if obstacles else reductions,
        obstacle=first(obstacles),
        solitary=first(solitary),
        has_loop=bool(analysis.loop),
        uses_tiles=analysis.uses_tiles,
        updated=frozenset(port for port in by_port if "updates" in verbs[port]),
        extremes=frozenset(a.view.port for a in analysis.accesses if a.operation in ("min", "max")),
    )


def _first_clash(accesses: list[Access]) -> Access | None:
    """The first access with which the threads no longer keep apart."""
    for count, access in enumerate(accesses, 1):
        if not any(_disjoint(accesses[:count], axis) for axis in range(4)):
            return access
    return None


def _disjoint(accesses: list[Access], axis: int) -> bool:
    """Whether, along this axis, each value of the first thread index keeps to a block of its own."""
    indices = [access.view.indices[axis] if axis < len(access.view.indices) else None for access in accesses]
    known = [index for index in indices if index and index.axis == 0]
    if len(known) < len(indices) or len({(index.scale, index.order) for index in known}) > 1:
        return False
    offsets = [index.offset for index in known]
    return min(offsets) >= 0 and max(offsets) - min(offsets) < known[0].scale  # negative indices wrap


class _Stores:
    """Finds the arrays to which a whole element is stored on every way through a kernel."""

    def __init__(self, analysis: Analysis) -> None:
        self.stores = analysis.stores
        self.at_returns: list[set[str]] = []

    def by_the_end(self, body: list[ast.stmt]) -> set[str]:
        return self.after(body, set()).intersection(*self.at_returns)

    def after(self, body: list[ast.stmt], stored: set[str]) -> set[str]:
        for statement in body:
            match statement:
                case ast.Assign([target]):
                    stored = stored | {view.port for view in self.stores.get(target, ())}
                case ast.If(_, first, second):
                    stored = self.after(first, stored) & self.after(second, stored)
                case _ if any(isinstance(node, ast.Return) for node in ast.walk(statement)):
                    self.at_returns.append(stored)
        return stored
