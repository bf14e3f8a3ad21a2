"""What `Document.changed` says has changed."""

from kernelgraph.editor.document import Change, Document
from kernelgraph.model import fitting
from kernelgraph.model.editing import edits
from support import graph_of, typed


def test_each_kind_of_edit_is_told_apart():
    document, heard = Document(), []
    document.changed.connect(heard.append)
    group = {"type": "group", "nodes": {"x": typed("float", 1.0)}}
    document.open(graph_of(gain=typed("float", 1.0), g=group), trusted=False)
    assert heard[-1].graph and heard[-1].structure and heard[-1].trust

    def edit(change, group=""):
        document.edit("Edit", change, group=group)
        return heard[-1]

    moved = Change(graph=True, keys=frozenset({"position"}))
    assert edit(lambda graph: edits.move_nodes(graph, {"gain": (5, 5)})) == moved
    assert edit(lambda graph: edits.move_nodes(graph, {"x": (5, 5)}), "g") == moved
    assert moved.is_only("position", "values") and not moved.is_only("values")
    assert edit(lambda graph: edits.set_value(graph, "gain", "value", 2.0)).keys == {"values"}
    document.undo()
    assert heard[-1].is_only("values")
    assert edit(lambda graph: edits.rename_node(graph, "gain", "level")) == Change(graph=True, structure=True)
    assert edit(lambda graph: edits.set_settings(graph, fps=24)).settings
    assert edit(lambda graph: fitting.set_settings(graph, steps=3)) == Change(graph=True, settings=True)
    refused = edit(lambda graph: edits.rename_node(graph, "level", "g"))
    assert refused == Change() and not refused.is_only("position")
    document.approve()
    assert heard[-1] == Change(trust=True)
    document.enter("g")
    assert heard[-1] == Change(group=True)
