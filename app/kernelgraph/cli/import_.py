import sys
from pathlib import Path
from typing import Annotated

import typer

from kernelgraph.cli.printing import printable
from kernelgraph.formats import usd
from kernelgraph.formats.files import make_folder
from kernelgraph.frontends.omniverse import import_scene
from kernelgraph.model.errors import InputError
from kernelgraph.model.storage.file_kinds import GRAPH
from kernelgraph.model.storage.file_use import FileUse


def import_(
    scene: Annotated[Path, typer.Argument(metavar="SCENE", help="A .usd, .usda, .usdc or .usdz file.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="GRAPH", help="The .kgraph file to write.")],
) -> None:
    """Turn the omni.warp Kernel nodes of a USD scene into a graph. None of their code is executed."""
    if output.suffix.lower() in usd.SUFFIXES:
        raise InputError("a graph would take the place of this scene; end its name with .kgraph", file=str(output))
    (use := FileUse()).read([scene], "the import")
    use.write(output, "-o", GRAPH)
    graph, warnings = import_scene(scene, output)
    make_folder(output.parent)
    graph.save(output)
    for warning in warnings:
        print(printable(f"{scene.name}: warning: {warning}"), file=sys.stderr)
    print(output)
