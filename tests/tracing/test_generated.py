"""Seeded random expressions agree among NumPy, jit, eager and ONNX Runtime. KERNELGRAPH_TEST_SEEDS=a:b runs others."""

import os
import random

import numpy as np
import pytest

from traced import check

SEEDS = range(*map(int, os.environ.get("KERNELGRAPH_TEST_SEEDS", "0:4").split(":")))
# These keep multiples of a quarter exact, so that no rounding can tip a comparison or a floor.
EXACT = """
({} + {}); ({} - {}); ({} * {}); (-{}); abs({}); ({} + 2); (0.25 * {}); ({} // 3); ({} % -2); ({} // ({} * 2 + 0.25))
np.maximum({}, {}); np.minimum({}, 1); np.clip({}, -2, 3); np.where({} > {}, {}, 0.5); np.floor({}); np.sign({})
(({} > 0) & ({} <= 1)).astype(np.int32); np.round({}); {}.astype(np.float32); {}.sum(); {}.sum(-1)
{}.max(0, keepdims=True); {}.T; {}[::-1]; {}[-1]; {}[..., 1:]; {}[None]; {}.reshape(-1); ({} @ {}.T); {}.cumsum(0)
np.concatenate([{}, {}])
"""
SMOOTH = """
np.sin({}); np.tanh({}); np.exp(-abs({})); np.sqrt({}); np.log1p(abs({})); ({} / 3); np.arctan({}); {}.mean(); {}
"""


def arguments(seed, rows):
    generator, choose = np.random.default_rng([seed, rows]), random.Random(seed).choice
    dtypes = choose([["f4", "f4", "f4"], ["f4", "f4", "i4"], ["f8", "i8", "f4"], ["i4", "i4", "i8"]])
    return [
        np.asarray(generator.integers(-8, 9, shape) / (4 if "f" in dtype else 2), dtype)
        for shape, dtype in zip([(rows, 3), (3,), (rows, 1)], dtypes, strict=True)
    ]


def generate(seed, calls):
    """Each step uses the one before, and is kept if NumPy can compute it."""
    choose, lines, names = random.Random(seed).choice, ["def f(a, b, c):"], ["c", "b", "a"]
    for table in (EXACT,) * 6 + (SMOOTH,):
        while True:
            template = choose([text.strip() for text in table.replace("\n", ";").split(";") if text])
            line = f"    t{len(lines)} = {template.format(names[-1], choose(names), choose(names))}"
            source, scope = "\n".join([*lines, line, f"    return t{len(lines)}, {names[-1]}"]), {"np": np}
            exec(source, scope)
            try:
                with np.errstate(all="ignore"):
                    results = [scope["f"](*arrays)[0] for arrays in calls]
            except (ValueError, IndexError, TypeError):
                continue
            if all(x.size and x.ndim < 4 and not (abs(x) > 256).any() for x in results):
                break
        names.append(f"t{len(lines)}")
        lines.append(line)
    return source, scope["f"]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.sampled(every=2)
def test_they_agree(seed):
    calls = [arguments(seed, rows) for rows in (5, 8)]
    source, function = generate(seed, calls)
    jitted = check(function, *calls, ways=("jit", "eager", "onnx"), about=source)
    assert len(jitted.versions) == 1 or "@" in source
