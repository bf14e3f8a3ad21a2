"""The runs of kernels in a graph, between its host nodes. Fusion, buffer reuse and replay work within them."""

from collections.abc import Collection, Iterable

from kernelgraph.compiler.graph.plan import Step
from kernelgraph.model.specs import ANNOTATIONS

_IDLE = ("input", "output", *ANNOTATIONS)


def in_regions(steps: Iterable[Step], nodes: Collection[str], only_varying: bool) -> list[Step | list[Step]]:
    """The steps of one graph or group in an order that has as few regions as can be.

    What is the same on every frame is never in a region with what is not.
    """
    levels: dict[str, int] = {}  # how many host steps come before each
    batches: dict[tuple[int, int], list[Step]] = {}
    for step in steps:
        is_inside = _is_of_kernels(step, nodes) and (step.varies or not only_varying)
        sources = (step.links[port][0] for port in step.needs if port in step.links)
        level = max((levels.get(source, 0) for source in sources), default=0)
        levels[step.node] = level + (not is_inside)
        batches.setdefault((level, step.varies if is_inside else 2), []).append(step)
    order: list[Step | list[Step]] = []
    for (_, kind), batch in sorted(batches.items()):
        order += batch if kind == 2 else [batch]
    return order


def _is_of_kernels(step: Step, nodes: Collection[str]) -> bool:
    if step.group:
        inside = (inner for inner in step.group.steps.values() if inner.node in nodes)
        return not step.group.loop and all(s.spec.type in _IDLE or _is_of_kernels(s, nodes) for s in inside)
    return step.is_kernel or bool(step.passes and step.spec.type not in (*_IDLE, "feedback"))
