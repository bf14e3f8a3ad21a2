"""Each pass takes a kernel in SSA form and gives another."""
