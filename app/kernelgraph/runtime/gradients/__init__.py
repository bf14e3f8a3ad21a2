"""Gradients of a whole graph: its programs, differentiated in reverse mode."""
