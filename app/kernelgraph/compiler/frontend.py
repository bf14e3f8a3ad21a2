"""Warp's own front end, run on a kernel as it is written, to learn the type of each expression."""

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import warp as wp

from kernelgraph.compiler import importing
from kernelgraph.compiler.diagnostics import explain
from kernelgraph.compiler.kernel_keys import KernelKey
from kernelgraph.compiler.normalising.desugaring import desugar
from kernelgraph.compiler.passes import lowering
from kernelgraph.compiler.reading.arguments import Arguments
from kernelgraph.compiler.reading.sources import NODE_MODULE
from kernelgraph.compiler.reading.syntax import Span, line_origins, render
from kernelgraph.compiler.reading.types import Callee, Sighting, Types, WarpType
from kernelgraph.warp_private import codegen, types

_RUNS = itertools.count()


@dataclass(frozen=True)
class Modules:
    """Generated from a kernel, for `explain`."""

    kernel_key: KernelKey
    name: str
    origins: dict[str, dict[int, int]]


@functools.lru_cache(maxsize=128)
def find_types(kernel_key: KernelKey) -> Types:
    """Raises for code that Warp refuses."""
    collect_types(kernel_key, found := Types())
    return found


def collect_types(kernel_key: KernelKey, found: Types) -> None:
    """If it raises, `found` holds the types of all that Warp read before the mistake."""
    trees = kernel_key.sources.parse()
    names = desugar(trees, kernel_key.sources)
    given = Arguments(kernel_key.sources, (attribute.port for attribute in kernel_key.attributes), kernel_key.bundles)
    lowering.pass_directly(trees[NODE_MODULE], names.compute(kernel_key.sources), names, kernel_key.attributes, given)
    texts, spans = {}, {}
    for module, tree in trees.items():
        lowering.add_imports(module, tree)
        texts[module], spans[module] = render(tree)

    folder = kernel_key.sources.folder or kernel_key.folder
    importer = importing.Importer(f"kg_types_{next(_RUNS)}", texts, folder)
    files = {importer.files[module]: (texts[module].split("\n"), spans[module]) for module in texts}
    try:
        kernel = importer.run_kernel().compute
        wp.set_module_options({"enable_backward": False}, kernel.module)
        codegen.observe(kernel, kernel_key.block_dim, files, _Collector(found))
    except (Exception, SystemExit) as error:
        origins = {module: line_origins(found) for module, found in spans.items()}
        raise explain(error, Modules(kernel_key, importer.name, origins)) from None
    finally:
        importer.forget()


class _Collector:
    """Gathers what the code generator reports."""

    def __init__(self, found: Types) -> None:
        self.types = found

    def function(self, span: Span) -> None:
        self.types.functions.add(span)

    def value(self, span: Span, kind: Any, constant: Any) -> None:
        number = constant if type(constant) in (int, float) else None
        self.types.values[span].add(Sighting(_described(kind), constant is not None, number))

    def call(self, span: Span, name: str, is_builtin: bool, is_substitute: bool) -> None:
        self.types.calls[span].add(Callee(name, is_builtin, is_substitute))

    def loop(self, span: Span, is_unrolled: bool) -> None:
        self.types.loops[span].add(is_unrolled)

    def structure_write(self, span: Span) -> None:
        self.types.structure_writes.add(span)


def _described(kind: Any) -> WarpType:
    family, name, shape, inner = types.parts(kind)
    element = None if inner is None else _described(inner)
    return WarpType(family, element.name if element else name, shape, element)
