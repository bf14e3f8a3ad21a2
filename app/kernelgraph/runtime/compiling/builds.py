"""The compiled kernels that one evaluator has used, and those that failed."""

import contextlib
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from kernelgraph.compiler.diagnostics import explain
from kernelgraph.compiler.passes.lowering import Attribute
from kernelgraph.compiler.planning.kernel import Kernel
from kernelgraph.compiler.planning.template import Template
from kernelgraph.compiler.program import Program, translate
from kernelgraph.compiler.recipes import Fusion, Recipe
from kernelgraph.model.errors import NodeError
from kernelgraph.runtime.compiling.modules import Module, module_for
from kernelgraph.runtime.devices import Device
from kernelgraph.runtime.options import Options, Stats
from kernelgraph.runtime.value import Value

DEFAULT_BLOCK_DIM = 256
_SPARE = 128  # builds kept besides those in use, for undo


class Target(NamedTuple):
    device: Device | None  # None to compile for CUDA without one
    block_dim: int = DEFAULT_BLOCK_DIM
    is_tiled: bool = False


@dataclass(frozen=True)
class Build:
    program: Program
    module: Module


class Builds:
    def __init__(self, options: Options, stats: Stats) -> None:
        self.options, self.stats = options, stats
        self.folder = Path.cwd()  # of the graph
        self.in_use = 0
        self._known: OrderedDict[tuple[Recipe | Fusion, str, int], Build | NodeError] = OrderedDict()

    def recipe(self, kernel: Kernel, values: Mapping[str, Value], target: Target) -> Recipe:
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
        return Recipe(
            kernel.sources,
            ordered,
            self.options.checked,
            threaded,
            kernel.bundles,
            len(kernel.dim),
            folder=self.folder,
            block_dim=1 if on_cpu else target.block_dim,
        )

    def knows(self, recipe: Recipe, target: Target) -> bool:
        return _key(recipe, target) in self._known

    def get(self, recipe: Recipe | Fusion, target: Target) -> Build:
        if (key := _key(recipe, target)) not in self._known:
            try:
                build = self._build(recipe, target) if isinstance(recipe, Recipe) else self._compile(recipe, target)
                # An edit to a comment gives another recipe, but the module that there was.
                seen = {(b.module, *other[1:]) for other, b in self._known.items() if isinstance(b, Build)}
                had_draft = isinstance(recipe, Recipe) and self.knows(replace(recipe, draft=True), target)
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

    def latest(self, template: Template) -> Recipe | None:
        """The version of a Kernel node that was last used. Another node may have the same code, for other types."""
        declared = {name: port.type.element.warp for name, port in template.spec.inputs.items() if port.type.is_numeric}
        for (key, *_), build in reversed(self._known.items()):
            for recipe in key.stages if isinstance(key, Fusion) else [key]:
                is_like = all(
                    declared.get(a.name, a.element) == a.element for a in recipe.attributes if a.side == "inputs"
                )
                if isinstance(build, Build) and recipe.sources == template.sources and is_like:
                    return recipe
        return None

    def forget_failures(self) -> None:
        self._known = OrderedDict((key, build) for key, build in self._known.items() if isinstance(build, Build))

    def _build(self, recipe: Recipe, target: Target) -> Build:
        """Should a pass for speed make code that Warp refuses, the kernel goes without it. The checks always stay."""
        if recipe != recipe.as_written:
            with contextlib.suppress(NodeError):
                return self._compile(recipe, target)
        # The fault is the user's if the code fails as written, and Warp's words about that code are the clearest.
        build = self._compile(recipe.as_written, target)
        if recipe.threaded:
            with contextlib.suppress(NodeError):
                return self._compile(replace(recipe, reshaped=False), target)
        if not recipe.checked:
            return build
        try:
            return self._compile(replace(recipe, threaded=False), target)
        except NodeError as error:
            error.message = f"this cannot be checked ({error.message}); write it more simply, or run it unchecked"
            raise

    def _compile(self, recipe: Recipe | Fusion, target: Target) -> Build:
        program = translate(recipe)
        try:
            module = module_for(program, self.folder)
            if target.device is None:
                module.code(None, target.block_dim)
            else:
                module.load(target.device, target.block_dim)
        except (Exception, SystemExit) as error:
            raise explain(error, program) from None
        return Build(program, module)


def _key(recipe: Recipe | Fusion, target: Target) -> tuple[Recipe | Fusion, str, int]:
    on_cpu = target.device is not None and target.device.is_cpu
    return recipe, str(target.device), 1 if on_cpu else target.block_dim
