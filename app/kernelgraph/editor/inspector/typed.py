"""Converts between the text in fields and the values that a graph holds."""

import ast
import contextlib
import math
import operator
import re
import tomllib
from collections.abc import Callable
from typing import Any

from kernelgraph.model.errors import InputError
from kernelgraph.model.ports import carry_of
from kernelgraph.model.storage.toml_values import value_text
from kernelgraph.model.types import Type

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv},
    **{ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: math.pow},
    **{ast.UAdd: operator.pos, ast.USub: operator.neg},
}
_CONSTANTS = {"pi": math.pi, "tau": math.tau, "e": math.e}
_FUNCTIONS = ("sqrt", "exp", "log", "sin", "cos", "tan", "radians", "degrees")
_LONGEST = 1000  # characters of arithmetic


def read_value(text: str) -> Any:
    """Parses a number or a list, with any arithmetic. Empty text gives None."""
    if not text:
        return None
    for written in (text, f"[{text}]") if ", " in text else (text,):  # without the space, it may be a decimal comma
        with contextlib.suppress(ValueError, RecursionError):
            return tomllib.loads(f"value = {written}")["value"]
    with contextlib.suppress(ValueError):
        return float(text)
    try:
        tree = ast.parse(text.replace("^", "**") if len(text) <= _LONGEST else "", mode="eval").body
        if isinstance(tree, ast.Tuple) and ", " not in text:
            raise SyntaxError
        return _tidy(_worked_out(tree), keeps_point="." in text)
    except (SyntaxError, RecursionError, MemoryError, TypeError):
        raise InputError(f"'{text}' is not a number; write it as 0.5, 1e-3 or 30*2, or a list as [1, 2, 3]") from None
    except (ArithmeticError, ValueError):
        raise InputError(f"'{text}' does not come to a finite number; correct it") from None


def _worked_out(node: ast.expr) -> Any:
    """The text is never executed."""

    def number(node: ast.expr) -> float:
        return float(_worked_out(node))

    match node:
        case ast.List(items) | ast.Tuple(items):
            return list(map(_worked_out, items))
        case ast.Constant(int(value) | float(value)):
            return value
        case ast.Name(name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](number(operand))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](number(left), number(right))
        case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
            return getattr(math, name)(number(argument))
    raise SyntaxError


def _tidy(value: Any, keeps_point: bool) -> Any:
    """So that 0.1*3 is 0.3, and 60/2 suits an int."""
    if isinstance(value, list):
        return [_tidy(item, keeps_point) for item in value]
    if not math.isfinite(value):
        raise OverflowError
    if value % 1 == 0 and abs(value) < 2**53:
        return float(value) if keeps_point else int(value)
    return short if len(repr(short := float(f"{value:.15g}"))) < 12 else value


def axes_of(type: Type, count: int) -> str:
    """A letter for each number of a vector, a colour or a quaternion. Other values have none."""
    return (
        ""
        if count > 4 or type.name.startswith("mat")
        else ("RGBA" if type.name.startswith("color") else "XYZW")[:count]
    )


def show_value(value: Any) -> str:
    return "" if value is None else value_text(value)


def read_size(text: str) -> int | str | None:
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else text or None


def read_shape(text: str, names: list[str]) -> Any:
    """Parses one of `names`, a bundle's attribute, or sizes with commas between them."""
    if not text or text in names or re.fullmatch(r"[^\W\d]\w*\.\w+", text):
        return text or None
    text = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    sizes, depth = [""], 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if character == "," and not depth:
            sizes.append("")
        else:
            sizes[-1] += character
    return [read_size(size.strip()) for size in sizes if size.strip()]


def read_carry(text: str) -> dict[str, str]:
    """Parses pairs such as `p0 = p1`, with commas between them. TOML's braces and quotes are ignored."""
    pairs = [[name.strip() for name in pair.split("=")] for pair in re.sub(r"""[{}"']""", "", text).split(",")]
    if not all(pair == [""] or (len(pair) == 2 and all(pair)) for pair in pairs):
        raise InputError(f"'{text}' does not say what to carry; write input = output, as in p0 = p1, v0 = v1")
    return {pair[0]: pair[1] for pair in pairs if pair != [""]}


def show_carry(carry: Any) -> str:
    try:
        return ", ".join(f"{name} = {output}" for name, output in carry_of({"carry": carry or {}}).items())
    except InputError:
        return show_value(carry)


def show_shape(shape: Any) -> str:
    return ", ".join(map(str, shape)) if isinstance(shape, list) else "" if shape is None else str(shape)
