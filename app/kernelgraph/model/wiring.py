"""A graph's links, resolved: the order of its nodes, the type of each port, and what is wrong where."""

import copy
import functools
import graphlib
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from kernelgraph.model import bypass, curves, generics, keys, node_limits
from kernelgraph.model.cycles import cycles
from kernelgraph.model.errors import InputError, suggest
from kernelgraph.model.graph import Graph, blank
from kernelgraph.model.limits import DEEPEST
from kernelgraph.model.node import Kind, Node
from kernelgraph.model.ports import PortSpec, Table
from kernelgraph.model.specs import Library, NodeSpec
from kernelgraph.model.storage.disk import Stamp, changed, stamp
from kernelgraph.model.types import ANY, BOOL, INT, Type, can_link

Socket: TypeAlias = tuple[str, str]  # a node and one of its ports
_TICKING = (Kind.TIME, Kind.FEEDBACK, Kind.POINTER)
_MOST_HINTS = 10  # each searches all the nodes


def split_link(link: str) -> Socket:
    node, _, port = link.partition(".")
    return node, port


def _with_inferred(spec: NodeSpec, types: Mapping[str, Type]) -> NodeSpec:
    return replace(spec, outputs={key: replace(port, inferred=types.get(key)) for key, port in spec.outputs.items()})


def _index_type(linked: Type | None) -> Type:
    """A Switch is chosen by an int, or by a bool."""
    return BOOL if linked and linked.name == BOOL.name else INT


def _reached(nodes: Iterable[str], sources: Callable[[str], list[str]]) -> set[str]:
    found, waiting = set(), list(nodes)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += sources(node)
    return found


class Wiring:
    def __init__(
        self,
        graph: Graph,
        library: Library,
        entering: Mapping[str, Type] = {},
        around: tuple[Path | None, ...] = (),
        oversized: set[Path] | None = None,
        clock: Table | None = None,
    ) -> None:
        """For the inside of a group: the types that are linked to it, the file of each graph that it is in, the
        files that those found to have too many nodes, and the start and fps of the outermost.
        """
        self.clock = clock or {key: graph.setting(key) for key in ("start", "fps")}
        self.graph, self.library, self.entering, self.around = graph, library, entering, around
        self.files: dict[Path, Stamp] = {}  # of the groups and the kernels' code, at any depth
        self.inner: dict[str, Wiring] = {}  # of each group that can be opened
        self.passes: dict[str, dict[str, str]] = {}  # from outputs to inputs, of each reroute, cache and bypassed node
        self.specs: dict[str, NodeSpec] = {}
        self.problems: dict[str, str] = {}
        self._bad_keys: dict[str, list[keys.BadKey]] = {}
        self._bad_keys_inside: list[tuple[str, keys.BadKey]] = []  # its groups
        self.links: dict[str, dict[str, Socket]] = {}  # only those with both ends
        self.order: list[str] = []
        self._oversized: set[Path] = node_limits.oversized(graph, library) if oversized is None else oversized
        self._wire(graph.nodes)

    def _wire(self, names: Collection[str]) -> None:
        """Resolve the specs, links and types of these nodes. No other node may be linked from them."""
        graph, library = self.graph, self.library
        self.files |= {file: stamp(file) for name in names if (file := graph.group_file(name, library))}
        self.specs |= {name: graph.spec(name, library) for name in names}
        self.files |= {file: version for name in names for file, version in self.specs[name].files.items()}
        self.problems |= {name: problem for name in names if (problem := self.specs[name].problem)}
        for name in names:
            if bad := keys.of_node(name, graph.nodes[name], self.specs[name], library):
                self._bad_keys[name] = bad
                if errors := [key.message for key in bad if key.is_error]:
                    self.problems[name] = errors[0]
        self.links |= {name: self._resolve_links(name) for name in names}
        self._used = {source for links in self.links.values() for source in links.values()}
        self.order += (order := self._sort(names))
        for name in order:
            linked = {port: self.output_type(source) for port, source in self.links[name].items()}
            self.specs[name] = self._with_linked_types(name, self.specs[name], linked)
            kind = (node := graph.nodes[name]).kind
            if kind in (Kind.REROUTE, Kind.CACHE) or (node.bypass and not (kind.is_source or kind.is_interface)):
                self.specs[name] = self._bypassed(name, linked)
        for name in names:
            for port, source in self.links[name].items():
                if mismatch := self._mismatch(source, (name, port)):
                    self.problems.setdefault(name, mismatch)
        self._bad_keys_inside += [found for name in names if name in self.inner for found in self._bad_keys_in(name)]
        self.results = self._name_results()
        self.writers: list[str] = [
            name
            for name, spec in self.specs.items()
            if (spec.writes or (name in self.inner and self.inner[name].writers)) and not graph.nodes[name].bypass
        ]
        # What a headless run evaluates. With nothing to give, that is everything, so that a fault is reported.
        self.roots = [*(node for node, _ in self.results.values()), *self.writers] or list(graph.nodes)

    @functools.cached_property
    def kinds(self) -> set[Kind]:
        """Those that the graph uses, at any depth."""
        return {spec.kind for spec in self.specs.values()}.union(*(inner.kinds for inner in self.inner.values()))

    @functools.cached_property
    def in_branches(self) -> set[str]:
        """The nodes that feed a branch of a Switch."""
        switches = (links for name, links in self.links.items() if self.specs[name].kind is Kind.SWITCH)
        return self.upstream(source for links in switches for port, (source, _) in links.items() if port != "index")

    @functools.cached_property
    def above_caches(self) -> set[str]:
        """The nodes that feed a Cache node."""
        caches = (name for name, spec in self.specs.items() if spec.kind is Kind.CACHE)
        return self.upstream(source for name in caches for source in self.sources(name))

    def bad_keys(self) -> list[tuple[str, keys.BadKey]]:
        """The bad keys at any depth, each with its node's path. That is empty for the outermost file's own keys."""
        own = [(name, key) for name, bad in self._bad_keys.items() for key in bad]
        return [("", key) for key in keys.of_file(self.graph.data)] + own + self._bad_keys_inside

    def _bad_keys_in(self, group: str) -> Iterator[tuple[str, keys.BadKey]]:
        inner = self.inner[group]
        for path, key in inner.bad_keys():
            if path:
                yield f"{group}.{path}", key
            elif not self.graph.nodes[group].is_embedded_group:
                yield group, replace(key, message=f"in {inner.graph.label}, {key.message}")

    def check_keys(self, warn: bool = True) -> None:
        """Raises for a key that is mistyped or misplaced, even on a node that no result needs. Warns of the rest."""
        found = {
            InputError(key.message, node=path or None, file=self.graph.label): key for path, key in self.bad_keys()
        }
        if errors := [error for error, key in found.items() if key.is_error]:
            errors[0].message += "".join(f"\n{error}" for error in errors[1:_MOST_HINTS])
            raise errors[0]
        for warning in list(found)[:_MOST_HINTS] if warn else ():
            logging.getLogger("kernelgraph").warning("%s", warning.in_file)

    def rewired(self, graph: Graph, library: Library) -> "Wiring":
        """The wiring of an edited graph. It is quick if no link or type has changed, as when a slider is dragged."""
        before = self.graph
        if (
            library is self.library
            and (graph.path, graph.identities) == (before.path, before.identities)
            and graph.data.get("graph") is before.data.get("graph")
            and list(graph.nodes) == list(before.nodes)
            and not changed(self.files)
        ):
            wiring, old = copy.copy(self), before.nodes
            wiring.graph, wiring.inner, wiring.files = graph, dict(self.inner), dict(self.files)
            if all(node is old[name] or wiring._is_wired_as(name, old[name]) for name, node in graph.nodes.items()):
                return wiring
        return Wiring(graph, library, self.entering, self.around, clock=self.clock if self.around else None)

    def grown(self, graph: Graph) -> "Wiring":
        """As `rewired`, for an outermost graph.

        It is quick if no new or changed node feeds another. `order` may differ.
        """
        old, sources = self.graph.nodes, {node for node, _ in self._used}
        names = dict.fromkeys(name for name, node in graph.nodes.items() if node is not old.get(name))
        if (
            self.problems  # which a new node may solve
            or not self._bad_keys.keys().isdisjoint(names)
            or not sources.isdisjoint(names)
            or any(name in self.inner or name in self.passes for name in names)
            or list(graph.nodes)[: len(old)] != list(old)
            or graph.data.get("graph") is not self.graph.data.get("graph")
            or changed(self.files)
            or node_limits.oversized(graph, self.library)
        ):
            return self.rewired(graph, self.library)
        wiring = Wiring(blank(), self.library, clock=self.clock)
        wiring.graph, wiring.order = graph, [name for name in self.order if name not in names]
        for table in ("files", "inner", "passes", "specs", "links", "_bad_keys"):
            getattr(wiring, table).update(getattr(self, table))
        wiring._bad_keys_inside += self._bad_keys_inside
        wiring._wire(names)
        return wiring

    def output_type(self, socket: Socket) -> Type:
        return self.specs[socket[0]].outputs.get(socket[1], PortSpec(ANY)).known

    def input_type(self, socket: Socket) -> Type:
        return self.specs[socket[0]].inputs.get(socket[1], PortSpec(ANY)).known

    def address(self, name: str) -> Socket:
        """The node's path and the input meant by `input_node`, `node.input` or `group.node.input`."""
        node, _, port = name.partition(".")
        if "." in port and node in self.inner:
            inner, port = self.inner[node].address(port)
            is_exposed = inner in self.specs[node].inputs and port == "value"
            return (node, inner) if is_exposed else (f"{node}.{inner}", port)
        if port and node not in self.specs:
            raise InputError(f"there is no node '{node}'{suggest(node, self.specs)}", file=self.graph.label)
        inputs = [other for other, spec in self.specs.items() if spec.kind is Kind.INPUT]
        if not port and node not in inputs:
            hint = suggest(node, inputs) or "; name a node's input as node.input"
            raise InputError(f"there is no input node '{node}'{hint}", file=self.graph.label)
        return node, port or "value"

    def keys_of(self, name: str, port: str) -> list[Table]:
        """An input's own or, on a group that gives it no value, those of the Input node inside."""
        node = self.graph.nodes[name]
        if name in self.inner and port not in node.input_values and port not in node.input_keys:
            return curves.keys_of(self.inner[name].graph.nodes[port], "value")
        return curves.keys_of(node, port)

    def is_delayed(self, node: str, port: str) -> bool:
        """Whether an input is read only on the next frame."""
        return self.specs[node].kind is Kind.FEEDBACK and port == "next"

    def sources(self, node: str, delayed: bool = False) -> list[str]:
        return [source for port, (source, _) in self.links[node].items() if delayed or not self.is_delayed(node, port)]

    def origin(self, socket: Socket) -> Socket:
        """The output whose value a link carries, past any reroutes."""
        while self.specs[node := socket[0]].kind is Kind.REROUTE and self.links[node] and node not in self.problems:
            socket = self.links[node]["value"]
        return socket

    def upstream(self, nodes: Iterable[str], delayed: bool = True) -> set[str]:
        """`nodes` and all that they depend on."""
        return _reached(nodes, lambda node: self.sources(node, delayed))

    def needed(self, roots: Iterable[str] | None = None) -> set[str]:
        """The roots, and the nodes whose values they use. A bypassed node uses only those that it hands on."""

        def sources(node: str) -> list[str]:
            uses_all = node not in self.passes or node in self.problems or self.specs[node].kind is Kind.FEEDBACK
            used = (link for port, link in self.links[node].items() if uses_all or port in self.passes[node].values())
            return [self.origin(link)[0] for link in used]

        return _reached(self.roots if roots is None else roots, sources)

    def ticks(self, node: str) -> bool:
        """Whether a node changes from frame to frame even if its inputs do not."""
        if (kind := self.specs[node].kind) is Kind.LOOP:
            return (node, "time") in self._used
        return kind in _TICKING or bool(self.graph.nodes[node].input_keys.keys() - self.links[node].keys())

    def refusal(self, source: Socket, target: Socket) -> str | None:
        """Why a new link would not work, if it would not."""
        if not self.is_delayed(*target) and target[0] in self.upstream([source[0]], delayed=False):
            return "that would close a cycle; only the 'next' input of a Feedback node can"
        return self._mismatch(source, target)

    def _is_wired_as(self, name: str, old: Node) -> bool:
        """Whether what was worked out from a node's old table holds for its new one."""
        new, spec = self.graph.nodes[name], self.specs[name]
        edited = {key for key in {*old, *new} if old.get(key) is not new.get(key)}
        if edited <= {"position"}:
            return True
        keeps_ports = edited <= {"position", "code", "text", "size"}
        if not (keeps_ports or edited <= {"values", "keys", "nodes", "links"}) or old.links != new.links:
            return False
        if old.input_keys.keys() != new.input_keys.keys():  # other nodes change from frame to frame now
            return False
        if keys.of_node(name, new, spec, self.library) != self._bad_keys.get(name, []):
            return False
        if keeps_ports:
            return "code" not in edited or self.graph.spec(name, self.library).signature == spec.signature
        if name in self.problems or name in self.passes:
            return False
        linked = {port: self.output_type(source) for port, source in self.links[name].items()}
        inner = self.inner.get(name)
        typed = self._with_linked_types(name, self.graph.spec(name, self.library), linked)
        if inner and self.inner[name].specs is not inner.specs:  # its inside had to be wired afresh
            return False
        return typed == spec and list(typed.inputs) == list(spec.inputs)

    def _mismatch(self, source: Socket, target: Socket) -> str | None:
        have, want = self.output_type(source), self.input_type(target)
        if self.specs[target[0]].kind is Kind.SWITCH and target[1] == "index":
            want = _index_type(have)
        if not can_link(have, want):
            return f"input '{target[1]}' takes {want}, but {'.'.join(source)} gives {have}"
        spec, port = self.specs[target[0]], target[1]
        try:
            if have.name != "any" and port in spec.inputs and generics.is_generic(spec, spec.inputs[port]):
                generics.resolve(spec, {port: have})
        except InputError as error:
            return error.message
        return None

    def _resolve_links(self, name: str) -> dict[str, Socket]:
        links = {}
        for port, link in self.graph.nodes[name].links.items():
            source, output = split_link(link)
            if source not in self.specs:
                hint = suggest(source, self.specs) if len(self.problems) < _MOST_HINTS else ""
                fault = f"there is no node '{source}'{hint}"
            elif output not in (outputs := self.specs[source].outputs) and not self.specs[source].problem:
                fault = f"'{source}' has no output '{output}'{suggest(output, outputs)}"
            else:
                links[port] = source, output
                continue
            self.problems.setdefault(name, f"input '{port}' is linked to {link}, but {fault}")
        return links

    def _sort(self, names: Collection[str]) -> list[str]:
        needs = {name: [source for source in self.sources(name) if source in names] for name in names}
        for cycle in cycles(needs):
            shown = " -> ".join([cycle[-1], *(cycle if len(cycle) <= 12 else [*cycle[:10], "...", cycle[-1]])])
            for name in cycle:
                needs[name] = []
                self.problems[name] = f"it is in a cycle ({shown}); close it with a Feedback node"
        return list(graphlib.TopologicalSorter(needs).static_order())

    def _with_linked_types(self, name: str, spec: NodeSpec, linked: dict[str, Type]) -> NodeSpec:
        """The spec with the types filled in that follow from what is linked to it."""
        if spec.kind is Kind.FEEDBACK and "initial" in linked:
            state = linked["initial"]
            inputs = spec.inputs | {"next": replace(spec.inputs["next"], type=state)}
            return replace(spec, inputs=inputs, outputs={"value": PortSpec(state)})
        if name in self.problems:
            return spec
        if spec.runs_as == "host":
            spec = replace(spec, inputs={key: self._on_clock(port) for key, port in spec.inputs.items()})
        if spec.is_group:
            types = self._open_group(name, linked)
        elif spec.kind is Kind.SWITCH:
            node, index = self.graph.nodes[name], spec.inputs["index"]
            spec = replace(spec, inputs=spec.inputs | {"index": replace(index, type=_index_type(linked.get("index")))})
            kinds = {linked.get(port, ANY) for port in {*linked, *node.input_values, *node.get("keys", {})} - {"index"}}
            types = {"value": kinds.pop()} if len(kinds) == 1 else {}
        elif (
            spec.kind is Kind.INPUT and (given := self.entering.get(name)) and spec.outputs["value"].type.name == "any"
        ):
            types = {"value": given} if given != ANY and spec.outputs["value"].type.rank in (0, given.rank) else {}
        else:
            types = generics.infer(spec, linked, curves.values_at(self.graph.nodes[name], spec, 0))
        return _with_inferred(spec, types) if types else spec

    def _on_clock(self, port: PortSpec) -> PortSpec:
        if port.setting:
            return replace(port, default=self.clock[port.setting])
        return replace(port, start=self.clock["start"]) if port.sequence else port

    def _bypassed(self, name: str, linked: dict[str, Type]) -> NodeSpec:
        spec = self.specs[name]
        self.passes[name] = passes = bypass.passes(spec, linked)
        generic = [output for output in passes if spec.outputs[output].type.name == "any"]
        return _with_inferred(
            spec,
            {output: bypass.arriving(spec.inputs[passes[output]], linked.get(passes[output])) for output in generic},
        )

    def _open_group(self, name: str, linked: dict[str, Type]) -> dict[str, Type]:
        """Wires a group's inside, and gives the types of its outputs."""
        body, around = self.graph.body(name, self.library), (*self.around, self.graph.path)
        if (file := self.graph.group_file(name, self.library)) and body.path in around:
            self.problems[name] = f"{body.label} includes itself; link this group to another file"
        elif file in self._oversized:
            self.problems[name] = node_limits.TOO_MANY
        elif len(around) > DEEPEST:
            self.problems[name] = f"groups are nested more than {DEEPEST} deep; ungroup some"
        else:
            known = self.inner.get(name)  # only while rewiring, when the same types are linked
            inner = (
                known.rewired(body, self.library)
                if known
                else Wiring(body, self.library, linked, around, self._oversized, self.clock)
            )
            self.inner[name] = inner
            self.files |= inner.files
            sources = {label: inner.links[node].get("value") for label, (node, _) in inner.results.items()}
            return {label: inner.output_type(source) for label, source in sources.items() if source}
        return {}

    def _name_results(self) -> dict[str, Socket]:
        """The graph's results: its output nodes or, if it has none, the computed outputs that feed nothing."""
        results: dict[str, Socket] = {}
        for name, node in self.graph.nodes.items():
            if node.kind is Kind.OUTPUT:
                label = node.get("name", name)
                if not label.isidentifier():  # it becomes a file name
                    self.problems.setdefault(name, f"the name {label!r} may hold only letters, digits and _")
                elif label in results:
                    self.problems.setdefault(name, f"'{results[label][0]}' gives the result '{label}' too; rename one")
                    label = f"{name}.value"
                results[label] = name, "value"
        if self.around:
            return results
        return results or {
            f"{name}.{port}": (name, port)
            for name, spec in self.specs.items()
            if not (spec.kind.is_source or spec.kind is Kind.FEEDBACK)
            for port in spec.outputs
            if (name, port) not in self._used
        }
