import numpy as np
import pytest

from kernelgraph.runtime.compiling import drafts
from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from support import graph_of, kernel, random, run

BODY = """
i = wp.tid()
total = float(0.0)
for k in range(inputs.count):
    total += wp.sin(inputs.x[wp.min(i + k, inputs.x.shape[0] - 1)])
outputs.y[i] = total
outputs.sum[0] += total
"""
NODE = kernel(
    BODY, inputs={"x": "float[]", "count": "int"}, outputs={"y": "float[]", "sum": {"type": "float[]", "shape": [1]}}
)


@pytest.mark.parametrize("is_slow", [False, True])
def test_a_draft_gives_the_same_bits_and_gives_way_once_it_is_used_again(is_slow, monkeypatch):
    monkeypatch.setattr(drafts, "_SLOW_SECONDS", 0 if is_slow else np.inf)
    evaluator, x, used = Evaluator(graph_of(k=NODE), Options("cpu")), random(9001), []
    launcher = evaluator.kernels.launcher
    launcher.drafts = drafts.Drafts(launcher.builds)
    monkeypatch.setattr(launcher, "note", lambda program, *_: used.append(program.kernel_key.draft))
    evaluator.set("k.x", x)
    for count in (3, 4, 5):
        evaluator.set("k.count", count)
        evaluator.evaluate(["k"], strict=True)
        # This waits for the compiler, which takes one module at a time.
        for name, expected in run(NODE, {"x": x, "count": count}, device="cpu").items():
            np.testing.assert_array_equal(evaluator.results["k"].values[name].array, expected)
    assert used == [True, not is_slow, False] and evaluator.stats.compiles == 1
