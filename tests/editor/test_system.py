"""A missing system library is found before Qt would abort. The package manager here is a script that takes notes."""

import ctypes
import sys

import pytest

import kernelgraph as kg
from kernelgraph.editor import system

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
    for name in ("WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(kg.Error, match="cannot connect to the display"):
        system.prepare(needs_display=True)
