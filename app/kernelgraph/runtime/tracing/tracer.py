"""The interpreter, run on symbols. It adds ops to a trace, and launches nothing."""

import functools
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from kernelgraph.compiler.graph import ir
from kernelgraph.compiler.graph.plan import Group, Loop, Step
from kernelgraph.model.cpu_backward import CpuBackward
from kernelgraph.model.errors import InputError
from kernelgraph.model.node import Kind
from kernelgraph.model.types import BUNDLE, PATH
from kernelgraph.model.wiring import Socket
from kernelgraph.runtime import host
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.evaluation import Evaluation, repeats_note, repeats_of
from kernelgraph.runtime.inputs import in_type_of
from kernelgraph.runtime.keyed import Keyed
from kernelgraph.runtime.operations import var_like
from kernelgraph.runtime.tracing.kernels import TracedKernels
from kernelgraph.runtime.tracing.loops import ZERO, RefusedError, Repetition, Values
from kernelgraph.runtime.tracing.symbols import CONSTANT, FRAME, INPUTS, Symbol, Trace, symbols_in
from kernelgraph.runtime.value import Value, int_value, is_float, leaves, mapped, unique_key


class Frame(NamedTuple):
    """One that has been traced. Its state is by the feedback nodes' identities."""

    ops: list[ir.Op]
    number: ir.Var
    state: Values
    following: Values


class Tracer(Evaluation):
    """Any failure is raised."""

    def __init__(
        self,
        trace: Trace,
        nodes: Collection[str],
        sockets: Collection[Socket] | None,
        folds: bool = True,
        most_peeled: float = math.inf,
        watched: Collection[Socket] = (),
    ) -> None:
        """The unlinked `sockets` are the program's inputs, and the others are constants. Playback gives None, for all.

        If it `folds`, the interpreter runs the kernels that depend only on constants. `watched` outputs get a `Tap`.
        """
        super().__init__(trace.engine, nodes, {}, strict=True)
        self.trace, self.sockets, self.folds, self.watched = trace, sockets, folds, watched
        self.frame, self.state, self._is_playback = int_value(self.engine.plan.graph.start), {}, sockets is None
        self.inputs: dict[Socket, Value] = {}  # the symbols of those that have been used
        self.initial: Values = {}  # the state for the first frame, of the feedback nodes whose `initial` does not vary
        self.taps: dict[Socket, Value] = {}  # the watched outputs, as the nodes after them get them
        self.probes: dict[ir.Var, int] = {}  # with their depths
        self.holds_results = False  # some of the program's constants are what nodes have computed
        self._kernels = TracedKernels(trace, most_peeled)
        self._index: Value | None = None  # in the nearest loop
        self.want(node for node, _ in watched)
        self.pinned: dict[Socket, Value] = {}  # keyed inputs that have one value on all the frames being traced

    def trace_frame(self, state: Mapping[str, Value], number: int) -> Frame:
        """Traces the whole graph for any frame whose state has the forms of this one's."""
        trace, steps = self.trace, self.engine.plan.steps
        trace.runnable = FRAME if trace.is_eager else CONSTANT
        with trace.block() as ops:
            self.frame = trace.variables(int_value(number), FRAME)
            self.state, self.results = {key: trace.variables(value, FRAME) for key, value in state.items()}, {}
            self.run(self.engine.plan.outermost.values())
        feedback = (node for node in self.results if steps[node].spec.kind is Kind.FEEDBACK)
        following = self.state | {steps[node].identity: self.results[node].values["next"] for node in feedback}
        return Frame(ops, trace.var(self.frame), self.state, following)

    def input(self, step: Step, port: str) -> Value:
        if (socket := (step.node, port)) not in self.inputs:
            # Playback samples keys itself, so that nothing runs again while a value holds.
            held = super()._unlinked(step, port) if self._is_playback else self.engine.inputs.unlinked(step, port)
            self.inputs[socket] = self.trace.variables(held, INPUTS, self._is_playback)
        return self.inputs[socket]

    def call(self, step: Step, inputs: Values) -> Result:
        """One node that computes something."""
        trace, engine = self.trace, self.engine
        trace.node, trace.about = step.node, ""
        if step.is_kernel:
            result = self._kernels.run(step, inputs, engine.sources(step), engine.devices.choose(step.device), "")
            has_rule = trace.is_eager and self._has_rule(step)
            return self._with_custom_gradient(step, inputs, result) if has_rule else result
        frame = self.frame if host.is_sequence(inputs) else ZERO
        if isinstance(frame, Symbol) and not trace.is_eager:
            raise RefusedError("it reads another file on each frame; make that an input of the graph")
        real = trace.computed(inputs)
        if trace.depth(frame, *inputs.values()) == CONSTANT:
            self.holds_results = True
            return super()._compute(step, real)
        return self._host(step, inputs, host.on_frame(real, engine.frame), frame)

    def _has_rule(self, step: Step) -> bool:
        """Whether its gradient comes from a NumPy function, or is refused whatever its kernels are."""
        if step.spec.runs_as == "composite" and not step.spec.backward:  # it may have read its inputs on the host
            return True
        if isinstance(step.spec.backward, CpuBackward):
            return bool(self.engine.devices.choose(step.device).is_cpu)
        return callable(step.spec.backward)

    def _with_custom_gradient(self, step: Step, inputs: Values, result: Result) -> Result:
        trace, made = self.trace, dict[ir.Var, ir.Var]()
        given = [form for symbol in symbols_in(inputs.values()) for form in (symbol, *symbol.converted_to())]

        def handed_on(leaf: Value) -> Value:
            if leaf in given or not is_float(leaf):
                return leaf
            made[var := var_like(leaf)] = trace.var(leaf)
            return Symbol(trace, var)

        values = {port: mapped(handed_on, value) for port, value in result.values.items()}
        trace.add(ir.CustomGradient(step.node, tuple(made), tuple(made.values()), *self._trees(inputs, values)))
        return replace(result, values=values)

    def _trees(self, inputs: Values, outputs: Values) -> tuple[dict[str, ir.Tree], dict[str, ir.Tree]]:
        first, second = ({port: self.trace.tree(value) for port, value in side.items()} for side in (inputs, outputs))
        return first, second

    def _host(self, step: Step, inputs: Values, real: Values, frame: Value) -> Result:
        """Runs the node, to learn the forms of its results."""
        trace, made = self.trace, dict[ir.Var, Value]()
        self.files |= self.engine.stamps(real)
        if (result := self.engine.compute(step, real, unique_key())).error:
            return result
        given = [pair for port in inputs for pair in zip(leaves(inputs[port]), leaves(real[port]), strict=True)]

        def traced(leaf: Value) -> Value:
            for symbol, value in given:  # what it hands back stays the same variable, and so keeps its gradient
                if leaf is value or leaf in value.converted_to():
                    return symbol.cast(leaf.type)
            made[var := var_like(leaf)] = leaf
            return Symbol(trace, var)

        values = {port: mapped(traced, value) for port, value in result.values.items()}
        arguments, results = self._trees(inputs, values)
        trace.add(ir.Host(step.node, tuple(made), arguments, results, frame.var if isinstance(frame, Symbol) else None))
        trace.pending.pop()
        trace.known |= made
        texts = {var: leaf for var, leaf in made.items() if isinstance(leaf.form, str)}
        for var, text in texts.items():  # text is always a constant
            trace.add(ir.Guard(step.node, var, text.array))
        return Result({port: mapped(lambda leaf: texts.get(trace.var(leaf), leaf), v) for port, v in values.items()})

    def _record(self, step: Step, compute: Callable[[Step], Result], so_far: Result) -> None:
        trace, guarded, token = self.trace, self.trace.guarded, ir.IS_TRACING.set(True)
        trace.node, trace.guarded = step.node, CONSTANT
        try:
            super()._record(step, compute, so_far)
        except ir.NeedsDataError as error:
            if not error.node:
                error.node, error.blocks = step.node, [block.ops for block in trace.blocks]
            raise
        finally:
            ir.IS_TRACING.reset(token)
            trace.guarded = guarded

    def _evaluate(self, step: Step) -> Result:
        result = super()._evaluate(step)
        if step.spec.kind is Kind.FEEDBACK and result.ok:
            result = Result({"value": self._state(step, result.values["value"])})
        for port in (port for node, port in self.watched if node == step.node and port in result.values):
            result = replace(result, values=result.values | {port: self._tap(step, port, result.values[port])})
        return result

    def _state(self, step: Step, value: Value) -> Value:
        """Where it can be, a feedback's first value is state like any other, so that one trace serves every frame."""
        is_first = isinstance(self.frame, Symbol) and step.identity not in self.state
        if not is_first or self._index or self.trace.depth(value) > INPUTS:
            return value
        self.initial[step.identity], self.state[step.identity] = value, self.trace.variables(value, FRAME)
        return self.state[step.identity]

    def _tap(self, step: Step, port: str, value: Value) -> Value:
        trace, depth = self.trace, FRAME if step.varies and isinstance(self.frame, Symbol) else INPUTS

        def tap(leaf: Value) -> Value:
            if not is_float(leaf):
                return leaf
            self.probes[probe := trace.var(trace.variables(ZERO, depth))] = depth
            trace.add(op := ir.Tap(step.node, var_like(leaf), trace.var(leaf), probe))
            return Symbol(trace, op.target)

        socket, deepest = (step.node, port), max(depth, trace.depth(value))
        self.taps[socket] = trace.memoized((socket, value.key), deepest, lambda: mapped(tap, value))
        return self.taps[socket]

    def _to_write(self, step: Step, inputs: Values) -> Result:
        if not self.trace.is_eager:
            raise RefusedError("it writes files; bypass it, and use an output node")
        return Result(inputs)

    def _input(self, step: Step, port: str) -> Value:
        self.trace.node, link = step.node, step.links.get(port)
        self.trace.about = f"input '{port}'" + (f", from {'.'.join(link)}" if link else "")
        return super()._input(step, port)

    def _unlinked(self, step: Step, port: str) -> Value:
        if (step.node, port) in self.pinned:
            return self.pinned[step.node, port]
        is_input = self.sockets is None or (step.node, port) in self.sockets
        value = self.input(step, port) if is_input else self.engine.inputs.unlinked(step, port)
        if self._is_playback or port not in step.curves:
            return value
        held = self.engine.inputs.unlinked(step, port)
        return self._sampled(step, held, value) if isinstance(held, Keyed) else value

    def _sampled(self, step: Step, keyed: Keyed, rows: Value) -> Value:
        trace, curve, frame = self.trace, keyed.curve, self.frame
        if not symbols_in([frame, rows]):
            return keyed.at(int(frame))

        def sample() -> Value:
            target, keys = var_like(keyed.at(0)), (tuple(curve.frames), tuple(curve.eases), curve.rotates)
            trace.add(ir.Keys(step.node, target, trace.var(frame), trace.var(rows), *keys))
            return Symbol(trace, target)

        return trace.memoized((keyed, rows.key, frame.key), trace.depth(frame, rows), sample)

    def _clock(self, index: int, count: int, step: Step) -> Values:
        readings, trace = super()._clock(index, count, step), self.trace
        number = self._index if self._index and step.spec.kind is Kind.LOOP else ZERO
        # A loop whose time nothing uses is the same on every frame. Only in playback may a viewer show that time.
        frame = ZERO if self._index and not (step.varies or self._is_playback) else self.frame
        if symbols_in([frame, number]):
            fps, time = self.engine.plan.graph.setting("fps"), var_like(readings["time"])
            trace.add(ir.Clock(step.node, time, trace.var(frame), trace.var(number), count, fps))
            changing = {"time": Symbol(trace, time), "frame": frame, "index": number}
            readings = {name: changing.get(name, value) for name, value in readings.items()}
        return readings

    def _pointing(self, step: Step) -> Values:
        if not (isinstance(self.frame, Symbol) and (recording := self._recording(step))):
            return super()._pointing(step)
        targets = {name: ir.Var.of(port.type) for name, port in step.spec.outputs.items()}
        self.trace.add(ir.Pointer(step.node, targets, self.frame.var, recording.text))
        return {name: Symbol(self.trace, var) for name, var in targets.items()}

    def _compute(self, step: Step, inputs: Values) -> Result:
        varying = [*inputs.values(), self.frame if host.is_sequence(inputs) else ZERO]
        if self.folds and not (step.operator or symbols_in(varying)):
            return self._folded(step, inputs, lambda interpreter: interpreter._compute(step, inputs))
        key = step.node, Value(BUNDLE, inputs).key
        return self.trace.memoized(key, self.trace.depth(*varying), lambda: self.call(step, inputs))

    def _folded(self, step: Step, inputs: Values, evaluate: Callable[[Evaluation], Result]) -> Result:
        """Every frame must get the same result, though the cache may lose it and Python code may give another."""
        self.holds_results |= not step.spec.kind.is_interface

        def fold() -> Result:
            interpreter = Evaluation(self.engine, self.nodes, {}, strict=True)
            interpreter.want(self._wanted)
            result = evaluate(interpreter)
            self.files |= interpreter.files
            self.results |= interpreter.results
            return result

        return fold() if self._index else self._once(step, inputs, fold)

    def _once(self, step: Step, inputs: Values, evaluate: Callable[[], Result]) -> Result:
        """Later frames and repeats with the same inputs share the step's result, and those of the nodes inside it."""

        def with_inner() -> tuple[Result, dict[str, Result]]:
            return evaluate(), {i.node: self.results[i.node] for i in step.inside() if i.node in self.results}

        key, depth = (step.node, Value(BUNDLE, inputs).key), self.trace.depth(*inputs.values())
        result, inner = self.trace.memoized(key, depth, with_inner)
        self.results |= inner
        return result

    def _loop(self, step: Step, group: Group, loop: Loop, inputs: Values) -> Result:
        is_watched, has_inputs = (_any_inside(step, sockets) for sockets in (self.watched, self.sockets or ()))
        varies = isinstance(self.frame, Symbol) and (step.varies or any(map(self._may_read_sequence, step.inside())))
        if self.folds and not (is_watched or has_inputs or varies or symbols_in(inputs.values())):
            return self._folded(step, inputs, lambda interpreter: interpreter._loop(step, group, loop, inputs))
        traced = functools.partial(self._repeats, step, group, loop, inputs)
        return traced() if varies or is_watched else self._once(step, inputs, traced)

    def _may_read_sequence(self, step: Step) -> bool:
        if step.node not in self.nodes or step.spec.kind.is_interface:
            return False
        paths = [port for port in step.needs if step.spec.inputs[port].type == PATH]
        return any(port in step.links or host.is_sequence({port: self._unlinked(step, port)}) for port in paths)

    def _repeats(self, step: Step, group: Group, loop: Loop, inputs: Values) -> Result:
        (count, endless), carried = repeats_of(step, loop, inputs), [name for name in group.outputs if name in inputs]

        def repeat(changing: Values, index: Value) -> tuple[Values, Values]:
            self._repeat, self._index = (0 if isinstance(index, Symbol) else int(index), count), index
            outputs = self._enter(step, group, inputs | changing).values
            self.trace.node, self.trace.about = step.node, ""
            try:
                return outputs, {name: in_type_of(step, name, outputs[name]) for name in carried}
            except InputError:  # a fault only if there is another repeat, which then reports it
                return outputs, {name: outputs[name] for name in carried}

        # In playback no count lets kernels fuse across the group's edge, so that a new count compiles nothing.
        values, self.trace.node = {name: inputs[name] for name in carried}, step.node
        if not count:
            values = {name: mapped(_unfused, value) if self._is_playback else value for name, value in values.items()}
            return Result(values, note=repeats_note(0))
        # A viewer shows the gradient of the last repeat alone, so a group that it watches is unrolled.
        shortest = math.inf if _any_inside(step, self.watched) else 1 if loop.until or self._is_playback else 2
        around, repetition = (self._repeat, self._index), Repetition(repeat, count, loop.until, endless)
        try:
            values = repetition.traced(self.trace, values, self._kernels.most_peeled, shortest)
        finally:
            self._repeat, self._index = around
        return Result(values, note=repeats_note(count))


def _any_inside(group: Step, sockets: Collection[Socket]) -> bool:
    return any(node.startswith(f"{group.node}.") for node, _ in sockets)


def _unfused(leaf: Value) -> Value:
    """The same numbers behind a view, across which no kernels are fused."""
    return leaf.aliased() if isinstance(leaf, Symbol) else leaf
