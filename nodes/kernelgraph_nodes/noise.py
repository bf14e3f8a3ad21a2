"""The noise nodes."""
