"""What is compiled for one launch: C++ from the SSA form on the CPU, and elsewhere Warp's own language."""

import ast
import functools
import hashlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kernelgraph.compiler.kernel import emit_launch, pipeline
from kernelgraph.compiler.kernel.analysis.access import covered
from kernelgraph.compiler.kernel.analysis.reach import Reach, find_reaches
from kernelgraph.compiler.kernel.emit_launch import Cpp, Versions
from kernelgraph.compiler.kernel.ir import Kernel, Line
from kernelgraph.compiler.kernel.passes.delinearize import delinearize
from kernelgraph.compiler.kernel.passes.specialize_channels import Channels
from kernelgraph.compiler.kernel_keys import Fusion, KernelKey
from kernelgraph.compiler.native import Stages
from kernelgraph.compiler.passes import block_reductions, checks, cuda, drivers
from kernelgraph.compiler.pipeline import Unit
from kernelgraph.compiler.reading.facts import Facts
from kernelgraph.compiler.reading.sources import NODE_MODULE
from kernelgraph.compiler.reading.syntax import PREFIX, statements
from kernelgraph.model.errors import NodeError


class Schedule(NamedTuple):
    """What sharing a launch among the CPU's cores depends on."""

    reductions: dict[int, str]  # the arguments that threads only accumulate into, and how their parts are merged
    obstacle: str | None  # why the threads must run in turn
    has_loop: bool
    terms: int = 1  # the numbers that a thread adds to reductions, outside loops
    can_log: bool = False  # those terms, in place of adding them

    @classmethod
    def of(cls, kernel: Kernel, versions: Versions, obstacle: str | None, has_loop: bool) -> "Schedule":
        updates = [op for op in kernel.ops("update") if kernel.parameters[op.data.array].is_reduction]
        reductions = {op.data.array: op.data.operation for op in updates}
        can_log = any(parameter.is_logged for parameter in versions.general.parameters)
        return cls(reductions, obstacle, has_loop, max(sum(len(op.data.components) for op in updates), 1), can_log)


@dataclass(frozen=True)
class Translation:
    fusion: Fusion
    modules: dict[str, str]  # generated source, by module name
    origins: dict[str, dict[int, int]]  # for each module, from its lines to those of the sources
    sites: list[checks.Site]
    facts: list[Facts]  # of each stage
    is_driven: bool  # it takes the launch shape, and is not launched as it is written
    schedule: Schedule | None = None  # if each core launches it once, and takes chunks of rows
    is_padded: bool = False  # it is launched as whole blocks, in the shape (blocks, block_dim)
    cpp: Cpp | None = None  # with a schedule it is all that is compiled, and otherwise the module calls it
    listing: str = ""  # of the SSA form that was written as C++
    options: dict[str, Any] = field(default_factory=dict)  # of that module
    remarks: list[str] = field(default_factory=list)  # on what the passes did and did not do, for the user
    # The arguments whose every element is stored if their shapes are these. A tuple stands for an axis of the launch.
    covered: dict[int, tuple[int | tuple[int], ...]] = field(default_factory=dict)
    reaches: dict[int, Reach] = field(default_factory=dict)  # by argument
    has_effects: bool = False  # besides those on its arguments: it may print

    @property
    def kernel_key(self) -> KernelKey:
        return self.fusion.stages[-1]

    @functools.cached_property
    def name(self) -> str:
        """The same for the same source, whichever node or graph it is in."""
        options = {name: vars(value) if hasattr(value, "__dict__") else value for name, value in self.options.items()}
        content = ascii((self.modules, self.cpp, options, self.kernel_key.sources.packages))
        return f"kg_{hashlib.blake2b(content.encode(), digest_size=12).hexdigest()}"

    def overwrites(self, position: int, shape: tuple[Any, ...], dim: tuple[Any, ...]) -> bool:
        """Whether an argument needs nothing in it beforehand."""
        sizes = self.covered.get(position)
        return sizes is not None and shape == tuple(size if isinstance(size, int) else dim[size[0]] for size in sizes)


@functools.lru_cache(maxsize=1024)
def examine(kernel_key: KernelKey) -> Facts:
    try:
        _unlowered(kernel_key).append(unit := Unit(kernel_key))
    except RecursionError:
        raise _too_deep() from None
    return unit.facts


@functools.lru_cache(maxsize=64)
def _unlowered(kernel_key: KernelKey) -> list[Unit]:
    """What `examine` has made, for `translate` to go on with. Lowering uses a unit up."""
    return []


@functools.lru_cache(maxsize=256)
def translate(kernel_key: KernelKey | Fusion) -> Translation:
    try:
        return _translate(kernel_key if isinstance(kernel_key, Fusion) else Fusion((kernel_key,)))
    except RecursionError:
        raise _too_deep() from None


def _too_deep() -> NodeError:
    return NodeError("an expression is nested too deeply; split it into several statements")


def _translate(fusion: Fusion) -> Translation:
    units = [made.pop() if (made := _unlowered(kernel_key)) else Unit(kernel_key) for kernel_key in fusion.stages]
    last = units[-1]
    return (
        _for_cpu(fusion, units) if last.kernel_key.threaded and not last.facts.uses_tiles else _in_warp(fusion, units)
    )


def _for_cpu(fusion: Fusion, units: list[Unit]) -> Translation:
    facts, sites = [unit.facts for unit in units], list[checks.Site]()
    for unit in units:
        unit.lower(sites, is_stage=True)
    stages, key = Stages(fusion, units), fusion.stages[-1]
    kernel, is_parallel = stages.joined(), not facts[0].obstacle
    independence = None if is_parallel else delinearize(kernel)
    obstacle = None if independence else facts[0].obstacle
    versions = pipeline.optimise(kernel, is_parallel, key.draft, channels=_channels(fusion), independence=independence)
    cpp = emit_launch.for_cpu(versions, stages.helpers, range(len(fusion.parameters)))
    # A helper that is not inlined may accumulate too.
    reductions = {
        k: how for k, (stage, port) in enumerate(fusion.parameters) if (how := facts[stage].reductions.get(port))
    }
    schedule = Schedule.of(kernel, versions, obstacle, any(each.has_loop for each in facts))

    @functools.cache
    def place(line: Line) -> str:
        return fusion.stages[line[0]].sources.error("", line[1]).place or "the kernel"

    remarks = [
        f"A function is compiled as it is written, since {place(e.line or (0, 0))} {e}." for e in stages.refusals
    ]
    remarks += pipeline.remarks(versions, place)
    return Translation(
        fusion,
        {},
        {},
        sites,
        facts,
        is_driven=True,
        schedule=schedule._replace(reductions=reductions),
        cpp=cpp,
        listing=pipeline.printed(versions, place),
        options=stages.options,
        remarks=list(dict.fromkeys(remarks)),
        covered=covered(kernel),
        reaches={} if versions.order or independence else find_reaches(kernel),
        has_effects=any(op.data.has_effects for op in kernel.ops("call")),
    )


def _channels(fusion: Fusion) -> Channels:
    sizes = {(k, port): size for k, stage in enumerate(fusion.stages) for port, size in stage.channels}
    arrays = {k: sizes[p] for k, p in enumerate(fusion.parameters) if p in sizes and p not in fusion.cells}
    return Channels(fusion.stages[0].axes, arrays)


def _in_warp(fusion: Fusion, units: list[Unit]) -> Translation:
    facts, last = [unit.facts for unit in units], units[-1]
    contended = [block_reductions.contended(unit.kernel_key, unit.analysis, unit.facts) for unit in units]
    is_driven, sites = not fusion.is_plain or any(contended), list[checks.Site]()
    for unit in units:
        unit.lower(sites, is_driven)
    updates = [
        block_reductions.hold_back(unit.compute, unit.names, unit.trees[NODE_MODULE], outputs)
        for unit, outputs in zip(units, contended, strict=True)
    ]
    tree = last.trees[NODE_MODULE]
    if is_driven:
        decorator = last.decorator if "(" in last.decorator else f"{PREFIX}wp.kernel"
        tree.body += statements(drivers.Driver(fusion, decorator, updates).source())
    if last.kernel_key.cuda:
        kernel = tree.body[-1] if is_driven else last.compute.tree
        assert isinstance(kernel, ast.FunctionDef)
        cuda.add_addresses(tree, kernel, fusion)
        cuda.poll_less_often(part for unit in units for part in unit.trees.values())
    elif sites:
        tree.body += statements(checks.REPORT)

    modules, origins = {}, {}
    for stage, unit in enumerate(units):
        sources, lines = unit.render(drivers.module_prefix(stage, fusion))
        modules.update(sources)
        origins.update(lines)
    return Translation(fusion, modules, origins, sites, facts, is_driven, is_padded=any(updates))
