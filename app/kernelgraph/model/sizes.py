"""Sizes and shapes: integer expressions of a node's inputs, which are parsed and never executed."""

import ast
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeAlias

from kernelgraph.model.errors import InputError, suggest
from kernelgraph.model.ports import PortSpec


class Measurable(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    def __int__(self) -> int: ...


Size: TypeAlias = Callable[[Mapping[str, Measurable]], int]
Shape: TypeAlias = tuple[Size, ...]

LARGEST = 2**31 - 1  # Warp's indices are 32-bit
_LONGEST_TEXT = 300  # keeps the parser's recursion shallow
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv}
_GRAMMAR = "whole numbers, int inputs, x.shape[k], + - * //, min and max"


def parse_size(written: object, inputs: Mapping[str, PortSpec], what: str) -> Size:
    """`what` names the key in errors."""
    try:
        if type(written) not in (int, str) or len(str(written)) > _LONGEST_TEXT:
            raise SyntaxError
        compute = _compile(ast.parse(str(written).strip(), mode="eval").body, inputs)
    except (SyntaxError, ValueError, MemoryError):
        raise InputError(f"{what}: {written!r:.80} is not a size; use {_GRAMMAR}") from None
    except InputError as error:
        raise InputError(f"{what}: {error.message}") from None

    def size(values: Mapping[str, Measurable]) -> int:
        try:
            result = compute(values)
        except ZeroDivisionError:
            raise InputError(f"{what}: {written} divides by zero") from None
        if isinstance(result, int) and not 0 <= result <= LARGEST:  # a traced size may be unknown
            raise InputError(f"{what}: {written} comes to {result}, but a size must be from 0 to {LARGEST}")
        return result

    return size


def parse_shape(written: object, inputs: Mapping[str, PortSpec], what: str) -> Shape:
    """The name of an array input or of a bundle's attribute, or a list of 1 to 4 sizes."""
    arrays = [name for name, port in inputs.items() if port.type.rank]
    if isinstance(written, str):
        if written not in arrays:
            hint = suggest(written, arrays) if written.replace(".", "").isidentifier() and written not in inputs else ""
            raise InputError(
                f"{what}: '{written}' is not an array input" + (hint or "; sizes go in a list, as in [64]")
            )
        return tuple(_axis_of(written, axis) for axis in range(inputs[written].type.rank))
    if not isinstance(written, list) or not 1 <= len(written) <= 4:
        raise InputError(f"{what} must be the name of an array input or a list of 1 to 4 sizes, not {written!r:.80}")
    return tuple(parse_size(size, inputs, what) for size in written)


def _axis_of(name: str, axis: int) -> Size:
    return lambda values: values[name].shape[axis]


def _compile(tree: ast.expr, inputs: Mapping[str, PortSpec]) -> Size:
    def port(name: str) -> PortSpec:
        if name not in inputs:
            raise InputError(f"there is no input '{name}'{suggest(name, inputs)}")
        return inputs[name]

    def fold(function: Callable[[Any, Any], int], operands: list[ast.expr]) -> Size:
        parts = [_compile(operand, inputs) for operand in operands]
        return lambda values: functools.reduce(function, [part(values) for part in parts])

    match tree:
        case ast.Constant(int(number)) if not isinstance(number, bool):
            return lambda values: number
        case ast.Name() | ast.Attribute(ast.Name()):
            kind = port(name := ast.unparse(tree)).type
            if kind.rank or not kind.is_numeric or kind.element.shape or kind.element.dtype.kind not in "iu":
                raise InputError(f"'{name}' is {kind}, not int" + (f"; write {name}.shape[0]" if kind.rank else ""))
            return lambda values: int(values[name])
        case ast.Subscript(ast.Attribute(ast.Name() | ast.Attribute(ast.Name()) as array, "shape"), index):
            axis, kind = int(ast.unparse(index)), port(name := ast.unparse(array)).type
            if not -kind.rank <= axis < kind.rank:
                raise InputError(f"'{name}' is {kind}, which has no axis {axis}")
            return _axis_of(name, axis)
        case ast.UnaryOp(ast.USub(), operand):
            return fold(operator.sub, [ast.Constant(0), operand])
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return fold(_OPERATORS[type(op)], [left, right])
        case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as operands, []):
            return fold(min if name == "min" else max, operands)
    raise SyntaxError
