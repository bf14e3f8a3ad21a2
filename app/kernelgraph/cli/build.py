from pathlib import Path
from typing import Annotated, Any

import typer

from kernelgraph.cli.options import Shared, parse_settings, with_shared
from kernelgraph.cli.printing import printable
from kernelgraph.cli.supervise import supervise
from kernelgraph.formats.files import make_folder
from kernelgraph.model.errors import InputError, suggest
from kernelgraph.model.graph import Graph, load
from kernelgraph.model.library import installed
from kernelgraph.model.storage import package_file
from kernelgraph.model.storage.file_use import FileUse
from kernelgraph.model.wiring import Wiring
from kernelgraph.worker.protocol.destinations import Destinations
from kernelgraph.worker.protocol.messages import Job
from kernelgraph.worker.protocol.packages import BuildPackage


@with_shared(but=("threads", "preset"))
def build(
    shared: Shared,
    files: Annotated[list[Path], typer.Argument(metavar="GRAPH...", help=".kgraph files.", show_default=False)],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE.kgpack", help="The package to write.")],
    portable: Annotated[
        bool, typer.Option("--portable", help="Run on any CPU of this architecture, at some cost in speed.")
    ] = False,
) -> None:
    """Compile graphs into one package, which runs with no compiler and none of their source.

    Each graph becomes a function, named after its file. --set gives the samples that decide its inputs' shapes, to
    every graph that has such an input or, as FUNCTION:NAME=VALUE, to one.
    """
    if not package_file.is_package(output):
        raise InputError(f"end the package's name with {package_file.SUFFIX}", file=str(output))
    if shared.device not in (None, "auto", "cpu"):
        raise InputError(f"--device {shared.device}: packages are built only for the CPU; use --device cpu")
    graphs: dict[str, Graph] = {}
    for file in files:
        if file.stem in graphs:
            raise InputError(f"two functions would be called '{file.stem}'; rename one of the files", file=str(file))
        graphs[file.stem] = load(file)
    samples = _samples(parse_settings(shared.settings), graphs)
    jobs = {name: Job(graph, tuple(samples[name]), "cpu", not shared.unchecked) for name, graph in graphs.items()}
    (use := FileUse()).write(output, "-o")
    make_folder(output.parent)
    manifest, members = supervise(BuildPackage(jobs, shared.frames, portable), shared.timeout, to=Destinations(use, 1))
    package_file.write(output, manifest, members)
    for name, function in manifest["functions"].items():
        for label, port in function["inputs"].items():
            if port["fixed"]:
                print(printable(f"{name}: input '{label}' is fixed at its sample, because {port['fixed']}"))
    print(f"wrote {output}")


def _samples(settings: tuple[tuple[str, Any], ...], graphs: dict[str, Graph]) -> dict[str, list[tuple[str, Any]]]:
    samples: dict[str, list[tuple[str, Any]]] = {function: [] for function in graphs}
    for written, value in settings:
        function, _, name = written.rpartition(":")
        if function and function not in graphs:
            raise InputError(f"--set {written}: there is no function '{function}'{suggest(function, graphs)}")
        takers = [function] if function else [other for other, graph in graphs.items() if _has_input(graph, name)]
        for taker in takers or list(graphs)[:1]:  # which then says what inputs it has
            samples[taker].append((name, value))
    return samples


def _has_input(graph: Graph, name: str) -> bool:
    try:
        Wiring(graph, installed()).address(name)
    except InputError:
        return False
    return True
