"""Every use that Python code makes of Warp's private names and memory layouts.

Each has a test in tests/warp_private, so run those first on a new release of Warp. Nothing here imports the rest of
Kernelgraph. The C++ snippets of the compiler, which depend on Warp's headers, stay with their passes.
"""
