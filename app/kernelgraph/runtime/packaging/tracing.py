"""Evaluating a graph on placeholders for its inputs, its clock and its state. What needs none of them is computed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from kernelgraph.compiler.graph.fusion import Var, Work
from kernelgraph.compiler.graph.plan import Group, Loop, Step
from kernelgraph.model.errors import InputError
from kernelgraph.model.limits import MOST_REPEATS
from kernelgraph.model.types import BUNDLE, INT
from kernelgraph.model.wiring import Socket
from kernelgraph.runtime import host
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.evaluation import Evaluation
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.inputs import in_type_of
from kernelgraph.runtime.packaging.kernels import KernelRecorder
from kernelgraph.runtime.packaging.recording import (
    CHANGING,
    PackageTrace,
    Pairs,
    UnknownError,
    Values,
    each_number,
    placeholders,
    refusal,
)
from kernelgraph.runtime.replay.symbols import signature
from kernelgraph.runtime.value import Value

_MOST_PHASES = 8
_ZERO = Value(INT, np.zeros((), np.int32))


@dataclass
class Phase:
    """One frame. The last phase serves every later frame too."""

    number: Var
    works: list[Work]
    outputs: Values
    carry: Pairs


class _FixError(Exception):
    """These inputs must keep their samples, each for a reason."""

    def __init__(self, reasons: dict[str, str]) -> None:
        self.reasons = reasons


def record(evaluator: Evaluator, names: Collection[str]) -> "Tracing":
    """`names` are to be inputs besides the graph's input nodes, and are spelled as `--set` spells them."""
    plan = evaluator.plan
    for error in evaluator.faults(step for name, step in plan.steps.items() if name in plan.needed):
        raise error
    own = [step for step in plan.outermost.values() if step.spec.type == "input" and not step.links]
    sockets = {(step.node, "value"): step.node for step in own if not any(evaluator.faults([step]))}
    sockets = sockets | {socket: name for name in names if (socket := plan.wiring.address(name)) not in sockets}
    fixed: dict[str, str] = {}
    while True:
        try:
            return Tracing(evaluator, sockets, fixed)
        except _FixError as error:
            fixed |= error.reasons


class Tracing(Evaluation):
    def __init__(self, engine: Evaluator, sockets: Mapping[Socket, str], fixed: Mapping[str, str]) -> None:
        super().__init__(engine, engine.plan.needed, {}, strict=True)
        self.trace, self.sockets, self.fixed = PackageTrace(), sockets, dict(fixed)
        self.samples = {name: engine.inputs.unlinked(engine.plan.steps[n], port) for (n, port), name in sockets.items()}
        self.inputs = {name: self._accepted(name, sample) for name, sample in self.samples.items()}
        self.phases: list[Phase] = []
        self._kernels = KernelRecorder(engine.kernels, self.trace)
        self._recorded: dict[tuple[str, str], Result] = {}  # so that later frames and repeats share what is the same
        self._index: Value | None = None  # in the nearest loop, unless that is being computed
        engine.state = {}
        while not self._record_frame():
            pass

    def _accepted(self, name: str, sample: Value) -> Value:
        if isinstance(sample.form, str):
            self.fixed[name] = "text is used only when the package is built"
        if name in self.fixed:
            return sample
        return each_number(sample, lambda leaf: self.trace.placeholder(leaf, 0, frozenset([name])))

    def _record_frame(self) -> bool:
        """Whether the state has kept its types and shapes, so that the next frame would be the same."""
        trace, plan, state = self.trace, self.engine.plan, self.engine.state
        self._frame, self.results = trace.begin(), {}
        self.run(plan.outermost.values())
        feedback = {plan.steps[n].identity: n for n in self.results if plan.steps[n].spec.type == "feedback"}
        following = {identity: self.results[n].values.get("next") for identity, n in feedback.items()}
        after = Value(BUNDLE, {identity: value for identity, value in following.items() if value})
        unsettled = [i for i, v in after.attributes.items() if i not in state or signature(v) != signature(state[i])]
        if unsettled and len(self.phases) == _MOST_PHASES:
            reason = "the shape of its state keeps changing, and a package's buffers do not"
            raise refusal(reason, feedback[unsettled[0]]).at(file=plan.graph.label)
        variables = trace.variables(after) if unsettled else Value(BUNDLE, {i: state[i] for i in after.attributes})
        carry = trace.handed_on(variables, after, self._frame)
        outputs = {name: self.results[node].values.get(port) for name, (node, port) in plan.wiring.results.items()}
        given = {name: value for name, value in outputs.items() if value}
        self.phases.append(Phase(self._frame.var, trace.sections.pop(), given, carry))
        self.engine.state = variables.attributes
        return not unsettled

    def _evaluate(self, step: Step) -> Result:
        if step.spec.writes and step.passes is None:
            raise refusal("it writes files; bypass it, and use an output node")
        self.trace.node = step.node
        try:
            result = super()._evaluate(step)
        except UnknownError as error:
            raise self._objection(step, error.var) from None
        if step.spec.type == "feedback" and result.ok and not self.phases:  # so that frame 0 is done on frame 0
            value = each_number(result.values["value"], lambda leaf: self.trace.converted(leaf, leaf, self._frame))
            return Result({"value": value})
        return result

    def _objection(self, step: Step, needed: Var) -> Exception:
        """Single values can be fixed at their samples. A package whose arrays were would be of no use."""
        is_host = not (step.is_kernel or step.group)
        names = sorted(self.trace.depends[needed])
        unfixable = [name for name in names if name in CHANGING or not _is_single(self.samples[name])]
        if names and not unfixable:
            why = f"node '{step.node}' runs on the host" if is_host else f"it decides a size in node '{step.node}'"
            return _FixError(dict.fromkeys(names, why))
        cause = f"input '{unfixable[0]}'" if unfixable and unfixable[0] else "time, feedback or a loop"
        if is_host:
            return refusal(f"it runs on the host, and depends on {cause}; do that outside the graph, or in a kernel")
        return refusal(f"a size, a count or a static input depends on {cause}, and a package's sizes are fixed")

    def _input(self, step: Step, port: str) -> Value:
        self.trace.node, link = step.node, step.links.get(port)
        self.trace.about = f"input '{port}'" + (f", from {'.'.join(link)}" if link else "")
        return super()._input(step, port)

    def _unlinked(self, step: Step, port: str) -> Value:
        name = self.sockets.get((step.node, port))
        return self.inputs[name] if name else super()._unlinked(step, port)

    def _clock(self, index: int, count: int, step: Step) -> Values:
        readings, trace = super()._clock(index, count, step), self.trace
        number = (self._index or readings["index"]) if step.spec.type == "loop" else _ZERO
        time, fps = trace.placeholder(readings["time"]), self.engine.plan.graph.setting("fps")
        trace.operate("clock", {"frame": self._frame, "index": number}, {"target": time}, count=count, fps=fps)
        changing = {"time": time, "frame": self._frame, "index": number}
        return {name: changing.get(name, value) for name, value in readings.items()}

    def _pointing(self, step: Step) -> Values:
        if not (recording := self._recording(step)):
            return super()._pointing(step)
        outputs = {name: self.trace.blank(port.type, ()) for name, port in step.spec.outputs.items()}
        self.trace.operate("pointer", {"frame": self._frame}, outputs, recording=recording.text)
        return dict(outputs)

    def _compute(self, step: Step, inputs: Values) -> Result:
        if host.is_sequence(inputs):
            raise refusal("it reads another file on each frame; make that an input of the graph")
        if not (unknowns := placeholders(inputs.values())):
            return super()._compute(step, inputs)
        if (key := (step.node, Value(BUNDLE, inputs).key)) not in self._recorded:
            if not step.is_kernel:
                raise UnknownError(max(unknowns, key=self._hopelessness).var)
            self.trace.about, device = "", self.engine.devices.choose(step.device)
            self._recorded[key] = self._kernels.run(step, inputs, self.engine.sources(step), device, "")
        return self._recorded[key]

    def _hopelessness(self, value: Value) -> int:
        return sum(n in CHANGING or not _is_single(self.samples[n]) for n in self.trace.depends[self.trace.var(value)])

    def _loop(self, step: Step, group: Group, loop: Loop, inputs: Values) -> Result:
        around = self._repeat, self._index
        inner = [self.inputs[name] for (node, _), name in self.sockets.items() if node.startswith(f"{step.node}.")]
        try:
            if step.varies or placeholders([*inputs.values(), *inner]):
                return Result(self._recorded_repeats(step, group, loop, inputs))
            self._index = None
            return super()._loop(step, group, loop, inputs)
        finally:
            self._repeat, self._index = around

    def _recorded_repeats(self, step: Step, group: Group, loop: Loop, inputs: Values) -> Values:
        count = int(inputs[loop.repeat]) if isinstance(loop.repeat, str) else loop.repeat
        if count is not None and count <= 0:
            return self._repeats(step, group, loop, inputs).values
        most, carried = count or MOST_REPEATS, [name for name in group.outputs if name in inputs]

        def repeat(changing: Values, index: Value) -> tuple[Values, Values]:
            self._repeat, self._index = (0, most), index
            outputs = self._enter(step, group, inputs | changing).values
            self.trace.node, self.trace.about = step.node, ""
            try:
                return outputs, {name: in_type_of(step, name, outputs[name]) for name in carried}
            except InputError:  # a fault only if there is another repeat, which then reports it
                return outputs, {name: outputs[name] for name in carried}

        endless = "" if count else f"'{loop.until}' is still false after {most:,} repeats; loosen it, or set repeat"
        self.trace.node = step.node
        return self.trace.repeat(most, {name: inputs[name] for name in carried}, repeat, loop.until, endless)


def _is_single(value: Value) -> bool:
    return not (value.type.is_bundle or value.type.rank) and (value.type.is_numeric or value.array.size <= 4)
