"""Opening USD scenes, and reading their attributes and transforms."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from kernelgraph.formats.files import reading
from kernelgraph.model.errors import InputError, suggest
from kernelgraph.model.values import Array

SUFFIXES = (".usd", ".usda", ".usdc", ".usdz")
_MISSING = ("InvalidSublayerPath", "InvalidAssetPath", "UnresolvedPrimPath")  # among the kinds of composition error


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The stage. An error inside the block names the file."""
    with reading(path, "USD"):
        try:
            from pxr import Tf, Usd
        except ImportError:
            raise InputError("reading USD needs the extra 'usd'; run: pip install 'kernelgraph[usd]'") from None
        path.open("rb").close()  # for a plainer message than USD's
        if path.suffix.lower() not in SUFFIXES:
            raise InputError(f"this is not a USD scene; use {', '.join(SUFFIXES)}")
        try:
            with muffled():
                yield Usd.Stage.Open(str(path))
        except Tf.ErrorException as error:
            raise InputError(f"cannot read the file as USD: {' '.join(error.args[0].commentary.split())}") from None


@contextlib.contextmanager
def muffled() -> Iterator[None]:
    """Keeps USD from printing its C++ warnings."""
    from pxr import UsdUtils

    delegate = UsdUtils.CoalescingDiagnosticDelegate()
    try:
        yield
    finally:
        del delegate


def missing_parts(stage: Any) -> list[str]:
    """References, payloads and layers that did not load."""
    return list(dict.fromkeys(map(_described, stage.GetCompositionErrors())))


def whole_prim(stage: Any, path: str, with_children: bool = False) -> Any:
    """USD goes on without a layer or a reference that it cannot read, though that could change any number."""
    from pxr import Sdf

    for error in stage.GetCompositionErrors() if Sdf.Path.IsValidPathString(path) else ():
        site, problem = error.rootSite.path, _described(error)
        if not str(error.errorType).endswith(_MISSING) or re.search(r"\.(mtlx|mdl)@", problem):  # those are materials
            continue
        if Sdf.Path(path).HasPrefix(site):
            raise InputError(f"{problem}; restore that file, or remove it from the scene")
        if with_children and site.HasPrefix(path) and _may_be_drawn(stage.GetPrimAtPath(site)):
            raise InputError(f"{problem}; restore that file, deactivate {site}, or read another prim with Read USD")
    return find_prim(stage, path)


def _described(error: Any) -> str:
    """Without the parser's own names, which follow a line's number."""
    return re.sub(r"(; skipping)?\.$|(?<=parse error).*", "", " ".join(str(error).split()))


def _may_be_drawn(prim: Any) -> bool:
    if not prim or prim.IsPseudoRoot():
        return True
    visibility = prim.GetAttribute("visibility")
    is_hidden = visibility and visibility.Get() == "invisible" and not visibility.GetNumTimeSamples()
    is_other = str(prim.GetTypeName()).endswith(("Material", "Shader", "NodeGraph", "Light", "Camera", "Volume"))
    return prim.IsActive() and not (is_hidden or is_other) and _may_be_drawn(prim.GetParent())


def read_attribute(path: Path, prim: str, name: str, time_code: float) -> Array:
    with opened(path) as stage:
        return numbers(find_attribute(whole_prim(stage, prim), name), time_code)


def read_transform(path: Path, prim: str, time_code: float) -> Array:
    with opened(path) as stage:
        return world_transform(whole_prim(stage, prim), time_code)


def find_prim(stage: Any, path: str) -> Any:
    from pxr import Sdf

    if Sdf.Path.IsValidPathString(path) and (prim := stage.GetPrimAtPath(path)):
        return prim
    raise InputError(f"there is no prim '{path}'{suggest(path, (str(prim.GetPath()) for prim in stage.Traverse()))}")


def find_attribute(prim: Any, name: str) -> Any:
    known = {attribute.GetName(): attribute for attribute in prim.GetAttributes() if attribute.HasValue()}
    if name not in known:
        raise InputError(f"{prim.GetPath()} has no attribute '{name}'{suggest(name, known)}")
    return known[name]


def numbers(attribute: Any, time_code: float) -> Array:
    """An attribute's value. A quaternion has its real part last, as in Warp."""
    value = attribute.Get(time_code)
    if hasattr(value, "imaginary"):
        value = [*value.imaginary, value.real]
    elif attribute.GetTypeName().scalarType == "timecode" and value is not None:
        value = list(map(float, value)) if attribute.GetTypeName().isArray else float(value)
    array = np.array(value)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{attribute.GetPath()} ({attribute.GetTypeName()}) holds no numbers")
    return array


def world_transform(prim: Any, time_code: float) -> Array:
    """As USD has it, with the translation in the last row."""
    from pxr import UsdGeom

    return np.array(UsdGeom.XformCache(time_code).GetLocalToWorldTransform(prim))


def moves(prim: Any) -> bool:
    from pxr import UsdGeom

    own = UsdGeom.Xformable(prim)
    return bool(prim) and (bool(own and own.TransformMightBeTimeVarying()) or moves(prim.GetParent()))
