"""What the canvas shows of results: thumbnails, tips for ports, and where NaN and infinity begin."""

import numpy as np
from PySide6.QtGui import QImage

from kernelgraph.editor.session.session import Session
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


def image_of(thumbnail: Thumbnail) -> QImage | None:
    return None if thumbnail.pixels is None else to_image(thumbnail.pixels)


def port_tip(thumbnail: Thumbnail, port: str) -> str:
    """Plain text: an output's type, shape and range, with a line for each attribute of a bundle."""
    if not (facts := thumbnail.ports.get(port)):
        return ""
    return "\n".join([str(facts), *(f"  {name}: {part}" for name, part in facts.attributes.items())])


def first_non_finite(session: Session) -> set[str]:
    """The paths of the nodes in the open group that made a NaN or an infinity, rather than were given one."""
    paths = map(session.document.path, session.document.graph.nodes)
    return {path for path in paths if (thumbnail := session.thumbnail(path)) and thumbnail.is_first_non_finite}
