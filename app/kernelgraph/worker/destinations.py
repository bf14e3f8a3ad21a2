"""A command's destinations, checked against the files of the graph that it runs."""

from collections.abc import Mapping, Sequence

from kernelgraph.formats import arrays
from kernelgraph.model.storage.sequences import first_frames
from kernelgraph.model.types import ANY
from kernelgraph.model.wiring import Wiring
from kernelgraph.runtime import file_checks
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.worker.protocol.destinations import Destinations


def declare_outputs(to: Destinations | None, bundles: Mapping[str, bool], frames: Sequence[int | None]) -> None:
    """`bundles` says of each output whether it is one. A frame of None stands for the file with no number."""
    if not (to and to.out):
        return
    for name, is_bundle in bundles.items():
        for frame in frames:
            to.use.write(arrays.file_for(to.out, name, is_bundle, frame), f"--out's '{name}'")


def frames_written(frames: range, every: int | None) -> list[int | None]:
    return [None, *(first_frames(frames[::every]) if every else ())]


def bundles_in(outputs: Mapping[str, object]) -> dict[str, bool]:
    return {name: isinstance(data, dict) for name, data in outputs.items()}


def known_bundles(wiring: Wiring) -> dict[str, bool]:
    """Of the outputs whose types are known before the graph runs."""
    sources = {name: wiring.links[node].get(port) for name, (node, port) in wiring.results.items() if "." not in name}
    types = {name: wiring.output_type(sources.get(name) or socket) for name, socket in wiring.results.items()}
    return {name: kind.is_bundle for name, kind in types.items() if kind != ANY}


def check(evaluator: Evaluator, to: Destinations) -> None:
    """Against all that the editor reads on its way to a frame. It has to run the graph only if a path is computed."""
    nodes = evaluator.plan.steps
    file_checks.declare_reads(evaluator, to.use, nodes, to.frames)
    if any(not (path or step.spec.writes) for step, path in file_checks.named_paths(evaluator, nodes)):
        for _ in range(to.frames):
            evaluator.evaluate(nodes)
            to.use.read(evaluator.files, "this run")
            evaluator.advance()
