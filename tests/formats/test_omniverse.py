import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.frontends.omniverse import import_scene

SCENE = (Path(__file__).parents[1] / "fixtures/omniverse.usda").read_text()
LIFT = """@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    n = wp.tid()
    p = wp.quat_rotate(inputs.turn, inputs.points[n])
    if inputs.swinging == wp.int8(1):
        p += wp.vec3(float(inputs.seconds), 0.0, inputs.wind + float(inputs.masses.shape[0]))
    outputs.points[n] = p + wp.vec3(0.0, float(inputs.place[3, 1]), 0.0)
"""


@pytest.fixture
def imported(tmp_path):
    def imported(*changes):
        """The graph, as it loads from another folder than the scene's, and the warnings."""
        text = SCENE
        for old, new in changes:
            assert old in text
            text = text.replace(old, new, 1)
        (tmp_path / "scene.usda").write_text(text)
        (tmp_path / "graphs").mkdir(exist_ok=True)
        graph, warnings = import_scene(tmp_path / "scene.usda", file := tmp_path / "graphs/g.kgraph")
        graph.save(file)
        return kg.load(file), "\n".join(warnings)

    return imported


def test_the_graph_computes_what_the_scene_does(imported):
    runner = kg.Runner(imported()[0])
    results = runner.run(frames=3)
    assert results.keys() == {"lifted", "texture", "plot_heights"}
    np.testing.assert_allclose(results["lifted"], [[0.5, 12, 0.5], [-0.5, 12, 0.5], [-1.5, 12, 0.5]])
    assert results["texture"].tolist() == [[[i, j, 0.25, 1] for j in range(3)] for i in range(2)]
    assert results["plot_heights"].tolist() == [0, 1, 2, 0, 1, 2]
    runner.set("rows", 5)
    runner.set("wind_result", 3)
    results = runner.run()
    assert results["texture"].shape == (5, 3, 4) and results["lifted"][0].tolist() == [0, 10, 3]


def test_the_code_is_unchanged_and_the_nodes_are_laid_out(imported):
    graph, warnings = imported(("wp.tid()\\r\n", "wp.tid()\\r\r\n"))
    lift = graph.nodes["lift"]
    assert (lift["code"], lift["position"], lift["outputs"]) == (LIFT, [100, 0], {"points": "vec3[]"})
    assert (lift["inputs"]["swinging"], lift["inputs"]["wind"]) == ("int8", "float")
    assert "device" not in lift and graph.nodes["paint"]["device"] == "cpu"
    assert graph.nodes["place"]["values"]["path"] == "../scene.usda"
    assert len({tuple(node["position"]) for node in graph.nodes.values()}) == len(graph.nodes)
    assert warnings.splitlines() == [
        "/Graph/wind.outputs:result of omni.graph.nodes.Noise has no counterpart, "
        "so it becomes the input 'wind_result'",
        "node 'wind': omni.graph.nodes.Noise has no counterpart, and is left out",
        "node 'plot': acme.Plot has no counterpart, and is left out",
        "node 'plot': what it was given as inputs:heights becomes the output 'plot_heights'",
    ]


@pytest.mark.parametrize(
    ("change", "name", "words"),
    [
        (("</Crane/Load>", "</Crane/Lost>"), "load", "no prim '/Crane/Lost'"),
        (('name = "points"', 'name = "pints"'), "load", "no attribute 'pints'"),
        (("</Graph/load.outputs", "</Graph/lost.outputs"), "lost_value", "/Graph/lost.outputs:value is missing"),
        (("prepend point3f[] inputs:points.connect", "# "), "lift_points", "nothing is connected to 'points'"),
    ],
)
def test_what_is_missing_becomes_an_input(imported, change, name, words):
    graph, warnings = imported(change)
    assert words in warnings and f"'{name}'" in warnings
    runner = kg.Runner(graph)
    with pytest.raises(kg.Error, match=f"--set {name}="):
        runner.run()
    runner.set(name, [[0, 1, 0]])
    assert runner.run()["lifted"].tolist() == [[0, 11, 0.5]]


def test_a_large_array_stays_in_the_scene(imported):
    graph, _ = imported(("[(0, 0, 0), ", "[" + "(0, 7, 0), " * 1000))
    assert len(graph.dumps()) < 5000
    assert kg.Runner(graph).run()["lifted"][:, 1].tolist() == [17] * 1000 + [10] * 2


def test_doubles_reach_an_input_of_floats(imported):
    graph, _ = imported(("point3f[] points", "point3d[] points"))
    assert kg.Runner(graph).run()["lifted"][:, 0].tolist() == [0, -1, -2]


def test_a_fixed_time_code(imported):
    graph, _ = imported(("custom bool inputs:usePath = 1", "custom timecode inputs:usdTimecode = 1"))
    assert kg.Runner(graph).run(frames=4)["lifted"][0, 1] == 11


def test_code_in_a_file(imported, tmp_path):
    change = ('inputs:device = "cuda:0"', 'inputs:codeProvider = "file"\ncustom token inputs:codeFile = "./lift.py"')
    assert "its code file './lift.py' is missing" in imported(change)[1]
    (tmp_path / "lift.py").write_text(LIFT.replace("p + wp", "p - wp"))
    graph, warnings = imported(change)
    assert "missing" not in warnings and graph.nodes["lift"]["code_file"] == "../lift.py"
    assert kg.Runner(graph).run()["lifted"][0, 1] == -10


def test_ports_that_a_kernel_cannot_have_and_a_spoilt_description(imported):
    extra = (
        "custom string inputs:label\ncustom rel inputs:mesh\ncustom float outputs:total\ncustom float[] inputs:masses"
    )
    graph, warnings = imported(("custom float[] inputs:masses", extra), ('\'[{"port_type": 0', "'[{"))
    assert all(f"{port} is left out" in warnings for port in ("inputs:label", "inputs:mesh", "outputs:total"))
    assert graph.nodes["lift"]["links"]["masses"] == "lift_masses.value"


def test_two_graphs_may_use_the_same_names(imported):
    graph, _ = imported(('def OmniGraph "Graph"', 'def "Copy" (references = </Graph>) {}\ndef OmniGraph "Graph"'))
    results = kg.Runner(graph).run()
    np.testing.assert_array_equal(results["lifted"], results["lifted2"])


def test_a_scene_with_no_kernel_is_refused(imported):
    with pytest.raises(
        kg.Error, match=r"scene\.usda: the scene has no omni\.warp Kernel node.* omni\.warp\.WarpClothSimulate"
    ):
        imported(*[("WarpKernel", "WarpClothSimulate")] * 3)


def test_an_attribute_that_is_written_on_every_tick_is_carried_over(imported):
    written = 'def OmniGraphNode "lifted"\n    {'
    target = 'custom token inputs:name = "points"\ncustom rel inputs:prim = </Crane/Load>'
    back = (written, f"{written}\n{target}\nuint inputs:execIn.connect = </Graph/lift.outputs:execOut>")
    graph, warnings = imported(back)
    assert "writes /Crane/Load.points on an event" in warnings
    assert kg.Runner(graph).run(frames=3)["lifted"][0, 1] == 12
    graph, warnings = imported(back, ("</Graph/start.outputs:execOut>", "</Graph/tick.outputs:tick>"))
    assert "event" not in warnings and kg.Runner(graph).run(frames=3)["lifted"][0, 1] == 10 + 11 + 12


def test_importing_executes_nothing_and_needs_no_warp(tmp_path):
    (tmp_path / "scene.usda").write_text(SCENE.replace('"""@wp', "\"\"\"open('ran', 'w')\n@wp"))
    script = """if True:
        import pathlib, sys
        from kernelgraph.frontends.omniverse import import_scene
        graph, _ = import_scene(pathlib.Path("scene.usda"), None)
        print("warp" in sys.modules, graph.nodes["place"]["values"]["path"])"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed == f"False {(tmp_path / 'scene.usda').as_posix()}\n" and not (tmp_path / "ran").exists()
