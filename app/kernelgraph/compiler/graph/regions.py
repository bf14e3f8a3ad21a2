"""The runs of kernels in a graph, between its host nodes. Fusion, buffer reuse and replay work within them."""

from collections.abc import Collection, Iterable
from dataclasses import fields, replace

from kernelgraph.compiler.graph.plan import Step
from kernelgraph.model.node import Kind


class Remainder(Step):
    """The kernels at the end of a group, as a step that follows the rest of that group."""


def in_regions(steps: Iterable[Step], nodes: Collection[str], only_varying: bool) -> list[Step | list[Step]]:
    """The steps of one graph or group in an order that has as few regions as can be.

    What is the same on every frame comes first, and is never in a region with what is not.
    """
    levels: dict[tuple[str, bool], int] = {}  # how many host steps come before each, of those that vary as it does
    batches: dict[tuple[bool, int, bool], list[Step]] = {}
    for step in (part for whole in steps for part in _split(whole, nodes)):
        is_inside = _is_of_kernels(step, nodes) and (step.varies or not only_varying)
        sources = [step.node, *(step.links[port][0] for port in step.needs if port in step.links)]
        level = max((levels.get((source, step.varies), 0) for source in sources), default=0)
        levels[step.node, step.varies] = level + (not is_inside)
        batches.setdefault((step.varies, level, not is_inside), []).append(step)
    order: list[Step | list[Step]] = []
    for (_, _, is_outside), batch in sorted(batches.items()):
        order += batch if is_outside else [batch]
    return order


def _split(step: Step, nodes: Collection[str]) -> list[Step]:
    """A library group that reads on the host and then converts is two steps, so that its kernels fuse with others."""
    group = step.group
    if not (group and step.spec.runs_as == "group" and step.varies) or group.loop:
        return [step]
    tail = {name: s for name, s in group.steps.items() if s.spec.kind is Kind.OUTPUT or _is_of_kernels(s, nodes)}
    head = {name: inner for name, inner in group.steps.items() if name not in tail}
    has_reader = any(inner.spec.runs_as == "host" for inner in head.values())
    if not has_reader or any(source in tail for inner in head.values() for source, _ in inner.links.values()):
        return [step]
    rest = replace(step, spec=replace(step.spec, inputs={}), group=replace(group, steps=tail))
    first = replace(step, group=replace(group, steps=head, outputs={}))
    return [first, Remainder(*(getattr(rest, field.name) for field in fields(rest)))]


def _is_of_kernels(step: Step, nodes: Collection[str], in_loop: bool = False) -> bool:
    if step.group:
        inside = (inner for inner in step.group.steps.values() if inner.node in nodes)
        return all(_is_idle(s) or _is_of_kernels(s, nodes, in_loop or bool(step.group.loop)) for s in inside)
    if step.operator:
        return all(_is_of_kernels(inner, nodes, in_loop) for inner in step.operator.steps)
    if in_loop and (step.spec.kind.is_clock or step.branches):
        return True
    return step.is_kernel or bool(step.passes and not _is_idle(step) and step.spec.kind is not Kind.FEEDBACK)


def _is_idle(step: Step) -> bool:
    return step.spec.kind.is_interface or step.spec.kind.is_annotation
