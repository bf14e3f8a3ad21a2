"""The values that a sweep gives to some inputs, and the cases that those combine into."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from kernelgraph.model.errors import InputError, prefixed
from kernelgraph.model.ports import is_number
from kernelgraph.model.storage.toml_values import typed_value
from kernelgraph.model.types import Type

MOST_CASES = 100_000
_MOST_COLUMNS = 20
_TOKEN = re.compile(r"""(?<![^\s,\[{=])("(?:[^"\\]|\\.)*"|'[^']*')|.""", re.DOTALL)  # an apostrophe opens no quote
_RANGE = "write a range as START:STOP:COUNT, such as 0:1:5, or put text in quotes"


class Choice(NamedTuple):
    value: Any  # a `Path` stands for that file's data
    text: str

    def suited_to(self, kind: Type) -> "Choice":
        """The choice as an input of this type takes it. For a text input, 007 stays text."""
        return Choice(self.text, self.text) if kind.is_text and not isinstance(self.value, Path) else self


@dataclass(frozen=True)
class Variation:
    name: str
    choices: tuple[Choice, ...]


class Grid:
    """Every combination. Cases count from 0, and the last variation changes fastest."""

    def __init__(self, variations: Sequence[Variation]) -> None:
        self.variations = tuple(variations)
        self._shape = [len(variation.choices) for variation in variations]
        if len(self._shape) > 64 or (count := math.prod(self._shape)) > MOST_CASES:
            sizes = " × ".join(f"{size:,}" for size in self._shape[:64])
            raise InputError(f"{sizes} is too many; a sweep has {MOST_CASES:,} cases at most, so vary fewer values")
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, case: int) -> dict[str, Choice]:
        chosen = []
        for variation in reversed(self.variations):
            case, index = divmod(case, len(variation.choices))
            chosen.append((variation.name, variation.choices[index]))
        if case:
            raise IndexError
        return dict(reversed(chosen))

    @property
    def columns(self) -> int:
        """The columns of a contact sheet: one for each value of the last variation, or else enough for a square."""
        *others, last = [size for size in self._shape if size > 1] or [1]
        return last if others and last <= _MOST_COLUMNS else min(math.isqrt(len(self) - 1) + 1, _MOST_COLUMNS)

    def labels(self, case: int) -> list[str]:
        return [f"{name} = {f'{v:.6g}' if isinstance(v, float) else text}" for name, (v, text) in self[case].items()]


def parse(text: str) -> Variation:
    """NAME=A,B,C or NAME=START:STOP:COUNT."""
    name, equals, values = (part.strip() for part in text.partition("="))
    with prefixed(f"--vary {text if len(text) < 60 else text[:60] + '...'}"):
        if not (name and equals):
            raise InputError("write NAME=A,B,C or NAME=START:STOP:COUNT, as in gain=1,2,5 or gain=0:1:11")
        return Variation(name, parse_choices(values))


def parse_choices(text: str, read: Callable[[str], Any] = typed_value) -> tuple[Choice, ...]:
    """Values and ranges, with commas between them. `read` gives one value from its text."""
    choices: list[Choice] = []
    for item in _items(text):
        if not item:
            raise InputError('a value is missing; write them as 1,2,5 or as 0:1:11, and empty text as ""')
        if ":" in item and isinstance(read(item.partition(":")[0].strip() or "0"), int | float):
            choices += _range(item, MOST_CASES - len(choices), read)
        else:
            value = read(item)
            choices.append(Choice(value, value if isinstance(value, str) else item))
    return tuple(choices)


def _items(text: str) -> Iterator[str]:
    """The parts between the commas that are outside all brackets and quotes."""
    start = depth = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if depth < 0:
            break
        if token[0] in ('"', "'") and not text[start : token.start()].strip():
            raise InputError(f"a {token[0]} is not closed")
        if token[0] == "," and not depth:
            yield text[start : token.start()].strip()
            start = token.end()
    if depth:
        raise InputError("its brackets do not match; write vectors as [0, 1, 0],[1, 0, 0]")
    yield text[start:].strip()


def _range(text: str, budget: int, read: Callable[[str], Any]) -> list[Choice]:
    """Evenly spaced, with both ends. Fractions make 0:1:11 give 0.3, and not 0.30000000000000004."""
    parts = [read(part.strip()) for part in text.split(":")]
    if len(parts) != 3 or not all(map(is_number, parts)):
        raise InputError(_RANGE)
    start, stop, count = parts
    if not isinstance(count, int) or count < 1:
        raise InputError(f"COUNT is how many values there are, so it must be a whole number from 1; {_RANGE}")
    if count > budget:
        raise InputError(f"{count:,} values are too many; a sweep has {MOST_CASES:,} cases at most")
    first = Fraction(repr(start))
    step = (Fraction(repr(stop)) - first) / max(count - 1, 1)
    kind = int if isinstance(start, int) and isinstance(stop, int) and (count == 1 or step.denominator == 1) else float
    return [Choice(value, repr(value)) for value in (kind(first + step * index) for index in range(count))]
