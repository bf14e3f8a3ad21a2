"""What lasts from one frame to the next, and the computing of one node unless the cache holds its result."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path

from kernelgraph.compiler.graph.plan import Plan, Step
from kernelgraph.model.errors import Error
from kernelgraph.model.pointer import PointerRecording
from kernelgraph.model.storage.dependencies import stamps_behind
from kernelgraph.model.storage.disk import Stamp
from kernelgraph.model.storage.file_use import FileUse
from kernelgraph.runtime import host
from kernelgraph.runtime.cache import Cache, Result
from kernelgraph.runtime.devices import Devices
from kernelgraph.runtime.failures import FOREIGN, explained
from kernelgraph.runtime.inputs import Inputs
from kernelgraph.runtime.kernels import Kernels
from kernelgraph.runtime.options import Options, Stats
from kernelgraph.runtime.refinement import Refinements
from kernelgraph.runtime.script_results import ScriptResults
from kernelgraph.runtime.value import Value


class Engine:
    def __init__(self, plan: Plan, options: Options, budget: int) -> None:
        self.plan = plan
        self.stats = Stats()
        self.devices = Devices(options.device)
        self.kernels = Kernels(options, self.stats)
        self.cache = Cache(budget)
        self.refinements: Refinements | None = None  # the editor's
        self.inputs = Inputs()
        self.scripts = ScriptResults()
        self.announce: Callable[[str | None], None] = lambda node: None  # told of each node before it runs, and after
        self.frame = plan.graph.start
        self.pointer: Mapping[str, PointerRecording] = {}  # the editor's, in place of the graph's, by identity
        self.state: dict[str, Value] = {}  # of the feedback nodes, by their identities
        self.set_files: dict[str, Path] = {}  # whose data were given to inputs, by the inputs' names
        self.command_files: FileUse | None = None  # of a command that writes: told of each file before a node reads it
        self._folders: dict[Path, dict[Path, Stamp]] = {}

    def stamps(self, inputs: Mapping[str, Value]) -> dict[Path, Stamp]:
        """Of the files that a node with these inputs reads. A command looks through each folder only once."""
        stamps: dict[Path, Stamp] = {}
        for path in host.files(inputs):
            stamps |= (found := self._folders.get(path) or stamps_behind(path))
            if self.command_files and len(found) > 1 and path.is_dir():
                self._folders[path] = found
        return stamps

    def sources(self, step: Step) -> dict[str, tuple[str, str]]:
        """The identity and the output of the node that each input is linked to."""
        return {port: (self.plan.steps[node].identity, output) for port, (node, output) in step.links.items()}

    def compute(self, step: Step, inputs: Mapping[str, Value], key: str) -> Result:
        """Runs a node. A failure is its result."""
        self.stats.evaluated += 1
        self.announce(step.node)
        device = self.devices.choose(step.device) if step.is_kernel else None
        try:
            if device:
                with self.refinements.offered(self.plan, step, key) if self.refinements else nullcontext():
                    result = self.kernels.run(step, inputs, self.sources(step), device, key)
            else:
                if self.command_files and not step.spec.writes:
                    self.command_files.read(host.files(inputs), f"node '{step.node}'")
                result = (self.scripts.call if step.script and not step.varies else host.call)(step, inputs, key)
        except (Error, *FOREIGN) as error:  # a copy has no traceback, which would keep the arrays alive
            result = Result(error=explained(error, device).at())
        self.announce(None)
        return result
