"""Wavefront OBJ. Unlike trimesh, the reader keeps the file's points in their order, and passes over no bad line."""

import re
from pathlib import Path

import numpy as np

from kernelgraph.formats import geometry, parts, polygons
from kernelgraph.formats.files import decoded
from kernelgraph.formats.parts import Part
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array, stray_index

_FORMS = {  # the fewest words that follow each keyword, and what they are
    "v": (3, "x y z, and perhaps r g b"),
    "vn": (3, "x y z"),
    "vt": (1, "u v"),
    "f": (3, "three or more corners, such as 1, 1/1 or 1//1"),
    "l": (1, "the numbers of points"),
}
_WINDOWS_NAN = re.compile(r"-?1\.#(IND|QNAN|INF)\d*|-?nan\(ind\)")
_NO_INDEX = -(2**31)


def parse(data: bytes, path: Path) -> list[Part]:
    """Its points are doubles."""
    text = _WINDOWS_NAN.sub("nan", decoded(data))
    rows: dict[str, list[list[float]]] = {"v": [], "vn": [], "vt": []}
    points, normals, uvs = rows.values()
    sizes, corners, corner_normals, corner_uvs, line_sizes, line_corners = [], [], [], [], [], []
    all_points, all_normals = (len(re.findall(rf"(?m)^[^\S\n]*{keyword}[\s\\]", text)) for keyword in ("v", "vn"))
    pending = ""
    for number, line in enumerate(text.split("\n"), 1):
        line, pending = pending + line.partition("#")[0].strip(), ""
        if line.endswith("\\"):
            pending = f"{line[:-1]} "
            continue
        keyword, *words = line.split() or [""]
        try:
            if keyword not in _FORMS:
                if keyword and not keyword.isidentifier():
                    raise InputError("this is not a line of an OBJ file")
            elif len(words) < _FORMS[keyword][0]:
                raise ValueError
            elif keyword == "f":
                sizes.append(len(words))
                for point, uv, normal, *_ in (f"{word}//".split("/") for word in words):
                    corners.append(_index(point, len(points), all_points, "point"))
                    has_normal = normal not in ("", "0") and all_normals
                    corner_normals.append(_index(normal, len(normals), all_normals, "normal") if has_normal else -1)
                    at = int(uv or 0)
                    corner_uvs.append(at - 1 if at > 0 else len(uvs) + at if at else _NO_INDEX)
            elif keyword == "l":
                line_sizes.append(len(words))
                line_corners += [_index(word.split("/")[0], len(points), all_points, "point") for word in words]
            else:
                rows[keyword].append(list(map(float, words)))
        except (ValueError, InputError) as error:
            message = error.message if isinstance(error, InputError) else f"'{keyword}' needs {_FORMS[keyword][1]}"
            raise InputError(message, line=number, source=line[:200]) from None
    if not points and not text.startswith("#"):
        raise InputError("the file has no points, which are lines such as 'v 0 1 0'; it is empty, or not OBJ")
    if re.search(r"(?m)^(curv|surf)\s", text):
        parts.warn(path, "its free-form curves and surfaces are read as their control points; export them as polygons")

    positions, indices = np.array([point[:3] for point in points]).reshape(-1, 3), np.array(corners, int)
    places = geometry.triangle_corners(positions, np.array(sizes, int), indices)
    part = Part(positions, indices[places], geometry.segments(np.array(line_sizes, int), np.array(line_corners, int)))
    part.at_triangles = polygons.marks(np.array(sizes, int), places)
    directions = np.array([normal[:3] for normal in normals])
    if corners and -1 not in corner_normals:
        part.at_points["normals"] = geometry.per_point(directions[corner_normals], indices, len(points))
    elif normals and len(normals) == len(points) and max(corner_normals, default=-1) < 0:
        part.at_points["normals"] = directions
    if any(len(point) >= 6 for point in points):
        colors = np.array([point[3:6] if len(point) >= 6 else [1, 1, 1] for point in points])
        part.at_points["colors"] = geometry.unit_colors(colors)
    if uvs:
        _add_uvs(part, np.array([[*uv, 0][:2] for uv in uvs], float), np.array(corner_uvs, int)[places], path)
    return [part]


def _add_uvs(part: Part, uvs: Array, chosen: Array, path: Path) -> None:
    has_uv = chosen != _NO_INDEX
    if stray_index(chosen[has_uv], len(uvs)) is not None:
        parts.warn(path, f"its texture coordinates are left out, since its faces use more than the {len(uvs)} it has")
    elif len(uvs) == len(part.points) and (not has_uv.any() or (chosen == part.triangles).all()):
        part.at_points["uvs"] = uvs
    elif has_uv.any():
        part.at_corners["uvs"] = np.vstack([uvs, [0, 0]])[np.where(has_uv, chosen, -1)]


def _index(word: str, so_far: int, total: int, what: str) -> int:
    """They count from 1 through the whole file or, if negative, back from the latest."""
    if (index := int(word)) < -so_far:
        raise InputError(f"there is no {what} {index}; {so_far} come before this line")
    if not index or index > total:
        raise InputError(f"there is no {what} {index}; the file has {total}, and they count from 1")
    return index - 1 if index > 0 else so_far + index


def encode(part: Part) -> tuple[bytes, list[str]]:
    normals, colors = (part.at_points.pop(name, None) for name in ("normals", "colors"))
    faces = parts.take_faces(part)
    uvs, at_corners = parts.take_uvs(part)
    numbers, form = [faces.corners(part.triangles) + 1], "{}"
    text = "# Kernelgraph\n" + _rows("v", part.points, *([] if colors is None else [colors]))
    if uvs is not None:
        numbers.append(np.arange(len(faces.places)) + 1 if at_corners else numbers[0])
        text, form = text + _rows("vt", faces.corners(uvs) if at_corners else uvs), "{}/{}"
    if normals is not None:
        numbers.append(numbers[0])
        text, form = text + _rows("vn", normals), "{}//{}" if uvs is None else "{}/{}/{}"
    lines = "".join(f"f{f' {form}' * size}\n" for size in faces.sizes.tolist())
    text += lines.format(*np.stack(numbers, axis=1).ravel().tolist())
    text += _rows("l", part.lines + 1)
    return text.encode(), parts.names(part.at_points, part.at_triangles, part.at_corners)


def _rows(keyword: str, *columns: Array) -> str:
    """Each number has the fewest digits that give it back."""
    words = np.hstack([array.astype(str) for array in columns])
    return (f"{keyword}{' {}' * words.shape[1]}\n" * len(words)).format(*words.ravel().tolist())
