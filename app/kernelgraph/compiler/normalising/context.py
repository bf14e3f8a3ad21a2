"""What the normalising passes know of a kernel, and how they change it."""

import ast
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from kernelgraph.compiler.reading.analysis import Analysis
from kernelgraph.compiler.reading.names import Function, Names
from kernelgraph.compiler.reading.sources import Sources
from kernelgraph.compiler.reading.syntax import PREFIX, replace_statements
from kernelgraph.compiler.reading.types import Types

WARP = f"{PREFIX}wp"


@dataclass
class Context:
    names: Names
    analysis: Analysis  # of the code as it is written
    types: Types
    sources: Sources
    has_changed: bool = False
    originals: dict[str, str] = field(default_factory=dict)  # the user's name for a variable that stands in for one
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def fresh(self, word: str) -> str:
        self.has_changed = True
        return f"{PREFIX}{word}{next(self._numbers)}"

    def rewrite(self, function: Function, replacement: Callable[[ast.stmt], list[ast.stmt] | None]) -> None:
        """Offers each statement, inner ones first. None leaves it as it is."""
        if replace_statements(function.tree, replacement):
            self.has_changed = True
            function.forget_bindings()

    def error(self, message: str, node: ast.expr | ast.stmt) -> Exception:
        return self.sources.error(message, node.lineno)
