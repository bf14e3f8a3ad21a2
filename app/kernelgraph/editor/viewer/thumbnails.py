"""Converts results for display: pixels to images, and the facts about a port to a tooltip."""

import numpy as np
from PySide6.QtGui import QImage

from kernelgraph.model.values import Array
from kernelgraph.worker.protocol.views import Thumbnail


def to_image(pixels: Array) -> QImage:
    """RGB or RGBA bytes, copied into the form that Qt draws fastest."""
    height, width, channels = pixels.shape
    Format = QImage.Format
    have, want = {
        3: (Format.Format_RGB888, Format.Format_RGB32),
        4: (Format.Format_RGBA8888, Format.Format_ARGB32_Premultiplied),
    }[channels]
    content = np.ascontiguousarray(pixels).data
    return QImage(content, width, height, width * channels, have).convertToFormat(want)


def port_tip(thumbnail: Thumbnail, port: str) -> str:
    """Plain text: an output's type, shape and range, with a line for each attribute of a bundle."""
    if not (facts := thumbnail.ports.get(port)):
        return ""
    return "\n".join([str(facts), *(f"  {name}: {part}" for name, part in facts.attributes.items())])
