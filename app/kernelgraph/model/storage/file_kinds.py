"""Whether the file at a destination is of the kind that would replace it."""

import codecs
import os
import re
from pathlib import Path

from kernelgraph.model.errors import InputError
from kernelgraph.model.storage import checkpoint_file
from kernelgraph.model.storage.disk import refuse_stream

GRAPH, REPORT, CHECKPOINT = "a graph", "a report", "a checkpoint"
_HEAD = 2**16  # bytes
# How each kind of file begins, and the suffixes that it has.
_KINDS = {
    "a PNG picture": (rb"\x89PNG", ".png"),
    "a JPEG picture": (rb"\xff\xd8\xff", ".jpg .jpeg"),
    "a TIFF picture": (rb"II[*+]\0|MM\0[*+]", ".tif .tiff"),
    "an EXR picture": (rb"v/1\x01", ".exr"),
    "an OpenVDB volume": (rb" BDV\0", ".vdb"),
    "a NanoVDB volume": (rb"NanoVDB", ".nvdb"),
    "a GIF picture": (rb"GIF8[79]a", ".gif"),
    "a movie": (rb"\0...ftyp", ".mp4"),
    "a PDF document": (rb"%PDF-", ".pdf"),
    "a NumPy array": (rb"\x93NUMPY", ".npy"),
    "a package": (rb"PK\x03\x04.{26}manifest\.json", ".kgpack"),
    CHECKPOINT: (checkpoint_file.SIGNATURE, ".kgstate"),
    "a ZIP archive": (rb"PK\x03\x04", ".npz .usdz .zip"),
    "a USD scene": (rb"#usda|PXR-USDC", ".usd .usda .usdc"),
    "a GLB scene": (rb"glTF", ".glb"),
    "a PLY mesh": (rb"ply\r?\n", ".ply"),
    "an HDF5 file": (rb"\x89HDF", ".h5 .hdf5 .hdf"),
    "a VTK file": (rb"(?:<\?xml[^>]*>\s*)?<VTKFile|# vtk DataFile", ".vti .vtp .vtu .vtk .pvd"),
    GRAPH: (rb"(?:\xef\xbb\xbf)?(?>[ \t]*#[^\n]*\n|[^\n\[]*\n)*?[ \t]*format *= *\d", ".kgraph"),
    REPORT: (rb'\{\s*"frames": \d+,\s*"seconds"', ".json"),
}
# These are too loose to name a file's kind, but a file with the suffix must fit them.
_FORMS = {
    ".csv": rb"[^\n ]*\s*\Z|[^\0]*?(?<![^,;|\s\"])(?:[-+]?\.?\d|nan\b|-?inf\b)",  # only headings, or some number
    ".obj": rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*)*+(?:(?:v[ntp]?|[fglos]|mtllib|usemtl)\s|\Z)",
    ".stl": rb"(?i:\s*solid)|.{83}\0",  # the last byte of the number of facets
    ".gltf": rb'[^\0]*?"(?:asset|accessors|buffers|scenes)"\s*:',
    ".onnx": rb"\x08",  # the tag of the model's first field
    ".npz": rb"PK\x05\x06",  # with no arrays
    ".txt": rb"(?:\s*[^\n]+\n(?=\s*\S))?(?:[-+.,;\deE\s]|nan|inf)*+(?:na?|in?)?\Z",  # any text can have this name
}
_FORMS[".tsv"] = _FORMS[".csv"]
_SUFFIXES = {*_FORMS}.union(*(suffixes.split() for _, suffixes in _KINDS.values()))


def check_kind(path: Path, kind: str | None = None) -> None:
    """Raises unless the path is free, or its file is empty or of this kind. By default, the suffix gives the kind."""
    refuse_stream(path)
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder; name a file")
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD)
    except (OSError, ValueError):  # writing will say what is wrong, if anything is
        return
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        head = head.decode("utf-16", "replace").encode()
    if head.strip() and (other := _other_kind(path, head, kind)):
        raise InputError(f"{path} holds {other}, which would be lost; choose another name, or delete the file")


def _other_kind(path: Path, head: bytes, kind: str | None) -> str | None:
    suffix, real_suffix = path.suffix.lower(), Path(os.path.realpath(path)).suffix.lower()
    if found := next((name for name, (start, _) in _KINDS.items() if re.match(start, head, re.DOTALL)), None):
        # A node pack's writer may use a suffix of its own for one of these kinds.
        is_foreign = not kind and suffix == real_suffix and suffix not in _SUFFIXES
        fits = found == kind if kind else suffix in _KINDS[found][1].split()
        return None if fits or (is_foreign and found not in (GRAPH, CHECKPOINT)) else found
    if kind:  # a graph with a mistake in it is still a graph
        fits = kind == GRAPH and real_suffix == ".kgraph"
    elif suffix in _SUFFIXES:
        fits = real_suffix in (suffix, "") and suffix in _FORMS and bool(re.match(_FORMS[suffix], head, re.DOTALL))
    else:
        fits = real_suffix in (suffix, "")
    return None if fits else "another kind of data"
