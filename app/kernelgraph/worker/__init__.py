"""The runtime in a child process, because a kernel can crash or never end."""
