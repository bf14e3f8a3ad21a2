"""Scans Python that is half typed, and so cannot be parsed."""

import functools
import re

_NOT_CODE = re.compile(r"""#.*|("{3}|'{3})(?s:\\.|.)*?(?:\1|\Z)|(["'])(?:\\.|.)*?(?:\2|$)""", re.MULTILINE)
_OPENING, _CLOSING = "([{", ")]}"
_REACH = 4000  # characters that are searched for a bracket
HIDDEN = "\0"


def length(text: str) -> int:
    """Returns the length in UTF-16 units, which is how Qt counts."""
    return len(text.encode("utf-16-le", "replace")) // 2


def widened(text: str) -> str:
    """Doubles each character that takes two UTF-16 units, so that indices match Qt's positions."""
    return text if text.isascii() else re.sub("[\U00010000-\U0010ffff]", r"\g<0>\g<0>", text)


@functools.lru_cache(maxsize=1)
def bare(code: str) -> str:
    """Returns widened code with its strings and comments masked."""
    return _NOT_CODE.sub(lambda found: HIDDEN * len(found[0]), widened(code))


def name_before(code: str, position: int) -> str:
    """The dotted name that ends at a position, such as `inputs.ga`."""
    backwards = re.match(r"[\w.]*", code[max(0, position - 200) : position][::-1])
    return backwards[0][::-1] if backwards else ""


def name_at(code: str, position: int) -> str:
    """The dotted name up to the end of the word at a position."""
    rest = re.compile(r"\w+").match(code, position)
    return name_before(code, rest.end()) if rest else ""


def brackets_at(code: str, position: int) -> tuple[int, int | None] | None:
    """The bracket beside a position, and its partner if it has one."""
    for at in (position - 1, position):
        if 0 <= at < len(code) and (kind := (_OPENING + _CLOSING).find(code[at])) >= 0:
            other = _unpaired(code, at, 1 if kind < 3 else -1)[0]
            return at, other if other is not None and code[other] == (_CLOSING + _OPENING)[kind] else None
    return None


def call_around(code: str, position: int) -> tuple[str, int] | None:
    """The name of the innermost function whose arguments a position is among, and which argument it is in."""
    opening, commas = _unpaired(code, position, -1)
    while opening is not None:
        if code[opening] == "(" and (name := name_before(code, opening)):
            is_definition = code[: opening - len(name)].endswith("def ")
            return None if is_definition else (name, commas)
        opening, commas = _unpaired(code, opening, -1)
    return None


def _unpaired(code: str, start: int, step: int) -> tuple[int | None, int]:
    """Finds the bracket that encloses `start` in one direction, and counts the commas on the way."""
    deeper, shallower = (_OPENING, _CLOSING)[::step]
    depth = commas = 0
    for at in range(start + step, min(max(start + step * _REACH, -1), len(code)), step):
        depth += (code[at] in deeper) - (code[at] in shallower)
        commas += code[at] == "," and not depth
        if depth < 0:
            return at, commas
    return None, commas
