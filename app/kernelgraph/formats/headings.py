"""Finds a table's headings among its first rows. A row that could be either headings or data is an error."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernelgraph.formats import numbers
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array

SAMPLE = 200  # rows that decide the separator and the headings, and cells that decide whether a column holds numbers
SPOILT = re.compile(r"^#|(?<![\w.^-])\d")  # more like a number gone wrong than like a heading

_YEARS = range(1700, 2201)
_SYMBOL = (
    r"[pnuµμmcdhkMGT]?(?:[msgAKNJWVCFTHSLlMBΩ]|mol|Hz|Pa|eV|Wh|Ah|Nm|bar|rad|cal|Gy|Sv|Bq|Da)"
    r"|[%‰°$€£¥Åhdt]|[°º] ?[CFNE]"
    r"|(?i:(?:milli|micro|nano|centi|kilo)?(?:sec|second|met(?:er|re)|gram|lit(?:er|re)|volt|amp|watt|ohm|newton)s?"
    r"|(?:min|minute|hr|hour|day|week|month|yr|year|degree|radian|count|pixel|mile|knot|lb|tonne|joule|unit)s?"
    r"|deg(?:rees?)?[ _]?(?:[cfk]|north|east)?|celsius|kelvin|percent|in|inch|ft|feet|oz|psi|atm|torr|mmhg|mph|kph"
    r"|rpm|bpm|pp[mbt]|psu|db[am]?|px|lux|a\.?u\.?|usd|eur|gbp|utc)"
)
_FACTOR = rf"(?:{_SYMBOL})(?:\^?-?\d|[⁻¹²³]+)?"
_BARE_UNIT = re.compile(rf"(?:1?/)?{_FACTOR}(?:[ /*·.]{_FACTOR}){{0,5}}")
_MARKED_UNIT = re.compile(r"--+|\[.*\]|\(\D.*\)")  # or a line under the headings


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, k: int) -> str:
        return self.cells[k] if k < len(self.cells) else ""

    @property
    def width(self) -> int:
        """Up to its last cell with something in it."""
        return max(k + 1 for k, cell in enumerate(self.cells) if cell)


def divide(rows: list[Row], numeric: list[int], header: str) -> tuple[Row, list[Row]]:
    """The headings, which may be empty, and the rows of data. What comes before both is a title.

    `numeric` lists the columns of numbers, and `header` is auto, yes or no.
    """
    top = _Top(rows[:SAMPLE], numeric)
    at = None if header == "no" else top.row_of_words()
    if at is None:
        at = next((at for at in range(len(top.rows)) if not top.is_title(at, header)), 0)
        if header == "auto" and top.could_be_headings(at):
            raise _undecided(rows[at])
        if header != "yes":
            return Row(0, []), rows[at:]
    elif not top.names_every_column(at) and top.could_be_headings(at + 1):  # years, under a title or a shared heading
        if header == "auto":
            raise _undecided(rows[at + 1])
        at += 1
    if at + 1 < len(top.rows) and top.is_units(at + 1):
        return rows[at], rows[at + 2 :]
    if at + 1 < len(rows) and {*rows[at + 1].cells} <= {"", "-"}:
        message = "under the header, these dashes could be units or missing values; remove them, or write nan"
        raise InputError(message, line=rows[at + 1].line)
    return rows[at], rows[at + 1 :]


def is_names(cells: list[str]) -> bool:
    """Whether there is text, and no figure. Beside text, true and inf are words too."""
    return any(map(_is_text, cells)) and not any(map(_is_figure, cells))


def is_unit(cell: str) -> bool:
    return bool(cell == "-" or _MARKED_UNIT.fullmatch(cell) or _BARE_UNIT.fullmatch(cell))


def _undecided(row: Row) -> InputError:
    message = (
        "this row could be headings or data; set 'header' to yes or no on a Read CSV node, or, for --set NAME=@FILE, "
        "give the file headings that are words, such as y2019 or x"
    )
    return InputError(message, line=row.line, source=", ".join(row.cells)[:200])


def _is_text(cell: str) -> bool:
    return cell.lower() not in numbers.MISSING and not numbers.is_number(cell)


def _is_figure(cell: str) -> bool:
    """A number that is not spelled as a word, as true and inf are."""
    return numbers.is_number(cell) and not cell.isalpha()


def _pattern(cell: str) -> str:
    """The same for 2024-01-02 and 2024-11-30, for run7 and run12, and for TRUE and false."""
    return "true" if cell.lower() == "false" else re.sub(r"\d+", "0", cell.lower())


class _Top:
    """A table's first rows. `at` is an index among them, and `k` is a column."""

    def __init__(self, rows: list[Row], numeric: list[int]) -> None:
        self.rows, self.numeric = rows, numeric

    def cells(self, at: int) -> list[str]:
        """Those in the columns of numbers."""
        return [self.rows[at].cell(k) for k in self.numeric]

    def labels(self, at: int) -> list[int]:
        """The other columns, where this row has something in them."""
        return [k for k, cell in enumerate(self.rows[at].cells) if cell and k not in self.numeric]

    def recurs(self, at: int, columns: Sequence[int]) -> bool:
        """Whether one of these cells looks like another further down its column, as a heading would not."""
        row = self.rows[at]
        return any(_pattern(row.cell(k)) == _pattern(other.cell(k)) for k in columns for other in self.rows[at + 1 :])

    def is_words(self, at: int) -> bool:
        """Whether it has names over the numbers. One cell over several columns is a title."""
        return is_names(self.cells(at)) and (self.rows[at].width > 1 or self.numeric == [0])

    def names_every_column(self, at: int) -> bool:
        """The first may have no name, as when it is an index."""
        names = [self.rows[at].cell(k) for k in self.numeric if k]
        return all(names) and len({*names}) == len(names)

    def is_title(self, at: int, header: str) -> bool:
        row = self.rows[at]
        if any(map(numbers.is_number, self.cells(at))) or not any(map(_is_text, row.cells)):
            return False
        if len(row.cells) <= self.numeric[-1] or any(map(_is_text, self.cells(at))):
            return not self.is_words(at)
        return not any(self.cells(at)) and header != "no" and not self.recurs(at, self.labels(at))

    def is_units(self, at: int) -> bool:
        cells = [cell for cell in self.cells(at) if cell not in ("", "-")]
        labels = [k for k in self.labels(at) if self.rows[at].cell(k) != "-"]
        return bool(cells) and all(map(is_unit, cells)) and not self.recurs(at, labels)

    def row_of_words(self) -> int | None:
        """The headings, if they are words. Titles and settings may come before them, and units after."""
        table = map(self.cells, range(len(self.rows)))
        counts = [0 if any(map(_is_text, cells)) else sum(map(numbers.is_number, cells)) for cells in table]
        found: list[int] = []
        for at, count in enumerate(counts):
            if count and (count == max(counts) or (found and self.names_every_column(found[-1]))):
                break
            if self.is_words(at):
                if found[-1:] == [at - 1] and self._follows_headings(at):
                    break
                found.append(at)
        return found[-1] if found and found[-1] + 1 < len(self.rows) else None

    def _follows_headings(self, at: int) -> bool:
        """For the second of two rows of words: whether it is units or spoilt data, rather than the headings."""
        above, row, below = self.rows[at - 1], self.rows[at], self.rows[min(at + 1, len(self.rows) - 1)]
        if row.line - above.line > max(below.line - row.line, 1):  # a blank line ends a title
            return False
        is_full = all(above.cell(k) for k in self.numeric if k)
        if self.is_units(at):
            return is_full or all(_MARKED_UNIT.fullmatch(cell) for cell in self.cells(at) if cell)
        is_listed = at > 1 and self.rows[at - 2].width == 2 and self.rows[at - 2].line + 1 == above.line
        is_setting = above.width == 2 and (is_listed or above.cell(0).endswith((":", "=")))  # a name and its value
        if not self.names_every_column(at - 1) or is_setting:
            return False
        if any(map(SPOILT.search, self.cells(at))) or self.recurs(at, self.labels(at)):
            return True
        advice = "put a blank line after a title, put units in brackets, or remove one of the two"
        raise InputError(f"the header could be this row or the one above; {advice}", line=row.line)

    def could_be_headings(self, at: int) -> bool:
        """For a row with numbers in it: whether something sets it apart from the rows below."""
        row, cells, labels = self.rows[at], self.cells(at), self.labels(at)
        if not (below := range(at + 1, len(self.rows))):
            return False
        if any(map(_is_text, cells)):
            return True
        if labels:
            return all(cells) and (not self.recurs(at, labels) or _has_calendar(self.values(at)))
        differ = len({*cells}) == len(cells)
        if all(cell.isalpha() or cell.endswith("%") for cell in cells):
            return differ and not self.recurs(at, self.numeric)
        if differ and len(cells) > 1 and not row.cell(0) and all(cells[1:]):  # the empty corner over an index
            return not self.recurs(at, [0])
        is_fractional = not any(cell.lstrip("-").isdecimal() for other in below for cell in self.cells(other))
        return _stands_out(self.values(at), all(map(str.isdecimal, cells)), is_fractional)

    def values(self, at: int) -> Array:
        """The numbers of this row, and of those below it."""
        return np.array([list(map(numbers.value, self.cells(other))) for other in range(at, len(self.rows))])


def _stands_out(table: Array, is_whole: bool, is_fractional: bool) -> bool:
    """Whether the first row reads like years, wavelengths or the numbers of columns, and those below do not.

    `is_whole` says that it is written in digits alone, and `is_fractional` that no cell below is.
    """
    first, rest = table[0], table[1:]
    if is_whole and np.isin(first, _YEARS).all() and 2 * np.isin(rest, _YEARS).sum() <= np.isfinite(rest).sum():
        return len(first) == 1 or bool(np.ptp(first))
    if _has_calendar(table) or _has_calendar(table[:, 1:]):  # the corner over an index may be any number
        return True
    if len(first) < 2 or not _is_in_order(first):
        return False
    low, high = np.fmin.reduce(rest), np.fmax.reduce(rest)
    is_far = (low < high) & (np.maximum(low - first, first - high) > 2 * (high - low)) & (len(rest) > 2)
    if is_whole and is_fractional:
        # A log written with %g begins with whole numbers too, but its first column goes on from them evenly.
        is_log = len(rest) > 2 and np.allclose(np.diff(table[:, 0]), rest[0, 0] - first[0], 1e-2, 0)
        return bool((np.diff(first) == 1).all() or is_far.any() or not is_log)
    return bool(len(first) > 2 and is_far[len(first) > 3 :].all())


def _has_calendar(table: Array) -> bool:
    """Whether the first row has a year, or every fifth or tenth, for each column, and most other rows do not."""
    steps = np.diff(table)
    is_even = (steps == steps[:, :1]).all(axis=1) & np.isin(abs(steps), (1, 5, 10)).all(axis=1)
    is_calendar = is_even & np.isin(table, _YEARS).all(axis=1)
    return bool(steps.size and is_calendar[0] and 2 * is_calendar[1:].sum() < len(table) - 1)


def _is_in_order(row: Array) -> bool:
    return bool((np.diff(row) > 0).all() or (np.diff(row) < 0).all())
