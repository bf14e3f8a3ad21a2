"""Where each of a program's variables is in the script, and the expression for it in any form that is wanted.

An array with an element type is a Warp array. Everything else is a NumPy array or a number. A conversion that keeps the
numbers has no name of its own, since loops exchange the names of their buffers.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from kernelgraph.compiler.graph import ir
from kernelgraph.compiler.graph.ir import Shape, Var
from kernelgraph.export.warp_script.aliases import Aliases, is_array
from kernelgraph.export.warp_script.text import (
    Namespace,
    identifier,
    is_zero,
    numbers,
    numpy_literal,
    quoted,
    warp_type,
)
from kernelgraph.model.values import Array

_MOST_WRITTEN_OUT = 16  # numbers. A larger array is stored.


class Held(NamedTuple):
    code: str
    form: Var  # whose type and layout it has
    on_device: bool


def is_fixed(var: Var) -> bool:
    """Whether its size is known before it runs."""
    return all(isinstance(size, int) for size in var.layout)


def same_form(a: Var, b: Var) -> bool:
    return (a.type.element.warp, a.shape) == (b.type.element.warp, b.shape)


class Operands(Aliases):
    def __init__(self, ops: Sequence[ir.Op], namespace: Namespace, support: Callable[[str], str]) -> None:
        super().__init__(ops)
        self.namespace, self.support = namespace, support
        self.held: dict[Var, Held] = {}  # by root
        self.stored: dict[str, Array] = {}
        self.setup: list[str] = []  # statements that go before the outermost one that is being written
        self.unchanging = set(self.constants)  # the roots that no loop defines
        self._words: dict[Var, str] = {}  # what to call each root, going by its first use
        self._uploads: dict[tuple[Var, str, Shape], str] = {}
        for op in (op for op in ir.walk(ops) if isinstance(op, ir.Call | ir.Build)):
            for port, var in (op.arguments | op.starts if isinstance(op, ir.Call) else op.parts).items():
                self._words.setdefault(self.root(var), f"{leaf(op.node)}_{port.partition('.')[2] or port}")

    def word_for(self, var: Var, otherwise: str) -> str:
        return identifier(self._words.get(self.root(var), otherwise))

    def constant(self, var: Var) -> Array | None:
        op = self.constants.get(self.root(var))
        return op.data.reshape(var.layout) if op and not isinstance(op.data, str) else None

    def literal(self, data: Array | str, word: str) -> str:
        if isinstance(data, str):
            return quoted(data)
        if data.size <= _MOST_WRITTEN_OUT or is_zero(data):
            return numpy_literal(data)
        key = next((key for key, other in self.stored.items() if _is_same(data, other)), None)
        self.stored[key := key or Namespace(self.stored).claim(identifier(word))] = data
        return f"STORED[{quoted(key)}]"

    def shape(self, sizes: Shape) -> str:
        parts = [str(size) if isinstance(size, int) else f"int({self.host(size.var)})" for size in sizes]
        return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"

    def host(self, var: Var) -> str:
        """As NumPy has it, or as a number."""
        root = self.root(var)
        if op := self.constants.get(root):
            data = self.constant(var)
            return self.literal(op.data if data is None else data, self.word_for(var, leaf(op.node)))
        code, form, on_device = self.held[root]
        code += ".numpy()" * on_device
        if form.layout == var.layout:
            return code
        if not var.layout:
            return f"{code}[{', '.join('0' * len(form.layout))}]"
        return f"{code}.reshape({self.shape(var.layout)})" if form.layout else f"np.reshape({code}, {var.layout})"

    def number(self, var: Var) -> str:
        """A single value, for Warp."""
        if (data := self.constant(var)) is None:
            is_transform = var.type.name.startswith("transform")  # which Warp does not make from one sequence
            return f"{warp_type(var.type.element)}(*{self.host(var)})" if is_transform else self.host(var)
        if not data.ndim:
            return numbers(data)
        element = warp_type(var.type.element) if var.type.is_numeric else ""
        return f"{element}({numbers(data.ravel())[1:-1]})"

    def array(self, var: Var) -> str:
        """A Warp array, which must not be written to."""
        root, dtype = self.root(var), warp_type(var.type.element)
        if (held := self.held.get(root)) and held.on_device:
            if same_form(held.form, var):
                return held.code
            return f"{self.support('as_view')}({held.code}, {dtype}, {self.shape(var.shape)})"
        if root not in self.unchanging:
            return self.copy(var)
        if (key := (root, dtype, var.shape)) not in self._uploads:
            self._uploads[key] = self.namespace.claim(self.word_for(var, "data"))
            self.setup.append(f"{self._uploads[key]} = {self.copy(var)}")
        return self._uploads[key]

    def copy(self, var: Var) -> str:
        """A new Warp array."""
        if (held := self.held.get(self.root(var))) and held.on_device:
            return f"wp.clone({self.array(var)})"
        if (data := self.constant(var)) is not None and is_zero(data):
            return self.new("zeros", var)
        return f"wp.array({self.host(var)}, dtype={warp_type(var.type.element)})"

    def new(self, function: str, var: Var, *arguments: str) -> str:
        return f"wp.{function}({', '.join([self.shape(var.shape), *arguments])}, dtype={warp_type(var.type.element)})"

    def argument(self, var: Var) -> str:
        return self.array(var) if is_array(var) else self.number(var)

    def result(self, var: Var) -> str:
        """In any form that gives NumPy the right shape and dtype."""
        held = self.held.get(self.root(var))
        if held and held.on_device and held.form.layout == var.layout:
            return held.code
        return f"np.{var.dtype}({self.host(var)})" if held and not var.layout else self.host(var)


def leaf(node: str) -> str:
    return node.rpartition(".")[2]


def _is_same(a: Array, b: Array) -> bool:
    return (a.dtype, a.shape) == (b.dtype, b.shape) and a.tobytes() == b.tobytes()
