"""Evaluating a plan frame by frame, and computing only what the cache does not hold."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import warp as wp

from kernelgraph.compiler.plan import Plan, Step
from kernelgraph.model.disk import Stamp, stamp
from kernelgraph.model.errors import Error, InputError, NodeError, describe, suggest
from kernelgraph.model.graph import Graph
from kernelgraph.model.library import installed
from kernelgraph.model.specs import PortSpec
from kernelgraph.model.types import FLOAT, INT, PATH, can_link
from kernelgraph.model.values import Array
from kernelgraph.runtime import host
from kernelgraph.runtime.cache import Cache, Result
from kernelgraph.runtime.devices import Devices
from kernelgraph.runtime.launcher import Launcher, target_for
from kernelgraph.runtime.options import Options, Stats
from kernelgraph.runtime.value import Value, digest


class Evaluator:
    def __init__(self, graph: Graph, options: Options, budget: int = 0) -> None:
        """`budget` is the memory for results that are not current, which lets an undo run nothing."""
        self.stats = Stats()
        self.devices = Devices(options.device)
        self.launcher = Launcher(options, self.stats)
        self.cache = Cache(budget)
        self.plan = Plan(graph, installed())
        self.announce: Callable[[str | None], None] = lambda node: None  # told of each node before it runs, and after
        self.frame = 0
        self.results: dict[str, Result] = {}
        self.files: dict[Path, Stamp] = {}  # what the last evaluation depended on
        # By the nodes' identities, so that they outlast a rename.
        self._given: dict[tuple[str, str], Value] = {}
        self._state: dict[str, Value] = {}
        self._constants: dict[tuple[str, str], Value] = {}

    def update(self, graph: Graph) -> None:
        """Take up an edited graph, and any code files that have changed."""
        if graph != self.plan.graph or not self.plan.is_current():
            self.plan = Plan(graph, installed())
            self._constants.clear()

    def port(self, name: str) -> PortSpec:
        """The input that `set` would give a value."""
        graph = self.plan.graph
        node, port = graph.address(name)
        step = self.plan.steps[node]
        if step.spec.problem:
            problem = step.spec.problem
        elif port not in step.spec.inputs:
            problem = f"it has no input '{port}'{suggest(port, step.spec.inputs)}"
        elif port in step.links:
            problem = f"input '{port}' is linked to {'.'.join(step.links[port])}, and a link wins over a value"
        else:
            return step.spec.inputs[port]
        raise InputError(problem, node=node, file=graph.label)

    def set(self, name: str, value: Any) -> None:
        """Give an input a value in place of the graph's. It is copied, so the caller's array is never shared."""
        graph, declared = self.plan.graph, self.port(name)
        node, port = graph.address(name)
        try:
            data = declared.accept(value := _on_host(value))
        except InputError as error:
            raise InputError(_about(self.plan.steps[node], port, error.message), node=node, file=graph.label) from None
        if isinstance(data, str):
            data = str(Path(data).absolute()) if declared.type == PATH else data
        elif not isinstance(value, np.ndarray) or np.may_share_memory(data, value):
            data = data.copy()
        self._given[graph.identity(node), port] = Value(declared.type, data)

    def reset(self) -> None:
        self.frame = 0
        self._state.clear()

    def advance(self) -> bool:
        """Go on to the next frame, unless a feedback's `next` failed: a simulation waits rather than skips."""
        state = {}
        for name, result in self.results.items():
            if self.plan.steps[name].spec.type == "feedback":
                identity = self.plan.graph.identity(name)
                if "next" in result.values:
                    state[identity] = result.values["next"]
                elif "value" in result.values or identity in self._state:
                    return False
        self._state = state
        self.frame += 1
        return True

    def retry(self) -> None:
        """Forget failures, which otherwise stand until the node or its inputs change."""
        self.cache.clear(failures_only=True)
        self.launcher.builds.forget_failures()

    def evaluate(self, nodes: Collection[str], halted: Mapping[str, str] = {}, strict: bool = False) -> None:
        """Fill `results` for this frame. `nodes` must include all that they depend on.

        The `halted` nodes fail with the given message. With `strict`, the first failure is raised.
        """
        steps = [step for name, step in self.plan.steps.items() if name in nodes]
        self.launcher.builds.folder, self.launcher.builds.in_use = self.plan.graph.folder, len(steps)
        self.results, self.files = {}, dict(self.plan.files)
        if strict:  # before anything slow has run
            for error in self.faults(steps):
                raise error
        try:
            for step in steps:
                self._record(step, strict, lambda step: self._evaluate(step, halted.get(step.node)))
            for step in steps:
                if step.spec.type == "feedback" and self.results[step.node].ok:
                    self._record(step, strict, self._close_loop)
        finally:
            self.cache.sweep(self.frame)

    def outputs(self) -> dict[str, Array]:
        """The graph's results on this frame, read-only. Evaluates only what they need, and raises any failure."""
        wiring = self.plan.wiring
        self.evaluate(wiring.upstream(wiring.roots), strict=True)
        values = {name: self.results[node].values.get(port) for name, (node, port) in wiring.results.items()}
        return {name: np.asarray(value.read_only()) for name, value in values.items() if value}

    def faults(self, steps: Iterable[Step], unset_inputs: bool = True) -> Iterable[Error]:
        """The first fault of each step that shows without running anything."""
        for step in steps:
            try:
                if step.error:
                    raise step.error
                for port in self._needed(step):
                    may_wait = not unset_inputs and step.spec.type == "input" and port not in step.bad_values
                    if port not in step.links and not may_wait:
                        self._unlinked(step, port)
            except Error as error:
                yield error.at(step.node, self.plan.graph.label)

    def compile(self, step: Step, for_cuda: bool) -> None:
        """Build a kernel without running anything. A static input that a node computes gets a stand-in value."""
        assert step.kernel
        values = {}
        for name, port in step.spec.inputs.items():
            source, inlet = step, name
            while inlet in source.links and (above := self.plan.steps[source.links[inlet][0]]).spec.type == "input":
                source, inlet = above, "value"
            if not port.type.rank:
                known = inlet not in source.links and inlet in source.values
                stand_in = Value(port.type, np.ones(port.type.element.shape, port.type.element.dtype))
                values[name] = self._unlinked(source, inlet).converted(port.type) if known else stand_in
            else:
                values[name] = Value(port.type, np.ones((1,) * port.type.rank))
        self.launcher.builds.folder = self.plan.graph.folder
        self.announce(step.node)
        device = None if for_cuda else self.devices.choose(step.device)
        self.launcher.builds.get(step.kernel, values, target_for(step.kernel, values, device))

    def _record(self, step: Step, strict: bool, compute: Callable[[Step], Result]) -> None:
        try:
            result = compute(step)
        except Error as error:
            result = replace(self.results.get(step.node, Result()), error=error)
        if result.error:
            failure = result.error.at(step.node, self.plan.graph.label)
            if strict:
                raise failure
            result = replace(result, error=failure)
        self.results[step.node] = result

    def _evaluate(self, step: Step, halted: str | None) -> Result:
        if step.error or halted:
            return Result(error=step.error or NodeError(str(halted)))
        needed = self._needed(step)
        for source, _ in (step.links[port] for port in needed if port in step.links):
            if not (above := self.results[source]).ok:
                return Result(waits_for=above.waits_for or source)
        inputs = {port: self._input(step, port) for port in needed}
        if step.passes is not None:
            return Result({output: inputs[port] for output, port in step.passes.items()})
        if step.spec.type == "time":
            fps = self.plan.graph.setting("fps")
            clock = {"time": (FLOAT, self.frame / fps), "frame": (INT, self.frame), "dt": (FLOAT, 1 / fps)}
            return Result({name: Value(kind, np.asarray(x, kind.element.dtype)) for name, (kind, x) in clock.items()})
        if step.spec.type == "feedback":
            state = self._state.get(self.plan.graph.identity(step.node))
            fits = state and can_link(state.type, step.spec.outputs["value"].type)
            return Result({"value": state if state and fits else inputs["initial"]})
        return self._compute(step, inputs) if step.kernel or step.spec.function else Result()

    def _compute(self, step: Step, inputs: dict[str, Value]) -> Result:
        device = step.kernel and self.devices.choose(step.device)
        files = {path: stamp(path) for path in host.files_read(step.spec, inputs)}
        self.files |= files
        what = step.kernel.definition if step.kernel else step.spec.type
        key = digest(what, str(device), files, sorted((port, value.key) for port, value in inputs.items()))
        if result := self.cache.get(key):
            return result
        self.stats.evaluated += 1
        self.announce(step.node)
        try:
            result = (
                self.launcher.run(step.kernel, inputs, device, key)
                if step.kernel
                else host.call(step.spec, inputs, key)
            )
        except Error as error:
            result = Result(error=error.at())  # a copy has no traceback, which would keep the arrays alive
        self.announce(None)
        self.cache.put(key, result, self.frame if step.varies else None)
        return result

    def _close_loop(self, step: Step) -> Result:
        """Adds a feedback's next state to its values. With nothing linked, it keeps the one that it has."""
        result = self.results[step.node]
        if "next" in step.links and not self.results[step.links["next"][0]].ok:
            return result
        is_given = "next" in step.links or "next" in step.values
        following = self._input(step, "next") if is_given else result.values["value"]
        return replace(result, values=result.values | {"next": following})

    def _needed(self, step: Step) -> list[str]:
        if step.passes is not None:
            return list(step.passes.values())
        return [port for port in step.spec.inputs if not self.plan.wiring.is_delayed(step.node, port)]

    def _input(self, step: Step, port: str) -> Value:
        if port not in step.links:
            return self._unlinked(step, port)
        source, output = step.links[port]
        declared, value = step.spec.inputs[port], self.results[source].values.get(output)
        try:
            if value is None:
                raise InputError("that node is bypassed, and has no input of that name or type")
            value = value.converted(declared.type)
            if declared.min is not None or declared.max is not None or declared.choices:
                declared.check(value.host)
            if declared.type == PATH:
                return Value(PATH, str(self.plan.graph.locate(str(value.host))))
        except InputError as error:
            kind = NodeError if self.plan.steps[source].kernel else InputError
            raise kind(f"input '{port}', from {source}.{output}: {error.message}") from None
        return value

    def _unlinked(self, step: Step, port: str) -> Value:
        socket, declared = (self.plan.graph.identity(step.node), port), step.spec.inputs[port]
        if socket in self._given:
            return self._given[socket].converted(declared.type)
        if port in step.bad_values:
            raise InputError(_about(step, port, step.bad_values[port]))
        if port not in step.values:
            if step.spec.type == "input":
                raise InputError(
                    f"this {declared.type} input has no value; give it one, as with --set {step.node}=@FILE"
                )
            advice = "choose a file" if declared.type == PATH else "link it to another node's output"
            optional = ", or make it optional" if step.kernel else ""
            raise InputError(f"input '{port}' has nothing yet; {advice}{optional}")
        if socket not in self._constants:
            data = step.values[port]
            key = None if isinstance(data, str) else digest(data.dtype, data.shape, data.tobytes())
            self._constants[socket] = Value(declared.type, data, key)
        return self._constants[socket]


def _about(step: Step, port: str, message: str) -> str:
    return message if step.spec.type == "input" else f"input '{port}': {message}"


def _on_host(value: Any) -> Any:
    """Warp and DLPack arrays as NumPy arrays; anything else as it is."""
    try:
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray | wp.array):
            value = value.detach() if hasattr(value, "detach") else value
            value = np.from_dlpack(value) if value.__dlpack_device__()[0] == 1 else wp.from_dlpack(value)
        return value.numpy() if isinstance(value, wp.array) else value
    except Exception as error:
        raise InputError(f"cannot read this array: {describe(error)}") from None
