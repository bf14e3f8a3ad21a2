import os
import sys
from collections.abc import Iterator

from kernelgraph.cli.options import GraphOrPackage
from kernelgraph.cli.package_info import print_package
from kernelgraph.cli.printing import print_table, printable
from kernelgraph.model import curves
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import load
from kernelgraph.model.library import installed
from kernelgraph.model.node import Kind
from kernelgraph.model.specs import NodeSpec
from kernelgraph.model.storage.package_file import PackageFile, is_package
from kernelgraph.model.storage.sequences import is_numbered
from kernelgraph.model.storage.toml_values import value_text
from kernelgraph.model.types import PATH
from kernelgraph.model.wiring import Wiring

_SETTINGS = ("frames", "fps", "device")


def info(file: GraphOrPackage) -> None:
    """List a graph's inputs, outputs and nodes, or a package's functions. None of its code is executed."""
    if is_package(file):
        print_package(PackageFile(file))
        return
    graph = load(file)
    wiring = Wiring(graph, installed())
    inputs, outputs, nodes = [], [], []
    for name, spec in wiring.specs.items():
        if spec.kind is Kind.INPUT:
            value, port = graph.nodes[name].input_values.get("value"), spec.inputs["value"]
            given = curves.summary(graph.nodes[name], "value") or (
                "" if value is None else f"= {value_text(value):.40}"
            )
            inputs.append([name, str(port.type), given, port.doc])
    for prefix, inner in _levels(wiring):
        nodes += [[prefix + name, spec.type, _signature(spec)] for name, spec in inner.specs.items()]
    for name, source in wiring.results.items():
        if wiring.specs[source[0]].kind is Kind.OUTPUT:
            source = wiring.links[source[0]].get("value", source)
        outputs.append([name, str(wiring.output_type(source)), f"from {'.'.join(source)}"])

    print(printable(graph.setting("title") or file.name))
    for line in graph.setting("description").splitlines():
        print(printable(line))
    print(", ".join(f"{key} = {graph.setting(key)}" for key in (*["start"] * bool(graph.start), *_SETTINGS)))
    for heading, rows in (("Inputs", inputs), ("Outputs", outputs), ("Nodes", nodes)):
        print_table(heading, rows)
    faults = [(path, key.message) for path, key in wiring.bad_keys()]
    for prefix, inner in _levels(wiring):
        for name in inner.specs:
            problems = [inner.problems[name]] if name in inner.problems else _missing_files(inner, name)
            faults += [(prefix + name, problem) for problem in problems]
    for path, fault in dict.fromkeys(faults):
        print(printable(f"{graph.label}: warning: {InputError(fault, node=path)}"), file=sys.stderr)


def _missing_files(wiring: Wiring, name: str) -> Iterator[str]:
    """A node's code file, and what a reader is given as its own value or by an outermost input node."""
    nodes, spec = wiring.graph.nodes, wiring.specs[name]
    paths = [nodes[name].code_file] if spec.kind.has_code else []
    for port, declared in spec.inputs.items():
        holder, key = wiring.links[name].get(port, (name, port))
        is_known = holder == name or (nodes[holder].kind is Kind.INPUT and not wiring.around)
        if declared.type == PATH and spec.runs_as and not (spec.writes or name in wiring.passes) and is_known:
            paths.append(nodes[holder].input_values.get(key))
    for path in paths:
        is_one_file = isinstance(path, str) and path and not (is_numbered(path) or "*" in path)
        if is_one_file and not os.path.exists(wiring.graph.locate(str(path))):
            yield f"there is no file {path}; restore it, or change the path"


def _levels(wiring: Wiring, prefix: str = "") -> Iterator[tuple[str, Wiring]]:
    """The graph, and the inside of each group that is not the library's."""
    yield prefix, wiring
    for name, inner in wiring.inner.items():
        if wiring.specs[name].kind is Kind.GROUP:
            yield from _levels(inner, f"{prefix}{name}.")


def _signature(spec: NodeSpec) -> str:
    if spec.kind.is_interface or spec.kind.is_annotation:
        return ""
    takes, gives = (", ".join(f"{n}: {p.known}" for n, p in side.items()) for side in (spec.inputs, spec.outputs))
    return f"({takes}) -> ({gives})"
