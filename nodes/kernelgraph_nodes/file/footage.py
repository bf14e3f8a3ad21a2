"""Nodes that read video, and that keep frames on disk."""

import math
from pathlib import Path
from typing import Annotated, NamedTuple

from kernelgraph import Port, group, node
from kernelgraph.formats import video
from kernelgraph.model.errors import InputError
from kernelgraph.model.values import Array, Bundle


class Planes(NamedTuple):
    y: Annotated[Array, Port("Luma, as uint8 or uint16. In a video of RGB, green.", type="any[,]")]
    u: Annotated[Array, Port("Blue chroma, or blue. It may have half as many rows.", type="any[,]")]
    v: Annotated[Array, Port("Red chroma, or red.", type="any[,]")]
    alpha: Annotated[Array, Port("A single zero, if the video has none.", type="any[,]")]
    matrix: Annotated[Array, Port("RGBA is matrix * (y, u, v, alpha) + bias.", type="mat44")]
    bias: Annotated[Array, Port("For the file's range.", type="vec4")]


@node("file.read_video_planes", host=True, backward=False, synonyms=["yuv", "decode"])
def read_video_planes(
    path: Annotated[Path, Port("A video file.")],
    frame: Annotated[int, Port("Link a Time node's frame to play it.")] = 0,
    offset: Annotated[float, Port("How far into the clip it starts, in seconds.", type="double")] = 0.0,
    timing: Annotated[str, Port("As on Read Video.", choices=["seconds", "frames"])] = "seconds",
    start: Annotated[int, Port("The frame on which it starts. By default, the graph's.", setting="start")] = 0,
    fps: Annotated[float, Port("By default, the graph's.", type="double", min=1e-9, setting="fps")] = 60.0,
) -> Planes:
    """One upright picture of a video, before its colours are converted. Read Video is made from this node."""
    if not math.isfinite(offset):
        raise InputError(f"offset is {offset}; give a time in seconds")
    clip = video.clip(path)
    if timing == "seconds":
        number = clip.number_at((frame - start) / fps + offset)
    else:
        number = frame - start + (clip.number_at(offset) if offset >= 0 else round(offset * clip.fps))
    return Planes(*clip.picture(number))


read_video = group(
    "file.read_video",
    Path(__file__).with_name("read_video.kgraph"),
    synonyms=["load", "open", "import", "movie", "clip", "footage", "mp4", "mov"],
)


@node("file.cache", host=True, backward=lambda gradient, **_: {"value": gradient}, synonyms=["bake", "disk", "store"])
def cache(
    value: Annotated[Array | Bundle, Port("An array, geometry, a volume or any other value.", type="any")],
    path: Annotated[Path, Port("A folder for the frames, or a file's name with {frame:04} in it.")],
) -> Annotated[Array | Bundle, Port("The same, to the bit.", type="any", name="value")]:
    """Keep each frame on disk. One that is there, and is up to date, is read instead of computed.

    A frame is out of date once anything above this node changes: code, a value, a key, a link or a file that is read.
    It is then computed and saved again. Gradients and packages go through this node as if it were not there.
    """
    return value
