"""A whole graph as one program, for a package or a script."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from kernelgraph.compiler.graph.ir import Frames, Keys, NeedsDataError, Op, Program, Tree, variables
from kernelgraph.compiler.graph.passes.dead_code import remove_dead_code
from kernelgraph.compiler.graph.plan import Step
from kernelgraph.model.node import Kind
from kernelgraph.model.ports import PortSpec
from kernelgraph.model.sizes import LARGEST
from kernelgraph.model.wiring import Socket
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.keyed import Keyed
from kernelgraph.runtime.tracing.loops import RefusedError, Values, carries, signatures
from kernelgraph.runtime.tracing.symbols import INPUTS, Trace, symbols_in
from kernelgraph.runtime.tracing.tracer import Tracer
from kernelgraph.runtime.value import Value

_MOST_PHASES = 8  # frames on which the state may still change its shape
_MOST_PEELED = 256
_MOST_SPANS = 64  # of frames, each with a program of its own


class GraphInput(NamedTuple):
    port: PortSpec
    sample: Value
    tree: Tree | None  # None if it is fixed at its sample
    fixed: str | None  # the reason for that


class TracedGraph(NamedTuple):
    program: Program  # the ops that depend only on the inputs, and then `Frames`
    inputs: dict[str, GraphInput]


def trace_graph(evaluator: Evaluator, names: Collection[str], fold_kernels: bool = True) -> TracedGraph:
    """`names` are to be inputs besides the graph's input nodes, and are spelled as `--set` spells them.

    What depends on no input, time or feedback is computed now: without `fold_kernels`, only where tracing needs it.
    """
    plan = evaluator.plan
    for error in evaluator.faults(step for name, step in plan.steps.items() if name in plan.needed):
        raise error
    own = [step for step in plan.outermost.values() if step.spec.kind is Kind.INPUT and not step.links]
    sockets = {(step.node, "value"): step.node for step in own if not any(evaluator.faults([step]))}
    sockets = sockets | {socket: name for name in names if (socket := plan.wiring.address(name)) not in sockets}
    samples = {(node, port): evaluator.inputs.unlinked(plan.steps[node], port) for node, port in sockets}
    fixed = {at: "text is used only while the graph is compiled" for at in sockets if isinstance(samples[at].form, str)}
    choosers: dict[Socket, Keyed] = {}
    while True:
        trace = Trace(evaluator)
        tracer = Tracer(trace, plan.needed, sockets.keys() - fixed.keys(), fold_kernels, _MOST_PEELED)
        trees = {at: trace.tree(tracer.input(plan.steps[at[0]], at[1])) for at in sockets if at not in fixed}
        try:
            frames = _frames(tracer, choosers)
            break
        except NeedsDataError as error:
            if (found := _choosers(error, evaluator)).keys() - choosers.keys():
                choosers |= found
                fixed |= dict.fromkeys(found.keys() & sockets, f"its keys choose the branches of node '{error.node}'")
            else:
                fixed |= _to_fix(error, tracer, sockets, samples)
    program = remove_dead_code([*trace.blocks[INPUTS].ops, *frames], variables(trees))
    inputs = {
        name: GraphInput(evaluator.port(name), samples[s], trees.get(s), fixed.get(s)) for s, name in sockets.items()
    }
    return TracedGraph(Program(program.inputs, program.ops, ()), inputs)


def _frames(tracer: Tracer, choosers: Mapping[Socket, Keyed]) -> list[Op]:
    """Frames are peeled off until the state keeps its forms, so that the next would be the same.

    A new loop also begins wherever one of the `choosers` changes, since a Switch may then take another branch.
    """
    trace, plan, loops = tracer.trace, tracer.engine.plan, list[Op]()
    state: Values = {}
    number, peeled = plan.graph.start, 0
    while peeled <= _MOST_PHASES:
        if len(loops) == _MOST_SPANS:
            message = f"its keys change a Switch's index too often; at most {_MOST_SPANS} spans of frames are exported"
            raise RefusedError(message, node=next(iter(choosers))[0], file=plan.graph.label)
        tracer.pinned = {socket: keyed.at(number) for socket, keyed in choosers.items()}
        frame = tracer.trace_frame(state, number)
        before, after = signatures(frame.state), signatures(frame.following)
        carried = carries(
            trace, frame.state, tracer.initial | state, frame.following if before == after else frame.state
        )
        values = {name: tracer.results[node].values.get(port) for name, (node, port) in plan.wiring.results.items()}
        results = {name: trace.tree(value) for name, value in values.items() if value}
        targets = (frame.number, *(carry.variable for carry in carried), *(v for op in frame.ops for v in op.outputs))
        change = min((keyed.next_change(number) for keyed in choosers.values()), default=LARGEST)
        stop, peeled = (change, 0) if before == after else (number + 1, peeled + 1)
        loops.append(Frames("", targets, tuple(frame.ops), frame.number, carried, number, stop, results=results))
        if stop == LARGEST:
            return loops
        state, number = frame.following, stop
    node = next(node for node, step in plan.steps.items() if before.get(step.identity) != after.get(step.identity))
    raise RefusedError("the shape of its state keeps changing", node=node, file=plan.graph.label)


def _choosers(error: NeedsDataError, evaluator: Evaluator) -> dict[Socket, Keyed]:
    """The inputs with keys of whole numbers that a Switch's index comes from, if it is an index that is needed."""
    steps = evaluator.plan.steps
    causes = remove_dead_code((op for ops in error.blocks for op in ops), error.variables, effects=()).ops
    keyed = [steps[op.node] for op in causes if isinstance(op, Keys) and steps[error.node].branches]
    values = {(step.node, port): evaluator.inputs.unlinked(step, port) for step in keyed for port in step.curves}
    return {at: value for at, value in values.items() if isinstance(value, Keyed) and value.dtype.kind != "f"}


def _to_fix(
    error: NeedsDataError, tracer: Tracer, names: Mapping[Socket, str], samples: Mapping[Socket, Value]
) -> dict[Socket, str]:
    """Single values can be fixed at their samples. A program whose arrays were would be of no use."""
    plan, step = tracer.engine.plan, tracer.engine.plan.steps[error.node]
    owners = {symbol.var: socket for socket, value in tracer.inputs.items() for symbol in symbols_in([value])}
    causes = remove_dead_code((op for ops in error.blocks for op in ops), error.variables, effects=()).inputs
    sockets = [owners[var] for var in causes if var in owners]
    arrays = sorted(names[socket] for socket in sockets if not _is_single(samples[socket]))
    use, refusal = _wording(step)
    if causes and len(sockets) == len(causes) and not arrays:
        return dict.fromkeys(sockets, use)
    cause = f"input '{arrays[0]}'" if arrays and len(sockets) == len(causes) else "time, feedback or a loop"
    raise RefusedError(refusal.format(cause), node=step.node, file=plan.graph.label) from None


def _wording(step: Step) -> tuple[str, str]:
    """For a step that reads numbers while it is traced: why an input is fixed, and why the graph is refused."""
    if step.branches:
        return (
            f"it chooses the branch of node '{step.node}'",
            "its index depends on {}, and must be known beforehand; give it a value or keys, or use a Select node",
        )
    if step.is_kernel or step.group:
        return (
            f"it decides a size in node '{step.node}'",
            "a size, a count or a static input depends on {}, and those must be known beforehand",
        )
    return (
        f"node '{step.node}' runs on the host",
        "it runs on the host, and depends on {}; do that outside the graph, or in a kernel",
    )


def _is_single(value: Value) -> bool:
    return not (value.type.is_bundle or value.type.rank) and (value.type.is_numeric or value.array.size <= 4)
