"""Questions about a kernel in SSA form. None of them changes it."""
