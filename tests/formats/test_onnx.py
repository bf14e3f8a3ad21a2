"""Graphs written as ONNX, and run by ONNX Runtime."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

import kernelgraph as kg
from kernelgraph.export.onnx import model
from kernelgraph.model import formula
from oracles.maths import FUNCTIONS, LOGIC, TERMS, mix, smoothstep
from support import DOUBLE, graph_of, kernel, output, typed
from traced import agree, in_onnxruntime, sample, session


def node(kind, values=None, **links):
    links = {port: link if "." in link else f"{link}.result" for port, link in links.items()}
    return {"type": kind, "values": values or {}, "links": links}


def export(folder, *arguments):
    command = [sys.executable, "-m", "kernelgraph", "export", "g.kgraph", "-o", "g.onnx", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("opset", [12, 13, 17, 18, 21])
def test_opsets(opset):
    def f(x):
        return x.sum(0), x.max(1, keepdims=True), x.mean(), x[::-1, None] >= 1, x.prod(1), np.sort(x)

    written = kg.jit(f).to_onnx(sample(2, 3), opset=opset)
    assert [entry.version for entry in written.opset_import] == [opset]
    agree(in_onnxruntime(written, sample(5, 4)), f(sample(5, 4)))


def test_what_an_opset_lacks():
    f = kg.jit(lambda x: x & 3)
    with pytest.raises(kg.Error, match=r"BitwiseAnd .* from opset 18[\s\S]*x & 3"):
        f.to_onnx(sample(2, dtype=int), opset=17)
    with pytest.raises(kg.Error, match="from 12 to"):
        f.to_onnx(sample(2, dtype=int), opset=7)


def test_every_term_of_a_formula():
    arrays = {name: sample(40, dtype=float, seed=ord(name)) for name in "abc"}
    for term in (*TERMS, *LOGIC):
        used = {name: arrays[name] for name in formula.translate(term)[0] or "a"}
        expression = node("math.expression", **{name: f"{name}.value" for name in used}) | {"formula": term}
        graph = graph_of(**dict.fromkeys(used, typed("double[]")), e=expression)
        function = eval(f"lambda a, b, c: {term}", vars(np) | FUNCTIONS | {"tau": 2 * np.pi})
        with np.errstate(all="ignore"):
            expected = np.array([function(*row) for row in zip(*arrays.values(), strict=True)], float)
        agree(in_onnxruntime(model(graph, 18, "g"), *used.values()), expected, term)


def test_vectors_groups_bypass_and_nodes_that_tracing_never_makes():
    inner = {"v": typed("any"), "k": typed("float", 0.5), "out": output("s.result")}
    inner["s"] = node("math.multiply", a="v.value", b="k.value")
    graph = graph_of(
        colors=typed("color3[]"),
        sizes=node("array.shape", x="colors.value"),
        t=node("array.linspace", count="sizes.length"),
        eased=node("math.smoothstep", x="t"),
        half={"type": "group", "nodes": inner, "links": {"v": "colors.value"}},
        off=node("math.negate", x="half.out") | {"bypass": True},
        blend=node("math.mix", {"b": [1, 0, 0]}, a="off", t="eased"),
        mean=node("array.mean", x="blend"),
        fitted=node("math.remap", {"from_high": 0.5, "to_high": 4, "clamp": True}, x="t"),
        before=node("array.scan", {"inclusive": False}, x="fitted"),
        order=node("array.sort", {"descending": True}, x="fitted"),
        picked=node("array.gather", x="colors.value", indices="order.order"),
    )
    colors, t = sample(5, 3), np.linspace(0, 1, 5, dtype=np.float32)
    blend = mix(colors / 2, np.float32([1, 0, 0]), smoothstep(t, 0, 1)[:, None])
    expected = {"sizes.shape": np.int32([5]), "sizes.size": np.int32(5), "mean.result": blend.mean(0)}
    expected |= {"before.result": np.float32([0, 0, 2, 6, 10]), "order.result": np.float32([4, 4, 4, 2, 0])}
    expected |= {"picked.result": colors[[2, 3, 4, 1, 0]]}
    agree(session(model(graph, 18, "g")).run(list(expected), {"colors": colors}), list(expected.values()))


@pytest.mark.slow
def test_layers_give_what_the_nodes_give():
    def weights(*shape):
        return node("learn.parameter", {"shape": list(shape), "seed": len(shape)})

    window = {"stride": [2, 1], "padding": 1}
    nodes = {"filters": weights(4, 1, 3, 2), "bias": weights(4), "back": weights(4, 2, 2, 2)}
    nodes |= {
        "dense": node("learn.parameter", {"shape": [1, 4], "value": [[1, -2, 3, 0.5]]}),
        "conv": node(
            "learn.conv2d", window | {"groups": 2, "dilation": [1, 2]}, input="x.value", weight="filters", bias="bias"
        ),
        "up": node("learn.conv_transpose2d", window | {"output_padding": [1, 0]}, input="conv", weight="back"),
        "most": node("learn.max_pool2d", {"ceil_mode": True}, input="conv"),
        "mean": node("learn.avg_pool2d", window | {"kernel_size": 3, "count_include_pad": False}, input="up"),
        "linear": node("learn.linear", input="most", weight="dense"),
    }
    last = "mean"
    for name in ("elu", "leaky_relu", "log_softmax", "softplus", "sigmoid", "relu", "softmax"):
        nodes[name], last = node(f"learn.{name}", input=last), name
    runner = kg.Runner(graph := graph_of(x=typed("float[,,]"), **nodes))
    runner.set("x", x := sample(2, 6, 7))
    expected = runner.run()
    agree(session(model(graph, 18, "g")).run(list(expected), {"x": x}), list(expected.values()), ulps=16)


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ({"x": typed("any"), "n": node("math.sin", x="x.value")}, "'x'.* needs its type"),
        ({"k": typed("int"), "n": node("array.take", {"x": [1]}, axis="k.value")}, "'n'.*'axis' to be a constant"),
        ({"n": node("math.sine")}, "'n'.* unknown node type"),
        ({"n": {"type": "group", "repeat": 2, "nodes": {"o": {"type": "output"}}}}, "'n'.* a repeated group"),
        ({"x": typed("float"), "y": output("x.value") | {"name": "x"}}, "both called 'x'"),
        ({}, "no results"),
    ],
)
def test_refusals(nodes, words):
    with pytest.raises(kg.Error, match=words):
        model(graph_of(**nodes), 18, "g")


def test_the_command(tmp_path):
    weights = sample(3, 2)
    kg.jit(lambda x: np.tanh(x @ weights) * 2).graph(sample(4, 3)).save(tmp_path / "g.kgraph")
    assert export(tmp_path, "--opset", "15", "--set", "multiply.b=3").returncode == 0
    written, x = onnx.load(tmp_path / "g.onnx"), sample(7, 3)
    assert written.opset_import[0].version == 15
    agree(in_onnxruntime(written, x), np.tanh(x @ weights) * 3)
    agree(session(written).run(["result"], {"x": x, "constant": -weights}), np.tanh(x @ -weights) * 3)

    (tmp_path / "g.onnx").unlink()
    marking = kernel(DOUBLE, "open('executed', 'w')")
    graph_of(k=marking, noise=node("noise.perlin"), n=node("math.add", a="k.y", b="noise")).save(tmp_path / "g.kgraph")
    refused = export(tmp_path)
    assert refused.returncode == 2 and all(word in refused.stderr for word in ("'k'", "'noise'", "no ONNX form"))
    assert [path.name for path in tmp_path.iterdir()] == ["g.kgraph"]
