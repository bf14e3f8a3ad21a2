import subprocess
import sys

from support import graph_of, kernel, output, typed


def test_explain_says_what_is_fused_and_why_the_rest_is_not(tmp_path):
    def node(body, source, **keys):
        return kernel(f"i = wp.tid()\n{body}", links={"x": source}, **keys)

    graph_of(
        x=typed("float[]"),
        a=node("outputs.y[i] = inputs.x[i] + 1.0", "x.value"),
        b=node("outputs.y[i] = wp.sqrt(inputs.x[i])", "a.y"),
        blur=node("outputs.y[i] = inputs.x[i] + inputs.x[i - 1]", "b.y"),
        scatter=node("outputs.y[i // 2] = inputs.x[i]", "blur.y"),
        order={"type": "array.argmax", "links": {"x": "scatter.y"}},
        broken=node("outputs.y[i] = inputs.x[i + 1]", "x.value"),
        out=output("order.result"),
        other=output("broken.y"),
    ).save(file := tmp_path / "g.kgraph")
    command = [sys.executable, "-m", "kernelgraph", "explain", file, "--threads", "2", "--device", "cpu"]
    done = subprocess.run(command, capture_output=True, text=True, encoding="utf-8")
    assert done.returncode == 0 and "input 'x' has no value" in done.stderr
    for expected in [
        "# a + b\n#   Runs on up to 2 cores.\n#   2 kernels are fused into one launch of 32 threads.",
        "Never stored: a.y.",
        "'blur' is not fused with 'b': the threads of 'blur' do not each keep to their own element of inputs.x.",
        "Runs on one core: line 4 writes outputs.y at an index that another thread may use.",
        "# order\n#   Runs on the host",
        "# broken\n#   It did not run: index 32 is outside inputs.x",
        "Neighbouring threads run together",
        ": float32[] = sqrt %",
        "kg::sqrt(",
    ]:
        assert expected in done.stdout


def test_explain_shows_the_backward_pass_of_a_graph_that_has_a_fit(tmp_path):
    blur = kernel("i = wp.tid()\noutputs.y[i] = inputs.x[i] + inputs.x[i - 1]", values={"x": [1.0] * 40}, fit=["x"])
    total = {"type": "array.sum", "links": {"x": "blur.y"}}
    graph_of(blur=blur, total=total, loss=output("total.result")).save(file := tmp_path / "g.kgraph")
    command = [sys.executable, "-m", "kernelgraph", "explain", file, "--brief", "--threads", "2", "--device", "cpu"]
    said = subprocess.run(command, capture_output=True, text=True, encoding="utf-8", check=True).stdout
    assert "# blur, backwards\n#   Runs on up to 2 cores.\n#   Each thread gathers its own element" in said
    assert "Runs on one core: it adds only what is clamped or wrapped" in said
