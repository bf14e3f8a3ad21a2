"""The record that `Document.changed` carries."""

from dataclasses import dataclass

from kernelgraph.model.ports import Table
from kernelgraph.model.wiring import Wiring


@dataclass(frozen=True)
class Change:
    """What differs since the last signal. Nothing does after a refused edit, but controls must then be reset."""

    graph: bool = False  # the root graph is another one
    structure: bool = False  # it was wired again, so any node, port, link, type or path may differ
    settings: bool = False  # a table outside the nodes, such as [graph] or [fit]
    group: bool = False  # another group is open
    trust: bool = False
    keys: frozenset[str] = frozenset()  # those edited in any node, at any depth. Empty if `structure` is set.

    def is_only(self, *keys: str) -> bool:
        """Whether some of these keys of nodes were edited, and nothing else changed."""
        is_wider = self.structure or self.settings or self.group or self.trust
        return bool(self.keys) and self.keys.issubset(keys) and not is_wider


def between(before: Wiring, after: Wiring, group: bool, trust: bool) -> Change:
    old, new, structure = before.graph, after.graph, before.specs is not after.specs
    keys = frozenset(() if structure else _edited_keys(old.nodes, new.nodes))
    return Change(old is not new, structure, bool(_differing(old.data, new.data) - {"nodes"}), group, trust, keys)


def _differing(old: Table, new: Table) -> set[str]:
    """Compares by identity, since an edit shares whatever it leaves alone."""
    return {key for key, value in new.items() if old.get(key) is not value} | (old.keys() - new.keys())


def _edited_keys(old: Table, new: Table) -> set[str]:
    keys: set[str] = set()
    for name in _differing(old, new):
        before, after = old.get(name, {}), new.get(name, {})
        keys |= _differing(before, after) | _edited_keys(before.get("nodes", {}), after.get("nodes", {}))
    return keys - {"nodes", "links"}  # a group's are copied with it, but a real change to them is one of structure
