"""Seeded random plain kernels, which `wp.launch` can run as they are written. `tests/fuzz.py` runs them.

They avoid what C++ leaves undefined, and what the manual lists under "Where Warp is not Python". A result that may
differ from Warp's goes to an output of its own, so that every other output can be compared to the bit.
"""
