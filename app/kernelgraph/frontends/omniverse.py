"""The omni.warp Kernel nodes of a USD scene, and what feeds them, as a graph. None of their code is executed."""

import json
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernelgraph.formats import usd
from kernelgraph.model.editing import edits
from kernelgraph.model.errors import InputError
from kernelgraph.model.graph import Graph, blank
from kernelgraph.model.layout import arranging
from kernelgraph.model.ports import Table
from kernelgraph.model.types import ANY, INT, Type, can_link, parse_type
from kernelgraph.model.values import Array, plain
from kernelgraph.model.wiring import Wiring, split_link

_KERNEL, _READ, _TRANSFORM = "WarpKernel", "ReadPrimAttribute", "GetPrimLocalToWorldTransform"
_CLOCKS = ("OnTick", "OnPlaybackTick")
_WRITERS = {"WritePrimAttribute": "inputs:value", "WarpTextureWrite": "inputs:data"}
_TIMES = {"frame": "frame", "deltaSeconds": "dt"} | dict.fromkeys(["time", "timeSinceStart", "absoluteSimTime"], "time")
_BUILT_IN = re.compile(r"inputs:(execIn|device|dim(Source|Count|[1-4])|code(Provider|Str|File))|outputs:execOut")
_MOST_COPIED = 256  # numbers. More would swamp the graph's file, so they stay in the scene.
_STRETCH = 1.3  # nodes are taller here than in Omniverse


def import_scene(scene: Path, destination: Path | None) -> tuple[Graph, list[str]]:
    """The graph, with paths that start at `destination`, and a warning for all that could not be carried over."""
    with usd.opened(scene) as stage:
        importer = _Importer(stage, scene, blank().moved_to(destination, {}))
        return importer.run(), list(dict.fromkeys(importer.warnings))


class _Importer:
    def __init__(self, stage: Any, scene: Path, empty: Graph) -> None:
        self.stage, self.scene, self.empty = stage, scene, empty
        self.prims = [prim for prim in stage.Traverse() if _kind(prim)]
        # Each OmniGraph has a canvas of its own, so the positions of several would overlap.
        self.keeps_positions = len({prim.GetParent() for prim in self.prims}) < 2
        self.warnings = usd.missing_parts(stage)
        self.nodes: dict[str, Table] = {}
        self.names: dict[Any, str] = {}  # by the path of the prim, or of the attribute that a node stands in for
        self.taken: set[str] = set()
        self.carried: dict[str, Any] = {}  # for each Feedback node, the prim of the node that writes its attribute
        for prim in sorted(self.prims, key=lambda prim: _kind(prim) not in _WRITERS):  # results have first choice
            self.names[prim.GetPath()] = self.reserve(prim.GetName())

    def run(self) -> Graph:
        if _KERNEL not in map(_kind, self.prims):
            types = {str(_value(prim, "node:type")) for prim in self.prims}
            others = ", ".join(sorted(name for name in types if name.startswith("omni.warp.")))
            found = [f"its omni.warp nodes are {others}, whose code is not in the scene"] * bool(others)
            raise InputError(
                "; ".join(["the scene has no omni.warp Kernel node to import", *found, *self.warnings[:1]])
            )
        for prim in self.prims:
            if _kind(prim) == _KERNEL:
                self.add(prim, self.kernel(prim))
            elif _kind(prim) in _WRITERS:
                link = self.source(prim.GetAttribute(_WRITERS[_kind(prim)]), ANY)
                self.add(prim, {"type": "output", "links": {"value": link or self.unconnected(prim)}})
        for name, writer in list(self.carried.items()):
            written = self.nodes[self.names[writer.GetPath()]]["links"]["value"]
            self.nodes[name]["links"]["next"] = self.flattened(written, Type("any", 1))
        for prim in self.prims:
            if not (_kind(prim) in (_KERNEL, _READ, _TRANSFORM, "OnLoaded", *_CLOCKS, *_WRITERS) or _is_constant(prim)):
                self.leave_out(prim)
        return self.finished()

    def finished(self) -> Graph:
        fps = self.stage.GetTimeCodesPerSecond()
        settings = {"title": self.scene.stem, "fps": fps if fps % 1 else int(fps)}
        graph = edits.set_settings(self.empty, **{key: value for key, value in settings.items() if value})
        wiring = Wiring(graph := replace(graph, data=graph.data | {"nodes": self.nodes}), {})
        for name, problem in wiring.problems.items():
            if "." not in self.nodes[name]["type"]:  # the library is not loaded, since that would import Warp
                self.warnings.append(f"node '{name}': {problem}")
        nodes = {name: self.nodes[name] for name in wiring.order}
        return edits.move_nodes(replace(graph, data=graph.data | {"nodes": nodes}), arranging.positions(wiring))

    def reserve(self, wanted: str) -> str:
        self.taken.add(name := edits.free_name(re.sub(r"\W", "_", wanted), self.taken))
        return name

    def add(self, prim: Any, node: Table) -> str:
        if self.keeps_positions and (place := _value(prim, "ui:nodegraph:node:pos")) is not None:
            node = node | {"position": [place[0], place[1] * _STRETCH]}
        self.nodes[name := self.names[prim.GetPath()]] = node
        return name

    def warn(self, prim: Any, text: str) -> None:
        self.warnings.append(f"node '{self.names[prim.GetPath()]}': {text}")

    def kernel(self, prim: Any) -> Table:
        tables: dict[str, Table] = {"inputs": {}, "outputs": {}, "values": {}, "links": {}}
        types, described = self.port_types(prim), _descriptions(prim)

        def take(name: str, kind: Type) -> None:
            attribute, optional = prim.GetAttribute(f"inputs:{name}"), described.get((0, name), {}).get("optional")
            tables["inputs"][name] = {"type": str(kind), "optional": True} if optional and kind.rank else str(kind)
            if link := self.source(attribute, kind):
                tables["links"][name] = self.flattened(link, kind)
            elif (value := _saved(attribute)) is not None:
                tables["values"][name] = value
            elif kind.rank and not optional:
                tables["links"][name] = self.unconnected(prim, name, kind)

        for name, kind in types["inputs"].items():
            take(name, kind)
        dim = _setting(prim, "dimSource") or "explicit"
        if not types["inputs"].get(dim, ANY).rank:
            if dim != "explicit":
                self.warn(prim, f"its size comes from '{dim}', which is not an array input; dim1 to dim4 are used")
            dim = []
            for name in ("dim1", "dim2", "dim3", "dim4")[: _launch_rank(prim)]:
                if is_wired := bool(_upstream(prim.GetAttribute(f"inputs:{name}"))):
                    take(name, INT)
                dim.append(name if is_wired else max(_setting(prim, name, 1), 0))
        for name, kind in types["outputs"].items():
            text = str(Type(kind.name, _output_rank(prim, name)))
            tables["outputs"][name] = {"type": text, "shape": "kernel"} if _has_launch_shape(prim, name) else text

        device = _setting(prim, "device", "")  # the first GPU is Omniverse's default, and `auto` is ours
        chosen = {"device": device} if re.fullmatch(r"cpu|cuda:[1-9]", device) else {}
        return edits.merged({"type": "kernel", "dim": dim} | chosen, tables | self.code(prim))

    def port_types(self, prim: Any) -> dict[str, dict[str, Type]]:
        types: dict[str, dict[str, Type]] = {"inputs": {}, "outputs": {}}
        for port in prim.GetPropertiesInNamespace("inputs") + prim.GetPropertiesInNamespace("outputs"):
            side, name = port.GetName().split(":", 1)
            if _BUILT_IN.fullmatch(port.GetName()):
                continue
            if (kind := _type_of(port)).is_numeric and (kind.rank or side == "inputs") and name.isidentifier():
                types[side][name] = kind
            else:
                self.warn(prim, f"{port.GetName()} is left out, since a kernel has no such {side[:-1]}")
        return types

    def code(self, prim: Any) -> Table:
        if _setting(prim, "codeProvider") != "file":
            if not (code := _setting(prim, "codeStr", "")):
                self.warn(prim, "the scene holds no code for it")
            return {"code": re.sub(r"\r+\n?", "\n", code)}  # a Windows checkout adds a second \r to those in the scene
        written = _setting(prim, "codeFile", "")
        file = self.scene.parent / getattr(written, "path", written).replace("\\", "/")
        if not file.is_file():
            self.warn(prim, f"its code file '{written}' is missing; set code_file to where it is")
        return {"code_file": self.empty.relative(file)}

    def source(self, attribute: Any, wanted: Type) -> str | None:
        """The link that an attribute's connection becomes. What it comes from is added to the graph."""
        if not (path := _upstream(attribute)):
            return None
        prim, (side, _, port) = self.stage.GetPrimAtPath(path.GetPrimPath()), path.name.partition(":")
        origin, kind = self.stage.GetAttributeAtPath(path), _kind(prim) if path.GetPrimPath() in self.names else ""
        if kind == _KERNEL and side == "outputs" and origin:
            return f"{self.names[prim.GetPath()]}.{port}"
        if kind in _CLOCKS and port in _TIMES:
            return f"{self.add(prim, {'type': 'time'})}.{_TIMES[port]}"
        if kind and _is_constant(prim) and _type_of(origin).is_numeric:
            value = math.pi * _setting(prim, "factor", 1) if kind == "ConstantPi" else _saved(origin)
            return self.constant(prim, _input(_type_of(origin), value), wanted)
        if kind in (_READ, _TRANSFORM) and side == "outputs":
            return self.carry(prim, self.reader(prim, wanted))
        if path not in self.names:
            name = self.names[path] = self.reserve(f"{path.GetPrimPath().name}_{port}")
            saved = [value for value in map(_saved, (origin, attribute)) if value is not None]
            self.nodes[name] = _input(_type_of(origin) if wanted == ANY else wanted, next(iter(saved), None))
            why = f"of {_value(prim, 'node:type')} has no counterpart" if kind and origin else "is missing"
            self.warnings.append(f"{path} {why}, so it becomes the input '{name}'")
        return f"{self.names[path]}.value"

    def constant(self, prim: Any, node: Table, wanted: Type) -> str:
        """OmniGraph converts on a connection, from double3 to float3 for one. Here an input of no type does that."""
        node = self.nodes.get(self.names[prim.GetPath()], node)
        converts = "values" in node and not can_link(parse_type(node["data"]), wanted)
        return f"{self.add(prim, node | {'data': 'any'} if converts else node)}.value"

    def reader(self, prim: Any, wanted: Type) -> str:
        """A small value that never changes is copied into the graph. Any other is read from the scene."""
        target, fixed = _target(prim), float(_setting(prim, "usdTimecode", math.nan))
        values: Table = {"path": self.empty.relative(self.scene), "prim": target}
        time_code = 0.0 if math.isnan(fixed) else fixed
        try:
            found = usd.find_prim(self.stage, target)
            if _kind(prim) == _READ:
                values["attribute"] = _setting(prim, "name", "")
                attribute = usd.find_attribute(found, values["attribute"])
                node, kind, varies = "file.read_usd_attribute", _type_of(attribute), attribute.ValueMightBeTimeVarying()
                value = usd.numbers(attribute, time_code)
            else:
                node, kind, varies = "file.read_usd_transform", Type("mat44d"), usd.moves(found)
                value = usd.world_transform(found, time_code)
        except InputError as error:
            self.warn(prim, f"it becomes an input, since {error.message}")
            return f"{self.add(prim, _input(wanted, None))}.value"

        when = self.source(prim.GetAttribute("inputs:usdTimecode"), Type("double")) if varies else None
        when = when or (self.clock() if varies and math.isnan(fixed) else None)
        # Flags are always copied, since the kernels want them as int8.
        if when is None and (value.size <= _MOST_COPIED or value.dtype == bool):
            return self.constant(prim, _input(kind, _plain(value)) | {"doc": _describe(prim)}, wanted)
        timing = {"links": {"time_code": when}} if when else {"values": values | {"time_code": time_code}}
        return f"{self.add(prim, {'type': node, 'values': values} | timing)}.value"

    def carry(self, reader: Any, link: str) -> str:
        """An attribute that the scene writes on every tick is read back on the next."""
        writers = [prim for prim in self.prims if _kind(prim) == "WritePrimAttribute"]
        if _kind(reader) == _TRANSFORM:
            moved = (_target(prim) for prim in writers if _setting(prim, "name", "").startswith("xformOp"))
            if prim := next((path for path in moved if f"{_target(reader)}/".startswith(f"{path}/")), None):
                self.warn(reader, f"the scene's nodes move {prim}, but here it stays where the scene was saved with it")
            return link
        writers = [prim for prim in writers if _describe(prim) == _describe(reader)]
        has_samples = "time_code" in self.nodes[split_link(link)[0]].get("links", {})  # which win over what is written
        if has_samples or not writers:
            return link
        if not (writer := next(filter(_runs_every_tick, reversed(writers)), None)):
            self.warn(reader, f"the scene writes {_describe(reader)} on an event, but here it keeps its saved value")
            return link
        if (key := reader.GetPath().AppendProperty("carried")) not in self.names:
            name = self.names[key] = self.reserve(f"{reader.GetName()}_state")
            self.nodes[name], self.carried[name] = {"type": "feedback", "links": {"initial": link}}, writer
        return f"{self.names[key]}.value"

    def clock(self) -> str:
        if tick := next((prim for prim in self.prims if _kind(prim) in _CLOCKS), None):
            return f"{self.add(tick, {'type': 'time'})}.frame"
        name = next((name for name, node in self.nodes.items() if node["type"] == "time"), None) or self.reserve("time")
        self.nodes[name] = {"type": "time"}
        return f"{name}.frame"

    def flattened(self, link: str, kind: Type) -> str:
        """OmniGraph's arrays have one axis, whatever the shape of the kernel that filled them."""
        node, port = split_link(link)
        maker = next((p for p in self.prims if _kind(p) == _KERNEL and self.names[p.GetPath()] == node), None)
        if not (maker and kind.rank and _output_rank(maker, port) > 1):
            return link
        name = self.reserve(f"{node}_{port}_flat")
        self.nodes[name] = {"type": "array.reshape", "links": {"x": link}}
        return f"{name}.result"

    def unconnected(self, prim: Any, port: str = "value", kind: Type = ANY) -> str:
        name = self.reserve(f"{self.names[prim.GetPath()]}_{port}")
        self.nodes[name] = _input(kind, None)
        self.warn(prim, f"nothing is connected to '{port}', so it becomes the input '{name}'")
        return f"{name}.value"

    def leave_out(self, prim: Any) -> None:
        """What the kernels gave to the node becomes a result, so that it is not lost."""
        self.warn(prim, f"{_value(prim, 'node:type')} has no counterpart, and is left out")
        for attribute in prim.GetAttributes():
            path = _upstream(attribute)
            made = self.nodes.get(self.names.get(path.GetPrimPath(), ""), {}).get("outputs", {}) if path else {}
            if path and path.name.removeprefix("outputs:") in made:
                name = self.reserve(f"{prim.GetName()}_{attribute.GetBaseName()}")
                self.nodes[name] = {"type": "output", "links": {"value": self.source(attribute, ANY)}}
                self.warn(prim, f"what it was given as {attribute.GetName()} becomes the output '{name}'")


def _value(prim: Any, name: str) -> Any:
    attribute = prim.GetAttribute(name)
    return attribute.Get() if attribute else None


def _kind(prim: Any) -> str:
    """The node's type without its extension, which has changed between releases of Omniverse."""
    name = str(_value(prim, "node:type") or "")
    return name.rpartition(".")[2] if name.startswith(("omni.warp.", "omni.graph.")) else name


def _is_constant(prim: Any) -> bool:
    return _kind(prim).startswith("Constant")


def _upstream(attribute: Any) -> Any:
    return next(iter(attribute.GetConnections()), None) if attribute else None


def _runs_every_tick(prim: Any) -> bool:
    """Its execution links start at a clock, or it has none, as in a push graph."""
    chain = [prim]
    while (path := _upstream(chain[-1].GetAttribute("inputs:execIn"))) and len(chain) < 1000:
        if not (before := prim.GetStage().GetPrimAtPath(path.GetPrimPath())):
            return False
        chain.append(before)
    return _kind(chain[-1]) in (*_CLOCKS, _KERNEL) or len(chain) == 1


def _setting(prim: Any, name: str, default: Any = None) -> Any:
    """One of a node's own inputs, typed in or wired from a Constant node."""
    path = _upstream(prim.GetAttribute(f"inputs:{name}"))
    origin = prim.GetStage().GetAttributeAtPath(path) if path else None
    value = origin.Get() if origin and _is_constant(origin.GetPrim()) else _value(prim, f"inputs:{name}")
    return default if value is None else value


def _target(prim: Any) -> str:
    """The path of the prim that a node reads or writes."""
    relationship = prim.GetRelationship("inputs:prim")
    targets = relationship.GetForwardedTargets() if relationship else []
    typed = str(_setting(prim, "primPath", ""))
    return (
        str(targets[0]) if targets and not (typed and _setting(prim, "usePath", _kind(prim) == _TRANSFORM)) else typed
    )


def _describe(prim: Any) -> str:
    if _kind(prim) == _TRANSFORM:
        return f"The world transform of {_target(prim)}"
    return f"{_target(prim)}.{_setting(prim, 'name', '')}"


def _type_of(attribute: Any) -> Type:
    """As omni.warp gives it to a kernel. ANY for a relationship, a text and the like."""
    text = str(attribute.GetTypeName()) if attribute and hasattr(attribute, "GetTypeName") else ""
    text = re.sub(r"^(point|vector|normal|color|texCoord)(?=\d[dh])", "vec", text)
    text = re.sub(r"^half(\d)", r"vec\1h", text).replace("frame4d", "mat44d").replace("bool", "int8")
    try:
        return kind if (kind := parse_type(text)).is_numeric else ANY
    except InputError:
        return ANY


def _plain(value: Array) -> Any:
    return plain(value.astype("int8") if value.dtype == bool else value)


def _saved(attribute: Any) -> Any:
    """The value typed into an attribute, if it has one."""
    kind = _type_of(attribute)
    if not kind.is_numeric or attribute.Get(0) is None:
        return None
    value = usd.numbers(attribute, 0)
    return _plain(value.astype(kind.element.dtype)) if value.size else None


def _input(kind: Type, value: Any) -> Table:
    return {"type": "input", "data": str(kind)} | ({} if value is None else {"values": {"value": value}})


def _descriptions(prim: Any) -> dict[tuple[int, str], Table]:
    """By side (0 for an input, 1 for an output) and name. They are often stale, so they never decide what exists."""
    try:
        return {
            (item["port_type"], item["base_name"]): item for item in json.loads(_value(prim, "state:userAttrDescs"))
        }
    except (ValueError, TypeError, KeyError):
        return {}


def _has_launch_shape(prim: Any, output: str) -> bool:
    return _descriptions(prim).get((1, output), {}).get("array_shape_source") == 1


def _is_array_input(prim: Any, name: str) -> bool:
    return bool(name.isidentifier() and _type_of(prim.GetAttribute(f"inputs:{name}")).rank)


def _launch_rank(prim: Any) -> int:
    follows_array = _is_array_input(prim, _setting(prim, "dimSource", ""))
    return 1 if follows_array else min(max(int(_setting(prim, "dimCount", 1)), 1), 4)


def _output_rank(prim: Any, output: str) -> int:
    return 1 if _is_array_input(prim, output) and not _has_launch_shape(prim, output) else _launch_rank(prim)
