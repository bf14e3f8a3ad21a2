"""CSV, as programs write it and as spreadsheets save it. What could be read in two ways is an error."""

import csv
import io
import itertools
import keyword
import logging
import re
import statistics
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from kernelgraph.formats import numbers
from kernelgraph.formats.files import contents, decoded, reading, writing
from kernelgraph.formats.headings import SAMPLE, SPOILT, Row, divide, is_names, is_unit
from kernelgraph.model.editing.edits import free_name
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array, Bundle

SUFFIXES = (".csv", ".tsv", ".txt")
_CHOOSE = "set 'decimal' to point or comma on a Read CSV node"
# Where a spreadsheet might see a formula start.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=\s*[-=+@\uff0b\uff0d\uff1d\uff20])")
_TOTALS = re.compile(r"(grand |sub)?totals?:?|sum|summe|gesamt|average|mean", re.IGNORECASE)


def read(path: Path, decimal: str = "auto", header: str = "auto") -> Bundle:
    """The columns of numbers, by their headings made into identifiers."""
    with reading(path, "CSV"):
        text = decoded(contents(path))
        if hint := re.match(r'"?sep=(.)"?[,;]*$', text, re.MULTILINE):  # for Excel
            text = text[hint.end() :]
        text = _without_comments(text, header != "no")
        separator = hint[1] if hint else _separator(text, decimal)
        if separator not in text:  # pandas writes a lone column's missing value so, to tell it from a blank row
            text = re.sub(r'(?m)^""$', "n/a", text)
        rows = list(_rows(text, separator))
        if not rows:
            raise InputError("the file is empty")
        if text.count('"') % 2 and (runaway := next((row for row in rows if "\n" in "".join(row.cells)), None)):
            raise InputError("a quote on this line is never closed; close it or remove it", line=runaway.line)
        numeric = _numeric_columns(rows)
        if len(rows) == 1 and (header == "yes" or (header == "auto" and is_names(rows[0].cells))):
            return dict.fromkeys(_names(rows[0], range(rows[0].width)), np.zeros(0))
        if not numeric:
            raise InputError("no column holds numbers", line=rows[-1].line, source=separator.join(rows[-1].cells)[:200])

        headings, body = divide(rows, numeric, header)
        if not body:
            return dict.fromkeys(_names(headings, numeric), np.zeros(0))
        _check_shape(headings, body, numeric)
        for remark in _left_out(headings, body, numeric):
            logging.getLogger("kernelgraph").warning("%s: %s", path.name, remark)
        return dict(zip(_names(headings, numeric), _convert(body, numeric, separator, decimal), strict=True))


def as_array(columns: Bundle) -> Array:
    return np.column_stack(list(columns.values()))


def _rows(text: str, separator: str) -> Iterator[Row]:
    """Those with something in them."""
    lines = io.StringIO(text.replace("\t", " ") if separator == " " else text)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{error}; look for a quote that is not closed", line=line) from None


def _without_comments(text: str, may_have_header: bool) -> str:
    """Those just above the first row may be its header and units, as NumPy writes them. Lines keep their numbers."""
    top = re.match(r"((?:(?:#.*)?\n)*#.*)\n([ \t]*[-+.\d].*)", text)
    if may_have_header and top:
        lines, separator = top[1].split("\n"), next((mark for mark in ",;\t" if mark in top[2]), None)
        fits = [len(line[1:].split(separator)) == len(top[2].split(separator)) for line in ["", *lines]]
        has_units = fits[-1] and fits[-2] and all(is_unit(cell.strip()) for cell in lines[-1][1:].split(separator))
        at = len(lines) - 1 - (has_units and len(lines) > 1)
        if fits[-1] and not SPOILT.search(lines[at][1:]):
            text = "\n".join([*lines[:at], *(line[1:] for line in lines[at:])]) + text[top.end(1) :]
    return re.sub(r"(?m)^(#( .*|#.*|)|//.*)$", "", text)


def _separator(text: str, decimal: str) -> str:
    """The one that splits most rows, and leaves the most digits in cells that are numbers, well below any title."""
    scores = {}
    for separator in "\t;|, ":
        try:
            rows = list(itertools.islice(_rows(text, separator), SAMPLE))
        except InputError:
            continue
        cells = [cell for row in rows[len(rows) // 2 :] for cell in row.cells if numbers.is_number(cell)]
        rows = [row for row in rows if any(map(numbers.is_number, row.cells))] or rows
        if 2 * sum(len(row.cells) > 1 for row in rows) >= len(rows):
            scores[separator] = sum(map(str.isdigit, "".join(cells)))
    best = max(scores, key=scores.__getitem__, default="\t")
    return "\t" if best in ", " and _is_one_column(text, best, decimal) else best


def _is_one_column(text: str, separator: str, decimal: str) -> bool:
    """Whether the commas or spaces are all inside numbers, as in 1,5 or 1 000."""
    rows = list(itertools.islice(_rows(text, "\t"), SAMPLE))
    body = list(itertools.dropwhile(lambda row: not numbers.is_number(row.cell(0)), rows))
    above = rows[: len(rows) - len(body)]
    if not body or not all(numbers.plain(row.cell(0), ",") or numbers.plain(row.cell(0), ".") for row in body):
        return False
    if decimal == "comma" or all(separator not in row.cell(0) for row in body):
        return True
    if not above or separator in above[-1].cell(0):
        return False
    if len({row.cell(0).count(separator) for row in body}) > 1:
        return True
    if decimal == "auto":
        advice = f"give each column a heading, or {_CHOOSE}"
        raise InputError(f"{body[0].cell(0)!r} may be one number or several; {advice}", line=body[0].line)
    return False


def _numeric_columns(rows: list[Row]) -> list[int]:
    """Those in which at least half of what there is below the titles is numbers."""
    counts = [sum(map(numbers.is_number, row.cells)) for row in rows[:SAMPLE]]
    usual = statistics.median_low([count for count in counts if count] or [0])
    start = next(k for k, count in enumerate(counts) if count >= usual)

    def holds_numbers(k: int) -> bool:
        filled = (row.cell(k) for row in rows[start:] if row.cell(k).lower() not in numbers.MISSING)
        found = list(map(numbers.is_number, itertools.islice(filled, SAMPLE)))
        return any(found) and 2 * sum(found) >= len(found)

    return list(filter(holds_numbers, range(max(len(row.cells) for row in rows))))


def _check_shape(header: Row, body: list[Row], numeric: list[int]) -> None:
    width = len((header if header.cells else body[0]).cells)
    for row in body:
        if any(row.cells[width:]):
            advice = "give every column a heading, and put quotes around a cell with a separator in it"
            raise InputError(f"this row has {row.width} cells, not {width}; {advice}", line=row.line)
    for row in body:
        if len(row.cells) <= numeric[-1]:
            raise InputError(f"this row ends before column {numeric[-1] + 1}; fill it or remove it", line=row.line)
    if len(body) > 1 and (label := next(filter(_TOTALS.fullmatch, body[-1].cells), None)):
        raise InputError(f"the row {label!r} would be read as data; remove it", line=body[-1].line)


def _left_out(header: Row, body: list[Row], numeric: list[int]) -> Iterator[str]:
    """About the columns that someone may have taken for numbers."""
    for k in sorted({*range(len(body[0].cells))} - {*numeric}):
        label = f"column {header.cell(k)!r}" if header.cell(k) else f"column {k + 1}"
        if row := next((row for row in body[:SAMPLE] if re.search(r"\d|^#", row.cell(k))), None):
            yield f"{label} is left out, since it holds text, such as {row.cell(k)[:40]!r} on line {row.line}"
        elif (header.cell(k) or k < numeric[-1]) and all(row.cell(k).lower() in numbers.MISSING for row in body):
            yield f"{label} is left out, since it is empty"


def _convert(body: list[Row], numeric: list[int], separator: str, decimal: str) -> list[Array]:
    cells = [[row.cells[k] for row in body] for k in numeric]
    readings: list[list[Array]] = []
    faults = []
    for name, mark in numbers.MARKS.items():
        if decimal not in ("auto", name):
            continue
        columns = [numbers.column(column, mark) for column in cells]
        if bad := [(at, k) for k, at in enumerate(columns) if isinstance(at, int)]:
            faults.append((*min(bad), name))
            continue
        readings.append([column for column in columns if not isinstance(column, int)])
        # With no comma about, a point is a decimal point, unless semicolons suggest a country where it is not.
        if separator != ";" and not any("," in cell for column in cells for cell in column):
            break
    if not readings:
        at, k, name = max(faults, key=lambda fault: fault[0])
        cell, where = cells[k][at], f"in column {numeric[k] + 1}"
        why = f"has no decimal {name}, as other cells do" if numbers.is_number(cell) else "is not a number"
        raise InputError(f"{cell[:40]!r} {where} {why}; correct it, or remove the row", line=body[at].line)
    for column, one, other in zip(cells, readings[0], readings[-1], strict=True):
        if (differs := (one != other) & ~np.isnan(one)).any():
            at = int(differs.argmax())
            raise InputError(f"{column[at]!r} may be {one[at]:g} or {other[at]:g}; {_CHOOSE}", line=body[at].line)
    return readings[0]


def _names(header: Row, columns: Sequence[int]) -> list[str]:
    """Kernels read a column as `inputs.table.name`. A repeated heading never takes the name of another column."""
    names: list[str] = []
    for k in columns:
        name = "_".join(re.findall(r"\w+", unicodedata.normalize("NFKC", header.cell(k)))) or f"column{k + 1}"
        names.append(name if name.isidentifier() and not keyword.iskeyword(name) else f"_{name}")
    for k, name in enumerate(names):
        if name in names[:k]:
            stem = name + "_" * name[-1].isdigit()
            names[k] = free_name(stem, [stem, *names])
    return names


def write(path: Path, data: Array | Bundle) -> None:
    """A bundle has a header, and a column for each component of each array. An array has no header."""
    headings, columns = [], []
    for name, array in (data if isinstance(data, dict) else {"the array": data}).items():
        if array.ndim > 2:
            raise InputError(f"{name} has shape {array.shape}, but a table has only rows and columns; reshape it")
        parts = array.T if array.ndim == 2 else [np.atleast_1d(array)]
        tags = "xyzw" if len(parts) <= 4 else range(len(parts))
        headings += [f"{name}_{tag}" for tag in tags[: len(parts)]] if array.ndim == 2 else [name]
        columns += [(part.astype(int) if part.dtype == bool else part).astype(str).tolist() for part in parts]
        if len(columns) and len(columns[-1]) != len(columns[0]):
            lengths = f"'{headings[0]}' has {len(columns[0])} rows and '{name}' has {len(columns[-1])}"
            raise InputError(f"{lengths}; a table needs arrays of one length, so leave one out or write a .npz file")
    with writing(path, SUFFIXES) as file:
        text = io.StringIO()
        writer = csv.writer(text, delimiter="\t" if path.suffix.lower() == ".tsv" else ",", lineterminator="\n")
        writer.writerows([[_FORMULA.sub("_", heading) for heading in headings]] if isinstance(data, dict) else [])
        writer.writerows(zip(*columns, strict=True))
        file.write(text.getvalue().encode())
