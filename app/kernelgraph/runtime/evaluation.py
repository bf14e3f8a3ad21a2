"""One pass over a plan, for one frame: each node's inputs gathered, and groups entered and repeated."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import numpy as np

from kernelgraph.compiler.graph.branches import Schedule, in_branches
from kernelgraph.compiler.graph.plan import Group, Loop, Operator, Plan, Step
from kernelgraph.model.digests import digest
from kernelgraph.model.editing.inside import join, wiring_in
from kernelgraph.model.errors import Error, InputError, NodeError, prefixed
from kernelgraph.model.instances import REALIZE, has_copies
from kernelgraph.model.library import installed
from kernelgraph.model.limits import MOST_REPEATS
from kernelgraph.model.node import Kind
from kernelgraph.model.pointer import PointerRecording, recording_of
from kernelgraph.model.storage.disk import Stamp, changed
from kernelgraph.model.types import BOOL, PATH, can_link
from kernelgraph.runtime import host
from kernelgraph.runtime.cache import Result
from kernelgraph.runtime.control import OPERATOR
from kernelgraph.runtime.engine import Engine
from kernelgraph.runtime.failures import explained, refuse_capture
from kernelgraph.runtime.inputs import about, reading, received
from kernelgraph.runtime.value import Value, int_value

_NOTHING = Result()


class Evaluation:
    def __init__(self, engine: Engine, nodes: Collection[str], halted: Mapping[str, str], strict: bool) -> None:
        refuse_capture()
        self.engine, self.nodes, self.halted, self.strict = engine, nodes, halted, strict
        self.results: dict[str, Result] = {}
        self.state = engine.state
        self.seconds: dict[str, float] = {}  # of those that were not cached, over all their repeats
        self.files: dict[Path, Stamp] = {}  # that nodes read
        self._destinations: dict[tuple[str, int], list[Path]] = {}  # of the writers, on their first repeat
        self._entering: dict[str, Value] = {}  # for the input nodes of groups
        self._repeat = 0, 1  # the index and the count in the nearest loop
        self._has_switches = Kind.SWITCH in engine.plan.wiring.kinds
        self._wanted: set[str] = set()
        self._unused: set[str] = set()  # evaluated, though no result uses them with the branches that were chosen

    def want(self, nodes: Iterable[str]) -> None:
        """These are to be evaluated even in a branch that no Switch chooses."""
        if self._has_switches:
            self._wanted.update(path for node in nodes for path in accumulate(node.split("."), join))

    def run_outermost(self, steps: Collection[Step]) -> None:
        self.run(steps)

    def run(self, steps: Iterable[Step]) -> None:
        """Evaluates those that are wanted of one graph's or one group's steps."""
        steps = [step for step in steps if step.node in self.nodes]
        if self._has_switches and any(step.branches for step in steps):
            steps = self._evaluate_chosen(steps)
        else:
            self._evaluate_all(steps)
        for step in steps:
            if step.spec.kind is Kind.FEEDBACK and self.results[step.node].ok:
                self._record(step, self._close_loop, self.results[step.node])

    def _evaluate_chosen(self, steps: list[Step]) -> list[Step]:
        """Leaves out the branches that no Switch chooses, and gives the other steps."""
        reroutes = {step.node for step in steps if step.spec.kind is Kind.REROUTE}  # which links go past
        group, optional = steps[0].node.rpartition(".")[0], (in_branches(steps) | reroutes) - self._wanted
        wiring = wiring_in(self.engine.plan.wiring, group)
        assert wiring
        schedule = Schedule(steps, self._chosen, self._evaluate_all)
        schedule.demand(join(group, name) for name in (*(node for node, _ in wiring.results.values()), *wiring.writers))
        self._unused = (self._unused | schedule.steps.keys()) - schedule.done
        schedule.demand(step.node for step in steps if step.node not in optional)
        for stale in (part for step in steps if step.node not in schedule.done for part in (step, *step.inside())):
            self.results.pop(stale.node, None)  # of an earlier repeat
        return [step for step in steps if step.node in schedule.done]

    def _chosen(self, switch: Step) -> Step | None:
        self._record(switch, self._evaluate, _NOTHING)
        return switch.branches.get(self.results[switch.node].note)

    def _evaluate_all(self, steps: list[Step]) -> None:
        for step in steps:
            self._record(step, self._evaluate, _NOTHING)

    def _record(self, step: Step, compute: Callable[[Step], Result], so_far: Result) -> None:
        try:
            result = compute(step)
        except (Error, MemoryError) as error:
            result = replace(so_far, error=explained(error))
        if result.error:
            failure = result.error.at(result.error.node or step.node, self.engine.plan.graph.label)
            if self._repeat[0] and not (result.error.node or step.group):
                failure.message += f" (on repeat {self._repeat[0] + 1})"
            if self.strict:
                raise failure
            result = replace(result, error=failure)
        self.results[step.node] = result

    def _evaluate(self, step: Step) -> Result:
        if step.error or step.node in self.halted:
            return Result(error=step.error or NodeError(self.halted[step.node]))
        for source, _ in (step.links[port] for port in step.needs if port in step.links):
            if not (above := self.results[source]).ok:
                return Result(waits_for=above.waits_for or source)
        inputs = {port: self._input(step, port) for port in step.needs}
        if step.passes is not None:
            note = step.passes["value"] if step.spec.kind is Kind.SWITCH else ""
            return Result({output: inputs[port] for output, port in step.passes.items()}, note=note)
        if step.branches:
            return Result(note=_branch(step, int(inputs["index"])))
        if step.spec.kind.is_clock:
            return Result(self._clock(*(self._repeat if step.spec.kind is Kind.LOOP else (0, 1)), step))
        if step.spec.kind is Kind.POINTER:
            return Result(self._pointing(step))
        if step.spec.kind is Kind.FEEDBACK:
            state = self.state.get(step.identity)
            fits = state and can_link(state.type, step.spec.outputs["value"].type)
            return Result({"value": state if state and fits else inputs["initial"]})
        if step.group:
            loop = step.group.loop
            return self._loop(step, step.group, loop, inputs) if loop else self._enter(step, step.group, inputs)
        for port, value in inputs.items():
            if value.attributes and has_copies(value.attributes) and _needs_real_points(step, port):
                inputs[port] = self._realized(step, port, value)
        if step.operator:
            token = OPERATOR.set(functools.partial(self._apply, step.operator))
            try:
                return self._compute(step, inputs)
            finally:
                OPERATOR.reset(token)
        return self._to_write(step, inputs) if step.spec.writes else self._compute(step, inputs)

    def _apply(self, operator: Operator, x: Value) -> Value:
        """Evaluates its nodes with x for their argument, and keeps none of their results."""
        (node, port), cache, results = operator.argument, self.engine.cache, self.results
        self.results, began = results | {node: Result(results[node].values | {port: x})}, cache.tick()
        try:
            for step in operator.steps:
                self._record(step, self._evaluate, _NOTHING)
                if error := self.results[step.node].error:
                    raise error
            return self.results[operator.result[0]].values[operator.result[1]]
        finally:
            self.results = results
            cache.forget(made_since=began, unused_since=cache.tick())

    def _realized(self, step: Step, port: str, bundle: Value) -> Value:
        """Computed as a node is, so that it is cached, traced and differentiated."""
        converter = replace(step, spec=installed()[REALIZE], template=None, script=None, links={})
        result = self._compute(converter, {"geometry": bundle})
        if result.error:
            raise NodeError(f"input '{port}': {result.error.message}")
        return result.values["geometry"]

    def _to_write(self, step: Step, inputs: dict[str, Value]) -> Result:
        files = host.files(inputs)
        if self._destinations.setdefault((step.node, self.engine.frame), files) != files:
            raise InputError(
                "its path changes from repeat to repeat, and only the last repeat is written; "
                "use frames in place of repeats, or collect the results and write them outside the group"
            )
        return Result(inputs)

    def _clock(self, index: int, count: int, step: Step) -> dict[str, Value]:
        frame, fps = self.engine.frame, self.engine.plan.graph.setting("fps")
        times = {"time": (frame + index / count) / fps, "dt": 1 / (fps * count)}
        counts = {"frame": frame, "index": index, "count": count}
        return {
            name: reading(step, times[name]) if name in times else int_value(counts[name]) for name in step.spec.outputs
        }

    def _pointing(self, step: Step) -> dict[str, Value]:
        outputs = self._recording(step).outputs(self.engine.frame)
        return {
            name: Value(port.type, np.full(port.type.element.shape, outputs.get(name, 0), port.type.element.dtype))
            for name, port in step.spec.outputs.items()
        }

    def _recording(self, step: Step) -> PointerRecording:
        return self.engine.pointer.get(step.identity) or saved_recording(self.engine.plan, step)

    def _compute(self, step: Step, inputs: dict[str, Value]) -> Result:
        engine = self.engine
        inputs = host.on_frame(inputs, engine.frame)
        files = engine.stamps(inputs)
        self.files |= files
        key = digest(step.definition, step.is_kernel and str(engine.devices.choose(step.device)), files, _keys(inputs))
        if not (result := engine.cache.get(key)):
            result = engine.compute(step, inputs, key)
            engine.cache.put(key, result, engine.frame if step.varies else None)
            self.seconds[step.node] = self.seconds.get(step.node, 0) + (result.seconds or 0)
        return result

    def _close_loop(self, step: Step) -> Result:
        """Adds a feedback's next state to its values. With nothing linked, it keeps the one that it has."""
        result = self.results[step.node]
        if "next" in step.links and not self.results[step.links["next"][0]].ok:
            return result
        is_given = "next" in step.links or "next" in step.values or "next" in step.curves
        following = self._input(step, "next") if is_given else result.values["value"]
        return replace(result, values=result.values | {"next": following})

    def _input(self, step: Step, port: str) -> Value:
        if port not in step.links:
            if step.node not in self._entering:
                return self._unlinked(step, port)
            return received(step, port, self._entering[step.node])
        source, output = step.links[port]
        try:
            if (value := self.results[source].values.get(output)) is None:
                raise InputError("that node is bypassed or repeated zero times, and has no input to pass on")
            return received(step, port, value)
        except InputError as error:
            maker = self.engine.plan.steps[source]
            kind = NodeError if maker.is_kernel and maker.spec.runs_as != "view" else InputError
            raise kind(f"input '{port}', from {source}.{output}: {error.message}") from None

    def _unlinked(self, step: Step, port: str) -> Value:
        return self.engine.inputs.unlinked(step, port).at(self.engine.frame)

    def _kept(self, step: Step) -> object:
        """Which of the nodes in a group have values, if not all."""
        return False

    def _enter(self, step: Step, group: Group, inputs: Mapping[str, Value]) -> Result:
        """One pass through a group."""
        self._entering |= {f"{step.node}.{name}": value for name, value in inputs.items()}
        before = {name: self.results.get(name) for name in group.steps}
        self.run(group.steps.values())
        inner = {name: self.results[name] for name in group.steps if name in self.results}
        for name, result in inner.items():
            if result.error and name in group.needed and name not in self._unused:
                return Result(
                    error=type(result.error)(f"'{group.steps[name].name}' failed inside it: {result.error.message}")
                )
        seconds = sum(result.seconds or 0 for name, result in inner.items() if result is not before[name])
        return Result({label: inner[name].values["value"] for label, name in group.outputs.items()}, seconds=seconds)

    def _loop(self, step: Step, group: Group, loop: Loop, inputs: dict[str, Value]) -> Result:
        """Only a loop's last repeat stays in the cache, so the loop is cached as a whole too."""
        engine, inside = self.engine, [inner for inner in step.inside() if inner.node in self.nodes]
        reads_files = any(port.type == PATH for inner in inside for port in inner.spec.inputs.values())
        pointers = [self._recording(inner).outputs(engine.frame) for inner in inside if inner.spec.kind is Kind.POINTER]
        clock = (engine.frame, pointers) if step.varies or reads_files else None, engine.plan.graph.setting("fps")
        state = [value.key for inner in inside if (value := engine.state.get(inner.identity))]
        halted = [inner.identity for inner in inside if inner.node in self.halted]
        given = engine.inputs.given_inside(step)
        asked = len(inside), [inner.identity for inner in inside if inner.node in self._wanted]
        key = digest(step.definition, asked, _keys(inputs), given, state, clock, halted, self._kept(step))

        result = engine.cache.get(key)
        if result and not changed(result.files):
            self.results |= {i.node: result.inner[i.identity] for i in inside if i.identity in result.inner}
            for inner_key in result.keys:  # what does not change in the loop may serve its next run
                engine.cache.get(inner_key)
        else:
            files, repeat, self.files = self.files, self._repeat, {}
            for inner in inside:  # of an earlier repeat of a loop around this one
                self.results.pop(inner.node, None)
            try:
                result = replace(self._repeats(step, group, loop, inputs), files=self.files)
            finally:
                self.files, self._repeat = files | self.files, repeat
            result.inner.update({i.identity: self.results[i.node] for i in inside if i.node in self.results})
            if result.ok and all(inner.ok for inner in result.inner.values()):
                engine.cache.put(key, result, engine.frame if step.varies else None)
        self.files |= result.files
        return result

    def _repeats(self, step: Step, group: Group, loop: Loop, inputs: dict[str, Value]) -> Result:
        (most, endless), cache = repeats_of(step, loop, inputs), self.engine.cache
        outputs = {name: inputs[name] for name in group.outputs if name in inputs}
        began, seconds, done = cache.tick(), 0.0, 0
        while done < most:
            self._repeat, this_repeat = (done, most), cache.tick()
            result = self._enter(step, group, inputs | {name: outputs[name] for name in outputs if name in inputs})
            cache.forget(made_since=began, unused_since=this_repeat)
            if not result.ok:
                return result
            outputs, seconds, done = result.values, seconds + (result.seconds or 0), done + 1
            if loop.until and is_true(outputs[loop.until], loop.until):
                break
        else:
            if endless:
                raise NodeError(endless)
        return Result(outputs, seconds=seconds, note=repeats_note(done), keys=tuple(cache.used_since(began)))


def _needs_real_points(step: Step, port: str) -> bool:
    """A library node that takes any value at all only hands it on or stores it."""
    declared = step.spec.inputs[port]
    return bool(step.script) or (declared.type.is_bundle and not declared.instances)


def _branch(switch: Step, index: int) -> str:
    """The input that an index chooses."""
    if (port := f"in{index}") not in switch.branches:
        raise InputError(f"index is {index}, which chooses no input; use 0 for in0, 1 for in1, and so on")
    return port


def repeats_of(step: Step, loop: Loop, inputs: Mapping[str, Value]) -> tuple[int, str]:
    """The most repeats of a group, and the error for reaching that many, if it is one."""
    count = int(inputs[loop.repeat]) if isinstance(loop.repeat, str) else loop.repeat
    if count is None:
        return MOST_REPEATS, f"'{loop.until}' is still false after {MOST_REPEATS:,} repeats; loosen it, or set repeat"
    if count < 0:
        with about(step, str(loop.repeat)):
            raise InputError(f"a group cannot be repeated {count} times; make it 0 or more")
    return count, ""


def repeats_note(count: int) -> str:
    return f"{count} repeat{'s' * (count != 1)}"


def saved_recording(plan: Plan, pointer: Step) -> PointerRecording:
    """Raises if it is damaged."""
    steps = (plan.steps[path] for path in accumulate(pointer.node.split("."), "{}.{}".format))
    return recording_of([step.graph.nodes[step.name] for step in steps])


def _keys(inputs: Mapping[str, Value]) -> list[tuple[str, str, str]]:
    return sorted((port, value.key, str(value.type)) for port, value in inputs.items())


def is_true(value: Value, name: str) -> bool:
    with prefixed(f"until: output '{name}'"):
        return bool(value.converted(BOOL).array)
