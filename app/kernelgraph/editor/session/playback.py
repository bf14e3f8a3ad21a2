"""Chooses the next frame, from the clock, the playback range and the user's scrubbing."""

import time
from collections import deque
from enum import Enum

from kernelgraph.editor.session.interfaces import OpenGraph, Timer
from kernelgraph.editor.session.states import Mode
from kernelgraph.worker.protocol.messages import Position

LAST_FRAME = 2**31 - 2  # a kernel's frame number is an int
_USUAL_END = 239  # for a graph that does not say how many frames it has
_RATE_SECONDS = 1.0


class AtEnd(Enum):
    GO_ON = "Go on"
    LOOP = "Loop"
    STOP = "Stop"


class Playback:
    def __init__(self, document: OpenGraph, clock: Timer) -> None:
        """The owner calls `tick` when `clock` fires."""
        self.document, self._clock = document, clock
        self.mode, self.at_end = Mode.PAUSED, AtEnd.GO_ON
        self.uncapped = False
        self._next_tick = 0.0
        self.rewind()

    @property
    def end(self) -> int:
        """The frame that a headless run ends on."""
        return min(self.start + (int(self.document.root.setting("frames")) - 1 or _USUAL_END), LAST_FRAME)

    @property
    def start(self) -> int:
        return self.document.root.start

    @property
    def playhead(self) -> int:
        """The frame on screen, or the one that the worker is catching up with."""
        return max(self.start, self.position.frame if self.target is None else self.target)

    @property
    def rate(self) -> float | None:
        """The frame rate over the last second."""
        if len(self._played) < 2:
            return None
        (began, first), (ended, last) = self._played[0], self._played[-1]
        return (last - first) / (ended - began) if ended > began else None

    @property
    def needs_frame(self) -> bool:
        return self.target is not None or self._is_due

    def rewind(self) -> None:
        self.position = Position(self.start)
        self.pause()

    def play(self) -> None:
        self.mode, self._next_tick = Mode.PLAYING, time.monotonic()
        self._schedule_tick()

    def pause(self) -> None:
        if self.mode is Mode.PLAYING:
            self.mode = Mode.PAUSED
        self._is_due = False
        self.target: int | None = None
        self._played: deque[tuple[float, int]] = deque()  # moments, and how many frames had been played by then
        self._clock.stop()

    def set_fitting(self, on: bool) -> None:
        if on:
            self.pause()
            self.mode = Mode.FITTING
        elif self.mode is Mode.FITTING:
            self.mode = Mode.PAUSED

    def tick(self) -> None:
        self._is_due = True  # never more than one frame: a slow graph plays slowly, rather than falling behind
        self._schedule_tick()

    def seek(self, frame: int) -> None:
        self.target = max(self.start, min(frame, LAST_FRAME))

    def next_move(self) -> tuple[int | None, bool]:
        """The frame to go to, if any, and whether each frame on the way is to be played."""
        is_due, self._is_due, frame = self._is_due, False, self.position.frame
        start, end = self.start, LAST_FRAME if self.at_end is AtEnd.GO_ON else self.end
        if is_due and self.target is None:
            if start <= frame < end:
                return end if self.uncapped else frame + 1, True
            self.target = start
        return self.target, False

    def arrive(self, position: Position, asked: int | None, was_playing: bool, is_barred: bool) -> None:
        frames, self.position = position.frame - self.position.frame, position
        if self.target == asked and (is_barred or position.frame == max(asked or 0, self.start)):
            self.target = None
        if not (self.mode is Mode.PLAYING and was_playing):
            return
        now, played = time.monotonic(), self._played
        played.append((now, max(frames, 0) + (played[-1][1] if played else 0)))
        while len(played) > 2 and played[0][0] < now - _RATE_SECONDS:
            played.popleft()
        self._is_due |= self.uncapped and not is_barred
        if self.at_end is AtEnd.STOP and position.frame >= self.end and self.target is None:
            self.pause()

    def _schedule_tick(self) -> None:
        now = time.monotonic()
        self._next_tick = max(now, self._next_tick + min(1 / self.document.root.setting("fps"), 60))
        self._clock.start(max(1, round(1000 * (self._next_tick - now))))
