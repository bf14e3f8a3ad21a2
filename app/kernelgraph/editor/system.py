"""Finding the system libraries that Qt needs, before Qt aborts for want of one. This module imports no Qt."""

import ctypes
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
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


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ["DISPLAY", "WAYLAND_DISPLAY"]))


def prepare(needs_display: bool) -> None:
    """Make sure that Qt can start, or raise an error that says how."""
    if not has_display() and not os.environ.get("QT_QPA_PLATFORM"):
        if needs_display:
            raise InputError("there is no display to open the editor on; set DISPLAY, or use `kernelgraph run GRAPH`")
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    if sys.platform != "linux":
        return
    platform = os.environ.get("QT_QPA_PLATFORM") or ("xcb" if os.environ.get("DISPLAY") else "wayland")
    require("xcb" if platform == "xcb" else "offscreen")
    if platform == "xcb" and not os.environ.get("WAYLAND_DISPLAY") and not _x_server_answers():
        raise InputError(f"cannot connect to the display {os.environ.get('DISPLAY', '')!r}; correct DISPLAY")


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


def _missing(plugin: str, xvfb: bool) -> str | None:
    spec = importlib.util.find_spec("PySide6")
    if not spec or not spec.origin:
        raise Error("the editor needs Qt; install it with `pip install PySide6-Essentials`")
    try:
        ctypes.CDLL(str(Path(spec.origin).parent / f"Qt/plugins/platforms/libq{plugin}.so"))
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
