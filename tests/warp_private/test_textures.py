"""A texture's descriptor starts with its handle and its sizes, and is made of whole 64-bit words."""

import numpy as np
import pytest
import warp as wp

from kernelgraph.warp_private.textures import descriptor


@pytest.mark.parametrize("shape", [(5,), (3, 5), (2, 3, 5)])
def test_the_descriptor(shape):
    texture = getattr(wp, f"Texture{len(shape)}D")(np.zeros(shape, np.float32), device="cpu")
    words = np.frombuffer(descriptor(texture), np.uint64)
    assert words[0] and tuple(words[1:].view(np.int32)[: len(shape)]) == shape[::-1]
