"""Small video files."""

from fractions import Fraction

import av
import numpy as np

B_FRAMES = {"x264-params": "bframes=3:b-adapt=0:keyint=8:scenecut=0:open-gop=1"}


def pictures(count, height=32, width=48):
    """Smooth, and each unlike the others."""
    y, x, _ = np.mgrid[:height, :width, :1]
    return [(128 + 100 * np.sin(x / 20 + y / 15 + 0.2 * n + [0, 2, 4])).astype(np.uint8) for n in range(count)]


def write(path, images, codec="h264", layout="yuv420p", times=None, options=B_FRAMES, prepare=None, **colors):
    """`times` are in hundredths of a second. Without them it has 25 pictures a second."""
    with av.open(str(path), "w", options={"movflags": "+faststart"} if path.suffix == ".mp4" else {}) as container:
        stream = container.add_stream(codec, 25, options=dict(options) if codec == "h264" else {})
        (stream.height, stream.width), stream.pix_fmt = images[0].shape[:2], layout
        stream.codec_context.time_base = Fraction(1, 100 if times else 25)
        if prepare:
            prepare(stream)
        for number, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, "rgba" if image.shape[2] == 4 else "rgb24")
            frame = frame.reformat(format=layout, **colors)
            frame.pts, frame.time_base = times[number] if times else number, stream.codec_context.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
