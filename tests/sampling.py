"""Where cases are many and alike, a seeded sample is run. With KERNELGRAPH_TEST_SEEDS set, they all are."""

import os
import zlib

LONG_RUN = bool(os.environ.get("KERNELGRAPH_TEST_SEEDS"))


def seeds(count):
    """The first `count`, or those that KERNELGRAPH_TEST_SEEDS=A:B names."""
    return range(*map(int, os.environ["KERNELGRAPH_TEST_SEEDS"].split(":"))) if LONG_RUN else range(count)


def is_sampled(case, one_in):
    """It depends only on the case's name, so adding a case leaves the others as they were."""
    return LONG_RUN or zlib.crc32(case.encode()) % one_in == 0
