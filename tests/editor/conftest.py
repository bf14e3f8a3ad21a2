import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

from driver import Driver
from kernelgraph.editor import application
from kernelgraph.editor.files import storage
from kernelgraph.editor.window import Window


@pytest.fixture(scope="session")
def qapp():
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)  # which cannot be driven
    return application.start()


@pytest.fixture
def open_window(qtbot, tmp_path, monkeypatch):
    """Opens real windows, with real workers and settings of their own."""
    monkeypatch.setattr(storage, "folder", lambda: tmp_path / "settings")

    def open_window(graph=None):
        driver = Driver(Window(), qtbot)
        if graph:
            driver.document.open(graph, trusted=True)
        driver.settle()
        return driver

    yield open_window
    for window in list(Window.windows):
        window.files.may_drop = lambda: True
        window.close()
