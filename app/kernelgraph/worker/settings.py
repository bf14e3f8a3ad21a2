"""Values from the command line, given to a graph's inputs."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kernelgraph import formats
from kernelgraph.formats import volume_files, volumes
from kernelgraph.model.types import Type
from kernelgraph.runtime.evaluator import Evaluator


def apply(evaluator: Evaluator, settings: Iterable[tuple[str, Any]]) -> None:
    for name, value in settings:
        evaluator.set(name, meant_by(value, kind := evaluator.port(name).type))
        if isinstance(value, Path) and not kind.is_text:
            evaluator.set_files[name] = value


def meant_by(value: Any, kind: Type) -> Any:
    """A `Path` stands for that file's data, unless the input takes text."""
    if kind.is_text or not isinstance(value, Path):
        return value
    data = formats.read(value, kind)
    is_volume = value.suffix.lower() in volumes.SUFFIXES
    return volume_files.completed(data, value) if is_volume and isinstance(data, dict) else data
