"""A missing system library is found before Qt would abort. The package manager here is a script that takes notes."""

import ctypes
import os
import sys

import pytest

import kernelgraph as kg
from kernelgraph.editor import system
from shell import Shell
from support import graph_of, per_frame

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux needs system libraries")


@pytest.fixture
def notes(tmp_path, monkeypatch):
    notes = tmp_path / "notes"
    (tmp_path / "apt-get").write_text(f'#!/bin/sh\necho "$@" >> "{notes}"\n')
    (tmp_path / "apt-get").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    def load(path):
        if not notes.exists():
            raise OSError("libxcb-cursor.so.0: cannot open shared object file")

    monkeypatch.setattr(ctypes, "CDLL", load)
    monkeypatch.setattr(sys, "stderr", sys.__stderr__)
    return notes


def test_root_installs_it(notes, monkeypatch):
    monkeypatch.setattr("os.geteuid", lambda: 0)
    system.require("xcb")
    update, install = notes.read_text().splitlines()
    assert update == "update" and "libxcb-cursor0" in install.split()


def test_anyone_else_gets_the_command(notes, monkeypatch):
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    with pytest.raises(kg.Error, match=r"(?s)libxcb-cursor\.so\.0.*sudo apt-get install .*libxcb-cursor0"):
        system.require("xcb")
    assert not notes.exists()


def test_a_display_that_does_not_answer_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setenv("DISPLAY", str(tmp_path / "no-such-display"))
    monkeypatch.setattr(os, "environ", os.environ.copy())
    for name in ("WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(kg.Error, match="cannot connect to the display"):
        system.prepare(needs_display=True)


def test_the_editor_starts_in_an_environment_that_is_set_up_for_another_qt(tmp_path):
    shell, other = Shell(tmp_path), tmp_path / "other"
    for binding in ("PyQt5", "PyQt6"):
        (other / binding).mkdir(parents=True)
        (other / binding / "__init__.py").write_text("import os\nos.abort()")
    (other / "libQt6Gui.so.6").write_text("not ours")
    shell.environment |= dict.fromkeys(["PYQTGRAPH_QT_LIB", "QT_API", "QT_PREFERRED_BINDING"], "PyQt5")
    shell.environment |= dict.fromkeys(["QT_PLUGIN_PATH", "QT_QPA_PLATFORM_PLUGIN_PATH", "LD_LIBRARY_PATH"], str(other))
    shell.environment |= {"QT_PREFERRED_BINDING_JSON": '{"default": ["PyQt6"]}', "QT_QPA_PLATFORM": "dxcb"}
    shell.environment |= {"PYTHONPATH": str(other), "XDG_CONFIG_HOME": str(tmp_path)}
    seen = tmp_path / "seen"
    curve = f"[1.0, open({str(seen)!r}, 'w').write(__import__('os').environ['QT_PLUGIN_PATH'])]"  # pyqtgraph draws it
    shell("edit g.kgraph --screenshot s.png", graph_of(clock={"type": "time"}, p=per_frame("float[]", curve)))
    assert (tmp_path / "s.png").exists() and seen.read_text() == str(other)
