"""The geometry nodes."""
