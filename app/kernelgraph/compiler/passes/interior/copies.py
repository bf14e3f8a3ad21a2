"""The interior's copies of a kernel and of its helpers, one for each set of arguments."""

import ast
from collections.abc import Mapping

from kernelgraph.compiler.passes.interior.knowledge import Interior, Known, any_of
from kernelgraph.compiler.passes.interior.statements import Statements
from kernelgraph.compiler.reading.calls import FLAG
from kernelgraph.compiler.reading.names import Function
from kernelgraph.compiler.reading.syntax import INLINE, PREFIX, cloned, expression

_MOST_COPIES = 64  # of helpers, which nested calls would multiply


class Copies(Interior):
    def copy_of(self, function: Function, arguments: Mapping[str, Known], name: str = "") -> tuple[str | None, Known]:
        key = function, tuple(arguments.items()), self.premises.conditions
        if key not in self._copies and len(self._copies) < _MOST_COPIES:
            self._copies[key] = None, None  # stops a recursion, which Warp then reports
            tree, number = cloned(function.tree), len(self._copies)
            walker = Statements(self, function, dict(arguments))
            with walker.given(None):
                walker.block(tree.body)
            is_new = bool(name) or ast.dump(tree) != ast.dump(function.tree)
            if is_new:
                tree.name, tree.decorator_list = name or f"{PREFIX}{tree.name}_{number}", [expression(INLINE, 0)]
                flag = ast.arg(FLAG, expression(f"{PREFIX}wp.ref[int]", tree.lineno))
                (tree.args.posonlyargs or tree.args.args)[:0] = [flag] * self.checked
                self.trees[function.module].body.append(tree)
                self.names.functions.append(copy := Function(function.module, tree, is_kernel=False))
                self.names.definitions[f"{copy.module}.{tree.name}"] = [copy]
            self._copies[key] = tree.name if is_new else None, any_of(walker.returned) if walker.has_ended else None
        return self._copies.get(key, (None, None))
