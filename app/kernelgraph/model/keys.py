"""The keys that a graph file may have, and what was probably meant by any other.

A near miss of a real key, or a real key in the wrong place, is an error, since its setting would be dropped. Any other
unknown key gives a warning.
"""

import difflib
import functools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from kernelgraph.model import curves, formula
from kernelgraph.model.errors import suggest
from kernelgraph.model.handles import HANDLES, suits
from kernelgraph.model.node import Kind, Node
from kernelgraph.model.optimizer import OPTIONS, OWN_OPTIONS
from kernelgraph.model.ports import RANGES, Table
from kernelgraph.model.specs import CORE, EXPRESSION, FUNCTION, Library, NodeSpec
from kernelgraph.model.storage.schema import DEFAULTS

Place: TypeAlias = tuple[str, ...]  # the keys that lead to a value, from the top of a file


@dataclass(frozen=True)
class BadKey:
    place: Place
    message: str
    meant: Place | None = None  # where its value belongs, if that is known
    value: Any = None  # what it should hold, if the fault is in that
    is_error: bool = True


_TOP = ("format", "graph", "fit", "nodes")
_SETTINGS = {"graph": tuple(DEFAULTS), "fit": ("loss", "steps", *OPTIONS)}
_ALL_SETTINGS: dict[str, Place] = {key: (table, key) for table, keys in _SETTINGS.items() for key in keys}
_CODE = ("inputs", "outputs", "code", "code_file")
_LIMITS = (*RANGES, "choices", "handle")
_COMPUTING = ("type", "position", "values", "keys", "links", "fit", "presets", "bypass")
_GROUP = (*_COMPUTING, "repeat", "until", "recording")
_FUNCTION = (*_COMPUTING, "inputs", "outputs", "code", "dtypes", "dim", "passes")
_NODES = {
    "kernel": (*_COMPUTING, *_CODE, "kernel", "dim", "block_dim", "iterations", "iteration_input", "carry", "device"),
    "python": (*_COMPUTING, *_CODE),
    "input": (*_COMPUTING[:-1], "data", "doc", *_LIMITS, "optional", "sample", "shape"),
    "output": (*_COMPUTING[:-1], "name", "doc"),
    "group": (*_GROUP, "nodes", "file"),
    EXPRESSION: (*_COMPUTING, "formula"),
    "time": _COMPUTING[:-1],
    "loop": _COMPUTING[:-1],
    "pointer": (*_COMPUTING[:-1], "recording"),
    "note": ("type", "position", "text", "size"),
    "backdrop": ("type", "position", "text", "size", "color"),
}
_KEY = ("frame", "value", "ease")
_SYNONYMS_IN_KEY = dict.fromkeys(["easing", "interpolation", "interp"], "ease")
_PORTS = {
    ("kernel", "inputs"): (*_LIMITS, "optional", "static"),
    ("kernel", "outputs"): ("shape", "fill"),
    ("python", "inputs"): (*_LIMITS, "optional"),
    ("python", "outputs"): (),
}


def _homes() -> dict[str, str]:
    """Where each real key goes, in words."""
    homes: dict[str, list[str]] = {key: ["at the top of the file"] for key in _TOP}
    for table, keys in _SETTINGS.items():
        for key in keys:
            homes.setdefault(key, []).append(f"in [{table}]")
    usual = dict.fromkeys(_COMPUTING, "on a node") | dict.fromkeys(["values", "keys", "links"], "on a node with inputs")
    usual["bypass"] = "on a node that computes"
    for key in dict.fromkeys(key for keys in _NODES.values() for key in keys):
        titles = [CORE[kind].title for kind, keys in _NODES.items() if key in keys]
        homes.setdefault(key, []).append(usual.get(key, f"on {' or '.join(titles)} nodes"))
    for (kind, side), keys in _PORTS.items():
        for key in keys if kind == "kernel" else ():
            homes.setdefault(key, []).append(f"among the options of a kernel's {side[:-1]}")
    return {key: ", or ".join(places) for key, places in homes.items()} | {"attributes": "on a port of type bundle"}


_HOMES = _homes()
_LONG_KEYS = tuple(key for key in _HOMES if len(key) > 4)  # far from its place, too many words are like a short one
# What other programs, or other places in a file, call a key. The first that is real in that place was meant.
_SYNONYMS = {
    word: meant.split()
    for words, meant in {
        "repeat repeats repeatcount iterations iter iters niter steps nsteps substeps": "iterations repeat steps",
        "iterationindex iterinput": "iteration_input",
        "carries carried": "carry",
        "fillvalue init initial": "fill",
        "disabled mute muted": "bypass",
        "dim shape size dimensions launchdim": "dim shape",
        "dtype datatype": "data type",
        "description": "doc",
        "file path": "code_file file",
        "name": "title",
        "expression expr": "formula",
        "minimum": "min",
        "maximum": "max",
        "pos": "position",
        "val vals": "values",
        "key keyframes keyframe": "keys",
        "startframe firstframe framestart": "start",
        "block blocksize": "block_dim",
        "framerate framespersecond": "fps",
        "epsilon": "eps",
        "numframes nframes framecount": "frames",
        "learningrate": "lr",
        "epochs": "steps",
    }.items()
    for word in words.split()
}


def of_file(data: Table) -> list[BadKey]:
    """Those outside its nodes."""
    # [export] only fills in a dialog, which passes over whatever it cannot show.
    found = list(_strays({key: item for key, item in data.items() if key != "export"}, (), _TOP, _ALL_SETTINGS))
    for name, known in _SETTINGS.items():
        if isinstance(table := data.get(name, {}), dict):
            found += _strays(table, (name,), known, _ALL_SETTINGS | {key: (key,) for key in _TOP})
        else:
            found.append(BadKey((name,), f"'{name}' must be a table here; the list of inputs to fit goes on a node"))
    if isinstance(fit := data.get("fit"), dict) and "optimizer" not in fit:
        for key in (key for key in OWN_OPTIONS["sgd"] if fit.get(key)):
            message = f"'{key}' in [fit] is an option of sgd, and the default is adam; add optimizer = \"sgd\""
            found.append(BadKey(("fit", key), message))
    return found


def of_node(name: str, node: Node, spec: NodeSpec, library: Library) -> list[BadKey]:
    """Not those of the nodes inside it. Nothing is known of the keys of a type that is not installed."""
    place: Place = ("nodes", name)
    kind = node.type
    if kind not in CORE and kind not in library and kind != FUNCTION:
        meant, place = _nearest(kind, (*CORE, *library)), (*place, "type")
        return [BadKey(place, f"unknown node type '{kind}'; did you mean '{meant}'?", place, meant)] if meant else []
    known = _NODES.get(kind) or (_GROUP if spec.is_group else _FUNCTION if kind == FUNCTION else _COMPUTING)
    found: list[BadKey] = []
    if node.keys() - known:
        ports: dict[str, Place] = {port: (*place, _home_of(node, port, spec), port) for port in spec.inputs}
        ports |= {"default": ports["value"]} if node.kind is Kind.INPUT else {}
        found += _strays(node, place, known, _ALL_SETTINGS, ports)
    if node.get("presets", {}) != node.presets:
        message = "'presets' has no effect unless it is a table such as { soft = { sigma = 4.0 } }"
        found.append(BadKey((*place, "presets"), message, is_error=False))
    if node.kind.has_code:
        for side in ("inputs", "outputs"):
            found += _of_ports(node.get(side, {}), (*place, side), _PORTS[kind, side], known)
    if not spec.problem and not node.kind.is_annotation:
        found += _of_inputs(node, place, spec, known)
    for input, port in spec.inputs.items() if node.kind.has_code or node.kind is Kind.INPUT else ():
        if port.handle and not suits(port.handle, port.type):
            here = (*place, "inputs", input) if node.kind.has_code else place
            message = (
                f"'{input}' is a {port.type}, but a {port.handle} handle needs a {' or '.join(HANDLES[port.handle])}"
            )
            found.append(BadKey((*here, "handle"), message, is_error=False))
    return found


def _of_ports(ports: object, place: Place, options: tuple[str, ...], node_keys: Collection[str]) -> Iterator[BadKey]:
    """A side of a node, or the attributes of a bundle."""
    for name, port in ports.items() if isinstance(ports, dict) else ():
        if not isinstance(port, dict):
            continue
        here, is_bundle = (*place, name), port.get("type") == "bundle"
        own = ("attributes", *(key for key in options if key not in ("shape", "fill"))) if is_bundle else options
        if port.keys() - (known := ("type", "doc", *own)):
            # What follows a [nodes.N.inputs.X] header lands in that table.
            slid = _ALL_SETTINGS | {key: (*place[:2], key) for key in node_keys}
            value = (*place[:2], "values", name)
            yield from _strays(
                port, here, known, slid, {"value": value, "default": value} if place[2:] == ("inputs",) else {}
            )
        if is_bundle:
            inner = tuple(key for key in options if key not in _LIMITS) or ("optional",)
            yield from _of_ports(port.get("attributes"), (*here, "attributes"), inner, node_keys)


def _of_inputs(node: Node, place: Place, spec: NodeSpec, node_keys: Collection[str]) -> Iterator[BadKey]:
    """The tables and the list that name a node's inputs."""
    is_formula = spec.type == EXPRESSION  # whose spec has an input for whatever is linked or set
    inputs = formula.translate(node["formula"])[0] if is_formula and "formula" in node else spec.inputs
    yield from _of_keys(node, (*place, "keys"))
    for table, ports in (("links", node.links), ("values", node.input_values), ("keys", node.input_keys)):
        for port, value in ports.items():
            if port in inputs or (port == "meta" and isinstance(value, dict)):
                continue
            what = "keys" if table == "keys" else "a link or value"
            here, message = (*place, table, port), f"it has {what} for '{port}', but no such input"
            unset = [name for name in inputs if name not in node.links | node.input_values | node.input_keys]
            if meant := _nearest(port, tuple(unset if is_formula else inputs)):
                yield BadKey(here, f"{message}; did you mean '{meant}'?", (*place, table, meant))
            elif is_formula:  # the editor keeps a link while the formula is being retyped
                if table != "links":
                    yield BadKey(here, f"its formula has no '{port}'{suggest(port, unset)}", is_error=bool(unset))
            elif home := ((*place, port) if port in node_keys else _ALL_SETTINGS.get(port)):
                yield BadKey(here, f"{message}; '{port}' belongs {_HOMES[port]}", home)
            else:
                yield BadKey(here, message + suggest(port, inputs))
    ticks = node.get("fit", [])
    if not isinstance(ticks, list) or not all(isinstance(port, str) for port in ticks):
        yield BadKey((*place, "fit"), f'fit must be a list of inputs, such as ["{next(iter(spec.inputs), "value")}"]')
        return
    for port in (port for port in ticks if port not in spec.inputs):
        here, message = (*place, "fit"), f"fit names '{port}', but it has no such input"
        if meant := _nearest(port, tuple(spec.inputs)):
            yield BadKey(here, f"{message}; did you mean '{meant}'?", here, [meant if p == port else p for p in ticks])
        else:
            yield BadKey(here, message + suggest(port, spec.inputs), is_error=False)


def _of_keys(node: Node, place: Place) -> Iterator[BadKey]:
    """The tables that are its inputs' keys."""
    if not isinstance(node.get("keys", {}), dict):
        yield BadKey(place, f"keys must be a table of inputs, as in keys = {{ value = {curves.FORM} }}")
    for port, keys in node.input_keys.items():
        tables = keys if isinstance(keys, list) and all(isinstance(key, dict) for key in keys) else []
        strays = sorted({word for key in tables for word in key} - {*_KEY, "meta"})
        near = {word: meant for word in strays if (meant := _SYNONYMS_IN_KEY.get(word) or _nearest(word, _KEY))}
        for word in strays:
            here, fault = (*place, port), f"'{word}' means nothing in the keys of '{port}'"
            if word in near:
                corrected = [{near.get(name, name): item for name, item in key.items()} for key in tables]
                yield BadKey(here, f"{fault}; did you mean '{near[word]}'?", here, corrected)
            else:
                yield BadKey(here, f"{fault}; keep your own in a table called meta", is_error=False)


def _strays(
    table: Table, place: Place, known: Collection[str], elsewhere: Mapping[str, Place], ports: Mapping[str, Place] = {}
) -> Iterator[BadKey]:
    """`elsewhere` has the keys that may have slid here from another table, and `ports` the values that could."""
    for key, value in table.items():
        if key in known or (key == "meta" and isinstance(value, dict)):
            continue
        subject, bad = f"'{key}'{_within(place)}", functools.partial(BadKey, (*place, key))
        fault = f"{subject} belongs {_HOMES[key]}" if key in _HOMES else f"{subject} is not a key"
        synonym = next((meant for meant in _SYNONYMS.get(_plain(key), ()) if meant in known), None)
        if key in ports:
            yield bad(subject + _as_input(ports[key]), ports[key])
        elif meant := _table_meant(key, value, place, known, ports):
            yield bad(f"{fault}; did you mean '{'.'.join(meant[len(place) :])}'?", meant)
        elif key in elsewhere and not synonym:
            yield bad(fault, elsewhere[key])
        elif near := synonym or _nearest(key, tuple(known), tuple(table)):
            yield bad(f"{fault}; did you mean '{near}'?", (*place, near))
        elif key in _HOMES:
            yield bad(fault)
        elif near := _nearest(key, tuple(ports), tuple(ports)):
            yield bad(subject + _as_input(ports[near]), ports[near])
        elif near := _nearest(key, _LONG_KEYS, _LONG_KEYS):
            yield bad(f"{fault}; did you mean '{near}', which belongs {_HOMES[near]}?", elsewhere.get(near))
        else:
            yield bad(f"{fault}, and has no effect; keep your own in a table called meta", is_error=False)


def _home_of(node: Node, port: str, spec: NodeSpec) -> str:
    """The table for an input that may have been written as a key of the node."""
    is_link = isinstance(node.get(port), str) and "." in node[port] and not spec.inputs[port].type.is_text
    return "links" if is_link else "values"


def _as_input(meant: Place) -> str:
    *_, table, port = meant
    return f" belongs in the node's {table}; write {table} = {{ {port} = ... }}"


def _table_meant(key: str, value: Any, place: Place, known: Collection[str], ports: Collection[str]) -> Place | None:
    """A table under a wrong name is known by what it holds."""
    if not (isinstance(value, dict) and value):
        return None
    if "nodes" in known and isinstance(value.get("type"), str) and key.isidentifier():
        return (*place, "nodes", key)
    if "nodes" in known and all(isinstance(item, dict) and "type" in item for item in value.values()):
        return (*place, "nodes")
    is_spelled_alike = _nearest(key, ("links", "values", "keys", "carry")) or _plain(key) in _SYNONYMS
    if "values" in known and all(name in ports for name in value) and not is_spelled_alike:
        return (*place, "links" if all(isinstance(item, str) and "." in item for item in value.values()) else "values")
    telling = {"graph": {"frames", "fps", "device"}, "fit": set(_SETTINGS["fit"])}
    return next(((name,) for name, keys in telling.items() if not place and keys & value.keys()), None)


def _within(table: Place) -> str:
    """Which table a key is in. A message about a node names that already."""
    if table[:1] != ("nodes",):
        return f" in [{table[0]}]" if table else " at the top of the file"
    return f" in {'.'.join(table[2:])}" if table[2:] else ""


def _plain(key: str) -> str:
    return "".join(filter(str.isalnum, key.casefold()))


@functools.lru_cache(maxsize=1024)
def _nearest(key: str, known: tuple[str, ...], present: tuple[str, ...] = ()) -> str | None:
    """One letter changed in a short key often makes another word, so that counts only if the key is not `present`."""
    word, scores = _plain(key), {}
    for name in known:
        other = _plain(name)
        score = difflib.SequenceMatcher(None, word, other).ratio() if abs(len(word) - len(other)) < 5 else 0
        if sorted(word) == sorted(other):
            scores[name] = 1 + score
        elif len(word) == len(other) < 6:
            if len(word) > 2 and name not in present and sum(a != b for a, b in zip(word, other, strict=True)) == 1:
                scores[name] = score
        elif score >= 0.8:
            scores[name] = score
    return max(scores, key=scores.__getitem__, default=None)
