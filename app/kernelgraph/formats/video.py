"""Video files, one picture at a time. A seek gives exactly the picture that decoding in order gives."""

import bisect
import functools
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernelgraph.formats.files import reading
from kernelgraph.model.errors import InputError
from kernelgraph.model.limits import check_memory
from kernelgraph.model.storage.disk import Stamp, refuse_stream, stamp
from kernelgraph.model.values import Array

SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mxf", ".mts", ".m2ts", ".mpg")
# A playlist under one of those names could otherwise have FFmpeg open other files, or addresses.
_ONLY_CLIPS = {"format_whitelist": "mov,matroska,avi,mxf,mpegts,mpeg,mpegvideo", "protocol_whitelist": "file"}
_LONGEST_SIDE = 16384
_BYTES_A_PIXEL = 64  # for the decoder's pictures and the results
_EARLY = 0.002  # seconds by which a picture may be shown before its time, which some containers round
_MOST_DECODERS = 3  # of a clip, for nodes that read it at different times
# The weights of red and blue in luma, by FFmpeg's number for the colour matrix.
_BT709, _BT601, _BT2020 = (0.2126, 0.0722), (0.299, 0.114), (0.2627, 0.0593)
_MATRICES = {1: _BT709, 4: (0.3, 0.11), 5: _BT601, 6: _BT601, 7: (0.212, 0.087), 9: _BT2020}
_UNTAGGED, _FULL_RANGE = (0, 2, 3), 2


class Planes(NamedTuple):
    """An upright picture. Its RGBA is `matrix @ (y, u, v, alpha) + bias`."""

    y: Array
    u: Array  # as wide as y, with as many rows or half as many
    v: Array
    alpha: Array  # a single zero, if there is none
    matrix: Array
    bias: Array


class _Decoder:
    def __init__(self, frames: Iterator[Any], number: int) -> None:
        self._frames, self.number, self.frame = frames, number, next(frames)

    def go_to(self, number: int) -> Any:
        while self.number < number:
            self.frame, self.number = next(self._frames), self.number + 1
        return self.frame


class Clip:
    """It reads through the file once, without decoding, to learn when each picture is shown."""

    def __init__(self, path: Path) -> None:
        self.path, self._decoders, self._lock = path, list[_Decoder](), threading.Lock()
        with self._opened() as container:
            if not container.streams.video or not (codec := (stream := container.streams.video[0]).codec_context):
                raise InputError("the file has no video that can be decoded; it is damaged, or holds only sound")
            if max(codec.width, codec.height) > _LONGEST_SIDE:
                raise InputError(f"the video is too large, at {codec.width} × {codec.height}; make it smaller")
            check_memory(codec.width * codec.height * _BYTES_A_PIXEL, f"a video of {codec.width} × {codec.height}")
            self.fps = float(stream.guessed_rate or stream.average_rate or 25)
            stamps, self._keys = self._scan(container, stream)
            # AVI has only the order of decoding. Where that may not be the order of showing, pictures are counted.
            is_reordered = container.format.name == "avi" and codec.has_b_frames
            if is_reordered or None in stamps or len(set(stamps)) < len(stamps):
                self._stamps, self._keys, self.times = list[int](), {}, [n / self.fps for n in range(len(stamps))]
            else:
                self._stamps = sorted(pts for pts in stamps if pts >= min(self._keys, default=pts))
                self.times = [float((pts - self._stamps[0]) * stream.time_base) for pts in self._stamps]
            self._starts = [number for number, pts in enumerate(self._stamps) if pts in self._keys]
            if not self.times:
                raise InputError("the file has no pictures; it may have been cut short")
            if len(container.streams) == 1 and (container.duration or 0) / 1e6 > self._end + 1 + self.times[-1] / 10:
                raise InputError("the file has been cut short; copy it again")

    @property
    def seconds(self) -> float:
        return self.times[-1] + 1 / self.fps

    def number_at(self, seconds: float) -> int:
        """Of the picture that is on screen then."""
        return bisect.bisect_right(self.times, seconds + _EARLY) - 1

    def picture(self, number: int) -> Planes:
        """Before the first and after the last, those hold."""
        number = min(max(number, 0), len(self.times) - 1)
        with self._lock, reading(self.path, f"video, at picture {number}"):
            before = bisect.bisect_right(self._starts, number)
            key = self._starts[before - 1] if before else 0
            near = [decoder for decoder in self._decoders if key - 1 <= decoder.number <= number]
            if decoder := max(near, key=lambda decoder: decoder.number, default=None):
                self._decoders.remove(decoder)  # for good, if it fails
            frame = (decoder := decoder or self._started(key)).go_to(number)
            self._decoders = [decoder, *self._decoders][:_MOST_DECODERS]
            return _planes(frame)

    def _opened(self) -> Any:
        try:
            import av
        except ImportError:
            raise InputError("reading video needs the extra 'video'; run: pip install 'kernelgraph[video]'") from None
        return av.open(str(self.path.absolute()), container_options=_ONLY_CLIPS, metadata_errors="replace")

    def _scan(self, container: Any, stream: Any) -> tuple[list[Any], dict[int, int]]:
        """The time stamps of the pictures, and of each key frame the stamp by which to seek it."""
        stamps, keys, self._end = list[Any](), {}, 0.0
        for packet in (packet for packet in container.demux(stream) if packet.size):
            if packet.is_corrupt:
                raise InputError(f"the file is damaged or cut short, at picture {len(stamps)}; copy it again")
            if packet.is_keyframe and packet.pts is not None:
                keys[packet.pts] = packet.pts if packet.dts is None else packet.dts
            if not packet.is_discard:  # as those are that an editor has trimmed off
                stamps.append(packet.pts)
            last = (packet.pts or packet.dts or 0) + (packet.duration or 0)
            self._end = max(self._end, float(last * stream.time_base))
        return stamps, keys

    def _started(self, key: int) -> _Decoder:
        """Some files cannot be sought exactly, and some key frames do not stand alone. Those start from the top."""
        try:
            return _Decoder(self._frames(key), key)
        except (ValueError, OSError):
            if not key:
                raise
        return _Decoder(self._frames(0), 0)

    def _frames(self, first: int) -> Iterator[Any]:
        """From a key frame on. FFmpeg's threads decode the next ones while this one is used."""
        with self._opened() as container:
            stream, number = container.streams.video[0], first
            stream.thread_type, stream.codec_context.options = "AUTO", {"err_detect": "explode"}
            if first:
                container.seek(self._keys[self._stamps[first]], stream=stream)
            has_begun = not first
            for packet in container.demux(stream):
                if not (has_begun := has_begun or packet.pts == self._stamps[first]):
                    continue
                for frame in packet.decode():
                    if self._stamps and frame.pts < self._stamps[first]:  # it leads up to the key frame
                        continue
                    if frame.is_corrupt or (self._stamps and frame.pts != self._stamps[number]):
                        raise ValueError(f"picture {number} cannot be decoded")
                    yield frame
                    number += 1
        raise ValueError(f"it ends before picture {number}")


def clip(path: Path) -> Clip:
    with reading(path, "video"):
        refuse_stream(path)
        return _clip(path, stamp(path))


@functools.lru_cache(maxsize=8)
def _clip(path: Path, version: Stamp) -> Clip:
    return Clip(path)


def _planes(frame: Any) -> Planes:
    """YUV planes are used where they lie. Any other layout is first repacked by FFmpeg."""
    layout, turn = frame.format, frame.side_data.get("DISPLAYMATRIX")
    is_rgb = layout.is_rgb or layout.has_palette
    is_full = is_rgb or frame.color_range == _FULL_RANGE or layout.name.startswith(("yuvj", "gray", "ya", "mono"))
    weights = _MATRICES.get(frame.colorspace)
    if not (weights or is_rgb or frame.colorspace in _UNTAGGED):
        raise InputError("the video's colour matrix is not BT.601, BT.709 or BT.2020; convert it to one of those")
    weights = weights or (_BT709 if frame.width >= 1280 or frame.height > 576 else _BT601)  # as players guess
    bits, has_alpha = layout.components[0].bits, layout.has_palette or any(c.is_alpha for c in layout.components)
    is_planar = layout.name.startswith(("yuv", "gbr")) and layout.is_planar and not layout.is_big_endian and bits <= 16
    if (
        not is_planar
        or any(p.width not in (frame.width, frame.width / 2) for p in frame.planes)
        or (frame.planes[1].height not in (frame.height, frame.height / 2))
    ):
        bits, suffix = (8, "") if bits <= 8 else (16, "16le")
        kind = ("gbrap" if has_alpha else "gbrp") if is_rgb else ("yuva444p" if has_alpha else "yuv444p")
        span = "JPEG" if is_full else "MPEG"
        frame = frame.reformat(format=kind + suffix, src_color_range=span, dst_color_range=span)
    planes = [
        np.frombuffer(plane, np.uint8 if bits == 8 else "<u2").reshape(plane.height, -1)[:, : plane.width]
        for plane in frame.planes
    ]
    if turn:
        a, b, _, c, d = np.frombuffer(turn, np.int32)[:5].tolist()
        across, down = (c, b) if abs(b) > abs(a) else (a, d)
        planes = [(p.T if abs(b) > abs(a) else p)[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1] for p in planes]
    y, u, v, *alpha = map(np.ascontiguousarray, planes)
    if u.shape[1] < y.shape[1]:
        u, v = _doubled(u), _doubled(v)
    matrix, bias = _conversion(None if is_rgb else weights, bits, is_full, bool(alpha))
    return Planes(y, u, v, alpha[0] if alpha else np.zeros((1, 1), y.dtype), matrix, bias)


def _doubled(plane: Array) -> Array:
    """Each column twice, so that kernels read neighbouring elements. `np.repeat` takes several times as long."""
    doubled: Array = np.multiply(plane, 2 ** (8 * plane.itemsize) + 1, dtype=f"u{2 * plane.itemsize}")
    return doubled.view(plane.dtype)


@functools.cache
def _conversion(weights: tuple[float, float] | None, bits: int, is_full: bool, has_alpha: bool) -> tuple[Array, Array]:
    """With no weights, the planes are green, blue and red."""
    matrix, step, top = np.eye(4)[[2, 0, 1, 3]], 2 ** (bits - 8), 2**bits - 1
    zero = np.zeros(4)
    if weights:
        red, blue = weights
        luma = np.array([red, 1 - red - blue, blue])
        matrix = np.eye(4)
        matrix[:3, :3] = np.linalg.inv([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])
        zero[:3] = 0 if is_full else 16 * step, 128 * step, 128 * step
    matrix = matrix / (top if is_full else [219 * step, 224 * step, 224 * step, top])
    bias = -matrix @ zero + [0, 0, 0, not has_alpha]
    return matrix.astype(np.float32), bias.astype(np.float32)
