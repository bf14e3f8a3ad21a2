"""What a reader is given for a file that is dropped or chosen, and the range of frames that goes with it."""

from pathlib import Path

from kernelgraph.editor.document import Document
from kernelgraph.model.editing import edits
from kernelgraph.model.errors import InputError
from kernelgraph.model.ports import PortSpec, Table
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.storage import sequences


def recognised(file: Path, spec: NodeSpec, port: PortSpec) -> tuple[Path, Table]:
    """The path to read and, for a clip or a frame of a sequence, the graph's settings that play all of it."""
    from kernelgraph.formats import video  # only now, since it is slow to import

    if spec.type == "file.read_video":
        clip = video.clip(file)
        fps = int(clip.fps) if clip.fps.is_integer() else clip.fps
        return file, {"frames": max(round(clip.seconds * fps), 1), "fps": fps}
    if port.sequence and file.is_dir():
        pattern = sequences.pattern_of(sequences.as_listing(file, port.sequence, 0))
        return file, {"frames": len(sequences.matches(pattern))} if pattern else {}
    if port.sequence and (found := sequences.recognised(file)):
        return found[0], {"start": found[1].start, "frames": len(found[1])}
    if file.is_dir():
        raise InputError("this is a folder; choose a file in it", file=str(file))
    return file, {}


def set_range(document: Document, settings: Table, gesture: object) -> None:
    """A range that has been set already stays, unless a sequence has no files for it."""
    graph = document.root
    frames, start = graph.frame_numbers(graph.setting("frames")), settings.get("start", graph.start)
    if settings and (
        len(frames) == 1
        or ("fps" not in settings and not start <= frames.start < frames.stop <= start + settings["frames"])
    ):
        document.edit("Add Footage", lambda graph: edits.set_settings(graph, **settings), gesture, group="")
