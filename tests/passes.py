"""Watching the kernel compiler: every kernel that a pass makes is verified, and what the passes did is noted."""

from contextlib import contextmanager
from unittest import mock

from kernelgraph.compiler import native
from kernelgraph.compiler.kernel import pipeline
from kernelgraph.compiler.kernel.rewriting import Rewriter
from kernelgraph.compiler.kernel.verify import verify


@contextmanager
def watched_passes(reached):
    """Adds to a set the names of the passes, ops and built-ins that kernels meet."""
    run, optimise, read_kernel = Rewriter.run, pipeline.optimise, native.read_kernel

    def verified(rewriter):
        verify(rewriter.old)
        verify(kernel := run(rewriter))
        reached.add(f"pass {type(rewriter).__module__.rpartition('.')[2]}")
        return kernel

    def optimised(*arguments, **options):
        versions = optimise(*arguments, **options)
        if vectors := versions.interior:
            reached.update(f"op {op.kind}" for op in vectors.kernel.ops())
            reached.add(f"vectors of {vectors.registers} registers" if vectors.registers else "no vectors")
            reached.update(["deferred writes"] * bool(vectors.deferred))
        return versions

    def read(source, arguments):
        read_kernel(source, arguments)
        reached.update(f"built-in {name}" for name in source.reached)
        reached.update(["a helper that is not inlined"] * bool(source.refusals))

    with (
        mock.patch.object(Rewriter, "run", verified),
        mock.patch.object(pipeline, "optimise", optimised),
        mock.patch.object(native, "read_kernel", read),
    ):
        yield
