"""Rewrites after which a kernel does what its Python says, where Warp's code generator would do something else.

They come before the analysis and every other pass, whatever the options, so all forms of a kernel agree.
"""
