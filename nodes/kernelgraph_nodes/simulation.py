"""The simulation nodes."""
