"""A function of a package in format 1, rewritten in format 2.

Format 1 had slots in blocks of memory. Slots shared a block either as views of one array or one after the other, and
loops exchanged blocks. Format 2 has variables that are each defined once, so this follows what each block holds.
"""

from collections.abc import Iterable
from typing import Any

from kernelgraph.model.ports import Table
from kernelgraph.model.sizes import LARGEST

_KEPT = {"check": ("about", "min", "max", "choices"), "clock": ("count", "fps"), "convert": ("about",), "copy": ()}


def migrated(function: Table) -> Table:
    slots = _Slots(function["slots"])
    ops = slots.translated(function["setup"])
    after_setup, state = dict(slots.contents), dict[int, int]()
    for number, phase in enumerate(function["phases"]):
        slots.contents, first = dict(after_setup), len(slots.variables)
        entering = {slot: (slots.write(slot), initial) for slot, initial in state.items()}
        index, body = slots.write(phase["number"]), slots.translated(phase["operations"])
        results = {name: slots.read_all(form, body) for name, form in phase["outputs"].items()}
        state = {target: slots.read(source, body) for target, source in phase["carry"]}
        stop = LARGEST if phase is function["phases"][-1] else number + 1
        frames = slots.loop(first, body, index, entering, state if stop == LARGEST else {})
        ops.append(frames | {"kind": "frames", "node": "", "start": number, "stop": stop, "results": results})
    inputs = {name: dict(port) | {"variables": port["slots"]} for name, port in function["inputs"].items()}
    kept = {key: function[key] for key in ("frames", "title", "checked")}
    return kept | {"inputs": inputs, "outputs": results, "ops": ops, "variables": slots.variables}


class _Slots:
    """A slot with stored data is the variable of the same number."""

    def __init__(self, slots: list[Table]) -> None:
        self.slots, self.variables = slots, [dict(slot) for slot in slots]
        self.contents = {slot["block"]: k for k, slot in enumerate(slots) if "block" in slot and "data" in slot}
        self._inputs, self._seen = set(self.contents), set[int]()

    def write(self, slot: int) -> int:
        self._seen.add(slot)
        self.contents[self.slots[slot]["block"]] = variable = self._new(slot)
        return variable

    def read(self, slot: int, ops: list[Table]) -> int:
        self._seen.add(slot)
        source = self.contents[self.slots[slot]["block"]] if "block" in self.slots[slot] else slot
        if self.variables[source]["dtype"] != self.slots[slot]["dtype"]:  # bools, as counts
            self.variables.append(self.variables[source] | {"type": "any", "dtype": self.slots[slot]["dtype"]})
            self.variables[-1].pop("data", None)
            ops.append(_conversion("count", source, source := len(self.variables) - 1))
        if any(self.variables[source][key] != self.slots[slot][key] for key in ("type", "shape")):
            ops.append(_conversion("view", source, source := self._new(slot)))
        return source

    def read_all(self, form: Any, ops: list[Table]) -> Any:
        return {n: self.read(slot, ops) for n, slot in form.items()} if isinstance(form, dict) else self.read(form, ops)

    def loop(
        self, first: int, body: list[Table], index: int, entering: dict[int, tuple[int, int]], following: dict[int, int]
    ) -> Table:
        """`first` is the earliest of its own variables."""
        carried = [[variable, initial, following.get(slot, variable)] for slot, (variable, initial) in entering.items()]
        return {"targets": list(range(first, len(self.variables))), "ops": body, "index": index, "carried": carried}

    def translated(self, operations: Iterable[Table]) -> list[Table]:
        ops: list[Table] = []
        for old in operations:
            new = self._launch(old, ops) if old["kind"] == "launch" else self._other(old, dict(old["slots"]), ops)
            ops.append({"kind": old["kind"], "node": old["node"]} | new)
        return ops

    def _other(self, old: Table, slots: dict[str, int], ops: list[Table]) -> Table:
        if old["kind"] == "repeat":
            initial, first = {target: self.read(source, ops) for target, source in old["enter"]}, len(self.variables)
            entering = {slot: (self.write(slot), source) for slot, source in initial.items()}
            index, body = self.write(slots.pop("index")), self.translated(old["body"])
            following, until = self.read_all(dict(old["carry"]), body), self.read_all(slots, body)
            span = {"kind": "loop", "start": old["first"], "stop": old["count"], "endless": old["endless"]}
            return {**self.loop(first, body, index, entering, following), **span, **until}
        if old["kind"] == "pointer":
            frame, targets = self.read(slots.pop("frame"), ops), {name: self.write(k) for name, k in slots.items()}
            return {"frame": frame, "targets": targets, "recording": old["recording"]}
        target = slots.pop("target", None)
        new: Table = self.read_all(slots, ops)
        if old["kind"] == "structure":
            parts = {name.removeprefix("."): variable for name, variable in new.items()}
            new = {"kind": "build", "parts": parts, "slot": [str(target), "", old["type"], "cpu", old["winding"]]}
        else:
            new |= {key: old[key] for key in _KEPT[old["kind"]]}
            new |= {"convert": {"how": "cast"}, "copy": {"device": "cpu"}}.get(old["kind"], {})
        return new | ({} if target is None else {"target": self.write(target)})

    def _launch(self, old: Table, ops: list[Table]) -> Table:
        """It did not say which arguments it writes. An array that is met for the first time is an output or a view.

        Where it could be either, it is made an output that starts as that view, which is right for both.
        """
        starts = {slot: self.read(start, ops) for slot, start in old["starts"]}
        new = [slot for slot in dict.fromkeys(old["arguments"]) if self._may_be_output(slot)]
        known = {slot: self.read(slot, ops) for slot in old["arguments"] if slot not in new}
        starts |= {slot: self.read(slot, ops) for slot in new if slot not in starts and self._may_be_view(slot)}
        known |= (targets := {slot: self.write(slot) for slot in new})
        return {
            "targets": list(targets.values()),
            "arguments": [known[slot] for slot in old["arguments"]],
            "starts": [[targets[slot], start] for slot, start in starts.items()],
            "code": old["module"],
            "device": "cpu",
        } | {key: old[key] for key in ("dim", "block_dim", "checks")}

    def _may_be_output(self, slot: int) -> bool:
        block = self.slots[slot].get("block")
        return slot not in self._seen and "[" in self.slots[slot]["type"] and block not in (None, *self._inputs)

    def _may_be_view(self, slot: int) -> bool:
        source = self.contents.get(self.slots[slot]["block"])
        have, want = source is not None and self.variables[source]["dtype"], self.slots[slot]["dtype"]
        return have == want or (have, want) == ("|b1", "|u1")

    def _new(self, slot: int) -> int:
        self.variables.append({key: self.slots[slot][key] for key in ("type", "dtype", "shape")})
        return len(self.variables) - 1


def _conversion(how: str, source: int, target: int) -> Table:
    return {"kind": "convert", "node": "", "target": target, "source": source, "how": how}
