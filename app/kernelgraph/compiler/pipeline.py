"""One kernel's code, and the passes that its text goes through, in their order."""

import ast

from kernelgraph.compiler.frontend import find_types
from kernelgraph.compiler.kernel_keys import KernelKey
from kernelgraph.compiler.normalising.calls import refuse_calls
from kernelgraph.compiler.normalising.constants import widen_constants
from kernelgraph.compiler.normalising.context import Context
from kernelgraph.compiler.normalising.desugaring import desugar
from kernelgraph.compiler.normalising.order import sequence
from kernelgraph.compiler.normalising.shapes import count_axes_from_the_end
from kernelgraph.compiler.normalising.variables import normalise_variables
from kernelgraph.compiler.passes import builtins, checks, derivatives, lowering, stages
from kernelgraph.compiler.reading.analysis import Analysis, analyse
from kernelgraph.compiler.reading.arguments import Arguments
from kernelgraph.compiler.reading.facts import gather_facts
from kernelgraph.compiler.reading.sources import NODE_MODULE
from kernelgraph.compiler.reading.syntax import line_origins, render, span


class Unit:
    """One kernel's syntax trees, analysed, for the passes to change."""

    def __init__(self, kernel_key: KernelKey) -> None:
        self.kernel_key, self.trees = kernel_key, kernel_key.sources.parse()
        self.decorator = ""  # of the kernel, once it is lowered
        self._ranks = {attribute.port: attribute.rank for attribute in kernel_key.attributes}
        self.arguments = Arguments(kernel_key.sources, self._ranks, kernel_key.bundles)
        self.names = desugar(self.trees, kernel_key.sources)
        self.compute = self.names.compute(kernel_key.sources)
        self.analysis = self._analysed()
        self.types = find_types(kernel_key.as_written)  # after the analysis, whose errors are the clearer
        self._normalise()
        self.facts = gather_facts(self.analysis, self.compute, self._ranks, kernel_key.rank, kernel_key.sources)

    def _analysed(self) -> Analysis:
        return analyse(self.compute, self.names, self._ranks, self.arguments, self.kernel_key.sources)

    def _normalise(self) -> None:
        context = Context(self.names, self.analysis, self.types, self.kernel_key.sources)
        for function in (function for function in self.names.functions if span(function.tree) in self.types.functions):
            refuse_calls(function, context)
            count_axes_from_the_end(function, context)
            widen_constants(function, context)
            sequence(function, context)
            normalise_variables(function, context, self.kernel_key.checked)
        if context.has_changed:
            self.analysis = self._analysed()

    def lower(self, sites: list[checks.Site], is_stage: bool) -> None:
        """With `is_stage`, the kernel becomes a function of its thread's indices."""
        kernel_key, names = self.kernel_key, self.names
        if kernel_key.checked:
            checks.insert_checks(names, self.analysis, self.types, sites)
        lowering.pass_directly(self.trees[NODE_MODULE], self.compute, names, kernel_key.attributes, self.arguments)
        self.decorator = ast.unparse(self.compute.tree.decorator_list[-1])
        if is_stage:
            stages.make_callable(self.compute, names, kernel_key.rank)
        derivatives.supply_for_grad(names)
        builtins.replace(names)

    def render(self, prefix: str = "") -> tuple[dict[str, str], dict[str, dict[int, int]]]:
        """Each module's source, and its map back to the user's lines. `prefix` goes before the modules' names."""
        modules, origins = {}, {}
        for name, tree in self.trees.items():
            lowering.add_imports(name, tree)
            modules[prefix + name], spans = render(tree)
            origins[prefix + name] = line_origins(spans)
        return modules, origins
