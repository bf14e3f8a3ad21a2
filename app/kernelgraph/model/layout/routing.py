"""The paths of wires: a plain curve where that is clear, and otherwise right angles round the nodes in the way.

The canvas is cut into vertical slabs at the nodes' sides, and A* finds a chain of gaps through them.
"""

import heapq
import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import TypeAlias

from kernelgraph.model.layout.boxes import Box

Point: TypeAlias = tuple[float, float]
Curve: TypeAlias = list[Point]  # the start, and then the two control points and the end of each cubic piece
Span: TypeAlias = tuple[float, float]

_ACROSS, _DOWN = 16, 7  # the room that a detour leaves round a node
_LANE = 5  # between the wires of different outputs
_CORNER = 14
_TURN_COST = 150  # as a length
_BACKWARDS = 12  # a wire that goes further left than this would cross its own nodes
_WEIGHTS = [((1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t**3) for t in (k / 32 for k in range(33))]


def direct(start: Point, end: Point, top: float) -> Curve:
    """The path that heeds no other node. A wire that runs backwards goes above `top`, that of its own two."""
    (x0, y0), (x1, y1) = start, end
    if x1 > x0 - _BACKWARDS:
        reach = min(max(x1 - x0, 30), 160)
        return [start, (x0 + reach, y0), (x1 - reach, y1), end]
    return _rounded([start, (x0 + 24, y0), (x0 + 24, top - _DOWN), (x1 - 24, top - _DOWN), (x1 - 24, y1), end])


class Router:
    def __init__(self, boxes: Iterable[Box]) -> None:
        boxes = sorted(boxes, key=lambda box: box.y)
        self._edges = sorted({-math.inf, math.inf, *(x for b in boxes for x in (b.x - _ACROSS, b.right + _ACROSS))})
        self._boxes: list[list[Box]] = [[] for _ in self._edges]  # in each slab, from the top down
        for box in boxes:
            for slab in range(self._slab(box.x - _ACROSS), self._slab(box.right + _ACROSS)):
                self._boxes[slab].append(box)
        self._known_gaps: dict[int, list[Span]] = {}
        self._lanes: dict[tuple[str, int], list[tuple[Span, Point]]] = defaultdict(list)  # with the outputs using them

    def route(self, start: Point, end: Point, top: float) -> Curve:
        """The direct path is kept if there is no other, as when nodes overlap."""
        (x0, y0), (x1, y1), curve = start, end, direct(start, end, top)
        if x1 > x0 - _BACKWARDS and self._is_clear(curve):
            return curve
        if x1 - x0 > 2 * _ACROSS + 4:
            corners = self._corners((x0 + _ACROSS + 2, y0), (x1 - _ACROSS - 2, y1), start)
        else:
            corners = self._corners((x1 - _ACROSS - 12, y1), (x0 + _ACROSS + 12, y0), start)[::-1]
        return _rounded([start, *corners, end]) if corners else curve

    def _slab(self, x: float) -> int:
        return bisect(self._edges, x) - 1

    def _is_clear(self, curve: Curve) -> bool:
        (x0, y0), (x1, y1) = start, end = curve[0], curve[-1]
        whole = Box(min(x0, x1) - _ACROSS, min(y0, y1) - 2, abs(x1 - x0) + 2 * _ACROSS, abs(y1 - y0) + 4)
        pieces: list[Box] = []
        for slab in range(self._slab(min(x0, x1)), self._slab(max(x0, x1)) + 1):
            for box in self._boxes[slab]:
                if box.meets(whole) and not (box.holds(*start) or box.holds(*end)):
                    pieces = pieces or _pieces(curve)
                    if any(map(box.meets, pieces)):
                        return False
        return True

    def _gaps(self, slab: int) -> list[Span]:
        if slab not in self._known_gaps:
            gaps, low = [], -math.inf
            for box in self._boxes[slab]:
                gaps += [(low, box.y - _DOWN)] if low <= box.y - _DOWN else []
                low = max(low, box.bottom + _DOWN)
            self._known_gaps[slab] = [*gaps, (low, math.inf)]
        return self._known_gaps[slab]

    def _search(self, left: Point, right: Point) -> list[Span]:
        """A gap in each slab from one point to the other, or none if there is no way."""
        first, last, y, goal = self._slab(left[0]), self._slab(right[0]), left[1], right[1]
        # Of equal estimates, the one that has got furthest comes first. `levels` suit the wire since its last turn.
        queue = [(0.0, -first, y, (y, y), 0.0, gap, gap) for gap in self._gaps(first) if gap[0] <= y <= gap[1]]
        before: dict[tuple[int, Span], Span] = {}
        while queue:
            _, rank, y, levels, cost, gap, previous = heapq.heappop(queue)
            if (slab := -rank, gap) in before:
                continue
            before[slab, gap] = previous
            if slab == last and gap[0] <= goal <= gap[1]:
                chain = [gap]
                for slab in range(last, first, -1):
                    chain.append(before[slab, chain[-1]])
                return chain[::-1]
            for following in self._gaps(slab + 1) if slab < last else ():
                if shared := _overlap(gap, following):
                    straight = _overlap(levels, following)
                    level = _clamped(y, straight or shared)
                    spent = cost + abs(level - y) + _TURN_COST * (not straight)
                    entry = level, straight or shared, spent, following, gap
                    heapq.heappush(queue, (spent + abs(goal - level), rank - 1, *entry))
        return []

    def _corners(self, left: Point, right: Point, output: Point) -> list[Point]:
        """The wire keeps each level for as long as the gaps allow, and turns just before what is in its way."""
        if not (gaps := self._search(left, right)):
            return []
        runs: list[tuple[int, Span]] = []  # the slab in which each ends, and the levels that suit all of it
        levels, y = (left[1], left[1]), left[1]
        for slab, (gap, following) in enumerate(pairwise([*gaps, (right[1], right[1])]), self._slab(left[0])):
            if not (shared := _overlap(levels, following)):
                runs.append((slab, levels))
                shared = _overlap(gap, following)
            assert shared
            levels = shared
        rooms = [(max(self._edges[slab], left[0]), min(self._edges[slab + 1], right[0])) for slab, _ in runs]
        corners: list[Point] = []
        for number, room in enumerate(rooms):
            level = right[1]
            if number + 1 < len(runs):
                level = self._lane("y", y, runs[number + 1][1], (room[0], rooms[number + 1][1]), output)
            x = self._lane("x", room[1], room, (min(y, level), max(y, level)), output)
            corners += [(x, y), (x, level)]
            y = level
        return corners

    def _lane(self, axis: str, wanted: float, room: Span, length: Span, output: Point) -> float:
        """The nearest place in `room` where a straight piece does not lie on the wire of another output."""
        nearest = _clamped(wanted, room)
        for place in (nearest + side * step * _LANE for step in range(8) for side in (-1, 1)):
            taken = self._lanes[axis, round(place / _LANE)]
            if room[0] <= place <= room[1] and not any(by != output and _overlap(part, length) for part, by in taken):
                taken.append((length, output))
                return place
        return nearest


def _overlap(a: Span, b: Span) -> Span | None:
    low, high = max(a[0], b[0]), min(a[1], b[1])
    return (low, high) if low <= high else None


def _clamped(number: float, span: Span) -> float:
    return min(max(number, span[0]), span[1])


def _pieces(curve: Curve) -> list[Box]:
    """Small boxes that cover one cubic piece."""
    xs, ys = ([p * a + q * b + r * c + s * d for p, q, r, s in _WEIGHTS] for a, b, c, d in zip(*curve, strict=True))
    return [
        Box(min(x0, x1) - 2, min(y0, y1) - 2, abs(x1 - x0) + 4, abs(y1 - y0) + 4)
        for (x0, y0), (x1, y1) in pairwise(zip(xs, ys, strict=True))
    ]


def _rounded(points: list[Point]) -> Curve:
    """A line through points, with its corners rounded."""
    curve = [points[0]]
    for before, corner, after in zip(points, points[1:], points[2:], strict=False):
        entry = _towards(corner, before)
        curve += [curve[-1], entry, entry, corner, corner, _towards(corner, after)]
    return [*curve, curve[-1], points[-1], points[-1]]


def _towards(corner: Point, other: Point) -> Point:
    part = min(0.5, _CORNER / (math.dist(corner, other) or 1))
    return corner[0] + part * (other[0] - corner[0]), corner[1] + part * (other[1] - corner[1])
