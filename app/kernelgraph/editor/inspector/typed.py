"""Converts between the text in fields and the values that a graph holds."""

import contextlib
import re
import tomllib
from typing import Any

from kernelgraph.model.errors import InputError
from kernelgraph.model.ports import carry_of
from kernelgraph.model.storage.toml_values import value_text


def read_value(text: str) -> Any:
    """Parses a number or a list. Empty text gives None."""
    if not text:
        return None
    for written in (text, f"[{text}]") if ", " in text else (text,):  # without the space, it may be a decimal comma
        with contextlib.suppress(ValueError, RecursionError):
            return tomllib.loads(f"value = {written}")["value"]
    try:
        return float(text)
    except ValueError:
        raise InputError(f"'{text}' is not a number; write it as 0.5 or 1e-3, or a list as [1, 2, 3]") from None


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
