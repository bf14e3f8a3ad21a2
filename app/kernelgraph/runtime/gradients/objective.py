"""Some of a graph's outputs as a function of some of its values, with their gradients."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from kernelgraph.model.errors import Error, InputError, suggest
from kernelgraph.model.generics import Loose
from kernelgraph.model.node import Kind
from kernelgraph.model.sizes import LARGEST
from kernelgraph.model.storage.disk import changed
from kernelgraph.model.wiring import Socket
from kernelgraph.runtime.cuda.kernels import are_finite
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.failures import FOREIGN, DeviceLostError, explained
from kernelgraph.runtime.gradients.backward import NotFiniteError
from kernelgraph.runtime.gradients.passes import Forward, Programs
from kernelgraph.runtime.gradients.seeds import Loss, Seeds, weighted_sum
from kernelgraph.runtime.operations import GuardError
from kernelgraph.runtime.options import check_count
from kernelgraph.runtime.value import Value, is_float, leaves, mapped, signature

_MOST_PARTS = 16  # of the set-up. Each new trace may add one, which every later pass would run.


class Gradients(NamedTuple):
    loss: float
    values: dict[str, Value]  # by name
    watched: dict[Socket, Value]

    @property
    def gradients(self) -> dict[str, Any]:
        """Each an array like its value or, for a bundle, a dict of them."""
        return {name: value.host for name, value in self.values.items()}


class Objective:
    """It keeps the programs that it traces, and runs them again for other values.

    An output is one of the graph's, or `node.output`, on the last frame.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        outputs: Sequence[str],
        wrt: Iterable[str],
        frames: int = 1,
        watch: Collection[Socket] = (),
        role: str = Loss.role,
    ) -> None:
        """Gradients are also found for the outputs in `watch`. An error says that an output is wanted to `role`."""
        check_count("frames", frames, LARGEST)
        self.evaluator, self.outputs, self.frames, self.watch, self.role = evaluator, outputs, frames, watch, role
        self.wrt = list(wrt) if isinstance(wrt, Iterable) and not isinstance(wrt, str) else [wrt]
        if not all(isinstance(name, str) for name in self.wrt):
            raise InputError('name the values, as in wrt=["slope", "error.offset"]')
        self.request = list(outputs), self.wrt, frames
        self._programs: Programs | None = None
        self._version = evaluator.plan, evaluator.invalidations  # of those programs
        self._resolve()

    def forward(self, watched_frame: int | None = None) -> Forward:
        """With the values that the evaluator has now. Its frame and its state stay as they are."""
        frame = self.frames - 1 if watched_frame is None else watched_frame
        try:
            try:
                if not (self._programs and self._still_fits(self._programs)):
                    raise GuardError
                return Forward(self._programs, self._given, frame)
            except GuardError:
                self._programs = None  # its memory can serve the next
            return Forward(self._traced(), self._given, frame)
        except BaseException as error:
            self._programs = None
            if not isinstance(error, (Error, *FOREIGN)):
                raise
            failure = explained(error).at(file=self.evaluator.plan.graph.label)
        if not isinstance(failure, DeviceLostError):
            self._interpret()
        raise failure

    def evaluate(self, loss: Loss | Seeds | None = None, frame: int | None = None) -> Gradients:
        """By default the first output is the loss. The gradients of watched outputs are for their values on `frame`."""
        loss, forward, seeds = loss or Loss(self.outputs[0]), self.forward(frame), {}
        try:
            for name in loss.names:
                try:
                    seeds[name] = loss.seed(name, forward.outputs.get(name))
                except InputError as error:
                    raise error.at(self._outputs[name][0]) from None
            number = sum(weighted_sum(forward.outputs[name], seed) for name, seed in seeds.items())
            if not math.isfinite(number):
                zeros = forward.backward({})
                return Gradients(number, {n: mapped(_not_a_number, v) for n, v in zeros.items()}, forward.watched())
            found = forward.backward(seeds)
            arrays = (leaf.array if leaf.on_gpu is None else leaf.on_gpu for v in found.values() for leaf in leaves(v))
            if not are_finite(arrays, self.evaluator.kernels.launcher.buffers.faults):
                forward.backward(seeds, is_wary=True)
                raise NotFiniteError("a gradient is too large for its type; scale the loss down, or use double")
        except (Error, MemoryError) as error:
            raise explained(error).at(file=self.evaluator.plan.graph.label) from None
        self.evaluator.kernels.launcher.buffers.trim()
        return Gradients(number, found, forward.watched() if self.watch else {})

    def forget(self) -> None:
        """After the evaluator has been invalidated. Programs that hold no results need not be traced again."""
        programs, self._programs = self._programs, None
        if programs and not programs.tracer.holds_results and self._version[0] is self.evaluator.plan:
            for part in (*programs.setup, *(variant.body for variant in programs.variants)):
                part.forget()
            self._programs, self._version = programs, (self.evaluator.plan, self.evaluator.invalidations)

    def _resolve(self) -> None:
        plan, self._outputs = self.evaluator.plan, dict[str, Socket]()
        for name in self.outputs:
            node, _, port = name.rpartition(".")
            if not (name in plan.wiring.results or (node in plan.steps and port in plan.steps[node].spec.outputs)):
                hint = suggest(name, plan.wiring.results)
                raise InputError(f"there is no output '{name}' to {self.role}{hint}", file=plan.graph.label)
            self._outputs[name] = plan.wiring.results.get(name, (node, port))
        for name in self.wrt:
            self.evaluator.port(name)  # which raises if it cannot be set
        self._wrt = {name: plan.wiring.address(name) for name in self.wrt}
        self._names = {socket: name for name, socket in self._wrt.items()}
        self._nodes = self._upstream(node for node, _ in (*self._outputs.values(), *self.watch))

    def _traced(self) -> Programs:
        """What the caller has set is an input too, as a batch of data is, unless the cache has to hold its results."""
        evaluator, steps = self.evaluator, self.evaluator.plan.steps
        self._resolve()
        self._version, self._set = (evaluator.plan, evaluator.invalidations), evaluator.inputs.snapshot()
        hosts = (n for n in self._nodes if steps[n].script or steps[n].spec.runs_as == "host")
        free = (steps[node] for node in sorted(self._nodes - self._upstream(hosts)))
        batches = (
            (s.node, port) for s in free for port in s.needs if (s.identity, port) in self._set and port not in s.links
        )
        self._inputs = {(steps[node].identity, port): (node, port) for node, port in (*self._wrt.values(), *batches)}
        self._given = {socket: self._value(socket) for socket in self._inputs.values()}
        self._programs = Programs(
            evaluator, self._nodes, self._given, self._wrt, self._outputs, self.frames, self.watch
        )
        return self._programs

    def _still_fits(self, programs: Programs) -> bool:
        """Takes up the values that have been set since, and says whether the programs hold for them."""
        evaluator, before = self.evaluator, self._set
        if self._version != (evaluator.plan, evaluator.invalidations) or changed(programs.tracer.files):
            return False
        if len(programs.setup) > _MOST_PARTS:
            return False
        self._set = now = evaluator.inputs.snapshot()
        for key, value in now.items():
            if value is before.get(key):
                continue
            if not (socket := self._inputs.get(key)):
                return False
            old, self._given[socket] = self._given[socket], self._value(socket)
            if (type(self._given[socket]), signature(self._given[socket])) != (type(old), signature(old)):
                return False
        return before.keys() <= now.keys()

    def _value(self, socket: Socket) -> Value:
        evaluator, (node, port) = self.evaluator, socket
        name = self._names.get(socket)
        try:
            value = evaluator.inputs.unlinked(evaluator.plan.steps[node], port)
            return _differentiable(value, name) if name else value
        except Error as error:
            raise error.at(node, evaluator.plan.graph.label) from None

    def _interpret(self) -> None:
        """Runs the frames node by node, which puts a failure into words."""
        with (evaluator := self.evaluator).excursion():
            evaluator.reset()
            for _ in range(self.frames):
                evaluator.evaluate(self._nodes, strict=True, wanted=[node for node, _ in self._outputs.values()])
                evaluator.advance()

    def _upstream(self, paths: Iterable[str]) -> set[str]:
        plan, nodes = self.evaluator.plan, set[str]()
        waiting = list(paths)
        while waiting:
            if (path := waiting.pop()) not in nodes and (step := plan.steps.get(path)):
                nodes.add(path)
                ports = step.links if step.spec.kind is Kind.FEEDBACK or step.branches else step.needs
                waiting += [step.links[port][0] for port in ports if port in step.links]
                waiting += [path.rpartition(".")[0], *(step.group.needed if step.group else ())]
        return nodes


def _differentiable(value: Value, name: str) -> Value:
    if is_float(value):
        return value
    if isinstance(form := value.form, Loose) and form.written and form.dtype.kind in "iu":  # 2, where 2.0 was meant
        return Value(value.type, value.array.astype(np.float64), written=())
    if not any(map(is_float, leaves(value))):
        kind = value.type if value.type.name != "any" else getattr(value, "dtype", "text")
        raise InputError(f"'{name}' is {kind}, and only floating-point values have gradients")
    return value


def _not_a_number(like: Value) -> Value:
    return Value(like.type, np.full(like.layout, np.nan, like.dtype))
