"""Past each limit there is a clear refusal. What could take the machine's memory runs in a child, under a cap."""

import functools
import os
import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import kernelgraph as kg
from kernelgraph.model import limits
from kernelgraph.model.editing import edits, grouping, inside
from kernelgraph.model.library import installed
from kernelgraph.model.wiring import Wiring
from shell import Shell
from support import ROOT, failure, graph_of, kernel, output, typed

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_DATA")
MIB = 2**20
CHILD = """
import os, pickle, resource, sys
import psutil
import kernelgraph as kg
from kernelgraph.model.library import installed
from support import *

installed(), kg.Runner
cap = psutil.Process().memory_info().data + 3 * 2**30
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
said = {}

def attempt(name, action):
    try:
        action()
        said[name] = "done"
    except kg.Error as error:
        said[name] = str(error)

exec(sys.argv[1])
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
with open("said.pickle", "wb") as file:
    pickle.dump((said, peak * 1024), file)
"""


def capped(folder, source):
    """What came of each `attempt`, and the most memory that the child used."""
    paths = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-c", CHILD, textwrap.dedent(source)]
    subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": paths}, check=True, timeout=300)
    return pickle.loads((folder / "said.pickle").read_bytes())


def linking(path, *files):
    graph_of(**{f"g{k}": {"type": "group", "file": file} for k, file in enumerate(files)}).save(path)
    return kg.load(path)


def problems(wiring):
    return [*wiring.problems.values(), *(problem for inner in wiring.inner.values() for problem in problems(inner))]


@linux_only
def test_graphs_that_are_too_large_are_refused_before_they_are_built(tmp_path):
    for k in range(10):
        linking(tmp_path / f"ten{k}.kgraph", *[f"ten{k + 1}.kgraph"] * 10)
    linking(tmp_path / "ten10.kgraph")
    for k in range(12):  # few nodes, but 12! ways through them before any meets itself
        linking(tmp_path / f"all{k}.kgraph", *(f"all{other}.kgraph" for other in range(12) if other != k))
    with open(tmp_path / "huge.kgraph", "wb") as file:
        file.truncate(64 * 2**30)  # sparse
    linking(tmp_path / "links_huge.kgraph", "huge.kgraph")
    graph_of(k=kernel("", code=None, code_file="huge.kgraph", values={"x": [1]})).save(tmp_path / "code.kgraph")
    notes = "".join(f'n{k}.type = "note"\n' for k in range(limits.MOST_NODES + 1))
    (tmp_path / "many.kgraph").write_text(f"format = 1\n[nodes]\n{notes}")
    said, peak = capped(
        tmp_path,
        """
        from kernelgraph.model.editing.embedding import self_contained
        for name in ("ten0", "all0", "huge", "links_huge", "code", "many"):
            attempt(name, lambda: kg.Runner(kg.load(f"{name}.kgraph")).run())
        attempt("copied in", lambda: self_contained(kg.load("ten0.kgraph"), installed()))
        attempt("endless", lambda: kg.load("/dev/zero"))
        attempt("added", lambda: kg.Builder().add("g", "group", file="ten0.kgraph"))
        builder = kg.Builder(graph_of(outer={"type": "group"}))
        attempt("added inside", lambda: builder.add("outer.g", "group", file="ten0.kgraph"))
        """,
    )
    for name in ("ten0", "all0", "copied in", "added", "added inside"):
        assert "more than 100,000 nodes" in said[name], name
    for name in ("huge", "links_huge", "code", "endless"):
        assert "larger than 256 MiB" in said[name], name
    assert "many.kgraph: the graph has 100,001 nodes" in said["many"]
    assert peak < 1024 * MIB


def test_a_graph_with_an_oversized_group_opens_and_keeps_its_other_groups(tmp_path):
    for k in range(6):
        linking(tmp_path / f"{k}.kgraph", *[f"{k + 1}.kgraph"] * 10)
    graph = linking(tmp_path / "top.kgraph", "0.kgraph", "5.kgraph")
    linking(tmp_path / "6.kgraph")
    wiring = Wiring(graph, installed())
    assert list(wiring.problems) == ["g0"] and len(wiring.inner["g1"].inner) == 10
    assert graph.dumps() == (tmp_path / "top.kgraph").read_text()


@pytest.mark.parametrize("route", ["itself", "another", "a linked file", "a linked folder"])
def test_a_group_that_includes_itself(tmp_path, route):
    if "linked" in route:
        if os.name != "posix":
            pytest.skip("makes symbolic links")
        (tmp_path / "alias.kgraph").symlink_to("a.kgraph")
        (tmp_path / "again").symlink_to(".")
    linking(tmp_path / "b.kgraph", "a.kgraph")
    files = {"itself": "a", "another": "b", "a linked file": "alias", "a linked folder": "again/a"}
    graph = linking(tmp_path / "a.kgraph", *[f"{files[route]}.kgraph"] * 3)
    with pytest.raises(kg.Error, match=r"a\.kgraph includes itself"):
        kg.Runner(graph).run()


def test_groups_work_to_the_stated_depth_and_no_deeper(tmp_path):
    def nested(depth):
        nodes = {"x": typed("float", 2.5), "y": output("x.value")}
        for _ in range(depth):
            nodes = {"g": {"type": "group", "repeat": 1, "nodes": nodes}, "y": output("g.y")}
        return graph_of(**nodes)

    assert kg.Runner(kg.loads(nested(limits.DEEPEST).dumps())).run() == {"y": 2.5}
    with pytest.raises(kg.Error, match="nested more than 32 deep"):
        nested(limits.DEEPEST + 1)
    for k in reversed(range(limits.DEEPEST + 5)):
        graph = linking(tmp_path / f"{k}.kgraph", f"{k + 1}.kgraph")
    assert problems(Wiring(graph, installed())) == ["groups are nested more than 32 deep; ungroup some"]


@linux_only
def test_arrays_are_refused_before_any_memory_is_taken_and_the_limit_can_be_raised(tmp_path):
    said, peak = capped(
        tmp_path,
        """
        def blank(shape, outputs="y"):
            kind = f"float[{',' * (len(shape) - 1)}]"
            index = "i, j" if len(shape) == 2 else "i"
            body = "\\n".join([f"{index} = wp.tid()", *(f"outputs.{name}[{index}] = 1.0" for name in outputs)])
            return kernel(body, inputs={}, outputs=dict.fromkeys(outputs, kind), dim=shape)

        attempt("zeros", lambda: run(blank([1024_000, 1024_000])))
        os.environ["KERNELGRAPH_MEMORY_GIB"] = "1"
        cases = {
            "one": blank([1024_000, 512]),
            "array.fill": {"values": {"shape": [512_000, 1024]}},
            "array.random": {"values": {"shape": [512_000, 1024]}},
            "learn.parameter": {"values": {"shape": [512_000, 1024]}},
            "array.coordinates": {"values": {"rows": 512_000, "columns": 512}},
            "array.linspace": {"values": {"count": 500_000_000}},
            "image.resize": {"values": {"image": [[1.0]], "rows": 512_000, "columns": 1024}},
            "array.take": {"values": {"x": [[1.0] * 17_000], "indices": [0] * 17_000}},
            "math.add": {"values": {"a": [[1.0] * 17_000], "b": [[1.0]] * 17_000}},
            "geometry.grid": {"values": {"rows": 4096, "columns": 4096}},
        }
        for name, node in cases.items():
            attempt(name, lambda: run({"type": name} | node))
        attempt("many", lambda: kg.Runner(graph_of(k=blank([2**25], "abcdefgh"))).run(copy=False))
        os.environ["KERNELGRAPH_MEMORY_GIB"] = "0.01"
        attempt("lowered", lambda: run(blank([2**23])))
        os.environ["KERNELGRAPH_MEMORY_GIB"] = "100"
        attempt("raised", lambda: run(blank([2**23])))
        attempt("rows", lambda: run(blank([2, 2**29])))
        os.environ["KERNELGRAPH_MEMORY_GIB"] = "lots"
        attempt("word", lambda: run(blank([2**25])))
        """,
    )
    assert said.pop("raised") == "done"
    assert "rows of 2 GiB" in said.pop("rows") and "must be a number above 0" in said.pop("word")
    for name, message in said.items():
        assert "node 'k'" in message and "more than is free" in message and "KERNELGRAPH_MEMORY_GIB" in message, name
    assert peak < 768 * MIB


@linux_only
def test_the_worker_is_capped_against_what_no_check_foresees(tmp_path):
    """The arrays are never written to, so they take no memory."""
    source = "import numpy as np\ndef compute(inputs, outputs):\n"
    source += "    outputs.y = len([np.empty(2**28, np.uint8) for _ in range(12)])\n"
    graph = graph_of(greedy={"type": "python", "outputs": {"y": "int"}, "code": source})
    shell = Shell(tmp_path)
    shell.environment["KERNELGRAPH_MEMORY_GIB"] = "2"
    message = shell("run g.kgraph", graph, status=1)
    assert "node 'greedy', line 3" in message and "KERNELGRAPH_MEMORY_GIB" in message


@pytest.mark.parametrize("version", [1, 2])
def test_a_containers_limit_counts(tmp_path, monkeypatch, version):
    """The limit is on the job, and the process is in a step of it that has none."""
    line, folder, limit, used, prefix, unlimited = {
        1: ("3:cpu:/\n4:memory:", "memory/job", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_", 2**63),
        2: ("0::", "job", "memory.max", "memory.current", "", "max"),
    }[version]
    (tmp_path / "cgroup").write_text(f"{line}/job/step\n")
    for group, most in ((tmp_path / folder, 320 * MIB), (tmp_path / folder / "step", unlimited)):
        group.mkdir(parents=True)
        (group / limit).write_text(f"{most}\n")
        (group / used).write_text(f"{200 * MIB}\n")
        (group / "memory.stat").write_text(f"{prefix}inactive_file {30 * MIB}\n{prefix}active_file {10 * MIB}\n")
    monkeypatch.delenv("KERNELGRAPH_MEMORY_GIB", raising=False)
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "_total", functools.cache(limits._total.__wrapped__))
    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "cgroup")
    assert (limits.most_memory(), limits.free_memory()) == (320 * MIB, (320 - 200 + 40 - 20) * MIB)
    (tmp_path / "cgroup").unlink()
    assert limits.most_memory() == 320 * MIB  # with no files read, since each frame asks


def test_a_launch_may_have_more_threads_than_an_int_can_count_but_not_any_number():
    body = "i, j = wp.tid()\nif j == 0:\n    outputs.y[i] = i"
    node = kernel(body, inputs={}, outputs={"y": {"type": "int[]", "shape": [65536]}})
    (y,) = kg.Runner(graph_of(k=node | {"dim": [65536, 32769]})).run().values()
    np.testing.assert_array_equal(y, np.arange(65536))
    assert "65,536,000,000,000 threads" in failure(node | {"dim": [65536, 10**9]}).message


@pytest.mark.parametrize("source", ["int", "double", "any"])
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_ungrouping_keeps_a_conversion_at_any_depth(source, depth):
    """2**24 + 1 is not a float, so the result tells whether it was one on the way."""
    group = {"type": "group", "links": {"x": "n.value"}, "nodes": {"x": typed("float"), "y": output("x.value")}}
    nodes = {"n": typed(source), "g": group, "y": output("g.y")}
    for _ in range(depth):
        outer = {"type": "group", "repeat": 1, "links": {"n": "n.value"}, "nodes": nodes}
        nodes = {"n": typed(source), "outer": outer, "y": output("outer.y")}
    graph, path = edits.set_value(graph_of(**nodes), "n", "value", 2**24 + 1), ".".join(["outer"] * depth)
    wiring = inside.wiring_in(Wiring(graph, installed()), path)
    flat = inside.edit(graph, path, lambda _: grouping.ungroup(wiring, "g"))
    (y,) = kg.Runner(flat).run().values()
    assert (y.item(), y.dtype) == (2**24, np.float32)
