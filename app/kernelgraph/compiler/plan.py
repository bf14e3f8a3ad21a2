"""A graph as steps in the order they run, with all that can be known before any of them does."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from kernelgraph.compiler.kernel import Kernel, read_kernel
from kernelgraph.compiler.sources import gather
from kernelgraph.model.disk import Stamp, normalised, read_text, stamp
from kernelgraph.model.errors import Error, InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.specs import Library, NodeSpec
from kernelgraph.model.types import PATH, can_link
from kernelgraph.model.values import Data
from kernelgraph.model.wiring import Socket, Wiring


@dataclass(frozen=True)
class Step:
    node: str
    spec: NodeSpec
    links: dict[str, Socket]
    varies: bool  # from frame to frame
    device: str
    values: dict[str, Data] = field(default_factory=dict)  # of the unlinked inputs that have one
    bad_values: dict[str, str] = field(default_factory=dict)  # a fault only if nothing is set in their place
    passes: dict[str, str] | None = None  # from outputs to inputs, in a node that computes nothing
    kernel: Kernel | None = None
    error: Error | None = None


class Plan:
    """A fault in one node is kept in its step, so that the others can run."""

    def __init__(self, graph: Graph, library: Library) -> None:
        self.graph = graph
        self.wiring = Wiring(graph, library)
        self.files: dict[Path, Stamp] = {}  # those that were read, or looked for
        self.steps: dict[str, Step] = {}
        for name in self.wiring.order:
            self.steps[name] = self._step(name)

    def is_current(self) -> bool:
        return all(stamp(path) == then for path, then in self.files.items())

    def _step(self, name: str) -> Step:
        node, spec, links = self.graph.nodes[name], self.wiring.specs[name], self.wiring.links[name]
        sources = [self.steps[source] for source in self.wiring.sources(name) if source in self.steps]
        varies = spec.type in ("time", "feedback") or any(source.varies for source in sources)
        device = node.get("device", "auto") if spec.type == "kernel" else "auto"
        step = Step(name, spec, links, varies, self.graph.setting("device") if device == "auto" else device)
        if problem := self.wiring.problems.get(name):
            return replace(step, error=InputError(problem))
        for port, declared in spec.inputs.items():
            try:
                written = node.get("values", {}).get(port)
                unset = written is None or (declared.type == PATH and written == "")
                if (
                    port not in links
                    and (value := declared.fallback() if unset else declared.accept(written)) is not None
                ):
                    step.values[port] = str(self.graph.locate(str(value))) if declared.type == PATH and value else value
            except InputError as error:
                step.bad_values[port] = error.message
        if spec.type in ("input", "output"):
            return replace(step, passes={"value": "value"})
        if node.get("bypass") and spec.type not in ("time", "feedback"):
            return replace(step, passes=_matching_ports(step))
        try:
            return replace(step, kernel=self._kernel(name)) if spec.type == "kernel" else step
        except InputError as error:
            return replace(step, error=error)

    def _kernel(self, name: str) -> Kernel:
        node = self.graph.nodes[name]
        if ("code" in node) == ("code_file" in node):
            raise InputError("a kernel needs either code or code_file" + (", not both" if "code" in node else ""))
        code = normalised(node["code"]) if "code" in node else self._read(self.graph.locate(node["code_file"]))
        if code is None:
            raise InputError(f"there is no file {self.graph.locate(node['code_file'])}; correct code_file")
        sources = gather(code, normalised(self.graph.setting("code")), self.graph.folder, self._read)
        return read_kernel(node, self.wiring.specs[name], sources)

    def _read(self, path: Path) -> str | None:
        self.files[path] = stamp(path)
        try:
            return normalised(read_text(path)) if self.files[path] else None
        except InputError as error:
            raise InputError(str(error)) from None


def _matching_ports(step: Step) -> dict[str, str]:
    """For a bypass: each output takes the input of its name, or else the first of its type, linked ones first."""
    inputs, passes = step.spec.inputs, {}
    for output, port in step.spec.outputs.items():
        named = [output] if output in inputs and can_link(inputs[output].type, port.type) else []
        alike = [name for name in inputs if inputs[name].type.stored_like(port.type)]
        if matches := named + sorted(alike, key=lambda name: name not in step.links):
            passes[output] = matches[0]
    return passes
