"""The request behind `kernelgraph export -o NAME.py` and File > Export to a script, and its answer."""

from dataclasses import dataclass
from pathlib import Path

from kernelgraph.worker.protocol.messages import Job

SCRIPT = ".py"


@dataclass(frozen=True)
class ExportScript:
    """Answered by `Exported`, once the worker has written the files."""

    job: Job
    path: Path
    frames: int  # that the script runs by default


@dataclass(frozen=True)
class Exported:
    summary: str
    warnings: tuple[str, ...]
