"""File > Export, and opening the pictures that it writes, with the mouse and keys."""

import os

import av
import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QMessageBox

from driver import LEFT, NO_KEYS, named
from kernelgraph.editor.export.dialog import ExportDialog
from support import graph_of, output, per_frame, typed

Button = QMessageBox.StandardButton
PYRAMID = """{
    "points": np.array([[0, 0, 0], [2, 0, 0], [0, 1, 0], [0, 0, 1.0]]),
    "triangles": np.array([[0, 1, 2], [0, 2, 3], [0, 3, 1], [1, 3, 2]]),
    "colors": np.full((4, 3), [1.0, 0, 0]),
}"""


class Exporter:
    """Opens the dialog, and works it."""

    def __init__(self, user):
        user.activate()
        user.keys("Ctrl+Shift+X")
        self.user, self.dialog = user, user.window.findChild(ExportDialog)
        assert QTest.qWaitForWindowExposed(self.dialog)

    def click(self, widget):
        place = widget.mapTo(self.dialog, QPoint(8, widget.height() // 2))
        QTest.mouseClick(self.dialog.windowHandle(), LEFT, NO_KEYS, place)
        self.user.qtbot.wait(20)

    def start(self, **fields):
        self.user.focus(self.dialog)
        for name, text in fields.items():
            self.click(named(self.dialog, name))
            QTest.keyClick(self.dialog.windowHandle(), Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
            QTest.keyClicks(self.dialog.focusWidget(), str(text))
            self.user.qtbot.wait(20)
        self.click(self.dialog.export)

    def write(self, **fields):
        self.start(**fields)
        self.user.until(lambda: not self.dialog.task.request)
        self.user.activate()
        return self.dialog.outcome.text()


def test_export_writes_what_the_viewer_shows_while_the_window_stays_in_use(open_window, tmp_path):
    total = per_frame("float[,]", "inputs.x + np.linspace(0, 9, 4) + 40 * inputs.left", x="state.value", left="m.left")
    nodes = {
        "clock": {"type": "time"},
        "m": {"type": "pointer"},
        "start": typed("float[,]", [[0.0] * 4] * 2),
        "state": {"type": "feedback", "links": {"initial": "start.value", "next": "total.y"}},
        "total": total,
        "mesh": per_frame("bundle", PYRAMID),
    }
    user = open_window(graph_of({"frames": 5}, **nodes))
    viewer, session, out = user.viewer, user.session, tmp_path / "out"
    user.select("total")
    user.settle()
    user.keys("Ctrl+Right")
    user.click(viewer.image)  # which the Pointer node takes
    user.settle()
    user.keys("Ctrl+Right", "H")
    user.settle()
    user.choose(viewer.levels.colormaps, "gray")
    user.fill(viewer.levels.high, "255")
    user.fill(viewer.levels.low, "0")
    user.settle()
    shown, position = viewer.shown.data.copy(), session.playback.position
    assert shown[0, :, 0].tolist() == [40, 49, 58, 67]

    export = Exporter(user)
    assert "frame 2 of 'total', 4 × 2" in export.write(File=out / "a.png")
    np.testing.assert_array_equal(Image.open(out / "a.png"), shown)
    names = []
    for _ in range(3):
        QTest.keyClick(export.dialog.formats, Qt.Key.Key_Down)
        names.append(export.dialog.file.text())
    assert names == [str(out / name) for name in ("a.{frame:04}.png", "a.gif", "a.mp4")]
    assert "5 frames of 'total', 64 × 32" in export.write(Width=64)
    with av.open(str(out / "a.mp4")) as video:
        levels = [frame.to_ndarray(format="rgb24")[16, 56, 1] for frame in video.decode(video=0)]
    assert levels == pytest.approx([9, 58, 67, 76, 85], abs=4) and session.playback.position == position

    # A long one: the graph plays meanwhile, and Cancel leaves the file that was there.
    before = (out / "a.mp4").read_bytes()
    user.answer(Button.Yes)
    export.start(Last=999_999_999)
    user.until(lambda: any(out.glob(".*/*.mp4")))
    user.activate()
    user.click(user.button("play"))
    user.until(lambda: session.frame > 5)
    user.click(user.button("play"))
    export.click(export.dialog.stop)
    assert "Cancelled" in export.dialog.outcome.text() and sorted(os.listdir(out)) == ["a.mp4", "a.png"]
    assert (out / "a.mp4").read_bytes() == before
    assert "after the last" in export.write(First=9, Last=8)

    # The dialog follows the viewer, and the picture has its camera.
    user.select("mesh")
    user.settle()
    middle = user.point(viewer.scene)
    QTest.mousePress(user.window.windowHandle(), LEFT, Qt.KeyboardModifier.AltModifier, middle)
    user.hover(middle + QPoint(90, 40))
    QTest.mouseRelease(user.window.windowHandle(), LEFT, NO_KEYS, middle + QPoint(90, 40))
    user.settle()
    assert (export.dialog.across.value(), export.dialog.down.value()) == (1920, 1080)
    export.write(File=out / "mesh.png", Width=viewer.scene.width(), Height=viewer.scene.height())
    seen, written = (np.asarray(p) @ [1, -2, 0] > 40 for p in (user.pixels(viewer.scene), Image.open(out / "mesh.png")))
    assert seen.mean() > 0.03 and (seen != written).sum() < 0.03 * seen.sum()
    user.choose(viewer.kinds, "table")
    user.settle()
    assert not export.dialog.export.isEnabled() and "Choose one in the viewer" in export.dialog.caution.text()

    # Closing the window ends an export.
    user.choose(viewer.kinds, "mesh")
    user.settle()
    export.start(File=out / "long.usd", Last=999_999_999)
    user.until(lambda: any(out.glob(".*/*.usd")))
    user.window.files.may_drop = lambda: True
    user.window.close()
    assert sorted(os.listdir(out)) == ["a.mp4", "a.png", "mesh.png"]


def test_write_and_export_spare_the_photo_that_the_graph_reads(open_window, tmp_path):
    Image.new("RGB", (4, 4), "red").save(photo := tmp_path / "photo.png")
    before, path = photo.read_bytes(), {"path": str(photo)}
    writer = {"type": "file.write_image", "links": {"image": "r.gray"}, "values": path}
    user = open_window(graph_of(r={"type": "file.read_image", "values": path}, w=writer))
    user.select("r")
    user.settle()
    user.keys("Ctrl+E")
    user.until(lambda: "'w' wrote nothing" in user.window.notice.text())
    export = Exporter(user)
    user.answer(Button.Yes)
    assert "photo.png, which node 'r' reads" in export.write(File=photo)
    assert photo.read_bytes() == before


def test_a_picture_opens_its_graph_untrusted(open_window, tmp_path):
    np.save(tmp_path / "data.npy", np.eye(5))
    mark, picture, plain = tmp_path / "ran", tmp_path / "out" / "a.png", tmp_path / "plain.png"
    node = per_frame("float[,]", f"inputs.x * open({str(mark)!r}, 'w').write('!')", x="data.array")
    reader = {"type": "file.read_array", "values": {"path": "data.npy"}}
    graph_of(clock={"type": "time"}, data=reader, k=node, y=output("k.y")).save(file := tmp_path / "g.kgraph")
    user = open_window()
    user.window.files.open(file)
    user.click(user.window.trust_button)
    user.settle()
    export = Exporter(user)
    assert export.dialog.file.text() == str(tmp_path / "g.png") and "Wrote" in export.write(File=plain)
    assert not Image.open(plain).text
    user.focus(export.dialog)
    export.click(export.dialog.with_graph)
    assert "Wrote" in export.write(File=picture)
    written = picture.read_bytes()
    user.document.save(user.document.root.path)  # with its export settings

    for open_it in (
        lambda: user.drop([picture], user.on_canvas(0.5, 0.9)),
        lambda: user.drop([picture], user.point(user.viewer)),
        lambda: (user.choose_file(picture), user.keys("Ctrl+O")),
    ):
        user.activate()
        user.keys("Ctrl+N")
        user.settle()
        mark.unlink(missing_ok=True)
        np.save(tmp_path / "data.npy", 2 * np.eye(5))  # so that no result is cached
        open_it()
        user.until(lambda: "k" in user.nodes)
        user.activate()
        user.keys("Ctrl+Shift+X")
        user.settle()
        assert user.window.trust_bar.isVisible() and not (user.document.root.path or export.dialog.isVisible())
        assert not mark.exists()
    user.click(user.window.trust_button)
    assert user.shown() == np.asarray(Image.open(picture)).ravel().tolist() and mark.exists()

    user.drop([plain], user.on_canvas(0.1, 0.9))
    user.drop([picture], user.on_canvas(0.6, 0.9), Qt.KeyboardModifier.ShiftModifier)
    assert user.nodes["plain"]["type"] == user.nodes["a"]["type"] == "file.read_image"
    user.answer(Button.Cancel)  # there is work to lose now
    user.drop([picture], user.on_canvas(0.5, 0.1))
    assert "plain" in user.nodes and picture.read_bytes() == written
