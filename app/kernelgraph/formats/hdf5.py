"""HDF5 files, by dataset name. Links are followed here, since HDF5 itself would follow them into other files."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np

from kernelgraph.formats import volumes
from kernelgraph.formats.files import contents, reading, writing
from kernelgraph.formats.parts import warn
from kernelgraph.model.errors import InputError, suggest
from kernelgraph.model.limits import check_memory
from kernelgraph.model.storage.disk import refuse_stream
from kernelgraph.model.storage.sequences import is_numbered
from kernelgraph.model.types import ANY, Type
from kernelgraph.model.values import Array, Bundle

SUFFIXES = (".h5", ".hdf5", ".hdf")
_OWN_FILTERS = (1, 2, 3, 4, 5, 6, 32000)  # gzip to scale-offset, and h5py's LZF. Any other would load a plug-in.
_MOST_LINKS = 16  # soft ones in a row, as in HDF5
_WRITTEN = "kernelgraph_arrays"  # a group's attribute: the datasets that the last bundle put there


def read(path: Path, name: str = "", index: int | None = None) -> Array | Bundle:
    """A dataset or an attribute, or a group as a bundle. With no name, the file's only array or else all of them."""
    with reading(path, "HDF5"):
        h5py = _library()
        refuse_stream(path)
        with path.open("rb") as stream, h5py.File(stream, "r") as file:
            found = _find(file, name.strip())
            if isinstance(found, h5py.Dataset) and found.dtype.base.kind in "biufc":
                return _numbers(_load(found, index))
            if isinstance(found, np.ndarray) and found.dtype.kind in "biufc":
                return _numbers(found if index is None else found[_checked(index, found.shape, name)])
            if not (isinstance(found, h5py.Group) or (isinstance(found, h5py.Dataset) and found.dtype.names)):
                raise InputError(f"'{name}' does not hold numbers; name a dataset that does")
            bundle = _bundle(found, index, path)
    return next(iter(bundle.values())) if len(bundle) == 1 and not name.strip() else bundle


def read_for(path: Path, target: Type) -> Array | Bundle:
    """The file in the form that suits an input of that type."""
    data = read(path, "/")
    assert isinstance(data, dict)
    if len(data) == 1 and (target.name == "volume" or not target.is_bundle):
        (array,) = data.values()
        return volumes.dense(array) if target.is_bundle else array
    if target.is_bundle or target == ANY:
        return data
    message = f"it holds {len(data)} arrays, but the input takes one {target}; name that one on a Read HDF5 node"
    raise InputError(message, file=str(path))


def write(path: Path, data: Array | Bundle, name: str = "", compress: bool = False) -> None:
    """An array as a dataset, or a bundle as a group. The file keeps all else that it holds."""
    h5py = _library()
    if is_numbered(name):
        raise InputError("a dataset's name cannot have {frame}; put that in the path, for a file on each frame")
    with writing(path, SUFFIXES) as destination:
        image = io.BytesIO(old := _existing(path))  # in memory, since HDF5 crashes when the disk is full
        try:
            with h5py.File(image, "r+" if old else "w") as file:
                _store(file, data, _steps(name), compress)
        except InputError as error:
            raise error.at(file=str(path)) from None
        destination.write(image.getbuffer())


def _library() -> Any:
    try:
        import h5py
    except ImportError:
        raise InputError("HDF5 files need the extra 'hdf5'; run: pip install 'kernelgraph[hdf5]'") from None
    return h5py


def _steps(name: str) -> list[str]:
    return [step for step in name.strip().split("/") if step not in ("", ".")]


def _find(group: Any, name: str, links: int = 0) -> Any:
    """A group, a dataset, or an attribute's array. `links` counts the soft links that have led here."""
    h5py, found = _library(), group.file if name.startswith("/") else group
    for step in _steps(name):
        if isinstance(found, np.ndarray):
            raise InputError(f"'{name}' leads through an attribute, which has nothing in it")
        is_group = isinstance(found, h5py.Group)
        link, place = found.get(step, getlink=True) if is_group else None, f"{found.name.rstrip('/')}/{step}"
        if isinstance(link, h5py.ExternalLink):
            raise InputError(f"'{place}' is a link to another file, {link.filename}; name that file instead")
        if isinstance(link, h5py.SoftLink):
            if links == _MOST_LINKS:
                raise InputError(f"'{place}' is a link that leads back to itself")
            found = _find(found, link.path, links + 1)
        elif link:
            found = found[step]
        elif step in found.attrs:
            found = np.asarray(found.attrs[step])
        else:
            known = [*(found if is_group else ()), *found.attrs]
            raise InputError(f"there is no '{place}'{suggest(step, map(str, known))}")
    return found


def _bundle(source: Any, index: int | None, path: Path) -> Bundle:
    """The numbers in a table or, at any depth, in a group."""
    h5py, bundle, left_out = _library(), {}, []

    def add(name: str, array: Array) -> None:
        for field in array.dtype.names or ():
            add(f"{name}/{field}", array[field])
        if array.dtype.kind in "biufc":
            if (key := re.sub(r"\W+|^(?=\d)", "_", name.lstrip("/"))) in bundle:
                raise InputError(f"two of its arrays would both be called '{key}'; read them by name, one at a time")
            bundle[key] = _numbers(array)
        elif not array.dtype.names:
            left_out.append(name.lstrip("/"))

    if isinstance(source, h5py.Dataset):
        add("", _load(source, index))
    else:
        names: list[str | bytes] = []
        source.visit_links(names.append)
        for name in names:
            if isinstance(name, bytes):
                raise InputError(f"the name {name!r} is not UTF-8; read the other datasets by name")
            found = _find(source, name)
            if isinstance(found, h5py.Dataset) and found.dtype.base.kind in "biufcV":
                add(name, _load(found, index if found.shape else None))
            elif not isinstance(found, h5py.Group | h5py.Datatype):
                left_out.append(name)
    if left_out:
        more = f" and {len(left_out) - 5} more" * (len(left_out) > 5)
        warn(path, f"what is not numbers is left out: {', '.join(map(repr, left_out[:5]))}{more}")
    return bundle


def _load(dataset: Any, index: int | None) -> Array:
    name, settings = dataset.name, dataset.id.get_create_plist()
    if dataset.is_virtual or dataset.external:
        raise InputError(f"'{name}' keeps its numbers in other files; name those, or save it as an ordinary dataset")
    for number in (settings.get_filter(k)[0] for k in range(settings.get_nfilters())):
        if number not in _OWN_FILTERS:
            raise InputError(f"'{name}' is compressed by a plug-in (filter {number}); save it with gzip instead")
    if dataset.shape is None:
        return np.zeros(0, dataset.dtype)
    row = () if index is None else _checked(index, dataset.shape, name)
    check_memory(dataset.nbytes // (1 if index is None else dataset.shape[0]), f"'{name}'")
    array = np.asarray(dataset[row])
    return _unpacked(array, dataset.attrs) if array.dtype.kind in "iuf" else array


def _unpacked(stored: Array, attributes: Any) -> Array:
    """By NetCDF's conventions for packed and missing values."""
    array = stored
    if "scale_factor" in attributes or "add_offset" in attributes:
        array = stored * np.squeeze(attributes.get("scale_factor", 1.0)) + np.squeeze(attributes.get("add_offset", 0.0))
    if missing := [np.ravel(attributes[key]) for key in ("_FillValue", "missing_value") if key in attributes]:
        array = np.where(np.isin(stored, np.concatenate(missing)), np.nan, array)
    return np.asarray(array)


def _checked(index: int, shape: tuple[int, ...], name: str) -> int:
    if not (shape and 0 <= index < shape[0]):
        raise InputError(f"'{name}' has shape {shape}, so it has no index {index}")
    return index


def _numbers(array: Array) -> Array:
    """In a type that Warp has. A complex number is its two parts."""
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    return np.asarray(array, f"{array.dtype.kind}{min(array.dtype.itemsize, 8)}", order="C")


def _existing(path: Path) -> bytes:
    """Opening it as HDF5 fails if it is damaged, or if another program is writing it."""
    if not (path.is_file() and path.stat().st_size):
        return b""
    with reading(path, "HDF5"), _library().File(path, "r"):
        return contents(path)


def _store(file: Any, data: Array | Bundle, steps: list[str], compress: bool) -> None:
    h5py, group = _library(), file
    arrays = data if isinstance(data, dict) else {steps.pop() if steps else "data": data}
    for step in steps:
        group = _find(group, step) if group.get(step, getlink=True) else group.create_group(step)
        if not isinstance(group, h5py.Group):
            raise InputError(f"'{step}' is a dataset, not a group; choose another name")
    earlier = []
    if isinstance(data, dict):
        if (bad := next((name for name in data if _steps(name) != [name]), None)) is not None:
            raise InputError(f"a dataset cannot be called '{bad}'; rename that attribute")
        earlier = _steps(str(group.attrs.get(_WRITTEN, "")))
        group.attrs[_WRITTEN] = "/".join(data)
    for name in dict.fromkeys([*earlier, *arrays]):
        link = group.get(name, getlink=True)
        if isinstance(link, h5py.HardLink) and isinstance(group[name], h5py.Dataset):
            del group[name]
        elif link and name in arrays:
            raise InputError(f"'{name}' is a group or a link, which would be lost; choose another name")
    for name, array in arrays.items():
        filters = {"compression": "gzip", "shuffle": True} if compress and array.size > 1 else {}
        group.create_dataset(name, data=array, **filters)
