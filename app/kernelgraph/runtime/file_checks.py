"""Declaring a graph's files to a `FileUse`: those that it names before the run, and computed ones before each write."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from kernelgraph.compiler.graph.plan import Plan, Step
from kernelgraph.model.errors import Error, InputError
from kernelgraph.model.node import Kind
from kernelgraph.model.storage.file_use import FileUse
from kernelgraph.model.storage.sequences import each_numbered, pattern_of
from kernelgraph.model.types import PATH
from kernelgraph.runtime import host
from kernelgraph.runtime.engine import Engine
from kernelgraph.runtime.inputs import received
from kernelgraph.runtime.value import Value

_TEXT = (".txt", ".json", ".csv", ".tsv")


def named_paths(engine: Engine, nodes: Collection[str]) -> Iterator[tuple[Step, Path | None]]:
    """The path on each path input of these nodes, or None where it is computed."""
    for step in engine.plan.steps.values():
        if step.node in nodes and step.passes is None and not (step.group or step.error):
            for port in (port for port, declared in step.spec.inputs.items() if declared.type == PATH):
                if (value := constant(engine, step, port)) is None or value.host:
                    yield step, Path(str(value.host)) if value else None


def declare_reads(engine: Engine, use: FileUse, nodes: Collection[str], frames: int) -> None:
    plan = engine.plan
    use.read(filter(None, [plan.graph.path, *plan.files]), "this run")
    use.read(engine.set_files.values(), "--set")
    for step, path in named_paths(engine, nodes):
        if path and not step.spec.writes:
            use.read(each_numbered(path, plan.graph.frame_numbers(frames)), f"node '{step.node}'")
            if pattern := pattern_of(path):
                use.read_matching(pattern, f"node '{step.node}'")


def guard(engine: Engine, use: FileUse, nodes: Collection[str], frames: int) -> None:
    """For a command that writes: declares the files that the nodes name now, and any others as they are read."""
    declare_reads(engine, use, nodes, frames)
    engine.command_files = use


class Writers:
    """Checks the files of a graph's writer nodes, over one run."""

    def __init__(self) -> None:
        self._use = FileUse()
        self._plan: Plan | None = None
        self._changes = 0
        self._paths: list[tuple[str, Path | None]] = []

    def begin(self, engine: Engine, frames: int, use: FileUse | None = None) -> None:
        """`use` has a command's own files."""
        self._use, self._plan = use or FileUse(), None
        if not engine.plan.wiring.writers:
            return
        declare_reads(engine, self._use, engine.plan.needed, frames)
        for step, path in named_paths(engine, engine.plan.needed):
            if path and step.spec.writes:
                self._declare(engine, step.node, each_numbered(path, engine.plan.graph.frame_numbers(frames)))
        self._plan, self._changes, self._paths = engine.plan, engine.inputs.changes, _paths(engine)

    def check(
        self, engine: Engine, read: Iterable[Path], firing: Mapping[str, Mapping[str, Value]], is_one_frame: bool
    ) -> None:
        """Before any writer of a frame fires. After an edit, or a change of a path, it is another run.

        The editor's Write is a run of one frame.
        """
        if not engine.plan.wiring.writers:
            return
        has_other_paths = engine.inputs.changes != self._changes and _paths(engine) != self._paths
        if is_one_frame or has_other_paths or engine.plan is not self._plan:
            self.begin(engine, engine.plan.graph.frames_with(engine.frame))
        self._use.read(read, "this run")
        for node, inputs in firing.items():
            self._declare(engine, node, host.files(inputs))

    def _declare(self, engine: Engine, node: str, files: Iterable[Path]) -> None:
        try:
            for file in files:
                # A node pack's writer may fill a folder, and a Python node's text may have any form.
                is_any = file.is_dir() or (engine.plan.steps[node].script and file.suffix.lower() in _TEXT)
                (self._use.reserve if is_any else self._use.write)(file, f"node '{node}'")
        except InputError as error:
            error.message = error.message.replace(f"node '{node}'", "it")
            raise error.at(node, engine.plan.graph.label) from None


def _paths(engine: Engine) -> list[tuple[str, Path | None]]:
    return [(step.node, path) for step, path in named_paths(engine, engine.plan.needed)]


def constant(engine: Engine, step: Step, port: str) -> Value | None:
    """An input's value, if it comes through nodes that only hand it on."""
    steps, route = engine.plan.steps, []
    while True:
        route.append((step, port))
        if port in step.links:
            node, output = step.links[port]
            step = steps[node]
            if step.group and not step.group.loop and output in step.group.outputs:
                step, output = steps[step.group.outputs[output]], "value"
            if step.error or not step.passes or output not in step.passes:
                return None
            port = step.passes[output]
        elif step.spec.kind is Kind.INPUT and "." in step.node:
            step, port = steps[step.node.rpartition(".")[0]], step.name
        else:
            break
    try:
        value = engine.inputs.unlinked(*route.pop())
        for socket in reversed(route):
            value = received(*socket, value)
    except Error:  # which the run reports
        return None
    return value
