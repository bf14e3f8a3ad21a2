"""NumPy functions traced into graphs of library nodes."""
