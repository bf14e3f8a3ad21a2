import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

from driver import Driver
from kernelgraph.editor import application
from kernelgraph.editor.files import storage
from kernelgraph.editor.session.workers import Workers
from kernelgraph.editor.window import Window


@pytest.fixture(scope="session")
def qapp():
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)  # which cannot be driven
    return application.start()


@pytest.fixture
def spare_worker():
    """For a test whose windows should also warm up the compiler and start a spare worker, as a user's do."""


@pytest.fixture
def open_window(qtbot, tmp_path, monkeypatch, request):
    """Opens real windows, with real workers and settings of their own."""
    if "spare_worker" not in request.fixturenames:  # it only saves time later, and costs more than most tests
        monkeypatch.setattr(Workers, "warm_up", lambda workers: None)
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
