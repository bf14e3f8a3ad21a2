"""One output of a node: the kinds of view that suit it, and its preview in any of them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from kernelgraph.runtime.value import Value
from kernelgraph.worker.previews import curves
from kernelgraph.worker.previews.contents import Contents
from kernelgraph.worker.previews.fields import facts_of
from kernelgraph.worker.previews.kinds import KINDS
from kernelgraph.worker.protocol.views import Preview, View, non_finite


class Subject(Contents):
    def __init__(
        self, value: Value, siblings: Mapping[str, Value] = {}, is_sketch: bool = False, is_linear: bool = False
    ) -> None:
        super().__init__(value, siblings, is_sketch)
        if is_linear and "" in self.fields and self.fields[""].rank > 1:
            self.fields[""], self.key = replace(self.fields[""], is_linear=True), f"{self.key} linear"

    def kinds(self) -> tuple[str, ...]:
        """The kinds of view that suit the value, the best first."""
        return tuple(self._attributes)

    def settled(self, view: View) -> View:
        """The view, with its kind and attribute replaced by the best ones if they do not suit the value."""
        kind = view.kind if view.kind and view.kind in self._attributes else self.kinds()[0]
        names = self._attributes[kind]
        return replace(view, kind=kind, attribute=view.attribute if view.attribute in names else names[0])

    def preview(self, view: View, key: str = "", history: curves.History | None = None) -> Preview:
        view = self.settled(view)
        with np.errstate(all="ignore"):
            parts = history.curve(view) if history else KINDS[str(view.kind)].parts(self, view)
        facts = facts_of(self.value)
        return Preview(
            key,
            view.port or "",
            str(view.kind),
            self.kinds(),
            str(replace(facts, nans=0, infinities=0)),
            attribute=str(view.attribute),
            attributes=tuple(self._attributes[str(view.kind)]),
            non_finite=non_finite(facts.nans, facts.infinities),
            is_gradient=view.gradient,
            **parts,
        )

    @cached_property
    def _attributes(self) -> dict[str, list[str]]:
        """The attributes for each kind that suits the value, the best kind first. A plain array has the name ""."""
        families, field = ["plane", "scene", "curve", "sheet"], self.fields.get("")
        if self.value.type.is_bundle or not field:
            families = ["scene", "plane", "sheet", "curve"]
        elif field.shape == (1,) or (field.rank == 1 and field.element and field.array.dtype.kind != "f"):
            families = ["sheet", "plane", "scene", "curve"]

        def rank(name: str) -> tuple[int, ...]:
            is_last = name == "history" or (name == "volume" and not KINDS[name].leads(self))
            return is_last, families.index(KINDS[name].family), not KINDS[name].leads(self)

        return {name: names for name in sorted(KINDS, key=rank) if (names := KINDS[name].attributes(self))}
