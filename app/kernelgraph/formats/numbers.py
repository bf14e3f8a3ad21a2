"""Numbers as spreadsheets spell them."""

import re
from collections.abc import Sequence

import numpy as np

from kernelgraph.model.values import Array

MARKS = {"point": ".", "comma": ","}
MISSING = frozenset(["", "-", "–", "—", "na", "n/a", "#n/a", "null", "none"])  # noqa: RUF001

_WORDS = {"true": "1", "false": "0"} | dict.fromkeys(MISSING, "nan")
_PLAIN = re.compile(r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|nan|inf|infinity)", re.IGNORECASE)
_SWAPPED = str.maketrans(".,", ",.")
_LOOKALIKES = str.maketrans("\u2212\u2019\u00a0\u202f\u2009", "-'   ", "$€£¥₹\u200b\u200e\u200f")
_LOOKALIKES |= {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # the full-width forms of East Asian keyboards
_SPELLINGS = {
    mark: re.compile(
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}(?P<gap>[{gap} '])(?:[0-9]{{2,3}}(?P=gap))*[0-9]{{3}})"
        rf"(?:\{mark}(?P<fraction>[0-9]*))?(?P<exponent>e[-+]?[0-9]+)?"
    )
    for mark, gap in (".,", ",.")
}


def plain(cell: str, mark: str) -> str | None:
    """A cell as Python writes a number, if it is one with this decimal mark. A missing value is NaN."""
    text = cell.lower().translate(_LOOKALIKES).strip().removeprefix("'")
    if text in _WORDS or text.lstrip("+-") in ("nan", "inf", "infinity"):
        return _WORDS.get(text, text)
    if text.startswith("(") and text.endswith(")"):  # as accountants write a negative
        text = f"-{text[1:-1]}"
    elif text.endswith("-"):
        text = f"-{text[:-1]}"
    sign, text = (text[0], text[1:]) if text.startswith(("+", "-")) else ("", text)
    match = _SPELLINGS[mark].fullmatch(text.removesuffix("%").strip())
    if not match or not (match["whole"] or match["fraction"]):
        return None
    number = sign + re.sub(r"\D", "", match["whole"]) + ("" if match["fraction"] is None else f".{match['fraction']}")
    if text.endswith("%"):
        return f"{number}e{int((match['exponent'] or 'e0')[1:]) - 2}"
    return number + (match["exponent"] or "")


def is_number(cell: str) -> bool:
    return cell.lower() not in MISSING and any(plain(cell, mark) for mark in MARKS.values())


def value(cell: str) -> float:
    """With a decimal point if it can be read so, else with a comma. Text is NaN."""
    return float(plain(cell, ".") or plain(cell, ",") or "nan")


def column(cells: Sequence[str], mark: str) -> Array | int:
    """The numbers, as integers if all are written so, or else the index of the first cell that is not one."""
    texts = []
    for at, cell in enumerate(cells):
        simple = cell if mark == "." else cell.translate(_SWAPPED)
        if not (text := simple if _PLAIN.fullmatch(simple) else plain(cell, mark)):  # the first way is much quicker
            return at
        texts.append(text)
    try:
        return np.array(list(map(int, texts)), np.int64)
    except (ValueError, OverflowError):
        return np.array(list(map(float, texts)))
