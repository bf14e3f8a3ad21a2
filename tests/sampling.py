"""Where cases are many and alike, a seeded sample is run. With KERNELGRAPH_TEST_SEEDS set, they all are."""

import os
import zlib

LONG_RUN = bool(os.environ.get("KERNELGRAPH_TEST_SEEDS"))


def is_sampled(case, one_in):
    """It depends only on the case's name, so adding a case leaves the others as they were."""
    return LONG_RUN or zlib.crc32(case.encode()) % one_in == 0
