"""All the code of one kernel: its own, the graph's, and the modules beside the graph that it imports."""

import ast
import contextlib
import functools
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kernelgraph.model.errors import GRAPH_CODE, InputError, NodeError
from kernelgraph.model.imports import NEVER_LOCAL, LocalModules, imported_names, imports_by_computed_name

NODE_MODULE = "__node__"

# Text k is parsed as if it began on line k * _STRIDE + 1, so that one number says both which text and where.
_STRIDE = 10_000_000


@dataclass(frozen=True)
class Sources:
    own: str
    shared: str = ""
    modules: tuple[tuple[str, str], ...] = ()  # the name and text of each imported file beside the graph
    packages: tuple[str, ...] = ()  # the texts of packages there and of their imports, which Python loads as they are
    folder: Path | None = None  # that those are in, if there are any
    kernel: str = "compute"  # the function in `own` that is launched
    arguments: tuple[tuple[str, str], ...] | None = None  # as in `Signature`. None if it takes Inputs and Outputs.

    def _texts(self) -> list[tuple[str | None, str]]:
        return [(None, self.own), (GRAPH_CODE, self.shared), *((f"{name}.py", text) for name, text in self.modules)]

    @property
    def members(self) -> frozenset[str]:
        """Every word that follows a dot, which takes in the attributes of bundles that the code uses."""
        return frozenset().union(*(_members(text) for _, text in self._texts()))

    def mentions(self, word: str) -> bool:
        return any(word in text for _, text in self._texts())

    def start_of(self, module: str) -> int:
        """What `parse` adds to the numbers of a module's lines."""
        return [NODE_MODULE, None, *dict(self.modules)].index(module) * _STRIDE

    def error(self, message: str, line: int | None) -> NodeError:
        """An error at a line of the trees that `parse` gives."""
        message = self.as_written(message)
        if not line:
            return NodeError(message)
        origin, text = self._texts()[line // _STRIDE]
        line %= _STRIDE
        return NodeError(message, line=line, origin=origin, source="".join(text.split("\n")[line - 1 : line]))

    def as_written(self, message: str) -> str:
        """A message with each port under the name that the code has for it."""
        paths = {port: path for path, port in self.arguments or ()}
        return re.sub(r"\b(in|out)puts(\.\w+)+", lambda port: paths.get(port[0], port[0]), message)

    def parse(self) -> dict[str, ast.Module]:
        """A fresh tree for each module. The graph's code comes first in the node's own module."""
        trees = []
        for number, (_, text) in enumerate(self._texts()):
            try:
                trees.append(ast.increment_lineno(_parse(text), number * _STRIDE))
            except SyntaxError as error:
                failure = self.error(error.msg, number * _STRIDE + (error.lineno or 1))
                if error.offset and error.end_lineno == error.lineno:
                    failure.columns = error.offset - 1, max((error.end_offset or 0) - 1, error.offset)
                raise failure from None
        own, shared, *others = trees
        own.body[:0] = shared.body
        return {NODE_MODULE: own} | {name: tree for (name, _), tree in zip(self.modules, others, strict=True)}


def gather(own: str, shared: str, folder: Path, read: Callable[[Path], str | None]) -> Sources:
    """Follow the imports into `folder`. `read` gives a file's text, or None if there is no such file."""
    modules, packages = _follow([own, shared], folder, read)
    texts = list(packages)
    while packages:  # what a package imports, Python loads for it
        more_modules, more_packages = _follow(packages, folder, read)
        packages = [text for text in (*more_modules.values(), *more_packages) if text not in texts]
        texts += packages
    if any(map(imports_by_computed_name, (own, shared, *modules.values(), *texts))):
        found = LocalModules([own, shared], folder).files
        for file in (file for name in found if name not in modules for file in found[name] if file.suffix == ".py"):
            with contextlib.suppress(InputError):  # it may have nothing to do with the graph
                texts.append(read(file) or "")
    return Sources(own, shared, tuple(modules.items()), tuple(texts), folder if modules or texts else None)


def _follow(texts: list[str], folder: Path, read: Callable[[Path], str | None]) -> tuple[dict[str, str], list[str]]:
    """The modules that some texts import, directly or through each other, and the texts of the packages."""
    modules, packages = dict[str, str](), list[str]()
    seen, waiting = set(NEVER_LOCAL), list(texts)
    while waiting:
        for name in sorted(imported_names(waiting.pop()) - seen):
            seen.add(name)
            is_package = read(folder / name / "__init__.py") is not None  # Python prefers that to a module
            if not is_package and (text := read(folder / f"{name}.py")) is not None:
                modules[name] = text
                waiting.append(text)
            elif (folder / name).is_dir():
                packages += [read(file) or "" for file in sorted((folder / name).rglob("*.py"))]
    return modules, packages


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(text)
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(f"Python cannot read this code: {error}") from None


@functools.lru_cache(maxsize=4096)
def _members(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\.\s*(\w+)", text))
