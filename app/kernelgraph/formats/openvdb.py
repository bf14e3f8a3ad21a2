"""OpenVDB files. OpenVDB itself has no wheels, so the format is read and written here."""

import io
import math
import struct
import uuid
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np

from kernelgraph.formats import grids
from kernelgraph.formats.grids import LEAF, LEVELS, Block, Grid
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array

SIGNATURE = b" BDV\0\0\0\0"
_VERSION, _OLDEST = 224, 222
_ZIP, _ONLY_ACTIVE, _BLOSC = 1, 2, 4  # flags of a grid's compression
_TOP = 4096  # voxels along the side of a child of the root
_HALF = "_HalfFloat"
_TREES = {
    f"Tree_{name}_5_4_3": np.dtype(element)
    for name, element in {
        "float": "<f4",
        "double": "<f8",
        "int32": "<i4",
        "vec3s": "(3,)<f4",
        "vec3d": "(3,)<f8",
    }.items()
}


class _Stream(io.BytesIO):
    def take(self, size: int) -> bytes:
        if len(data := self.read(size)) != size:
            raise EOFError("it ends too soon")
        return data

    def numbers(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}")))

    def array(self, element: Any, count: int) -> Array:
        return np.frombuffer(self.take(np.dtype(element).itemsize * count), element)

    def text(self) -> str:
        return self.take(*self.numbers("I")).decode(errors="replace")

    def mask(self, count: int) -> Array:
        return np.unpackbits(self.array(np.uint8, count // 8), bitorder="little").view(bool)

    def skip_metadata(self) -> None:
        for _ in range(3 * self.numbers("I")[0]):  # each has a name, a type and a value
            self.text()


def read(data: bytes, name: str) -> Grid:
    stream = _Stream(data)
    if stream.read(8) != SIGNATURE:
        raise InputError("this is not an OpenVDB file")
    version, _, _, has_offsets = stream.numbers("3I?")
    if version < _OLDEST or not has_offsets:
        raise InputError("this file is older than OpenVDB 2, or was saved as a stream; save it again as a file")
    stream.take(36)  # its UUID
    stream.skip_metadata()
    listed = {}
    for _ in range(*stream.numbers("I")):
        key, tree, parent, (start, _, end) = stream.text(), stream.text(), stream.text(), stream.numbers("3q")
        listed[key] = tree, parent, start
        stream.take(end - stream.tell())
    names = [key.partition("\x1e")[0] for key in listed]  # a number follows a name that several grids have
    tree, parent, start = list(listed.values())[grids.chosen(names, name)]
    compression, origin, axes = _head(stream, start)
    if parent:  # whose voxels it shares
        tree, _, start = listed[parent]
        compression = _head(stream, start)[0]
    voxels = _Tree(stream, tree, compression)
    return grids.from_blocks(list(voxels.blocks()), origin, axes, voxels.background)


def _head(stream: _Stream, start: int) -> tuple[int, Array, Array]:
    """A grid's compression, origin and axes."""
    stream.seek(start)
    (compression,) = stream.numbers("I")
    stream.skip_metadata()
    kind = stream.text()
    if kind in ("AffineMap", "UnitaryMap"):
        matrix = stream.array("<f8", 16).reshape(4, 4)
        return compression, matrix[3, :3], matrix[:3, :3]
    if kind.removeprefix("Uniform") not in ("ScaleMap", "ScaleTranslateMap", "TranslationMap"):
        raise InputError(f"the grid's transform is a {kind[:40]!r}; resample it to one that is linear")
    origin = stream.array("<f8", 3) if "Translat" in kind else np.zeros(3)
    return compression, origin, np.diag(stream.array("<f8", 15)[:3]) if "Scale" in kind else np.eye(3)


class _Tree:
    """The file has all its nodes, depth first, and then the values of its leaves in the same order."""

    def __init__(self, stream: _Stream, kind: str, compression: int) -> None:
        if (element := _TREES.get(kind.removesuffix(_HALF))) is None:
            raise InputError(f"the grid is a {kind[:40]!r}; name one that holds floats or vectors")
        self.stream, self.compression, self.element = stream, compression, element
        self.is_half = kind.endswith(_HALF) and element.base.kind == "f"
        self.stored = np.dtype(("<f2", element.shape)) if self.is_half else element
        stream.numbers("I")  # the number of buffers, which is 1
        self.background = self._value()
        self._leaves: list[Array] = []

    def blocks(self) -> Iterator[Block]:
        stream = self.stream
        tiles, children = stream.numbers("2I")
        for _ in range(tiles):
            corner, value, _ = stream.array("<i4", 3), self._value(), stream.take(1)
            if (value != self.background).any():
                yield Block(corner, _TOP, value)
        for _ in range(children):
            yield from self._node(stream.array("<i4", 3), 0)
        for corner in self._leaves:
            yield Block(corner, LEAF, self._values(LEAF**3).reshape(LEAF, LEAF, LEAF, *self.element.shape))

    def _node(self, corner: Array, level: int) -> Iterator[Block]:
        has_child = self.stream.mask(count := LEVELS[level][0] ** 3)
        yield from grids.tiles(corner, level, self._values(count), has_child, self.background)
        for child in grids.corners(corner, level, np.flatnonzero(has_child)):
            if level == 0:
                yield from self._node(child, 1)
            else:
                self.stream.take(LEAF**3 // 8)  # its mask, which comes again with its values
                self._leaves.append(child)

    def _value(self) -> Array:
        return np.asarray(self.stream.array(self.element, 1)[0])

    def _values(self, count: int) -> Array:
        """Those of a node. A code says how its inactive ones are stored: as one or two values, or with the others."""
        active, (code,) = self.stream.mask(count), self.stream.numbers("B")
        values = np.empty(count, self.element)
        values[:] = self._value() if code in (2, 4, 5) else -self.background if code else self.background
        if code in (3, 4, 5):
            other = self._value() if code == 5 else self.background
            values[self.stream.mask(count)] = other
        if code == 6 or not self.compression & _ONLY_ACTIVE:
            return self._unpacked(count)
        values[active] = self._unpacked(int(np.count_nonzero(active)))
        return values

    def _unpacked(self, count: int) -> Array:
        stream, size = self.stream, count * self.stored.itemsize
        is_packed = self.compression & (_ZIP | _BLOSC) and (count or not self.is_half)
        if not is_packed or (length := stream.numbers("q")[0]) <= 0:
            return stream.array(self.stored, count)
        if self.compression & _BLOSC:
            import imagecodecs

            data = imagecodecs.blosc_decode(stream.take(length), out=max(size, 128))  # short data is padded
        else:
            data = zlib.decompressobj().decompress(stream.take(length), size + 1)
        return np.frombuffer(data, self.stored, count)


def write(file: BinaryIO, named: Mapping[str, Grid]) -> None:
    """The voxels that differ from the background are the active ones."""
    file.write(SIGNATURE + struct.pack("<3I?", _VERSION, 10, 0, True) + str(uuid.uuid4()).encode())
    file.write(struct.pack("<2I", 0, len(named)))
    for name, grid in named.items():
        file.write(_text(name) + _text(f"Tree_{'vec3s' if grid.background.ndim else 'float'}_5_4_3") + _text(""))
        nodes, leaves = _packed_tree(grid)
        head = struct.pack("<I", _ZIP | _ONLY_ACTIVE) + _metadata(name, grid) + _transform(grid) + nodes
        start = file.tell() + 24
        file.write(struct.pack("<3q", start, start + len(head), start + len(head) + sum(map(len, leaves))))
        file.writelines([head, *leaves])


def _text(text: str | bytes) -> bytes:
    data = text.encode() if isinstance(text, str) else text
    return struct.pack("<I", len(data)) + data


def _metadata(name: str, grid: Grid) -> bytes:
    is_fog = not (grid.background.ndim or grid.background or (grid.values < 0).any())
    entries: list[tuple[str, str, str | bytes]] = [
        ("name", "string", name),
        ("class", "string", "fog volume" if is_fog else "unknown"),
        ("file_bbox_min", "vec3i", struct.pack("<3i", 0, 0, 0)),
        ("file_bbox_max", "vec3i", struct.pack("<3i", *(side - 1 for side in grid.values.shape[:3]))),
    ]
    return struct.pack("<I", len(entries)) + b"".join(_text(part) for entry in entries for part in entry)


def _transform(grid: Grid) -> bytes:
    if not grid.is_upright:
        matrix = np.column_stack([np.vstack([grid.axes, grid.origin]), [0, 0, 0, 1]])
        return _text("AffineMap") + matrix.astype("<f8").tobytes()
    size = grid.axes[0, 0]
    scales = np.repeat([size, size, 1 / size, 1 / size**2, 0.5 / size], 3)
    return _text("UniformScaleTranslateMap") + struct.pack("<18d", *grid.origin, *scales)


def _packed_tree(grid: Grid) -> tuple[bytes, list[bytes]]:
    """Its nodes, and the values of each of its leaves."""
    corners, values = grid.leaves()
    active = (values != grid.background).reshape(len(values), LEAF**3, math.prod(values.shape[2:])).any(2)
    leaves = []

    def node(members: Array, level: int) -> Iterator[bytes]:
        if level == len(LEVELS):
            (leaf,) = members
            yield (mask := _mask(active[leaf]))
            leaves.append(mask + _packed(values[leaf, active[leaf]].astype("<f4").tobytes()))
            return
        count, side = LEVELS[level]
        slots = np.ravel_multi_index(tuple((corners[members] // side % count).T), (count,) * 3)
        has_child = np.bincount(slots, minlength=count**3) > 0
        yield _mask(has_child) + bytes(count**3 // 8) + _packed(b"")
        for slot in np.flatnonzero(has_child):
            yield from node(members[slots == slot], level + 1)

    tops, owners = np.unique(corners // _TOP * _TOP, axis=0, return_inverse=True)
    parts = [struct.pack("<I", 1), grid.background.astype("<f4").tobytes(), struct.pack("<2I", 0, len(tops))]
    for number, top in enumerate(tops):
        parts += [struct.pack("<3i", *top), *node(np.flatnonzero(owners == number), 0)]
    return b"".join(parts), leaves


def _mask(bits: Array) -> bytes:
    return np.packbits(bits, bitorder="little").tobytes()


def _packed(data: bytes) -> bytes:
    """A node's active values, after the code which says that the others are the background."""
    small = zlib.compress(data, 1)
    return b"\0" + (
        struct.pack("<q", len(small)) + small if len(small) < len(data) else struct.pack("<q", -len(data)) + data
    )
