"""Generated kernels against `wp.launch`, and their gradients against differences. `tests/fuzz.py` runs many more."""

import re

import pytest
from warp._src.context import builtin_functions

import fuzz
from generators.plain import kernels
from generators.plain.statements import SIMPLE, SMOOTH
from generators.plain.table import ROWS
from sampling import is_sampled, seeds

# Each call for its commonest type, and a sample of the other types.
FIRST_ROWS = {row.text: row for row in reversed(ROWS)}.values()
SAMPLE = [row for row in ROWS if row in FIRST_ROWS or is_sampled(row.text + row.scalar, one_in=16)]
KERNELS = [*map(kernels.kernel, seeds(len(SIMPLE))), *fuzz.table_kernels(SAMPLE)]
SMOOTH_KERNELS = [kernels.smooth_kernel(seed) for seed in seeds(len(SMOOTH)) if is_sampled(f"smooth{seed}", one_in=2)]


@pytest.fixture(scope="module")
def oracles(tmp_path_factory):
    return fuzz.compiled_by_warp([*KERNELS, *SMOOTH_KERNELS], tmp_path_factory.mktemp("oracles"))


@pytest.mark.parametrize("case", KERNELS, ids=lambda case: case.name)
def test_results_are_those_of_a_launch(case, oracles):
    print(case.source)
    with fuzz.settings(case):
        fuzz.check_results(case, oracles[case.name], fuzz.quickest_modes(case))


@pytest.mark.parametrize("case", SMOOTH_KERNELS, ids=lambda case: case.name)
def test_gradients_agree_with_differences(case, oracles):
    print(case.source)
    with fuzz.settings(case):
        fuzz.check_gradients(case, oracles[case.name], fuzz.quickest_modes(case))


def test_the_table_calls_every_mathematical_function_of_warp():
    groups = ("Scalar Math", "Vector Math", "Quaternion Math", "Transformations", "Spatial Math", "Random")
    wanted = {name for name, function in builtin_functions.items() if function.group in groups and not function.hidden}
    called = {name for row in ROWS for name in re.findall(r"wp\.(\w+)\(", row.text)}
    assert wanted - called == {"matrix"}  # the rows name matrix types instead
