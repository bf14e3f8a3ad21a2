"""Sweeps. One worker coordinates; each of Dask's workers has a runner, with a worker of ours that runs the cases."""
