"""Rewrite a graph's TOML text to hold new data, touching only the statements whose values changed.

tomlkit is not used because it files a comment under the table before it, so that deleting one node would delete the
comment above the next, and because it cannot rename a table in place.
"""

import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from kernelgraph.model.ports import Table
from kernelgraph.model.storage.toml_values import key_text, value_text

Keys: TypeAlias = tuple[str, ...]
Move: TypeAlias = Callable[[Keys], Keys | None]

_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?\'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*|[][{}=\n]''', re.DOTALL
)
_LONGEST_INLINE_TABLE = 100
_SETTINGS = [("graph",), ("fit",)]  # the tables that go before the nodes


@dataclass
class _Statement:
    """A table header, or a key and its value."""

    keys: Keys  # from the root
    name: str  # the header, or the key with its `=`
    value: str = ""
    lead: str = ""  # the comments and blank lines above
    tail: str = "\n"  # the rest of the last line
    inner: str = ""  # the comments inside a value of several lines
    pairs: list["_Statement"] = field(default_factory=list)  # those under a header

    def text(self) -> str:
        return self.lead + self.name + self.value + self.tail + "".join(pair.text() for pair in self.pairs)

    def comments(self) -> str:
        return (self.lead if "#" in self.lead else "") + self.inner + (self.tail.lstrip() if "#" in self.tail else "")


def patch(text: str, data: Table, renamed: dict[str, str]) -> str:
    """`text` changed to hold `data`. `renamed` gives today's path of each node of `text` that still exists."""
    old = tomllib.loads(text)

    def move(keys: Keys) -> Keys | None:
        node = _node_keys(old, keys)
        path = renamed.get(".".join(node[1::2]))
        if not path:
            return None if node else keys
        return (*(key for name in path.split(".") for key in ("nodes", name)), *keys[len(node) :])

    def move_untangled(keys: Keys) -> Keys | None:
        return None if _port_table(data, move(keys) or ()) in tangled else move(keys)

    patched = _Patch(text, old, data, move).text()
    # Ports that have headers of their own cannot be sorted line by line, so those are written afresh.
    written = tomllib.loads(patched)
    tangled = {keys for keys in _port_tables(data) if list(_find(written, keys)) != list(_find(data, keys))}
    return _Patch(text, old, data, move_untangled).text() if tangled else patched


class _Patch:
    def __init__(self, text: str, old: Table, data: Table, move: Move) -> None:
        self.old, self.new, self.move = old, data, move
        self.sections: list[_Statement] = []
        self.written: set[Keys] = set()
        self.homes: dict[Keys, _Statement | None] = {}  # each open table, and the section that takes its new keys
        self.orphans = ""  # comments of deleted statements, which pass to the next one
        self.removed: list[_Statement] = []  # the sections of nodes that are no longer where they were
        sections, self.ending = _split(text)
        for section in sections:
            self.keep_section(section)
        kept = {section.keys for section in self.sections}
        self.add_missing(data, ())
        added = (s for s in self.sections if s.keys and s.keys not in kept and s.keys == _node_keys(data, s.keys))
        by_name = {section.keys[-1]: section for section in added}
        for section in self.removed:
            if (node := _node_keys(old, section.keys)) and (home := by_name.get(node[-1])):
                self.move_comments(section, node, home)
        for section in self.sections:
            self.sort_ports(section)

    def text(self) -> str:
        return "".join(section.text() for section in self.sections) + self.orphans + self.ending

    def keep_section(self, section: _Statement) -> None:
        keys = self.move(section.keys)
        new, old = keys and _find(self.new, keys), _find(self.old, section.keys)
        is_edited_array = isinstance(old, list) and repr(new) != repr(old)  # of tables. It is written again, inline.
        if keys is None or new is None or is_edited_array:
            if self.move(_node_keys(self.old, section.keys) or section.keys[:2]):
                self.orphans += "".join(statement.comments() for statement in (section, *section.pairs))
                return
            detached, _, section.lead = section.lead.rpartition("\n\n")  # a deleted node takes only its own along
            self.orphans += detached + "\n" if "#" in detached else ""
            self.removed.append(section)
            return
        if keys != section.keys:
            depth = 2 if section.name.lstrip().startswith("[[") else 1
            section.name = "[" * depth + key_text(keys) + "]" * depth
        section.keys, section.lead, self.orphans = keys, self.orphans + section.lead, ""
        self.sections.append(section)
        for length in range(len(keys) + 1):
            self.homes.setdefault(keys[:length], None)
            if isinstance(_find(self.new, keys[:length]), list):  # an array of tables, which is as it was
                self.written.add(keys[:length])
                return
        self.homes[keys] = section
        section.pairs = [pair for pair in section.pairs if self.keep_pair(pair, section)]

    def move_comments(self, section: _Statement, node: Keys, home: _Statement) -> None:
        """A node that turns up in another group under the same name and type has been grouped or ungrouped."""
        if home.keys == node or _find(self.old, node)["type"] != _find(self.new, home.keys)["type"]:
            return
        places = {statement.keys[len(home.keys) :]: statement for statement in (home, *home.pairs)}
        for statement in (section, *section.pairs):
            if place := places.get(statement.keys[len(node) :]):
                place.lead += (statement.lead.lstrip("\n") if "#" in statement.lead else "") + statement.inner
                place.tail = statement.tail
            else:
                home.lead += statement.comments().lstrip("\n")

    def keep_pair(self, pair: _Statement, section: _Statement) -> bool:
        keys = self.move(pair.keys)
        if keys is None or (value := _find(self.new, keys)) is None:
            self.orphans += pair.comments()
            return False
        pair.lead, self.orphans = self.orphans + pair.lead, ""
        if value_text(value) != value_text(_find(self.old, pair.keys)):
            pair.value, pair.lead = value_text(value), pair.lead + pair.inner
        if keys[len(section.keys) :] != pair.keys[len(section.keys) :]:
            pair.name = f"{key_text(keys[len(section.keys) :])} = "
        pair.keys = keys
        self.written.add(keys)
        self.homes |= {keys[:length]: section for length in range(len(section.keys), len(keys))}
        return True

    def add_missing(self, table: Table, path: Keys) -> None:
        for key, value in table.items():
            keys = (*path, key)
            if keys in self.written:
                continue
            if isinstance(value, dict) and value and (keys in self.homes or _takes_header(keys)):
                self.add_missing(value, keys)
            elif keys in self.homes:
                continue
            elif isinstance(value, dict) and len(value) > 1 and len(value_text(value)) > _LONGEST_INLINE_TABLE:
                for inner, item in value.items():
                    self.add_pair(path, (*keys, inner), item)
            else:
                self.add_pair(path, keys, value)

    def add_pair(self, table: Keys, keys: Keys, value: Any) -> None:
        section = self.homes.get(table)
        if section is None:
            section = self.homes[table] = _Statement(table, f"[{key_text(table)}]", lead="\n")
            place = 1 if table in _SETTINGS else len(self.sections)
            group = table[:-2]  # a node in a group goes after the rest of that group
            while group and group in self.homes and place > 1 and self.sections[place - 1].keys[: len(group)] != group:
                place -= 1
            self.sections.insert(place, section)
        pairs, depth = section.pairs, len(section.keys)
        siblings = (index + 1 for index in reversed(range(len(pairs))) if pairs[index].keys[depth] == keys[depth])
        code_is_last = bool(pairs) and pairs[-1].keys[depth:] == ("code",)
        pair = _Statement(keys, f"{key_text(keys[depth:])} = ", value_text(value))
        pairs.insert(next(siblings, len(pairs) - code_is_last), pair)

    def sort_ports(self, section: _Statement) -> None:
        """Ports are the only keys whose order means something."""
        pairs = section.pairs
        for table in filter(None, {_port_table(self.new, pair.keys[:-1]) for pair in pairs}):
            order = {port: place for place, port in enumerate(_find(self.new, table))}
            slots = [index for index, pair in enumerate(pairs) if pair.keys[: len(table)] == table]
            ports = sorted((pairs[slot] for slot in slots), key=lambda pair: order[pair.keys[len(table)]])
            for slot, pair in zip(slots, ports, strict=True):
                pairs[slot] = pair


def _takes_header(keys: Keys) -> bool:
    return keys in _SETTINGS or all(key == "nodes" for key in keys[::2])


def _node_keys(data: Table, keys: Keys) -> Keys:
    """The keys of the innermost node that `keys` lead into."""
    depth = 0
    while len(keys) > depth + 1 and keys[depth] == "nodes" and (not depth or data.get("type") == "group"):
        data = data.get("nodes", {}).get(keys[depth + 1], {})
        depth += 2
    return keys[:depth]


def _port_table(data: Table, keys: Keys) -> Keys | None:
    """The keys of the table of ports that `keys` lead into, if they do."""
    table = keys[: len(node := _node_keys(data, keys)) + 1]
    return table if node and table[len(node) :] in [("inputs",), ("outputs",)] else None


def _port_tables(data: Table, around: Keys = ()) -> Iterator[Keys]:
    for name, node in data.get("nodes", {}).items():
        keys = (*around, "nodes", name)
        yield from ((*keys, side) for side in ("inputs", "outputs") if isinstance(node.get(side), dict))
        if node["type"] == "group":
            yield from _port_tables(node, keys)


def _find(value: Any, keys: Keys) -> Any:
    """The value at `keys`, the array of tables on the way there, or None."""
    for key in keys:
        if isinstance(value, list):
            break
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _split(text: str) -> tuple[list[_Statement], str]:
    """The sections of valid TOML, the root first, and the comments after the last statement."""
    text = text if text.endswith("\n") or not text else text + "\n"
    sections = [_Statement((), "", tail="")]
    lead = inner = ""
    start = depth = equals = 0
    comment = None
    for token in _TOKEN.finditer(text):
        first = token[0][0]
        depth += (first in "[{") - (first in "]}")
        if first == "=" and not depth:
            equals = token.end()
        elif first == "#" and depth:
            inner += token[0] + "\n"
        elif first == "#":
            comment = token.start()
        elif first == "\n" and not depth:
            body = text[start : token.start() if comment is None else comment].rstrip()
            tail = text[start + len(body) : token.end()]
            if not body:
                lead += tail
            elif equals:
                value = body[equals - start :].lstrip()
                name = body.removesuffix(value)
                sections[-1].pairs.append(_Statement(sections[-1].keys + _keys(name), name, value, lead, tail, inner))
            else:
                sections.append(_Statement(_keys(body.strip().strip("[]") + "="), body, "", lead, tail))
            start, equals, comment, inner, lead = token.end(), 0, None, "", "" if body else lead
    return sections, lead


def _keys(assignment: str) -> Keys:
    keys: Keys = ()
    value = tomllib.loads(assignment + "0")
    while isinstance(value, dict):
        ((key, value),) = value.items()
        keys += (key,)
    return keys
