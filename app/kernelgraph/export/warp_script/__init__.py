"""A graph written out as a Python script that needs only Warp and NumPy."""
