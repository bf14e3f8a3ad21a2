"""How a geometry bundle holds copies of shapes, each shape only once.

Beside its own attributes, a bundle may have sets of copies, numbered from 0. Set 0 has the shape's attributes as
`shape0_NAME`, and one value for each copy as `copies0_NAME`. Its `matrix0`, if any, is applied to the whole set.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from kernelgraph.model.values import Array

REALIZE = "geometry.realize"  # the node that converts copies for an input that needs real points
PLACING = ("points", "orientations", "scales")  # the attributes that say where a copy is
Item = TypeVar("Item")  # an array, or a Value


@dataclass(frozen=True)
class Copies(Generic[Item]):
    shape: dict[str, Item]  # geometry with no copies of its own
    each: dict[str, Item]  # `points`, and any of `orientations`, `scales`, `colors`, `velocities` and others
    matrix: Item | None = None


def has_copies(bundle: Mapping[str, object]) -> bool:
    return "copies0_points" in bundle and "shape0_points" in bundle


def split(bundle: Mapping[str, Item]) -> tuple[dict[str, Item], list[Copies[Item]]]:
    """The bundle's own attributes, and its sets of copies. With only copies, there are no `points` of its own."""
    own, sets = dict(bundle), list[Copies[Item]]()

    def take(prefix: str) -> dict[str, Item]:
        return {name.removeprefix(prefix): own.pop(name) for name in list(own) if name.startswith(prefix)}

    while f"copies{(k := len(sets))}_points" in own and f"shape{k}_points" in own:
        sets.append(Copies(take(f"shape{k}_"), take(f"copies{k}_"), own.pop(f"matrix{k}", None)))
    return own, sets


def joined(own: Mapping[str, Item], sets: Iterable[Copies[Item]]) -> dict[str, Item]:
    """The reverse of `split`."""
    bundle = dict(own)
    for k, copies in enumerate(sets):
        bundle |= {f"shape{k}_{name}": item for name, item in copies.shape.items()}
        bundle |= {f"copies{k}_{name}": item for name, item in copies.each.items()}
        bundle |= {} if copies.matrix is None else {f"matrix{k}": copies.matrix}
    return bundle


def unit_quaternions(orientations: Array) -> Array:
    """One of length zero is no rotation."""
    lengths = np.linalg.norm(orientations, axis=1, keepdims=True)
    return np.where(lengths == 0, np.array([0, 0, 0, 1], orientations.dtype), orientations / (lengths + (lengths == 0)))


def matrices(copies: Copies[Array]) -> Array:
    """For each copy, the 4 × 4 matrix from the shape to the world, with its translation in the last column."""
    each = copies.each
    placed = np.tile(np.eye(4), (len(each["points"]), 1, 1))
    placed[:, :3, 3] = each["points"]
    if "orientations" in each:
        x, y, z, w = unit_quaternions(each["orientations"].astype(float)).T
        cross = np.array([[0 * w, -z, y], [z, 0 * w, -x], [-y, x, 0 * w]]).transpose(2, 0, 1)
        placed[:, :3, :3] += 2 * (w[:, None, None] * cross + cross @ cross)
    if "scales" in each:
        placed[:, :3, :3] *= each["scales"][:, None] if each["scales"].ndim == 2 else each["scales"][:, None, None]
    return placed if copies.matrix is None else copies.matrix @ placed
