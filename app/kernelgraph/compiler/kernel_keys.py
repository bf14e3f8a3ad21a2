"""Everything that decides the source that Warp compiles, for one kernel or for several in one launch."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from kernelgraph.compiler.passes.lowering import Attribute
from kernelgraph.compiler.reading.sources import Sources

Place: TypeAlias = tuple[int, str]  # an attribute of one of the kernels in a launch, such as (0, "inputs.x")


@dataclass(frozen=True)
class KernelKey:
    sources: Sources
    attributes: tuple[Attribute, ...]  # sorted, so that reordering them compiles nothing
    checked: bool
    threaded: bool  # compile it for the CPU's cores and vectors
    bundles: tuple[str, ...] = ()
    rank: int = 1  # of the launch
    draft: bool = False  # with no interior, it gives the same results and compiles in half the time
    folder: Path = Path()  # of the graph, for the code's imports and its `__file__`
    block_dim: int = 1  # which the shapes of tiles can depend on
    cuda: bool = False  # see `passes.cuda`
    reduces_in_blocks: bool = False  # see `passes.block_reductions`
    # The short last axes of large arrays, by port, and a large launch's axes, by number, with 0 for a long one.
    # Other sizes only run more slowly.
    channels: tuple[tuple[str | int, int], ...] = ()

    @property
    def axes(self) -> dict[int, int]:
        """Of the launch."""
        return {axis: size for axis, size in self.channels if isinstance(axis, int)}

    @property
    def as_draft(self) -> "KernelKey":
        return replace(self, draft=True, channels=())

    @property
    def as_written(self) -> "KernelKey":
        return replace(
            self, checked=False, threaded=False, draft=False, cuda=False, reduces_in_blocks=False, channels=()
        )


@dataclass(frozen=True)
class Fusion:
    """Kernels that each thread runs in turn."""

    stages: tuple[KernelKey, ...]
    links: tuple[tuple[Place, Place], ...] = ()  # inputs, each with the earlier output that it is
    cells: tuple[Place, ...] = ()  # arrays that exist only as a variable in each thread
    copies: tuple[tuple[Place, Place], ...] = ()  # arrays whose own element starts as that of another
    cleared: tuple[Place, ...] = ()  # and those whose own element starts as zero. CUDA has none.

    @property
    def is_plain(self) -> bool:
        return len(self.stages) == 1 and not (self.cells or self.copies or self.cleared)

    @property
    def attributes(self) -> dict[Place, Attribute]:
        return {(k, a.port): a for k, stage in enumerate(self.stages) for a in stage.attributes if not a.constant}

    @functools.cached_property
    def parameters(self) -> list[Place]:
        """What the launch is given, in order. For a cell, that is the element which it starts as."""
        linked = dict(self.links)
        return [place for place in self.attributes if place not in linked]
