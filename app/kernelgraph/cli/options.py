"""The arguments that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from kernelgraph.model.editing import presets
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph
from kernelgraph.model.library import installed
from kernelgraph.model.sizes import LARGEST
from kernelgraph.model.storage.toml_values import typed_value
from kernelgraph.model.wiring import Wiring
from kernelgraph.worker.protocol.messages import Job

GraphFile = Annotated[Path, typer.Argument(metavar="GRAPH", help="A .kgraph file.", show_default=False)]
GraphOrPackage = Annotated[
    Path, typer.Argument(metavar="GRAPH", help="A .kgraph file, or a .kgpack package.", show_default=False)
]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="Give a value to an input node, or to node.input: a TOML value, or @FILE for the data in a file.",
    ),
]
Frames = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, max=LARGEST, help="Evaluate N frames from the graph's start. Default: its own."),
]
Device = Annotated[
    str | None, typer.Option(metavar="auto|cpu|cuda[:N]", help="Use this device, whichever the graph names.")
]
Timeout = Annotated[float | None, typer.Option(metavar="SECONDS", min=0, help="Give up after this long.")]
Command = Callable[..., None]


@dataclass(frozen=True)
class Shared:
    """The options of the commands that evaluate a graph."""

    settings: Settings = None
    preset: Annotated[str | None, typer.Option(metavar="NAME", help="Use the values saved under this name.")] = None
    frames: Frames = None
    device: Device = None
    threads: Annotated[int | None, typer.Option(metavar="N", min=1, help="CPU threads. Default: all cores.")] = None
    timeout: Timeout = None
    unchecked: Annotated[bool, typer.Option("--unchecked", help="Skip the index, division and assert checks.")] = False

    def job(self, graph: Graph) -> Job:
        if self.preset is not None:
            graph = presets.apply(Wiring(graph, installed()), "", self.preset)
        return Job(graph, parse_settings(self.settings), self.device, not self.unchecked, threads=self.threads)

    def frames_of(self, graph: Graph) -> int:
        return self.frames or int(graph.setting("frames"))


def with_shared(*, but: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Gives a command those options, gathered as its first argument. Typer reads only flat signatures."""

    def decorate(command: Command) -> Command:
        _, *own = inspect.signature(command).parameters.values()
        added = [option for name, option in inspect.signature(Shared).parameters.items() if name not in but]

        @functools.wraps(command)
        def flat(**given: Any) -> None:
            command(Shared(**{option.name: given.pop(option.name) for option in added}), **given)

        vars(flat)["__signature__"] = inspect.Signature([*own, *added])
        flat.__annotations__ = {option.name: option.annotation for option in (*own, *added)}
        return flat

    return decorate


def parse_settings(settings: list[str] | None) -> tuple[tuple[str, Any], ...]:
    return tuple(map(_parse_setting, settings or ()))


def _parse_setting(setting: str) -> tuple[str, Any]:
    name, equals, text = (part.strip() for part in setting.partition("="))
    if not (name and equals):
        raise InputError(f"--set {setting}: write NAME=VALUE, as in --set gain=2.5 or --set points=@points.npy")
    return name, typed_value(text)
