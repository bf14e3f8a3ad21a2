"""From a graph to a plan, and from a Kernel node's code to the source that Warp compiles."""
