"""A Warp script made into a graph, by watching it run.

`watcher` writes a `trace`, in which each launch names the values that it takes. `frames` finds the launches of one
frame, and `folding` the loops among them. `assembly` writes the nodes, and `checking` compares them with the script.
"""
