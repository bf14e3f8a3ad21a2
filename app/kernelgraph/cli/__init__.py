"""The command line. Each command is a module of its own."""

import io
import signal
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from kernelgraph.cli import (
    build,
    cache,
    check,
    edit,
    examples,
    explain,
    export,
    fit,
    import_,
    info,
    record,
    render,
    run,
    sweep,
)
from kernelgraph.cli.utf8 import restart_in_utf8
from kernelgraph.model.errors import Error

_COMMANDS = {
    command.__name__.rstrip("_"): command
    for command in (
        run.run,
        edit.edit,
        check.check,
        info.info,
        fit.fit,
        explain.explain,
        export.export,
        build.build,
        sweep.sweep,
        render.render,
        examples.examples,
        record.record,
        import_.import_,
        cache.cache,
    )
}

_app = typer.Typer(
    add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]}
)
for _name, _command in _COMMANDS.items():
    _app.command(_name)(_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"kernelgraph {version('kernelgraph')}")
        raise typer.Exit


@_app.callback()
def _top(
    _: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_show_version)] = False,
) -> None:
    """A node editor for NVIDIA Warp kernels. With no command, or just a graph file, it opens the editor."""


def main() -> None:
    restart_in_utf8()
    arguments = sys.argv[1:]
    if not arguments or (arguments[0] not in _COMMANDS and _names_a_file(arguments[0])):
        arguments.insert(0, "edit")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # so that clean-up runs
    try:
        _app(arguments, prog_name="kernelgraph")
    except Error as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)


def _names_a_file(argument: str) -> bool:
    return not argument.startswith("-") and bool(Path(argument).suffix or Path(argument).is_file())
