"""Compiled packages: programs that are saved with their machine code, and run with neither source nor compiler."""
