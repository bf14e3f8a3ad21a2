"""Where cases are many and alike, a sample is run. With KERNELGRAPH_TEST_SEEDS set, they all are."""

import os
import zlib
from collections import Counter

import pytest

LONG_RUN = bool(os.environ.get("KERNELGRAPH_TEST_SEEDS"))


def seeds(count):
    """The first `count`, or those that KERNELGRAPH_TEST_SEEDS=A:B names."""
    return range(*map(int, os.environ["KERNELGRAPH_TEST_SEEDS"].split(":"))) if LONG_RUN else range(count)


def is_sampled(case, one_in):
    """It depends only on the case's name, so adding a case leaves the others as they were."""
    return LONG_RUN or zlib.crc32(case.encode()) % one_in == 0


def slow_unless(is_usual):
    """The marks for a `pytest.param`."""
    return [] if is_usual else [pytest.mark.slow]


def leave_out_slow_tests(config, items):
    """Unless they are asked for: by `-m slow`, by name or by a variable. Those for a GPU are never left out."""
    cases = Counter()
    for item in items:
        if sampled := item.get_closest_marker("sampled"):
            if cases[item.function] % sampled.kwargs["every"]:
                item.add_marker("slow")
            cases[item.function] += 1
    is_long = any(os.environ.get(f"KERNELGRAPH_TEST_{name}") for name in ("SEEDS", "EXAMPLES", "KILLS"))
    if not (is_long or "slow" in config.option.markexpr or any("::" in argument for argument in config.args)):
        slow = {item for item in items if item.get_closest_marker("slow") and not item.get_closest_marker("gpu")}
        config.hook.pytest_deselected(items=list(slow))
        items[:] = [item for item in items if item not in slow]
