"""Sweeps. One Kernelgraph worker coordinates, and each Dask worker starts another to run its cases."""
