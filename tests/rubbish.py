"""Fresh pages hold zeros, which would hide an output that was wrongly left uncleared."""

from unittest import mock

import numpy as np

from kernelgraph.runtime.launching.buffers import POOLED
from kernelgraph.runtime.launching.launcher import Launcher


def rubbish_in_new_arrays():
    """A patch, for the runners that are made under it."""
    init = Launcher.__init__

    def soiling(launcher, *arguments):
        init(launcher, *arguments)
        empty, stats = launcher.buffers.empty, launcher.stats

        def soiled(*arguments):
            before, array = stats.allocations, empty(*arguments)
            is_reused = array.nbytes >= POOLED and stats.allocations == before
            if not (is_reused and launcher.stream._waiting.words):  # those commands may have yet to read it
                array.reshape(-1).view(np.uint8).fill(0x5B)
            return array

        launcher.buffers.empty = soiled

    return mock.patch.object(Launcher, "__init__", soiling)
