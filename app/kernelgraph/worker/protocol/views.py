"""What the editor asks to see, and what it gets: plain data, for both sides of the pipe."""

from dataclasses import dataclass, field
from typing import NamedTuple

from kernelgraph.model.layout.palette import COLORS
from kernelgraph.model.values import Array
from kernelgraph.worker.protocol.scenes import Bounds, Camera, Scene

NO_GRADIENT = "no gradient"  # a kind that no menu offers: its text says why there is no gradient
CRISP_ZOOM = 3  # from here on, an image's pixels are drawn as squares
DOTTED = 64  # a curve of more points is only a line
BACKGROUND = COLORS["deep"]  # behind every view
WINDOW = 64  # a table is asked for in multiples of so many rows
MOST_COPIED = 1_000_000  # cells
PLAIN = "(plain)"  # as the attribute of a view of geometry: one colour for all of it
# For a volume that is cut along x, y or z: how far right and how far up each of those axes leads.
SLICE_AXES = ((0, 0), (0, 1), (1, 0)), ((1, 0), (0, 0), (0, -1)), ((1, 0), (0, 1), (0, 0))
_XYZW = ("#ff6b6b", "#7fd18b", "#5aa9ff", "#f0c05a")
SERIES_COLORS = {1: _XYZW[2:3], 2: _XYZW[:2], 3: _XYZW[:3], 4: _XYZW}  # of curves, by how many there are


class Region(NamedTuple):
    """A rectangle of an image or a table, or a range of a curve's rows. `bottom` and `right` are exclusive."""

    top: int
    left: int
    bottom: int
    right: int


@dataclass(frozen=True)
class View:
    """What to show of a node. An option that is None, or does not suit the value, gives way to the best one."""

    node: str
    port: str | None = None
    kind: str | None = None
    attribute: str | None = None  # the one that is shown or, in 3-D, that gives the colours
    size: tuple[int, int] = (1024, 1024)  # the width and the height that there is room for, in pixels
    region: Region | None = None  # the part that is wanted in full detail
    gradient: bool = False  # that of the loss with respect to the value, in its place

    channel: str | None = None
    colormap: str | None = None
    levels: tuple[float, float] | None = None  # the numbers at the two ends of the colours
    axis: int | None = None  # which of a field's last three axes is cut
    slices: tuple[int, ...] = ()  # where each axis that is cut is cut

    sort: int | None = None  # a table's column
    descending: bool = False
    as_text: bool = False  # a table's region, to be copied, or the numbers of the pixel that is an image's region

    ray_cast: bool = False  # in 3-D, a picture in place of the scene
    camera: Camera | None = None
    ground: bool = True
    with_depths: bool = False  # of the picture's pixels, so that it can be combined with others
    smoothing: int = 1  # the picture is to be made so many times smaller, which must not fade the ground


@dataclass(frozen=True)
class Scale:
    """How numbers became colours."""

    channel: str
    channels: tuple[str, ...]
    colormap: str | None  # None where the numbers are colours already
    levels: tuple[float, float]
    extent: tuple[float, float]  # of the histogram
    histogram: Array
    is_fixed: bool  # its automatic levels are those of any colours, whatever the numbers
    is_flat: bool  # the numbers are all the same, so that they say nothing of the levels


@dataclass(frozen=True)
class Tile:
    """An image or a region of it, sampled at a regular step, as RGB or RGBA bytes."""

    pixels: Array
    step: int
    top: int = 0
    left: int = 0


@dataclass(frozen=True)
class Plane:
    shape: tuple[int, ...]  # rows and columns
    tiles: tuple[Tile, ...]  # the whole and then, if it is wanted in more detail, the region
    depths: tuple[int, ...]  # the lengths of the axes that were cut
    slices: tuple[int, ...]
    strokes: Array | None = None  # the lines of the arrows: pairs of x and y, in the image's pixels
    axis: int = 0  # which of the last three axes was cut
    is_upright: bool = False  # those are x, y and z, and lie as `SLICE_AXES` says


@dataclass(frozen=True)
class Sheet:
    rows: int  # in all
    first: int  # the place of the first row that was sent
    labels: list[str]  # of the rows that were sent: their indices in the array


@dataclass(frozen=True)
class Preview:
    """A value, reduced to what a view can show."""

    key: str
    port: str
    kind: str
    kinds: tuple[str, ...]  # all that suit this value
    summary: str
    data: Array  # pixels, a curve's series, points or cells
    attribute: str = ""
    attributes: tuple[str, ...] = ()  # all that suit this kind
    non_finite: str = ""  # how many NaN and infinities there are, in words
    text: str = ""  # a readout, a copy, or a remark on what was left out
    headers: tuple[str, ...] = ()  # of the series or the columns
    x: Array | None = None  # of a curve
    scale: Scale | None = None
    plane: Plane | None = None
    sheet: Sheet | None = None
    scene: Scene | None = None
    bounds: Bounds | None = None
    depths: Array | None = None  # of a ray-cast picture
    is_gradient: bool = False


@dataclass(frozen=True)
class Facts:
    """A summary of the value on a port."""

    type: str
    shape: tuple[int, ...] = ()
    range: tuple[float, float] | None = None  # of its finite numbers
    text: str = ""  # the value itself if it is short, or what a bundle holds
    nans: int = 0  # these two count a bundle's attributes as well
    infinities: int = 0
    attributes: dict[str, "Facts"] = field(default_factory=dict)

    @property
    def size(self) -> str:
        """The shape in words. That of an image, or of anything that is shown as one, has its width first."""
        return "{1} × {0} (w × h)".format(*self.shape) if len(self.shape) == 2 else " × ".join(map(str, self.shape))

    def __str__(self) -> str:
        values = self.text or ("from {:.6g} to {:.6g}".format(*self.range) if self.range else "")
        values = ", ".join(filter(None, [values, non_finite(self.nans, self.infinities)]))
        return "  ".join(filter(None, [self.type, self.size, values]))


@dataclass(frozen=True)
class Thumbnail:
    """What the canvas shows of a node's result."""

    key: str
    ports: dict[str, Facts]
    pixels: Array | None = None  # RGBA bytes
    is_first_non_finite: bool = False  # its NaN or infinity did not come from its inputs

    @property
    def nans(self) -> int:
        return sum(facts.nans for facts in self.ports.values())

    @property
    def infinities(self) -> int:
        return sum(facts.infinities for facts in self.ports.values())


def non_finite(nans: int, infinities: int) -> str:
    return ", ".join(f"{count:,} {name}" for count, name in ((nans, "NaN"), (infinities, "infinite")) if count)


def tabulated(cells: Array) -> str:
    """A table as text to paste into a spreadsheet. Each number has the fewest digits that read back the same."""
    return "\n".join(map("\t".join, cells.astype(str).tolist()))
