"""A traced program made ready to run: its calls fused into launches, and those compiled."""

from typing import NamedTuple

import warp as wp

from kernelgraph.compiler.graph.ir import Launch, Program, walk
from kernelgraph.compiler.graph.passes.fuse import Fuser
from kernelgraph.compiler.graph.verify import verify
from kernelgraph.compiler.kernel_keys import Fusion
from kernelgraph.model.errors import NodeError
from kernelgraph.runtime.compiling.builds import Build, Target
from kernelgraph.runtime.engine import Engine


class Lowered(NamedTuple):
    program: Program
    builds: dict[Launch, Build]


def lower(program: Program, engine: Engine, fuser: Fuser | None = None) -> Lowered:
    """By default each call is one launch, into new arrays."""
    fuser = fuser or Fuser(fuses=False, reuses=False)
    verify(program)
    verify(fused := fuser.run(program))
    return Lowered(fused, {op: _built(op, engine) for op in walk(fused.ops) if isinstance(op, Launch)})


def target_of(op: Launch) -> Target:
    device = wp.get_device(op.device)
    return Target(device, op.block_dim, is_tiled=True) if op.block_dim else Target(device)


def _built(op: Launch, engine: Engine) -> Build:
    assert isinstance(op.code, Fusion)
    builds, kernel_key = engine.kernels.builds, op.code.stages[-1]
    builds.folder = kernel_key.folder
    engine.announce(op.node)
    try:
        return builds.get(kernel_key if op.code.is_plain else op.code, target_of(op))
    except NodeError as error:
        raise error.at(op.node, engine.plan.graph.label) from None
    finally:
        engine.announce(None)
