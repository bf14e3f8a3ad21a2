"""The maths nodes."""
