"""PLY. trimesh misreads binary faces of mixed sizes, fails on some sound files, and passes over damage."""

import io
import math
import re
import struct
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from kernelgraph.formats import geometry, parts, polygons, precision
from kernelgraph.formats.files import check_numbers, decoded
from kernelgraph.formats.parts import Part
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array, Bundle

_CODES = dict(zip("char uchar short ushort int uint float double".split(), "bBhHiIfd", strict=True))  # noqa: SIM905
_TYPE_NAMES = {np.dtype(code): name for name, code in _CODES.items()}
_CODES |= {np.dtype(code).name: code for code in "bBhHiIqQefd"}
_NORMALS = [("nx", "ny", "nz"), ("normal_x", "normal_y", "normal_z")]
_COLORS = [("red", "green", "blue"), ("diffuse_red", "diffuse_green", "diffuse_blue"), ("r", "g", "b")]
_UVS = [("s", "t"), ("texture_u", "texture_v"), ("texture_s", "texture_t"), ("u", "v")]
_SIZES = " sizes"  # A list is two columns: its sizes, whose name ends in this, and then its values end to end.
_Lines = list[tuple[int, list[str]]]  # the number and the words of each


class _Element(NamedTuple):
    name: str
    rows: int
    codes: dict[str, str]  # the type of each column, as `struct` and NumPy spell it


def parse(data: bytes, path: Path) -> list[Part]:
    binary = re.match(rb"(.*?format binary_(big)?.*?end_header[ \t]*\r?\n)", data[:100_000], re.DOTALL)
    text = decoded(binary[1].replace(b"\0", b" ") if binary else data)
    lines = [(number, line.split()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    end = next((k for k, (_, words) in enumerate(lines) if words == ["end_header"]), None)
    if end is None or lines[0][1] not in (["ply"], ["PLY"]):
        raise InputError("this is not a PLY file, which starts with 'ply' and has a line 'end_header'")
    elements = _elements(lines[1:end])
    if binary:
        body = io.BytesIO(data[binary.end() :])
        tables = {element.name: _binary_table(body, element, ">" if binary[2] else "<") for element in elements}
    else:
        tables = _text_tables(lines[end + 1 :], elements)
    for _, words in lines[:end]:
        match words:
            case ["comment", "array", element, name, *shape] if element in tables and "".join(shape).isdecimal():
                _regroup(tables[element], name, tuple(map(int, shape)))
    return [_part(tables, path)]


def _elements(header: _Lines) -> list[_Element]:
    """Those that hold anything."""
    elements: list[_Element] = []
    for number, words in header:
        match words:
            case ["element", name, rows] if rows.isdecimal():
                elements.append(_Element(name, int(rows), {}))
            case ["property", kind, name] if elements and kind in _CODES and name not in elements[-1].codes:
                elements[-1].codes[name] = _CODES[kind]
            case ["property", "list", size, kind, name] if elements and {size, kind} <= _CODES.keys():
                elements[-1].codes.update({name + _SIZES: _CODES[size], name: _CODES[kind]})
            case ["element" | "property", *_]:
                raise InputError("this is not a line of a PLY header", line=number, source=" ".join(words)[:200])
    return [element for element in elements if element.rows and element.codes]


def _row(element: _Element, take: Callable[[str, int], Sequence[Any]]) -> list[Sequence[Any]]:
    """The cells of each column. `take` gives so many more numbers of a type."""
    row, count = [], 1
    for name, code in element.codes.items():
        row.append(take(code, count))
        count = int(row[-1][0]) if name.endswith(_SIZES) else 1
    return row


def _table(element: _Element, rows: Iterable[list[Sequence[Any]]]) -> Bundle:
    columns: list[list[Any]] = [[] for _ in element.codes]
    for row in rows:
        for column, cells in zip(columns, row, strict=True):
            column += cells
    pairs = zip(element.codes.items(), columns, strict=True)
    table = {name: _typed(np.array(column, float), code) for (name, code), column in pairs}
    if all(element.codes.get(axis) == "f" for axis in "xyz"):
        exact = dict(zip(element.codes, columns, strict=True))
        table |= zip("xyz", precision.narrowed(np.array([exact[axis] for axis in "xyz"], float).T).T, strict=True)
    return table


def _typed(numbers: Array, code: str) -> Array:
    """Text can hold numbers that its declared type cannot, and they are kept."""
    typed = numbers.astype(code)
    return typed if typed.dtype.kind == "f" or np.array_equal(typed, numbers) else numbers


def _text_tables(lines: _Lines, elements: list[_Element]) -> dict[str, Bundle]:
    if len(lines) != (count := sum(element.rows for element in elements)):
        raise InputError(f"the header promises {count} rows, but {len(lines)} follow it; the file may be cut short")

    def row(element: _Element, number: int, words: list[str]) -> list[Sequence[Any]]:
        width = 0

        def take(code: str, count: int) -> Sequence[str]:
            nonlocal width
            width += count
            return words[width - count : width] or ["0"][:count]  # past the end, a size counts as 0

        check_numbers(words, number)
        cells = _row(element, take)
        if width != len(words):
            raise InputError(f"the header promises {width} numbers here, not {len(words)}", line=number)
        return cells

    rest = iter(lines)
    return {e.name: _table(e, (row(e, *next(rest)) for _ in range(e.rows))) for e in elements}


def _binary_table(body: io.BytesIO, element: _Element, order: str) -> Bundle:
    def take(code: str, count: int) -> Sequence[Any]:
        layout = struct.Struct(f"{order}{count}{code}")
        if len(chunk := body.read(layout.size)) < layout.size:
            raise InputError("the file is shorter than its header promises; it may be cut short")
        return layout.unpack(chunk)

    # Most often each list is as long as the first, and then NumPy reads all the rows at once.
    start, first = body.tell(), zip(element.codes.items(), _row(element, take), strict=True)
    layout = np.dtype([(name, order + code, (len(cells),)) for (name, code), cells in first])
    if (end := start + layout.itemsize * element.rows) <= len(body.getvalue()):
        rows = np.frombuffer(body.getvalue(), layout, element.rows, start)
        if all((rows[name] == rows[name][0]).all() for name in element.codes if name.endswith(_SIZES)):
            body.seek(end)
            return {name: rows[name].astype(code).ravel() for name, code in element.codes.items()}
    body.seek(start)
    return _table(element, (_row(element, take) for _ in range(element.rows)))


def _regroup(table: Bundle, name: str, shape: tuple[int, ...]) -> None:
    """Joins the columns that `encode` made of one attribute."""
    if math.prod(shape) <= len(table):
        columns = _vectors(table, [tuple(f"{name}_{k}" for k in range(math.prod(shape)))])
        table |= {} if columns is None else {name: columns.reshape(-1, *shape)}


def _part(tables: dict[str, Bundle], path: Path) -> Part:
    vertices, faces = tables.get("vertex", {}), tables.get("face", {})
    points = _vectors(vertices, [("x", "y", "z")]) if vertices else np.zeros((0, 3), np.float32)
    if points is None:
        raise InputError("its vertices need the properties x, y and z")
    points = points.astype(np.result_type(points.dtype, np.float32), copy=False)
    sizes, corners = _lists(faces)
    places = geometry.triangle_corners(points, sizes, corners)
    strips = _strip_triangles(*_lists(tables.get("tristrips", {})))
    part = Part(points, np.concatenate([corners[places], strips]))
    if (edges := _vectors(tables.get("edge", {}), [("vertex1", "vertex2")])) is not None:
        part.lines = edges.astype(int)
    if (normals := _vectors(vertices, _NORMALS)) is not None:
        part.at_points["normals"] = normals
    if (colors := _vectors(vertices, _COLORS)) is not None:
        part.at_points["colors"] = geometry.unit_colors(colors)
    elif (colors := _vectors(faces, _COLORS)) is not None:
        colors = geometry.unit_colors(colors).repeat(sizes, axis=0)
        part.at_points["colors"] = geometry.per_point(colors, corners, len(points))
    uvs = _vectors(vertices, _UVS[:-1] if "w" in vertices else _UVS)  # u, v and w are a velocity
    if not len(strips) and (at_corners := _corner_uvs(faces, sizes)) is not None:
        part.at_corners["uvs"] = at_corners[places]
    elif uvs is not None:
        part.at_points["uvs"] = uvs
    part.at_points = _others(vertices, path) | part.at_points
    if not len(strips):
        face = np.repeat(np.arange(len(sizes)), np.maximum(sizes - 2, 0))
        others = _others(faces, path).items()
        part.at_triangles = {name + "_" * (name in part.at_points): values[face] for name, values in others}
        part.at_triangles |= polygons.marks(sizes, places)
    return part


def _corner_uvs(faces: Bundle, sizes: Array) -> Array | None:
    """A face with no texture has an empty list."""
    counts = faces.get("texcoord" + _SIZES)
    if counts is None or not counts.any() or not ((counts == 2 * sizes) | (counts == 0)).all():
        return None
    uvs = np.zeros((sizes.sum(), 2))
    uvs[np.repeat(faces.pop("texcoord" + _SIZES) > 0, sizes)] = faces.pop("texcoord").reshape(-1, 2)
    return uvs


def _others(table: Bundle, path: Path) -> Bundle:
    """The properties that have not been taken out of a table."""
    others = {}
    for name, values in table.items():
        sizes = table.get(name + _SIZES)
        if sizes is not None and (sizes != sizes[0]).any():
            parts.warn(path, f"'{name}' is left out, since its lists differ in length")
        elif values.size and not name.endswith(_SIZES):
            values = values if sizes is None else values.reshape(len(sizes), -1)
            others[parts.own_name(name, values)] = values
    return others


def _vectors(table: Bundle, spellings: Sequence[tuple[str, ...]]) -> Array | None:
    """Takes their columns out of the table."""
    names = next((names for names in spellings if table.keys() >= set(names)), None)
    return np.column_stack([table.pop(name) for name in names]) if names else None


def _lists(table: Bundle) -> tuple[Array, Array]:
    """Takes out the sizes and the values of the lists of points, whose name varies from one program to the next."""
    for name in ("vertex_indices", "vertex_index", *table):
        if name + _SIZES in table:
            return table.pop(name + _SIZES).astype(int), table.pop(name).astype(int)
    return np.zeros(0, int), np.zeros(0, int)


def _strip_triangles(sizes: Array, corners: Array) -> Array:
    """A strip ends with its list, or at -1. Every second triangle is listed the other way round."""
    corners = np.insert(corners, np.cumsum(sizes), -1)
    at = np.arange(len(corners) - 2)
    is_odd = (at - 1 - np.maximum.accumulate(np.where(corners[at] == -1, at, -1))) % 2
    triangles = corners[np.column_stack([at + is_odd, at + 1 - is_odd, at + 2])]
    is_joint = (triangles == -1) | (triangles == np.roll(triangles, 1, axis=1))  # a repeated point joins two strips
    return np.compress(~is_joint.any(axis=1), triangles, axis=0)


def encode(part: Part) -> tuple[bytes, list[str]]:
    """Binary. A column of two axes is a list, and has a row for each corner of each face."""
    found = parts.take_faces(part)
    vertices = dict(zip("xyz", part.points.T, strict=True))
    faces = {"vertex_indices": found.corners(part.triangles)[:, None]}
    counter = np.dtype("u1" if found.sizes.max(initial=0) < 128 else "i4")
    if (normals := part.at_points.pop("normals", None)) is not None:
        vertices |= zip(_NORMALS[0], normals.T, strict=True)
    if (colors := part.at_points.pop("colors", None)) is not None:
        vertices |= zip(_COLORS[0], np.rint(colors * 255).astype(np.uint8).T, strict=True)
    uvs, at_corners = parts.take_uvs(part)
    if uvs is not None and at_corners:
        faces["texcoord"] = found.corners(uvs).astype(np.float32)
    elif uvs is not None:
        vertices |= zip(_UVS[0], uvs.astype(np.float32).T, strict=True)

    header, body, lost = ["ply", "format binary_little_endian 1.0"], [], parts.names(part.at_corners)
    elements = [("vertex", vertices, part.at_points), ("face", faces, part.at_triangles)]
    elements += [("edge", {"vertex1": part.lines[:, 0], "vertex2": part.lines[:, 1]}, {})] * bool(len(part.lines))
    for element, table, others in elements:
        for name, given in others.items():
            values, shape = _storable(given), given.shape[1:]
            columns = {f"{name}_{k}" if shape else name: c for k, c in enumerate(values.reshape(len(given), -1).T)}
            if len(name.split()) != 1 or columns.keys() & table.keys():
                lost.append(f"'{name}'")
                continue
            lost += [f"the last digits of '{name}'"] * (not np.array_equal(values.astype(given.dtype), given, True))
            header[2:2] = [f"comment array {element} {name} {' '.join(map(str, shape))}"] * bool(shape)
            table |= columns
        sizes = found.sizes if element == "face" else np.zeros(len(next(iter(table.values()))), int)
        header.append(f"element {element} {len(sizes)}")
        for name, column in table.items():
            kind = f"list {_TYPE_NAMES[counter]} " * (column.ndim - 1) + _TYPE_NAMES[column.dtype]
            header.append(f"property {kind} {name}")
        body.append(_packed(list(table.values()), sizes, counter))
    return "\n".join([*header, "end_header\n"]).encode() + b"".join(body), lost


def _packed(columns: list[Array], sizes: Array, counter: DTypeLike) -> bytes:
    """The rows, whose lists have these numbers of corners. Those of each size are packed together."""
    firsts, groups, lengths = np.cumsum(sizes) - sizes, [], np.zeros(len(sizes), int)
    for size in np.flatnonzero(np.bincount(sizes)):
        rows, fields = np.flatnonzero(sizes == size), list[Array]()
        for column in columns:
            if column.ndim > 1:
                lists = column[firsts[rows, None] + np.arange(size)].reshape(len(rows), -1)
                fields += [np.full(len(rows), lists.shape[1], counter), lists]
            else:
                fields.append(column[rows])
        records = np.rec.fromarrays(fields, [("", field.dtype.newbyteorder("<"), field.shape[1:]) for field in fields])
        if len(rows) == len(sizes):
            return records.tobytes()
        lengths[rows] = records.itemsize
        groups.append((rows, np.frombuffer(records.tobytes(), np.uint8).reshape(len(rows), -1)))
    data, starts = np.empty(lengths.sum(), np.uint8), np.cumsum(lengths) - lengths
    for rows, packed in groups:
        data[starts[rows, None] + np.arange(packed.shape[1])] = packed
    return data.tobytes()


def _storable(values: Array) -> Array:
    """In one of PLY's own types, which are all that other programs read."""
    if values.dtype in _TYPE_NAMES:
        return values
    if values.dtype.kind in "iu":
        return values.astype(np.int32 if np.array_equal(values.astype(np.int32), values) else float)
    return values.astype(np.uint8 if values.dtype == bool else np.float32 if values.itemsize < 4 else float)
