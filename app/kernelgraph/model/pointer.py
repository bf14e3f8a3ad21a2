"""What the mouse did on each frame. A graph keeps it as the text of a node's `recording`."""

import bisect
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

from kernelgraph.model.errors import InputError
from kernelgraph.model.ports import Table

Vector: TypeAlias = tuple[float, float, float]
BUTTONS = ("left", "middle", "right")
_JUMP = "jump"
_NO_RAY = (0, 0, 0)
_LARGEST = 1e37  # so that a difference of two fits a float
_FORM = "write the frame or frames, x, y, any ray and any buttons, as in `12-15 0.25 0.5 left`"


@dataclass(frozen=True)
class Pointing:
    """The mouse, while it is over a viewer."""

    position: tuple[float, float]
    buttons: frozenset[str] = frozenset()  # those that are down, by the names of a Pointer node's outputs
    origin: Vector = _NO_RAY
    direction: Vector = _NO_RAY
    jumps: bool = False  # the frame before is of another stroke, so there is no motion

    @functools.cached_property
    def text(self) -> str:
        ray = () if self.origin == self.direction == _NO_RAY else (*self.origin, *self.direction)
        numbers = (repr(float(number)).removesuffix(".0") for number in (*self.position, *ray))
        return " ".join([*numbers, *(name for name in BUTTONS if name in self.buttons), *[_JUMP] * self.jumps])


class Span(NamedTuple):
    first: int
    last: int
    reading: Pointing


_first, _last = attrgetter("first"), attrgetter("last")


class PointerRecording:
    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self.spans = list(spans)  # in order. Two that touch have different readings.

    def __bool__(self) -> bool:
        return bool(self.spans)

    @property
    def text(self) -> str:
        return "".join(f"{a}{f'-{b}' if b > a else ''} {reading.text}\n" for a, b, reading in self.spans)

    @property
    def last_press(self) -> int:
        """The last frame on which a button is down, or -1."""
        return next((span.last for span in reversed(self.spans) if span.reading.buttons), -1)

    def put(self, span: Span) -> bool:
        """Record a reading over some frames, replacing what they had. Returns whether that changed anything."""
        first, last, reading = span
        start = bisect.bisect_left(self.spans, first - 1, key=_last)
        stop = bisect.bisect_right(self.spans, last + 1, key=_first)
        old, before, after = self.spans[start:stop], [], []
        for other in old:
            if other.reading == reading:
                first, last = min(first, other.first), max(last, other.last)
                continue
            before += [other._replace(last=span.first - 1)] if other.first < span.first else []
            after += [other._replace(first=span.last + 1)] if other.last > span.last else []
        self.spans[start:stop] = new = [*before, Span(first, last, reading), *after]
        return new != old

    def update(self, other: "PointerRecording") -> None:
        for span in other.spans:
            self.put(span)

    def under(self, other: "PointerRecording") -> "PointerRecording":
        """A copy with another recorded over it."""
        (copy := PointerRecording(self.spans)).update(other)
        return copy

    def first_difference(self, other: "PointerRecording") -> int | None:
        """The first frame on which the two differ."""
        for a, b in itertools.zip_longest(self.spans, other.spans):
            if a and b and a != b and (a.first, a.reading) == (b.first, b.reading):
                return min(a.last, b.last) + 1
            if a != b:
                return min(span.first for span in (a, b) if span)
        return None

    def outputs(self, frame: int) -> dict[str, Any]:
        """A Pointer node's outputs, without those that are zero. With no reading, it stays put with its buttons up."""
        if not (count := bisect.bisect(self.spans, frame, key=_first)):
            return {}
        first, last, now = self.spans[count - 1]
        outputs: dict[str, Any] = {"position": now.position, "origin": now.origin, "direction": now.direction}
        if frame == first and count > 1 and (before := self.spans[count - 2]).last == frame - 1 and not now.jumps:
            outputs["motion"] = tuple(a - b for a, b in zip(now.position, before.reading.position, strict=True))
        return outputs | dict.fromkeys(sorted(now.buttons), True) if frame <= last else outputs


def recording_of(path: Sequence[Table]) -> PointerRecording:
    """The recording for a Pointer node, given its groups and then itself. The outermost one wins. Do not change it."""
    text = next((node["recording"] for node in path if "recording" in node), "")
    if not isinstance(text, str):
        raise InputError(f"recording must be text in quotes, not {text!r:.80}")
    return parse(text)


@functools.lru_cache(maxsize=64)
def parse(text: str) -> PointerRecording:
    """The result is shared, so it must not be changed."""
    recording = PointerRecording()
    for number, line in _lines(text):
        try:
            span = _span(line)
            if recording and span.first <= recording.spans[-1].last:
                raise ValueError(f"frame {span.first} is not after the line before; put the frames in order")
        except ValueError as error:
            message = f"{error}, or remove the recording"
            raise InputError(message, line=number, origin="recording", source=line[:200]) from None
        recording.put(span)
    return recording


def _lines(text: str) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip())


def _span(line: str) -> Span:
    frames, *words = line.split()
    if not (found := re.fullmatch(r"([0-9]{1,10})(?:-([0-9]{1,10}))?", frames)):
        raise ValueError(f"{frames!r:.40} is not a frame; {_FORM}")
    first, last = int(found[1]), int(found[2] or found[1])
    if last < first:
        raise ValueError(f"the frames {frames} run backwards; put the first one first")
    numbers = [_number(word) for word in words if word not in (*BUTTONS, _JUMP)]
    if len(numbers) not in (2, 8):
        raise ValueError(f"a line has 2 numbers after its frame, or 8 with a ray, not {len(numbers)}; {_FORM}")
    x, y, a, b, c, u, v, w = [*numbers, *_NO_RAY, *_NO_RAY][:8]
    return Span(first, last, Pointing((x, y), frozenset(words) & {*BUTTONS}, (a, b, c), (u, v, w), _JUMP in words))


def _number(word: str) -> float:
    try:
        number = float(word)
    except ValueError:
        raise ValueError(f"{word!r:.40} is neither a number nor left, middle or right; correct it") from None
    if not abs(number) <= _LARGEST:
        raise ValueError(f"{word:.40} is not a number that a float can hold; correct it")
    return number
