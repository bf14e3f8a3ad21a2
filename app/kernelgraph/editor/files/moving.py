"""Copies the modules that a graph imports, when it is saved in another folder."""

import shutil
from pathlib import Path

from kernelgraph.model.errors import InputError, describe


def copy_modules(places: list[Path], folder: Path) -> None:
    """Copies modules, and packages with their data files. It overwrites nothing."""
    for place in places:
        target = folder / place.name
        if target.exists():
            raise InputError(
                f"{place.name} is in the way of the module; move it, or choose another folder", file=str(folder)
            )
        try:
            if place.is_dir():
                shutil.copytree(place, target, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(place, target)
        except OSError as error:
            raise InputError(f"cannot copy it to {folder}: {describe(error)}", file=str(place)) from None
