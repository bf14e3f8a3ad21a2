#!/usr/bin/env python3
"""Run Kernelgraph from a checkout, installing it into .venv on first use.

python launch.py [ARGUMENT ...]           the same as `kernelgraph ARGUMENT ...`
python launch.py --test [ARGUMENT ...]    run the tests; the arguments go to pytest
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
VERSIONS = ("3.11", "3.12", "3.13", "3.14")


def suitable_python() -> str:
    if f"{sys.version_info[0]}.{sys.version_info[1]}" in VERSIONS:
        return sys.executable
    for found in filter(None, (shutil.which(f"python{version}") for version in reversed(VERSIONS))):
        if subprocess.run([found, "--version"], capture_output=True).returncode == 0:
            return found
    sys.exit(f"Kernelgraph needs Python {VERSIONS[0]} to {VERSIONS[-1]}, and this is {sys.version.split()[0]}.")


def install(for_tests: bool) -> None:
    """Does nothing unless the dependencies have changed, or the checkout has moved, since the last time."""
    state = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    wanted = state + (" dev" if for_tests else "")
    receipt = VENV / "installed"
    if os.path.exists(PYTHON) and receipt.exists() and receipt.read_text().startswith(wanted):
        return
    print(f"Installing Kernelgraph into {VENV}. This takes a minute or two, once.", file=sys.stderr)
    has_pip = os.path.exists(PYTHON) and not subprocess.run([PYTHON, "-m", "pip", "-V"], capture_output=True).returncode
    if not has_pip and subprocess.call([suitable_python(), "-m", "venv", "--clear", str(VENV)], stdout=sys.stderr):
        sys.exit("Could not make a virtual environment. On Debian and Ubuntu: sudo apt install python3-venv")
    command = [PYTHON, "-m", "pip", "install", "--editable", ".[dev]" if for_tests else "."]
    if subprocess.call(command, cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed; pip's message is above. Run this again to retry.")
    receipt.write_text(wanted)


def test_command(arguments: "list[str]") -> "list[str]":
    os.chdir(ROOT)
    parallel = ["--numprocesses=auto", "--maxprocesses=4", "--dist=loadgroup", "--no-loadscope-reorder"]
    command = [PYTHON, "-m", "pytest", *parallel, *arguments]
    if sys.platform != "linux":
        return command
    if subprocess.call([PYTHON, "-m", "kernelgraph.editor.system"]):
        sys.exit(1)
    if os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        return command
    return ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1920x1080x24 -noreset", *command]


def main() -> None:
    arguments = sys.argv[1:]
    testing = arguments[:1] == ["--test"]
    install(testing)
    command = test_command(arguments[1:]) if testing else [PYTHON, "-P", "-m", "kernelgraph", *arguments]
    if os.name == "nt":  # where exec would return to the shell at once
        sys.exit(subprocess.call(command))
    os.execvp(command[0], command)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
