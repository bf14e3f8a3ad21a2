"""Threads that write to `pixels[y * width + x]` keep apart if a row is no longer than `width`, which a launch tests."""

from collections.abc import Iterable

from kernelgraph.compiler.kernel.analysis.access import accesses, calls_commute, threads_keep_apart, unchecked
from kernelgraph.compiler.kernel.analysis.affine import coefficients, likely_steps
from kernelgraph.compiler.kernel.ir import BOOL, INT, LONG, Kernel, Op, apply, cast, constant, split_constant
from kernelgraph.compiler.kernel.rewriting import Rewriter


def delinearize(kernel: Kernel) -> Kernel | None:
    """If its threads may be independent, a kernel whose result is whether they are."""
    found = [_flat_index(kernel, ops) for ops in accesses(kernel).values() if not threads_keep_apart(kernel, ops)]
    is_possible = kernel.rank > 1 and found and all(found) and calls_commute(kernel)
    return _Test(kernel, list(filter(None, found))).run() if is_possible else None


def _flat_index(kernel: Kernel, ops: list[Op]) -> tuple[Op, range] | None:
    """One that has all the thread's indices, and the constants that these accesses add to it."""
    for indices in zip(*map(kernel.indices, ops), strict=True):
        bases, offsets = zip(*(split_constant(unchecked(index)) for index in indices), strict=True)
        if len(set(bases)) == 1 and len(likely_steps(bases[0])) == kernel.rank:
            return bases[0], range(min(offsets), max(offsets) + 1)
    return None


class _Test(Rewriter):
    def __init__(self, kernel: Kernel, indices: list[tuple[Op, range]]) -> None:
        super().__init__(kernel, live={op for op in kernel.root.body if not op.depends})
        self.indices = indices

    def finish(self) -> Iterable[Op]:
        holds = constant(True, BOOL)
        for index, offsets in self.indices:
            steps, guesses = coefficients(index, lambda value: cast(self[value], LONG)) or {}, likely_steps(index)
            lowest, span = constant(offsets.start, LONG) + steps.get(None, 0), constant(len(offsets), LONG)
            for axis in sorted(guesses, key=guesses.__getitem__):  # each must step over all that those before it span
                step, last = constant(0, LONG) + steps[axis], cast(self.builder.source("dim", INT, axis), LONG) - 1
                size = apply("max", step, -step)
                holds &= (size >= span) & (size < 2**31)
                lowest, span = lowest + apply("min", step * last, 0), span + size * last
            holds &= (lowest >= 0) & (lowest < 2**31) & (lowest + span <= 2**31)  # no index counts from the end
        return [holds]
