"""The example graphs that ship with Kernelgraph."""

from pathlib import Path

import kernelgraph_resources

FOLDER = Path(kernelgraph_resources.__file__).parent / "examples"
FIRST = "pond"  # what the editor opens on


def paths() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.kgraph"))}


def files(name: str) -> list[Path]:
    """An example's graph and its data files, which share its name."""
    return sorted(FOLDER.glob(f"{name}.*"))
