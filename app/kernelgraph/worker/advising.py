"""What would mend a kernel's code. It needs only the inputs' types, so the node need not be linked yet."""

import contextlib

from kernelgraph.compiler.rewrites import rewrite
from kernelgraph.model.errors import Error
from kernelgraph.model.instances import PLACING, has_copies, split
from kernelgraph.model.storage.disk import normalised
from kernelgraph.model.types import BUNDLE
from kernelgraph.runtime.checking import assumed_inputs
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.inputs import received
from kernelgraph.runtime.value import Value
from kernelgraph.worker.protocol.advice import Advice, Texts


def advise(evaluator: Evaluator, path: str) -> Advice:
    if not (step := evaluator.plan.steps.get(path)):
        return Advice()
    arriving = {}
    for port in step.spec.inputs:
        with contextlib.suppress(Error, KeyError):  # nothing arrives yet
            if port in step.links:
                source, output = step.links[port]
                arriving[port] = received(step, port, evaluator.results[source].values[output])
            else:
                arriving[port] = evaluator.inputs.unlinked(step, port)
    # A kernel gets real points in place of copies, and those have the attributes of the shapes and of the copies.
    for port, value in arriving.items():
        if has_copies(value.attributes):
            own, sets = split(value.attributes)
            tables = [own, *(table for copies in sets for table in (copies.each, copies.shape))]
            merged = {name: item for table in tables for name, item in table.items() if name not in PLACING[1:]}
            arriving[port] = Value(BUNDLE, merged)
    bundles = {
        name: tuple(arriving[name].attributes) if name in arriving else ("points",)
        for name, port in step.spec.inputs.items()
        if port.type == BUNDLE
    }
    inputs = assumed_inputs(evaluator, step) | arriving
    if not step.template or inputs.keys() != step.spec.inputs.keys():
        return Advice(bundles)
    written = Texts(normalised(step.graph.nodes[step.name].code), step.template.sources.shared)
    try:
        kernel_key = evaluator.kernels.kernel_key(step, inputs, evaluator.devices.choose(step.device))
    except Error:  # which the node reports
        return Advice(bundles)
    return Advice(bundles, written, Texts(*rewrite(kernel_key, written.own)))
