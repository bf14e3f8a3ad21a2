"""The colors nodes."""
