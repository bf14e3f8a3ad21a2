"""Writing files from a text field, typed names, and what the examples say."""

import numpy as np

from driver import named
from kernelgraph.editor.inspector.fields import Field
from kernelgraph.model import examples
from support import graph_of, output, per_frame


def test_write_from_a_path_field_and_names_with_spaces(open_window, tmp_path, monkeypatch):
    writer = {"type": "file.write_array", "links": {"array": "p.y"}, "position": [300, 0]}
    source = per_frame("float[]", "np.arange(3.0)") | {"position": [0, 0]}
    clock, out = {"type": "time", "position": [0, 300]}, output("p.y") | {"position": [300, 300]}
    user = open_window(graph_of(clock=clock, p=source, w=writer, out=out))
    send = user.session.workers._send

    def send_slow():
        """However quick the writer is, the watchdog sees it at work, as it does one that has a large picture."""
        send()
        if getattr(user.session.workers.request, "write", False):
            user.session._watchdog.note("w")

    monkeypatch.setattr(user.session.workers, "_send", send_slow)
    user.select("w")
    user.click(field := user.inspector.values.controls["path"].findChild(Field))
    user.type(str(file := tmp_path / "frame.npy"))
    user.keys("Ctrl+E")
    user.until(user.window.notice.isVisible)
    assert user.window.notice.text() == f"Wrote {file}" and np.load(file).tolist() == [0, 1, 2]
    user.keys("Ctrl+U", "Ctrl+A")
    assert user.session.playback.uncapped and field.selectedText() == str(file)

    user.fill(user.inspector.name, "final  frame")
    user.select("p")
    user.fill(user.inspector.python.outputs.rows[0].name_field, "wave-height")
    user.keys("Ctrl+2", "Ctrl+U", "Ctrl+1", "F2", "Ctrl+A")
    user.type("2d waves\n")
    assert not user.session.playback.uncapped and "outputs.wave_height = " in user.code.editor.code()
    assert user.wires()["final_frame.array"] == "_2d_waves.wave_height"
    user.select("out")
    user.fill(named(user.inspector, "Result name"), "my result")
    assert user.nodes["out"]["name"] == "my_result"
    user.fill(user.inspector.name, "?")
    assert "out" in user.nodes and "cannot be the name" in user.window.notice.text()


def test_no_example_asks_for_play_since_each_plays_when_it_is_opened():
    texts = {name: path.read_text(encoding="utf-8").lower() for name, path in examples.paths().items()}
    assert texts and not [name for name, text in texts.items() if "press play" in text]
