"""Scripts in many styles. Their kernels see the same values as nodes as they do when Python runs the script."""

import copy
import runpy
import types

import numpy as np
import pytest

from kernelgraph.model.errors import InputError
from kernelgraph.model.signature.slicing import needed_by
from support import graph_of, run

KERNEL = "@wp.kernel\ndef k(x: float):\n    x = N\n"
LAUNCH = "wp.launch(k, 1)"
MAIN = "if __name__ == '__main__':\n"
SIM = f"class Sim:\n    def tune(self):\n        global N\n        N = 3\n    def step(self):\n        {LAUNCH}\n"


def value_at_launch(text):
    """Python runs the text, with a stand-in for Warp."""
    seen, scope = [], {"__name__": "__main__"}
    scope["wp"] = types.SimpleNamespace(
        kernel=lambda function: function,
        launch=lambda *_: seen.append(copy.deepcopy(scope["N"])),
        ScopedDevice=lambda _: np.errstate(),
    )
    exec(text, scope)
    return seen[0]


@pytest.mark.parametrize(
    "script",
    [
        f"N = 1\n{MAIN}    N = 2\n    print('ran')\n    {LAUNCH}\n    N = 3",
        f"{MAIN}\twith wp.ScopedDevice(None):\n\t\tN = (1 +\n\t\t\t2)\n\t\t{LAUNCH}\nelse:\n\tN = 4",
        f"N = 1\nif __name__ == '__main__': N = 2; print('ran'); {LAUNCH}",
        "L = 4; print('ran')\nM = 2; N = L / M; y = L",
        f"N = 1\n{SIM}sim = Sim()\nN = 2\nsim.step()",
        f"N = 1\n{SIM}sim = Sim()\nsim.tune()\nsim.step()",
        f"N = 1\nfor frame in range(3):\n    {LAUNCH}\n    N += 1",
        f"import numpy as np\nx = np.ones(3)\nN = x.shape[0]\nfor _ in range(2):\n    x[0] = 2\n    {LAUNCH}",
        "a = [1]\nN = a\na[0] = 2",
        "a = N = [1]\na += [2]",
        "import numpy as np\na = np.zeros(4)\nN = a.reshape(2, 2)\na[1] = 2",
        "N = [0]\nboth = {'n': N}\nfor each in both.values():\n    each[0] = 2",
        "N = [0]\ndef put():\n    own = N\n    own[0] = 2\nput()",
        "N = [0]\ndef put(a, b):\n    print(b) if b else 0\n    a[0] = 2\nput(N, 0)\nput([0], [N, 'ran'])",
        "ids = iter(range(9))\nfirst = next(ids)\nN = next(ids)",
        "ids = [1, 2, 3]\nfirst = ids.pop()\nN = ids.pop()",
        "class Ids:\n    n = 0\n    def new(self):\n        self.n += 1\n        return self.n\n"
        "    def tell(self):\n        print('ran')\nids = Ids()\nfirst = ids.new()\nids.tell()\nN = ids.new()",
        "import numpy as np\ng = np.random.default_rng(1)\nfirst = g.normal()\nN = g.normal()",
        "from random import seed, uniform\nseed(1)\nfirst = uniform(0, 1)\nN = uniform(0, 1)",
        "e = 1\nfrom math import *\nN = e",
        "N = 1\nglobals().update(N=2)",
        "import argparse\np = argparse.ArgumentParser()\ng = p.add_argument_group()\n"
        "g.add_argument('-n', default=2)\nN = p.parse_args([]).n",
    ],
)
def test_a_constant_has_its_value_at_the_first_launch(script, capsys):
    expected = value_at_launch(f"{KERNEL}{script}\n{LAUNCH}")
    capsys.readouterr()
    found = value_at_launch(needed_by(f"{KERNEL}{script}\n{LAUNCH}", "k") + LAUNCH)
    np.testing.assert_equal(found, expected)
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("script", "line"),
    [
        (f"for N in (2, 3):\n    {LAUNCH}", 5),
        (f"def main():\n    global N\n    N = 2\n    {LAUNCH}\n{MAIN}    main()", 7),
        (f"def main(table):\n    table[0] = 2\n    {LAUNCH}\nmain(N)", 6),
    ],
)
def test_a_constant_that_is_set_where_the_kernel_is_launched_is_refused(script, line):
    with pytest.raises(InputError, match="the kernel uses 'N'") as caught:
        needed_by(f"N = [1]\n{KERNEL}{script}", "k")
    assert caught.value.line == line


CONFIG = """
G, OTHER = 1.0, 0
def setup(gain):
    global G
    G = gain
def note():
    global OTHER
    OTHER = 1
def fill(table):
    table[0] = 5.0
@wp.func
def N():
    return G
"""


@pytest.mark.parametrize(
    ("kept", "dropped"),
    [
        ("import config\nconfig.setup(3.0)\nN = config.G", "config.note()"),
        ("import config as c\nfrom config import N\nc.G = 3.0", "c.OTHER = 2\nc.fill([0])"),
        ("from config import N, note, setup as start\nstart(3.0)", "note()"),
        ("from config import *\nsetup(3.0)", "note()"),
        ("from config import fill\nN = [0]\nfill(N)", "fill([0])"),
    ],
)
def test_changes_are_followed_into_the_modules_beside_a_script(kept, dropped, tmp_path):
    (tmp_path / "config.py").write_text(CONFIG)
    (file := tmp_path / "script.py").write_text(f"{KERNEL}{kept}\n{dropped}")
    spec = graph_of(k={"type": "kernel", "code_file": file.as_posix()}).spec("k", {})
    assert spec.signature.code == f"{KERNEL}{kept}\n"


SCRIPT = """
try:
    import warp as wp
except ImportError:
    raise SystemExit("install Warp")

def compute(a, b):
    return a + b

@wp.func_native("v += 1.0f;")
def bump(v: wp.ref[float]): ...

@wp.func_native("*(float*)p += 2.0f;")
def bump_at(p: wp.uint64): ...

GAIN = 2.0
if __name__ == "__main__":
    @wp.kernel(enable_backward=False)
    def k(a: wp.array[float], b: wp.array[float], y: wp.array[float]):
        i = wp.tid()
        y[i] = wp.static(GAIN) + 10.0 * GAIN
        BODY

    GAIN = compute(1.0, 2.0)
    a, b, y = (wp.ones(40, dtype=float, device="cpu") for _ in range(3))
    wp.launch(k, 40, [a, b, y], device="cpu")
"""


@pytest.mark.parametrize("body", ["b[i] += 1.0; a[i] = 0.0", "bump(a[i]); bump_at(wp.address_of(b[i]))"])
def test_a_node_leaves_what_the_script_does(body, tmp_path):
    (file := tmp_path / "script.py").write_text(SCRIPT.replace("BODY", body))
    expected = runpy.run_path(str(file), run_name="__main__")
    given = {name: np.ones(40, np.float32) for name in "ab"}
    found = run({"type": "kernel", "code_file": file.as_posix()}, given)
    np.testing.assert_equal(found, {name: expected[name].numpy() for name in "aby"})
    np.testing.assert_equal(list(given.values()), np.ones((2, 40)))


def test_an_address_makes_an_array_an_output():
    code = "@wp.kernel\ndef k(a: wp.array[float], b: wp.array[float]):\n    native(wp.address_of(a[0]), b[0])"
    assert list(graph_of(k={"type": "kernel", "code": code}).spec("k", {}).outputs) == ["a"]
