"""Which of a program's variables are only another's numbers, in the same form or a different one."""

from collections.abc import Iterable

import numpy as np

from kernelgraph.compiler.graph import ir
from kernelgraph.compiler.graph.ir import Var


def is_array(var: Var) -> bool:
    return var.type.is_numeric and var.type.rank > 0


def is_single(var: Var) -> bool:
    return var.type.is_numeric and not var.type.rank


class Aliases:
    """Those are the results of most conversions, and the variables that a loop hands on unchanged."""

    def __init__(self, ops: Iterable[ir.Op]) -> None:
        self._sources: dict[Var, Var] = {}
        self.constants: dict[Var, ir.Constant] = {}
        self.add(ops)

    def add(self, ops: Iterable[ir.Op]) -> None:
        for op in ops:
            match op:
                case ir.Constant():
                    self.constants[op.target] = op
                case ir.Convert(_, target, source) if source.dtype == target.dtype:
                    root = self.root(source)
                    if not (is_single(target) and is_array(root)) or root in self.constants:  # else it is fetched, once
                        self._sources[target] = root
                case ir.Convert(node, target, source) if constant := self.constants.get(self.root(source)):
                    self.constants[target] = ir.Constant(node, target, np.asarray(constant.data).astype(target.dtype))
                case ir.Loop():
                    self.add(op.ops)
                    for variable, initial, following in op.carried:
                        if initial is not variable and self.root(following) in (variable, self.root(initial)):
                            self._sources[variable] = initial

    def root(self, var: Var) -> Var:
        """The one that has the numbers."""
        return self.root(self._sources[var]) if var in self._sources else var

    def viewed(self, var: Var, form: Var) -> Var:
        """The same numbers, with another's type and layout."""
        self._sources[view := Var(form.type, form.dtype, form.layout)] = var
        return view

    def carried(self, loop: ir.Loop) -> list[ir.Carry]:
        """What really changes."""
        return [carry for carry in loop.carried if carry.variable not in self._sources]
