"""What a notebook shows for a graph."""

from xml.etree import ElementTree

import pytest

import kernelgraph as kg
import lacking
from kernelgraph.model.layout.palette import COLORS
from support import ROOT, drift, graph_of, typed


def shapes(graph, tag):
    return ElementTree.fromstring(graph._repr_svg_().encode()).findall(f"{{*}}{tag}")


def texts(graph):
    return [element.text for element in shapes(graph, "text")]


def test_it_has_every_node_port_and_link():
    graph = drift()
    assert {*graph.nodes, "initial", "next", "position", "Feedback", "1.0"} <= set(texts(graph))
    dashes = sorted(wire.get("stroke-dasharray") for wire in shapes(graph, "path"))
    assert dashes == ["8 4"] + ["none"] * 7  # only `next` is read on the following frame
    assert kg.Builder(graph)._repr_svg_() == graph._repr_svg_()


@pytest.mark.parametrize("file", sorted(ROOT.glob("resources/**/*.kgraph")), ids=lambda file: file.stem)
def test_an_example_is_inside_its_picture(file):
    ground, *others = (
        [float(r.get(key)) for key in ("x", "y", "width", "height")] for r in shapes(kg.load(file), "rect")
    )
    for x, y, width, height in others:
        assert ground[0] < x < x + width < ground[0] + ground[2] and ground[1] < y < y + height < ground[1] + ground[3]


def test_text_stays_text():
    markup = "</text><script>a&b</script>"
    graph = graph_of(
        note={"type": "note", "text": f"{markup}\n\x00\x1b\ufffe]]> 温度", "size": [600, 80]},
        ground={"type": "backdrop", "text": markup, "color": '"><script>'},
        word=typed("string", "<b>&amp;"),
        odd={"type": "<i>"},
    )
    assert texts(graph).count(markup) == 2 and {"   ]]> 温度", "<b>&amp;", "<i>"} <= set(texts(graph))
    assert {element.tag.partition("}")[2] for element in shapes(graph, "*")} == {"rect", "text"}


def test_a_broken_graph_is_drawn_and_no_code_runs(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    graph = kg.loads(f"{lacking.TEXT}\n[nodes.rude]\ntype = 'kernel'\ncode = '''{code} '''\n")
    assert set(graph.nodes) <= set(texts(graph)) and not (tmp_path / "ran").exists()
    assert sum(box.get("stroke") == COLORS["error"] for box in shapes(graph, "rect")) >= 2


def test_an_empty_or_huge_graph_has_no_picture():
    huge = kg.loads("format = 1\n" + "".join(f"[nodes.n{k}]\ntype = 'time'\n" for k in range(1001)))
    assert kg.Builder()._repr_svg_() is None and huge._repr_svg_() is None
