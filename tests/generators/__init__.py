"""Seeded random kernels and graphs, which are valid for arrays of any size.

Outside `plain`, rounding must not grow, or no tolerance would do. So integers and conditions never depend on floats
that were computed, and no operation on floats magnifies an error.
"""
