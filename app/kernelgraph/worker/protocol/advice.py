"""The request behind Alt+Enter in the code, and its answer."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Texts(NamedTuple):
    own: str
    shared: str  # the graph's code


@dataclass(frozen=True)
class Advise:
    """Asks about a Kernel node of the editor's graph that does not run. Answered by `Advice`."""

    path: str


@dataclass(frozen=True)
class Advice:
    bundles: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the attributes that arrive on each input
    written: Texts | None = None
    rewritten: Texts | None = None  # as valid Warp, as far as that is known
