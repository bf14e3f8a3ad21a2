"""What is painted in the viewer becomes part of the graph."""

import numpy as np
from PySide6.QtCore import QPoint

import kernelgraph as kg
from kernelgraph.editor.files import drafts
from kernelgraph.model.editing import edits
from kernelgraph.worker.protocol.views import View
from support import graph_of, output, per_frame, typed

INK = "0.9 * inputs.x + inputs.left * (1 + np.add.outer(inputs.at, inputs.motion))"


def painter():
    return graph_of(
        clock={"type": "time"},
        m={"type": "pointer"},
        start=typed("float[,]", [[0.0] * 2] * 2),
        state={"type": "feedback", "links": {"initial": "start.value", "next": "ink.y"}},
        ink=per_frame("float[,]", INK, x="state.value", left="m.left", at="m.position", motion="m.motion"),
        flat=per_frame("float[]", "inputs.x.ravel()", x="ink.y"),
        numbers=output("flat.y"),
        result=output("ink.y"),
    )


def pass_frames(user):
    frame = user.session.frame
    user.until(lambda: user.session.frame > frame + 2)


def stroke(user):
    user.session.play(True)
    middle = user.point(user.viewer.stack)
    user.drag(middle, middle + QPoint(37, 23), lambda: pass_frames(user))
    pass_frames(user)


def on_screen(user):
    """As numbers, which a picture does not keep."""
    user.session.look_at("test", View(user.document.root.identity("numbers")))
    user.settle()
    return user.session.preview("test").data.ravel().tolist()


def headless(graph, frame):
    return kg.Runner(graph).run(frames=frame + 1)["result"].ravel().tolist()


def test_a_stroke_is_an_edit_that_is_kept_undone_saved_and_cleared(open_window, tmp_path):
    painter().save(file := tmp_path / "paint.kgraph")
    user = open_window(kg.load(file))
    user.document.select(["result"])
    user.settle()
    window, session, document = user.window, user.session, user.document
    session.play(True)
    user.hover(user.viewer.stack)
    pass_frames(user)
    session.play(False)
    user.settle()
    assert not window.autosave.is_unsaved and not window.timeline.clear.isVisible()  # the mouse only passed over

    edits_seen = []
    document.changed.connect(lambda: edits_seen.append(session.frame))
    stroke(user)
    user.until(window.isWindowModified)
    draft = drafts.Draft(window.autosave.draft.file)
    user.until(lambda: draft.file.exists() and "left" in draft.read().graph.nodes["m"].get("recording", ""))
    assert not edits_seen  # playback was not held up
    user.keys("Space")
    shown, frame = on_screen(user), session.frame
    assert np.all(shown) and document.history.undo_label == "Record Pointer" and headless(document.root, frame) == shown

    user.keys("Ctrl+Z")
    assert not np.any(on_screen(user)) and session.frame == frame and not window.autosave.is_unsaved
    user.keys("Ctrl+Shift+Z")
    assert on_screen(user) == shown and not window.timeline.diverged.isVisible()
    user.keys("Ctrl+R")
    assert "recording" not in user.nodes["m"] and "Undo" in window.notice.text()
    user.keys("Ctrl+Z", "Ctrl+S")
    assert headless(kg.load(file), frame) == shown

    window.files.open(file)
    document.select(["result"])
    user.settle()
    saved = user.nodes["m"]["recording"]
    stroke(user)
    user.keys("Ctrl+Z")  # while it plays
    assert user.nodes["m"]["recording"] == saved
    stroke(user)
    user.keys("Space", "Ctrl+R", "Ctrl+R")
    session.seek(frame)
    assert on_screen(user) == shown and user.nodes["m"]["recording"] == saved

    user.click(window.timeline.clear)
    assert not np.any(on_screen(user)) and session.frame == frame and "recording" not in user.nodes["m"]
    user.keys("Ctrl+Z")
    assert on_screen(user) == shown

    # A linked file is left alone, and its group keeps the recording. Here the worker ends before that is an edit.
    text, link = file.read_text(), {"type": "group", "file": str(file)}
    document.open(graph_of(g=link, numbers=output("g.numbers"), result=output("g.result")), trusted=True)
    document.select(["result"])
    user.settle()
    stroke(user)
    session._restart(None, "was killed")
    session.run()
    session.seek(frame)
    assert on_screen(user) == headless(document.root, frame) != shown
    assert user.nodes["g"]["recording"] != saved and file.read_text() == text

    # Where no button is read, moving is all that there is to do.
    steered = edits.set_link(painter(), ("ink", "left"), ("clock", "frame"))
    document.open(steered, trusted=True)
    document.select(["result"])
    user.settle()
    session.play(True)
    user.hover(user.viewer.stack)
    pass_frames(user)
    user.keys("Space")
    assert on_screen(user) == headless(document.root, session.frame) != headless(steered, session.frame)
    assert document.history.modified
