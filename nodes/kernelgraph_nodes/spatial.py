"""The spatial nodes."""
