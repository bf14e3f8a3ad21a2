"""Footage in the window: dropping it, writing every frame, and Export's settings."""

import numpy as np
from PIL import Image

import clips
import kernelgraph as kg
from editor.test_export import Exporter
from kernelgraph.editor.export.all_frames import AllFramesDialog
from kernelgraph.editor.status import state_of
from support import graph_of, per_frame


def test_dropped_footage_sets_the_range(open_window, tmp_path):
    files = [tmp_path / f"shot.{frame}.png" for frame in range(1001, 1004)]
    for level, file in enumerate(files):
        Image.new("L", (4, 4), 100 * level).save(file)
    user = open_window(graph_of())
    document = user.session.document
    user.drop(files[1:], user.on_canvas(0.3, 0.3))
    user.settle()
    (node,) = user.nodes.values()
    assert node.input_values["path"].endswith("shot.{frame:04}.png")
    assert (document.root.start, document.root.setting("frames"), user.session.frame) == (1001, 3, 1001)
    user.keys("Ctrl+Z")
    assert not user.nodes and document.root.start == 0
    user.drop([clips.write(tmp_path / "clip.mp4", clips.pictures(7))], user.on_canvas(0.3, 0.3))
    user.settle()
    assert (document.root.setting("fps"), document.root.setting("frames")) == (25, 7)
    user.keys("Ctrl+Right")
    user.settle()
    np.testing.assert_allclose(user.viewer.shown.data[..., :3], clips.pictures(2)[1], atol=25)


def test_every_frame_is_written_and_cached_and_export_remembers(open_window, tmp_path):
    keep = {"type": "file.cache", "links": {"value": "make.y"}, "values": {"path": str(tmp_path / "cache")}}
    write = {"type": "file.write_array", "links": {"array": "keep.value"}}
    nodes = {"clock": {"type": "time"}, "make": per_frame("float[,]", "np.full((2, 4), frame)"), "keep": keep}
    nodes["write"] = write | {"values": {"path": str(tmp_path / "{frame}.npy")}}
    user = open_window(graph_of({"start": 5, "frames": 3}, **nodes))
    user.keys("Ctrl+Shift+W")
    dialog = user.window.findChild(AllFramesDialog)
    user.until(lambda: not dialog.task.request)
    assert dialog.outcome.text() == "Ran frames 5 to 7, and wrote 3 files."
    assert [np.load(tmp_path / f"{frame}.npy")[0, 0] for frame in (5, 6, 7)] == [5, 6, 7]
    dialog.close()
    user.activate()
    user.select("keep")
    user.keys("Ctrl+Right")
    user.until(lambda: [state_of(name, user.session).text for name in ("keep", "make")] == ["on disk", "cached"])

    assert "2 frames" in Exporter(user).write(File=tmp_path / "out/a.gif", First=6, Width=40)
    user.session.document.save(path := tmp_path / "a.kgraph")
    user.session.document.open(kg.load(path), trusted=True)
    user.settle()
    user.select("keep")
    user.settle()
    dialog = Exporter(user).dialog
    assert dialog.file.text() == str(tmp_path / "out/a.gif") and not user.session.document.root_wiring.bad_keys()
    assert [field.value() for field in (dialog.first, dialog.last, dialog.across, dialog.down)] == [6, 7, 40, 20]
