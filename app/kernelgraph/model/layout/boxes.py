"""The rectangles that nodes take up."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

GAP_ACROSS, GAP_DOWN = 50, 20  # between nodes


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    def moved(self, across: float, down: float) -> "Box":
        return Box(self.x + across, self.y + down, self.width, self.height)

    def meets(self, other: "Box") -> bool:
        return self.x < other.right and other.x < self.right and self.y < other.bottom and other.y < self.bottom

    def holds(self, x: float, y: float) -> bool:
        return self.x <= x <= self.right and self.y <= y <= self.bottom

    def carries(self, other: "Box", is_backdrop: bool) -> bool:
        """Whether something is on this backdrop: a node by its middle, and another backdrop only if all of it is."""
        if is_backdrop:
            return self != other and self.holds(other.x, other.y) and self.holds(other.right, other.bottom)
        return self.holds(other.x + other.width / 2, other.y + other.height / 2)

    def with_title(self) -> "Box":
        """The box of a backdrop around this one, with space for its title."""
        return Box(self.x - 24, self.y - 52, self.width + 48, self.height + 74)


def bounds(boxes: Collection[Box]) -> Box:
    x, y = min((box.x for box in boxes), default=0), min((box.y for box in boxes), default=0)
    right, bottom = max((box.right for box in boxes), default=0), max((box.bottom for box in boxes), default=0)
    return Box(x, y, right - x, bottom - y)


def vacant(box: Box, taken: Iterable[Box], downwards: bool = False) -> Box:
    """The first place from `box` rightwards, or downwards, where it would hide nothing."""
    for other in sorted(taken, key=lambda other: other.y if downwards else other.x):
        if box.meets(other):
            box = box._replace(y=other.bottom + GAP_DOWN) if downwards else box._replace(x=other.right + GAP_ACROSS)
    return box
