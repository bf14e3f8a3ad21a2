"""Generated kernels against `wp.launch`, and their gradients against differences. `tests/fuzz.py` runs many more."""

import re

import pytest

import fuzz
from generators.plain import kernels
from generators.plain.statements import SIMPLE, SMOOTH
from generators.plain.table import ROWS
from kernelgraph.compiler.kernel.builtins import BUILTINS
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


def test_the_table_calls_every_built_in_that_a_kernel_can_name():
    called = {name for row in ROWS for name in re.findall(r"wp\.(\w+)\(", row.text)}
    as_operators = "div floordiv mod neg pos invert lshift rshift bit_and bit_or bit_xor float int matrix"
    in_statements = "hash_grid_point_id"
    # A volume is read-only, and Warp itself cannot compile a call of the others.
    refused = {name for name in BUILTINS if re.search("^volume_store|_batched$|^transform_set_.*_copy$", name)}
    named = {name for name, row in BUILTINS.items() if row.form != "structure"}
    assert named - called == {*as_operators.split(), in_statements, *refused}
