"""NanoVDB files. Warp checks, builds and packs their grids, so the table of formats must not import this."""

import struct
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import warp as wp

from kernelgraph.formats import grids
from kernelgraph.formats.grids import LEAF, LEVELS, Block, Grid
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array, Bundle
from kernelgraph.runtime.devices import start_warp

# Where a grid's header has each of these, in bytes.
_INDEX, _SIZE, _NAME, _AXES, _ORIGIN, _TYPE, _TREE = 24, 32, 40, 384, 528, 636, 672
_LONGEST_NAME = 255
_ELEMENTS = {1: np.dtype("<f4"), 6: np.dtype("(3,)<f4")}


def selected(volume: Bundle, name: str) -> Bundle:
    """Checks a file, and gives one in which the grid with this name comes first."""
    buffers = _buffers(volume)
    names = [bytes(buffer[_NAME:][:_LONGEST_NAME]).partition(b"\0")[0].decode() for buffer in buffers]
    number = grids.chosen(names, name)
    return _as_volume(packed({name: buffers[number]})) if number else volume


def of_grid(grid: Grid) -> Bundle:
    """A volume with any linear transform, and any background."""
    if grid.is_upright and np.ptp(grid.background) == 0:
        background = np.asarray(grid.background.flat[0], np.float32)
        return {
            "values": grid.values,
            "origin": grid.origin,
            "voxel_size": grid.axes[0, 0, ...],
            "background": background,
        }
    return _as_volume(packed({"": buffer_of(grid)}))


def to_grid(volume: Bundle) -> Grid:
    if "nanovdb" not in volume:
        return grids.of_bundle(volume)
    buffer = _buffers(volume)[0]
    if (element := _ELEMENTS.get(struct.unpack_from("<I", buffer.data, _TYPE)[0])) is None:
        raise InputError("only a NanoVDB grid of floats or of vec3 can be converted; write a .nvdb file")
    root = _TREE + struct.unpack_from("<q", buffer.data, _TREE + 24)[0]
    background = np.asarray(np.frombuffer(buffer, element, 1, root + 28)[0])
    axes, origin = np.frombuffer(buffer, "<f8", 9, _AXES).reshape(3, 3).T, np.frombuffer(buffer, "<f8", 3, _ORIGIN)
    return grids.from_blocks(list(_blocks(buffer, root, element, background)), origin, axes, background)


def buffer_of(source: Grid | Bundle) -> Array:
    """One grid, as NanoVDB lays it out in memory."""
    if not isinstance(source, Grid):
        return _buffers(source)[0] if "nanovdb" in source else buffer_of(grids.of_bundle(source))
    start_warp()
    corners, values = source.leaves()
    if not len(corners):  # Warp cannot build an empty grid
        corners, values = np.zeros((1, 3), int), np.full((1, *values.shape[1:]), source.background, np.float32)
    volume = wp.Volume.allocate_by_tiles(
        wp.array(corners.astype(np.int32), device="cpu"),
        bg_value=wp.vec3(*source.background.tolist()) if source.background.ndim else float(source.background),
        translation=source.origin.tolist(),
        transform=source.axes.T.ravel().tolist(),
        device="cpu",
    )
    buffer: Array = volume.array().numpy().copy()
    rows = np.empty_like(values, np.float32)
    rows[np.lexsort(volume.get_tiles().numpy().T[::-1])] = values  # in the order of the grid's leaves
    head = _aligned(88 + 2 * rows[0, 0].nbytes)
    first = _TREE + struct.unpack_from("<q", buffer.data, _TREE)[0]
    leaves = buffer[first:][: len(rows) * (head + rows[0].nbytes)].reshape(len(rows), -1)
    leaves[:, head:] = rows.reshape(len(rows), -1).view(np.uint8)
    return buffer


def packed(named: Mapping[str, Array], compressed: bool = False) -> bytes:
    """The file that holds these grids."""
    buffers = [buffer.copy() for buffer in named.values()]
    for number, (name, buffer) in enumerate(zip(named, buffers, strict=True)):
        if not name.isascii() or len(name) > _LONGEST_NAME:
            raise InputError(f"the name of a NanoVDB grid has at most {_LONGEST_NAME} letters, with no accents")
        struct.pack_into("<q", buffer.data, 8, -1)  # no checksum, since the header changes
        struct.pack_into("<2I", buffer.data, _INDEX, number, len(buffers))
        struct.pack_into(f"{_LONGEST_NAME + 1}s", buffer.data, _NAME, name.encode())
    with tempfile.TemporaryDirectory() as folder:
        volume = wp.Volume(wp.array(np.concatenate(buffers), device="cpu"))
        volume.save_to_nvdb(file := Path(folder, "grids.nvdb"), "zip" if compressed else "none")
        return file.read_bytes()


def _as_volume(file: bytes) -> Bundle:
    return {"nanovdb": np.frombuffer(file, np.uint8)}


def _buffers(volume: Bundle) -> list[Array]:
    start_warp()
    try:
        loaded = wp.Volume.load_from_nvdb(volume["nanovdb"].tobytes(), "cpu")
    except RuntimeError as error:
        if isinstance(error.__cause__, ImportError):
            raise InputError("it is compressed with Blosc; run: pip install blosc") from None
        raise
    rest, buffers = loaded.array().numpy().copy(), []
    while len(rest) > _TREE and (size := struct.unpack_from("<Q", rest, _SIZE)[0]):
        buffers.append(rest[:size])
        rest = rest[size:]
    return buffers


def _aligned(size: int, to: int = 32) -> int:
    return -(-size // to) * to


def _blocks(buffer: Array, root: int, element: np.dtype[np.generic], background: Array) -> Iterator[Block]:
    """Each node has a header, which ends with two values and two floats of statistics, and then a table."""
    statistics = 2 * element.itemsize + 8

    def node(at: int, corner: Array, level: int) -> Iterator[Block]:
        if level == len(LEVELS):
            values = np.frombuffer(buffer, element, LEAF**3, at + _aligned(80 + statistics))
            yield Block(corner, LEAF, values.reshape(LEAF, LEAF, LEAF, *element.shape))
            return
        count, step = LEVELS[level][0] ** 3, _aligned(element.itemsize, 8)
        has_child = np.unpackbits(buffer[at + 32 + count // 8 :][: count // 8], bitorder="little").view(bool)
        table = buffer[at + _aligned(32 + count // 4 + statistics) :][: count * step].reshape(count, step)
        values = np.frombuffer(table[:, : element.itemsize].tobytes(), element)
        yield from grids.tiles(corner, level, values, has_child, background)
        slots = np.flatnonzero(has_child)
        for offset, child in zip(table.view("<i8")[slots, 0], grids.corners(corner, level, slots), strict=True):
            yield from node(at + int(offset), child, level + 1)

    for number in range(*struct.unpack_from("<I", buffer.data, root + 24)):
        entry = root + _aligned(28 + element.itemsize + statistics) + 32 * number
        key, offset = struct.unpack_from("<Qq", buffer.data, entry)
        corner = (np.array([key >> 42, key >> 21, key], np.uint64) % 2**20 << 12).astype(np.int32)
        if offset:
            yield from node(root + offset, corner, 0)
        elif ((value := np.frombuffer(buffer, element, 1, entry + 20)[0]) != background).any():
            yield Block(corner, 4096, value)
