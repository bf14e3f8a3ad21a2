"""The colour maps, as constants that a kernel can read."""

import warp as wp

from kernelgraph.model.colormaps import RGB_STOPS

STOPS = {name: wp.types.matrix(rgb.shape, wp.float32)(*rgb.flat) for name, rgb in RGB_STOPS.items()}
