"""A graph's forward pass over any number of frames, and the backward pass that goes with it."""

import contextlib
import math
from collections.abc import Collection, Iterator, Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from kernelgraph.compiler.graph.ir import BundleVar, Program, Tree, Var, variables
from kernelgraph.compiler.graph.passes.dead_code import remove_dead_code
from kernelgraph.model.wiring import Socket
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.executor import recorded_bytes
from kernelgraph.runtime.gradients.backward import Backward
from kernelgraph.runtime.gradients.differentiable import Differentiable, Record
from kernelgraph.runtime.history import History
from kernelgraph.runtime.operations import GuardError, Variables, realised, value_for
from kernelgraph.runtime.tracing.loops import ZERO, Values, signatures
from kernelgraph.runtime.tracing.symbols import INPUTS, Symbol, Trace
from kernelgraph.runtime.tracing.tracer import Tracer
from kernelgraph.runtime.value import Value, leaves

_SHORTEST_STRETCH = 2**25  # bytes of records
_MOST_VARIANTS = 4


class _Variant(NamedTuple):
    """The program of a frame. Its state is by the feedback nodes' identities."""

    body: Differentiable
    number: Var
    forms: dict[str, object]  # of the state that it is for
    state: Values  # as symbols
    following: dict[str, Tree]
    outputs: dict[str, Tree]
    taps: dict[Socket, Value]


class _State(NamedTuple):
    values: Values
    sources: dict[str, Tree]  # the variables that gave them
    active: Set[Var]


class Programs:
    """Those that have been traced: the set-up, which does not vary, and a few variants of a frame.

    A single frame is all set-up.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        nodes: set[str],
        given: Mapping[Socket, Value],
        wrt: Mapping[str, Socket],
        outputs: Mapping[str, Socket],
        frames: int,
        watched: Collection[Socket],
    ) -> None:
        self.evaluator, self.frames, self.wrt, self._sockets = evaluator, frames, wrt, outputs
        self.start = evaluator.plan.graph.start  # here frames count from 0, and only the programs see their numbers
        self.tracer = tracer = Tracer(trace := Trace(evaluator, is_eager=True), nodes, given, watched=watched)
        tracer.sockets, tracer.inputs = set(given), {at: trace.variables(value, INPUTS) for at, value in given.items()}
        tracer.want(node for node, _ in outputs.values())
        trace.known = {}
        self.inputs = [
            (leaf.var, socket, attribute)
            for socket, value in tracer.inputs.items()
            for attribute, leaf in (value.attributes if value.type.is_bundle else {"": value}).items()
            if isinstance(leaf, Symbol)
        ]
        self.wanted = {var for var, socket, _ in self.inputs if var.dtype.kind == "f" and socket in wrt.values()}
        self.setup: list[Differentiable] = []  # a later frame may add to it
        self.variants: list[_Variant] = []
        self.initial: dict[str, Tree] = {}
        self.outputs: dict[str, Tree] = {}  # of a single frame
        varying = (step for node in nodes if (step := evaluator.plan.steps[node]).varies)
        # Python code may draw random numbers, and then a second run of a frame would differ from the first.
        self.shortest = math.inf if any(step.script for step in varying) else _SHORTEST_STRETCH

    def trace_all(self, values: Variables) -> Variables:
        """For a single frame. Gives what was computed on the way."""
        with self._tracing(0, values) as known:
            self.tracer.run(self.evaluator.plan.outermost.values())
            self.outputs = self._outputs()
        self.setup = [Differentiable(remove_dead_code(self.tracer.trace.blocks[INPUTS].ops, variables(self.outputs)))]
        return known

    def trace_frame(self, number: int, state: Values, values: Variables) -> Variables:
        """Puts a new variant first. Gives what was computed on the way."""
        tracer, trace = self.tracer, self.tracer.trace
        with self._tracing(number, values) as known:
            frame = tracer.trace_frame(state, self.start + number)
            following = {key: trace.tree(value) for key, value in frame.following.items()}
            self.initial, outputs = {key: trace.tree(value) for key, value in tracer.initial.items()}, self._outputs()
        body = Differentiable(remove_dead_code(frame.ops, variables((following, outputs))))
        variant = _Variant(
            body, frame.number, signatures(frame.state), frame.state, following, outputs, dict(tracer.taps)
        )
        self.variants = [variant, *self.variants][:_MOST_VARIANTS]
        ops = trace.blocks[INPUTS].ops
        if ops:  # any of its results may serve a later variant
            self.setup.append(Differentiable(Program.of(ops, [var for op in ops for var in op.outputs])))
            ops.clear()
        return known

    @contextlib.contextmanager
    def _tracing(self, number: int, values: Variables) -> Iterator[Variables]:
        evaluator, trace, frame = self.evaluator, self.tracer.trace, self.start + number
        trace.known = known = dict(values)
        evaluator.kernels.builds.in_use = len(self.tracer.nodes)
        with evaluator.excursion(), contextlib.nullcontext() if self.variants else evaluator.cache.sweeping(frame):
            evaluator.frame, evaluator.state = frame, {}
            try:
                yield known
            finally:
                trace.known, trace.pending = {}, []

    def _outputs(self) -> dict[str, Tree]:
        results, trace = self.tracer.results, self.tracer.trace
        found = {name: results[n].values.get(port) for name, (n, port) in self._sockets.items() if n in results}
        return {name: trace.tree(value) for name, value in found.items() if value}


class _FrameRecord(NamedTuple):
    record: Record
    links: list[tuple[Var, Var]]  # each active variable of its state, with the one that gave it


class Forward:
    """One forward pass. It holds what its backward pass needs, and can be gone through backwards more than once."""

    def __init__(self, programs: Programs, given: Mapping[Socket, Value], watched_frame: int) -> None:
        self._programs, self._watched_frame = programs, watched_frame
        self._values: Variables = {}  # of the inputs and the set-up
        self._active = set(programs.wanted)
        self._setup: list[Record] = []
        self._history = History[_State, _FrameRecord](programs.frames, programs.shortest)
        self._taps = programs.tracer.taps
        for var, socket, attribute in programs.inputs:
            self._values[var] = given[socket].attributes[attribute] if attribute else given[socket]
        if programs.frames == 1:
            self._set_up({} if programs.setup else programs.trace_all(self._values))
            self._trees, self._last_active, values = programs.outputs, self._active, self._values
        else:
            values = self._play()
        self.outputs = {name: realised(tree, values) for name, tree in self._trees.items()}

    @property
    def nbytes(self) -> int:
        """About how much memory it holds."""
        return self._history.nbytes + recorded_bytes(self._values.keys(), self._values)

    def backward(self, seeds: Mapping[str, Any], is_wary: bool = False) -> dict[str, Value]:
        """The gradients, in new arrays. A seed has its output's size. That of a bundle is a dict of such."""
        backward, inputs = Backward(self._programs.evaluator, is_wary), self._programs.tracer.inputs
        for name, seed in seeds.items():
            tree = self._trees[name]
            pairs = (
                ((tree.attributes[k], part) for k, part in seed.items())
                if isinstance(tree, BundleVar)
                else [(tree, seed)]
            )
            for var, part in pairs:
                backward.seed(var, part, self._last_active)
        for record, links in self._history.reversed(lambda number, state: self._frame(number, state)[:2]):
            record.pull_back(backward)
            if not backward.move(links, {source for _, source in links}):
                break
        for record in reversed(self._setup):
            record.pull_back(backward)
        self._tapped = backward.tapped
        wrt = self._programs.wrt
        found = {socket: _each_float(backward.result, inputs[socket]) for socket in set(wrt.values())}
        return {name: found[socket] for name, socket in wrt.items()}

    def is_active(self, name: str, attribute: str = "") -> bool:
        """Whether an output, or one attribute of it, is computed from the values whose gradients are wanted."""
        tree = self._trees[name]
        return (tree.attributes[attribute] if isinstance(tree, BundleVar) else tree) in self._last_active

    def watched(self) -> dict[Socket, Value]:
        """The gradients of the watched outputs, from the last backward pass."""

        def gradient(var: Var) -> Value:
            return Value(
                var.type,
                self._tapped[var].reshape(var.layout) if var in self._tapped else np.zeros(var.layout, var.dtype),
            )

        has_floats = (item for item in self._taps.items() if any(_is_float(leaf) for leaf in leaves(item[1])))
        return {socket: _each_float(gradient, symbols) for socket, symbols in has_floats}

    def _set_up(self, known: Variables) -> None:
        """Runs what it has not run yet."""
        programs, values = self._programs, self._values
        for probe, depth in programs.tracer.probes.items():
            values[probe] = ZERO
            self._active.update([probe] if depth == INPUTS else [])
        for part in programs.setup[len(self._setup) :]:
            inputs = part.program.inputs
            wanted = frozenset(self._active.intersection(inputs))
            outputs, record = part.run(programs.evaluator, [values[var] for var in inputs], wanted, known)
            values |= outputs
            self._active |= record.active
            self._setup.append(record)

    def _play(self) -> Variables:
        self._set_up({})
        state = self._initial()
        for number in range(self._programs.frames):
            self._history.begin(number, state, lambda state: sum(var.nbytes for var in variables(state.sources)))
            frame, state, variant, values = self._frame(number, state)
            residuals = frame.record.residuals
            self._history.add(frame, recorded_bytes(residuals.keys() - self._values.keys(), residuals))
            self._taps = variant.taps if number == self._watched_frame else self._taps
        self._trees, self._last_active = variant.outputs, frame.record.active
        return values

    def _initial(self) -> _State:
        sources = self._programs.initial
        return _State({key: realised(tree, self._values) for key, tree in sources.items()}, sources, self._active)

    def _frame(self, number: int, state: _State) -> tuple[_FrameRecord, _State, _Variant, Variables]:
        programs, state = self._programs, state if number else self._initial()
        forms = signatures(state.values)
        if len(self._setup) < len(programs.setup):  # another pass has added to it
            self._set_up({})
        for variant in (variant for variant in programs.variants if variant.forms == forms):
            with contextlib.suppress(GuardError):
                return self._run(variant, number, state, {})
        self._set_up(known := programs.trace_frame(number, state.values, self._values))
        return self._run(programs.variants[0], number, state if number else self._initial(), known)

    def _run(
        self, variant: _Variant, number: int, state: _State, known: Variables
    ) -> tuple[_FrameRecord, _State, _Variant, Variables]:
        frame = self._programs.start + number
        own, links = {variant.number: value_for(variant.number, frame, f"index {frame}")}, []
        for key, symbols in variant.state.items():
            own |= _bound(symbols, state.values[key])
            pairs = zip(leaves(symbols), variables(state.sources[key]), strict=True)
            links += [
                (leaf.var, source) for leaf, source in pairs if isinstance(leaf, Symbol) and source in state.active
            ]
        inputs, probes = variant.body.program.inputs, self._programs.tracer.probes
        active = {variable for variable, _ in links}.union(probes if number == self._watched_frame else ())
        wanted = frozenset(var for var in inputs if var in active or var in self._active)
        given = [own.get(var) or self._values[var] for var in inputs]
        outputs, record = variant.body.run(self._programs.evaluator, given, wanted, known)
        following = {key: realised(tree, outputs) for key, tree in variant.following.items()}
        return _FrameRecord(record, links), _State(following, variant.following, record.active), variant, outputs


def _bound(symbols: Value, value: Value) -> Variables:
    pairs = zip(leaves(symbols), leaves(value), strict=True)
    return {symbol.var: leaf for symbol, leaf in pairs if isinstance(symbol, Symbol)}


def _is_float(leaf: Value) -> bool:
    return isinstance(leaf, Symbol) and leaf.dtype.kind == "f"


def _each_float(gradient: Any, symbols: Any) -> Value:
    """A bundle's gradient has only its floating-point attributes."""
    if not symbols.type.is_bundle:
        result: Value = gradient(symbols.var)
        return result
    return Value(
        symbols.type, {name: gradient(leaf.var) for name, leaf in symbols.attributes.items() if _is_float(leaf)}
    )
