"""A statement with no vector form, as a call: its C++ as Warp wrote it, with its operands put together again."""

import math
from typing import Any

from kernelgraph.compiler.kernel.emit_cpp import scalar
from kernelgraph.compiler.kernel.ir import FLOATS, Call, Op, UnsupportedError
from kernelgraph.compiler.kernel.values import Axis, View, leaves
from kernelgraph.warp_private.statements import Kind, Variable


def places(name: str, kind: Kind) -> list[tuple[str, str]]:
    """The C++ for each number in a variable, with its type, in the order of `values.leaves`."""
    if kind.family == "struct":
        return [place for field, part in kind.fields for place in places(f"{name}.{field}", part)]
    if kind.family == "tuple":
        return [place for field, part in kind.fields for place in places(f"wp::get<{field}>({name})", part)]
    if kind.family in ("array", "local"):
        return []
    if not kind.scalar:
        return [(name, kind.cpp)]
    return [(f"(({scalar(kind.scalar)}*)&{name})[{k}]", kind.scalar) for k in range(math.prod(kind.shape))]


class Marshal:
    """Gathers the parts of one call."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.args: list[Op] = []
        self.outputs: list[tuple[str, str]] = []
        self.arrays: list[int] = []
        self.variables: list[tuple[View, Any]] = []  # the arrays that are variables, and their values
        self._inputs: list[str] = []  # the place of each argument
        self._adjoint_lines: list[str] = []

    def declare(self, name: str, variable: Variable, value: Any, read: Any) -> str:
        """Gives the C++ variable that holds the value. `read` gives that of an array which is a variable."""
        if isinstance(value, str):
            self.lines.append(f"const char* {name} = {value};")
            return name
        holder = f"{name}_value" if variable.is_pointer else name
        cpp = variable.kind.cpp
        if variable.kind.family == "local":
            cpp = f"wp::array_t<{variable.kind.fields[0][1].cpp}>"
        self.lines.append(f"{cpp} {holder}{{}};" + f" auto {name} = &{holder};" * variable.is_pointer)
        self._adjoint_lines.append(f"{cpp} {adjoint(holder)}{{}};")
        if variable.is_pointer:
            self._adjoint_lines.append(f"auto {adjoint(name)} = &{adjoint(holder)};")
        if value is not None:
            self.assign(holder, variable.kind, value, read)
        return holder

    def assign(self, name: str, kind: Kind, value: Any, read: Any) -> None:
        if isinstance(value, View):
            self.array(name, value, read)
        elif kind.family == "struct":
            for field, part in kind.fields:
                self.assign(f"{name}.{field}", part, value[field], read)
        elif value is not None:
            if len(numbers := list(leaves(value))) != len(targets := places(name, kind)):
                raise UnsupportedError(f"hands a {kind.cpp} to code that is not known")
            self.lines += [
                f"{place} = {self.operand(op, place)};" for (place, _), op in zip(targets, numbers, strict=True)
            ]

    def operand(self, op: Op, place: str = "") -> str:
        self.args.append(op)
        self._inputs.append(place)
        return f"${len(self.args) - 1}"

    def array(self, name: str, view: View, read: Any) -> None:
        cpp = f"wp::array_t<{view.element.cpp}>"
        if view.array is not None:
            self.arrays.append(view.array)
            self.lines.append(f"{name} = kg::as<{cpp}>(@{view.array});")
        else:
            known = [other.variable for other, _ in self.variables]
            value, holder = read(view), f"var_elements{[*known, view.variable].index(view.variable)}"
            shape = () if view.is_cell else value.shape[: len(view.axes)]
            if view.variable not in known:
                kind = view.element._replace(shape=(*shape, *view.element.shape))
                self.lines.append(f"{view.element.cpp} {holder}{''.join(f'[{n}]' for n in (1, *shape))};")
                self.assign(holder, kind, value, read)
                self.variables.append((view, places(holder, kind)))
            self.lines.append(
                f"{name} = {cpp}(({view.element.cpp}*){holder}, {', '.join(map(str, shape or [1] * len(view.axes)))});"
            )
            self.lines += [f"{name}.strides[{k}] = 0;" for k in range(len(view.axes) * view.is_cell)]
        for axis in reversed(range(len(view.axes))):
            part = view.axes[axis]
            start = part.start if isinstance(part, Axis) else part
            if isinstance(start, Op):
                self.lines.append(f"kg::advance({name}, {axis}, {self.operand(start)});")
            if not isinstance(part, Axis):
                self.lines.append(f"kg::drop_axis({name}, {axis});")
            elif isinstance(part.step, Op) or view.is_cell:
                step = self.operand(part.step) if isinstance(part.step, Op) else 1
                self.lines.append(
                    f"{name}.shape.dims[{axis}] = {self.operand(part.size)}; {name}.strides[{axis}] *= {step};"
                )
        if view.array is not None:
            self._adjoint_lines.append(f"{adjoint(name)} = {name}; {adjoint(name)}.data = {name}.grad;")

    def call(self, name: str, statement: str, **fields: Any) -> Call:
        outputs = tuple(place for place, _ in self.outputs)
        return Call(name, " ".join([*self.lines, statement]), outputs, arrays=tuple(self.arrays), **fields)

    def adjoint_call(self, forward: Call, statement: str, reverse: str) -> Call:
        """It gives an adjoint for each float argument. Warp's may need the results, so those are worked out again."""
        seeds = [place for place, type in self.outputs if type in FLOATS]
        lines = [f"{adjoint(place)} = ${len(self.args) + k};" for k, place in enumerate(seeds)]
        result = statement.partition(" = ")[0]
        needs_results = not forward.function and (f"{result}," in reverse or " = " not in statement)
        code = [*self.lines, *self._adjoint_lines, *[statement] * needs_results, *lines, reverse]
        outputs = (adjoint(place) for place, op in zip(self._inputs, self.args, strict=True) if op.type in FLOATS)
        return forward._replace(code=" ".join(code), outputs=tuple(outputs), adjoint=None)


def adjoint(place: str) -> str:
    return place.replace("var_", "adj_", 1)
