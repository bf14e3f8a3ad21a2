"""The compiled kernels that one evaluator has used, and those that failed."""

import contextlib
import functools
import math
import os
from collections import OrderedDict
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kernelgraph.compiler.diagnostics import explain
from kernelgraph.compiler.graph.kernel import Kernel
from kernelgraph.compiler.graph.template import Template
from kernelgraph.compiler.kernel_keys import Fusion, KernelKey
from kernelgraph.compiler.passes.lowering import Attribute
from kernelgraph.compiler.translation import Translation, translate
from kernelgraph.model.errors import Error, NodeError
from kernelgraph.runtime.compiling.modules import Module, module_for
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.options import Options, Stats
from kernelgraph.runtime.value import Value

DEFAULT_BLOCK_DIM = 256
_SPARE = 128  # builds kept besides those in use, for undo
_MOST_CHANNELS, _LARGE = 16, 2**15  # elements, or threads


class Target(NamedTuple):
    device: Device | None  # None to compile for CUDA without one
    block_dim: int = DEFAULT_BLOCK_DIM
    is_tiled: bool = False


@dataclass(frozen=True)
class Build:
    translation: Translation
    module: Module


class Builds:
    def __init__(self, options: Options, stats: Stats) -> None:
        self.options, self.stats = options, stats
        self.folder = Path.cwd()  # of the graph
        self.in_use = 0
        self._known: OrderedDict[tuple[KernelKey | Fusion, str, int], Build | NodeError] = OrderedDict()

    def kernel_key(self, kernel: Kernel, values: Mapping[str, Value], target: Target) -> KernelKey:
        attributes = [
            *(
                Attribute.of("inputs", n, p.type, values[n].array if p.static else None)
                for n, p in kernel.inputs.items()
            ),
            *(Attribute.of("outputs", name, output.type) for name, output in kernel.outputs.items()),
        ]
        on_cpu = target.device is not None and target.device.is_cpu
        threaded = on_cpu and self.options.optimize and not kernel.block_dim
        ordered = tuple(sorted(attributes))
        return KernelKey(
            kernel.sources,
            ordered,
            self.options.checked,
            threaded,
            kernel.bundles,
            len(kernel.dim),
            folder=self.folder,
            block_dim=1 if on_cpu else target.block_dim,
            cuda=not on_cpu,
            reduces_in_blocks=not on_cpu and self.options.optimize and not kernel.block_dim,
            channels=_channels(kernel, values) if threaded else (),
        )

    def knows(self, kernel_key: KernelKey | Fusion, target: Target) -> bool:
        return _key(kernel_key, target) in self._known

    def get(self, kernel_key: KernelKey | Fusion, target: Target) -> Build:
        if (key := _key(kernel_key, target)) not in self._known:
            try:
                build = self._compile(kernel_key, target)
                # An edit to a comment gives another key, but reuses the module.
                seen = {(b.module, *other[1:]) for other, b in self._known.items() if isinstance(b, Build)}
                had_draft = isinstance(kernel_key, KernelKey) and self.knows(kernel_key.as_draft, target)
                self.stats.compiles += not had_draft and (build.module, *key[1:]) not in seen
                self._known[key] = build
            except NodeError as error:
                self._known[key] = error.at()
        self._known.move_to_end(key)
        while len(self._known) > self.in_use + _SPARE:
            self._known.popitem(last=False)
        if isinstance(known := self._known[key], NodeError):
            raise known.at()
        return known

    def get_later(self, kernel_key: KernelKey, target: Target) -> Future[object]:
        """Does the work of `get` on another thread. While the result is held, `get` then has little left to do."""

        def work(folder: Path) -> object:
            with contextlib.suppress(Exception, SystemExit):  # `get` meets it again, and explains it
                module = module_for(translate(kernel_key), folder)
                module.load_later(target.device, target.block_dim).result()
                return module
            return None

        return _background(os.getpid()).submit(work, self.folder)

    def latest(self, template: Template) -> KernelKey | None:
        """The version of a Kernel node that was last used. Another node may have the same code, for other types."""
        declared = {name: port.type.element.warp for name, port in template.spec.inputs.items() if port.type.is_numeric}
        for (key, *_), build in reversed(self._known.items()):
            for kernel_key in key.stages if isinstance(key, Fusion) else [key]:
                is_like = all(
                    declared.get(a.name, a.element) == a.element for a in kernel_key.attributes if a.side == "inputs"
                )
                if isinstance(build, Build) and kernel_key.sources == template.sources and is_like:
                    return kernel_key
        return None

    def forget_failures(self) -> None:
        self._known = OrderedDict((key, build) for key, build in self._known.items() if isinstance(build, Build))

    def _compile(self, kernel_key: KernelKey | Fusion, target: Target) -> Build:
        translation = translate(kernel_key)
        try:
            module = module_for(translation, self.folder)
            if target.device is None:
                module.code(None, target.block_dim)
            else:
                module.load(target.device, target.block_dim)
        except (Exception, SystemExit) as error:
            raise explain(error, translation) from None
        return Build(translation, module)


def _channels(kernel: Kernel, values: Mapping[str, Value]) -> tuple[tuple[str | int, int], ...]:
    """As `KernelKey` has them. Only what is large repays another compile."""
    shapes = {f"inputs.{name}": values[name].shape for name, port in kernel.inputs.items() if port.type.rank > 1}
    made = {f"outputs.{name}": output.shape for name, output in kernel.outputs.items()} | {"": kernel.dim}
    with contextlib.suppress(Error):  # the launch reports it
        shapes |= {port: tuple(size(values) for size in shape) for port, shape in made.items() if shape[1:]}
    large = {
        port: [size * (size <= _MOST_CHANNELS) for size in shape]
        for port, shape in shapes.items()
        if shape[1:] and all(isinstance(size, int) for size in shape) and math.prod(shape) >= _LARGE
    }
    return *enumerate(large.pop("", ())), *sorted((port, sizes[-1]) for port, sizes in large.items() if sizes[-1])


@functools.cache
def _background(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "kernelgraph-translator")


def _key(kernel_key: KernelKey | Fusion, target: Target) -> tuple[KernelKey | Fusion, str, int]:
    on_cpu = target.device is not None and target.device.is_cpu
    return kernel_key, str(target.device), 1 if on_cpu else target.block_dim
