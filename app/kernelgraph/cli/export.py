from pathlib import Path
from typing import Annotated

import typer

from kernelgraph.cli.options import Frames, GraphFile, Settings, Timeout, parse_settings
from kernelgraph.cli.printing import printable
from kernelgraph.cli.supervise import supervise
from kernelgraph.export import onnx
from kernelgraph.formats import arrays
from kernelgraph.formats.files import writing
from kernelgraph.model.editing.builder import Builder
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph, load
from kernelgraph.model.library import installed
from kernelgraph.model.node import Kind, Node
from kernelgraph.model.storage.file_use import FileUse
from kernelgraph.model.wiring import Wiring
from kernelgraph.worker.protocol.messages import Job
from kernelgraph.worker.protocol.scripts import SCRIPT, Exported, ExportScript


def export(
    file: GraphFile,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="NAME.py|MODEL.onnx", help="The file to write.")],
    opset: Annotated[
        int | None, typer.Option(metavar="N", help=f"The version of ONNX's operators. Default: {onnx.OPSET}.")
    ] = None,
    settings: Settings = None,
    frames: Frames = None,
    timeout: Timeout = None,
) -> None:
    """Write a graph as a script that needs only Warp and NumPy, or as an ONNX model.

    For a script, the graph's first frame is run. A model takes only math and array nodes, and no code is executed.
    """
    graph, suffix = load(file), output.suffix.lower()
    if suffix not in (SCRIPT, ".onnx"):
        raise InputError(f"cannot write this kind of file; end its name with {SCRIPT} or .onnx", file=str(output))
    if suffix != SCRIPT:
        if frames:
            raise InputError("--frames is for a script; a model has no frames")
        _export_model(graph, file, output, onnx.OPSET if opset is None else opset, settings)
        return
    if opset is not None:
        raise InputError("--opset is for an ONNX model, and this is a script")
    request = ExportScript(Job(graph, parse_settings(settings)), output, frames or graph.setting("frames"))
    exported: Exported = supervise(request, timeout)
    for line in (*exported.warnings, f"wrote {exported.summary}"):
        print(printable(line))


def _export_model(graph: Graph, file: Path, output: Path, opset: int, settings: list[str] | None) -> None:
    builder, wiring, defaults = Builder(graph), Wiring(graph, installed()), {}
    use, given = FileUse(), parse_settings(settings)
    use.read([file, *wiring.files, *(value for _, value in given if isinstance(value, Path))], "the export")
    use.write(output, "-o")
    for name, value in given:
        node, _ = wiring.address(name)
        if isinstance(value, Path) and graph.nodes.get(node, Node()).kind is Kind.INPUT:
            defaults[node] = arrays.read(value)  # in the graph, it would lose its element type
        else:
            builder.set(name, arrays.read(value) if isinstance(value, Path) else value)
    model = onnx.model(builder.graph, opset, graph.setting("title") or file.stem, defaults=defaults)
    with writing(output, [".onnx"]) as stream:
        stream.write(model.SerializeToString())
    print(output)
