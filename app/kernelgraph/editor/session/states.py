"""The states of the session's state machine, and the events that it reports."""

from enum import Enum, Flag, IntEnum, auto
from typing import Literal, TypeAlias


class Mode(Enum):
    """What advances the graph. Starting playback ends a fit, and starting a fit ends playback."""

    PAUSED = auto()
    PLAYING = auto()
    FITTING = auto()


class Sync(IntEnum):
    """How up to date the worker is. Events only lower this, and sending a request raises it to `CURRENT`."""

    RESTART = auto()  # the graph was opened or the worker replaced, so answers to earlier requests are ignored
    STALE_JOB = auto()  # the graph or its settings have changed
    STALE_TRIAL = auto()  # only a fit's values have changed
    CURRENT = auto()


class Pending(Flag):
    """What the next request must do. Sending it clears these."""

    NOTHING = 0
    EVALUATE = auto()
    RESET = auto()
    RETRY = auto()
    WRITE = auto()


# The names of the signals of `Session`.
Event: TypeAlias = Literal["updated", "previewed", "thumbnails_changed", "answered", "printed", "warned", "wrote"]
