"""The request behind `kernelgraph render` and File > Export, and its answer."""

from dataclasses import dataclass, field
from pathlib import Path

from kernelgraph.model.errors import InputError
from kernelgraph.model.storage.sequences import is_numbered
from kernelgraph.worker.protocol.messages import Job, Progress
from kernelgraph.worker.protocol.views import View

MOVIES, USD = (".gif", ".mp4"), (".usd", ".usda", ".usdc")
USUAL_SIZE = 1280, 720  # for a view with no size of its own, such as a scene or a curve
LONGEST_SIDE = 8192
CLEAR = "transparent"


@dataclass(frozen=True)
class Render:
    """Answered by `Rendered`, after `Rendering` notices.

    The view's node may also be an output's name or `node.output`, or empty for the first output that suits the file.
    """

    job: Job
    path: Path
    frames: range  # a single picture is of the last
    view: View = field(default_factory=lambda: View(""))
    size: tuple[int, int | None] | None = None  # with no height, the picture keeps its shape
    angles: tuple[float, float] | None = None  # the turn and tilt in degrees, and the zoom, of a view with no camera
    zoom: float = 1
    background: str | None = None
    fps: float | None = None
    with_graph: bool = False

    def __post_init__(self) -> None:
        if self.suffix not in (".png", *MOVIES, *USD):
            problem = f"cannot write this kind of file; end its name with .png, {', '.join(MOVIES + USD)}"
        elif is_numbered(self.path.parent) or (self.is_sequence and self.suffix != ".png"):
            problem = "{frame} can only be in the name of a .png file, as in frames/{frame:04}.png"
        elif self.background == CLEAR and self.suffix in MOVIES:
            problem = "only a .png file can have a transparent background"
        elif self.path.is_dir():
            problem = "this is a folder; name a file"
        else:
            return
        raise InputError(problem, file=str(self.path))

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def is_sequence(self) -> bool:
        return is_numbered(self.path.name)

    @property
    def written_frames(self) -> range:
        return self.frames[-1:] if self.suffix == ".png" and not self.is_sequence else self.frames


@dataclass(frozen=True)
class Rendering(Progress):
    text: str = ""


@dataclass(frozen=True)
class Rendered:
    summary: str
    warnings: tuple[str, ...]
