"""The folder that a sweep fills. A case is done once it has its line in the journal, which comes after its files."""

import contextlib
import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from PIL import Image

from kernelgraph.formats import arrays, contact_sheets
from kernelgraph.formats.files import make_folder
from kernelgraph.model.errors import InputError, describe
from kernelgraph.model.storage.disk import replacing
from kernelgraph.model.variations import Grid
from kernelgraph.worker.protocol.sweeps import LEVELS, PICTURE_SIZE, Outcome

_JOURNAL = ".sweep.jsonl"
_MADE = re.compile(r"0|[1-9][0-9]{0,4}|results\.csv|sheet-.*\.png")
_ROWS_A_SHEET = 20
# What a spreadsheet would take for a formula, a number, a date or a truth value.
_MISREAD = re.compile(
    r"(?i)[\s\d=+\-@'.,($€£#%\uff0b\uff0d\uff1d\uff20]|(true|false)$|(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*\W*\d"
)


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path, self._journal = path, path / _JOURNAL
        self.key, self._count = "", 0  # of the sweep that the journal tells of
        self.records: dict[int, dict[str, Any]] = {}  # by case
        self.grid: Grid | None = None  # once the sweep has begun
        with contextlib.suppress(OSError):
            for line in self._journal.read_bytes().splitlines():
                with contextlib.suppress(ValueError, TypeError, RecursionError):  # a line that was cut short
                    self._take(json.loads(line))

    def _take(self, record: Any) -> None:
        match record:
            case {"key": str(key), "cases": int(count)}:
                self.key, self._count = key, count
            case {"case": int(case), "status": str(), "numbers": dict(), "files": list(files)}:
                if 0 <= case < self._count and all(os.path.isfile(self.path / str(case) / name) for name in files):
                    self.records[case] = record

    def cases(self, ok: bool) -> frozenset[int]:
        return frozenset(case for case, record in self.records.items() if (record["status"] == "ok") == ok)

    def entries(self) -> list[Path]:
        """The files and folders that a sweep here replaces or deletes."""
        return [self._journal, self.path / "results.csv", *self._made()]

    def has_made(self, file: Path) -> bool:
        real, folder = file.resolve(), self.path.resolve()
        name = real.relative_to(folder).parts[0] if folder in real.parents else ""
        return bool(self.key and (name == _JOURNAL or _MADE.fullmatch(name)))

    def _made(self) -> list[Path]:
        names = sorted(os.listdir(self.path)) if os.access(self.path, os.R_OK) and self.path.is_dir() else []
        return [self.path / name for name in names if _MADE.fullmatch(name)]

    def begin(self, key: str, grid: Grid, restart: bool) -> None:
        make_folder(self.path)
        made = self._made()
        in_the_way = [entry for entry in made if entry.name.isdigit() and self._count <= int(entry.name) < len(grid)]
        if foreign := in_the_way if self.key else made:
            problem = f"it has '{foreign[0].name}' already, but no record of a sweep that made it; choose another"
            raise InputError(problem, file=str(self.path))
        if self.cases(ok=True) and key != self.key and not restart:
            raise InputError(
                "it holds the results of another sweep: the graph, its files or the options have changed; "
                "choose another folder, or add --restart to replace them",
                file=str(self.path),
            )
        if restart or key != self.key:
            for entry in (entry for entry in made if not entry.name.isdigit() or int(entry.name) < self._count):
                _remove(entry)
            self.records = {}
        self.key, self.grid = key, grid
        with replacing(self._journal) as file:
            file.writelines(map(_line, [{"key": key, "cases": len(grid)}, *self.records.values()]))
        self._began_as = self._journal.stat()

    def record(self, outcome: Outcome) -> None:
        self._check_is_ours()
        _remove(folder := self.path / str(outcome.case))  # of an attempt that was cut short
        if outcome.ok:
            make_folder(folder)
            arrays.write_all(folder, outcome.outputs)
            for name, png in outcome.pictures.items():
                with replacing(folder / f"{name}.png") as file:
                    file.write(png)
        record = {"case": outcome.case, "status": outcome.status, "numbers": outcome.numbers}
        record["files"] = os.listdir(folder) if outcome.ok else []
        try:
            with self._journal.open("ab") as journal:
                journal.write(_line(record))
        except OSError as error:
            raise InputError(f"cannot write the file: {describe(error)}", file=str(self._journal)) from None
        self.records[outcome.case] = record

    def write_table(self) -> None:
        assert self.grid
        self._check_is_ours()
        names = [variation.name for variation in self.grid.variations]
        records = sorted(self.records.items())
        outputs = list(dict.fromkeys(name for _, record in records for name in record["numbers"]))
        header = ["case", *(f"{name}.value" if name in ("case", "status") else name for name in names), "status"]
        header += [f"{name} (output)" if name in header else name for name in outputs]
        with replacing(self.path / "results.csv") as file:
            file.write(_row(header))
            for case, record in records:
                values = [value if isinstance(value, int | float) else text for value, text in self.grid[case].values()]
                file.write(_row([case, *values, record["status"], *(record["numbers"].get(n, "") for n in outputs)]))

    def write_sheets(self) -> None:
        """One for each image output, or several if the cases are many."""
        assert self.grid
        count, columns = len(self.grid), self.grid.columns
        starts = range(0, count, columns * _ROWS_A_SHEET)
        for name in {name for record in self.records.values() for name in record["files"] if name.endswith(".png")}:
            for page, start in enumerate(starts, 1):
                cells = [self._cell(case, name) for case in range(start, min(start + starts.step, count))]
                file = f"sheet-{name.removesuffix('.png')}{f'-{page}' * (len(starts) > 1)}.png"
                contact_sheets.write(self.path / file, cells, columns, PICTURE_SIZE)

    def _cell(self, case: int, name: str) -> contact_sheets.Cell:
        assert self.grid
        label, status = [f"case {case}", *self.grid.labels(case)], self.records[case]["status"]
        try:
            with Image.open(self.path / str(case) / name) as picture:
                label[0] += f", {picture.info[LEVELS]}" if LEVELS in picture.info else ""
                return contact_sheets.Cell(picture.convert("RGBA"), label)
        except OSError:
            return contact_sheets.Cell(None, label, "no picture" if status == "ok" else status)

    def _check_is_ours(self) -> None:
        if not (self._journal.exists() and os.path.samestat(self._journal.stat(), self._began_as)):
            raise InputError("the folder has been removed, or another sweep has taken it over", file=str(self.path))


def _remove(entry: Path) -> None:
    try:
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot remove this: {describe(error)}", file=str(entry)) from None


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps(record).encode() + b"\n"


def _row(cells: list[Any]) -> bytes:
    return (",".join(map(_written, cells)) + "\n").encode(errors="replace")


def _written(cell: Any) -> str:
    """An apostrophe keeps text from being read as anything else. Some spreadsheets split at semicolons or tabs."""
    if not isinstance(cell, str):
        return str(cell).lower()
    text = "'" * bool(_MISREAD.match(cell)) + cell
    return '"' + text.replace('"', '""') + '"' if re.search(r'[,;"\t\r\n]', text) else text
