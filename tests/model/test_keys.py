"""Keys that are mistyped, misplaced or unknown."""

import pytest

import kernelgraph as kg
from kernelgraph.model.editing import corrections, edits
from kernelgraph.model.library import installed
from kernelgraph.model.wiring import Wiring
from support import ROOT

SOUND = """format = 1
[graph]
frames = 10
fps = 30
[fit]
lr = 0.5
[nodes.rate]
type = "input"
data = "float"
max = 9
values = { value = 2.0 }
fit = ["value"]
[nodes.scaled]
type = "math.multiply"
links = { a = "rate.value" }
values = { b = 3.0 }
bypass = false
[nodes.sum]
type = "math.expression"
formula = "gain * x"
values = { gain = 4.0 }
[nodes.k]
type = "kernel"
code_file = "k.py"
iterations = 2
carry = { x = "x" }
outputs = { x = { type = "float[]", shape = [4] } }
inputs.x = { type = "float[]", optional = true }
inputs.geo = { type = "bundle", attributes = { radii = { type = "float[]", doc = "In metres." } } }
[nodes.g]
type = "group"
repeat = 5
[nodes.g.nodes.frame]
type = "backdrop"
color = "#102030"
[nodes.y]
type = "output"
links = { value = "scaled.result" }
"""


def wired(text):
    return Wiring(kg.loads(text), installed())


def changed(right, wrong):
    assert SOUND.count(right) == 1
    return SOUND.replace(right, wrong)


def moved(line, after):
    return changed(f"{line}\n", "").replace(f"{after}\n", f"{after}\n{line}\n")


CORRECTABLE = [
    (changed("frames =", "frame ="), "did you mean 'frames'"),
    (changed("frames =", "Frames ="), "did you mean 'frames'"),
    (changed("fps =", "fsp ="), "did you mean 'fps'"),
    (changed("fps =", "frame_rate ="), "did you mean 'fps'"),
    (changed("[graph]", "[Graph]"), "did you mean 'graph'"),
    (changed("[graph]", "[settings]"), "did you mean 'graph'"),
    (changed("[fit]", "[graph.fit]"), "'fit' in [graph] belongs at the top"),
    (changed("lr =", "learning_rate ="), "did you mean 'lr'"),
    (changed("[nodes.y]", "[node.y]"), "did you mean 'nodes'"),
    (changed("[nodes.y]", "[y]"), "did you mean 'nodes.y'"),
    (changed("g.nodes.frame", "g.frame"), "did you mean 'nodes.frame'"),
    (changed("data =", "dtype ="), "did you mean 'data'"),
    (changed("max =", "mex ="), "did you mean 'max'"),
    (changed("values = { value = 2.0 }", "value = 2.0"), "values = { value = ... }"),
    (changed("values = { value = 2.0 }", "default = 2.0"), "values = { value = ... }"),
    (changed('["value"]', '["valeu"]'), "did you mean 'value'"),
    (changed("values = { b = 3.0 }", "b = 3.0"), "values = { b = ... }"),
    (changed("values = { b", "params = { b"), "did you mean 'values'"),
    (changed("{ b = 3.0", "{ B = 3.0"), "did you mean 'b'"),
    (changed("links = { a", "inputs = { a"), "did you mean 'links'"),
    (changed('links = { a = "rate.value" }', 'a = "rate.value"'), "links = { a = ... }"),
    (changed("links = { value", "link = { value"), "did you mean 'links'"),
    (changed("bypass", "bypassed"), "did you mean 'bypass'"),
    (changed("{ gain =", "{ gian ="), "did you mean 'gain'"),
    (changed('"output"', '"ouput"'), "did you mean 'output'"),
    (changed("code_file", "code-file"), "did you mean 'code_file'"),
    (changed("carry", "cary"), "did you mean 'carry'"),
    (changed("carry", "carries"), "did you mean 'carry'"),
    (changed("iterations", "iter"), "did you mean 'iterations'"),
    (changed("iterations", "repeat"), "did you mean 'iterations'"),
    (changed("iterations = 2", "values.iterations = 2"), "belongs on Kernel nodes"),
    (changed("repeat", "iterations"), "did you mean 'repeat'"),
    (changed("shape", "dim"), "'dim' in outputs.x"),
    (changed("optional", "optinal"), "did you mean 'optional'"),
    (changed("doc =", "description ="), "in inputs.geo.attributes.radii"),
    (changed("color", "colour"), "node 'g.frame'"),
    (moved("frames = 10", "format = 1"), "belongs in [graph]"),
    (moved("frames = 10", 'type = "output"'), "belongs in [graph]"),
    (moved("frames = 10", "[fit]"), "belongs in [graph]"),
    (moved("lr = 0.5", "[graph]"), "belongs in [fit]"),
]
OTHERS = [
    (changed("optional = true", "shape = [4]"), "a kernel's output"),
    (changed("shape = [4]", "min = 0"), "a kernel's input"),
    (changed("optional = true", "attributes = {}"), "type bundle"),
    (changed("max = 9", "bypass = true"), "a node that computes"),
    (changed("bypass = false", "until = 'done'"), "Group nodes"),
    (changed("bypass = false", "iteration = 3"), "'iterations', which belongs on Kernel nodes"),
    (changed("{ b = 3.0", "{ factor = 3.0"), "no such input"),
    (changed("{ gain =", "{ k ="), "its formula has no 'k'"),
    (changed('["value"]', "true"), "must be a list"),
    (changed("lr = 0.5", "momentum = 0.9"), 'optimizer = "sgd"'),
    (changed("fps = 30", "frame = 20"), "did you mean 'frames'"),
]


@pytest.mark.parametrize(("text", "words"), CORRECTABLE + OTHERS, ids=[words for _, words in CORRECTABLE + OTHERS])
def test_it_is_refused_and_opens_and_saves_whole(text, words):
    with pytest.raises(kg.Error) as caught:
        wired(text).check_keys()
    assert words in str(caught.value) and caught.value.exit_status == 2
    assert kg.loads(text).dumps() == text
    after = kg.loads(corrections.corrected(wired(text)).dumps())
    assert not Wiring(after, installed()).bad_keys()
    assert (after.data == kg.loads(SOUND).data) if (text, words) in CORRECTABLE else "meta" in after.dumps()


HEADERS = ["format = 1", "[graph]", "[fit]", "[nodes.rate]", "[nodes.k]", "[nodes.g]", "[nodes.g.nodes.frame]"]


@pytest.mark.parametrize("key", ["author", "comment", "notes", "date", "tags", "label", "unit", "version", "id"])
def test_any_other_key_gives_a_warning(key, caplog):
    for header in HEADERS:
        caplog.clear()
        wired(changed(f"{header}\n", f'{header}\n{key} = "mine"\n')).check_keys()
        assert len(caplog.messages) == 1 and f"'{key}'" in caplog.text


def test_meta_is_the_users_own_at_any_level():
    text = SOUND.replace("{ type", "{ meta = { min = 1 }, type")
    for header in HEADERS:
        text = text.replace(f"{header}\n", f'{header}\nmeta = {{ frames = 3, type = "kernel" }}\n')
    assert not wired(text).bad_keys()


def test_a_linked_file_is_checked_but_not_corrected(tmp_path):
    (tmp_path / "inner.kgraph").write_text(changed("frames =", "frame =").replace("max =", "maximum ="))
    (tmp_path / "outer.kgraph").write_text('format = 1\n[nodes.g]\ntype = "group"\nfile = "inner.kgraph"\n')
    wiring = Wiring(kg.load(tmp_path / "outer.kgraph"), installed())
    with pytest.raises(
        kg.Error, match=r"node 'g': in inner.kgraph, 'frame' in \[graph\].*\n.*node 'g.rate': 'maximum'"
    ):
        wiring.check_keys()
    assert not corrections.correctable(wiring)


def test_an_edit_is_checked_again():
    wiring = wired(SOUND)
    broken = wiring.rewired(edits.set_keys(wiring.graph, "scaled", size=3), installed())
    assert "scaled" in broken.problems
    assert not broken.rewired(wiring.graph, installed()).bad_keys()


def test_a_builder_refuses_new_mistakes_and_mends_old_ones():
    builder = kg.Builder(kg.loads(changed("frames =", "frame =").replace("max =", "mex =")))
    for edit in (
        lambda: builder.configure(fsp=3),
        lambda: builder.add("n", "math.add", a=1.0),
        lambda: builder.add("n", "group", nodes={"x": {"type": "input", "value": 1.0}}),
    ):
        with pytest.raises(kg.Error):
            edit()
    builder.rename("rate", "speed")
    builder.configure(frame=None, frames=10)
    builder.change("speed", mex=None)
    assert not Wiring(builder.graph, installed()).bad_keys()


def test_the_projects_own_graphs_have_only_real_keys():
    files = [file for folder in ("nodes", "resources", "tests") for file in (ROOT / folder).rglob("*.kgraph")]
    found = {key.place[-1]: key.is_error for file in files for _, key in Wiring(kg.load(file), installed()).bad_keys()}
    assert len(files) > 30 and found == {"licence": False, "unit": False}
