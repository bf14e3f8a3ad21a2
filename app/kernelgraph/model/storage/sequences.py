"""Paths that stand for a file on each frame.

`shot.{frame:04}.png` has the frame's number in it. A folder or `*.png` is a listing: its files in natural order, from
the graph's first frame. A reader is given that as `*.png{from:1001}`, so that the path alone decides each frame's file.
"""

import fnmatch
import functools
import logging
import os
import re
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

from kernelgraph.model.errors import InputError
from kernelgraph.model.storage.disk import Stamp, stamp

_FRAME = re.compile(r"\{frame(?::0?([0-9]{1,2})d?)?\}")
_LISTING = re.compile(r"(.*)\{from:([0-9]+)\}", re.DOTALL)
_UNLISTED = re.compile(r"(.*\*.*) on frame ([0-9]+)")  # stands for the file of a frame that a listing does not reach
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})(\.\w+)")
_MOST_AHEAD = 10_000


def is_numbered(path: object) -> bool:
    return bool(_FRAME.search(str(path)) or pattern_of(path))


def numbered(path: object, frame: int) -> str:
    """With the frame's number in place of each `{frame}` or `{frame:04}`. Of a listing, the frame's file."""
    if listing := _LISTING.fullmatch(str(path)):
        files, place = matches(Path(listing[1])), frame - int(listing[2])
        if files:
            _warn_of_gap(files[0], len(files))
        return str(files[place]) if 0 <= place < len(files) else f"{listing[1]} on frame {frame}"
    return _FRAME.sub(lambda match: str(frame).zfill(int(match[1] or 0)), str(path))


def first_frames(frames: range) -> list[int]:
    """The frames whose files are checked before a run. In a long run, the others are checked when they are reached."""
    return [*frames[:_MOST_AHEAD], *frames[_MOST_AHEAD:][-1:]]


def each_numbered(path: Path, frames: range) -> list[Path]:
    """The files of those frames, or the one file of a path with no `{frame}`."""
    return [Path(numbered(path, frame)) for frame in first_frames(frames)] if is_numbered(path) else [path]


def unnumbered(name: str) -> str:
    return _FRAME.sub("", name)


def as_listing(path: Path, suffixes: Collection[str], start: int) -> str:
    """What a reader of these suffixes is given. Any path but a folder or a pattern stays as it is."""
    if os.path.isdir(path):
        found = sorted({file.suffix.lower() for file in matches(path / "*")}.intersection(suffixes))
        if not found:
            raise InputError(f"{path} is a folder with no {' or '.join(suffixes)} files; name a file")
        if len(found) > 1:
            raise InputError(f"{path} has {' and '.join(found)} files; choose one kind, as in {path.name}/*{found[0]}")
        path /= f"*{found[0]}"
    return f"{path}{{from:{start}}}" if is_pattern(path) and not is_numbered(path) else str(path)


def is_pattern(path: Path) -> bool:
    return "*" in path.name and not os.path.exists(path)


def pattern_of(path: object) -> Path | None:
    """If it is a listing."""
    return Path(listing[1]) if (listing := _LISTING.fullmatch(str(path))) else None


def fits(name: str, pattern: str) -> bool:
    """In any case of letters. Only `*` is special, and it leaves out hidden files."""
    return not name.startswith(".") and fnmatch.fnmatchcase(name.lower(), re.sub(r"([\[?])", r"[\1]", pattern.lower()))


def matches(pattern: Path) -> list[Path]:
    """In natural order, in which 2 comes before 10."""
    return _matches(pattern, stamp(pattern.parent))


@functools.lru_cache(maxsize=64)
def _matches(pattern: Path, version: Stamp) -> list[Path]:
    def natural(name: str) -> tuple[list[int | str], str]:
        return [int(part) if n % 2 else part.lower() for n, part in enumerate(re.split("([0-9]+)", name))], name

    names = (name for name in next(os.walk(pattern.parent), ("", [], []))[2] if fits(name, pattern.name))
    return [pattern.parent / name for name in sorted(names, key=natural)]


@functools.lru_cache(maxsize=64)
def _warn_of_gap(first: Path, count: int) -> None:
    """Once for a listing of so many files, which closes up over one that is missing from a run of numbers."""
    files = each_numbered(*found) if (found := recognised(first)) else []
    if gap := next((file for file in files if not file.exists()), None):
        logging.getLogger("kernelgraph").warning("%s is missing, so the files after it come a frame early", gap)


def recognised(file: Path) -> tuple[Path, range] | None:
    """The sequence that a file is one frame of, with `{frame}` in its name, and its frames."""
    if not (parts := _NUMBERED.fullmatch(file.name)):
        return None
    head, _, suffix = parts.groups()
    others = (_NUMBERED.fullmatch(other.name) for other in matches(file.with_name(f"*{suffix}")))
    digits = [other[2] for other in others if other and (other[1], other[3]) == (head, suffix)]
    numbers, width = sorted(map(int, digits)), min(map(len, digits), default=1)
    # Two files with short numbers, or many with few in a row, are more likely parts or photos.
    in_a_row = sum(later == earlier + 1 for earlier, later in pairwise(numbers))
    if in_a_row < max(len(numbers) / 2, 1 if width > 2 else 2) or any(n != str(int(n)).zfill(width) for n in digits):
        return None
    field = f"{{frame:0{width}}}" if width > 1 else "{frame}"
    return file.with_name(head + field + suffix), range(numbers[0], numbers[-1] + 1)


def absence(file: Path) -> str | None:
    """Which frame is missing, if this file would be one."""
    if unlisted := _UNLISTED.fullmatch(file.name):
        count = len(matches(file.with_name(unlisted[1])))
        advice = f"set the graph's frames to {count}" if count else "correct the path"
        return f"frame {unlisted[2]} is missing: {unlisted[1]} matches {count} file{'s' * (count != 1)}; {advice}"
    if (parts := _NUMBERED.fullmatch(file.name)) and (found := recognised(file)):
        frame, (name, frames) = int(parts[2]), found
        if numbered(name, frame) != str(file):
            return f"there is no such file; the sequence is called {name.name}"
        advice = "restore the file" if frame in frames else "set the graph's start and frames to those"
        return f"frame {frame} is missing from a sequence of frames {frames[0]} to {frames[-1]}; {advice}"
    return None
