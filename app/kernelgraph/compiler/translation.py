"""The source that Warp compiles for one launch: its kernels, lowered, and their driver."""

import ast
import functools
import hashlib
from dataclasses import dataclass, field

from kernelgraph.compiler.kernel_keys import Fusion, KernelKey
from kernelgraph.compiler.passes import block_reductions, checks, cuda, drivers
from kernelgraph.compiler.pipeline import Unit
from kernelgraph.compiler.reading.facts import Facts
from kernelgraph.compiler.reading.sources import NODE_MODULE
from kernelgraph.compiler.reading.syntax import PREFIX, statements
from kernelgraph.model.errors import NodeError


@dataclass(frozen=True)
class Translation:
    fusion: Fusion
    modules: dict[str, str]  # generated source, by module name
    origins: dict[str, dict[int, int]]  # for each module, from its lines to those of the sources
    sites: list[checks.Site]
    facts: list[Facts]  # of each stage
    is_driven: bool  # by one of `drivers`, rather than launched as it is written
    has_lanes: bool = False
    remarks: list[str] = field(default_factory=list)  # on what the passes did and did not do, for the user
    is_padded: bool = False  # it is launched as whole blocks, in the shape (blocks, block_dim)

    @property
    def kernel_key(self) -> KernelKey:
        return self.fusion.stages[-1]

    @property
    def has_rows(self) -> bool:
        return self.is_driven and self.kernel_key.threaded

    @functools.cached_property
    def name(self) -> str:
        """The same for the same source, whichever node or graph it is in."""
        content = ascii((self.modules, self.kernel_key.sources.packages))
        return f"kg_{hashlib.blake2b(content.encode(), digest_size=12).hexdigest()}"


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
    facts, last = [unit.facts for unit in units], units[-1]
    contended = [block_reductions.contended(unit.kernel_key, unit.analysis, unit.facts) for unit in units]
    is_driven = not fusion.is_plain or any(contended) or (last.kernel_key.threaded and not last.facts.uses_tiles)
    sites: list[checks.Site] = []
    for unit in units:
        unit.lower(sites, is_driven, fusion.is_plain)
    updates = [
        block_reductions.hold_back(unit.compute, unit.names, unit.trees[NODE_MODULE], outputs)
        for unit, outputs in zip(units, contended, strict=True)
    ]
    tree = last.trees[NODE_MODULE]
    if is_driven:
        decorator = last.decorator if "(" in last.decorator else f"{PREFIX}wp.kernel"
        driver = drivers.Driver(fusion, facts, decorator, bool(sites), [unit.outcome for unit in units], updates)
        tree.body += statements(driver.source())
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
    remarks = list(dict.fromkeys(remark for unit in units for remark in unit.outcome.remarks))
    has_lanes = last.outcome.slots is not None
    return Translation(fusion, modules, origins, sites, facts, is_driven, has_lanes, remarks, any(updates))
