"""A graph's links, resolved: the order of its nodes, the type of each port, and what is wrong where."""

import graphlib
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeAlias

from kernelgraph.model.errors import suggest
from kernelgraph.model.graph import Graph
from kernelgraph.model.specs import ANNOTATIONS, Library, NodeSpec, PortSpec, spec_of
from kernelgraph.model.types import ANY, Type, can_link

Socket: TypeAlias = tuple[str, str]  # a node and one of its ports


def split_link(link: str) -> Socket:
    node, _, port = link.partition(".")
    return node, port


class Wiring:
    def __init__(self, graph: Graph, library: Library) -> None:
        self.graph = graph
        self.specs = {name: spec_of(node, library) for name, node in graph.nodes.items()}
        self.problems = {name: spec.problem for name, spec in self.specs.items() if spec.problem}
        self.links = {name: self._resolve_links(name) for name in graph.nodes}  # only those with both ends
        self.order = self._sort()
        for name in self.order:
            self.specs[name] = self._with_linked_types(name)
        for name, links in self.links.items():
            for port, source in links.items():
                if mismatch := self._mismatch(source, (name, port)):
                    self.problems.setdefault(name, mismatch)
        self.results = self._name_results()
        # What a headless run evaluates. With no results at all, that is everything, so that a fault is reported.
        self.roots = [node for node, _ in self.results.values()] or list(graph.nodes)

    def output_type(self, socket: Socket) -> Type:
        return self.specs[socket[0]].outputs.get(socket[1], PortSpec(ANY)).type

    def input_type(self, socket: Socket) -> Type:
        return self.specs[socket[0]].inputs.get(socket[1], PortSpec(ANY)).type

    def is_delayed(self, node: str, port: str) -> bool:
        """Whether an input is read only on the next frame."""
        return self.specs[node].type == "feedback" and port == "next"

    def sources(self, node: str, delayed: bool = False) -> list[str]:
        return [source for port, (source, _) in self.links[node].items() if delayed or not self.is_delayed(node, port)]

    def upstream(self, nodes: Iterable[str], delayed: bool = True) -> set[str]:
        """`nodes` and all that they depend on."""
        found, waiting = set(), list(nodes)
        while waiting:
            if (node := waiting.pop()) not in found:
                found.add(node)
                waiting += self.sources(node, delayed)
        return found

    def refusal(self, source: Socket, target: Socket) -> str | None:
        """Why a new link would not work, if it would not."""
        if not self.is_delayed(*target) and target[0] in self.upstream([source[0]], delayed=False):
            return "that would close a cycle; only the 'next' input of a Feedback node can"
        return self._mismatch(source, target)

    def _mismatch(self, source: Socket, target: Socket) -> str | None:
        have, want = self.output_type(source), self.input_type(target)
        if can_link(have, want):
            return None
        return f"input '{target[1]}' takes {want}, but {'.'.join(source)} gives {have}"

    def _resolve_links(self, name: str) -> dict[str, Socket]:
        node, spec = self.graph.nodes[name], self.specs[name]
        for port in (*node.get("links", {}), *node.get("values", {})):
            if port not in spec.inputs and spec.type not in ANNOTATIONS:
                message = f"it has a link or value for '{port}', but no such input{suggest(port, spec.inputs)}"
                self.problems.setdefault(name, message)
        links = {}
        for port, link in node.get("links", {}).items():
            source, output = split_link(link)
            if source not in self.specs:
                fault = f"there is no node '{source}'{suggest(source, self.specs)}"
            elif output not in (outputs := self.specs[source].outputs) and not self.specs[source].problem:
                fault = f"'{source}' has no output '{output}'{suggest(output, outputs)}"
            else:
                links[port] = source, output
                continue
            self.problems.setdefault(name, f"input '{port}' is linked to {link}, but {fault}")
        return links

    def _sort(self) -> list[str]:
        needs = {name: self.sources(name) for name in self.specs}
        while True:
            try:
                return list(graphlib.TopologicalSorter(needs).static_order())
            except graphlib.CycleError as error:
                cycle = error.args[1]
                for name in cycle:
                    needs[name] = []
                    self.problems[name] = f"it is in a cycle ({' -> '.join(cycle)}); close it with a Feedback node"

    def _with_linked_types(self, name: str) -> NodeSpec:
        """The spec with its types filled in: a feedback carries the type that is linked to its `initial`."""
        spec, links = self.specs[name], self.links[name]
        if spec.type == "feedback" and "initial" in links:
            state = self.output_type(links["initial"])
            inputs = spec.inputs | {"next": replace(spec.inputs["next"], type=state)}
            return replace(spec, inputs=inputs, outputs={"value": PortSpec(state)})
        return spec

    def _name_results(self) -> dict[str, Socket]:
        """The graph's results: its output nodes or, if it has none, the computed outputs that feed nothing."""
        results: dict[str, Socket] = {}
        for name, node in self.graph.nodes.items():
            if node["type"] == "output":
                label = node.get("name", name)
                if not label.isidentifier():  # it becomes a file name
                    self.problems.setdefault(name, f"the name {label!r} may hold only letters, digits and _")
                elif label in results:
                    self.problems.setdefault(name, f"'{results[label][0]}' gives the result '{label}' too; rename one")
                    label = f"{name}.value"
                results[label] = name, "value"
        used = {source for links in self.links.values() for source in links.values()}
        return results or {
            f"{name}.{port}": (name, port)
            for name, spec in self.specs.items()
            if spec.type not in ("input", "time", "feedback")
            for port in spec.outputs
            if (name, port) not in used
        }
