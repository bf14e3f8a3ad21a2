"""Checks that Qt has its own binding, plugins and libraries, without which it aborts. This module imports no Qt."""

import contextlib
import ctypes
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from kernelgraph.model.errors import Error, InputError

_XCB = "cursor0 icccm4 image0 keysyms1 randr0 render0 render-util0 shape0 shm0 sync1 util1 xfixes0 xkb1 glx0"
# For each package manager: how to install, the packages of Qt's libraries, and those of Xvfb.
_MANAGERS = {
    "apt-get": (
        "install -y --no-install-recommends",
        "libegl1 libgl1 libgl1-mesa-dri libglib2.0-0 libdbus-1-3 libfontconfig1 fonts-dejavu-core libx11-xcb1 "
        "libxkbcommon0 libxkbcommon-x11-0 " + " ".join(f"libxcb-{name}" for name in _XCB.split()),
        "xvfb xauth",
    ),
    "dnf": (
        "install -y",
        "mesa-libEGL mesa-libGL mesa-dri-drivers glib2 dbus-libs fontconfig dejavu-sans-fonts libX11-xcb "
        "libxkbcommon-x11 xcb-util xcb-util-cursor xcb-util-image xcb-util-keysyms xcb-util-renderutil xcb-util-wm",
        "xorg-x11-server-Xvfb xorg-x11-xauth",
    ),
    "pacman": (
        "-S --needed --noconfirm",
        "mesa libglvnd glib2 dbus fontconfig ttf-dejavu libxkbcommon-x11 xcb-util xcb-util-cursor xcb-util-image "
        "xcb-util-keysyms xcb-util-renderutil xcb-util-wm",
        "xorg-server-xvfb xorg-xauth",
    ),
}
# In the order in which they need each other.
_LIBRARIES = "Core DBus Gui Widgets Network OpenGL OpenGLWidgets Svg XcbQpa WaylandClient"
_PLUGIN_PATHS = ("QT_PLUGIN_PATH", "QT_QPA_PLATFORM_PLUGIN_PATH")


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ["DISPLAY", "WAYLAND_DISPLAY"]))


def prepare(needs_display: bool) -> None:
    """Make sure that Qt can start, or raise an error that says how."""
    # For pyqtgraph, and for the Qt.py under NodeGraphQt. Either would load a second Qt if it were told to.
    os.environ.update(PYQTGRAPH_QT_LIB="PySide6", QT_PREFERRED_BINDING="PySide6")
    os.environ.pop("QT_PREFERRED_BINDING_JSON", None)
    if sys.platform != "linux":
        return
    if not any(map(_can_use, platforms := os.environ.get("QT_QPA_PLATFORM", "").split(";"))):
        os.environ.pop("QT_QPA_PLATFORM", None)  # it is meant for another Qt, or for another session
        if not has_display():
            if needs_display:
                raise InputError(
                    "there is no display to open the editor on; set DISPLAY, or use `kernelgraph run GRAPH`"
                )
            os.environ["QT_QPA_PLATFORM"] = "offscreen"
        platforms = ["xcb", "wayland"]
    platform = next(filter(_can_use, platforms), "offscreen").partition(":")[0].lower()
    require("xcb" if platform == "xcb" else "offscreen")
    if platform == "xcb" and not os.environ.get("WAYLAND_DISPLAY") and not _x_server_answers():
        raise InputError(f"cannot connect to the display {os.environ.get('DISPLAY', '')!r}; correct DISPLAY")


@contextlib.contextmanager
def own_plugins() -> Iterator[None]:
    """Hides other Qts' plugin paths while ours starts. conda and OpenCV set them, and ours cannot load those.

    The variables are then put back, for the user's own code and external editor.
    """
    named = {name: os.environ.pop(name) for name in _PLUGIN_PATHS if name in os.environ}
    os.environ["QT_PLUGIN_PATH"] = str(_qt_folder() / "plugins")  # ahead of those in a qt.conf beside Python
    try:
        yield
    finally:
        del os.environ["QT_PLUGIN_PATH"]
        os.environ.update(named)


def require(plugin: str, xvfb: bool = False) -> None:
    """Install what is missing when root. Otherwise offer to, and print the command."""
    if not (missing := _missing(plugin, xvfb)):
        return
    commands = _install_commands(xvfb)
    if not commands:
        raise Error(f"{missing}; install it with your package manager")
    advice = f"{missing}; install it with:\n    " + " && ".join(map(shlex.join, commands))
    if _is_root() or (sys.stdin.isatty() and input(f"{advice}\nRun that now? [y/N] ").lower().startswith("y")):
        print(f"{missing}; installing it.", file=sys.stderr)
        for command in commands:
            subprocess.run(command, stdout=sys.stderr, check=False)
    if _missing(plugin, xvfb):
        raise Error(advice)


def _is_root() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0


def _qt_folder() -> Path:
    spec = importlib.util.find_spec("PySide6")
    if not spec or not spec.origin:
        raise Error("the editor needs Qt; install it with `pip install PySide6-Essentials`")
    return Path(spec.origin).parent / ("" if sys.platform == "win32" else "Qt")


def _plugin(platform: str) -> Path:
    return _qt_folder() / f"plugins/platforms/libq{platform}.so"


def _can_use(platform: str) -> bool:
    """Whether one entry of QT_QPA_PLATFORM is usable. Its options follow a colon."""
    name = platform.partition(":")[0].lower()
    if name.startswith("wayland"):
        return bool(os.environ.get("WAYLAND_DISPLAY"))
    return bool(os.environ.get("DISPLAY")) if name == "xcb" else _plugin(name).exists()


def _missing(plugin: str, xvfb: bool) -> str | None:
    for name in _LIBRARIES.split() if os.environ.get("LD_LIBRARY_PATH") else ():  # another Qt there would come first
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(_qt_folder() / f"lib/libQt6{name}.so.6"))
    try:
        ctypes.CDLL(str(_plugin(plugin)))
    except OSError as error:
        return f"Qt needs a system library ({error})"
    if xvfb and not (shutil.which("xvfb-run") and shutil.which("xauth")):
        return "with no display, the window's tests need Xvfb"
    return None


def _install_commands(xvfb: bool) -> list[list[str]]:
    manager = next(filter(shutil.which, _MANAGERS), None)
    if not manager:
        return []
    verb, libraries, server = _MANAGERS[manager]
    program = [manager] if _is_root() else ["sudo", manager]
    install = [*program, *verb.split(), *libraries.split(), *(server.split() if xvfb else [])]
    return [[*program, "update"], install] if manager == "apt-get" else [install]


def _x_server_answers() -> bool:
    xcb = ctypes.CDLL("libxcb.so.1")
    xcb.xcb_connect.restype = ctypes.c_void_p
    connection = ctypes.c_void_p(xcb.xcb_connect(None, None))
    if failed := xcb.xcb_connection_has_error(connection):
        xcb.xcb_disconnect(connection)
    # A good connection stays open: an X server whose last client leaves resets, and could refuse Qt meanwhile.
    return not failed


if __name__ == "__main__":  # how launch.py gets ready for the tests
    try:
        require("xcb", xvfb=not has_display())
    except Error as error:
        sys.exit(str(error))
