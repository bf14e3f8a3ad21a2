"""Graphs that grow in each way that a graph can, and all that a user does to one. `size` is about its nodes."""

import kernelgraph as kg
from kernelgraph.compiler.graph.plan import Plan
from kernelgraph.model import examples
from kernelgraph.model.editing import edits, grouping, joining
from kernelgraph.model.layout import arranging
from kernelgraph.model.library import installed
from kernelgraph.model.wiring import Wiring

START = 'format = 1\n[nodes.n0]\ntype = "input"\ndata = "float[]"\nvalues = { value = [0, 1] }\n'
KERNEL = '''type = "kernel"
inputs = { a = "float[]", b = "float" }
outputs = { result = "float[]" }
code = """
@wp.kernel
def compute(inputs: Inputs, outputs: Outputs):
    outputs.result[wp.tid()] = inputs.a[wp.tid()] + inputs.b
"""'''


def _adding(name, link, kind='type = "math.add"'):
    return f'[nodes.{name}]\n{kind}\nvalues = {{ b = 1.0 }}\nlinks = {{ a = "{link}" }}\n'


def _before(k):
    return f"n{k - 1}.result" if k > 1 else "n0.value"


def chain(size):
    """Library nodes and Kernel nodes in turn, each adding 1."""
    return START + "".join(_adding(f"n{k}", _before(k), *[KERNEL] * (k % 2)) for k in range(1, size + 1))


def fan(size):
    """One array feeds every node, and each of those is a result."""
    return START + _adding("hub", "n0.value") + "".join(_adding(f"n{k}", "hub.result") for k in range(1, size + 1))


def ports(size):
    """Every node feeds one Python node."""
    names = [f"n{k}" for k in range(1, size + 1)]
    text = START + "".join(f'[nodes.{name}]\ntype = "input"\ndata = "float"\n' for name in names)
    text += '[nodes.all]\ntype = "python"\noutputs = { y = "float" }\n'
    text += 'code = "def compute(inputs, outputs):\\n    outputs.y = inputs.n1"\n'
    return text + "".join(f'inputs.{name} = "float"\nlinks.{name} = "{name}.value"\n' for name in names)


def groups(size):
    text = START
    for k in range(1, size // 4 + 1):
        text += f'[nodes.n{k}]\ntype = "group"\nlinks = {{ x = "{_before(k)}" }}\n'
        text += f'[nodes.n{k}.nodes.x]\ntype = "input"\ndata = "float[]"\n' + _adding(f"n{k}.nodes.add", "x.value")
        text += f'[nodes.n{k}.nodes.result]\ntype = "output"\nlinks = {{ value = "add.result" }}\n'
    return text


def code(size):
    lines = "".join(f"def helper{k}(x):\n    return x + {k}\n" for k in range(size))
    text = START + '[nodes.n1]\ntype = "python"\ninputs = { x = "float[]" }\noutputs = { y = "float[]" }\n'
    return text + f'links = {{ x = "n0.value" }}\ncode = """\n{lines}def compute(i, o):\n    o.y = helper0(i.x)\n"""\n'


def values(size):
    return START.replace("[0, 1]", str([k / 8 for k in range(20 * size)])) + _adding("n1", "n0.value")


def faults(size):
    """Half of the nodes are in cycles, and the rest are linked to nodes that are not there. It cannot run."""
    links = (f"n{k ^ 1}.result" if k & 2 else f"gone{k}.result" for k in range(2, size + 2))
    return START + "".join(_adding(f"n{k}", link) for k, link in enumerate(links, 2))


SHAPES = [chain, fan, ports, groups, code, values, faults]


def actions(text):
    """By name, each ready to be measured on its own."""
    library, graph = installed(), kg.loads(text)
    plan = Plan(graph, library)
    wiring, names = plan.wiring, list(graph.nodes)
    edited = edits.set_value(graph, "n0", "value", [2, 3])
    pasted = edits.paste_nodes(graph, graph, library)
    members = [name for name in names if name != "hub"]
    grouped = Wiring(grouping.group_nodes(wiring, members, "whole"), library)
    found = {
        "load": lambda: kg.loads(text),
        "wire": lambda: Wiring(pasted, library),
        "plan": lambda: Plan(graph, library),
        "run": lambda: kg.Runner(graph, device="cpu").run(),
        "edit": lambda: Plan(edits.rename_node(edited, "n0", "start"), library, plan),
        "save": pasted.dumps,
        "layout": lambda: arranging.arrange(wiring, arranging.boxes(wiring), graph.nodes),
        "group": lambda: grouping.group_nodes(wiring, members, "whole"),
        "ungroup": lambda: grouping.ungroup(grouped, "whole"),
        "dissolve": lambda: joining.dissolve(wiring, names[1:-1]),
        "paste": lambda: edits.paste_nodes(graph, kg.loads(edits.copy_nodes(graph, names, library)), library),
    }
    return {name: action for name, action in found.items() if not (wiring.problems and name in ("run", "ungroup"))}


def live_examples():
    """The paths of all but those with a path-traced render, whose frames take seconds and which render.py times."""
    return {
        name: path
        for name, path in examples.paths().items()
        if all(node["type"] != "render.scene" for node in kg.load(path).nodes.values())
    }
