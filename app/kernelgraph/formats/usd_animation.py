"""Geometry that changes from frame to frame, as a USD scene."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernelgraph.formats import parts, precision
from kernelgraph.formats.parts import Part
from kernelgraph.model import instances
from kernelgraph.model.errors import InputError, prefixed
from kernelgraph.model.values import Array, Bundle, finite_range

_SAVED_BYTES = 64 * 2**20  # saving a binary file frees the samples that it holds
_SCALARS = {"float32": "Float", "float64": "Double", "int32": "Int", "int64": "Int64"}
_ROLES = {("primvars:displayColor", "Float3"): "Color3f", ("primvars:st", "Float2"): "TexCoord2f"}
_SETTINGS: dict[str, dict[str, object]] = {
    "Mesh": {"subdivisionScheme": "none", "doubleSided": True},
    "BasisCurves": {"type": "linear"},
}
_KINDS = {"mesh": "Mesh", "lines": "BasisCurves", "points": "Points", "copies": "PointInstancer"}  # by the prim's name
_TRANSFORM = "xformOp:transform"


class _Values(NamedTuple):
    array: Array
    interpolation: str = "vertex"


def write(path: Path, frames: Iterable[tuple[int, Bundle]], fps: float, name: str) -> list[str]:
    """A frame's number is its time code. Gives a phrase for each thing that the scene does not hold."""
    try:
        from pxr import Tf, Usd, UsdGeom
    except ImportError:
        raise InputError("writing USD needs the extra 'usd'; run: pip install 'kernelgraph[usd]'") from None
    try:
        stage = Usd.Stage.CreateNew(str(path))
        stage.SetDefaultPrim(stage.DefinePrim(f"/{Tf.MakeValidIdentifier(name)}", "Xform"))
        UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.y)
        UsdGeom.SetStageMetersPerUnit(stage, 1)
        stage.SetTimeCodesPerSecond(fps)
        stage.SetFramesPerSecond(fps)
        lost = _animate(stage, frames, is_binary=path.suffix.lower() != ".usda")
        stage.Save()
        return lost
    except Tf.ErrorException as error:
        raise InputError(f"cannot write the file as USD: {' '.join(error.args[0].commentary.split())}") from None


def _animate(stage: Any, frames: Iterable[tuple[int, Bundle]], is_binary: bool) -> list[str]:
    from pxr import Gf, UsdGeom

    tracks: dict[tuple[str, str], _Track] = {}
    first: int | None = None
    origin, lost, rounded = np.zeros(3), list[str](), list[str]()
    last = unsaved = 0
    for frame, bundle in frames:
        first = frame if first is None else first
        with prefixed(f"frame {frame}"):
            own, sets = instances.split(bundle)
            part, others = parts.from_bundle(own | {"points": _in_3d(own.get("points", np.zeros((0, 3), np.float32)))})
        if part.points.dtype == float:  # USD's points are floats, but a translation is a double
            if not tracks and (origin := precision.local_origin(part.points)).any():
                UsdGeom.Xform(stage.GetDefaultPrim()).AddTranslateOp().Set(Gf.Vec3d(*origin))
            rounded = rounded or precision.rounding("points", part.points - origin)
        part.points = part.points - origin if origin.any() else part.points
        prims = dict(_prims(part))
        for number, copies in enumerate(sets):
            shape, more = parts.from_bundle(copies.shape)
            path, others = f"copies{number or ''}", others + more
            prims |= {f"{path}/shape/{name}": prim for name, prim in _prims(shape)}
            prims[path] = _instancer(copies, origin)
        given = {(path, name): values for path, prim in prims.items() for name, values in prim.items()}
        for key, values in list(given.items()):
            if key not in tracks:
                tracks[key] = _Track(_attribute(stage, *key, values), first, _layout(values))
            elif tracks[key].layout != _layout(values):
                others.append(f"'{key[1].removeprefix('primvars:')}' once its type has changed")
                del given[key]
        for key, track in tracks.items():
            unsaved += track.put(given[key].array if key in given else None, frame, last)
        lost += [phrase for phrase in dict.fromkeys(others) if phrase not in lost]
        last = frame
        if is_binary and unsaved > _SAVED_BYTES:
            stage.Save()
            unsaved = 0
    if not tracks:
        raise InputError("there are no points on any of these frames")
    stage.SetStartTimeCode(first)
    stage.SetEndTimeCode(last)
    return lost + rounded


def _layout(values: _Values) -> tuple[object, ...]:
    return values.array.dtype, values.array.shape[1:], values.interpolation


class _Track:
    """An attribute. It has a plain value until it changes, and samples only around its changes."""

    def __init__(self, attribute: Any, first: int, layout: tuple[object, ...]) -> None:
        self.attribute, self.first, self.layout = attribute, first, layout
        # Programs tell by these that a prim is animated. A prototype is stored once, unless it changes.
        name = attribute.GetName()
        self.is_dense = name in ("points", "positions") and "/shape/" not in str(attribute.GetPath())
        self.held: Array = np.zeros(0)
        self.sampled: int | None = None  # the frame of its last sample

    def put(self, array: Array | None, frame: int, previous: int) -> int:
        """Gives the bytes that it wrote."""
        array = self.held[:0] if array is None else array
        if frame == self.first and not self.is_dense:
            self._set(array)
        elif self.is_dense or not np.array_equal(array, self.held):
            if self.sampled is None:
                self.attribute.ClearDefault()
            if frame != self.first and self.sampled != previous:  # or the change would be spread over many frames
                self._set(self.held, previous)
            self._set(array, frame)
            self.sampled = frame
        else:
            return 0
        self.held = array.copy()  # the next frame may reuse its memory
        return array.nbytes

    def _set(self, array: Array, *frame: int) -> None:
        kind = self.attribute.GetTypeName().type.pythonClass
        if self.attribute.GetName() == _TRANSFORM:
            self.attribute.Set(kind(array.T.tolist()) if len(array) else kind(1), *frame)
            return
        array = array.ravel() if self.attribute.HasAuthoredMetadata("elementSize") else array
        self.attribute.Set(kind.FromNumpy(np.ascontiguousarray(array)) if len(array) else kind(), *frame)


def _prims(part: Part) -> Iterator[tuple[str, dict[str, _Values]]]:
    """By their prim's name, the attributes of the triangles, of the lines, and of the points that are in neither."""
    own, lines, loose = part.at_points | {"points": part.points}, part.lines.ravel(), part.loose_points()
    if len(part.triangles):
        mesh, faces = _attributes(own, has_widths=False), parts.take_faces(part)
        mesh |= {_primvar(name): _Values(_storable(values), "uniform") for name, values in part.at_triangles.items()}
        # Texture coordinates are always at corners, since a later frame may have seams.
        for name in dict.fromkeys([*part.at_corners, "uvs"]):
            if name not in part.at_triangles and (values := part.corner_values(name)) is not None:
                mesh[_primvar(name)] = _Values(_storable(faces.corners(values)), "faceVarying")
        mesh["faceVertexCounts"] = _Values(faces.sizes.astype(np.int32))
        yield "mesh", mesh | {"faceVertexIndices": _Values(faces.corners(part.triangles))}
    if len(lines):
        curves = {"curveVertexCounts": _Values(np.full(len(part.lines), 2, np.int32))}
        yield "lines", _attributes({name: array[lines] for name, array in own.items()}) | curves
    if len(loose):
        yield "points", _attributes({name: array[loose] for name, array in own.items()})


def _instancer(copies: instances.Copies[Array], origin: Array) -> dict[str, _Values]:
    """The attributes of a PointInstancer, under a prim that has been moved to `origin`."""
    each, matrix = dict(copies.each), np.eye(4) if copies.matrix is None else copies.matrix.copy()
    if each["points"].dtype == float and len(each["points"]):
        each["points"] = each["points"] - (near := precision.local_origin(each["points"]))
        matrix[:3, 3] += matrix[:3, :3] @ near
    matrix[:3, 3] -= origin
    placed, points = instances.matrices(instances.Copies({}, each))[:, :3], copies.shape["points"]
    reach = finite_range(np.linalg.norm(points, axis=1))[1] + max(
        finite_range(copies.shape.get("radii", points[:0]))[1], 0
    )
    reaches = reach * np.linalg.norm(placed[:, :, :3], axis=2)
    box = [finite_range(axis) for axis in np.concatenate([placed[:, :, 3] - reaches, placed[:, :, 3] + reaches]).T]
    found = {"extent": np.array(box, np.float32).T, "protoIndices": np.zeros(len(placed), np.int32), _TRANSFORM: matrix}
    if (scales := each.pop("scales", None)) is not None:
        found["scales"] = np.broadcast_to(scales.T, (3, len(scales))).T.astype(np.float32)
    if (orientations := each.pop("orientations", None)) is not None:
        found["orientationsf"] = instances.unit_quaternions(orientations).astype(np.float32)
        found["orientations"] = found["orientationsf"].astype(np.float16)  # all that older programs read
    rest = {"positions" if name == "points" else name: values for name, values in _attributes(each).items()}
    return rest | {name: _Values(array) for name, array in found.items()}


def _attributes(at_points: Bundle, has_widths: bool = True) -> dict[str, _Values]:
    """By USD's names, and in its types."""
    found: Bundle = {}
    reach = 0.0
    for name, given in at_points.items():
        array = given.astype(np.float32, copy=False)
        match name, array.shape[1:]:
            case "points" | "normals" | "velocities", (2,) | (3,):
                found[name] = _in_3d(array)
            case "colors", (3,) | (4,):
                array = array / np.float32(255) if given.dtype == np.uint8 else array
                found["primvars:displayColor"] = array[:, :3]
                found |= {"primvars:displayOpacity": array[:, 3]} if array.shape[1] == 4 else {}
            case "radii", () if has_widths:
                found["widths"], reach = 2 * array, max(finite_range(array)[1], 0)
            case _:
                found[_primvar(name)] = array if name in ("uvs", "displayOpacity") else _storable(given)
    box = np.array([finite_range(axis) for axis in found["points"].T]).T
    found["extent"] = (box + np.array([[-reach], [reach]])).astype(np.float32)
    return {name: _Values(array) for name, array in found.items()}


def _in_3d(vectors: Array) -> Array:
    return np.pad(vectors, [(0, 0), (0, 3 - vectors.shape[1])])


def _primvar(name: str) -> str:
    return "primvars:st" if name == "uvs" else f"primvars:{name}"


def _storable(array: Array) -> Array:
    narrow, wide = (np.float32, np.float64) if array.dtype.kind == "f" else (np.int32, np.int64)
    return array.astype(narrow if np.can_cast(array.dtype, narrow) else wide, copy=False)


def _attribute(stage: Any, path: str, name: str, values: _Values) -> Any:
    from pxr import Sdf, Tf, UsdGeom

    kind = _KINDS[path.rpartition("/")[2].rstrip("0123456789")]
    prim = stage.DefinePrim(stage.GetDefaultPrim().GetPath().AppendPath(path), kind)
    for setting, value in _SETTINGS.get(kind, {}).items():
        prim.GetAttribute(setting).Set(value)
    if name == _TRANSFORM:
        shape = stage.DefinePrim(prim.GetPath().AppendChild("shape"), "Xform")
        UsdGeom.PointInstancer(prim).CreatePrototypesRel().SetTargets([shape.GetPath()])
        return UsdGeom.Xformable(prim).AddTransformOp().GetAttr()
    if not name.startswith("primvars:"):
        return prim.GetAttribute(name)
    element, type_name = values.array.shape[1:], _SCALARS[values.array.dtype.name]
    if is_vector := element in [(2,), (3,), (4,)] and type_name != "Int64":
        type_name += str(element[0])
    value_type = getattr(Sdf.ValueTypeNames, f"{_ROLES.get((name, type_name), type_name)}Array")
    size = values.array[0].size if element and not is_vector else -1
    name = Tf.MakeValidIdentifier(name.removeprefix("primvars:"))
    return UsdGeom.PrimvarsAPI(prim).CreatePrimvar(name, value_type, values.interpolation, size).GetAttr()
