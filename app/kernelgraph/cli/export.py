from pathlib import Path
from typing import Annotated

import typer

from kernelgraph.cli.options import GraphFile, Settings, parse_settings
from kernelgraph.export import onnx
from kernelgraph.formats import arrays
from kernelgraph.formats.files import writing
from kernelgraph.model.editing.builder import Builder
from kernelgraph.model.graph import load
from kernelgraph.model.library import installed
from kernelgraph.model.node import Kind, Node
from kernelgraph.model.storage.file_use import FileUse
from kernelgraph.model.wiring import Wiring


def export(
    file: GraphFile,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="MODEL.onnx", help="The file to write.")],
    opset: Annotated[int, typer.Option(metavar="N", help="The version of ONNX's operators.")] = onnx.OPSET,
    settings: Settings = None,
) -> None:
    """Write a graph of math and array nodes as an ONNX model. None of its code is executed."""
    graph = load(file)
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
