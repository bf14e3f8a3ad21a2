"""The ports of a plain Warp kernel, read from its text. Nothing here imports Warp or runs any of the code."""
