"""Stores statuses, thumbnails and previews by node identity, so that they survive a rename."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from kernelgraph.model.graph import Graph
from kernelgraph.worker.protocol.messages import Evaluated, Status
from kernelgraph.worker.protocol.views import Preview, Thumbnail, View

_KEPT_PREVIEWS = 8  # for each viewer
T = TypeVar("T")


class Results:
    def __init__(self) -> None:
        self.views: dict[Hashable, View] = {}  # by viewer
        self.statuses: dict[str, Status] = {}
        self.thumbnails: dict[str, Thumbnail] = {}
        self._previews: dict[Hashable, dict[str, Preview]] = {}  # the last good one of each node viewed lately

    def look_at(self, viewer: Hashable, view: View | None) -> None:
        if view:
            self.views[viewer] = view
        else:
            self.views.pop(viewer, None)
            self._previews.pop(viewer, None)

    def preview(self, viewer: Hashable) -> Preview | None:
        view = self.views.get(viewer)
        return self._previews.get(viewer, {}).get(view.node) if view else None

    def wanted(self, graph: Graph) -> dict[tuple[Hashable, str], tuple[View, str]]:
        """Returns, by viewer and node, each view to request and the key of the preview that it already has."""
        return {
            (viewer, view.node): (replace(view, node=path), shown.key if (shown := self.preview(viewer)) else "")
            for viewer, view in self.views.items()
            if (path := graph.name_of(view.node))
        }

    def take(self, answer: Evaluated, subjects: Iterable[tuple[Hashable, str]]) -> list[str]:
        """Stores an answer, and returns the nodes whose thumbnails have changed."""
        for (viewer, node), preview in zip(subjects, answer.previews, strict=True):
            if preview and viewer in self.views:
                others = [item for item in self._previews.get(viewer, {}).items() if item[0] != node]
                self._previews[viewer] = dict([*others, (node, preview)][-_KEPT_PREVIEWS:])
        redrawn = list(answer.thumbnails)
        if answer.is_first:
            redrawn += self.thumbnails
            self.statuses, self.thumbnails = {}, {}
        _update(self.statuses, answer.statuses)
        _update(self.thumbnails, answer.thumbnails)
        return redrawn


def _update(known: dict[str, T], changes: Mapping[str, T | None]) -> None:
    for identity, item in changes.items():
        if item:
            known[identity] = item
        else:
            known.pop(identity, None)
