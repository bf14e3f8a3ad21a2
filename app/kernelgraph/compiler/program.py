"""A kernel's code taken through every pass, to the source that Warp compiles."""

import ast
import functools
import hashlib
from dataclasses import dataclass

from kernelgraph.compiler import checks, lowering
from kernelgraph.compiler.analysis import analyse
from kernelgraph.compiler.names import Function, Names
from kernelgraph.compiler.sources import NODE_MODULE, Sources
from kernelgraph.compiler.syntax import render, statements
from kernelgraph.model.errors import NodeError

_SIGNATURE = "def compute(inputs: Inputs, outputs: Outputs)"


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a kernel's generated source."""

    sources: Sources
    attributes: tuple[lowering.Attribute, ...]  # sorted, so that reordering them compiles nothing
    checked: bool
    threaded: bool  # split the launch, if that is safe
    guess: bool = True  # see `insert_checks`
    bundles: tuple[str, ...] = ()


@dataclass(frozen=True)
class Program:
    recipe: Recipe
    modules: dict[str, str]  # generated source, by module name
    origins: dict[str, dict[int, int]]  # for each module, from its lines to those of the sources
    sites: list[checks.Site]
    written: set[str]  # attributes that the code may write to, the escaped ones included
    escaped: set[str]  # attributes that code we cannot see might write to
    obstacle: str | None  # why the launch cannot be split

    @property
    def is_split(self) -> bool:
        return self.recipe.threaded and not self.obstacle

    @functools.cached_property
    def name(self) -> str:
        """The same for the same source, whichever node or graph it is in."""
        content = ascii((self.modules, self.recipe.sources.packages))
        return f"kg_{hashlib.blake2b(content.encode(), digest_size=12).hexdigest()}"

    def filename(self, module: str) -> str:
        return f"<{self.name}/{module}>"


@functools.lru_cache(maxsize=256)
def translate(recipe: Recipe) -> Program:
    try:
        return _translate(recipe)
    except RecursionError:
        raise NodeError("an expression is nested too deeply; split it into several statements") from None


def _translate(recipe: Recipe) -> Program:
    sources = recipe.sources
    trees = sources.parse()
    names = Names(trees)
    compute = _find_compute(names, trees[NODE_MODULE], sources)
    analysis = analyse(compute, names, {a.port: a.rank for a in recipe.attributes}, recipe.bundles, sources)
    obstacle = analysis.obstacle()

    sites = checks.insert_checks(names, analysis, recipe.guess) if recipe.checked else []
    lowering.pass_directly(trees[NODE_MODULE], compute, names, recipe.attributes, recipe.bundles)
    if recipe.threaded and not obstacle:
        lowering.start_anywhere(compute, names)
    trees[NODE_MODULE].body[:0] = statements("import warp as wp")
    trees[NODE_MODULE].body += statements(checks.REPORT if sites else "")

    modules, origins = {}, {}
    for module, tree in trees.items():
        tree.body[:0] = statements(f"{lowering.IMPORT}\n{checks.IMPORT if recipe.checked else ''}")
        tree.body.sort(key=lambda node: getattr(node, "module", None) != "__future__")  # Python wants those first
        modules[module], origins[module] = render(tree)
    reason = obstacle and f"{sources.error('', obstacle[1]).place} {obstacle[0]}"
    return Program(recipe, modules, origins, sites, analysis.written, analysis.escaped, reason)


def _find_compute(names: Names, tree: ast.Module, sources: Sources) -> Function:
    found = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == "compute"]
    if not found:
        raise NodeError(f"the code must define a kernel: @wp.kernel, then {_SIGNATURE}")
    compute = next((f for f in names.functions if f.tree is found[-1] and f.is_kernel), None)
    if not compute:
        raise sources.error("put @wp.kernel on the line above compute", found[-1].lineno)
    if len(compute.parameters) != 2:
        raise sources.error(f"write {_SIGNATURE}, and add any other argument as an attribute", found[-1].lineno)
    for node in ast.walk(compute.tree):
        if isinstance(node, ast.Return) and node.value and ast.unparse(node.value) != "None":
            raise sources.error("a kernel cannot return a value; write it to an output", node.lineno)
    return compute
