"""What artists type, rewritten to Warp and compared with NumPy."""

import re
import textwrap

import numpy as np
import pytest

from kernelgraph.runtime.evaluator import Evaluator
from kernelgraph.runtime.options import Options
from kernelgraph.worker.advising import advise
from support import failure, graph_of, kernel, run

RANDOM = np.random.default_rng(3)
VALUES = {
    "c": RANDOM.uniform(0.1, 1.5, (6, 3)).astype("f"),
    "q": RANDOM.uniform(0.1, 1.5, (6, 4)).astype("f"),
    "x": RANDOM.uniform(-1, 2, 6).astype("f"),
    "tint": np.float32([0.9, 0.5, 0.2]),
}
INPUTS = {"c": "color3[]", "q": "color4[]", "x": "float[]", "tint": "color3"}
PARAMETERS = "i: int, c: wp.vec3, q: wp.vec4, x: float, tint: wp.vec3"
HALF = "@wp.func\ndef half(x: float):\n    return x / 2\n"
START = "i = wp.tid()\nc = inputs.c[i]\nq = inputs.q[i]\nx = inputs.x[i]\ntint = inputs.tint\n"


class Swizzled(np.ndarray):
    def __getattr__(self, letters):
        if set(letters) - set("xyzwrgba"):
            raise AttributeError(letters)
        indices = ["xyzwrgba".index(letter) % 4 for letter in letters]
        return self[indices if indices[1:] else indices[0]]

    def __setattr__(self, letters, value):
        self[["xyzwrgba".index(letter) % 4 for letter in letters]] = value


def vector(*components):
    return np.hstack(components * 3 if len(components) == 1 else components).astype(float).view(Swizzled)


def mix(a, b, t):
    return a + (b - a) * t


class InNumPy:
    """The functions of shading languages, with or without `wp.` before them."""

    vec2 = vec3 = vec4 = staticmethod(vector)
    mix = lerp = staticmethod(mix)
    pow, clamp, min, max, sin, sqrt, floor, dot = (
        np.power,
        np.clip,
        np.minimum,
        np.maximum,
        np.sin,
        np.sqrt,
        np.floor,
        np.dot,
    )
    where = staticmethod(np.where)
    fit = staticmethod(lambda x, a, b, c, d: mix(c, d, np.clip((x - a) / (b - a), 0, 1)))
    efit = staticmethod(lambda x, a, b, c, d: mix(c, d, (x - a) / (b - a)))
    fit01 = staticmethod(lambda x, c, d: mix(c, d, np.clip(x, 0, 1)))
    saturate = staticmethod(lambda x: np.clip(x, 0, 1))
    fract = staticmethod(lambda x: x % 1)
    distance = staticmethod(lambda a, b: np.linalg.norm(a - b))
    step = staticmethod(lambda edge, x: 1.0 * (x >= edge))
    smoothstep = staticmethod(lambda a, b, x: (t := np.clip((x - a) / (b - a), 0, 1)) * t * (3 - 2 * t))


def in_numpy(body):
    rows = []
    for i in range(6):
        names = {name: getattr(InNumPy, name) for name in vars(InNumPy) if name[0] != "_"}
        names |= {"wp": InNumPy, "i": i, "x": float(VALUES["x"][i]), "half": lambda x: x / 2}
        names |= {"c": vector(*VALUES["c"][i]), "q": vector(*VALUES["q"][i]), "tint": vector(*VALUES["tint"])}
        exec(body, names)
        rows.append(np.broadcast_to(names["v"], 3))
    return np.array(rows)


def rewritten(node, settings=None):
    """As the editor gets it, here with no input linked."""
    evaluator = Evaluator(graph_of(settings, k=node), Options())
    return advise(evaluator, "k").rewritten


# Each gives `v`, a number or a colour.
CASES = [
    *(f"v = c {sign} {other}" for sign, other in [("*", 2), ("*", "tint"), ("+", 0.1), ("/", "tint"), ("**", 2.2)]),
    *("v = 1 - c", "v = c * -i", "v = c * (1 / 2) + i / 4", "v = c % 0.4", "v = 2 ** c", "v = (x > 0.5) * c"),
    *("v = c.r", "v = c.bgr", "v = q.rgb * q.a", "v = wp.vec3(c.xy.y, i, 1)", "v = wp.sin(c * 2).zzx"),
    *("v = mix(c, tint, 0.25)", "v = wp.mix(c, 1, x)", "v = mix(c.b, mix(0, 1, c), tint)"),
    *("v = fit(x, -1, 1, 2, 5)", "v = fit(i, 0, 4, c, tint)", "v = fit(c, 0.2, 0.9, 0, 1)", "v = efit(i, 1, 3, 0, 1)"),
    *("v = fit01(x, 3, 4)", "v = saturate(c)", "v = -fract(c - x) * 2", "v = distance(c, tint)", "v = step(0.5, c)"),
    *("v = pow(c, 1 / 2.2)", "v = wp.pow(c + 1, tint)", "v = wp.pow(wp.sqrt(c), 2)", "v = clamp(c, 0.3, 1)"),
    *("v = wp.clamp(x, 0, tint)", "v = wp.max(c, 1)", "v = wp.smoothstep(0, 1, c)", "v = wp.sqrt(i) + half(i)"),
    *("v = c if x > 0 else 0", "v = wp.where(x > 0, 1, c)", "v = wp.floor(c * 4) / 4"),
    *("c *= tint\nc += 0.1\nc /= 2\nc **= 2\nv = c", "c.r = 0\nc.g *= 2\nv = c", "c.zx = q.xy\nc.xy += 1\nv = c"),
    "v = wp.vec4(c.gb, 1, x).yzw + wp.vec4(c, 2).wzy",
    "q.rgb = 0.5\nv = q.gba",
    "s = 0\nfor k in range(i):\n    s += x\nv = s",
    "s = 1.0\nfor k in range(i):\n    s *= 2\nv = s",
    "v = (c *  # darker\n     tint + 1)",
]


def test_each_rewrite_gives_what_numpy_does():
    """Each case is a helper, so that all of them compile at once."""
    helpers, stores = [], [f"outputs.y[i, {k}] = f{k}(i, c, q, x, tint)" for k in range(len(CASES))]
    ports = {"inputs": INPUTS, "outputs": {"y": {"type": "color3[,]", "shape": [6, len(CASES)]}}}
    for number, case in enumerate(CASES):
        helper = f"@wp.func\ndef f{number}({PARAMETERS}):\n{textwrap.indent(case, '    ')}\n    return v"
        text = rewritten(kernel(START + stores[number], HALF * ("half" in case) + helper, **ports)).own
        helpers.append(re.sub(r"\b(\w+_vec\d_*)\(", rf"\g<1>{number}(", text.partition("@wp.kernel")[0]))
    node = kernel(START + "\n".join(stores), "".join(helpers), **ports)
    node["code"] = re.sub(r"= (f\d+\(.*\))", r"= wp.vec3(\1)", node["code"])
    result = run(node, VALUES, optimize=False)["y"]
    for number, case in enumerate(CASES):
        assert np.allclose(result[:, number], in_numpy(case), rtol=1e-5, atol=1e-6), case
    assert "# darker" in node["code"]


def test_a_script_keeps_all_but_the_lines_that_warp_refuses():
    script = """import warp as wp
import not_installed

# Grades a colour.
@wp.kernel
def grade(c: wp.array[wp.vec3d], gain: wp.float64, out: wp.array[wp.vec3d]):
    i = wp.tid()
    é = 1e-1  # größe
    out[i] = {}  # as it was
    out[i] += {}

not_installed.main()
"""
    shared = "@wp.func\ndef lift(x: wp.float64):\n    return x + {}\n"
    node = {"type": "kernel", "code": script.format("(c[i] * c[i]) + pow(2 * c[i], gain)", "lift(gain) * é")}
    own, shared = rewritten(node, {"code": shared.format(1)})
    assert shared.endswith("x + wp.float64(1)\n") and "wp.cw_mul(c[i], c[i]) + pow_vec3d(" in own
    assert re.search(r"(?s)not_installed\n\n@wp.func\ndef pow_vec3d.*\n# Grades.*größe.*it was.*main", own)
    c = VALUES["c"].astype(float)
    result = run(node | {"code": own}, {"c": c, "gain": 1.5, "out": c}, {"code": shared})["out"]
    assert np.allclose(result, c * c + (2 * c) ** 1.5 + 0.25)


def test_noise_gets_a_seed():
    for written, meant in [("c", "wp.rand_init(0), c"), ("7, i", "wp.rand_init(7), float(i)")]:
        node, mended = (kernel(f"{START}outputs.y[i] = wp.noise({text})", inputs=INPUTS) for text in (written, meant))
        assert rewritten(node).own == mended["code"]


@pytest.mark.parametrize(
    ("line", "before"),
    [
        ("v = wp.quat_identity() * wp.quat_identity() * 2.0\nw = wp.mat33() * c / x\nn = i / 2 + nothing", ""),
        ("v = c * q", ""),
        ("v = c.w + c.xw", ""),
        ("i = x", ""),
        ("outputs.y[i] = c", ""),
        ("v = mix(c, c, c)", "@wp.func\ndef mix(a: float, b: float, t: float):\n    return a"),
        ("fract = wp.frac\nv = fract(x)", ""),
        ("v = c * * 2", ""),
    ],
)
def test_what_is_valid_or_has_no_one_meaning_is_left_alone(line, before):
    node = kernel(START + line, before, inputs=INPUTS)
    assert rewritten(node).own == node["code"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("v = c * tint", "cw_mul"),
        ("v = c.xy", r"wp.vec2\(v.x, v.y\)"),
        ("v = c.r", "write .x for .r"),
        ("v = c.a", "has 3"),
        ("v = mix(c, c, x)", "wp.lerp"),
        ("v = wp.fit(x, 0.0, 1.0, 2.0, 3.0)", "wp.lerp"),
        ("v = wp.pow(c, 2.0)", "each component"),
        ("v = clamp(c, 0.0, 1.0)", "wp.min"),
        ("v = wp.noise(c)", "seed"),
        ("v = wp.noise(3, c)", "rand_init"),
        ("v = wp.randf()", "rand_init"),
    ],
)
def test_the_message_says_what_to_write(line, words):
    error = failure(kernel(START + line, inputs=INPUTS), VALUES)
    assert pytest.RaisesExc(match=words).matches(error)
