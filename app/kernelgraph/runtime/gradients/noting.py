"""A launcher that notes in a journal what it does to memory."""

import functools
from collections.abc import Mapping

from kernelgraph.compiler.graph.kernel import Kernel
from kernelgraph.runtime.compiling.builds import Build, Target
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.gradients.journal import Journal
from kernelgraph.runtime.launching.buffers import start
from kernelgraph.runtime.launching.launcher import Launcher, OutputSpec, in_order
from kernelgraph.runtime.launching.launches import RecordedLaunch
from kernelgraph.runtime.value import Value


class NotingLauncher(Launcher):
    def __init__(self, real: Launcher, journal: Journal) -> None:
        vars(self).update(vars(real))
        self.journal = journal

    def made(self, blank: OutputSpec | Value, device: Device, key: str) -> Value:
        with self.journal.accounting():
            array = super().made(blank, device, key)
        if isinstance(blank, OutputSpec) and blank.start:
            self.journal.note(functools.partial(start, array, blank.start, device))
            self.journal.hold([array])
        return array

    def _launch(
        self,
        kernel: Kernel,
        build: Build,
        target: Target,
        dim: tuple[int, ...],
        ports: dict[str, Value],
        starts: Mapping[str, Value],
        launches: dict[object, RecordedLaunch],
    ) -> RecordedLaunch:
        if build.translation.kernel_key.draft:  # or its full build would never take over
            self.journal.abandon()
        with self.journal.accounting():
            launch = super()._launch(kernel, build, target, dim, ports, starts, launches)
        arguments = in_order(build.translation, ports)
        self.journal.note_launch(functools.partial(launch.run, arguments), arguments)
        return launch
