"""The .kgraph format: its version, its migrations, and the structure that every graph must have to open."""

import math
import re
from collections.abc import Callable
from typing import Any

from kernelgraph.model.errors import InputError
from kernelgraph.model.limits import DEEPEST
from kernelgraph.model.ports import Table, check_name, is_number
from kernelgraph.model.storage.toml_values import read_toml

# MIGRATIONS[n] turns format n + 1 into format n + 2. Only ever append, and add a fixture of the new format.
MIGRATIONS: list[Callable[[Table], Table]] = []

LAST_START = 10**9  # which leaves room for the frames in an int
DEFAULTS: Table = {"title": "", "description": "", "start": 0, "frames": 1, "fps": 60, "device": "auto", "code": ""}

Rule = tuple[Callable[[Any], object], str]
_TEXT: Rule = (lambda value: isinstance(value, str), "text in quotes")
_TABLE: Rule = (lambda value: isinstance(value, dict), "a table")
_DEVICE: Rule = (
    lambda value: isinstance(value, str) and re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,4})?", value),
    "auto, cpu, cuda or cuda:N",
)
_GRAPH_RULES: dict[str, Rule] = {
    "title": _TEXT,
    "description": _TEXT,
    "code": _TEXT,
    "device": _DEVICE,
    "start": (lambda value: type(value) is int and 0 <= value <= LAST_START, "a whole number, from 0 to a billion"),
    "frames": (lambda value: type(value) is int and 1 <= value < 2**31, "a whole number, 1 or more"),
    "fps": (lambda value: is_number(value) and value > 0, "a number above 0"),
}
_NODE_RULES: dict[str, Rule] = {
    "type": _TEXT,
    "values": _TABLE,
    "bypass": (lambda value: isinstance(value, bool), "true or false"),
    "links": (
        lambda value: isinstance(value, dict) and all(isinstance(link, str) for link in value.values()),
        'a table such as { x = "node.output" }',
    ),
    "position": (
        lambda value: (
            isinstance(value, list) and len(value) == 2 and all(map(is_number, value)) and math.hypot(*value) < 1e9
        ),
        "[x, y]",
    ),
}
_RULES_BY_TYPE: dict[str, dict[str, Rule]] = {
    "output": {"name": _TEXT},
    "kernel": {
        **dict.fromkeys(["inputs", "outputs"], _TABLE),
        **dict.fromkeys(["code", "code_file", "kernel", "iteration_input"], _TEXT),
        "device": _DEVICE,
    },
    "pointer": {"recording": _TEXT},
    "python": {**dict.fromkeys(["inputs", "outputs"], _TABLE), **dict.fromkeys(["code", "code_file"], _TEXT)},
    "function": {
        **dict.fromkeys(["inputs", "outputs"], _TABLE),
        "code": _TEXT,
        "dtypes": (lambda value: isinstance(value, list) and bool(value), 'a list such as ["float", "double"]'),
        "dim": (lambda value: isinstance(value, str | list) and all(type(n) in (int, str) for n in value), "a shape"),
    },
    "math.expression": {"formula": _TEXT},
    "group": {"nodes": _TABLE, "file": _TEXT, "until": _TEXT, "recording": _TEXT},
}


def current_format() -> int:
    return len(MIGRATIONS) + 1


def parse(text: str) -> Table:
    """The data of a graph file, in the current format."""
    try:
        data = read_toml(text)
    except ValueError as error:
        place = re.search(r" \(at line (\d+), column \d+\)$", str(error))
        if not place:
            raise InputError(f"this is not valid TOML: {error}") from None
        line = int(place[1])
        message = f"this is not valid TOML: {str(error)[: place.start()]}"
        raise InputError(message, line=line, source=text.split("\n")[line - 1][:200]) from None
    version = data.get("format")
    if type(version) is not int or version < 1:
        raise InputError("this is not a Kernelgraph file: its first line should be `format = 1`")
    if version > current_format():
        raise InputError(
            f"the file has format {version}, which is newer than this release reads ({current_format()}); "
            "update Kernelgraph"
        )
    for migrate in MIGRATIONS[version - 1 :]:
        data = migrate(data) | {"format": data["format"] + 1}
    check(data)
    return data


def check(data: Table) -> None:
    _check(data, {"graph": _TABLE, "nodes": _TABLE})
    check_settings(data.get("graph", {}))
    for name, node in data.get("nodes", {}).items():
        check_node(name, node)


def check_settings(settings: Table) -> None:
    _check(settings, _GRAPH_RULES)


def check_node(name: str, node: object, around: tuple[str, ...] = ()) -> None:
    """`around` names the groups that it is in."""
    check_name(name, "node")
    path = (*around, name)
    name = ".".join(path)
    if len(around) > DEEPEST:
        raise InputError(f"groups are nested more than {DEEPEST} deep; ungroup some", node=path[0])
    if not isinstance(node, dict):
        header = "".join(f"nodes.{group}." for group in around) + "nodes"
        raise InputError(f"'{path[-1]}' is under [{header}], where only nodes go; move it above that line")
    if "type" not in node:
        raise InputError('it has no type; add one, such as type = "kernel"', node=name)
    _check(node, _NODE_RULES, name)
    _check(node, _RULES_BY_TYPE.get(node["type"], {}), name)
    for inner, table in node.get("nodes", {}).items() if node["type"] == "group" else ():
        check_node(inner, table, path)


def _check(table: Table, rules: dict[str, Rule], node: str | None = None) -> None:
    for key, (holds, wanted) in rules.items():
        if key in table and not holds(table[key]):
            raise InputError(f"{key} must be {wanted}, not {table[key]!r:.80}", node=node)
