"""STL, binary or text."""

import re
from pathlib import Path

import numpy as np

from kernelgraph.formats import parts, precision
from kernelgraph.formats.files import check_numbers, decoded
from kernelgraph.formats.parts import Part
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array

_HEAD = 84  # bytes: a comment, and then the number of facets
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_PADDING = b"\0\x1a\xff \t\r\n"


def parse(data: bytes, path: Path) -> list[Part]:
    # A binary file may start with "solid" too. In a text file, the bytes of the count make a huge number.
    count, room = int.from_bytes(data[_HEAD - 4 : _HEAD], "little"), (len(data) - _HEAD) // _FACET.itemsize
    if re.search(rb"(?i)\sendloop\s+end ?facet\s", data[:10_000]):
        corners = _corners(decoded(data.replace(b"\0", b" ").rstrip(_PADDING)).lower())  # names are padded with zeros
    elif count <= room:
        rest = data[_HEAD + count * _FACET.itemsize :]
        if len(rest.strip(_PADDING)) > _FACET.itemsize // 2 and count < room:
            if count:
                parts.warn(path, f"the {len(rest):,} bytes after its {count:,} facets are not read")
            count = count or room  # a program that writes to a pipe cannot go back to fill it in
        corners = np.frombuffer(data, _FACET, count, _HEAD)["corners"].reshape(-1, 3)
    elif room >= 0 and b"\0\0\0" in data[_HEAD - 3 :] and not data.startswith((b"\xff\xfe", b"\0\0\xfe\xff")):
        raise InputError(f"its header promises {count:,} facets, but it holds {room:,}; it is damaged, or cut short")
    else:
        corners = _corners(decoded(data).lower())
    # STL repeats a point for each of its triangles.
    _, firsts, copies = np.unique(corners + 0.0, axis=0, return_index=True, return_inverse=True)
    return [Part(corners[np.sort(firsts)], firsts.argsort().argsort()[copies].reshape(-1, 3))]


def _corners(text: str) -> Array:
    corners = []
    for number, line in enumerate(text.split("\n"), 1):
        if (words := line.split())[:1] == ["vertex"]:
            check_numbers(words[1:], number)
            if len(words) != 4:
                raise InputError("a vertex needs x y z", line=number)
            corners.append(words[1:])
    facets = len(re.findall(r"\bend ?facet\b", text))
    if not re.search(r"end ?solid.*\s*$", text.rstrip()[-1000:]) or len(corners) != 3 * facets:
        raise InputError("this is not a whole STL file, with three vertices to a facet and 'endsolid' at the end")
    return precision.narrowed(np.array(corners, float).reshape(-1, 3))


def encode(part: Part) -> tuple[bytes, list[str]]:
    if len(part.points) and not len(part.triangles):
        raise InputError("STL holds only triangles, and these are bare points; write a .ply file")
    facets = np.zeros(len(part.triangles), _FACET)
    facets["corners"] = corners = part.points[part.triangles].astype(float)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facets["normal"] = np.nan_to_num(normals / np.linalg.norm(normals, axis=1, keepdims=True))
    lost = parts.names(part.at_points, part.at_triangles, part.at_corners) + ["'lines'"] * bool(len(part.lines))
    lost += ["the points that are in no triangle"] * bool(len(part.loose_points()))
    head = b"Kernelgraph".ljust(_HEAD - 4) + len(facets).to_bytes(4, "little")
    return head + facets.tobytes(), lost + precision.rounding("points", part.points)
