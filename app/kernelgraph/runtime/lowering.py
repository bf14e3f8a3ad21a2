"""A traced program made ready to run: its calls fused into launches, and those compiled."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Future
from typing import NamedTuple

import warp as wp

from kernelgraph.compiler.graph.ir import Launch, Program, walk
from kernelgraph.compiler.graph.passes.fuse import Fuser
from kernelgraph.compiler.graph.verify import verify
from kernelgraph.compiler.kernel_keys import Fusion, KernelKey
from kernelgraph.compiler.translation import translate
from kernelgraph.model.errors import NodeError
from kernelgraph.runtime.compiling.builds import Build, Target
from kernelgraph.runtime.compiling.modules import Module, module_for
from kernelgraph.runtime.engine import Engine


class Lowered(NamedTuple):
    program: Program
    builds: dict[Launch, Build]


def lower(program: Program, engine: Engine, fuser: Fuser | None = None) -> Lowered:
    """By default each call is one launch, into new arrays."""
    fuser = fuser or Fuser(fuses=False, reuses=False)
    verify(program)
    verify(fused := fuser.run(program))
    launches = [op for op in walk(fused.ops) if isinstance(op, Launch)]
    with _compiled_ahead(launches, engine):
        return Lowered(fused, {op: _built(op, engine) for op in launches})


def target_of(op: Launch) -> Target:
    device = wp.get_device(op.device)
    return Target(device, op.block_dim, is_tiled=True) if op.block_dim else Target(device)


@contextlib.contextmanager
def _compiled_ahead(launches: list[Launch], engine: Engine) -> Iterator[None]:
    """Clang works on several kernels for the CPU at once, and meanwhile the next are translated."""
    builds, threads = engine.kernels.builds, engine.kernels.launcher.threads
    new = {key: op for op in launches if op.device == "cpu" and not builds.knows(key := _key(op), target_of(op))}
    loading: dict[Module, Future[None]] = {}
    try:
        with contextlib.suppress(Exception, SystemExit):  # `Builds` meets it again, and explains it
            for key, op in new.items() if len(new) > 1 < threads else ():
                engine.announce(op.node)
                module, target = module_for(translate(key), op.calls[-1].kernel_key.folder), target_of(op)
                loading[module] = module.load_later(target.device, target.block_dim)
        yield
    finally:
        for future in loading.values():
            future.cancel()


def _key(op: Launch) -> KernelKey | Fusion:
    assert isinstance(op.code, Fusion)
    return op.code.stages[-1] if op.code.is_plain else op.code


def _built(op: Launch, engine: Engine) -> Build:
    builds = engine.kernels.builds
    builds.folder = op.calls[-1].kernel_key.folder
    engine.announce(op.node)
    try:
        return builds.get(_key(op), target_of(op))
    except NodeError as error:
        raise error.at(op.node, engine.plan.graph.label) from None
    finally:
        engine.announce(None)
