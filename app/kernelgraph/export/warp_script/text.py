"""Names, comments, literals and calls, written as Python. Whatever a user typed stays text."""

import builtins
import keyword
import math
import re
import textwrap
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from kernelgraph.model.types import Element
from kernelgraph.model.values import Array, plain

WIDTH = 120
INDENT = "    "


class Namespace:
    """Hands out identifiers, each once."""

    def __init__(self, taken: Iterable[str] = vars(builtins)) -> None:
        self.taken = {*taken, *keyword.kwlist}

    def claim(self, *wishes: str, avoiding: Collection[str] = ()) -> str:
        """The first of the wishes that is free, or else the last with a number."""
        numbered = (f"{wishes[-1]}_{number}" for number in range(2, len(self.taken) + len(avoiding) + 3))
        name = next(n for names in (wishes, numbered) for n in names if n not in self.taken and n not in avoiding)
        self.taken.add(name)
        return name


def identifier(words: str) -> str:
    """In ASCII, since a kernel's name is also a symbol in its library."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", words).strip("_")
    return name if name[:1].isalpha() else f"node_{name}".rstrip("_")


def one_line(words: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in words).split())


def _filled(words: str, width: int) -> list[str]:
    return [line for part in words.strip().splitlines() for line in textwrap.wrap(one_line(part), width) or [""]]


def comment(words: str, indent: int = 0) -> str:
    return "\n".join(f"# {line}".rstrip() for line in _filled(words, WIDTH - 2 - indent))


def heading(title: str) -> str:
    return f"# ---- {one_line(title)} ".ljust(WIDTH, "-")


def docstring(words: str, code: str) -> str:
    """With some code below it, which is not wrapped."""
    body = "\n".join([*_filled(words, WIDTH - 3), "", INDENT + one_line(code)])
    return '"""' + body.replace("\\", "\\\\").replace('"""', '\\"\\"\\"') + '\n"""'


def quoted(words: str) -> str:
    return f'"{words}"' if words.isprintable() and not re.search(r'["\\]', words) else ascii(words)


def numbers(data: Array) -> str:
    """A number, or nested lists of them, which give the same bits again in the array's dtype."""

    def written(item: Any) -> str:
        if isinstance(item, list):
            return f"[{', '.join(map(written, item))}]"
        return repr(item) if math.isfinite(item) else repr(item).replace("inf", "np.inf").replace("nan", "np.nan")

    return written(plain(data))


def warp_type(element: Element) -> str:
    return {"float32": "float", "int32": "int", "bool": "bool"}.get(element.warp) or element.source()


def is_zero(data: Array) -> bool:
    return not data.tobytes().strip(b"\0")  # and so not -0.0


def numpy_literal(data: Array) -> str:
    if not data.size or (data.size > 4 and is_zero(data)):
        return f"np.zeros({data.shape}, np.{data.dtype})"
    return f"np.{data.dtype}({numbers(data)})"


def fitted(statement: str, room: int) -> str:
    """If it is one long line that ends in a call, that call's arguments get a line of their own."""
    start, _, arguments = statement.removesuffix(")").partition("(")
    is_call = re.fullmatch(r"\w+ = wp\.\w+\(.*\)", statement)
    return bracketed(f"{start}(", [arguments], ")", room) if is_call else statement


def bracketed(start: str, items: Sequence[str], end: str, room: int) -> str:
    """On one line if that fits, else with the items on a line of their own, else with a line for each."""
    joined = ", ".join(items)
    if "\n" not in joined and len(start + joined + end) <= room:
        return start + joined + end
    is_short = "\n" not in joined and len(INDENT + joined) <= room and not end.startswith("}")
    lines = joined if is_short else "\n".join(f"{item}," for item in items)
    return f"{start}\n{textwrap.indent(lines, INDENT)}\n{end}"
