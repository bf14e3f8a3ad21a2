"""Paths that stand for a file on each frame."""

import re
from pathlib import Path

_FRAME = re.compile(r"\{frame(?::0?([0-9]{1,2})d?)?\}")
_MOST_AHEAD = 10_000


def is_numbered(path: object) -> bool:
    return bool(_FRAME.search(str(path)))


def numbered(path: object, frame: int) -> str:
    """With the frame's number in place of each `{frame}` or `{frame:04}`."""
    return _FRAME.sub(lambda match: str(frame).zfill(int(match[1] or 0)), str(path))


def first_frames(frames: range) -> list[int]:
    """The frames whose files are checked before a run. In a long run, the others are checked when they are reached."""
    return [*frames[:_MOST_AHEAD], *frames[_MOST_AHEAD:][-1:]]


def each_numbered(path: Path, frames: range) -> list[Path]:
    """The files of those frames, or the one file of a path with no `{frame}`."""
    return [Path(numbered(path, frame)) for frame in first_frames(frames)] if is_numbered(path) else [path]


def unnumbered(name: str) -> str:
    return _FRAME.sub("", name)
